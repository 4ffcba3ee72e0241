"""Poisson and Helmholtz solves by fast diagonalisation, on the cores.

A fast transform of each core diagonalises the Laplacian. What is left is division by
shift + a[i] + b[j] + ..., and 1/x is a short sum of exponentials, each of which is separable.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from ttsphere.errors import InputError
from ttsphere.tt import checks, sweeps
from ttsphere.tt.decompose import from_dense
from ttsphere.tt.randomised import round_sum
from ttsphere.tt.stencils import Boundary, grid_axes
from ttsphere.tt.train import TensorTrain, check_train, outer

# A negative shift needs this many of the longest waves, at most, to be held densely.
_MOST_LONG_WAVES = 2**22


def solve_poisson(
    source: TensorTrain,
    spacing: float | Sequence[float] = 1.0,
    boundary: Boundary | Sequence[Boundary] = "periodic",
    *,
    tol: float = 1e-10,
    max_rank: int | None = None,
) -> TensorTrain:
    """The u with tt.laplacian(shape, spacing, boundary) @ u = source, to a relative error `tol`.

    With no Dirichlet axis, the source must have zero mean, and u is the solution with zero mean.
    """
    check_train(source, "source")
    return solve_helmholtz(-source, 0.0, spacing, boundary, tol=tol, max_rank=max_rank)


def solve_helmholtz(
    source: TensorTrain,
    shift: float,
    spacing: float | Sequence[float] = 1.0,
    boundary: Boundary | Sequence[Boundary] = "periodic",
    *,
    tol: float = 1e-10,
    max_rank: int | None = None,
) -> TensorTrain:
    """The u with shift * u - laplacian @ u = source, to a relative error `tol`.

    A positive shift is an implicit step of diffusion or gravity waves; -k^2 is the wave equation.
    """
    checks.check_accuracy(tol, max_rank)
    check_train(source, "source")
    shift = checks.finite_number(shift, "shift")
    axes = grid_axes(source.shape, spacing, boundary)
    eigenvalues = [_eigenvalues(*axis) for axis in axes]
    kinds = [kind for _, _, kind in axes]
    scaled, exponent = sweeps.balanced(source.numpy_cores())
    spectrum = TensorTrain(map(_transform, scaled, kinds))
    # Outside this box of long waves, every divisor is positive and well away from zero.
    long = [values <= max(-2 * shift, 0.0) for values in eigenvalues]
    terms = [part * spectrum for part in _short_wave_inverse(eigenvalues, long, shift, tol)]
    if all(mask.any() for mask in long):
        terms.append(_long_wave_solution(spectrum, eigenvalues, long, shift, tol))
    solved = round_sum(terms, tol=0.9 * tol, max_rank=max_rank)
    cores = [_transform(core, kind, True) for core, kind in zip(solved.cores, kinds, strict=True)]
    return TensorTrain(sweeps.rescaled(cores, exponent), solved.report)


def _eigenvalues(size: int, spacing: float, boundary: str) -> np.ndarray:
    """Those of minus the second difference, in the order of `_transform`."""
    waves = np.arange(size)
    turns = {
        "periodic": np.minimum(waves, size - waves) / size,
        "dirichlet": (waves + 1) / (2 * size + 2),
        "neumann": waves / (2 * size),
    }[boundary]
    return (2 * np.sin(np.pi * turns) / spacing) ** 2


def _transform(core: np.ndarray, boundary: str, inverse: bool = False) -> np.ndarray:
    from scipy import fft

    if boundary == "dirichlet":
        return fft.dst(core, 1, axis=1, norm="ortho")
    if boundary == "neumann":
        return fft.dct(core, 3 if inverse else 2, axis=1, norm="ortho")
    waves = fft.fft(core, axis=1, norm="ortho")
    return waves.real - waves.imag  # Hartley's transform, which is real and its own inverse


def _short_wave_inverse(
    eigenvalues: list[np.ndarray], long: list[np.ndarray], shift: float, tol: float
) -> Iterator[TensorTrain]:
    """Rank-one trains that add up to 1 / divisor outside the box of long waves, and to 0 inside."""
    for axis, values in enumerate(eigenvalues):
        # The part where this is the first axis with a short wave.
        masks = [*long[:axis], ~long[axis], *(np.ones_like(mask) for mask in long[axis + 1 :])]
        if not all(mask.any() for mask in masks):
            continue
        parts = [*eigenvalues[:axis], values + shift, *eigenvalues[axis + 1 :]]
        least = sum(part[mask].min() for part, mask in zip(parts, masks, strict=True))
        most = sum(part[mask].max() for part, mask in zip(parts, masks, strict=True))
        for rate, weight in zip(*_exponential_sum(least, most, 0.05 * tol), strict=True):
            decays = zip(parts, masks, strict=True)
            yield weight * outer(np.exp(-rate * (part * mask)) * mask for part, mask in decays)


def _exponential_sum(least: float, most: float, tol: float) -> tuple[np.ndarray, np.ndarray]:
    """t and w such that the sum of w exp(-t x) is 1/x to relative `tol`, for least <= x <= most.

    It is the trapezoidal rule for the integral of exp(-t x), with t = exp(s - exp(-s)) / most.
    """
    digits = -math.log(min(max(tol, 1e-16), 1e-2))
    step = np.pi**2 / (digits + 6)
    s = np.arange(-math.log(digits) - step, math.log(most / least * digits) + 1, step)
    rates = np.exp(s - np.exp(-s)) / most
    return rates, step * rates * (1 + np.exp(-s))


def _long_wave_solution(
    spectrum: TensorTrain,
    eigenvalues: list[np.ndarray],
    long: list[np.ndarray],
    shift: float,
    tol: float,
) -> TensorTrain:
    if math.prod(int(mask.sum()) for mask in long) > _MOST_LONG_WAVES:
        raise InputError(
            f"a shift of {shift:g} leaves too many waves undamped for a low-rank solve"
        )
    box = spectrum[tuple(long)]
    divisors = np.array([shift])
    for values, mask in zip(eigenvalues, long, strict=True):
        divisors = np.add.outer(divisors, values[mask]).ravel()
    amplitudes = box.to_dense().ravel()
    resonant = np.abs(divisors) <= 1e-13 * abs(shift)
    if np.linalg.norm(amplitudes[resonant]) > max(tol, 1e-13) * spectrum.norm():
        raise InputError(
            "there is no solution, as the source drives a free wave: change the shift"
            if shift
            else "there is no solution unless the source has zero mean: subtract its mean"
        )
    solved = np.divide(amplitudes, divisors, out=np.zeros_like(divisors), where=~resonant)
    cores = []
    for small, mask in zip(from_dense(solved.reshape(box.shape), 1e-15).cores, long, strict=True):
        cores.append(np.zeros((len(small), len(mask), small.shape[2])))
        cores[-1][:, mask] = small
    return TensorTrain(cores)
