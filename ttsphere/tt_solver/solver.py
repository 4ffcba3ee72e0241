"""The compressed solver: steps on the devices, and changes of rank on the host between them."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import jax
import numpy as np
import psutil

from ttsphere.equations.advection import Advection
from ttsphere.equations.base import Equation
from ttsphere.equations.diffusion import Diffusion
from ttsphere.equations.primitive import Primitive
from ttsphere.errors import RunFailed
from ttsphere.parallel.mesh import gather
from ttsphere.scheme.health import check_start
from ttsphere.scheme.inputs import Interval
from ttsphere.scheme.problem import Discretisation, Problem
from ttsphere.scheme.step import flow_tables
from ttsphere.scheme.stepping import ShardedSolver
from ttsphere.sphere.grid import Grid
from ttsphere.tt import TensorTrain, fibres
from ttsphere.tt.factorise import single_threaded
from ttsphere.tt.factors import Factors, ranks_of
from ttsphere.tt_solver import (
    checked,
    diffusion,
    filled,
    mixed,
    notes,
    reshaping,
    slots,
    start,
    survey,
)
from ttsphere.tt_solver import step as stepping
from ttsphere.tt_solver.allowance import (
    Allowance,
    Extent,
    Rule,
    allowance,
    modes_needed,
    range_share,
)
from ttsphere.tt_solver.features import lines_through
from ttsphere.tt_solver.inputs import CompressedSeries, lines_of
from ttsphere.tt_solver.lines import Fixed, with_halo
from ttsphere.tt_solver.long_steps import unresolved
from ttsphere.tt_solver.mending import HostForcing, Mending
from ttsphere.tt_solver.policy import (
    SHRINK_EVERY,
    RankPolicy,
    fibre_count,
    fills_tile,
    line_count,
    spare_modes,
    whole_from,
)
from ttsphere.tt_solver.snapshot import TTSnapshot, areas_on_core, tile_sums
from ttsphere.tt_solver.step import NEVER, UNCHOSEN, TTState, TTTables

# The start is approximated this much better than the tolerance, to fill the spare modes.
START_MARGIN = 0.03
# An error whose Frobenius norm is this many of a cell's allowances takes about one from any cell.
SPREAD_OUT = 10
# Fixed fields that need a higher rank than this are smoothed by it, and the run says so.
FIXED_RANK_LIMIT = 256
# A wind is held more finely under a nearly uniform tracer, by at most this factor.
FINEST_WIND = 1e-4
# An error in a wind acts through its divergence, which is large where the error is narrow.
WIND_MARGIN = 0.03

# A train, or the fields of a dense tile.
Tile = TensorTrain | np.ndarray


def memory_needed(equation: Equation, grid: Grid, rank: int) -> int:
    """Peak bytes: three sets of fibres, a few of bases, and the strips and tables."""
    size, rank = grid.tile_size, min(rank, grid.tile_size)
    if isinstance(equation, Primitive):
        return _memory_with_levels(equation, grid, rank)
    lines = 3 * equation.variables * fibre_count(rank, size) + 10 * rank + 250
    return 8 * 2 * grid.tile_count * lines * (size + 4 * rank)


def _memory_with_levels(equation: Primitive, grid: Grid, rank: int) -> int:
    """Each of very many variables has its fibres, their windows' coefficients, and strips."""
    size = grid.tile_size
    if rank >= whole_from(size, has_levels=True):
        values = 8 * size**2 + 8 * rank**2
    else:
        values = 2 * fibre_count(rank, size) * (7 * size + 14 * rank) + 100 * size
    return 8 * grid.tile_count * equation.variables * values


class TTSolver(ShardedSolver[TTState]):
    def __init__(
        self, problem: Problem, discretisation: Discretisation, policy: RankPolicy
    ) -> None:
        super().__init__(problem, discretisation)
        self.policy, self.size = policy, discretisation.grid.tile_size
        # The most modes that a tile can have.
        self._space = min(self.size, (discretisation.degree or self.size) + 1)
        self._whole_from = whole_from(self.size, bool(self.layout.stencil.levels))
        self.peak_rank = 0
        real = np.dtype(discretisation.precision).type
        ballast = self.size * max(min(1e-9, 1e-3 * policy.tol), 4 * float(np.finfo(real).eps))
        share = range_share(discretisation.grid.n)
        self.rule = Rule(real(policy.tol), np.bool_(policy.is_default), real(share), real(ballast))

    def allowed(self, extent: np.ndarray) -> Allowance:
        """From a stacked `Extent`."""
        parts = Extent(*extent.astype(self.discretisation.precision))
        found = allowance(self.problem.equation, self.size, self.rule, parts)
        return Allowance(*(one.astype(np.float64) for one in found))

    def norms_allowed(self, extent: np.ndarray) -> np.ndarray:
        """What a tile of each variable may lose, in the Frobenius norm, wherever the loss lies."""
        rms, cell, _ = self.allowed(extent)
        return np.minimum(rms * self.size, SPREAD_OUT * cell if self.policy.is_default else np.inf)

    @cached_property
    def _surveys(self) -> list[survey.Survey]:
        grid = self.discretisation.grid
        return [survey.survey(self.problem, grid, tile) for tile in range(grid.tile_count)]

    @cached_property
    def _surveyed(self) -> np.ndarray:
        """The `Extent` of every field of the start, stacked."""
        lows, highs, *_ = zip(*self._surveys, strict=True)
        extent = reshaping.extent_between(np.min(lows, axis=0), np.max(highs, axis=0))
        asked = survey.finest(
            self.problem.equation, self._surveys, extent[0], self.discretisation.dt
        )
        extent[3, : len(asked)] = asked
        return extent

    def _fitted(
        self, subject: str, wanted: slice, aim: np.ndarray, limit: np.ndarray, max_rank: int
    ) -> tuple[list[TensorTrain], np.ndarray]:
        """Each tile's train, and its rms errors. `aim` and `limit` are Frobenius norms."""
        grid, rms = self.discretisation.grid, aim / self.size
        if self.policy.rank and self.policy.rank >= self.size:
            rms = 0 * rms  # such a run is the dense one, to rounding
        tiles = [
            start.tile_train(self.problem, grid, tile, wanted, rms, max_rank, seen)
            for tile, seen in enumerate(self._surveys)
        ]
        missed = np.array([tile.missed for tile in tiles])
        excess = np.max(missed * self.size / limit, axis=1)
        if excess.max() > 1:
            worst = int(excess.argmax())
            self._note(notes.poor_fit(subject, grid, worst, tiles[worst].worst, max_rank))
        return [tile.train for tile in tiles], missed

    @cached_property
    def _areas(self) -> np.ndarray:
        return start.area_factors(self.discretisation.grid)

    @cached_property
    def _fixed_allowed(self) -> float:
        """What a tile of the fixed fields may lose, in the Frobenius norm."""
        allowed, count = 0.3 * self.policy.tol * self.size, self.problem.equation.variables
        if not self.policy.is_default:
            return allowed
        (variation, magnitude), own = self._surveyed[:2, 0], self._surveyed[0, count:].max()
        own = survey.small_features(self._surveys)[count:].max() or own
        allowed = min(allowed, SPREAD_OUT * float(self.rule.share) * own) or allowed
        if isinstance(self.problem.equation, Advection) and magnitude:
            # An error in the wind acts on the whole tracer, and is judged against its variation.
            allowed *= np.clip(variation / magnitude, FINEST_WIND, 1)
        return float(allowed)

    @cached_property
    def _fixed(self) -> list[Factors]:
        equation, limit = self.problem.equation, min(FIXED_RANK_LIMIT, self.size)
        if len(equation.scales) == equation.variables:
            return []
        subject, allowed = "the bed, wind or heating", np.array([self._fixed_allowed])
        is_wind = self.policy.is_default and isinstance(equation, Advection)
        # An error in the atmosphere's ground is a lasting one in its surface pressure.
        aim = allowed * (WIND_MARGIN if is_wind or isinstance(equation, Primitive) else 1)
        trains, _ = self._fitted(subject, slice(equation.variables, None), aim, 10 * allowed, limit)
        ranks = np.minimum([max(train.ranks) for train in trains], self.size)
        if ranks.max() >= self.size:
            self._note(f"{subject} is not compressible: its rank fills the tile")
        return [start.stacked(trains, ranks)]

    @cached_property
    def _pins(self) -> np.ndarray:
        """Lines through the features of the bed or wind, which the state may not hold yet."""
        if (
            not self._fixed
            or self._space < self.size
            or isinstance(self.problem.equation, Diffusion)
        ):
            return np.empty((self.discretisation.grid.tile_count, 2, 0), np.int32)
        return lines_through(self._fixed[0], self._fixed_allowed)

    @cached_property
    def tables(self) -> Any:
        layout, equation = self.layout, self.problem.equation
        with jax.enable_x64(True):
            if isinstance(equation, Diffusion):
                parts = equation.rate, self.policy, self._areas, self._fixed[0]
                return layout.place(diffusion.tables(layout, *parts))
            flow = flow_tables(layout, self.discretisation.dt)
            pins = self._pins if self._pins.size else None
            tables = layout.place(TTTables(flow, self._areas, (), self.rule.ballast, pins))
            add_halo, weights = partial(with_halo, layout), tables.flow.ghost_weights
            fixed = [
                self._call("fixed", add_halo, (one, weights), Fixed(one, *one))
                for one in layout.place(self._fixed)
            ]
        return tables._replace(fixed=tuple(fixed))

    def _given_aim(self, peak: float, spread: float) -> float:
        """As a bed's, against the field's own size."""
        rms = 0.3 * self.policy.tol * peak
        own = SPREAD_OUT * float(self.rule.share) * spread / self.size
        return min(rms, own or rms) if self.policy.is_default else rms

    def _wind_aim(self, peak: float, spread: float) -> float:
        margin = WIND_MARGIN if self.policy.is_default else 1
        return min(self._given_aim(peak, spread), peak * self._fixed_allowed / self.size) * margin

    @cached_property
    def _series(self) -> list[CompressedSeries]:
        inputs, grid = self.problem.inputs, self.discretisation.grid
        assert inputs
        aims = [self._given_aim] * len(inputs.given) + [self._wind_aim]
        pairs = zip(inputs.series, aims, strict=False)
        return [CompressedSeries(series, grid, aim, self._note) for series, aim in pairs]

    @single_threaded
    def _tables_for(self, interval: Interval) -> TTTables:
        assert self.problem.inputs
        tables, layout, count = self.tables, self.layout, len(self.problem.inputs.given)
        if count:
            given = lines_of(self._series[:count], interval[:count])[0]
            tables = tables._replace(given=layout.place(given))
        if not self.problem.inputs.wind:
            return tables
        (bases, core), slices = lines_of(self._series[count:], interval[count:])
        wind = layout.place(Factors(bases, core / self.problem.equation.speed))
        add_halo, weights = partial(with_halo, layout.linear), tables.flow.ghost_weights
        fixed = self._call(("wind", core.shape), add_halo, (wind, weights), Fixed(wind, *wind))
        # The first wind sets how many lines are sampled. A later one has what room they leave.
        pins = np.full((len(core), 2, min(self.size, FIXED_RANK_LIMIT)), -1, np.int32)
        if self._space == self.size:
            found = lines_through(slices, self.size / WIND_MARGIN)[..., : pins.shape[-1]]
            pins[..., : found.shape[-1]] = found
        return tables._replace(fixed=(fixed,), pins=layout.place(pins))

    @single_threaded
    def start(self) -> TTState:
        check_start(self.problem, self.discretisation.grid)
        _ = self.tables, *self.stretches(0, 1)  # set-up, which is no part of the first step's time
        variables, top = slice(self.problem.equation.variables), self._capacities[-1]
        extent = self._surveyed[:, variables]
        limit = self.norms_allowed(extent)
        aim = START_MARGIN * limit
        if self.policy.rank:  # the tolerance only advises such a run
            aim = np.minimum(aim, self.rule.ballast / self.allowed(extent).weight)
        trains, missed = self._fitted("the compressed start", variables, aim, limit, top)
        equation, setup = self.problem.equation, self.discretisation
        faint = notes.too_faint(equation, setup.grid, self.rule, extent, self._surveys)
        for note in filter(None, [*notes.blind_spots(equation, setup, self.rule, extent), faint]):
            self._note(note)
        return self.from_trains(trains, 0, missed)

    @property
    def _capacities(self) -> list[int]:
        return self.policy.capacities(self._space)

    def from_trains(
        self, tiles: Sequence[Tile], step: int, missed: np.ndarray | float = np.nan
    ) -> TTState:
        """The state that holds these scaled tiles, each train at the rank that it needs.

        `missed` is the rms error that they already have, (tile, variable), if that is known.
        """
        whole = {tile: one for tile, one in enumerate(tiles) if isinstance(one, np.ndarray)}
        trains = [_placeholder(one) if isinstance(one, np.ndarray) else one for one in tiles]
        rank = min(max(max(train.ranks) for train in trains), self.size)
        factors = start.stacked(trains, rank)
        extent = reshaping.extent_of(factors, whole.values())
        extent[3] = self._surveyed[3, : extent.shape[1]]
        allowed = self.allowed(extent)
        factors = reshaping.at_rank(factors, rank, allowed.weight)
        needed = modes_needed(factors, self.rule, allowed)
        self._report_need(int(needed.max()))
        state = self._fresh(factors, step, extent, missed)
        factors = self.at_rank(state, self.policy.ranks_for(needed, self._space))
        arrays = self._holding(state, factors, keep_mass=False)._asdict()
        return self.restore(arrays | slots.dealt(whole, len(tiles), 1))

    def _fresh(self, factors: Factors, step: Any, extent: np.ndarray, missed: Any) -> TTState:
        tiles, variables = factors.core.shape[:2]
        error = np.zeros((tiles, 3, variables))
        error[:, 0] = missed
        extents, doubt = np.tile(extent, (tiles, 1, 1)), np.full((tiles, 4), NEVER, np.int64)
        return TTState(*factors, None, None, np.int64(step), extents, error, doubt)

    def at_rank(self, state: TTState, ranks: np.ndarray) -> Factors:
        """Of a state on the host."""
        if isinstance(self.problem.equation, Diffusion):  # its rounding has one rank for all tiles
            ranks = np.full_like(ranks, ranks.max())
        negligible = 1e-3 * float(self.rule.ballast) * (ranks.max() < self.size)
        weights = self.allowed(state.extent[0]).weight
        return reshaping.at_rank(state.factors, ranks, weights, negligible)

    def _unchosen(self, bases: np.ndarray) -> np.ndarray:
        """Picks that ask for as many lines as each tile's rank and pins need."""
        count = partial(line_count, size=self.size, oversampling=self.policy.oversampling)
        pins = np.sum(self._pins >= 0, axis=-1).max(axis=-1)
        own = [count(int(r), pins=int(p)) for r, p in zip(ranks_of(bases), pins, strict=True)]
        lines = np.arange(count(bases.shape[2], pins=self._pins.shape[-1]))
        picks = np.where(lines < np.array(own)[:, None], UNCHOSEN, self.size)
        return np.repeat(picks[:, None], 2, axis=1).astype(np.int32)

    def _holding(self, state: TTState, factors: Factors, keep_mass: bool = True) -> TTState:
        """A state on the host, with other factors for nearly the same fields."""
        (bases, core), kept = factors, list(self.problem.equation.conserved)
        mass, error = state.mass, state.error.copy()
        if keep_mass:  # the modes that went had a little
            weights = areas_on_core(factors, self._areas)[:, None]
            core[:, kept] = fibres.with_sum(core[:, kept], weights, mass)
        else:
            mass = tile_sums(factors, self._areas)[kept].T
        error[:, 0] = np.hypot(error[:, 0], reshaping.rms_lost(state.factors, factors))
        picks = self._unchosen(bases)
        return state._replace(bases=bases, core=core, picks=picks, mass=mass, error=error)

    def restore(self, arrays: Mapping[str, np.ndarray | jax.Array]) -> TTState:
        rank = arrays["core"].shape[-1]
        if "extent" not in arrays:  # a checkpoint of the first release, whose error is unknown
            factors = Factors(np.asarray(arrays["bases"]), np.asarray(arrays["core"]))
            fresh = self._fresh(factors, arrays["step"], reshaping.extent_of(factors), np.nan)
            arrays = fresh._asdict() | dict(arrays)
        if arrays["picks"].shape != (unchosen := self._unchosen(np.asarray(arrays["bases"]))).shape:
            arrays = {**arrays, "picks": unchosen}
        whole = slots.by_tile(arrays.get("whole"), arrays.get("slots"))
        arrays = {
            **arrays,
            **slots.dealt(whole, len(arrays["core"]), self.discretisation.mesh.size),
        }
        with jax.enable_x64(True):
            state = self.layout.place(TTState._make(arrays[name] for name in TTState._fields))
        self.peak_rank = max(self.peak_rank, rank)
        if fills_tile(rank, self.size):
            self._note(notes.DENSE_IS_FASTER)
        return state

    def ranks(self, state: TTState) -> np.ndarray:
        """The modes that each tile stores."""
        return ranks_of(gather(state.bases))

    def forms_tiles(self, state: TTState) -> bool:
        never = self._space < self.size or isinstance(self.problem.equation, Diffusion)
        return not never and state.whole is None and state.core.shape[-1] >= self._whole_from

    def snapshot(self, state: TTState) -> TTSnapshot:
        own, grid = _on_host(state), self.discretisation.grid
        extent = Extent(*own.extent[0].astype(self.discretisation.precision))
        parts = self._areas, self.rule, extent, own.error, int(own.step)
        whole = slots.by_tile(own.whole, own.slots)
        return TTSnapshot(self.problem.equation, grid, [own.factors, *self._fixed], *parts, whole)

    @property
    def _bites_above(self) -> int:
        top = self._capacities[-1]
        return top - spare_modes(top) if top < self._space else self.size

    def _report_need(self, needed: int) -> None:
        if needed > self._bites_above:
            self._note(notes.rank_bites(self.policy))

    def step_for(self, state: TTState) -> Callable:
        """The pure step at this state's rank, as `checked.run` takes it."""
        if isinstance(self.problem.equation, Diffusion):
            return diffusion.step
        return filled.step if self.forms_tiles(state) else stepping.probed_step

    def _run(self, state: TTState, ranks: np.ndarray, stop: int, last_try: int) -> checked.Outcome:
        rank, step = state.core.shape[-1], self.step_for(state)
        is_sampled = step is stepping.probed_step
        if self.forms_tiles(state):
            self._note(
                "the rank has filled the tile: steps form whole tiles while it is "
                f"{self._whole_from} or more"
            )
        numbers = map(np.int64, (stop, self._bites_above, last_try))
        limits = self.layout.place(list(self.policy.limits_by_tile(ranks, self._space)))
        arguments = self.fed or self.tables, state, checked.Orders(self.rule, *numbers, *limits)
        # One array stands for all the evidence, which is split by tile.
        results = checked.Outcome(state, np.empty(1), 0, 0, 0, 0)  # type: ignore[arg-type]
        name: Any = (rank, *(one.core.shape for one in self.fed.read)) if self.fed else rank
        if state.whole is not None:
            name = name, len(state.whole)
            return self._call(name, partial(mixed.run, self.layout), arguments, results)
        return self._call(
            name, partial(checked.run, self.layout, step, is_sampled), arguments, results
        )

    @single_threaded
    def _attempt(self, state: TTState, steps: int) -> tuple[TTState, bool]:
        stop, mending = int(state.step) + steps, None
        while int(state.step) < stop:
            ranks, began = self.ranks(state), int(state.step)
            last_try = began if mending and mending.is_spent else NEVER
            outcome = self._run(state, ranks, stop, last_try)
            state = outcome.state
            if int(outcome.faulty):
                return state, True
            self._report_need(int(outcome.most_needed))
            if int(state.step) > began:
                mending = None
            if int(outcome.is_undone):
                mending = mending or Mending(_on_host(state), self.policy, self._space)
                state = self._mended(mending, _on_host(outcome.evidence), ranks)
            elif int(outcome.may_shrink) and int(state.step) % SHRINK_EVERY == 0:
                own, needed = _on_host((state, outcome.evidence.needed))
                smaller = np.minimum(self.policy.ranks_for(needed, self._space), ranks)
                state = self.restore(self._holding(own, self.at_rank(own, smaller))._asdict())
        self._report_misses(state)
        return state, False

    def _mended(self, mending: Mending, evidence: checked.Evidence, ranks: np.ndarray) -> TTState:
        """The state from which to take an undone step again."""
        state = mending.state._replace(extent=evidence.extent)
        if evidence.forcing is not None:
            cell = self.allowed(state.extent[0]).cell
            read = _on_host(self.fed.read) if self.fed else self._fixed
            mending.learn_forcing(evidence, self._forcing, [state.factors, *read], cell)
        ranks, room = mending.learn(evidence, ranks)
        rank = int(ranks.max())
        if (
            memory_needed(self.problem.equation, self.discretisation.grid, rank)
            > psutil.virtual_memory().total
        ):
            raise RunFailed(
                f"step {int(state.step) + 1}: the tolerance needs rank {rank}, which does not fit "
                "in memory; set --max-rank or loosen --tol"
            )
        factors = reshaping.enriched(self.at_rank(state, ranks), mending.shapes, room)
        return self.restore(self._holding(state, factors)._asdict())

    @cached_property
    def _forcing(self) -> HostForcing:
        return HostForcing(self.problem.equation, self.discretisation)

    def _report_misses(self, state: TTState) -> None:
        if note := notes.doubt(self.discretisation, self.policy, gather(state.doubt)):
            self._note(note)
        degree, allowed = self._space - 1, self.policy.tol * self.size
        if self._space < self.size and unresolved(_on_host(state).factors, degree) > allowed:
            self._note(
                f"the degree of {degree} bites: the flow has finer scales, so the tolerance "
                f"{self.policy.tol:.2g} is not assured; raise --degree, or drop it"
            )


def _placeholder(fields: np.ndarray) -> TensorTrain:
    """What a dense tile has for a train: its middle cell everywhere, which is a sound state."""
    size = fields.shape[-1]
    ones = np.ones((1, size, 1))
    return TensorTrain([ones, fields[None, :, size // 2, size // 2, None], ones])


def _on_host(tree: Any) -> Any:
    """Every process must call it."""

    def one(array: jax.Array) -> np.ndarray:
        whole = gather(array)
        return whole.astype(np.float64, copy=False) if whole.dtype.kind == "f" else whole

    return jax.tree.map(one, tree)
