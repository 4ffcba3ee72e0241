"""Runs on blocks, against dense ones."""

import json

import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr

import ttsphere
from ttsphere import InputError, Model, cases

N = 160
# Two sources that blow over a corner of the cube, and over an edge. One is 1e-6 of the other.
PLUMES = {"emit": [(38, 33, 130, 1e-9), (-138, -10, 130, 1e-15)], "n": N}
VORTEX = {"case": "vortex", "n": N, "vortex_radius": 400, "tol": 1e-5}


@pytest.fixture(scope="module")
def winds(tmp_path_factory):
    """A jet that slows down and turns north, in slices three hours apart."""
    lat = xr.DataArray(np.linspace(-90, 90, 37), dims="lat", attrs={"units": "degrees_north"})
    lon = xr.DataArray(np.arange(0, 360, 5.0), dims="lon", attrs={"units": "degrees_east"})
    time = xr.DataArray(3.0 * np.arange(9), dims="time", attrs={"units": "hours since 2020-01-01"})
    cosine = np.cos(np.radians(lat)) + 0 * lon
    parts = {"u": (40 - time) * cosine, "v": 0.5 * time * cosine**2}
    data = {name: (one.dims, one.values, {"units": "m s-1"}) for name, one in parts.items()}
    path = tmp_path_factory.mktemp("winds") / "winds.nc"
    xr.Dataset(data, {"time": time, "lat": lat, "lon": lon}).to_netcdf(path)
    return path


@pytest.fixture(scope="module")
def plumes(winds, tmp_path_factory):
    def run(name, **options):
        options = {"days": 1, "form": "blocks", "mean_every": 12, "progress": False} | options
        return ttsphere.run(winds=winds, **PLUMES, **options, out=tmp_path_factory.mktemp(name))

    return run, run("blocks", cores=True), run("dense", backend="dense", form=None)


def test_a_plume_a_millionth_as_strong_as_another_is_held(plumes):
    _, blocks, dense = plumes
    assert blocks.summary["form"] == "blocks" and blocks.summary["dense_share"] < 0.25
    for name in ("fields.nc", "means.nc"):
        ours, theirs = (
            xr.load_dataset(one.directory / name).isel(time=-1) for one in (blocks, dense)
        )
        assert ours.tracer.min() >= 0
        for side in (ours.lons < 180, ours.lons > 180):
            apart = abs(ours.tracer - theirs.tracer).where(side).max()
            assert apart < 1e-3 * theirs.tracer.where(side).max()
    masses = [one.diagnostics().mass.values[-1] for one in (blocks, dense)]
    assert masses[0] == pytest.approx(masses[1], rel=1e-9)


def test_cores_and_pictures_read_blocks(plumes):
    _, blocks, _ = plumes
    cores, fields = ttsphere.load_cores(blocks.directory), blocks.dataset().isel(time=-1, nf=0)
    allowed = 2 * blocks.summary["tolerance_in_units"]["tracer"]
    there = cores.evaluate(fields.lons[::3, ::3], fields.lats[::3, ::3])["tracer"]
    np.testing.assert_allclose(there, fields.tracer[::3, ::3], rtol=1e-9, atol=allowed)
    whole = cores.trains[0].to_dense()[:, 0]
    np.testing.assert_allclose(whole, fields.tracer, atol=1e-9 * float(fields.tracer.max()))
    assert "forms.png" in [path.name for path in ttsphere.plot(blocks.directory, view="cube")]


def test_a_run_resumed_between_regriddings_has_the_same_bits(plumes):
    run, blocks, _ = plumes
    first = run("first", days=None, steps=21, dt=blocks.summary["dt"])
    resumed = ttsphere.resume(first.directory, steps=blocks.summary["steps"], progress=False)
    for name in ("fields.nc", "means.nc"):
        ours, theirs = (
            xr.load_dataset(one.directory / name).tracer[-1] for one in (resumed, blocks)
        )
        xr.testing.assert_equal(ours, theirs)
    assert resumed.summary["error_in_units"] == blocks.summary["error_in_units"]
    assert (
        json.loads((first.directory / "run.json").read_bytes())["configuration"]["form"] == "blocks"
    )


def test_three_devices_give_the_same_plumes(winds):
    models = [Model(winds=winds, **PLUMES, form="blocks", devices=count) for count in (1, 3)]
    one, three = (model.dataset(model.advance(model.start(), 20)).tracer for model in models)
    np.testing.assert_allclose(three, one, rtol=0, atol=1e-14 * float(one.max()))


@pytest.fixture(scope="module")
def vortex():
    blocks = Model(**VORTEX, form="blocks", hyperdiffusion=1e13)
    return blocks, blocks.advance(blocks.start(), 60)


def test_a_vortex_follows_dense_and_knows_how_closely(vortex):
    blocks, state = vortex
    dense = Model(**VORTEX | {"tol": None}, backend="dense", hyperdiffusion=1e13)
    ours, theirs = blocks.dataset(state), dense.dataset(dense.advance(dense.start(), 60))
    report = blocks.report(state)
    assert report["dense_share"] < 0.25
    assert abs(ours.height - theirs.height).max() < 1e-3 * np.ptp(theirs.height.values)
    for name in ("height", "u"):
        assert 1 < report["error_in_units"][name] / abs(ours[name] - theirs[name]).max() < 30
    start = blocks.dataset(blocks.start())
    masses = [float((one.depth * one.area).sum()) for one in (start, ours)]
    assert masses[1] == pytest.approx(masses[0], rel=1e-13)


def test_looking_at_a_state_or_pausing_changes_no_bit(vortex):
    blocks, whole = vortex
    state = blocks.start()
    for steps in (1, 6, 30, 23):
        blocks.report(state := blocks.advance(state, steps))
    xr.testing.assert_equal(blocks.dataset(state), blocks.dataset(whole))


def test_sound_from_a_warm_patch_needs_no_fine_blocks():
    """A coarse level that slowed the waves differently from the finest would ask for them."""

    def temperature(lon, lat, pressure):
        return 260 + np.exp(-(lon**2 + lat**2) / 6**2) + 0 * pressure

    problem = cases.from_functions(surface_pressure=1e5, temperature=temperature)
    models = [
        Model(problem, n=N, levels=3, **own)
        for own in ({"form": "blocks", "tol": 1e-7}, {"backend": "dense"})
    ]
    states = [model.advance(model.start(), 12) for model in models]
    ours, dense = (m.dataset(s).surface_pressure for m, s in zip(models, states, strict=True))
    assert models[0].report(states[0])["dense_share"] < 0.05
    assert abs(ours - dense).max() < 0.002 * np.ptp(dense.values)


@pytest.mark.slow
def test_dry_air_water_and_a_tracer_are_conserved_in_rain_on_uneven_levels(tmp_path):
    def patch(lon, lat, pressure):
        return np.exp(-(lon**2 + lat**2) / 8**2) * (pressure / 1e5) ** 3

    problem = cases.from_functions(
        surface_pressure=1e5,
        temperature=lambda lon, lat, pressure: 285 * (pressure / 1e5) ** 0.15 + 0 * lon,
        specific_humidity=lambda *place: 0.016 * patch(*place),
        tracers={"dye": patch},
    )
    (table := tmp_path / "levels.txt").write_text("5000 0\n9000 0.5\n3000 0.85\n0 1\n")
    options = {"n": 80, "levels": table, "physics": "simple", "sea_temperature": 290}
    options |= {"latlon": "360x180"}
    ttsphere.run(problem, form="blocks", tol=1e-5, steps=6, out=tmp_path / "run", **options)
    for name in ("fields.nc", "latlon.nc"):
        assert xr.load_dataset(tmp_path / "run" / name).precipitation.min() == 0
    summary = json.loads((tmp_path / "run" / "summary.json").read_bytes())
    assert summary["dense_share"] < 0.5
    assert xr.load_dataset(tmp_path / "run" / "fields.nc").precipitation.max() > 1
    drifts = summary["mass_drift"], summary["water_drift"], *summary["tracer_drift"].values()
    assert max(drifts) < 1e-14


def test_a_run_that_fills_the_sphere_with_detail_goes_on_dense(winds, monkeypatch):
    monkeypatch.setattr("ttsphere.tt_solver.forms.SMALLEST_FOR_BLOCKS", N)
    monkeypatch.setattr("ttsphere.tt_solver.blocks.solver.OVERHEAD", 8.0)
    auto, dense = (Model(winds=winds, **PLUMES, backend=name) for name in ("auto", "dense"))
    assert auto.report(start := auto.start())["form"] == "blocks"
    report = auto.report(end := auto.advance(start, days=1))
    assert report["form"] == "dense" and "the run is dense" in auto.notes[-1]
    theirs = dense.dataset(dense.advance(dense.start(), days=1)).tracer
    assert abs(auto.dataset(end).tracer - theirs).max() < 1e-8 * theirs.max()


def patch_of_dye(lon, lat):
    return np.maximum(1 - (lon**2 + lat**2) / 15**2, 0) ** 4


@pytest.fixture(scope="module")
def sloshing():
    """Its wind starts from zero and ebbs again, and interpolation takes its dye below zero."""

    problem = cases.from_functions(
        height=lambda lon, lat: 5000 + 200 * np.sin(np.radians(lat)),
        bed=lambda lon, lat: 500 * np.exp(-(lon**2 + lat**2) / 30**2),
        tracers={"dye": patch_of_dye},
    )
    return lambda **options: Model(problem, n=80, **options)


@pytest.mark.slow
def test_the_error_estimate_follows_errors_from_the_wind_to_the_height(sloshing):
    models = sloshing(form="blocks", tol=1e-5), sloshing(backend="dense")
    states = [model.start() for model in models]
    for steps in (16, 200):
        states = [model.advance(state, steps) for model, state in zip(models, states, strict=True)]
        ours, dense = (model.dataset(state) for model, state in zip(models, states, strict=True))
        for name, estimate in models[0].report(states[0])["error_in_units"].items():
            assert estimate > abs(ours[name] - dense[name]).max()


def test_going_on_dense_keeps_masses_and_signs_and_needs_free_memory(sloshing, monkeypatch):
    monkeypatch.setattr("ttsphere.tt_solver.forms.SMALLEST_FOR_BLOCKS", 80)
    monkeypatch.setattr("ttsphere.tt_solver.blocks.solver.OVERHEAD", 0.0)
    model = sloshing(tol=1e-5)
    start = model.start()
    monkeypatch.setattr("ttsphere.tt_solver.blocks.solver.OVERHEAD", 100.0)
    end = model.advance(start, 8)
    assert [model.report(one)["form"] for one in (start, end)] == ["blocks", "dense"]
    assert model.dataset(end).tracer_dye.min() == 0
    before, after = (model._solver.snapshot(one._arrays) for one in (start, end))
    assert after.mass == pytest.approx(before.mass, rel=1e-14)
    assert after.totals[5] == pytest.approx(before.totals[5], rel=1e-14)
    monkeypatch.setattr("ttsphere.parallel.resources.memory_available", lambda *_, **__: 1000)
    with pytest.raises(ttsphere.RunFailed, match=r"to go on dense.* is free"):
        model.advance(start, 8)


@pytest.fixture
def sudden_ripples(monkeypatch):
    """Detail comes everywhere at once, between two regriddings, so the run must go on dense."""
    monkeypatch.setattr("ttsphere.tt_solver.forms.SMALLEST_FOR_BLOCKS", 80)
    monkeypatch.setattr("ttsphere.tt_solver.blocks.solver.OVERHEAD", 1.0)
    monkeypatch.setattr("ttsphere.tt_solver.forms.MEAN_COST", 1)

    def ripples(fields, _, seconds):
        return {"height": 1e-3 * jnp.sin(50 * fields["tracer_latitude"]) * (seconds > 2500)}

    tracers = {"dye": patch_of_dye, "latitude": lambda _, lat: 1 + np.sin(np.radians(lat))}
    problem = cases.from_functions(height=5000.0, tracers=tracers)
    return {"problem": problem, "n": 80, "tendency": ripples, "dt": 400, "tol": 1e-6}


@pytest.mark.slow
def test_pauses_do_not_move_the_step_at_which_a_run_goes_on_dense(sudden_ripples):
    model = Model(**sudden_ripples)
    paused = start = model.start()
    for _ in range(12):
        paused = model.advance(paused, 1)
    assert [model.report(one)["form"] for one in (start, paused)] == ["blocks", "dense"]
    xr.testing.assert_equal(model.dataset(paused), model.dataset(model.advance(start, 12)))


@pytest.mark.slow
def test_a_mean_over_the_change_to_dense_stays_positive_and_resumes(sudden_ripples, tmp_path):
    options = {"mean_every": 1, "output_every": 1, "progress": False}
    whole = ttsphere.run(**sudden_ripples, **options, steps=9, out=tmp_path / "whole")
    first = ttsphere.run(**sudden_ripples, **options, steps=3, out=tmp_path / "cut")
    assert (first.summary["form"], whole.summary["form"]) == ("blocks", "dense")
    own = {name: sudden_ripples[name] for name in ("problem", "tendency")}
    ttsphere.resume(first.directory, **own, steps=9, progress=False)
    means = [xr.load_dataset(one.directory / "means.nc").tracer_dye for one in (whole, first)]
    assert means[0].min() == 0
    xr.testing.assert_equal(*means)


def test_a_sink_takes_a_tracer_below_zero_where_there_is_no_fine_block():
    problem = cases.from_functions(height=5000.0, tracers={"dye": 0.01})
    model = Model(problem, n=80, form="blocks", tendency=lambda *_: {"tracer_dye": -1e-5})
    for steps in (7, 16):
        state = model.advance(model.start(), steps)
        assert model.report(state)["dense_share"] == 0
        exact = 0.01 - 1e-5 * steps * model.dt
        assert exact < 0
        np.testing.assert_allclose(model.dataset(state).tracer_dye, exact, rtol=1e-9)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"n": 53}, "N must be a multiple"),
        ({"rank": 8}, "are for trains"),
        ({"case": "diffusion"}, "diffusion"),
        ({"precision": "float32"}, "float32"),
        ({"tendency": lambda _, place, __: {"tracer": 1e-9 * place.z}}, "reads `place`"),
    ],
)
def test_what_blocks_cannot_hold_is_refused_with_the_reason(options, reason):
    with pytest.raises(InputError, match=reason):
        Model(**{"case": "gaussian-hill", "n": N, "form": "blocks"} | options)


def test_a_step_that_is_too_long_is_named():
    def bell(lon, lat):
        return np.exp(-(lon**2 + lat**2) / 4)

    problem = cases.from_functions(tracer=bell, u=lambda _, lat: 40 * np.cos(np.radians(lat)))
    model = Model(problem, n=N, form="blocks", limiter="none", dt=1e5)
    with pytest.raises(ttsphere.RunFailed, match=r"step \d+"):
        model.advance(model.start(), 400)


def test_a_late_tendency_reaches_cells_that_had_no_block():
    problem = cases.from_functions(tracer=0.0, u=lambda lon, lat: 40 * np.cos(np.radians(lat)))

    def lifted(fields, _, seconds):
        return {"tracer": 1e-6 * (fields["u"] > 30) * (seconds > 30_000)}

    options = {"n": N, "emit": [(0, 0, 150, 1e-9)], "tendency": lifted, "limiter": "none"}
    models = [
        Model(problem, **options, **own) for own in ({"form": "blocks"}, {"backend": "dense"})
    ]
    assert models[0].report(models[0].start())["dense_share"] < 0.5
    ours, dense = (one.dataset(one.advance(one.start(), 64)).tracer for one in models)
    assert abs(ours - dense).max() < 1e-6 * dense.max()
