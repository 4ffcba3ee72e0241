"""Hybrid levels and named physics, from the options to the files."""

import jax
import numpy as np
import pytest
import xarray as xr

import ttsphere
from ttsphere import InputError
from ttsphere.driver.plan import make_plan
from ttsphere.equations.level_tables import levels_of
from ttsphere.equations.levels import GAS_CONSTANT
from ttsphere.io.config.options import make_config
from ttsphere.physics import SurfaceDrag

TABLE = [(5000, 0), (19737, 0.21053), (12368, 0.52632), (5000, 0.78947), (0, 1)]
EXTRAS = "sea_level_pressure,omega,geopotential_height,potential_temperature,pressure_thickness"
GRAVITY = ttsphere.Planet().gravity


def written(path, rows, heading="", encoding="utf-8"):
    path.write_bytes((heading + "\r\n".join(rows)).encode(encoding))
    return path


@pytest.mark.parametrize(
    ("heading", "row", "encoding"),
    [
        ("", "{a} {b}", "utf-8"),
        ("# from the top\nk,A,B\n", "{k},{a},{b}  # an interface", "utf-8-sig"),
        ("A (hPa)\tB\n\n", "{hpa}\t{b}", "utf-16"),
        ("b;a\n", '"{comma}";"{a}"', "cp1252"),
        ("", "{share:.4E}, {b}", "utf-8"),
    ],
)
@pytest.mark.parametrize("step", [1, -1])
def test_a_table_is_read_however_it_was_saved(tmp_path, heading, row, encoding, step):
    rows = [
        row.format(k=k, a=a, b=b, hpa=a / 100, share=a / 1e5, comma=str(b).replace(".", ","))
        for k, (a, b) in enumerate(TABLE[::step])
    ]
    levels = levels_of(written(tmp_path / "levels.txt", rows, heading, encoding))
    np.testing.assert_allclose(np.transpose([levels.a, levels.b]), TABLE)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (["5000 0", "9000 0.4", "300 0.97"], "give the interfaces"),
        (["5000 0", "4000 0", "0 1"], "must rise"),
        (["50 0", "120 0.5", "0 1"], "in Pa or in hPa"),
        (["5000 0", "nan 0.5", "0 1"], "finite"),
        (["5000 0", "oops", "0 1"], "line 2 is not"),
        (["n/a 0", "5000 0", "9000 0.4", "0 1"], "line 1 is not"),
        (["5000 0", "0.5", "0 1"], "line 2 has 1"),
        ([], "no rows"),
    ],
)
def test_a_table_that_makes_no_atmosphere_is_refused(tmp_path, rows, message):
    with pytest.raises(InputError, match=message):
        levels_of(written(tmp_path / "levels.txt", rows))


def test_cam30_has_its_lid_its_lowest_level_and_a_sponge():
    levels = levels_of("CAM30")
    assert levels.interfaces()[0] == pytest.approx(225.524) and levels.count == 30
    assert 60 < GAS_CONSTANT * 300 / GRAVITY * np.log(1e5 / levels.pressures()[-1]) < 70
    assert np.flatnonzero(levels.table.sponge).tolist() == [0, 1, 2]


def test_a_run_on_hybrid_levels_writes_cf_and_resumes_with_its_physics(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    written(tmp_path / "own.txt", [f"{a} {b}" for a, b in TABLE])
    options = {"case": "atmosphere-at-rest", "n": 12, "backend": "dense", "progress": False}
    options |= {"levels": "own.txt", "variables": EXTRAS, "pressure_levels": 500}
    physics = {"held-suarez": {"cooling_days": 1, "least_temperature": 400}}
    ttsphere.run(**options, physics=physics, steps=1, dt=3600, out=tmp_path / "run")
    monkeypatch.chdir(tmp_path / "run")
    fields = ttsphere.resume(tmp_path / "run", steps=2, progress=False).dataset()
    assert fields.lev.formula_terms == "ap: ap b: b ps: surface_pressure"
    np.testing.assert_allclose(fields.temperature[-1, 0], 400 - 112 * (23 / 24) ** 2, atol=0.1)

    start = fields.isel(time=0)
    pressure = start.ap + start.b * start.surface_pressure
    bounds = start.ap_bnds + start.b_bnds * start.surface_pressure
    assert abs(bounds.diff("bnds") - start.pressure_thickness).max() < 1e-9
    height = GAS_CONSTANT * 288 / GRAVITY * np.log(1e5 / pressure)
    assert abs(start.geopotential_height - height).max() < 1e-8
    assert abs(start.potential_temperature - 288 * (1e5 / pressure) ** (2 / 7)).max() < 1e-10
    # ECMWF's rule takes the air inside the mountain to be near 291 K, and not 288 K.
    at_sea = start.surface_pressure * (1e5 / start.surface_pressure) ** (288 / 291)
    assert abs(start.sea_level_pressure - at_sea).max() < 60 and not start.omega_plev.any()
    ttsphere.diagnose(tmp_path / "run")
    assert "hybrid" in xr.load_dataset(tmp_path / "run" / "zonal_means.nc").lev.long_name


def test_omega_is_the_change_in_pressure_that_the_air_feels():
    """The wind V cos(lat) northwards converges at 2 V sin(lat) / a, and crosses the isobars."""
    start = ttsphere.cases.from_functions(
        surface_pressure=lambda lon, lat: 9e4 + 5e3 * np.sin(np.radians(lat)),
        temperature=250.0,
        v=lambda lon, lat, p: 10 * np.cos(np.radians(lat)) + 0 * p,
    )
    plan = make_plan("run", make_config({"n": 16, "levels": "cam30", "variables": "omega"}), start)
    solver, bands = plan.solver("dense"), []
    plan.model.measure(solver.snapshot(solver.start()), 0.0, bands.append, False)
    levels, sine = levels_of("cam30"), plan.model.grid.points(0)[2]
    found = [one.values["omega"] for one in bands if one.origin[1:] == (0, 0)]
    overhead = levels.pressures(9e4 + 5e3 * sine) - levels.a[0]
    np.testing.assert_allclose(found, overhead * 20 * sine / plan.model.radius, atol=1e-5)


@pytest.mark.parametrize(
    "physics",
    [
        "Held_Suarez, drag-days = 2",
        {"name": "held-suarez", "drag_days": 2},
        {"held-suarez": {"drag_days": "2"}},
        {"drag_days": 2},
    ],
)
def test_constants_may_be_given_in_several_ways(physics):
    plan = make_plan("run", make_config({"case": "held-suarez", "n": 12, "physics": physics}))
    recorded = plan.record["physics"]
    assert [recorded[key] for key in ("name", "drag_days", "cooling_days")] == [
        "held-suarez",
        2,
        40,
    ]


def test_drag_is_linear_on_a_breeze_and_a_bulk_stress_on_a_gale():
    sigma, dt = np.linspace(0.6, 1, 401)[:, None], 60.0
    fields = {
        "pressure": 1e5 * sigma,
        "surface_pressure": 1e5,
        "u": np.array([2.0, 200.0]),
        "v": 0.0,
    }
    with jax.enable_x64(True):
        loss = (fields["u"] - np.asarray(SurfaceDrag()(fields, None, 0.0, dt)["u"])) / dt
    np.testing.assert_allclose(loss[-1, 0], 2 / 86400)
    stress = np.trapezoid(loss[:, 1], 1e5 * sigma[:, 0]) / 9.81
    assert stress == pytest.approx(1.2 * 1e-3 * 200**2, rel=0.06)
