"""A problem on the cubed sphere, as the time loop sees it."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jax.sharding import Mesh

from ttsphere.config.options import Config
from ttsphere.diagnostics import interpolation, sampling
from ttsphere.diagnostics.quantities import quantities_of
from ttsphere.equations.reconstruction import Reconstruction
from ttsphere.errors import InputError
from ttsphere.fv_reference import solver as dense
from ttsphere.models.model import Measurement
from ttsphere.output import sphere_layouts
from ttsphere.output.cores import Cores
from ttsphere.output.layout import Band, Layout
from ttsphere.scheme.damping import Damping
from ttsphere.scheme.problem import Discretisation, Problem, step_share
from ttsphere.scheme.solver import Snapshot, Solver
from ttsphere.sphere.bands import row_bands
from ttsphere.sphere.grid import FACES, Grid
from ttsphere.tt_solver import solver as compressed
from ttsphere.tt_solver.long_steps import step_factor
from ttsphere.tt_solver.policy import RankPolicy, default_tolerance

# The memory of an adaptive run is foretold at this rank.
USUAL_RANK = 32


def expected_rank(config: Config, size: int) -> int:
    return min(config.rank or min(config.max_rank or USUAL_RANK, USUAL_RANK), size)


class SphereModel:
    def __init__(
        self, config: Config, problem: Problem, name: str, days: float, notes: Sequence[str] = ()
    ) -> None:
        self.config, self.problem, self.name, self.default_days = config, problem, name, days
        self.notes = list(notes)
        self.grid = Grid(config.n, config.tiles_per_edge)
        self.reconstruction = Reconstruction(config.reconstruction, config.limiter)
        self.damping = Damping(config.viscosity, config.hyperdiffusion)
        self.radius = problem.equation.planet.radius
        self.quantities = quantities_of(problem.equation)
        self.dense_values = problem.equation.variables * FACES * config.n**2
        self.layout = sphere_layouts.cube_layout(self.grid, self.radius, self.quantities)
        visits_every_cell = config.zarr or not config.no_fields
        self.sampled = config.n > sampling.LARGEST_WHOLE_FACE and not visits_every_cell
        if self.sampled:
            self.notes.append(
                f"with --no-fields at this size, errors, difference, energy and enstrophy come "
                f"from {sampling.SAMPLED_LINES} x {sampling.SAMPLED_LINES} cells of each face; "
                "mass is summed over all"
            )

    def stable_step(self) -> float:
        if self.config.degree is None:
            return self._dense_step()
        return self._dense_step() * step_factor(self.grid, self.config.degree, self.reconstruction)

    def _dense_step(self) -> float:
        with np.errstate(all="ignore"):
            step = float(self.problem.stable_step(self.grid))
        if not 0 < step < math.inf:
            raise InputError(
                f"the start of {self.name} has a depth that is not positive, or values that are "
                "not finite; check the starting state and the planet"
            )
        return step * step_share(self.problem.equation, self.reconstruction)

    def fingerprint(self) -> list[float]:
        start = self.problem.survey(Grid(16))
        fields = start.reshape(len(start), -1) / np.array(self.problem.equation.scales)[:, None]
        return [*(fields @ np.cos(np.arange(fields.shape[1]))), *self.problem.equation.scales]

    def default_tolerance(self, dt: float, mesh: Mesh) -> float:
        return float(default_tolerance(self.problem, self._discretisation(dt, mesh)))

    def memory_needed(self, backend: str) -> int:
        if backend == "dense":
            return dense.memory_needed(self.problem.equation, self.grid)
        rank = expected_rank(self.config, self.grid.tile_size)
        return compressed.memory_needed(self.problem.equation, self.grid, rank)

    def solver(self, backend: str, config: Config, mesh: Mesh) -> Solver:
        assert config.dt is not None
        discretisation = self._discretisation(config.dt, mesh)
        if backend == "dense":
            return dense.DenseSolver(self.problem, discretisation)
        policy = RankPolicy(float(config.tol), config.max_rank, config.rank)
        return compressed.TTSolver(self.problem, discretisation, policy)

    def _discretisation(self, dt: float, mesh: Mesh) -> Discretisation:
        config = self.config
        tuned = config.kernels == "tuned"
        substeps = math.ceil(dt / self._dense_step()) if config.degree else 1
        options = tuned, config.precision, config.degree, substeps, self.damping
        return Discretisation(self.grid, dt, mesh, self.reconstruction, *options)

    def measure(
        self, snapshot: Snapshot, seconds: float, write: Callable[[Band], None] | None, errors: bool
    ) -> Measurement:
        integrals: dict[str, float] = defaultdict(float)
        gross: dict[str, float] = defaultdict(float)
        norms = ErrorNorms()
        for cells in sampling.cell_bands(self.grid, self.sampled and not write):
            values = sampling.values_in(snapshot, self.quantities, self.grid, cells)
            points = self.grid.points(cells.face, cells.rows, cells.columns)
            areas = self.radius**2 * cells.weights
            if write:
                write(Band((cells.face, cells.rows[0]), self.quantities.named(values, points)))
            for name, density in self.quantities.densities(values, points).items():
                integrals[name] += float(np.vdot(density, areas))
            for name, content in self.quantities.contents(values).items():
                gross[name] += float(np.vdot(abs(content), areas))
            if errors and self.problem.exact:
                truth = self.problem.exact(points, seconds)
                if truth is not None:
                    norms.add(values[0], truth, areas)
        masses = {"mass": float(snapshot.mass)}
        for name, index in self.quantities.tracer_fields.items():
            masses[f"mass_{name}"] = float(snapshot.totals[index])
        gross_mass = gross.pop("mass")
        return Measurement(masses | integrals, gross_mass, norms.result(), dict(gross))

    def difference(self, tt: Snapshot, dense: Snapshot) -> float:
        apart = size = 0.0
        for face, rows, columns, weights in sampling.cell_bands(self.grid, self.sampled):
            reference = dense.sample(face, rows, columns)[0]
            apart += np.vdot((tt.sample(face, rows, columns)[0] - reference) ** 2, weights)
            size += np.vdot(reference**2, weights)
        return math.sqrt(apart / size) if size else math.sqrt(apart)

    def map_layout(self, size: str) -> Layout:
        return sphere_layouts.map_layout(size, self.quantities)

    def map_bands(self, snapshot: Snapshot, size: str) -> Iterator[Band]:
        lon, lat = sphere_layouts.map_axes(size)
        read = interpolation.snapshot_reader(snapshot, self.grid)
        for rows in row_bands(len(lat), len(lon)):
            fields = interpolation.evaluate(read, self.grid, self.quantities, lon, lat[rows, None])
            yield Band((rows[0],), fields)

    def save_cores(self, snapshot: Any, path: Path, step: int, seconds: float) -> None:
        trains, fixed = snapshot.trains, snapshot.fixed_trains
        Cores(self.grid, self.quantities, step, seconds, trains, fixed).save(path)


class ErrorNorms:
    """Williamson's normalised l1, l2 and maximum errors, gathered band by band."""

    def __init__(self) -> None:
        self.sums, self.peaks = np.zeros((2, 2)), np.zeros(2)

    def add(self, values: np.ndarray, truth: np.ndarray, areas: np.ndarray) -> None:
        for index, size in enumerate([abs(values - truth), abs(truth)]):
            self.sums[index] += np.vdot(size, areas), np.vdot(size**2, areas)
            self.peaks[index] = max(self.peaks[index], size.max())

    def result(self) -> dict[str, float] | None:
        """None where no truth was given, or it is zero or not finite."""
        if not (self.sums[1] > 0).all():
            return None
        l1, squared = self.sums[0] / self.sums[1]
        return {"l1": float(l1), "l2": math.sqrt(squared), "linf": float(np.divide(*self.peaks))}
