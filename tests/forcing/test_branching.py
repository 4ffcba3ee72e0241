"""Starts from an earlier run's output. A run of no steps shows what was taken."""

import numpy as np
import pytest
import xarray as xr

import ttsphere
from ttsphere import InputError


def at(result, index):
    with result.dataset() as data:
        return data.isel(time=index).load()


@pytest.fixture(scope="module")
def trunk(tmp_path_factory):
    options = {"case": "williamson5", "tracers": "gaussian-hill", "n": 12, "steps": 0, "rank": 12}
    outputs = {"zarr": True, "cores": True, "latlon": 2, "out": tmp_path_factory.mktemp("trunk")}
    return ttsphere.compare(**options, **outputs, progress=False)


@pytest.mark.parametrize(
    ("output", "bound"),
    [("dense", 1e-11), ("tt/fields.zarr", 1e-11), ("tt/cores", 1e-11), ("tt/latlon.nc", 0.02)],
)
def test_any_output_gives_its_bed_and_tracers(trunk, run, output, bound):
    before, after = at(trunk.tt, 0), at(run(init=trunk.directory / output, steps=0), 0)
    for name in ("height", "depth", "u", "tracer_gaussian_hill"):
        assert abs(after[name] - before[name]).max() < bound * np.ptp(before[name].values)


def test_a_start_from_xarray_at_another_size_and_order(trunk, run):
    result = run(init=at(trunk.dense, 0), n=16, order=5, steps=0)
    for column in ("mass", "mass_gaussian_hill"):
        before, after = (one.diagnostics()[column].item() for one in (trunk.dense, result))
        assert after == pytest.approx(before, rel=2e-3)
    with pytest.raises(InputError, match=r"only Python can give again: .*init=\.\.\."):
        ttsphere.resume(result.directory)
    assert ttsphere.resume(result.directory, init=at(trunk.dense, 0)).summary["steps"] == 0


def test_a_comparison_must_be_named_by_a_half(trunk, run):
    with pytest.raises(InputError, match="is a comparison; name .*tt or .*dense"):
        run(init=trunk.directory)


@pytest.mark.parametrize("flow", ["case", "winds"])
def test_an_advected_tracer_goes_on_in_its_own_winds(winds, run, flow):
    emit = {"emit": "0,0,2000,1"} if flow == "winds" else {}
    origin = {"winds": winds()} if emit else {"case": "deformation"}
    options = {"dt": 1800, "output_every": 6, "n": 8} | emit
    whole = run("whole", days=0.75, **origin, **options)
    run("first", init=whole.directory, time=1, days=0.25, **options)
    second = at(
        run("second", init=whole.directory.parent / "first", time=-1, days=0.25, **options), -1
    )
    xr.testing.assert_allclose(
        second.tracer.drop_vars("days"), at(whole, -1).tracer.drop_vars("days")
    )
