"""The examples of the public model, at small sizes."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import ttsphere

EXAMPLES = Path(__file__).parents[1] / "examples"


def example(name):
    return runpy.run_path(str(EXAMPLES / name))


@pytest.mark.parametrize(("order", "error"), [(2, 10.0), (5, 1.0)])
def test_thermal_shallow_water_keeps_a_balanced_flow_in_both_solvers(order, error, tmp_path):
    """The buoyancy varies by 40%, so plain shallow water would be far from balance."""
    thermal = example("thermal_shallow_water.py")
    options = {"case": "williamson2", "n": 16, "order": order, "tiles_per_edge": 2, "cores": True}
    if order == 5:
        result = thermal["main"](tmp_path, days=0.25, backend="tt", **options)
        assert (tmp_path / "plots").is_dir()
    else:
        result = ttsphere.run(**thermal["OWN"], **options, days=0.25, backend="tt", out=tmp_path)
    fields = result.dataset()
    assert abs(fields.height[-1] - fields.height[0]).max() < error
    assert result.summary["tracer_drift"]["buoyancy"] < 1e-13
    saved = ttsphere.load_cores(result).evaluate(fields.lons.values, fields.lats.values)
    np.testing.assert_allclose(saved["buoyancy"], fields.buoyancy[-1], rtol=1e-9)
    model = ttsphere.Model(**thermal["OWN"], **options, backend="dense", dt=result.summary["dt"])
    dense = model.dataset(model.advance(model.start(), days=0.25))
    assert abs(dense.height - fields.height[-1]).max() < 0.1 * error


@pytest.mark.slow
def test_each_stepper_shows_its_order(tmp_path):
    orders = example("another_stepper.py")["main"](tmp_path / "p.png", 16, 0.125, (24, 48))
    np.testing.assert_allclose(orders, [4, 3, 2], atol=0.15)


@pytest.mark.slow
def test_a_rule_that_follows_the_waves_loses_less(tmp_path):
    last = example("another_rounding.py")["main"](tmp_path / "p.png", 16, (0.125,), order=2)
    assert 0 < 10 * last["About the mean"] < last["Plain SVD"] < 5


@pytest.mark.slow
def test_a_viscosity_is_recovered_through_column_physics(tmp_path):
    found = example("column_physics.py")["main"](tmp_path / "p.png", n=12, levels=4, days=0.125)
    assert found == pytest.approx(2000, rel=1e-6)
