"""What a TT run works out on the host before it steps: what it may lose, and its first trains."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from ttsphere.equations.advection import Advection
from ttsphere.equations.diffusion import Diffusion
from ttsphere.equations.primitive import Primitive
from ttsphere.equations.shallow_water import ShallowWater
from ttsphere.scheme.problem import Discretisation, Problem
from ttsphere.tt import TensorTrain
from ttsphere.tt.factors import Factors
from ttsphere.tt_solver import (
    notes,
    reshaping,
    start,
    survey,
)
from ttsphere.tt_solver.allowance import (
    Allowance,
    Extent,
    Rule,
    allowance,
    range_share,
)
from ttsphere.tt_solver.features import lines_through
from ttsphere.tt_solver.inputs import CompressedSeries
from ttsphere.tt_solver.policy import (
    RankPolicy,
)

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
# A field that varies by this share of its level has only its rounding.
STILL = 1e-15
FIXED = "the bed, wind or heating"


class Preparation:
    def __init__(
        self,
        problem: Problem,
        discretisation: Discretisation,
        policy: RankPolicy,
        note: Callable[[str], None],
    ) -> None:
        self.problem, self.discretisation, self.policy = problem, discretisation, policy
        self.size, self._note = discretisation.grid.tile_size, note
        # The most modes that a tile can have.
        self.space = min(self.size, (discretisation.degree or self.size) + 1)
        self._has_late_eddy = False

    @cached_property
    def rule(self) -> Rule:
        real, tol = np.dtype(self.discretisation.precision).type, self.policy.tol
        ballast = self.size * max(min(1e-9, 1e-3 * tol), 4 * float(np.finfo(real).eps))
        share = 1.0 if self._is_still_lake() else range_share(self.discretisation.grid.n)
        return Rule(real(tol), np.bool_(self.policy.is_default), real(share), real(ballast))

    def _is_still_lake(self) -> bool:
        """Its only variation will be rounding's noise, which is not worth any rank."""
        equation = self.problem.equation
        if not isinstance(equation, ShallowWater) or not equation.has_bed:
            return False
        if equation.forcing or self.problem.inputs or not survey.is_sure(self.discretisation.grid):
            return False
        ranges, magnitudes = self.surveyed[:2, : equation.variables]
        return bool(np.all(ranges <= STILL * magnitudes))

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
    def surveyed(self) -> np.ndarray:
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
    def areas(self) -> np.ndarray:
        return start.area_factors(self.discretisation.grid)

    @cached_property
    def fixed_allowed(self) -> float:
        """What a tile of the fixed fields may lose, in the Frobenius norm."""
        allowed, count = 0.3 * self.policy.tol * self.size, self.problem.equation.variables
        if not self.policy.is_default:
            return allowed
        (variation, magnitude), own = self.surveyed[:2, 0], self.surveyed[0, count:].max()
        own = survey.small_features(self._surveys)[count:].max() or own
        share = range_share(self.discretisation.grid.n)
        allowed = min(allowed, SPREAD_OUT * share * own) or allowed
        if isinstance(self.problem.equation, Advection) and magnitude:
            # An error in the wind acts on the whole tracer, and is judged against its variation.
            allowed *= np.clip(variation / magnitude, FINEST_WIND, 1)
        return float(allowed)

    @cached_property
    def _fixed_fit(self) -> tuple[list[TensorTrain], np.ndarray]:
        equation, limit = self.problem.equation, min(FIXED_RANK_LIMIT, self.size)
        allowed = np.array([self.fixed_allowed])
        is_wind = self.policy.is_default and isinstance(equation, Advection)
        # An error in the atmosphere's ground is a lasting one in its surface pressure.
        aim = allowed * (WIND_MARGIN if is_wind or isinstance(equation, Primitive) else 1)
        return self._fitted(FIXED, slice(equation.variables, None), aim, 10 * allowed, limit)

    @cached_property
    def fixed(self) -> list[Factors]:
        if len(self.problem.equation.scales) == self.problem.equation.variables:
            return []
        trains, _ = self._fixed_fit
        ranks = np.minimum([max(train.ranks) for train in trains], self.size)
        if ranks.max() >= self.size:
            self._note(f"{FIXED} is not compressible: its rank fills the tile")
        return [start.stacked(trains, ranks)]

    @cached_property
    def pins(self) -> np.ndarray:
        """Lines through the features of the bed or wind, which the state may not hold yet."""
        if not self.fixed or self.space < self.size or isinstance(self.problem.equation, Diffusion):
            return np.empty((self.discretisation.grid.tile_count, 2, 0), np.int32)
        return lines_through(self.fixed[0], self.fixed_allowed)

    def _given_aim(self, peak: float, spread: float) -> float:
        """As a bed's, against the field's own size."""
        rms = 0.3 * self.policy.tol * peak
        own = SPREAD_OUT * float(self.rule.share) * spread / self.size
        return min(rms, own or rms) if self.policy.is_default else rms

    def _wind_aim(self, peak: float, spread: float) -> float:
        margin = WIND_MARGIN if self.policy.is_default else 1
        return min(self._given_aim(peak, spread), peak * self.fixed_allowed / self.size) * margin

    @cached_property
    def series(self) -> list[CompressedSeries]:
        inputs, grid = self.problem.inputs, self.discretisation.grid
        assert inputs
        aims = [self._given_aim] * len(inputs.given) + [self._wind_aim]
        pairs = zip(inputs.series, aims, strict=False)
        return [CompressedSeries(series, grid, aim, self._note) for series, aim in pairs]

    def check_wind(self, index: int) -> None:
        """Of the slice after this one. Only the eddies of the start tighten the allowance."""
        wind, setup = self.series[-1], self.discretisation
        times = wind.series.times
        if self._has_late_eddy or not (self.policy.is_default and times):
            return
        surveys, extent = wind.fit(index + 1).surveys, self.surveyed[:, :1]
        speed, spread = survey.small_features(surveys).max(), extent[0, 0]
        share = self.allowed(extent).cell[0] / spread if spread else self.rule.share
        asked = survey.eddy_request(speed * setup.dt / self.problem.equation.planet.radius, 1.0)
        if 0 < notes.LATE_REFUSED * asked < share:
            self._has_late_eddy = True
            self._note(notes.late_eddy(setup.grid, times.at(index + 1), surveys))

    def first_trains(self) -> tuple[list[TensorTrain], np.ndarray]:
        """The start on each tile, and its rms errors."""
        variables = slice(self.problem.equation.variables)
        top = self.policy.capacities(self.space)[-1]
        extent = self.surveyed[:, variables]
        limit = self.norms_allowed(extent)
        aim = START_MARGIN * limit
        if self.policy.rank:  # the tolerance only advises such a run
            aim = np.minimum(aim, self.rule.ballast / self.allowed(extent).weight)
        trains, missed = self._fitted("the compressed start", variables, aim, limit, top)
        equation, setup = self.problem.equation, self.discretisation
        if isinstance(equation, Primitive):  # every variable is carried by the ground's pressure
            missed = np.hypot(missed, self._fixed_fit[1] * extent[1])
        faint = notes.too_faint(equation, setup.grid, self.rule, extent, self._surveys)
        for note in filter(None, [*notes.blind_spots(equation, setup, self.rule, extent), faint]):
            self._note(note)
        return trains, missed
