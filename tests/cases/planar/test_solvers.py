import functools
import math
import tracemalloc
from dataclasses import replace

import jax
import numpy as np
import pytest

from ttsphere.cases.planar.cases import CASES, manufactured
from ttsphere.cases.planar.compiled import tt_solver
from ttsphere.cases.planar.compressed import TTSolver
from ttsphere.cases.planar.dense import DenseSolver
from ttsphere.cases.planar.scheme import ORDERS
from ttsphere.cases.planar.setup import Setup, default_tolerance, stable_step
from ttsphere.errors import RunFailed
from ttsphere.native import xla


def paper_setup(name, scheme, n):
    case = CASES[f"planar-{name}"]
    return Setup(case, n, scheme, case.paper_step(n, ORDERS[scheme]), case.seconds)


def fields(solver, state):
    cells = np.arange(solver.setup.n)
    return solver.snapshot(state).sample(0, cells, cells)


def final_error(solver):
    setup = solver.setup
    state = solver.advance(solver.start(), math.ceil(setup.end / setup.dt))
    exact = setup.exact.train(setup.end / setup.case.time_unit)[:, 0].to_dense()
    return np.sqrt(np.mean((fields(solver, state)[0] - setup.case.amplitude * exact) ** 2))


@pytest.mark.parametrize(
    ("name", "scheme", "published"),
    [
        ("kelvin", "upwind3", 4.238e-4),
        ("kelvin", "weno5", 5.192e-5),
        ("inertia-gravity", "upwind5", 2.625e-4),
        ("tide", "upwind5", 2.778e-5),
        ("manufactured", "upwind3", 1.713e-5),
    ],
)
def test_the_errors_are_those_of_danis_et_al(name, scheme, published):
    setup = paper_setup(name, scheme, 40)
    assert final_error(DenseSolver(setup)) == pytest.approx(published, rel=1e-3)
    compressed = TTSolver(setup, default_tolerance(40, scheme))
    assert final_error(compressed) == pytest.approx(published, rel=1e-2)
    assert compressed.peak_rank <= 10
    assert not compressed.notes


@pytest.mark.parametrize("scheme", ["upwind3", "upwind5"])
def test_tt_has_the_order_of_its_scheme(scheme):
    coarse, fine = (
        final_error(
            TTSolver(paper_setup("inertia-gravity", scheme, n), default_tolerance(n, scheme))
        )
        for n in (80, 160)
    )
    assert math.log2(coarse / fine) == pytest.approx(ORDERS[scheme], abs=0.05)


def test_fifth_order_holds_on_a_strongly_nonlinear_wave():
    """The paper's wave is a hundred-thousandth of the depth, so it cannot test the Gauss points."""
    case = manufactured(200.0, 30.0)
    setups = [Setup(case, n, "upwind5", 100 * (32 / n) ** (5 / 3), 3000.0) for n in (32, 64)]
    coarse, fine = (final_error(DenseSolver(setup)) for setup in setups)
    assert math.log2(coarse / fine) == pytest.approx(5, abs=0.2)
    assert final_error(tt_solver(setups[0], 1e-9)) == pytest.approx(coarse, rel=1e-3)


@functools.cache
def solver_of(name, backend, tuned=True):
    """An odd size, so that every kernel has a part-filled vector."""
    case = CASES[f"planar-{name}"]
    setup = Setup(case, 21, "upwind3", stable_step(case, 21), tuned=tuned)
    return DenseSolver(setup) if backend == "dense" else tt_solver(setup, 1e-13)


@pytest.mark.parametrize("name", ["tide", "manufactured"])
def test_every_path_takes_the_same_steps(name):
    solvers = [
        solver_of(name, backend, tuned) for backend in ("dense", "tt") for tuned in (False, True)
    ]
    plain, *others = (fields(solver, solver.advance(solver.start(), 5)) for solver in solvers)
    for other in others:
        assert np.abs((other - plain).T / solvers[0].setup.case.scales).max() < 1e-11


def test_the_compiled_rounding_follows_a_growing_rank_and_a_cap():
    setup = paper_setup("kelvin", "upwind5", 20)
    compiled, eager = tt_solver(setup, 1e-9, 6), TTSolver(setup, 1e-9, 6)
    results = [fields(solver, solver.advance(solver.start(), 6)) for solver in (compiled, eager)]
    assert np.abs(results[0] - results[1]).max() < 1e-10
    assert compiled.peak_rank == eager.peak_rank == 6
    assert compiled.notes == eager.notes
    assert "cap of 6" in compiled.notes[0]


def test_two_threads_share_a_dense_step():
    setup = paper_setup("kelvin", "upwind3", 160)
    assert final_error(DenseSolver(setup)) == pytest.approx(6.984e-6, rel=1e-3)


@pytest.mark.short
@pytest.mark.parametrize("backend", ["dense", "tt"])
@pytest.mark.parametrize("name", ["tide", "manufactured"])
def test_a_restored_state_gives_the_same_bits(name, backend):
    solver = solver_of(name, backend)
    saved = solver.advance(solver.advance(solver.start(), 1), 3)._asdict()
    resumed = solver.advance(solver.restore({k: np.array(v) for k, v in saved.items()}), 3)
    assert np.array_equal(
        fields(solver, resumed), fields(solver, solver.advance(solver.start(), 7))
    )


@pytest.mark.parametrize("backend", ["dense", "tt"])
def test_mass_is_conserved_on_a_periodic_domain(backend):
    solver = solver_of("manufactured", backend)
    assert abs(fields(solver, solver.advance(solver.start(), 5))[0].mean()) < 1e-15


@pytest.mark.parametrize(
    ("name", "backend"), [("tide", "dense"), ("tide", "tt"), ("manufactured", "tt")]
)
def test_a_step_that_is_too_long_names_the_place_and_the_remedy(name, backend):
    setup = solver_of(name, backend).setup
    setup = replace(setup, dt=30 * setup.dt)
    solver = DenseSolver(setup) if backend == "dense" else tt_solver(setup, 1e-8)
    with pytest.raises(RunFailed, match=r"step \d+: .* near x = \d+ km.*--dt shorter"):
        solver.advance(solver.start(), 200)


@pytest.fixture
def peak_bytes(monkeypatch):
    """Measures a start and a step. Python sees neither XLA's buffers nor the kernels' scratch."""
    buffers, scratches = [], [0]
    call, add_handler = jax.stages.Compiled.__call__, xla.add_handler

    def recorded_call(program, *arguments):
        sizes = program.memory_analysis()
        buffers.append(
            sizes.argument_size_in_bytes + sizes.temp_size_in_bytes + sizes.output_size_in_bytes
        )
        return call(program, *arguments)

    def recorded_handler(body, inputs, output_bytes, items, scratch, threads, by_tile):
        scratches.append(8 * scratch * min(items, threads))
        add_handler(body, inputs, output_bytes, items, scratch, threads, by_tile)

    def measure(solver):
        solver.advance(solver.start(), 1)  # compiling is slow while allocations are traced
        tracemalloc.start()
        solver.advance(solver.start(), 1)
        on_host = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return {"host": on_host, "buffers": max(buffers), "scratch": max(scratches)}

    monkeypatch.setattr(jax.stages.Compiled, "__call__", recorded_call)
    monkeypatch.setattr(xla, "add_handler", recorded_handler)
    return measure


@pytest.mark.parametrize("name", ["inertia-gravity", "manufactured"])
def test_tt_forms_nothing_as_large_as_the_grid(name, peak_bytes):
    peak = peak_bytes(tt_solver(paper_setup(name, "upwind3", 8192), 1e-9))
    assert min(peak.values()) > 8 * 8192  # each of the three has been seen
    assert sum(peak.values()) < 0.25 * 8 * 8192**2


def test_that_measure_sees_the_grids_of_a_dense_step(peak_bytes):
    assert peak_bytes(solver_of("tide", "dense"))["buffers"] > 2 * 3 * 8 * 21**2
