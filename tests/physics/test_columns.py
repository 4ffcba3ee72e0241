"""The moist schemes on single columns. The expected values are those of their authors' Fortran."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from ttsphere import Planet
from ttsphere.equations.named import Place
from ttsphere.physics import BoundaryLayer, Kessler, MoistHeldSuarez, SimplePhysics
from ttsphere.physics.kessler import Layers, Wet
from ttsphere.physics.moist_air import layer_masses

INTERFACES = 100 * np.array([500.0, 800, 900, 980, 1000])
COLUMN = {
    "temperature": np.array([278.0, 290, 295, 299]),
    "specific_humidity": np.array([0.004, 0.016, 0.015, 0.023]),
    "u": np.array([5.0, 10, 14, 12]),
    "v": np.array([0.0, -2, -4, -5]),
    "interface_pressure": INTERFACES,
    "pressure": (INTERFACES[1:] + INTERFACES[:-1]) / 2,
    "pressure_thickness": np.diff(INTERFACES),
    "surface_pressure": 1e5,
    "ground_height": 0.0,
    "gravity": Planet.gravity,
    "sea_temperature": 302.15,
    "precipitation": 0.0,
    "evaporation": 0.0,
}
CLOUDY = COLUMN | {
    "cloud_water": np.array([0, 3e-3, 5e-4, 0]),
    "rain_water": np.array([2e-3, 1e-3, 0, 0]),
}
PLACE = Place(np.cos(np.radians(15)), 0.0, np.sin(np.radians(15)))


@pytest.fixture(autouse=True)
def in_float64():
    with jax.enable_x64(True):
        yield


def after(scheme, fields, dt=900.0):
    return jax.jit(lambda fields, dt: scheme(fields, PLACE, dt, dt))(fields, dt)


def check(found, **expected):
    for name, values in expected.items():
        np.testing.assert_allclose(found[name], values, rtol=0, atol=1e-9, err_msg=name)
    assert found["precipitation"] * 96 == pytest.approx(63.823769, abs=1e-6)  # mm/day


def test_simple_physics_matches_its_check_column():
    check(
        after(SimplePhysics(), COLUMN),
        temperature=[277.998897718, 291.417990883, 295.011486603, 300.264510039],
        specific_humidity=[0.004001558, 0.015423813, 0.015028562, 0.022843908],
        u=[5.000958478, 10.004834444, 13.970791119, 10.064357473],
        v=[-0.000383543, -2.002724264, -3.995966300, -4.157623398],
    )


def test_moist_held_suarez_matches_its_check_column():
    check(
        after(MoistHeldSuarez(), COLUMN | {"sea_temperature": MoistHeldSuarez.usual_sea(0, 15)}),
        temperature=[277.990798499, 291.391734475, 295.001338024, 298.421305712],
        specific_humidity=[0.004006239, 0.015408477, 0.015077379, 0.020282237],
        u=[5, 9.947916667, 13.883333333, 11.879166667],
        v=[0, -1.989583333, -3.966666667, -4.949652778],
    )


def test_the_waves_sea_has_its_published_temperatures():
    found = BoundaryLayer.usual_sea(0, np.array([0, 30, -60]))
    np.testing.assert_allclose(found, [306.04, 298.36, 248.66], atol=0.006)


def test_kessler_matches_its_check_column():
    """The original goes from the ground up, and takes the gaps between levels for their depths."""
    exner = np.array([0.992, 0.975, 0.955, 0.930])
    layers = [1.13, 1.06, 0.98, 0.90], [500.0, 650, 800, 400], 1e5 * exner ** (1 / 0.2875)
    before = [
        exner * [300, 303, 306, 310],
        [0.012, 0.016, 0.0125, 0.006],
        [0, 0.0005, 0.002, 0.0002],
        [0.001, 0.002, 0.001, 0.0005],
    ]
    air = Wet(*np.flip(before, 1), 0.0)
    temperature, *water, fallen = jax.jit(Kessler().rained)(Layers(*np.flip(layers, 1)), air, 120.0)
    potential = [298.604166, 301.852763, 303.035051, 309.318537]
    np.testing.assert_allclose(temperature[::-1] / exner, potential, rtol=2e-8)
    expected = [
        [0.012555528, 0.016448764, 0.013636009, 0.006254265],
        [0, 0, 0.000229434, 0],
        [0.001148027, 0.001259473, 0.000813708, 0.000000669],
    ]
    np.testing.assert_allclose(np.flip(np.array(water), 1), expected, rtol=0, atol=1e-9)
    assert 30 * fallen == pytest.approx(28.55356, rel=1e-6)  # mm/hour


@pytest.mark.parametrize("scheme", [SimplePhysics(rain="kessler"), MoistHeldSuarez()])
def test_a_step_of_any_length_closes_the_budget_and_keeps_water_positive(scheme):
    found = jax.jit(jax.vmap(lambda dt: scheme(CLOUDY, PLACE, dt, dt)))(np.array([1, 300, 2e4]))
    gained = sum((found[name] - CLOUDY[name]) @ layer_masses(CLOUDY) for name in scheme.water)
    np.testing.assert_allclose(gained, found["evaporation"] - found["precipitation"], atol=1e-12)
    assert min(found[name].min() for name in scheme.water) >= 0 < found["precipitation"][-1]


@pytest.mark.parametrize("scheme", [SimplePhysics(rain="kessler"), MoistHeldSuarez()])
def test_gradients_are_finite_in_a_calm_and_where_there_is_no_rain(scheme):
    def total(fields):
        return sum(map(jnp.sum, scheme(fields, PLACE, 900.0, 900.0).values()))

    slopes = jax.jit(jax.grad(total))(CLOUDY | {"u": np.zeros(4), "v": np.zeros(4)})
    assert all(np.isfinite(one).all() for one in slopes.values())
    assert slopes["specific_humidity"].all()


@pytest.mark.parametrize("land", [{"sea_share": 0.0}, {"ground_height": 600.0}])
def test_land_has_drag_and_no_evaporation(land):
    found = after(BoundaryLayer(), COLUMN | land)
    assert found["evaporation"] == 0 and found["u"][-1] < 10.1


def test_a_subclass_does_not_inherit_the_claim_to_conserve_water():
    class Seeded(Kessler):
        pass

    assert Kessler().conserves_water
    assert not Seeded().conserves_water
