"""The solver of `--backend tt` and `auto`: a state as trains, as blocks, or dense.

A choice depends only on the problem and the state, never on a clock, so a run gives the same bits
however it is cut up or resumed.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ttsphere.errors import InputError, RunFailed
from ttsphere.fv_reference import solver as dense
from ttsphere.fv_reference.step import DenseState
from ttsphere.parallel import resources
from ttsphere.parallel.mesh import gather
from ttsphere.scheme.problem import Discretisation, Problem
from ttsphere.sphere.grid import Grid
from ttsphere.tt_solver.blocks.mass import restoring_shares
from ttsphere.tt_solver.blocks.solver import BlockSolver, BlockState, TooDense
from ttsphere.tt_solver.blocks.trains import Stored, of_tiles
from ttsphere.tt_solver.blocks.tree import Tree
from ttsphere.tt_solver.policy import RankPolicy
from ttsphere.tt_solver.report import Report, in_units
from ttsphere.tt_solver.sizes import is_transport
from ttsphere.tt_solver.trains.solver import TTSolver, memory_needed, needs_every_cell

# On a coarser grid there are too few blocks for any to be left out.
SMALLEST_FOR_BLOCKS = 256
# The share of the machine's memory that a run may choose to take.
MEMORY_SHARE = 0.7
# The memory of blocks that cost one dense step, over that of the dense solver.
BLOCK_MEMORY = 1.0
# A time mean makes blocks this many times dearer, since their levels must agree at every step.
MEAN_COST = 3


class InEveryCell(NamedTuple):
    """A dense state, and what its run had lost before it became one: as in a `BlockState`."""

    fields: Any
    step: Any
    lost: np.ndarray


@dataclass(frozen=True)
class EveryCellSnapshot(dense.DenseSnapshot):
    lost: np.ndarray
    undershoots = ()

    @property
    def stored(self) -> tuple:
        """For `Cores`."""
        scales = np.split(np.array(self.equation.scales), [self.equation.variables])
        pairs = zip(self.groups, scales, strict=False)
        return (*(Stored(of_tiles(self.grid, tiles), own) for tiles, own in pairs), None)[:2]

    @property
    def report(self) -> Report:
        equation, tiles = self.equation, self.grid.tile_count
        means = self.totals / equation.scales / (4 * np.pi * equation.planet.radius**2)
        errors = in_units(equation, self.lost[0], means)
        return Report("dense", [None] * tiles, [0] * tiles, 1.0, 1.0, error_in_units=errors)


def obstacle_to_blocks(problem: Problem, setup: Discretisation, policy: RankPolicy) -> str:
    """Why this run cannot be held as blocks. Empty if it can."""
    equation, forcing = problem.equation, problem.equation.forcing
    reasons = {
        "--rank, --max-rank and --degree are for trains": policy.rank
        or policy.max_rank
        or setup.degree,
        "diffusion spreads a feature too fast for them": equation.needs_laplacian,
        "their tolerance is below the rounding of float32": setup.precision != "float64",
        "your own equation may act between the cells of a coarse level": equation.reads_place,
        "a tendency that reads `place` may act between the cells of a coarse level; give what "
        "depends on the place as `fields`": forcing and forcing.reads_place,
        "physics that reads `place` may act between the cells of a coarse level; give what "
        "depends on the place as `fields`": equation.physics and equation.physics.reads_place,
        f"N must be a multiple of a number from {Tree.SIZES[0]} to {Tree.SIZES[-1]}, and at "
        "least twice that": not Tree.on(setup.grid),
    }
    return next((reason for reason, holds in reasons.items() if holds), "")


class FormSolver:
    """Its states and snapshots are those of the solver in use."""

    def __init__(
        self, problem: Problem, discretisation: Discretisation, policy: RankPolicy
    ) -> None:
        self.problem, self.discretisation, self.policy = problem, discretisation, policy
        self.programs: dict[Any, Any] = {}
        self._notes: list[str] = []
        self._solvers: list[Any] = []

    def _adopted(self, solver: Any) -> Any:
        solver.programs = self.programs.setdefault(type(solver), solver.programs)
        self._solvers.append(solver)
        return solver

    @cached_property
    def trains(self) -> TTSolver:
        setup = self.discretisation  # the trains' own kernels need float64
        setup = replace(setup, tuned=setup.tuned and setup.precision == "float64")
        return self._adopted(TTSolver(self.problem, setup, self.policy))

    @cached_property
    def dense(self) -> dense.DenseSolver:
        return self._adopted(dense.DenseSolver(self.problem, self.discretisation))

    @cached_property
    def blocks(self) -> BlockSolver:
        equation = self.problem.equation
        # A given wind has detail everywhere, so a tracer in it needs every cell, or is absent.
        is_nested = bool(equation.physics) or not (is_transport(equation) and equation.fixed_names)
        tree = Tree.on(self.discretisation.grid, is_nested)
        assert tree
        limit = 1 / (MEAN_COST if self.policy.keeps_mean else 1)
        if self._room < 1 or self.policy.form == "blocks":
            limit = self._room / BLOCK_MEMORY
        return self._adopted(
            BlockSolver(self.problem, self.discretisation, self.policy, tree, limit)
        )

    @cached_property
    def _room(self) -> float:
        """The memory that the run may take, over what the dense solver needs."""
        memory = resources.memory_available(self.discretisation.mesh, installed=True)
        needed = dense.memory_needed(self.problem.equation, self.discretisation.grid)
        return MEMORY_SHARE * memory / needed

    @property
    def compile_seconds(self) -> float:
        return math.fsum(solver.compile_seconds for solver in self._solvers)

    @property
    def peak_rank(self) -> int:
        return max((getattr(solver, "peak_rank", 0) for solver in self._solvers), default=0)

    @property
    def notes(self) -> list[str]:
        self._notes += [
            one for solver in self._solvers for one in solver.notes if one not in self._notes
        ]
        return self._notes

    @property
    def tries_blocks(self) -> bool:
        setup, policy = self.discretisation, self.policy
        if policy.form != "auto":
            return policy.form == "blocks"
        if setup.grid.n < SMALLEST_FOR_BLOCKS or obstacle_to_blocks(self.problem, setup, policy):
            return False
        if self.problem.filter_hours and self.prefers_dense:  # an analysis has detail everywhere
            return False
        # At second order a coarser level differs too much from the next to stand for it.
        return setup.grid.order > 2 or is_transport(self.problem.equation)

    @property
    def prefers_dense(self) -> bool:
        """To trains, which are slower over a whole run wherever dense fits."""
        return self.policy.may_be_dense and self.policy.form == "auto" and self._room >= 1

    @property
    def memory_needed(self) -> int:
        """Of blocks, at their start. They grow no further than the machine allows."""
        equation, grid = self.problem.equation, self.discretisation.grid
        whole = dense.memory_needed(equation, grid)
        if self.tries_blocks:
            return min(whole, dense.memory_needed(equation, Grid(SMALLEST_FOR_BLOCKS)))
        if self.prefers_dense:
            return whole
        trains = memory_needed(equation, grid, self.policy.expected_rank(grid.tile_size))
        return max(trains, whole) if needs_every_cell(equation, self.discretisation) else trains

    def start(self) -> Any:
        if self.tries_blocks:
            try:
                return self.blocks.start()
            except TooDense:
                if self.policy.form == "blocks":
                    raise self._no_room(0) from None
                self._notes.append("the start has too much detail for blocks to pay")
        if not self.prefers_dense:
            if (
                needs_every_cell(self.problem.equation, self.discretisation)
                and self._room < MEMORY_SHARE
            ):
                raise self._no_room(0)
            return self.trains.start()
        if self.tries_blocks:
            self._check_free_memory(0)
        return InEveryCell(*self.dense.start(), np.zeros((2, self.problem.equation.variables)))

    def holding(self, tiles: Sequence[Any], step: int) -> Any:
        """The state that has these scaled tiles, as trains or arrays."""
        if not self.prefers_dense:
            return self.trains.holding(tiles, step)
        return InEveryCell(*self.dense.holding(tiles, step), self._unknown)

    @property
    def _unknown(self) -> np.ndarray:
        return np.full((2, self.problem.equation.variables), np.nan)

    def restore(self, arrays: Mapping[str, Any]) -> Any:
        if "fields" in arrays:
            return InEveryCell(
                *self.dense.restore(arrays), np.asarray(arrays.get("lost", self._unknown))
            )
        return (self.trains if "core" in arrays else self.blocks).restore(arrays)

    def advance(self, state: Any, steps: int) -> Any:
        stop = int(state.step) + steps
        if isinstance(state, InEveryCell):
            return InEveryCell(*self.dense.advance(DenseState(*state[:2]), steps), state.lost)
        if not isinstance(state, BlockState):
            return self.trains.advance(state, steps)
        try:
            return self.blocks.advance(state, steps)
        except TooDense as full:
            assert full.state
            return self.advance(self._formed(full.state), stop - full.state.step)

    def _no_room(self, step: int) -> RunFailed:
        return RunFailed(
            f"step {step}: the flow has detail in more blocks than fit in memory; give a --tol, "
            "such as 1e-5, or a lower --n"
        )

    def _check_free_memory(self, step: int) -> None:
        """The run was admitted with the memory of blocks, and other programs may hold the rest."""
        needed = dense.memory_needed(self.problem.equation, self.discretisation.grid)
        try:
            resources.check_memory(needed, self.discretisation.mesh, "free some, or lower --n")
        except InputError as error:
            raise RunFailed(f"step {step}: to go on dense, {error}") from None

    def _formed(self, state: BlockState) -> InEveryCell:
        if self._room < 1 or self.policy.form == "blocks":
            raise self._no_room(state.step)
        self._check_free_memory(state.step)
        note = f"from step {state.step} the run is dense, since blocks would no longer pay"
        self._notes += [note] * (note not in self._notes)
        source, equation = self.blocks.snapshot(state), self.problem.equation
        fields = source.variables.formed(source.grid, source.positive)
        fixed = [gather(group.fields) for group in self.dense.tables.fixed]
        missing = (
            source.totals - dense.DenseSnapshot(equation, source.grid, [fields, *fixed]).totals
        )
        if equation.fields[0].bottom:  # the two forms' beds differ within the tolerance
            missing[0] = equation.content(list(missing))
        missing = (missing / equation.scales)[: equation.variables] / equation.planet.radius**2
        shares = restoring_shares(equation, source.variables, missing)
        for slot in np.flatnonzero(shares):
            fields[:, slot] += shares[slot] * abs(fields[:, slot])
        return InEveryCell(
            *self.dense.restore({"fields": fields, "step": np.int64(state.step)}), source.errors
        )

    def snapshot(self, state: Any) -> Any:
        if isinstance(state, InEveryCell):
            own = self.dense.snapshot(DenseState(*state[:2]))
            return EveryCellSnapshot(own.equation, own.grid, own.groups, state.lost)
        return (self.blocks if isinstance(state, BlockState) else self.trains).snapshot(state)
