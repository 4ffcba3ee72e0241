import jax
import numpy as np
import pytest

from ttsphere import cases
from ttsphere.cases.common import DAY
from ttsphere.equations.base import Planet
from ttsphere.errors import InputError
from ttsphere.sphere.grid import Grid, east_north, from_lon_lat

EARTH = Planet()
SINES, WEIGHTS = np.polynomial.legendre.leggauss(360)
LON, LAT = np.meshgrid((np.arange(720) + 0.5) * np.pi / 360, np.arcsin(SINES))
POINTS = from_lon_lat(LON, LAT)


def mean(field):
    return WEIGHTS @ field.mean(axis=1) / 2


def at(lon, lat):
    return from_lon_lat(*np.radians([lon, lat]))


def unpack(fields):
    bed = fields[4] if len(fields) == 5 else 0.0
    depth = fields[0] - bed
    return fields[0], depth, fields[1:4] / depth, bed


@pytest.mark.parametrize(
    ("name", "alpha", "depth", "energy", "low", "high", "fastest"),
    [
        ("williamson2", 0, 2363.0213, 3.0260755e7, 1092.8, 2998.1, 210),
        ("williamson2", 45, 2363.0213, 3.0260755e7, 1092.8, 2998.1, 210),
        ("williamson5", 45, 5619.926, 1.569075e8, 4992.1, 5960, 262),
        ("williamson6", 45, 9522.9966, 4.6255239e8, 8000, 10556.4, 416),
        ("galewsky", 45, 10000.3333, 4.9247065e8, 9071.2, 10158.2, 389),
        ("lauter", 45, 9507.3508, 7.3877808e8, 12005.7, 13889.5, 404),
    ],
)
def test_shallow_water_starts_have_the_known_integrals(
    name, alpha, depth, energy, low, high, fastest
):
    problem = cases.build(name, alpha=alpha)
    fields = problem.initial(POINTS)
    surface, h, wind, bed = unpack(fields)
    density = h * (wind**2).sum(axis=0) / 2 + EARTH.gravity * (surface**2 - bed**2) / 2
    precision = 3e-7 if name == "williamson5" else 3e-8  # the cone's kinks limit the quadrature
    assert mean(h) == pytest.approx(depth, rel=precision)
    assert mean(density) == pytest.approx(energy, rel=precision)
    assert (surface.min(), surface.max()) == pytest.approx((low, high), abs=0.3)
    assert problem.equation.signal_speed(list(fields)).max() == pytest.approx(fastest, abs=0.6)
    assert problem.equation.mean_depth == pytest.approx(depth, rel=1e-4)
    assert abs((wind * POINTS).sum(axis=0)).max() < 1e-12


@pytest.mark.parametrize(
    ("name", "expected"),
    [("cosine-bell", 8.22440), ("deformation", 0.0950000), ("deformation-bells", 0.133130)],
)
def test_tracers_have_the_known_means(name, expected):
    assert mean(cases.build(name).initial(POINTS)[0]) == pytest.approx(expected, rel=5e-6)


@pytest.mark.parametrize("name", cases.CASES)
def test_every_case_is_finite_at_the_poles_and_takes_any_shape(name):
    problem = cases.build(name)
    points = Grid(9).points(4)
    fields = problem.initial(points)
    assert fields.shape == (len(problem.equation.scales), 9, 9)
    assert fields.dtype == np.float64 and np.isfinite(fields).all()
    np.testing.assert_allclose(problem.initial(points[:, 4, 4]), fields[:, 4, 4], rtol=1e-14)
    assert hash(problem.equation) == hash(cases.build(name).equation)
    if problem.exact:
        np.testing.assert_array_equal(problem.exact(points, 0.0), fields[0])
    tilted = cases.build(name, alpha=10)
    changed = tilted.equation != problem.equation or (tilted.initial(points) != fields).any()
    assert changed == cases.CASES[name].tilted


def stream_wind(stream, seconds):
    """Eastward and northward wind on the test grid, from differences of the stream function."""
    with jax.enable_x64(True):
        coefficients = [float(c) for c in stream.coefficients(seconds)]

    def psi(east, north):
        return stream.value(from_lon_lat(LON + east, LAT + north), coefficients)

    step = 1e-5
    u = -(psi(0, step) - psi(0, -step)) / (2 * step)
    return u, (psi(step, 0) - psi(-step, 0)) / (2 * step * np.cos(LAT))


def test_the_bell_follows_its_wind():
    problem = cases.build("cosine-bell", alpha=30)
    u, v = stream_wind(problem.equation.stream, 0.0)
    cos, sin = np.cos(np.pi / 6), np.sin(np.pi / 6)
    expected = 38.61068 * (np.cos(LAT) * cos + np.sin(LAT) * np.cos(LON) * sin)
    np.testing.assert_allclose(u, expected, atol=1e-4)
    np.testing.assert_allclose(v, -38.61068 * np.sin(LON) * sin, atol=1e-4)
    assert problem.exact(at(270, 0), 0.0) == pytest.approx(1000)
    assert problem.exact(at(0, 30), 3 * DAY) == pytest.approx(1000)
    assert problem.exact(at(270, 0), 3 * DAY) == 0


def test_the_deforming_wind_changes_in_time():
    equation = cases.build("deformation").equation
    u, v = stream_wind(equation.stream, 2 * DAY)
    lon, strength = LON - np.pi / 3, 61.4508 * np.cos(np.pi / 6)
    expected = strength * np.sin(lon) ** 2 * np.sin(2 * LAT) + 38.61068 * np.cos(LAT)
    np.testing.assert_allclose(u, expected, atol=1e-3)
    np.testing.assert_allclose(v, strength * np.sin(2 * lon) * np.cos(LAT), atol=1e-3)
    fastest = np.hypot(*stream_wind(equation.stream, 0.0)).max()
    assert equation.speed == pytest.approx(fastest, rel=1e-4)


def test_deformation_is_exact_at_whole_periods_only():
    problem = cases.build("deformation")
    assert np.isnan(problem.exact(POINTS, 6 * DAY)).all()
    np.testing.assert_array_equal(problem.exact(POINTS, 24 * DAY), problem.initial(POINTS)[0])


def test_the_slots_open_north_and_south():
    tracer = cases.build("deformation-cylinders").initial
    places = [(150, 20), (150, -20), (210, 20), (210, -20), (160, 0), (0, 0)]
    assert [tracer(at(*where))[0] for where in places] == [0.1, 1, 1, 0.1, 1, 0.1]


def test_the_mountain_and_the_bump_are_in_place():
    assert cases.build("williamson5").initial(at(270, 30))[4] == pytest.approx(2000)
    jet = cases.build("galewsky").initial
    assert jet(at(0, -60))[0] == pytest.approx(10158.186170454619, abs=1e-8)
    assert jet(at(-5, 45))[0] == pytest.approx(jet(at(5, 45))[0])
    assert jet(at(0, 45))[0] - jet(at(180, 45))[0] == pytest.approx(120 / np.sqrt(2))


def test_the_rossby_haurwitz_wave_matches_its_usual_form():
    surface, _, wind, _ = unpack(cases.build("williamson6").initial(POINTS))
    k, spin, a, c, s = 7.848e-6, EARTH.rotation, EARTH.radius, np.cos(LAT), np.sin(LAT)
    east, north = east_north(LON, LAT)
    u = a * k * (c + c**3 * (4 * s**2 - c**2) * np.cos(4 * LON))
    v = -4 * a * k * c**3 * s * np.sin(4 * LON)
    np.testing.assert_allclose(wind, u * east + v * north, atol=1e-10)
    zonal = k / 2 * (2 * spin + k) * c**2 + k**2 / 4 * c**8 * (5 * c**2 + 26 - 32 / c**2)
    first = 2 * (spin + k) * k / 30 * c**4 * (26 - 25 * c**2) * np.cos(4 * LON)
    second = k**2 / 4 * c**8 * (5 * c**2 - 6) * np.cos(8 * LON)
    np.testing.assert_allclose(surface, 8000 + a**2 * (zonal + first + second) / EARTH.gravity)


def test_lauter_goes_west_with_the_stars():
    exact = cases.build("lauter").exact
    quarter = np.pi / 2 / EARTH.rotation
    assert exact(at(-70, 30), quarter) == pytest.approx(exact(at(20, 30), 0.0), rel=1e-13)
    assert abs(exact(at(20, 30), quarter) - exact(at(20, 30), 0.0)) > 100


def test_williamson2_tilts_the_planet_with_the_flow():
    assert cases.build("williamson2", alpha=90).equation.axis == pytest.approx((-1, 0, 0))
    assert cases.build("lauter", alpha=90).equation.axis == (0, 0, 1)


def test_rough_ground_depends_on_position_alone():
    fields = cases.build("lake-at-rest-rough").initial(POINTS)
    assert 0 < fields[4].min() < 100 and 1900 < fields[4].max() < 2000
    assert (fields[0] == 5960).all() and not fields[1:4].any()
    again = cases.build("lake-at-rest-rough").initial(POINTS[:, ::7, 3])
    np.testing.assert_allclose(again[4], fields[4, ::7, 3], rtol=1e-13)


def test_the_planet_and_flux_reach_the_equation():
    planet = Planet(radius=3.39e6, gravity=3.71, rotation=7.088e-5)
    problem = cases.build("galewsky", planet=planet, flux="rusanov")
    assert (problem.equation.planet, problem.equation.flux) == (planet, "rusanov")
    assert mean(problem.initial(POINTS)[0]) == pytest.approx(10000 + 1 / 3, abs=1e-4)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("wiliamson6", {}, "did you mean williamson6"),
        ("xyz", {}, "use cosine-bell, "),
        ("lauter", {"alpha": np.nan}, "tilt in degrees"),
        ("lauter", {"flux": "hllc"}, "roe or rusanov"),
        ("williamson2", {"planet": Planet(rotation=1e-3)}, "must be positive"),
    ],
)
def test_bad_requests_are_refused(name, options, message):
    with pytest.raises(InputError, match=message):
        cases.build(name, **options)


@pytest.mark.parametrize("n", [10, 15, 48])
def test_the_checkerboard_is_on_the_top_face_alone(n):
    temperature, heating = cases.build("diffusion").survey(Grid(n))
    square = (2 * np.arange(n) + 1) * 5 // (2 * n)
    np.testing.assert_array_equal(heating[4] * DAY, 10.0 * (np.add.outer(square, square) % 2 == 0))
    assert not np.delete(heating, 4, axis=0).any() and (temperature == 250).all()
