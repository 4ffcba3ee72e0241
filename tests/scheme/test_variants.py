"""Both solvers with the wide reconstructions, and in float32."""

import jax
import numpy as np
import pytest


def after_20_steps(solvers, solver):
    return solvers.fields(solver, solver.advance(solver.start(), 20))


@pytest.mark.parametrize(
    ("case", "scheme"),
    [("gaussian-hill", "upwind3"), ("lauter", "upwind5"), ("gaussian-hill", "weno5")],
)
def test_tt_follows_dense_with_a_wide_reconstruction(solvers, case, scheme):
    """From some of the fibres, and far closer than the default reconstruction comes to this one."""
    compressed = solvers.tt(case, 48, rank=16, scheme=[scheme])
    dt, start = compressed.discretisation.dt, compressed.start()
    state = compressed.advance(start, 20)
    same, default = (
        after_20_steps(solvers, solvers.dense(case, 48, dt=dt, scheme=name))
        for name in ([scheme], [])
    )
    assert state.picks.shape[-1] < 48 and not compressed.forms_tiles(state)
    assert abs(solvers.fields(compressed, state) - same).max() < 0.02 * abs(default - same).max()
    mass = compressed.snapshot(start).mass
    assert compressed.snapshot(state).mass == pytest.approx(mass, rel=1e-13)


@pytest.mark.parametrize(
    ("backend", "options", "bound"), [("dense", {}, 2e-6), ("tt", {"rank": 12, "tol": 1e-5}, 2e-5)]
)
def test_float32_steps_in_float32_and_stays_near_float64(solvers, backend, options, bound):
    single = getattr(solvers, backend)("lauter", 48, precision="float32", **options)
    start = single.start()
    state = single.advance(start, 20)
    kinds = {array.dtype for array in jax.tree.leaves(state) if array.dtype.kind == "f"}
    assert kinds == {np.dtype("float32")}
    double = after_20_steps(solvers, solvers.dense("lauter", 48))
    assert abs(solvers.fields(single, state) - double).max() < bound
    assert abs(solvers.fields(single, start) - double).max() > 100 * bound
    assert single.snapshot(state).mass == pytest.approx(single.snapshot(start).mass, rel=2e-6)
