"""A state of one solver as a state of the other, with the same mass."""

import numpy as np

from ttsphere.fv_reference.solver import DenseSnapshot, DenseSolver
from ttsphere.fv_reference.step import DenseState
from ttsphere.parallel.mesh import gather
from ttsphere.tt import TensorTrain
from ttsphere.tt.factors import Factors
from ttsphere.tt_solver.reshaping import extent_between
from ttsphere.tt_solver.snapshot import TTSnapshot, areas_on_core, tile_sums
from ttsphere.tt_solver.solver import TTSolver
from ttsphere.tt_solver.step import TTState

# Modes sketched beyond those that may be kept, which makes the kept ones nearly the best.
OVERSAMPLING = 8
# The share of the tolerance that the sketch may lose before the rank is chosen.
SKETCH_SHARE = 0.5


def _missing(before: TTSnapshot | DenseSnapshot, after: TTSnapshot | DenseSnapshot) -> np.ndarray:
    """What each conserved variable has lost, in scaled units on the unit sphere.

    The two solvers' beds differ within the tolerance, and the free surface makes up for that.
    """
    equation = before.equation
    lost = (before.totals - after.totals) / equation.planet.radius**2
    lost[0] = equation.content(list(lost))
    return (lost / equation.scales)[list(equation.conserved)]


def to_dense(source: TTSnapshot, solver: DenseSolver, step: int) -> DenseState:
    grid, (bases, core) = source.grid, source.groups[0]
    fields = bases[:, None, 0].mT @ core @ bases[:, None, 1]
    fixed = [gather(group.fields) for group in solver.tables.fixed]
    missing = _missing(source, DenseSnapshot(source.equation, grid, [fields, *fixed]))
    for variable, amount in zip(source.equation.conserved, missing, strict=True):
        fields[:, variable] += amount / (4 * np.pi)
    return solver.restore({"fields": fields, "step": np.int64(step)})


def sketch(fields: np.ndarray, rank: int, allowed: float) -> TensorTrain | None:
    """One tile as a train, in O(size^2 rank). None if it needs more than about `rank` modes."""
    count, size, _ = fields.shape
    width = min(rank + OVERSAMPLING, size)
    probes = np.random.default_rng(0).standard_normal((count, size, width))
    rows = np.linalg.qr(np.sum(fields @ probes, axis=0))[0]
    projected = rows.T @ fields
    columns = np.linalg.svd(projected.reshape(-1, size), full_matrices=False)[2][:width]
    core = projected @ columns.T
    lost = [np.linalg.norm(f - rows @ c @ columns) for f, c in zip(fields, core, strict=True)]
    if np.linalg.norm(lost) > allowed:
        return None
    return TensorTrain([rows[None], core.transpose(1, 0, 2), columns[:, :, None]])


def to_tt(source: DenseSnapshot, solver: TTSolver, step: int, most: int) -> TTState | None:
    """None if the solver's tolerance needs it to store more than `most` modes."""
    tiles, trains, needed = source.groups[0], [], 0
    extent = extent_between(tiles.min(axis=(0, 2, 3)), tiles.max(axis=(0, 2, 3)))
    allowed = solver.norms_allowed(extent)[:, None]
    for fields in tiles:
        train = sketch(fields / allowed[:, None], most, SKETCH_SHARE)
        if train is None:
            return None
        first, core, last = train.numpy_cores()
        trains.append(TensorTrain([first, core * allowed, last]))
        needed = max(needed, *train.round(0.0, atol=1.0).ranks)
        if solver.policy.capacity_for(needed, solver.size) > most:
            return None
    return _with_mass(solver, solver.from_trains(trains, step), source)


def _with_mass(solver: TTSolver, state: TTState, source: DenseSnapshot) -> TTState:
    """The tiles share what is missing, each by the least change to its core."""
    snapshot, kept = solver.snapshot(state), list(source.equation.conserved)
    bases, core = snapshot.groups[0].bases, snapshot.groups[0].core.copy()
    weights = areas_on_core(snapshot.groups[0], snapshot.areas)
    shares = _missing(source, snapshot)[:, None, None] / np.sum(weights**2)
    core[:, kept] += shares * weights[:, None]
    mass = tile_sums(Factors(bases, core), snapshot.areas)[kept].T
    arrays = {name: gather(array) for name, array in state._asdict().items()}
    return solver.restore(arrays | {"core": core, "mass": mass})
