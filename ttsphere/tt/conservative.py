"""Rounding that keeps weighted sums, such as mass, exactly."""

from collections.abc import Sequence

import numpy as np

from ttsphere.errors import InputError
from ttsphere.tt import checks, contract, sweeps
from ttsphere.tt.train import DEFAULT_TOL, Report, TensorTrain, check_train


def round_conservative(
    train: TensorTrain,
    weights: TensorTrain | Sequence[TensorTrain],
    tol: float = DEFAULT_TOL,
    max_rank: int | None = None,
) -> TensorTrain:
    """Rounds, keeping train.inner(w) to round-off for each train w in `weights`.

    It first makes the smallest change to one core that restores the sums, which adds no rank. If
    that would break the tolerance, it adds a combination of the weights themselves: an orthogonal
    projection, which can only lower the error, but adds their ranks.
    """
    check_train(train, "train")
    weights = [weights] if isinstance(weights, TensorTrain) else checks.listed(weights, "weights")
    if not all(isinstance(weight, TensorTrain) for weight in weights):
        raise InputError("each weight must be a train: make one from vectors with tt.outer")
    for weight in weights:
        checks.check_same_shape(train.shape, weight.shape)
    # In this gauge, no partial sum against a weight is larger than that part of the train.
    weights = [_in_range(weight)[0].orthogonalise() for weight in weights]
    weights = [weight / size for weight in weights if (size := weight.norm()) > 0]
    train, exponent = _in_range(train)
    rounded = _keeping_sums(train, weights, tol, max_rank)
    return TensorTrain(sweeps.rescaled(list(rounded.cores), exponent), rounded.report)


def _in_range(train: TensorTrain) -> tuple[TensorTrain, int]:
    """The train over a power of two that keeps its norm and sums in range, and that power."""
    cores, exponent = sweeps.balanced(train.numpy_cores())
    power = sweeps.scaled_norm(cores)[1]
    return TensorTrain(sweeps.rescaled(cores, -power)), exponent + power


def _keeping_sums(
    train: TensorTrain, weights: Sequence[TensorTrain], tol: float, max_rank: int | None
) -> TensorTrain:
    rounded, size = train.round(tol, max_rank), train.norm()
    if not weights or size == 0:
        return rounded
    sums = np.array([train.inner(weight) for weight in weights])

    def judged(candidate: TensorTrain) -> list[TensorTrain]:
        if np.abs(_defects(candidate, weights, sums)).max() > 1e-14 * size:
            return []
        error = float((candidate - train).norm() / size)
        return [TensorTrain(candidate.cores, Report.of_truncation(error, tol + 1e-14))]

    found = judged(_adjust_core(rounded, weights, sums))
    if not (found and found[0].report and found[0].report.converged):
        added = max(np.sum([weight.ranks[1:-1] for weight in weights], axis=0), default=0)
        if max_rank is None or max_rank > added:
            base = rounded if max_rank is None else train.round(tol, int(max_rank - added))
            found += judged(_add_weights(base, weights, sums))
    if not found:
        raise InputError(
            "these sums cannot be kept: raise max_rank above the sum of the weights' ranks, "
            "or drop weights that nearly repeat others"
        )
    return min(found, key=lambda one: one.report.error if one.report else np.inf)


def _defects(train: TensorTrain, weights: Sequence[TensorTrain], sums: np.ndarray) -> np.ndarray:
    return sums - np.array([train.inner(weight) for weight in weights])


def _adjust_core(
    train: TensorTrain, weights: Sequence[TensorTrain], sums: np.ndarray
) -> TensorTrain:
    """Changes the largest core, in the gauge where its norm is the tensor's."""
    centre = int(np.argmax([core.size for core in train.cores]))
    cores = list(train.orthogonalise(centre).cores)
    gradients = []
    for weight in weights:
        left = contract.overlap(cores[:centre], weight.cores[:centre])
        right = contract.overlap(*(sweeps.mirrored(c[centre + 1 :]) for c in (cores, weight.cores)))
        gradients.append((contract.absorb(left, weight.cores[centre]) @ right.T).ravel())
    change = np.linalg.lstsq(
        np.array(gradients), _defects(TensorTrain(cores), weights, sums), 1e-13
    )
    cores[centre] = cores[centre] + change[0].reshape(cores[centre].shape)
    return TensorTrain(cores)


def _add_weights(
    train: TensorTrain, weights: Sequence[TensorTrain], sums: np.ndarray
) -> TensorTrain:
    gram = np.array([[a.inner(b) for a in weights] for b in weights])
    amounts, result = np.zeros(len(weights)), train
    for _ in range(3):  # refinement wins back the digits that the Gram matrix loses
        amounts += np.linalg.lstsq(gram, _defects(result, weights, sums), 1e-14)[0]
        terms = (weight * amount for weight, amount in zip(weights, amounts, strict=True))
        result = sum(terms, train)
    return result
