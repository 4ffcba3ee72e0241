import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.interpolate import RegularGridInterpolator

from ttsphere import cases
from ttsphere.cases.longitudes import in_either_range
from ttsphere.cases.user import checked_function
from ttsphere.errors import InputError
from ttsphere.sphere.grid import Grid, from_lon_lat


def test_functions_reproduce_the_mountain_case():
    own = cases.from_functions(
        height=lambda lon, lat: (
            5960 - (6.37122e6 * 7.292e-5 * 20 + 200) * np.sin(np.radians(lat)) ** 2 / 9.80616
        ),
        u=lambda lon, lat: 20 * np.cos(np.radians(lat)),
        bed=lambda lon, lat: 2000 * np.maximum(1 - np.hypot(lon + 90, lat - 30) / 20, 0),
    )
    built = cases.build("williamson5")
    np.testing.assert_allclose(own.survey(Grid(15)), built.survey(Grid(15)), atol=1e-9)
    assert own.equation.has_bed
    assert own.equation.mean_depth == pytest.approx(built.equation.mean_depth)


def test_a_tracer_gets_its_wind_as_a_vector_at_the_pole_too():
    problem = cases.from_functions(
        tracer=lambda lon, lat: 3 * (abs(lat) < 30),
        u=lambda lon, lat: 20 * np.sin(np.radians(lat)) * np.cos(np.radians(lon)),
        v=lambda lon, lat: -20 * np.sin(np.radians(lon)),
    )
    assert problem.equation.scales == pytest.approx((3, 20, 20, 20), rel=1e-3)
    np.testing.assert_allclose(problem.initial(np.array([0, 0, 1.0])), [0, 0, 20, 0], atol=1e-13)


def test_a_function_in_jax_numpy_is_not_rounded_to_float32():
    points = Grid(4).all_points()
    with jax.enable_x64(False):
        found = checked_function("height", lambda _, lat: jnp.sin(jnp.radians(lat)))(points)
    np.testing.assert_allclose(found, points[2], rtol=0, atol=1e-15)


def bump(lon, lat, east, width=10.0):
    return np.exp(-((lon - east) ** 2 + (lat - 20) ** 2) / width**2)


def table(lon, lat):
    return RegularGridInterpolator([[0, 90, 270, 360]], [0.0, 1, 3, 0])(lon[..., None])


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda *at: 5000 + 1e-2 * bump(*at, 270), {-90: 5000.01, 90: 5000}),
        (lambda *at: bump(*at, 270, width=0.1), {-90: 1}),
        (lambda *at: bump(*at, 180), {-170: 1 / np.e, 170: 1 / np.e}),
        (lambda *at: bump(*at, 350), {-10: 1, 10: np.e**-4}),
        (
            lambda *at: bump(*at, 270) - bump(*at, -30) + bump(*at, 5),
            {-90: 1, -30: np.e**-12.25 - 1, -5: 1 / np.e - np.e**-6.25},
        ),
        (lambda *at: np.cos(np.radians(2 * at[0])) * (3 + bump(*at, 270)), {-90: -4, 90: -3}),
        (lambda lon, lat: 1 / (1 + (lon - 270) ** 2), {-90: 1}),
        (lambda lon, lat: (lon > 240) & (lon < 300), {-90: 1, -30: 0}),
        (lambda lon, lat: np.tanh((lon - 270) / 10), {-90: 0, -10: 1, 90: -1}),
        (table, {-90: 3, 90: 1}),
    ],
)
def test_a_feature_written_beyond_180_degrees_appears(function, expected):
    points = from_lon_lat(np.radians(list(expected)), np.radians(20))
    found = checked_function("height", function)(points)
    np.testing.assert_allclose(found, list(expected.values()), rtol=0, atol=1e-5)


@pytest.mark.parametrize(
    "function",
    [
        lambda *at: bump(*at, -90),
        lambda *at: bump(*at, 20, width=100),
        lambda lon, lat: np.sin(np.radians(3 * lon)) > 0,
        lambda lon, lat: lon > 0,
        lambda lon, lat: abs(lon) > 170,
        lambda lon, lat: np.maximum(lon, 0),
        lambda lon, lat: lon + lat,
        lambda lon, lat: np.exp(lon / 10),
        lambda lon, lat: np.sqrt(180 - abs(lon)),
        lambda lon, lat: np.cos(np.radians(lon / 2)),
        lambda lon, lat: np.sin(lon / 20),
    ],
)
def test_a_function_for_longitudes_from_minus_180_is_taken_as_it_is(function):
    assert in_either_range(function) is function


def test_a_narrow_mixing_ratio_is_not_scaled_by_its_skirt():
    def plume(lon, lat):
        return 1e-9 * np.exp(-(lon**2 + lat**2) / 0.05**2)

    ((_, peak),) = cases.from_functions(height=5000.0, tracers={"dye": plume}).equation.tracers
    assert peak / 1e-9 == pytest.approx(1, rel=0.1)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({}, "exactly one of"),
        ({"height": 1, "tracer": 1}, "exactly one of"),
        ({"tracer": 1, "u": 1, "bed": 0}, "no effect on a tracer"),
        ({"temperature": 1, "diffusivity": 1, "u": 0}, "u has no effect"),
        ({"temperature": 280}, "diffusivity is None"),
        ({"temperature": 280, "diffusivity": -1}, "positive number"),
        ({"temperature": 0, "diffusivity": 1}, "zero everywhere"),
        ({"tracer": 1}, "wind is zero"),
        ({"tracer": lambda lon, lat: lat > 200, "u": 1}, "take degrees"),
        ({"height": 100, "bed": lambda lon, lat: 2 * lat}, "must be positive"),
        ({"height": lambda lon, lat: math.cos(lat)}, "use np.cos"),
        ({"height": lambda lon, lat: 1 if lat > 0 else 2}, "np.where"),
        ({"height": lambda lon: lon}, "take two arrays"),
        ({"height": lambda lon, lat: None}, "real numbers"),
        ({"height": "5000"}, "real numbers"),
        ({"height": lambda lon, lat: lat[0, 0]}, "one value for each point"),
        ({"height": np.ones((4, 8))}, "is an array"),
        ({"height": 1, "v": lambda lon, lat: np.where(lat > 80, np.nan, 0)}, "v is not finite at"),
        ({"height": lambda lon, lat: np.ma.masked_greater(lat + 100, 180)}, "not finite"),
    ],
)
def test_mistakes_are_named_in_one_line(given, message):
    with pytest.raises(InputError, match=message) as caught:
        cases.from_functions(**given)
    assert "\n" not in str(caught.value)
