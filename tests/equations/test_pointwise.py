import jax
import numpy as np
import pytest

from ttsphere.equations.base import Edge
from ttsphere.equations.reconstruction import Reconstruction
from ttsphere.equations.runge_kutta import RK4, SSP_RK3, integrate
from ttsphere.equations.shallow_water import ShallowWater


@pytest.fixture(autouse=True)
def float64():
    with jax.enable_x64(True):
        yield


@pytest.mark.parametrize(
    ("name", "order"), [("plr", 2), ("upwind3", 3), ("upwind5", 5), ("weno5", 5)]
)
def test_reconstructions_have_their_order_on_cell_averages(name, order):
    scheme = Reconstruction(name)

    def error(width):
        edges = 0.3 + width * np.arange(-scheme.reach - 1, scheme.reach + 1)
        return abs(scheme.at_edge(list(np.diff(np.exp(edges)) / width)) - np.exp(0.3))

    assert np.log2(error(0.04) / error(0.02)) == pytest.approx(order, abs=0.15)


@pytest.mark.parametrize("limiter", ["mc", "minmod"])
def test_limited_edges_lie_between_their_cells(limiter):
    cells = np.random.default_rng(0).normal(size=(3, 1000))
    edge = Reconstruction("plr", limiter).at_edge(list(cells))
    assert (edge >= cells[1:].min(axis=0) - 1e-15).all()
    assert (edge <= cells[1:].max(axis=0) + 1e-15).all()
    assert Reconstruction("plr", limiter).at_edge([1.0, 2.0, 3.0]) == 2.5


@pytest.mark.parametrize("loop", [False, True])
@pytest.mark.parametrize(("table", "order"), [(SSP_RK3, 3), (RK4, 4)])
def test_each_table_has_its_order_with_time_dependence(table, order, loop):
    def error(steps):
        def one_step(step, value):
            def staged(now, base, stage):
                return stage.applied(base, now, (step + stage.time) * now / steps**2)

            return integrate(table, staged, lambda _, new: new, value, value, loop)

        with jax.enable_x64(True):
            return abs(float(jax.lax.fori_loop(0, steps, one_step, np.float64(1))) - np.exp(0.5))

    assert np.log2(error(20) / error(40)) == pytest.approx(order, abs=0.1)


@pytest.mark.parametrize("flux", ["roe", "rusanov"])
def test_fluxes_are_consistent_and_the_same_from_both_sides(flux):
    equation, normal = ShallowWater(1000.0, flux=flux), np.array([0.6, 0.0, 0.8])
    left, right = [1.1, 0.2, -0.1, 0.05], [0.9, -0.1, 0.3, 0.1]

    def through(a, b, direction):
        return np.array(equation.edge_flux(a, b, Edge(direction, 2.0, None), [])[:4])

    speed = np.dot(left[1:], normal) / left[0]
    assert np.allclose(through(left, left, normal), 2 * speed * np.array(left))
    assert np.allclose(through(left, right, normal), -through(right, left, -normal))
