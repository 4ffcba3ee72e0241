"""The compressed solver: steps on the devices, and changes of rank on the host between them."""

from collections.abc import Mapping
from functools import cached_property, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import psutil

from ttsphere.equations.base import Equation, Value
from ttsphere.equations.diffusion import Diffusion
from ttsphere.errors import RunFailed
from ttsphere.parallel.mesh import AXIS, gather
from ttsphere.scheme.health import check_start, is_faulty
from ttsphere.scheme.problem import Discretisation, Problem
from ttsphere.scheme.step import flow_tables
from ttsphere.scheme.stepping import ShardedSolver
from ttsphere.sphere.grid import Grid
from ttsphere.tt import TensorTrain, fibres
from ttsphere.tt.factorise import single_threaded
from ttsphere.tt.factors import Factors, tails
from ttsphere.tt_solver import diffusion, filled
from ttsphere.tt_solver import step as stepping
from ttsphere.tt_solver.lines import Fixed, linalg_for, with_halo
from ttsphere.tt_solver.long_steps import unresolved
from ttsphere.tt_solver.policy import (
    SHRINK_EVERY,
    RankPolicy,
    fibre_count,
    fills_tile,
    spare_modes,
    whole_from,
)
from ttsphere.tt_solver.snapshot import TTSnapshot, areas_on_core, tile_sums, tile_trains
from ttsphere.tt_solver.start import area_factors, stacked, tile_train
from ttsphere.tt_solver.step import UNCHOSEN, TTState, TTTables

# The start is approximated this much better than the tolerance, to fill the spare modes.
START_MARGIN = 0.03
# Fixed fields that need a higher rank than this are smoothed by it, and the run says so.
FIXED_RANK_LIMIT = 256


def memory_needed(equation: Equation, grid: Grid, rank: int) -> int:
    """Peak bytes: three sets of fibres, a few of bases, and the strips and tables."""
    size, rank = grid.tile_size, min(rank, grid.tile_size)
    lines = 3 * equation.variables * fibre_count(rank, size) + 10 * rank + 250
    return 8 * 2 * grid.tile_count * lines * (size + 4 * rank)


class _Orders(NamedTuple):
    """When the loop on the devices hands back to the host."""

    stop: Value
    allowed: Value  # the tolerance, as a Frobenius norm on a tile
    shrink_below: Value
    grow_above: Value


class _Outcome(NamedTuple):
    state: TTState
    needed: Value  # by the last step tried, which was undone if it needed too many
    most_needed: Value
    faulty: Value


class TTSolver(ShardedSolver[TTState]):
    def __init__(
        self, problem: Problem, discretisation: Discretisation, policy: RankPolicy
    ) -> None:
        super().__init__(problem, discretisation)
        self.policy, self.size = policy, discretisation.grid.tile_size
        # The most modes that a tile can have.
        self._space = min(self.size, (discretisation.degree or self.size) + 1)
        self.peak_rank = 0
        rounding = float(np.finfo(discretisation.precision).eps)
        self._ballast = self.size * max(min(1e-9, 1e-3 * policy.tol), 4 * rounding)

    def _cross(self, wanted: slice, rms: float, max_rank: int) -> list[TensorTrain]:
        grid = self.discretisation.grid
        if self.policy.rank and self.policy.rank >= self.size:
            rms = 0.0  # such a run is the dense one, to rounding
        tiles = range(grid.tile_count)
        return [tile_train(self.problem, grid, tile, wanted, rms, max_rank) for tile in tiles]

    @cached_property
    def _areas(self) -> np.ndarray:
        return area_factors(self.discretisation.grid)

    @cached_property
    def _fixed(self) -> list[Factors]:
        equation = self.problem.equation
        if len(equation.scales) == equation.variables:
            return []
        limit = min(FIXED_RANK_LIMIT, self.size)
        trains = self._cross(slice(equation.variables, None), 0.3 * self.policy.tol, limit)
        rank = max(max(train.ranks) for train in trains)
        if rank >= self.size:
            self._note("the bed, wind or heating is not compressible: its rank fills the tile")
        elif any(train.report and not train.report.converged for train in trains):
            self._note(f"the bed, wind or heating misses the tolerance, at rank {rank}")
        return [stacked(trains, min(rank, self.size))]

    @cached_property
    def tables(self) -> Any:
        layout, equation = self.layout, self.problem.equation
        with jax.enable_x64(True):
            if isinstance(equation, Diffusion):
                parts = equation.rate, self.policy, self._areas, self._fixed[0]
                return layout.place(diffusion.tables(layout, *parts))
            flow = flow_tables(layout, self.discretisation.dt)
            tables = layout.place(TTTables(flow, self._areas, (), self._ballast))
            add_halo, weights = partial(with_halo, layout), tables.flow.ghost_weights
            fixed = [
                self._call("fixed", add_halo, (one, weights), Fixed(one, *one))
                for one in layout.place(self._fixed)
            ]
        return tables._replace(fixed=tuple(fixed))

    @single_threaded
    def start(self) -> TTState:
        check_start(self.problem, self.discretisation.grid)
        _ = self.tables  # set-up, which is no part of the first step's time
        rms = START_MARGIN * self.policy.tol
        if self.policy.rank:  # the tolerance only advises such a run
            rms = min(rms, self._ballast / self.size)
        variables, top = (
            slice(self.problem.equation.variables),
            self.policy.capacities(self._space)[-1],
        )
        trains = self._cross(variables, rms, top)
        reports = [(train.report, train.norm()) for train in trains]
        if any(
            report and report.error * norm > self.policy.tol * self.size for report, norm in reports
        ):
            self._note(f"the compressed start misses the tolerance {self.policy.tol:.2g}")
        return self.from_trains(trains, 0)

    def from_trains(self, trains: list[TensorTrain], step: int) -> TTState:
        """The state that holds these scaled trains, one a tile, at the rank that they need."""
        allowed = self.policy.tol * self.size
        needed = max(max(train.round(0.0, atol=allowed).ranks) for train in trains)
        self._report_need(needed, rank := self.policy.capacity_for(needed, self._space))
        return self._at_rank(trains, rank, None, step)

    def _at_rank(
        self, trains: list[TensorTrain], rank: int, mass: np.ndarray | None, step: int
    ) -> TTState:
        factors = stacked(trains, rank, 1e-3 * self._ballast * (rank < self.size))
        kept = list(self.problem.equation.conserved)
        if mass is None:
            mass = tile_sums(factors, self._areas)[kept].T
        else:  # rounding to a lower rank has dropped a little
            weights = areas_on_core(factors, self._areas)[:, None]
            factors.core[:, kept] = fibres.with_sum(factors.core[:, kept], weights, mass)
        count = fibre_count(rank, self.size, self.policy.oversampling)
        picks = np.full((len(trains), 2, count), UNCHOSEN, np.int32)
        return self.restore(TTState(*factors, picks, mass, np.int64(step))._asdict())

    def restore(self, arrays: Mapping[str, np.ndarray | jax.Array]) -> TTState:
        with jax.enable_x64(True):
            state = self.layout.place(TTState._make(arrays[name] for name in TTState._fields))
        self.peak_rank = max(self.peak_rank, state.core.shape[-1])
        if fills_tile(state.core.shape[-1], self.size):
            self._note(
                "the dense solver would be faster: once the rank is a quarter of a tile's side, a "
                "step handles as many values as the tile holds"
            )
        return state

    def forms_tiles(self, state: TTState) -> bool:
        never = self._space < self.size or isinstance(self.problem.equation, Diffusion)
        return not never and state.core.shape[-1] >= whole_from(self.size)

    def _on_host(self, state: TTState) -> Factors:
        return Factors(*(gather(array).astype(np.float64, copy=False) for array in state.factors))

    def snapshot(self, state: TTState) -> TTSnapshot:
        groups, grid = [self._on_host(state), *self._fixed], self.discretisation.grid
        return TTSnapshot(self.problem.equation, grid, groups, self._areas, self.policy.tol)

    def _report_need(self, needed: int, rank: int) -> None:
        if (
            needed > rank - spare_modes(rank)
            and rank == self.policy.capacities(self._space)[-1] < self._space
        ):
            name = "the fixed rank" if self.policy.rank else "the rank cap"
            self._note(
                f"{name} of {rank} bites: it leaves too few spare modes, so the tolerance "
                f"{self.policy.tol:.2g} is not assured"
            )

    def _step(self, tables: TTTables, state: TTState) -> TTState:
        if isinstance(self.problem.equation, Diffusion):
            return diffusion.step(self.layout, tables, state)
        if self.forms_tiles(state):
            return filled.step(self.layout, tables, state)
        return stepping.step(self.layout, tables, stepping.resample(self.layout, state))

    def _run(self, tables: TTTables, state: TTState, orders: _Orders) -> _Outcome:
        def unfinished(outcome: _Outcome) -> jax.Array:
            step, needed = outcome.state.step, outcome.needed
            shrink = (step % SHRINK_EVERY == 0) & (needed < orders.shrink_below)
            return (step < orders.stop) & (needed <= orders.grow_above) & ~shrink & ~outcome.faulty

        def take_step(outcome: _Outcome) -> _Outcome:
            after = self._step(tables, outcome.state)
            errors = tails(after.core)
            local = [jnp.sum(errors > orders.allowed, axis=-1).max(), jnp.isnan(errors).any()]
            needed, broken = jax.lax.pmax(jnp.array(local, dtype=jnp.int64), AXIS)
            keep = partial(jnp.where, needed <= orders.grow_above)
            state = jax.tree.map(keep, after, outcome.state)
            return _Outcome(state, needed, jnp.maximum(needed, outcome.most_needed), broken > 0)

        first = _Outcome(state, orders.shrink_below, jnp.int64(0), jnp.bool_(False))
        outcome = jax.lax.while_loop(unfinished, take_step, first)
        linalg, picks = linalg_for(self.layout), jnp.maximum(outcome.state.picks, 0)
        groups = [outcome.state.factors, *(train.factors for train in tables.fixed)]
        samples = [fibres.sample(linalg, group, picks) for group in groups]
        fields = [values[:, :, f] for values in samples for f in range(values.shape[2])]
        return outcome._replace(faulty=outcome.faulty | is_faulty(self.problem.equation, fields))

    @single_threaded
    def _attempt(self, state: TTState, steps: int) -> tuple[TTState, bool]:
        stop = int(state.step) + steps
        while int(state.step) < stop:
            rank = state.core.shape[-1]
            if self.forms_tiles(state):
                self._note(
                    "the rank has filled the tile: steps form whole tiles while it is "
                    f"{whole_from(self.size)} or more"
                )
            shrink_below, grow_above = map(np.int64, self.policy.limits(rank, self._space))
            allowed = np.float64(self.policy.tol * self.size)
            arguments = (
                self.tables,
                state,
                _Orders(np.int64(stop), allowed, shrink_below, grow_above),
            )
            state, *flags = self._call(rank, self._run, arguments, _Outcome(state, 0, 0, 0))
            needed, most_needed, faulty = map(int, flags)
            if faulty:
                return state, True
            self._report_need(most_needed, rank)
            if needed > grow_above or (
                needed < shrink_below and int(state.step) % SHRINK_EVERY == 0
            ):
                state = self._resized(state, needed)
        self._check_degree(state)
        return state, False

    def _check_degree(self, state: TTState) -> None:
        degree, allowed = self._space - 1, self.policy.tol * self.size
        if self._space < self.size and unresolved(self._on_host(state), degree) > allowed:
            self._note(
                f"the degree of {degree} bites: the flow has finer scales, so the tolerance "
                f"{self.policy.tol:.2g} is not assured; raise --degree, or drop it"
            )

    def _resized(self, state: TTState, needed: int) -> TTState:
        grid, rank = self.discretisation.grid, self.policy.capacity_for(needed, self._space)
        if memory_needed(self.problem.equation, grid, rank) > psutil.virtual_memory().total:
            raise RunFailed(
                f"step {int(state.step) + 1}: the tolerance needs rank {rank}, which does not fit "
                "in memory; set --max-rank or loosen --tol"
            )
        return self._at_rank(
            tile_trains(self._on_host(state)), rank, gather(state.mass), int(state.step)
        )
