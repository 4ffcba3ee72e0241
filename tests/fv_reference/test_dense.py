import re

import numpy as np
import pytest

from ttsphere import cases
from ttsphere.cases.tracers import with_tracers
from ttsphere.errors import InputError, RunFailed
from ttsphere.fv_reference import kernel
from ttsphere.scheme.problem import Problem
from ttsphere.sphere.grid import east_north, to_lon_lat


@pytest.mark.parametrize(("case", "days"), [("lauter", 0.5), ("gaussian-hill", 3)])
def test_moving_flows_converge_at_second_order_and_keep_their_mass(solvers, case, days):
    errors = []
    for n in (24, 48):
        solver = solvers.dense(case, n, days=days)
        state = solvers.after(solver, days)
        errors.append(solvers.error(solver, state))
        mass = solver.snapshot(solver.start()).mass
        assert solver.snapshot(state).mass == pytest.approx(mass, rel=1e-14)
    assert np.log2(errors[0] / errors[1]) > 1.85


def test_an_untilted_flow_gains_northward_wind_only_at_second_order(solvers):
    largest = []
    for n in (48, 96):
        solver = solvers.dense(cases.build("williamson2", alpha=0.0), n, days=1)
        fields = solvers.fields(solver, solvers.after(solver, 1))
        points = solver.discretisation.grid.all_points()
        north = east_north(*to_lon_lat(points))[1]
        largest.append(abs(np.sum(fields[1:4] * north, axis=0) / fields[0]).max())
    assert np.log2(largest[0] / largest[1]) > 1.8


@pytest.mark.parametrize(
    ("case", "n", "days", "bound"), [("cosine-bell", 40, 12, 0.024), ("williamson2", 48, 5, 1e-4)]
)
def test_fifth_order_reaches_the_published_schemes(solvers, case, n, days, bound):
    solver = solvers.dense(case, n, days=days, scheme=["upwind5"])
    assert solvers.error(solver, solvers.after(solver, days)) < bound


def test_a_lake_over_rough_ground_stays_at_rest(solvers):
    solver = solvers.dense("lake-at-rest-rough", 13)
    fields = solvers.fields(solver, solver.advance(solver.start(), 200))
    assert abs(fields[1:4]).max() * solver.problem.equation.speed < 1e-10


@pytest.mark.parametrize("limiter", ["mc", "minmod"])
def test_a_limiter_makes_no_new_extremes(solvers, limiter):
    solver = solvers.dense("deformation-cylinders", 24, scheme=["plr", limiter])
    state = solver.start()
    first = solvers.fields(solver, state)
    for _ in range(60):
        state = solver.advance(state, 10)
        now = solvers.fields(solver, state)
        assert first.min() - 1e-13 <= now.min() and now.max() <= first.max() + 1e-13


@pytest.fixture(scope="module")
def untiled(solvers):
    solver = solvers.dense("williamson5", 24, scheme=["plr", "mc"])
    return solvers.fields(solver, solver.advance(solver.start(), 20))


@pytest.mark.parametrize(("tiles", "devices"), [(1, 6), (2, 24), (3, 2), (4, 3)])
def test_results_do_not_depend_on_the_layout(solvers, untiled, tiles, devices):
    solver = solvers.dense("williamson5", 24, tiles=tiles, devices=devices, scheme=["plr", "mc"])
    assert abs(solvers.fields(solver, solver.advance(solver.start(), 20)) - untiled).max() < 1e-13


def test_the_kernels_equal_plain_jax(solvers, untiled):
    solver = solvers.dense("williamson5", 24, scheme=["plr", "mc"], tuned=False)
    assert abs(solvers.fields(solver, solver.advance(solver.start(), 20)) - untiled).max() < 1e-13


@pytest.mark.short
def test_rows_cut_into_pieces_give_the_same_result(solvers, monkeypatch):
    monkeypatch.setattr(kernel, "LONGEST_PIECE", 8)  # 17 cells become 8, 8 and 1
    results = []
    for tuned in (True, False):
        solver = solvers.dense("deformation", 17, scheme=["weno5"], tuned=tuned)
        results.append(solvers.fields(solver, solver.advance(solver.start(), 20)))
    assert abs(results[0] - results[1]).max() < 1e-13


def test_tracers_are_conserved_and_a_constant_stays_constant(solvers):
    ratios = {"constant": lambda points: 0.3 + 0 * points[0], "hill": lambda p: np.exp(3 * p[1])}
    problem = with_tracers(cases.build("williamson5"), ratios)
    for solver in (solvers.dense(problem, 24), solvers.tt(problem, 24, rank=8)):
        start = solver.start()
        state = solver.advance(start, 40)
        before, after = solvers.fields(solver, start), solvers.fields(solver, state)
        assert abs(after[5] / after[4] - 1).max() < 1e-12
        assert abs(after[6] - before[6]).max() > 0.02
        totals = [solver.snapshot(one).totals[[0, 4, 5, 6]] for one in (start, state)]
        np.testing.assert_allclose(*totals, rtol=1e-13)


def test_a_step_that_is_too_long_is_traced_to_its_step_and_place(solvers):
    solver = solvers.dense("lauter", 24, dt=4000.0)
    with pytest.raises(RunFailed, match=r"step \d+ .*°[NS] .*°[EW].*--dt") as failure:
        solver.advance(solver.start(), 100)
    step = int(re.match(r"step (\d+)", str(failure.value))[1])
    assert np.isfinite(solvers.fields(solver, solver.advance(solver.start(), step - 1))).all()


def test_a_shallow_layer_takes_steps_that_rotation_allows(solvers):
    problem = cases.from_functions(height=lambda lon, lat: 10 + np.exp(-((lat - 80) ** 2) / 200))
    solver = solvers.dense(problem, 24)
    fields = solvers.fields(solver, solver.advance(solver.start(), 100))
    assert abs(fields[1:4]).max() < 0.1


def test_a_tracer_that_is_not_finite_stops_the_run(solvers):
    solver = solvers.dense(with_tracers(cases.build("williamson2"), {"dye": lambda p: p[0]}), 8)
    fields = np.array(solver.start().fields)
    fields[0, 4, 3, 3] = np.nan
    with pytest.raises(RunFailed, match="step 1 .* not finite"):
        solver.advance(solver.restore({"fields": fields, "step": np.int64(0)}), 4)


def test_a_dry_start_is_refused(solvers):
    wet = cases.build("williamson2")
    dry = Problem(wet.equation, lambda points: wet.initial(points) * np.sign(0.9 - points[2]))
    with pytest.raises(InputError, match="depth is not positive"):
        solvers.dense(dry, 8, dt=1.0).start()
