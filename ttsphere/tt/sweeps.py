"""Orthogonalisation and truncation: the sweeps along a list of NumPy cores."""

import math
from collections.abc import Sequence

import numpy as np

from ttsphere.errors import InputError
from ttsphere.tt.checks import check_core_size
from ttsphere.tt.contract import absorb
from ttsphere.tt.factorise import leading_basis, normalised, qr, single_threaded, triangular_factor

NumPyCores = Sequence[np.ndarray]


def mirrored(cores: NumPyCores) -> list[np.ndarray]:
    """The cores of the same tensor with its modes in the opposite order."""
    return [core.transpose(2, 1, 0) for core in reversed(cores)]


def times_power_of_two(value: float, exponent: int) -> float:
    with np.errstate(over="ignore"):
        return float(np.ldexp(value, exponent))


def rescaled(cores: list[np.ndarray], exponent: int) -> list[np.ndarray]:
    """Times 2^exponent: in the last core, or shared among all if one core could not hold it."""
    if abs(exponent) > 800:
        cores, held = balanced(cores)
        exponent += held
    each = exponent // len(cores) if abs(exponent) > 900 else 0
    powers = [each] * (len(cores) - 1) + [exponent - each * (len(cores) - 1)]
    if each and all(core.any() for core in cores):
        peaks = [math.frexp(np.abs(core).max())[1] for core in cores]
        if not all(-1074 < peak + power <= 1024 for peak, power in zip(peaks, powers, strict=True)):
            raise InputError("the result is outside the range of float64: scale the input")
    return [np.ldexp(c, power) if power else c for c, power in zip(cores, powers, strict=True)]


def balanced(cores: NumPyCores) -> tuple[list[np.ndarray], int]:
    """Cores whose products stay in range, and the power of two that they leave out. Exact."""
    scaled = [normalised(core) for core in cores]
    return [core for core, _ in scaled], sum(power for _, power in scaled)


def _without_excess(cores: NumPyCores) -> list[np.ndarray]:
    """Cuts each leading rank to the number of rows on its left, exactly, by products alone."""
    cores = list(cores)
    for mode in range(len(cores) - 1):
        left, size, right = cores[mode].shape
        if left * size >= right:
            break
        merged = absorb(cores[mode].reshape(-1, right), cores[mode + 1])
        cores[mode] = np.eye(left * size).reshape(left, size, -1)
        cores[mode + 1] = merged.reshape(left * size, -1, merged.shape[1])
    return cores


def right_factors(cores: NumPyCores) -> tuple[list[np.ndarray], list[int]]:
    """For each bond and end, F and e such that all to its right is 2^e F Q^T, Q orthonormal."""
    factors, exponents = [np.ones((1, 1))], [0]
    for core in reversed(cores):
        unfolded = (core.reshape(-1, core.shape[2]) @ factors[-1]).reshape(len(core), -1)
        wide = unfolded.shape[1] > len(core)
        factor, exponent = normalised(triangular_factor(unfolded.T).T if wide else unfolded)
        factors.append(factor)
        exponents.append(exponents[-1] + exponent)
    return factors[::-1], exponents[::-1]


@single_threaded
def scaled_norm(cores: NumPyCores) -> tuple[float, int]:
    """m and e such that the norm is m 2^e, which need not fit in a float."""
    cores, exponent = balanced(cores)
    factors, exponents = right_factors(cores)
    return abs(float(factors[0][0, 0])), exponent + exponents[0]


@single_threaded
def left_orthogonalise(cores: NumPyCores, centre: int) -> list[np.ndarray]:
    """Makes the cores before `centre` left-orthogonal."""
    done, carry, (moved, exponent) = [], np.ones((1, 1)), balanced(cores[: centre + 1])
    for core in moved[:centre]:
        basis, triangle = qr(absorb(carry, core))
        done.append(basis.reshape(len(carry), core.shape[1], -1))
        carry, power = normalised(triangle)
        exponent += power
    done.append(absorb(carry, moved[centre]).reshape(len(carry), cores[centre].shape[1], -1))
    return [*rescaled(done, exponent), *cores[centre + 1 :]]


def centred(cores: NumPyCores, centre: int) -> list[np.ndarray]:
    """Left-orthogonal before this core, and right-orthogonal after it."""
    cores = mirrored(left_orthogonalise(cores, centre))
    return mirrored(left_orthogonalise(cores, len(cores) - 1 - centre))


@single_threaded
def permuted(cores: NumPyCores, order: Sequence[int], tol: float) -> tuple[list[np.ndarray], float]:
    """The modes in this order, by swapping neighbours, and a bound on the relative error."""
    swaps = [
        at
        for target, mode in enumerate(order)
        for at in reversed(range(target, target + sum(later < mode for later in order[target:])))
    ]
    cores, exponent = balanced(cores)
    # Each mode is first cut to the vectors that its core spans, so two long ones never meet.
    spans = [qr(core.swapaxes(0, 1).reshape(core.shape[1], -1)) for core in cores]
    cores = [
        small.reshape(len(small), len(core), -1).swapaxes(0, 1)
        for (_, small), core in zip(spans, cores, strict=True)
    ]
    error, each = 0.0, max(tol / max(len(swaps), 1), 1e-15)
    for at in swaps:
        cores = centred(cores, at)
        (left, first, _), (_, second, right) = cores[at].shape, cores[at + 1].shape
        check_core_size(left * first * second * right, "this order of modes needs too high a rank")
        (a, b), power = balanced(cores[at : at + 2])
        block = np.tensordot(a, b, 1).swapaxes(1, 2).reshape(left * second, -1)
        basis, missed = leading_basis(block, each**2)
        rest = basis.T @ block
        cores[at : at + 2] = basis.reshape(left, second, -1), rest.reshape(-1, first, right)
        error, exponent = error + math.sqrt(missed), exponent + power
    whole = [spans[mode][0] @ core for mode, core in zip(order, cores, strict=True)]
    return rescaled(whole, exponent), error


class ErrorBudget:
    """Shares a relative tolerance among the bonds. What one does not spend, the rest may.

    The parts that successive bonds discard are orthogonal, so their squares add up exactly.
    """

    def __init__(self, tol: float, bonds: int, max_rank: int | None) -> None:
        self._allowed, self._bonds, self._max_rank = min(tol, 1.0) ** 2, bonds, max_rank
        self._spent = 0.0

    @property
    def error(self) -> float:
        return math.sqrt(self._spent)

    def basis(self, unfolded: np.ndarray) -> np.ndarray:
        share = max(self._allowed - self._spent, 0.0) / self._bonds
        basis, missed = leading_basis(unfolded, share, self._max_rank)
        self._spent += missed * (1 - self._spent)
        self._bonds -= 1
        return basis


@single_threaded
def truncate(
    cores: NumPyCores, tol: float, max_rank: int | None, atol: float = 0.0
) -> tuple[list[np.ndarray], float, float]:
    """Left-orthogonal cores of lower rank, their relative error, and the error that was allowed.

    This is Oseledets's rounding, but of the first sweep it keeps only the triangular factors. The
    second projects the original cores, so nothing is inverted and no Gram matrix is formed.
    """
    cores, exponent = balanced(cores)
    cores = _without_excess(cores)
    factors, exponents = right_factors(cores)
    size = abs(float(factors[0][0, 0]))
    if size == 0:
        return [np.zeros((1, core.shape[1], 1)) for core in cores], 0.0, tol
    if atol:
        tol = max(tol, times_power_of_two(atol / size, -exponent - exponents[0]))
    budget = ErrorBudget(tol, len(cores) - 1, max_rank)
    done, carry = [], np.ones((1, 1))
    for core, factor in zip(cores[:-1], factors[1:], strict=False):
        unfolded = absorb(carry, core)
        # Transposed twice, the product comes out in the column order that LAPACK wants.
        basis = budget.basis((factor.T @ unfolded.T).T)
        done.append(basis.reshape(len(carry), core.shape[1], -1))
        carry, power = normalised(basis.T @ unfolded)
        exponent += power
    done.append(absorb(carry, cores[-1]).reshape(len(carry), -1, 1))
    return rescaled(done, exponent), budget.error, tol
