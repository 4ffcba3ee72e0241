import pytest

from ttsphere import cases
from ttsphere.cases.tracers import shapes, with_tracers


@pytest.fixture(scope="session")
def air(solvers):
    """Builds solvers of the atmosphere, on the few sizes that these tests share."""

    def make(case, n=12, backend="dense", levels=4, tracers=(), **options):
        problem = cases.build(case, levels=levels) if isinstance(case, str) else case
        problem = with_tracers(problem, shapes(tracers)) if tracers else problem
        return getattr(solvers, backend)(problem, n, order=5, scheme=("upwind5",), **options)

    return make


@pytest.fixture(scope="session")
def scaled_after(solvers):
    def after(solver, steps):
        return solvers.fields(solver, solver.advance(solver.start(), steps))

    return after
