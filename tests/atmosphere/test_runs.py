"""The atmosphere as a user meets it: options, files, starts from files, pictures and gradients."""

from contextlib import ExitStack
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr

import ttsphere
from ttsphere import InputError
from ttsphere.analysis.experiments.spectra_and_means import diagnose
from ttsphere.analysis.plots.frames import CubeLayout, open_frames
from ttsphere.analysis.plots.pictures import plot
from ttsphere.analysis.plots.sections import zonal_mean
from ttsphere.differentiable import Simulator
from ttsphere.driver.plan import make_plan
from ttsphere.equations.levels import GAS_CONSTANT
from ttsphere.io.config.options import make_config
from ttsphere.sphere.grid import Grid

SMALL = {"n": 12, "levels": 4, "backend": "dense", "progress": False}
WAVE = SMALL | {"case": "baroclinic-wave"}
PLANNED = {name: value for name, value in WAVE.items() if name != "progress"}
GRAVITY = ttsphere.Planet().gravity


@pytest.fixture(scope="module")
def wave(tmp_path_factory):
    outputs = {"pressure_levels": "500,1100", "latlon": 10, "zarr": True, "mean_every": 12}
    return ttsphere.run(**WAVE, **outputs, days=1, out=tmp_path_factory.mktemp("wave"))


def test_the_files_have_a_sigma_coordinate_and_agree(wave):
    fields = wave.dataset()
    assert fields.temperature.dims == ("time", "lev", "nf", "Ydim", "Xdim")
    assert fields.lev.standard_name == "atmosphere_sigma_coordinate"
    np.testing.assert_allclose(fields.lev, [0.125, 0.375, 0.625, 0.875])
    jet = (
        35
        * np.cos((fields.lev - 0.252) * np.pi / 2) ** 1.5
        * np.sin(np.radians(2 * fields.lats)) ** 2
    )
    assert abs(fields.u[0] - jet).where(fields.lats < 0).max() < 1e-6
    xr.testing.assert_equal(xr.open_zarr(wave.directory / "fields.zarr").u.load(), fields.u)
    on_map = xr.open_dataset(wave.directory / "latlon.nc").u[0].sel(lat=-45)
    np.testing.assert_allclose(on_map.mean("lon"), jet.max(["nf", "Ydim", "Xdim"]), rtol=5e-3)
    means = xr.open_dataset(wave.directory / "means.nc")
    assert means.sizes["time"] == 2 and abs(means.temperature - fields.temperature[0]).max() < 1.5


def test_mass_energy_and_angular_momentum_hold(wave):
    table = wave.diagnostics()
    assert float(table.mass[0]) == pytest.approx(4 * np.pi * 6.37122e6**2 * 1e5 / GRAVITY, 1e-6)
    for name, drift in [("mass", 1e-14), ("energy", 1e-6), ("angular_momentum", 1e-4)]:
        assert float(table[name][-1]) == pytest.approx(float(table[name][0]), rel=drift)


def test_pressure_levels_lie_at_their_height_and_end_at_the_ground(tmp_path):
    options = SMALL | {"case": "atmosphere-at-rest", "pressure_levels": [950, 500]}
    fields = ttsphere.run(**options, steps=0, out=tmp_path).dataset().isel(time=0)
    expected = GAS_CONSTANT * 288 / GRAVITY * np.log(1000 / fields.plev)
    assert abs(fields.height_plev - expected).max() < 1e-8
    underground = fields.surface_pressure < 100 * fields.plev
    assert underground.any() and (fields.temperature_plev.isnull() == underground).all()


def test_a_map_shows_a_gap_on_its_own_face_only():
    grid, values = Grid(8), np.ones((6, 8, 8))
    values[1] = np.nan
    shown = CubeLayout(grid, np.arange(8)).interpolator(grid.all_points())(values)
    np.testing.assert_allclose(shown, values)


def test_a_resumed_run_has_the_same_bits(wave, tmp_path):
    ttsphere.run(**WAVE, mean_every=12, days=0.5, out=tmp_path)
    resumed = ttsphere.resume(tmp_path, days=1, progress=False).dataset()
    xr.testing.assert_equal(resumed.u[-1], wave.dataset().u[-1])


def test_compare_holds_tt_to_dense_and_says_that_it_forms_tiles(tmp_path, no_picture):
    summary = ttsphere.compare(
        **WAVE | {"backend": None}, steps=6, cores=True, out=tmp_path
    ).summary
    assert summary["difference"] < summary["tt"]["tol"] and summary["tt"]["mass_drift"] < 1e-13
    assert 1 / 3 < summary["tt"]["error_estimate"] / summary["difference"] < 100
    assert summary["differences"]["temperature"]["l2"] < 1e-3 and len(summary["tt"]["ranks"]) == 6
    assert any("forms the whole tiles" in note for note in summary["tt"]["notes"])
    row = xr.open_dataset(tmp_path / "tt" / "fields.nc").isel(time=-1, nf=1, Ydim=9)
    there = ttsphere.load_cores(tmp_path / "tt").evaluate(row.lons.values, row.lats.values)
    np.testing.assert_allclose(there["u"], row.u, atol=1e-9)


def warming(fields, place, seconds):
    return {"temperature": 1e-5 * fields["sigma"], "tracer_constant": 1e-6}


@pytest.mark.parametrize("backend", ["dense", "tt"])
def test_a_tendency_acts_on_every_level(tmp_path, backend):
    options = SMALL | {"case": "baroclinic-jet", "backend": backend, "tracers": "constant"}
    start = ttsphere.cases.build("held-suarez", levels=4)
    calm = type(start)(ttsphere.cases.build("baroclinic-jet", levels=4).equation, start.initial)
    options |= {"case": None, "problem": calm, "tendency": warming}
    result = ttsphere.run(**options, steps=2, dt=1000, out=tmp_path)
    change = result.dataset().temperature.diff("time").mean(["time", "nf", "Ydim", "Xdim"])
    np.testing.assert_allclose(change, 0.02 * change.lev, rtol=0.03)
    assert result.summary["tracer_change"]["constant"] == pytest.approx(2e-3, 1e-3)
    assert result.summary["mass_drift"] < 1e-13


@pytest.mark.slow
def test_a_gradient_matches_a_difference():
    with jax.enable_x64(True):
        simulator = Simulator(case="baroclinic-wave", n=12, levels=3, backend="dense", steps=2)
        start = simulator.start["temperature"]
        nudge = np.zeros(start.shape)
        nudge[1] = np.cos(np.radians(simulator.lons)) * np.cos(np.radians(simulator.lats))

        def pressure(size):
            fields = simulator({"temperature": start + size * nudge}).fields
            return jnp.mean(fields["surface_pressure"][-1, 0])

        both = jax.jit(jax.value_and_grad(pressure))
        (high, _), (low, _), (_, slope) = (both(size) for size in (1e-3, -1e-3, 0.0))
        difference = float(high - low) / 2e-3
        assert abs(difference) > 1 and float(slope) == pytest.approx(difference, rel=1e-5)


def test_diagnose_and_plot_give_sections(wave):
    diagnose(wave.directory)
    means = xr.open_dataset(wave.directory / "zonal_means.nc")
    fastest = float(xr.open_dataset(wave.directory / "means.nc").u[0].max())
    assert means.u.dims == ("time", "lev", "lat")
    assert float(means.u[0].max()) == pytest.approx(fastest, rel=0.02)
    table, spectra = wave.diagnostics(), xr.open_dataset(wave.directory / "spectra.nc")
    per_mass = float(table.kinetic_energy[0] / table.mass[0])
    assert float(spectra.kinetic_energy[0].sum()) == pytest.approx(per_mass, rel=2e-3)
    drawn = plot(wave.directory, variable="u", level=250, view="world")
    assert {"u_world.png", "u_section.png", "weather.png"} <= {path.name for path in drawn}
    with pytest.raises(InputError, match="surface_pressure has no levels"):
        plot(wave.directory, level=250)


def test_a_map_at_a_pressure_is_at_that_pressure_over_a_mountain(tmp_path):
    options = SMALL | {"case": "atmosphere-at-rest", "pressure_levels": [850]}
    with ttsphere.run(**options, steps=0, out=tmp_path).dataset() as fields:
        ground = fields.surface_pressure.values[0]
        assert np.isnan(fields.temperature_plev.encoding["_FillValue"])
    with ExitStack() as files:
        (frames,) = open_frames(files, [tmp_path], ["fields.nc"])
        assert frames.label("temperature") == "temperature at 850 hPa"
        assert (np.isnan(frames.read("temperature", 0)) == (ground < 85000)).all()

    def whole(name, index):  # a field that says which pressure it is at
        return ground if name == "surface_pressure" else np.log(sigma * ground)

    sigma = frames.levels["u"][:, None, None, None]
    found = replace(frames, whole=whole, level=500).read("u", 0)
    np.testing.assert_allclose(np.exp(found), 50000)
    assert replace(frames, level=0.9).label("u") == "u at sigma 0.875"


@pytest.mark.parametrize(
    ("planet", "cause"),
    [({"radius": 3.3895e6, "gravity": 3.71}, "5 K/km.*3.7 K/km"), ({"radius": 7e7}, "rotation")],
)
def test_a_jet_that_would_overturn_on_its_planet_is_refused(planet, cause):
    with pytest.raises(InputError, match=f"statically unstable.*{cause}"):
        ttsphere.cases.build("baroclinic-jet", planet=planet)
    ttsphere.cases.build("baroclinic-wave", planet={"radius": 6.4e5, "rotation": 7.3e-4})


def test_a_section_passes_over_a_mountain():
    means = zonal_mean(np.array([[1.0, np.nan, 3.0], [np.nan] * 3]))
    np.testing.assert_equal(means, [2.0, np.nan])


def test_a_pressure_level_without_values_is_named(wave):
    with pytest.raises(InputError, match="u at 1100 hPa lies wholly"):
        plot(wave.directory, variable="u_plev", level=1100)
    assert "at 10, 100 hPa are NaN" in notes_of(pressure_levels="10,100,500")
    assert "--pressure-levels has no effect" in notes_of(pressure_levels="500", no_fields=True)


def notes_of(**options):
    return " ".join(make_plan("run", make_config(PLANNED | options)).notes)


def test_auto_takes_dense_if_it_fits(monkeypatch):
    config = make_config(PLANNED | {"backend": "auto"})
    assert make_plan("run", config).solver().prefers_dense
    monkeypatch.setattr("ttsphere.tt_solver.forms.MEMORY_SHARE", 0.0)
    assert not make_plan("run", config).solver().prefers_dense


def test_compress_finds_that_a_few_profiles_hold_the_levels(tmp_path):
    ttsphere.run(**WAVE | {"levels": 12}, steps=0, out=tmp_path)
    (series,) = ttsphere.compress(tmp_path, var="u", tol=1e-3).fields[0].series
    (joint,) = series.joint
    assert joint.vertical_modes == 2  # the jet's, and the bump's
    assert joint.ratio_with_vertical_core > joint.ratio


@pytest.fixture
def columns(analysis):
    data = analysis(step=10.0, levels=(100, 200, 500, 850, 1000), times=1, wave=0.0)
    data["t"] = data.t + 20 * np.log(data.level / 500)
    data["t"].attrs["units"] = "K"
    pressure = 990 + 20 * np.cos(np.radians(data.lat)) ** 2 + 0 * data.lon
    return data.assign(sp=pressure.assign_attrs(units="hPa"))


def test_a_start_from_pressure_levels(columns, tmp_path):
    start = ttsphere.run(**SMALL, init=columns, steps=0, out=tmp_path).dataset().isel(time=0)
    cosine = np.cos(np.radians(start.lats))
    assert abs(start.surface_pressure - 99000 - 2000 * cosine**2).max() < 0.5
    lapse = 20 * np.log(start.lev * start.surface_pressure / 5e4)
    assert abs(start.temperature - 250 - 30 * cosine**2 - lapse).max() < 0.01
    assert abs(start.u - 20 * cosine).max() < 0.01 and abs(start.v).max() < 0.01


def test_a_branch_starts_where_the_run_ended(wave, tmp_path):
    branch = ttsphere.run(**SMALL, init=wave.directory, time=-1, steps=0, out=tmp_path).dataset()
    for name in ("surface_pressure", "ground_height", "u", "v", "temperature"):
        np.testing.assert_allclose(branch[name][0], wave.dataset()[name][-1], atol=1e-6)
    with pytest.raises(InputError, match="add --levels"):
        ttsphere.run(init=wave.directory, out=tmp_path / "flat")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: data.drop_vars("t"), "has no temperature"),
        (lambda data: data.drop_vars("sp"), "has no surface pressure"),
        (lambda data: data.assign(sp=data.sp.where(data.lat != 30, 600), z=0), "shows mountains"),
        (lambda data: data.assign(t=data.t.where(data.lat != 30)), "fill the gaps"),
        (lambda data: data.assign(t=data.t.copy(data=data.t - 273)), "no air temperature"),
    ],
)
def test_an_analysis_that_will_not_do_is_refused(columns, tmp_path, change, message):
    with xr.set_options(keep_attrs=True), pytest.raises(InputError, match=message):
        ttsphere.run(**SMALL, init=change(columns), out=tmp_path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"order": 2}, "fifth order only"),
        ({"reconstruction": "weno5"}, "no weno5"),
        ({"stepper": ttsphere.RungeKutta([[0]], [1])}, "takes no stepper"),
        ({"levels": "cam31"}, "no file .*cam31"),
        ({"variables": "streamfunction"}, "for shallow water"),
        ({"variables": "relative_humidity"}, "this air is dry"),
        ({"physics": "held"}, "use none, drag, held-suarez"),
        ({"physics": {"drag_days": 2}}, "none has no constant drag_days"),
        ({"physics": "drag,drag-days=-1"}, "drag_days should be greater than 0"),
        ({"physics": "drag", "case": "williamson2"}, "for the atmosphere"),
        ({"levels": 1}, "--levels is 1"),
        ({"n": 1024, "levels": 1000}, "memory.*lower --levels"),
    ],
)
def test_what_does_not_combine_is_refused(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        ttsphere.run(**WAVE | options, out=tmp_path)
