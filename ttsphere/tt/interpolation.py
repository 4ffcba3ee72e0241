"""Cross approximation: a train from a small share of a tensor's entries.

A sweep visits the modes in turn. At each it samples the fibres through the rows chosen so far and
through some columns, finds their range by SVD, and picks the next rows by maxvol. The columns are
the last sweep's pivots, plus random ones that let the rank grow, plus every hint and every point
where a check found a large error. The train is exact at those points, to the tolerance.
"""

import math
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import jax
import numpy as np

from ttsphere.errors import InputError
from ttsphere.tt import checks, contract, sweeps
from ttsphere.tt.decompose import from_dense
from ttsphere.tt.factorise import leading_basis, normalised, qr, single_threaded
from ttsphere.tt.memo import Memo
from ttsphere.tt.pivots import dominant_rows
from ttsphere.tt.train import Report, TensorTrain, check_train

DEFAULT_BUDGET = 20_000_000
DEFAULT_CHECKS = 1000  # fresh random entries that a result is compared with
_FIRST_COLUMNS, _SPARE_COLUMNS, _WORST_POINTS = 8, 4, 4
_ROUND_OFF = 2e-15  # singular values below this share of the norm are noise
_PATIENCE = 4  # sweeps in which neither the rank grows nor the error halves


class ConvergenceWarning(UserWarning):
    """Cross approximation stopped before it met its tolerance."""


class _Source(ABC):
    """A tensor that can be sampled, and a count of the samples."""

    def __init__(self, function: Callable[..., Any], shape: tuple[int, ...]) -> None:
        if not callable(function):
            raise InputError(f"the function comes first, not {checks.described(function)}")
        self.function, self.shape, self.evaluations = function, shape, 0

    @abstractmethod
    def points(self, indices: np.ndarray) -> np.ndarray:
        """The entries at (m, d) indices."""

    @abstractmethod
    def fibres(self, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        """The entries [before[a], i, after[b]], shaped (a, i, b)."""

    def _call(self, block: tuple[int, ...], *arguments: np.ndarray) -> np.ndarray:
        count = math.prod(block)
        self.evaluations += count
        with jax.enable_x64(True):  # the function may be written in JAX
            values = checks.finite_array(self.function(*arguments), "the function's result")
        if values.shape not in ((count,), (count, 1)):
            raise InputError(
                f"the function must return one value for each of its {count} points, "
                f"not an array of shape {values.shape}"
            )
        return values.reshape(block)


class _IndexSource(_Source):
    """A function of indices, which is asked for each entry at most once."""

    def __init__(self, function: Callable[..., Any], shape: tuple[int, ...]) -> None:
        super().__init__(function, shape)
        self._memo = Memo(shape)

    def points(self, indices: np.ndarray) -> np.ndarray:
        return self._memo.points(self._ask, indices)

    def fibres(self, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        return self._memo.fibres(self._ask, before, after)

    def _ask(self, indices: np.ndarray) -> np.ndarray:
        return self._call((len(indices),), indices)


class _TrainSource(_Source):
    """A function of the entries of trains. Their fibres cost two matrix products each."""

    def __init__(self, function: Callable[..., Any], trains: Sequence[TensorTrain]) -> None:
        super().__init__(function, trains[0].shape)
        self._trains = [train.numpy_cores() for train in trains]

    def points(self, indices: np.ndarray) -> np.ndarray:
        values = (contract.partial_products(cores, indices)[:, 0] for cores in self._trains)
        return self._call((len(indices),), *values)

    def fibres(self, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        mode, values = before.shape[1], []
        for cores in self._trains:
            left = contract.partial_products(cores, before)
            right = contract.partial_products(sweeps.mirrored(cores), after[:, ::-1])
            values.append((contract.absorb(left, cores[mode]) @ right.T).ravel())
        return self._call((len(before), self.shape[mode], len(after)), *values)


def cross(
    function: Callable[[np.ndarray], Any],
    shape: Iterable[int],
    tol: float = 1e-8,
    max_rank: int | None = None,
    *,
    atol: float = 0.0,
    hints: Any = None,
    start: TensorTrain | None = None,
    budget: int = DEFAULT_BUDGET,
    check_samples: int = DEFAULT_CHECKS,
    seed: int = 0,
) -> TensorTrain:
    """A train for the tensor whose entries `function` gives: (m, d) integers to m values.

    It aims at an error of max(tol * norm, atol) in the Frobenius norm. The result's `report` has
    the error found on `check_samples` fresh entries. A ConvergenceWarning says if it fell short.

    Sampling can miss a feature that covers few entries: put an index inside each one in `hints`,
    shaped (m, d). `start`, a similar train, supplies the first pivots. The function is asked for at
    most `budget` values, and never for the same one twice.
    """
    source = _IndexSource(function, checks.storable_shape(shape))
    return _approximate(source, tol, max_rank, atol, hints, start, budget, check_samples, seed)


def elementwise(
    function: Callable[..., Any],
    *trains: TensorTrain,
    tol: float = 1e-8,
    max_rank: int | None = None,
    atol: float = 0.0,
    hints: Any = None,
    start: TensorTrain | None = None,
    budget: int = DEFAULT_BUDGET,
    check_samples: int = DEFAULT_CHECKS,
    seed: int = 0,
) -> TensorTrain:
    """A train for function(x, y, ...), applied entry by entry. The options are those of `cross`.

    The pivots of every argument are sampled, so their narrow features need no hints.
    """
    if not trains or not all(isinstance(train, TensorTrain) for train in trains):
        raise InputError("give the function, then its trains, then options by name, as in tol=1e-8")
    for train in trains:
        checks.check_same_shape(trains[0].shape, train.shape)
    if start is None:
        start = TensorTrain(contract.add([train.numpy_cores() for train in trains]))
    return _approximate(
        _TrainSource(function, trains),
        tol,
        max_rank,
        atol,
        hints,
        start,
        budget,
        check_samples,
        seed,
    )


def _approximate(
    source: _Source,
    tol: float,
    max_rank: int | None,
    atol: float,
    hints: Any,
    start: TensorTrain | None,
    budget: int,
    check_samples: int,
    seed: int,
) -> TensorTrain:
    checks.check_accuracy(tol, max_rank, atol)
    if isinstance(budget, float) and math.isfinite(budget):
        budget = int(budget)
    budget = checks.positive_integer(budget, "budget")
    check_samples = checks.positive_integer(check_samples, "check_samples")
    shape = source.shape
    if hints is None or len(hints := checks.listed(hints, "hints")) == 0:
        hints = np.zeros((0, len(shape)), int)
    hints = checks.index_array(hints, shape, "hints").reshape(-1, len(shape))
    if start is not None:
        check_train(start, "start", shape)
    random = checks.generator(seed)
    # A small tensor is cheaper to form than a guess is to check.
    if math.prod(shape) <= min(budget, max(2 * check_samples, *shape)):
        every = source.points(np.indices(shape).reshape(len(shape), -1).T).reshape(shape)
        train = from_dense(every, 0.0).round(tol, max_rank, atol=atol)
        assert train.report is not None
        error, reason = train.report.error, train.report.reason
    else:
        search = _Search(
            source, float(tol), max_rank, float(atol), hints, budget, check_samples, random
        )
        train, error, reason = search.run(start)
    if reason != "tolerance":
        remedy = {"max_rank": "raise max_rank", "budget": "raise budget"}.get(reason, "loosen tol")
        warnings.warn(
            f"cross approximation did not converge ({reason}): its error is about {error:.1e} "
            f"after {source.evaluations} values, and tol is {tol:g}; {remedy}",
            ConvergenceWarning,
            stacklevel=3,
        )
    return TensorTrain(
        train.cores, Report(error, reason == "tolerance", reason, source.evaluations)
    )


class _Search:
    """Sweeps to and fro. A sweep backwards is a sweep forwards over the mirrored tensor."""

    def __init__(
        self,
        source: _Source,
        tol: float,
        max_rank: int | None,
        atol: float,
        hints: np.ndarray,
        budget: int,
        check_samples: int,
        random: np.random.Generator,
    ) -> None:
        self.source, self.tol, self.max_rank, self.atol = source, tol, max_rank, atol
        self.hints, self.budget, self.random = hints, budget, random
        self.checks = max(1, min(check_samples, budget // 10))
        self.backwards = False
        self.marked = hints  # points that every sweep passes through
        bonds = len(source.shape) - 1
        # For each bond, in the order of the coming sweep: the pivots beyond it, and how many
        # random columns to add to them.
        self.columns = [np.zeros((0, bonds - bond), int) for bond in range(bonds)]
        self.extra = [_FIRST_COLUMNS] * bonds

    @single_threaded
    def run(self, start: TensorTrain | None) -> tuple[TensorTrain, float, str]:
        """The train, its estimated relative error, and why the search stopped."""
        if start is not None:
            self.columns = _pivots_from_right(start.round(1e-14, self.max_rank).numpy_cores())
            self.extra = [_SPARE_COLUMNS] * len(self.extra)
        last: TensorTrain | None = None
        aim, margin = self.tol, 0.02 / math.sqrt(len(self.source.shape))
        best_change, best_stored, idle = math.inf, 0, 0
        while (swept := self._sweep(max(margin * aim, _ROUND_OFF), last is None)) is not None:
            train, saturated = swept
            size, exponent = sweeps.scaled_norm(train.cores)
            if size > 0:
                relative = sweeps.times_power_of_two(self.atol / size, -exponent)
                aim = max(self.tol, min(relative, 1e100))  # over a far tail, it overflows
            change = math.inf if last is None else _distance(train, last)
            capped = (
                self.max_rank is not None and max(train.ranks) >= self.max_rank + _SPARE_COLUMNS
            )
            improved = change < 0.5 * best_change or train.stored > 1.05 * best_stored
            idle = 0 if improved else idle + 1
            best_change, best_stored = min(change, best_change), max(train.stored, best_stored)
            last = train
            if change <= aim or idle >= (1 if capped else _PATIENCE):
                result, error = self._finish(train, aim, change)
                if error <= aim:
                    return result, error, "tolerance"
                limited = max(result.ranks) == self.max_rank
                if idle >= (1 if limited else _PATIENCE):
                    return result, error, "max_rank" if limited else "stalled"
            if not saturated and change < math.inf:
                margin *= 0.3
        if last is None:
            least = (2 * sum(self.source.shape) + 1) * (len(self.hints) + 1)
            raise InputError(
                f"a budget of {self.budget} values cannot cover one sweep of this shape: "
                f"allow at least {least}"
            )
        if self.source.evaluations + self.checks + len(self.hints) > self.budget:
            return result, error, "budget"
        return *self._finish(last, aim, 0.0), "budget"

    def _finish(self, train: TensorTrain, aim: float, change: float) -> tuple[TensorTrain, float]:
        """Rounds the train, estimates its error, and marks the worst points for later sweeps."""
        result = train.round(0.5 * aim, self.max_rank)
        assert result.report is not None
        fresh = self._random_points(self.checks)
        points = np.concatenate([fresh, self.hints])
        truth, exponent = normalised(self.source.points(points))
        misses = np.abs(np.ldexp(train.evaluate(points), -exponent) - truth)
        # Everything is compared as an rms over the tensor, whose size may not fit in a float.
        half_bits = 0.5 * sum(math.log2(size) for size in self.source.shape)
        size, power = sweeps.scaled_norm(train.cores)
        rms = sweeps.times_power_of_two(
            size / 2 ** (half_bits % 1), power - exponent - int(half_bits)
        )
        at_hints = np.linalg.norm(misses[self.checks :]) * 2**-half_bits
        missed = max(np.linalg.norm(misses[: self.checks]) / math.sqrt(self.checks), at_hints)
        sampled = float(missed / max(rms, missed)) if missed else 0.0
        error = math.hypot(max(sampled, 0.5 * change), result.report.error)
        if sampled > 0.5 * aim:
            worst = points[np.argsort(misses)[-_WORST_POINTS:]]
            self.marked = np.concatenate([self.marked, worst])
        return result, error

    def _random_points(self, count: int) -> np.ndarray:
        return self.random.integers(self.source.shape, size=(count, len(self.source.shape)))

    def _sweep(self, accuracy: float, first: bool) -> tuple[TensorTrain, bool] | None:
        """A new train, and whether a rank used up its columns. None if the budget is too small."""
        step = -1 if self.backwards else 1
        shape, marked = self.source.shape[::step], self.marked[:, ::step]
        room = self.budget - self.source.evaluations - self.checks - len(self.hints)
        while self._cost(shape) > room:
            if max(self.extra, default=0) <= 1:
                if not first or not any(len(columns) for columns in self.columns):
                    return None
                self.columns = [columns[: len(columns) // 2] for columns in self.columns]
            self.extra = [max(1, extra // 2) for extra in self.extra]
        cap = self.max_rank and self.max_rank + _SPARE_COLUMNS
        # The same random points serve every bond, so that what one bond finds, the next can keep.
        drawn = self._random_points(max(self.extra, default=0))[:, ::step]
        rows, cores, pivots, extras = np.zeros((1, 0), int), [], [], []
        for mode, (known, extra) in enumerate(zip(self.columns, self.extra, strict=True)):
            columns = np.concatenate([known, marked[:, mode + 1 :], drawn[:extra, mode + 1 :]])
            if math.prod(shape[mode + 1 :]) <= len(columns):
                columns = np.indices(shape[mode + 1 :]).reshape(columns.shape[1], -1).T
            block = self._fibres(rows, columns).reshape(-1, len(columns))
            basis = leading_basis(normalised(block)[0], min(accuracy, 1.0) ** 2, cap)[0]
            chosen, core = dominant_rows(basis)
            cores.append(core.reshape(len(rows), shape[mode], -1))
            rows = np.column_stack([rows[chosen // shape[mode]], chosen % shape[mode]])
            pivots.append(rows[:, ::-1])
            filled = len(rows) > len(known) + extra // 2
            extras.append(max(_FIRST_COLUMNS, len(rows) // 2) if filled else _SPARE_COLUMNS)
        cores.append(self._fibres(rows, np.zeros((1, 0), int)))
        train = TensorTrain(sweeps.mirrored(cores) if self.backwards else cores)
        self.columns, self.extra, self.backwards = pivots[::-1], extras[::-1], not self.backwards
        return train, max(extras, default=0) > _SPARE_COLUMNS

    def _cost(self, shape: tuple[int, ...]) -> int:
        """The most values that the coming sweep can need."""
        cost, rank = 0, 1
        for size, known, extra in zip(shape, self.columns, self.extra, strict=False):
            columns = len(known) + extra + len(self.marked)
            cost += rank * size * columns
            rank = min(rank * size, columns)
        return cost + rank * shape[-1]

    def _fibres(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        if self.backwards:
            return self.source.fibres(columns[:, ::-1], rows[:, ::-1]).transpose(2, 1, 0)
        return self.source.fibres(rows, columns)


def _distance(train: TensorTrain, other: TensorTrain) -> float:
    """The norm of their difference over that of the first, and at most 1."""
    gap, gap_exponent = sweeps.scaled_norm((train - other).cores)
    size, exponent = sweeps.scaled_norm(train.cores)
    if size == 0:
        return float(gap > 0)
    return min(1.0, sweeps.times_power_of_two(gap / size, gap_exponent - exponent))


def _pivots_from_right(cores: Sequence[np.ndarray]) -> list[np.ndarray]:
    """For each bond, indices of the modes beyond it at which this train is best sampled."""
    pivots, rows, carry = [], np.zeros((1, 0), int), np.ones((1, 1))
    for core in sweeps.mirrored(cores)[:-1]:
        unfolded = contract.absorb(carry, core)
        chosen, _ = dominant_rows(qr(unfolded)[0])
        rows = np.column_stack([chosen % core.shape[1], rows[chosen // core.shape[1]]])
        carry = normalised(unfolded[chosen])[0]
        pivots.append(rows)
    return pivots[::-1]
