"""Rounding of sums and products that are never formed.

This is "randomise, then orthogonalise" (Al Daas et al., SIAM J. Sci. Comput. 45, 2023): the right
part of the tensor is contracted with a random train, and one sweep finds the range of that sketch.
Here the sketch widens until a second, independent one shows that little lies outside it.
"""

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any, Protocol

import numpy as np

from ttsphere.errors import InputError
from ttsphere.tt import checks, contract, sweeps
from ttsphere.tt.factorise import normalised, qr, single_threaded
from ttsphere.tt.train import DEFAULT_TOL, Report, TensorTrain, check_train

_TEST_COLUMNS, _OVERSAMPLING = 12, 8
_SKETCH_SHARE = 0.25  # of the tolerance; the estimate may be low threefold and the bound still hold
_ROUND_OFF = 1e-14


class _Unformed(Protocol):
    """A train known only by what its cores do to a matrix."""

    def absorb(self, mode: int, matrix: np.ndarray) -> np.ndarray:
        """The (m, left rank) matrix times that core: (m, size, right rank)."""


class _Sum:
    def __init__(self, terms: Sequence[Sequence[np.ndarray]]) -> None:
        self.terms = terms

    def absorb(self, mode: int, matrix: np.ndarray) -> np.ndarray:
        cores = [term[mode] for term in self.terms]
        if mode == 0:
            return np.tensordot(matrix, np.concatenate(cores, 2), 1)
        if mode == len(self.terms[0]) - 1:
            return np.tensordot(matrix, np.concatenate(cores, 0), 1)
        blocks = np.split(matrix, np.cumsum([len(core) for core in cores[:-1]]), 1)
        products = np.concatenate(list(map(contract.absorb, blocks, cores)), 1)
        return products.reshape(len(matrix), cores[0].shape[1], -1)


class _Product:
    def __init__(self, terms: Sequence[Sequence[np.ndarray]]) -> None:
        self.first, self.second = terms

    def absorb(self, mode: int, matrix: np.ndarray) -> np.ndarray:
        a, b = self.first[mode], self.second[mode]
        # (size, m * left of a, right of b)
        half = matrix.reshape(-1, len(b)) @ b.transpose(1, 0, 2)
        half = half.reshape(b.shape[1], len(matrix), len(a), -1).transpose(1, 0, 2, 3)
        return (a.transpose(1, 2, 0) @ half).reshape(len(matrix), b.shape[1], -1)


def round_sum(
    trains: Iterable[TensorTrain],
    weights: Iterable[float] | None = None,
    *,
    tol: float = DEFAULT_TOL,
    max_rank: int | None = None,
    seed: int = 0,
) -> TensorTrain:
    """The rounded, weighted sum, at a cost linear in the number of trains.

    The reported error is an estimate, and the tolerance holds with high probability.
    """
    trains = checks.listed(trains, "trains")
    weights = [1.0] * len(trains) if weights is None else checks.listed(weights, "weights")
    factors = checks.finite_array(weights, "weights")
    if not trains or factors.shape != (len(trains),):
        raise InputError("give at least one train, and one weight for each")
    checks.check_accuracy(tol, max_rank)
    random, scaled = checks.generator(seed), _balanced(trains)
    mantissas, powers = np.frexp(factors)
    powers = powers + [power for _, power in scaled]
    # The terms share the scale of the largest, which a term that is zero must not set.
    sized = [all(core.any() for core in cores) for cores, _ in scaled] & (mantissas != 0)
    exponent = int(max(powers[sized], default=0))
    shares = np.ldexp(mantissas * sized, (powers - exponent) * sized)
    terms = [
        [*cores[:-1], cores[-1] * share] for (cores, _), share in zip(scaled, shares, strict=True)
    ]
    if len(terms[0]) == 1:
        return TensorTrain(sweeps.rescaled(contract.add(terms), exponent)).round(tol, max_rank)
    ranks = np.sum([train.ranks for train in trains], axis=0)
    return _round(_Sum, terms, exponent, ranks, tol, max_rank, random)


def round_product(
    first: TensorTrain,
    second: TensorTrain,
    *,
    tol: float = DEFAULT_TOL,
    max_rank: int | None = None,
    seed: int = 0,
) -> TensorTrain:
    """The rounded elementwise product, without the cores of squared rank.

    The reported error is an estimate, and the tolerance holds with high probability.
    """
    checks.check_accuracy(tol, max_rank)
    terms, powers = zip(*_balanced([first, second]), strict=True)
    ranks = np.multiply(first.ranks, second.ranks)
    return _round(_Product, terms, sum(powers), ranks, tol, max_rank, checks.generator(seed))


def _balanced(trains: Sequence[TensorTrain]) -> list[tuple[list[np.ndarray], int]]:
    for train in trains:
        check_train(train, "each term", getattr(trains[0], "shape", None))
    return [sweeps.balanced(train.numpy_cores()) for train in trains]


@single_threaded
def _round(
    kind: Any,
    terms: Sequence[list[np.ndarray]],
    exponent: int,
    ranks: np.ndarray,
    tol: float,
    max_rank: int | None,
    random: np.random.Generator,
) -> TensorTrain:
    """Rounds 2^exponent times the sum or product of the terms."""
    forwards, backwards = kind(terms), kind([sweeps.mirrored(cores) for cores in terms])
    shape = [core.shape[1] for core in terms[0]]
    tests = _sketches(backwards, shape, _TEST_COLUMNS, random)
    widest = max(ranks[1:-1], default=1)
    limit = min(widest, 2 * max_rank + _OVERSAMPLING) if max_rank else widest
    first = max(len(core) for cores in terms for core in cores) + _OVERSAMPLING
    for doubling in itertools.count():
        width = min(first << doubling, limit)
        sketches = _sketches(backwards, shape, width, random)
        train, outside = _project(forwards, shape, sketches, tests)
        if outside <= max(_SKETCH_SHARE * tol, _ROUND_OFF) or width == limit:
            break
    rounded = train.round(0.6 * tol if outside > 0.01 * tol else 0.99 * tol, max_rank)
    assert rounded.report is not None
    error = math.hypot(rounded.report.error, outside)
    capped = max(rounded.ranks) == max_rank
    cores = sweeps.rescaled(list(rounded.cores), exponent)
    return TensorTrain(cores, Report.of_truncation(error, tol if capped else math.inf))


def _sketches(
    backwards: _Unformed, shape: list[int], width: int, random: np.random.Generator
) -> list[tuple[np.ndarray, int]]:
    """For each bond, all to its right times a random near-isometry: a matrix and a power of 2."""
    sketches, sketch, exponent = [], np.ones((1, 1)), 0
    for mode in range(len(shape) - 1):
        unfolded = backwards.absorb(mode, sketch)
        sketch = unfolded.reshape(-1, unfolded.shape[2])
        if len(sketch) > width:
            sketch = random.standard_normal((width, len(sketch))) @ sketch / math.sqrt(width)
        sketch, power = normalised(sketch)
        exponent += power
        sketches.append((sketch.T, exponent))
    return sketches[::-1]


def _project(
    forwards: _Unformed,
    shape: list[int],
    sketches: list[tuple[np.ndarray, int]],
    tests: list[tuple[np.ndarray, int]],
) -> tuple[TensorTrain, float]:
    """The tensor within the sketches' ranges, and an estimate of the relative error."""
    cores, carry, exponent, outside = [], np.ones((1, 1)), 0, []
    for mode, ((sketch, _), (test, test_exponent)) in enumerate(zip(sketches, tests, strict=True)):
        unfolded = forwards.absorb(mode, carry).reshape(-1, len(sketch))
        basis = qr(unfolded @ sketch if sketch.shape[1] < len(sketch) else unfolded)[0]
        cores.append(basis.reshape(len(carry), shape[mode], -1))
        carry = basis.T @ unfolded
        missed, power = normalised(unfolded @ test - basis @ (carry @ test))
        outside.append((float(np.linalg.norm(missed)), exponent + test_exponent + power))
        carry, power = normalised(carry)
        exponent += power
    last, power = normalised(forwards.absorb(len(shape) - 1, carry))
    exponent += power
    size = float(np.linalg.norm(last)) or 1.0
    error = math.hypot(*(sweeps.times_power_of_two(m / size, e - exponent) for m, e in outside))
    return TensorTrain(sweeps.rescaled([*cores, last], exponent)), error
