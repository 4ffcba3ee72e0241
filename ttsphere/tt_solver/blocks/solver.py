"""The solver on blocks: each level takes its own steps, between regriddings."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import jax
import numpy as np

from ttsphere.errors import InputError
from ttsphere.scheme.inputs import InputFailed, Inputs, Interval
from ttsphere.scheme.problem import Discretisation, Problem
from ttsphere.scheme.solving.health import check_start, failure
from ttsphere.scheme.solving.stepping import Compiling
from ttsphere.tt.factorise import single_threaded
from ttsphere.tt_solver.blocks import losses
from ttsphere.tt_solver.blocks.composite import Blocks, Composite
from ttsphere.tt_solver.blocks.level import Level, sampled
from ttsphere.tt_solver.blocks.mass import restoring_shares
from ttsphere.tt_solver.blocks.refinement import Refinement, united
from ttsphere.tt_solver.blocks.snapshot import BlockSnapshot
from ttsphere.tt_solver.blocks.tree import Tree
from ttsphere.tt_solver.policy import RankPolicy
from ttsphere.tt_solver.report import fading

# Between two regriddings, a signal may cross this share of a block.
TRAVEL, LONGEST_STRIDE = 1 / 3, 32
# The steps are taken again, on more blocks, if they lost this many tolerances somewhere.
REDO_ABOVE = 16
# The state's mass is restored at every so many regriddings, and that of each output.
RESTORE_EVERY = 16
# What a step costs in a block's cell, over one in the dense solver's, with the regridding.
OVERHEAD = 3.0


class TooDense(Exception):
    """Blocks no longer pay, from the state that it holds on; None is the start."""

    def __init__(self, state: "BlockState | None") -> None:
        self.state = state


@dataclass(frozen=True)
class BlockState:
    step: int
    held: Composite  # as it was at the last regridding
    totals: np.ndarray  # of each variable at the start
    lost: np.ndarray  # the sum of every regridding's `losses`
    # Each level as far as its whole steps have taken it since then, with its surrounding blocks.
    ahead: Composite | None = None

    def _asdict(self) -> dict[str, Any]:
        return {
            "step": np.int64(self.step),
            "totals": self.totals,
            "lost": self.lost,
        } | self.held.arrays


class BlockSolver(Compiling):
    def __init__(
        self,
        problem: Problem,
        discretisation: Discretisation,
        policy: RankPolicy,
        tree: Tree,
        cost_limit: float = math.inf,
    ) -> None:
        super().__init__(problem, discretisation)
        self.tree, self.policy, self.inputs = tree, policy, problem.inputs or Inputs()
        self.cost_limit = cost_limit  # in dense steps: beyond it, `TooDense` is raised
        finest = replace(
            self.layout, discretisation=replace(discretisation, grid=tree.grid(tree.depth))
        )
        # Steps that stop between two of a level's own have tables of their own.
        self._levels, self._remainders = (
            [Level(problem, finest, tree, level, self._call) for level in tree.levels]
            for _ in range(2)
        )

    @cached_property
    def stride(self) -> int:
        """Steps between regriddings."""
        grid, dt = self.discretisation.grid, self.discretisation.dt
        equation = self.problem.equation
        speed = max(self.problem.signal_speed(grid), equation.unslowed_speed)
        cells = speed * dt * 2**0.5 / (equation.planet.radius * grid.spacing)
        return 2 ** int(np.log2(np.clip(TRAVEL * self.tree.size / cells, 1, LONGEST_STRIDE)))

    @cached_property
    def _ratios(self) -> list[int]:
        """The run's steps in one of each level's."""
        longest = min(self.inputs.longest_step, self.problem.equation.longest_step)
        most = int(np.log2(np.clip(longest / self.discretisation.dt, 1, self.stride)))
        return [2 ** min(self.tree.depth - level, most) for level in self.tree.levels]

    @cached_property
    def refinement(self) -> Refinement:
        return Refinement(self.problem, self.tree, self.discretisation.dt, self.policy, self.stride)

    def _interval(self, step: float, dt: float) -> tuple[Interval, float]:
        interval, end = self.inputs.interval(step, dt)
        try:
            self.inputs.load(interval, self.discretisation.dt)
        except InputError as error:
            raise InputFailed(str(error)) if step else error from None
        return interval, end

    def _given_needs(self, step: int) -> list[np.ndarray]:
        """For the steps until the next regridding. A bad slice is reported when it is reached."""
        dt, intervals = self.discretisation.dt, []
        if self.refinement.fills_empty_cells(dt * (step + np.arange(2 * self.stride + 1) / 2)):
            return [self.tree.grid(1).tile_numbers()]
        for one in range(step, step + self.stride) if self.inputs.given else ():
            if (interval := self.inputs.interval(one, dt)[0]) not in intervals:
                try:
                    self.inputs.load(interval, dt)
                except InputError:
                    break
                intervals.append(interval)
        return self.refinement.given_needs(intervals)

    def _check_cost(self, held: Sequence[np.ndarray], state: BlockState | None) -> None:
        tree = self.tree
        blocks = [
            len(tree.surrounded(level, numbers) if level else numbers)
            for level, numbers in enumerate(held)
        ]
        steps = sum(count / ratio for count, ratio in zip(blocks, self._ratios, strict=True))
        if OVERHEAD * steps / tree.grid(tree.depth).tile_count > self.cost_limit:
            raise TooDense(state)

    def _sampled(self, which: slice, needs: list[np.ndarray]) -> Composite:
        """Some of the start's fields."""
        tree, scaled = self.tree, self.refinement.sizes.scaled
        found = Composite.empty(tree, len(self.problem.equation.scales[which]))
        for level, numbers in enumerate(self.refinement.blocks_for(needs)):
            if len(numbers):
                values = sampled(tree, level, lambda points: scaled(points)[which], numbers)
                found = found.with_level(level, Blocks(numbers, values))
        return found

    @cached_property
    def _fixed(self) -> Composite:
        """A bed, for the output. A given wind is in none, and is left at zero."""
        which = slice(self.problem.equation.variables, None)
        return self._sampled(which, self.refinement.fixed_needs)

    @single_threaded
    def start(self) -> BlockState:
        check_start(self.problem, self.discretisation.grid)
        self._interval(0, self.discretisation.dt)
        refinement, count = self.refinement, self.problem.equation.variables
        needs, numbers = united(refinement.start_needs(), self._given_needs(0)), None
        # Near the cube's edges, interpolation loses more than the survey can tell.
        while not _are_same(numbers, numbers := refinement.blocks_for(needs)):
            self._check_cost(numbers, None)
            held = self._sampled(slice(count), needs)
            needs = united(
                needs, refinement.judged(held, numbers, refinement.start_tolerances).needs
            )
        return BlockState(0, held, held.totals, np.zeros((2, count)))

    def composite(self, arrays: Mapping[str, Any]) -> Composite:
        """From its `arrays`."""
        held = Composite.empty(self.tree, self.problem.equation.variables)
        for level in self.tree.levels:
            if f"blocks_{level}" in arrays:
                own = (np.asarray(arrays[f"{name}_{level}"]) for name in ("blocks", "values"))
                held = held.with_level(level, Blocks(*own))
        return held

    def restore(self, arrays: Mapping[str, Any]) -> BlockState:
        totals, lost = (np.asarray(arrays[name]) for name in ("totals", "lost"))
        return BlockState(int(arrays["step"]), self.composite(arrays), totals, lost)

    def _positive(self, fields: Composite) -> list[int]:
        """The tracers that interpolation must not take below zero.

        Ask before any interpolation, when only the start or a sink can have taken one there.
        """
        setup, levels = self.discretisation, fields.levels
        return [
            tracer
            for tracer in setup.positive
            if not setup.may_turn_negative
            or all(values[:, tracer].min(initial=0) >= 0 for _, values in levels)
        ]

    def _surrounded(self, state: BlockState) -> Composite:
        """The blocks to step. The first level ends where all is zero, and needs none round it."""
        levels, positive = [], self._positive(state.held)
        for level, (numbers, _) in enumerate(state.held.levels):
            numbers = self.tree.surrounded(level, numbers) if level else numbers
            levels.append(_clipped(state.held.blocks(level, numbers), positive))
        return Composite(self.tree, tuple(levels))

    def _stepped(self, ahead: Composite, since: int, until: int) -> Composite:
        levels = list(ahead.levels)
        for level, ratio in enumerate(self._ratios):
            step, stop, dt = since // ratio, until // ratio, self.discretisation.dt * ratio
            while step < stop:
                interval, end = self._interval(step, dt)
                count = int(min(end, stop)) - step
                levels[level] = self._levels[level].advanced(
                    levels[level], interval, dt, step, count
                )
                step += count
        return Composite(self.tree, tuple(levels))

    def _ahead(self, state: BlockState, until: int) -> Composite:
        with jax.enable_x64(True):
            if state.ahead:
                return self._stepped(state.ahead, state.step, until)
            since = state.step - state.step % self.stride
            return self._stepped(self._surrounded(state), since, until)

    def _reconciled(self, state: BlockState, ahead: Composite) -> Composite:
        """The blocks that are held, with each level made to agree with the next."""
        held = [numbers for numbers, _ in state.held.levels]
        for level in reversed(self.tree.levels[1:]):
            ahead = ahead.restricted(level, held[level])
        return Composite(self.tree, tuple(ahead.blocks(*one) for one in enumerate(held)))

    def _with_mass(self, state: BlockState, fields: Composite) -> Composite:
        """The levels disagree on the fluxes between them, within the tolerance."""
        if not self.problem.equation.invariants:
            return fields
        shares = restoring_shares(self.problem.equation, fields, state.totals - fields.totals)
        return fields.mapped(lambda values: values + shares[:, None, None] * abs(values))

    def _is_faulty(self, fields: Composite) -> bool:
        level = max((k for k, one in enumerate(fields.levels) if len(one.numbers)), default=0)
        numbers, values = fields.levels[level]
        both = np.concatenate([values, self._fixed.blocks(level, numbers).values], axis=1)
        faults = self.problem.equation.faults(list(both.swapaxes(0, 1))).values()
        return not np.isfinite(values).all() or any(np.any(fault) for fault in faults)

    def _on(self, fields: Composite, held: Sequence[np.ndarray], positive: list[int]) -> Composite:
        levels = (_clipped(fields.blocks(*one), positive) for one in enumerate(held))
        return Composite(self.tree, tuple(levels))

    def _regridded(self, state: BlockState, step: int) -> BlockState:
        """At the next regridding, which is at `step`."""
        refinement, positive = self.refinement, self._positive(state.held)
        while True:
            ahead, held = self._ahead(state, step), [one.numbers for one in state.held.levels]
            fields = self._reconciled(state, ahead)
            if self._is_faulty(fields):
                raise self._failure(state, step)
            allowed = refinement.tolerances_of(fields, step)
            verdict = refinement.judged(ahead, held, allowed)
            wanted = refinement.blocks_for(united(verdict.needs, self._given_needs(step)))
            more = united(held, wanted)
            if verdict.excess <= REDO_ABOVE or _are_same(held, more):
                break
            # Back to the last regridding, wherever the run has paused since.
            state = replace(state, step=step - self.stride, ahead=None)
            self._check_cost(more, state)
            state = replace(state, held=self._on(state.held, more, positive))
        lost = losses.in_steps(ahead, fields) + losses.in_dropping(fields, wanted)
        lost += losses.REORDERING * self.stride * fields.magnitudes
        lost += state.lost * fading(self.problem.equation, state.held.magnitudes, fields.magnitudes)
        fields = self._on(fields, wanted, self._positive(ahead))
        if step // self.stride % RESTORE_EVERY == 0:
            fields = self._with_mass(state, fields)
        after = BlockState(step, fields, state.totals, lost)
        self._check_cost(wanted, after)
        return after

    def _failure(self, state: BlockState, until: int) -> Exception:
        """Names the first faulty step up to `until`."""
        before = self.snapshot(state)
        for step in range(state.step + 1, until + 1):
            state = replace(state, step=step, ahead=self._ahead(state, step))
            if self._is_faulty(fields := self.present(state)):
                break
            before = self._snapshot(state, fields)
        setup, after = self.discretisation, self._snapshot(state, fields)
        return failure(self.problem.equation, setup.grid, before, after, step, setup.dt)

    @single_threaded
    def advance(self, state: BlockState, steps: int) -> BlockState:
        stop = state.step + steps
        with np.errstate(all="ignore"):
            while (regridding := (state.step // self.stride + 1) * self.stride) <= stop:
                state = self._regridded(state, regridding)
            if state.step == stop:
                return state
            ahead = self._ahead(state, stop)
            if not np.isfinite(ahead.levels[-1].values).all():
                raise self._failure(state, stop)
        return replace(state, step=stop, ahead=ahead)

    def present(self, state: BlockState) -> Composite:
        """Between regriddings, the coarser levels must first catch up."""
        if state.step % self.stride == 0 and not state.ahead:
            return state.held
        ahead, dt = self._ahead(state, state.step), self.discretisation.dt
        for level, ratio in enumerate(self._ratios):
            if rest := state.step % ratio:
                first = (state.step - rest) / rest
                interval = self._interval(first, rest * dt)[0]
                with jax.enable_x64(True):
                    blocks = self._remainders[level].advanced(
                        ahead.levels[level], interval, rest * dt, first, 1
                    )
                ahead = ahead.with_level(level, blocks)
        held = [numbers for numbers, _ in state.held.levels]
        return self._on(self._reconciled(state, ahead), held, self._positive(ahead))

    @single_threaded
    def snapshot(self, state: BlockState) -> BlockSnapshot:
        return self._snapshot(state, self._with_mass(state, self.present(state)))

    def _snapshot(self, state: BlockState, fields: Composite) -> BlockSnapshot:
        setup, allowed = self.discretisation, self.refinement.tolerances_of(fields, state.step)
        positive = [*self._positive(fields), *self.problem.equation.accumulations]
        return BlockSnapshot(
            self.problem.equation, setup.grid, fields, self._fixed, positive, allowed, state.lost
        )


def _clipped(blocks: Blocks, positive: list[int]) -> Blocks:
    if not positive or blocks.values[:, positive].min(initial=0) >= 0:
        return blocks
    values = blocks.values.copy()
    values[:, positive] = np.maximum(values[:, positive], 0)
    return Blocks(blocks.numbers, values)


def _are_same(first: Sequence[np.ndarray] | None, second: Sequence[np.ndarray]) -> bool:
    return first is not None and all(map(np.array_equal, first, second))
