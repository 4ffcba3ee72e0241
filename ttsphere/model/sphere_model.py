"""A problem on the cubed sphere, as the time loop sees it."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
from jax.sharding import Mesh

from ttsphere.equations.reconstruction import Reconstruction
from ttsphere.equations.stepper import RungeKutta
from ttsphere.errors import InputError
from ttsphere.fv_reference import solver as dense
from ttsphere.io.diagnostics import interpolation, resolution, sampling, spectra
from ttsphere.io.diagnostics.departures import departures, in_a_calm
from ttsphere.io.diagnostics.quantities import Flow, Quantities, of_dynamics, quantities_of
from ttsphere.io.output import sphere_layouts
from ttsphere.io.output.cores import Cores
from ttsphere.io.output.layout import NOMINAL, Band, Epoch, FileLayout
from ttsphere.io.output.level_layouts import level_bands, with_levels
from ttsphere.model.initialisation import Filter
from ttsphere.model.model import Measurement
from ttsphere.model.rounded import RoundedSolver, Rounding
from ttsphere.scheme.diffusion.damping import Damping
from ttsphere.scheme.fluxes.stencil import Stencil
from ttsphere.scheme.problem import Discretisation, Problem, step_share
from ttsphere.scheme.solving.solver import Snapshot
from ttsphere.scheme.stability import step_ratio
from ttsphere.sphere.bands import row_bands
from ttsphere.sphere.grid import Grid
from ttsphere.tt_solver.forms import FormSolver, obstacle_to_blocks
from ttsphere.tt_solver.policy import RankPolicy
from ttsphere.tt_solver.tolerance import SMALLEST_DEFAULT, default_tolerance
from ttsphere.tt_solver.trains import diffusion
from ttsphere.tt_solver.trains.long_steps import step_factor

THREE_HOURS = 10800.0


@dataclass(frozen=True, eq=False)
class SphereModel:
    name: str
    problem: Problem
    grid: Grid
    default_days: float
    reconstruction: Reconstruction = Reconstruction()
    positive: tuple[int, ...] = ()  # as in a `Discretisation`, like the next
    may_turn_negative: bool = False
    damping: Damping = Damping()
    degree: int | None = None
    tuned: bool = True
    precision: Literal["float64", "float32"] = "float64"
    writes_cells: bool = True  # whether the output visits every cell anyway
    epoch: Epoch = NOMINAL
    units: str = ""  # of an advected tracer, if they are known
    extras: tuple[str, ...] = ()  # more fields in the output
    pressures: tuple[float, ...] = ()  # in hPa: more levels in the atmosphere's
    stepper: RungeKutta | None = None
    rounding: Rounding | None = None  # in place of the TT solver
    filter: Filter | None = None  # of the start that the solvers are given

    fixed_rank_uses_tol = True
    auto_backend = "auto"

    @property
    def n(self) -> int:
        return self.grid.n

    @property
    def levels(self) -> int:
        return self.problem.equation.levels

    @property
    def radius(self) -> float:
        return self.problem.equation.planet.radius

    @property
    def sampled(self) -> bool:
        return self.n > sampling.LARGEST_WHOLE_FACE and not self.writes_cells

    @cached_property
    def quantities(self) -> Quantities:
        return quantities_of(self.problem.equation, self.extras, self.pressures, self.units)

    @cached_property
    def layout(self) -> FileLayout:
        flat = sphere_layouts.cube_layout(self.grid, self.radius, self.quantities, self.epoch)
        return with_levels(flat, self.quantities)

    @property
    def most_modes(self) -> tuple[int, str]:
        size = self.grid.tile_size
        if self.degree and self.degree + 1 < size:
            return self.degree + 1, f"the most modes that --degree {self.degree} allows"
        return size, "the side of a tile"

    def notes(self) -> Iterator[str]:
        if self.sampled:
            yield (
                f"with --no-fields at this size, energy and enstrophy come from "
                f"{sampling.SAMPLED_LINES} x {sampling.SAMPLED_LINES} cells of each face; errors "
                "also use the cells near any small feature, and mass uses every cell"
            )
        if self.degree and self.degree + 1 >= self.grid.tile_size:
            yield f"--degree {self.degree} has no effect on so small a tile"
        elif self.degree and self._long_step <= self._short_step:
            yield f"--degree {self.degree} allows no longer step in this run"
        if not self.damping:
            return
        flow, both = self._long_step, self.stable_step()
        if both < flow:
            yield f"damping limits the step to {both:.4g} s, where the flow allows {flow:.4g} s"
        if len(self.problem.equation.damped) < self.problem.equation.dynamics.variables:
            cause = "levels" if self.levels else "tracers over a bed"
            yield f"with {cause}, only momentum is damped"
        if self.problem.exact:
            yield "errors are measured from the exact solution without damping"

    def stable_step(self) -> float:
        if not self.damping:
            return self._long_step
        step = min(self._long_step, self.damping.stable_step(self.grid, self.radius))
        if not step > 0:
            raise InputError("the damping is too strong for any time step; weaken it")
        return step

    @cached_property
    def _long_step(self) -> float:
        """The flow's limit, with what --degree adds to it."""
        if self.degree is None:
            return self._short_step
        return self._flow_step(step_factor(self.grid, self.degree, self.reconstruction))

    @cached_property
    def _short_step(self) -> float:
        return self._flow_step(self.step_ratio)

    @cached_property
    def step_ratio(self) -> float:
        """What the stepper does to the stable step."""
        equation = self.problem.equation
        return step_ratio(Stencil.on(self.grid, equation, self.reconstruction, self.stepper))

    def _flow_step(self, stretch: float) -> float:
        with np.errstate(all="ignore"):
            step = float(self.problem.stable_step(self.grid, stretch))
        if not 0 < step < math.inf:
            raise InputError(
                f"the start of {self.name} has a depth that is not positive, or values that are "
                "not finite; check the starting state and the planet"
            )
        if self.levels:  # so long a step would otherwise seldom land on the hours
            return THREE_HOURS / math.ceil(THREE_HOURS / step)
        return step * step_share(self.problem.equation, self.reconstruction)

    def fingerprint(self) -> list[float]:
        start = self.problem.survey(Grid(16))
        fields = start.reshape(len(start), -1) / np.array(self.problem.equation.scales)[:, None]
        own = [*(fields @ np.cos(np.arange(fields.shape[1]))), *self.problem.equation.scales]
        inputs = self.problem.inputs
        return own + (inputs.fingerprint(Grid(16).all_points()) if inputs else [])

    def default_tolerance(self, dt: float, mesh: Mesh) -> float:
        if self.problem.equation.needs_laplacian:
            floor = SMALLEST_DEFAULT["float32"] if self.precision == "float32" else 0.0
            return max(diffusion.default_tolerance(self.grid), floor)
        return float(default_tolerance(self.problem, self._discretisation(dt, mesh)))

    def check_policy(self, dt: float, mesh: Mesh, ranks: RankPolicy) -> None:
        if ranks.form == "blocks":
            reason = obstacle_to_blocks(self.problem, self._discretisation(dt, mesh), ranks)
            if reason := "a rounding rule is for trains" if self.rounding else reason:
                raise InputError(f"this run cannot be held as blocks: {reason}")

    def memory_needed(self, dt: float, mesh: Mesh, ranks: RankPolicy | None) -> int:
        if ranks is None or self.rounding:
            return dense.memory_needed(self.problem.equation, self.grid)
        return FormSolver(self.problem, self._discretisation(dt, mesh), ranks).memory_needed

    def solver(self, dt: float, mesh: Mesh, ranks: RankPolicy | None) -> Any:
        setup = self._discretisation(dt, mesh)
        problem = self.filter.applied(self.problem, setup) if self.filter else self.problem
        if ranks is None:
            return dense.DenseSolver(problem, setup)
        if self.rounding:
            return RoundedSolver(problem, setup, self.rounding)
        solver = FormSolver(problem, setup, ranks)
        return solver.trains if (ranks.rank or self.degree) and not ranks.may_be_dense else solver

    def _discretisation(self, dt: float, mesh: Mesh) -> Discretisation:
        return Discretisation(
            self.grid,
            dt,
            mesh,
            self.reconstruction,
            tuned=self.tuned,
            precision=self.precision,
            degree=self.degree,
            substeps=math.ceil(dt / self._short_step) if self.degree else 1,
            damping=self.damping,
            stepper=self.stepper,
            damps_start=not (self.filter or self.problem.is_settled),
            positive=self.positive,
            may_turn_negative=self.may_turn_negative,
        )

    def measure(
        self, snapshot: Snapshot, seconds: float, write: Callable[[Band], None] | None, errors: bool
    ) -> Measurement:
        integrals: dict[str, float] = defaultdict(float)
        gross: dict[str, float] = defaultdict(float)
        written = self._solved(snapshot) if write else self.quantities

        for cells in sampling.cell_bands(self.grid, self.sampled and not write):
            values = sampling.values_in(snapshot.sample, self.quantities, self.grid, cells)
            points = self.grid.points(cells.face, cells.rows, cells.columns)
            areas = self.radius**2 * cells.weights
            if write:
                named = written.named(values, points)
                for band in level_bands(Band((cells.face, cells.rows[0]), named)):
                    write(band)
            for name, density in self.quantities.densities(values, points).items():
                integrals[name] += float(np.vdot(density, areas))
            for name, content in self.quantities.contents(values).items():
                gross[name] += float(np.vdot(abs(content), areas))
        masses = {"mass": float(snapshot.mass)} | self.quantities.masses(snapshot.totals)
        if self.sampled and not write:  # a narrow plume can lie between the sampled lines
            gross = {name: max(size, abs(masses[name])) for name, size in gross.items()}
        if self.problem.equation.needs_laplacian:
            integrals["supplied"] = float(snapshot.totals[1]) * seconds
        gross_mass, found = gross.pop("mass"), self._errors(snapshot, seconds) if errors else None
        return Measurement(masses | integrals, gross_mass, found, dict(gross))

    def _solved(self, snapshot: Snapshot) -> Quantities:
        return spectra.for_state(self.quantities, snapshot.sample, self.grid)

    def _peak_error(self, snapshot: Snapshot, seconds: float) -> dict[str, float]:
        """Over every cell near a feature that norms over the sphere would hide."""
        focus, exact = self.problem.focus, self.problem.exact
        if not (focus and exact):
            return {}
        misses = (
            abs(snapshot.sample(*cells)[0] - exact(self.grid.points(*cells), seconds)).max()
            for cells in focus.cells(self.grid, seconds)
        )
        return {"peak": float(max(misses)) / focus.depth}

    def unresolved(self, snapshot: Snapshot) -> str | None:
        if not isinstance(flow := of_dynamics(self.quantities), Flow):
            return None
        return resolution.unresolved(snapshot, flow, self.grid)

    def _error_bands(self, snapshot: Snapshot) -> Iterator[sampling.Cells]:
        if self.sampled and not isinstance(snapshot, dense.DenseSnapshot):
            return sampling.telling_bands(self.grid, snapshot)
        return sampling.cell_bands(self.grid, sampled=False)

    def _errors(self, snapshot: Snapshot, seconds: float) -> dict[str, float] | None:
        exact, norms = self.problem.exact, ErrorNorms()
        if exact is None:
            return None
        for face, rows, columns, weights in self._error_bands(snapshot):
            if (truth := exact(self.grid.points(face, rows, columns), seconds)) is None:
                return None
            norms.add(snapshot.sample(face, rows, columns)[0], truth, weights)
        found = norms.result()
        return found and found | self._peak_error(snapshot, seconds)

    def difference(self, tt: Snapshot, dense: Snapshot) -> float:
        apart = size = 0.0
        for face, rows, columns, weights in self._error_bands(tt):
            reference = dense.sample(face, rows, columns)[0]
            apart += np.vdot((tt.sample(face, rows, columns)[0] - reference) ** 2, weights)
            size += np.vdot(reference**2, weights)
        return math.sqrt(apart / size) if size else math.sqrt(apart)

    def differences(self, tt: Snapshot, dense: Snapshot) -> dict[str, dict[str, float]]:
        # Fields on pressure levels have gaps, and add nothing to those that they come from.
        sides = [(one, replace(self, pressures=())._solved(one)) for one in (tt, dense)]

        def band(cells: sampling.Cells) -> tuple:
            points = self.grid.points(cells.face, cells.rows, cells.columns)
            both = (
                own.named(sampling.values_in(one.sample, own, self.grid, cells), points)
                for one, own in sides
            )
            return *both, cells.weights

        # Every cell, since the dense run may hold a feature that the trains lack.
        bands = map(band, sampling.cell_bands(self.grid, sampled=False))
        units = in_a_calm(self.quantities.variables, self.radius, self.radius * self.grid.spacing)
        return departures(bands, units, self.precision)

    def map_layout(self, size: str) -> FileLayout:
        flat = sphere_layouts.map_layout(size, self.quantities, self.epoch)
        return with_levels(flat, self.quantities)

    def _never_negative(self, snapshot: Snapshot) -> tuple[str, ...]:
        """Rain, and the tracers that the limiter keeps and that no sink has taken below zero."""
        equation, kept = self.problem.equation, set(self.positive)
        for face, rows, columns, _ in self._error_bands(snapshot) if self.may_turn_negative else ():
            kept -= set(np.flatnonzero(snapshot.sample(face, rows, columns).min(axis=(1, 2)) < 0))
        kept |= set(equation.accumulations)
        return tuple(one.name for one in equation.state_fields if kept & set(equation.slots(one)))

    def map_bands(self, snapshot: Snapshot, size: str) -> Iterator[Band]:
        lon, lat = sphere_layouts.map_axes(size)
        state = snapshot.sample, self.grid, self._solved(snapshot)
        positive = self._never_negative(snapshot)
        for rows in row_bands(len(lat), len(lon)):
            fields = interpolation.evaluate(*state, lon, lat[rows, None], positive)
            yield from level_bands(Band((rows[0],), fields))

    def save_cores(self, snapshot: Any, path: Path, step: int, seconds: float) -> None:
        stored, fixed = snapshot.stored
        if any(field.varies for field in self.problem.equation.fields):  # these are only the first
            fixed = None
        bounds = self._never_negative(snapshot), snapshot.undershoots
        Cores(self.grid, self.quantities, step, seconds, stored, fixed, self.epoch, *bounds).save(
            path
        )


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
