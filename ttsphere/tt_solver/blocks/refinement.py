"""Which blocks a state needs: the tolerance, the measure of error, and the sets that follow.

Each level is advanced on its own for a few steps. Where a level then differs from the one before by
more than the tolerance, it must be kept. Where it differs by far more, its own error is over the
tolerance too, and the next level is needed.

A set of parts is a sorted array of the numbers of quarters of blocks, which count as the blocks of
the next level do.
"""

from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache, partial
from typing import Any, NamedTuple

import jax
import numpy as np

from ttsphere.equations import forced
from ttsphere.equations.fields import Group
from ttsphere.scheme.inputs import Interval
from ttsphere.scheme.problem import Problem
from ttsphere.tt_solver.blocks.composite import NO_BLOCKS, Composite
from ttsphere.tt_solver.blocks.tree import Tree
from ttsphere.tt_solver.detail import (
    FAINTEST,
    ROUNDING,
    Survey,
    by_group,
    glance,
    largest_in_parts,
    survey,
)
from ttsphere.tt_solver.policy import RankPolicy
from ttsphere.tt_solver.sizes import Sizes, is_transport, without_carriers

# After s steps, each step may lose BUDGET / (YOUTH + s) of the weakest feature in any cell. All the
# steps of a run then lose at most BUDGET * log(1 + s / YOUTH).
BUDGET, YOUTH = 1e-3, 100
# A bed or a forcing is resolved to this share of its range.
GIVEN_SHARE = 1e-2 * FAINTEST
# A level's error between two regriddings, for each unit of `detail.Survey.details` on its grid.
ERROR_PER_DETAIL = 0.1
# A forcing is tried in this many winds, for what it does to empty cells.
PROBES = 256


class Verdict(NamedTuple):
    needs: list[np.ndarray]  # for each level, a set of parts
    excess: float  # the largest error of a cell that no finer level covers, in tolerances


class Refinement:
    def __init__(self, problem: Problem, tree: Tree, dt: float, policy: RankPolicy, stride: int):
        self.problem, self.tree, self.policy, self.stride = problem, tree, policy, stride
        self.equation = problem.equation
        self.sizes = Sizes(problem, tree.n, dt, self._parts)
        self._given_needs = lru_cache(maxsize=8)(self._surveyed_slice)

    def _parts(self, n: int) -> int:
        """A survey's grid tells which parts of the next finer level are needed."""
        tree = self.tree
        return max(4 * min(n, tree.n // 2) // tree.size, 1) if tree.depth else 2 * tree.count(0)

    @property
    def gain(self) -> float:
        """By which a level's error is smaller than that of the level before."""
        return 2.0**self.tree.order

    def measured(self, values: np.ndarray) -> np.ndarray:
        """Blocks, with tracers as mixing ratios, so that they are judged apart from the flow."""
        fields = [field for field in self.equation.state_fields if field.tracer]
        return without_carriers(self.equation, values.swapaxes(0, 1), fields).swapaxes(0, 1)

    def tolerances(self, low: np.ndarray, high: np.ndarray, step: int) -> np.ndarray:
        """What any cell may lose of each variable at this regridding."""
        groups, equation = self.sizes.groups, self.equation
        allowed = np.full(len(groups), self.policy.tol)
        if self.policy.is_default:
            sizes = FAINTEST * by_group(groups, high - low)
            # A passive tracer sheds no waves, so its faintest traces cost little to follow.
            is_passive = [set(group.slots) <= set(equation.passive) for group in groups]
            if not is_transport(equation):
                is_faint = np.array(is_passive) & (not equation.physics)
                sizes = np.where(is_faint, sizes, self.sizes.present(high - low))
            allowed = sizes * (BUDGET * self.stride / (YOUTH + step))
        noise = ROUNDING * by_group(groups, np.maximum(high, -low))
        found = np.empty(equation.variables)
        for (slots, weights), own in zip(groups, np.maximum(allowed, noise), strict=True):
            found[list(slots)] = max(own, np.finfo(float).tiny ** 0.5) / np.array(weights)
        return found

    def tolerances_of(self, state: Composite, step: int) -> np.ndarray:
        is_carried = any(field.carrier and field.tracer for field in self.equation.state_fields)
        low, high = (state.mapped(self.measured) if is_carried else state).extremes
        return self.tolerances(low, high, step)

    def _needs_of(self, found: Survey, which: slice, allowed: np.ndarray) -> list[np.ndarray]:
        """The parts of each level without which some of a survey's groups would lose too much."""
        tree, needs = self.tree, []
        allowed = np.maximum(allowed, ROUNDING * found.sizes[which].max(axis=(1, 2, 3)))

        def over(values: np.ndarray) -> np.ndarray:
            return np.flatnonzero((values[which] > allowed[:, None, None, None]).any(axis=0))

        for level in tree.levels[1:]:
            own = [tree.grid(level - 1).n, *[tree.n] * (level == tree.depth)]
            details = [found.details[n] for n in own if n in found.details]
            needs.append(over(ERROR_PER_DETAIL * np.max(details, axis=0)) if details else NO_BLOCKS)
        if not tree.depth:
            return [over(found.sizes)]
        return [np.arange(tree.grid(1).tile_count), *needs]

    @cached_property
    def _start(self) -> Survey:
        if self.tree.depth:
            return self.sizes.start
        return glance(self.sizes.variables, self.sizes.groups, self.tree.n, self._parts(0))

    @cached_property
    def start_tolerances(self) -> np.ndarray:
        found, count = self._start, self.equation.variables
        return self.tolerances(found.low[:count], found.high[:count], 0)

    def start_needs(self) -> list[np.ndarray]:
        allowed = by_group(self.sizes.groups, self.start_tolerances)
        return self._needs_of(self._start, slice(len(allowed)), allowed)

    @cached_property
    def fixed_needs(self) -> list[np.ndarray]:
        """A given wind needs none, since a tracer in one has no coarser level to lie on."""
        which, found = slice(len(self.sizes.groups), None), self._start
        if not (self.tree.depth and self.sizes.fixed_groups):
            return [NO_BLOCKS for _ in self.tree.levels]
        return self._needs_of(found, which, self._given_share * found.range[which])

    @property
    def _given_share(self) -> float:
        return GIVEN_SHARE if self.policy.is_default else self.policy.tol

    def _surveyed_slice(self, number: int, index: int) -> list[np.ndarray]:
        assert self.problem.inputs
        field = self.problem.inputs.given[number].read(index)
        count = len(field(self.tree.grid(0).points(0, [0], [0])))
        groups, n = [Group(tuple(range(count)), (1.0,) * count)], self.tree.n
        if self.tree.depth:
            found = survey(field, groups, n, self._parts)
            return self._needs_of(found, slice(None), self._given_share * found.range)
        # With no coarser level, what lies outside the blocks is lost whole, and at every step.
        found = glance(field, groups, n, self._parts(0))
        return self._needs_of(found, slice(None), BUDGET * self._given_share * found.range)

    @cached_property
    def _rates_when_empty(self) -> Callable[[np.ndarray], Any]:
        """The forcing's, at some times, with no tracer and no given field, in all sorts of wind."""
        equation, random = self.equation.dynamics, np.random.default_rng(0)
        places = random.normal(size=(3, PROBES))
        places /= np.linalg.norm(places, axis=0)
        read = np.zeros((equation.cell_size + forced.given_slots(equation), PROBES))
        winds = read[equation.variables : equation.variables + 3]
        winds[:] = np.cross(places, random.normal(size=places.shape), axis=0) * random.random(
            PROBES
        )
        return jax.jit(jax.vmap(partial(forced.added, equation, list(read), list(places))))

    def fills_empty_cells(self, times: np.ndarray) -> bool:
        """Whether a forcing, such as an age's, acts where no level has blocks."""
        if self.tree.depth or not self.equation.forcing:
            return False
        with jax.enable_x64(True):
            return any(np.any(rate) for rate in jax.device_get(self._rates_when_empty(times)))

    def given_needs(self, intervals: Sequence[Interval]) -> list[np.ndarray]:
        """Of the bed, and of the slices of each forcing in these intervals."""
        each = [self.fixed_needs]
        for number, series in enumerate(self.problem.inputs.given if self.problem.inputs else ()):
            indices = {one for interval in intervals for one in series.slices(interval[number])}
            each += [self._given_needs(number, index) for index in sorted(indices)]
        return united(*each)

    def judged(self, state: Composite, held: Sequence[np.ndarray], allowed: np.ndarray) -> Verdict:
        """Of the blocks `held`, in a state whose levels have been advanced apart."""
        tree, cuts = self.tree, np.arange(4) * self.tree.size // 4
        needs, excess = [NO_BLOCKS for _ in tree.levels], 0.0
        for level, numbers in enumerate(held):
            if not len(numbers):
                continue
            own, coarse = state.blocks(level, numbers).values, state.prolonged(level, numbers)
            if level:
                own, coarse = self.measured(own), self.measured(coarse)
            misses = np.nan_to_num(largest_in_parts(abs(own - coarse), cuts, cuts), nan=np.inf)
            errors = (misses / allowed[:, None, None]).max(axis=1)
            parts = tree.parts(level, numbers, 1)
            is_needed = errors.reshape(-1, 2, 2, 2, 2).max(axis=(2, 4)) > 1
            needs[level] = np.union1d(needs[level], parts[is_needed])
            if level < tree.depth:
                is_bare = ~np.isin(parts, held[level + 1]).repeat(2, axis=1).repeat(2, axis=2)
                needs[level + 1] = tree.parts(level, numbers, 2)[is_bare & (errors > self.gain)]
                if level:
                    excess = max(excess, errors[is_bare].max(initial=0) / self.gain)
        return Verdict(needs, excess)

    def blocks_for(self, needs: Sequence[np.ndarray]) -> list[np.ndarray]:
        """With a part to spare on every side, which nothing crosses before the next regridding.

        Each level covers the next.
        """
        tree, held, above = self.tree, [], NO_BLOCKS
        for level in reversed(tree.levels):
            own = tree.parents(level + 1, tree.surrounded(level + 1, needs[level]))
            if level == 1:  # or there would be no measure of the first level's error
                own = tree.grid(1).tile_numbers()
            held.append(np.union1d(own, above))
            above = tree.parents(level, held[-1]) if level else NO_BLOCKS
        return held[::-1]


def united(*needs: Sequence[np.ndarray]) -> list[np.ndarray]:
    return [np.unique(np.concatenate(level)) for level in zip(*needs, strict=True)]
