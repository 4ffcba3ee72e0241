"""Matrix factorisations for the rank-adaptive functions, straight from LAPACK.

Trains give tall, thin matrices. LAPACK's usual QR (geqrf) works on those a column at a time, and
its recursive one (geqrt) with matrix products, several times as fast. Q is never formed.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import numpy as np

# Entries in one block of a very tall QR, so that the block stays in the second-level cache.
_BLOCK_ENTRIES = 2**16
# A matrix with both sides at least this long is first searched for a small range.
_SKETCH_FROM = 192

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


@functools.cache
def lapack() -> Any:
    from scipy.linalg import lapack

    return lapack


@functools.cache
def _thread_pools() -> list[Any]:
    from threadpoolctl import ThreadpoolController

    lapack()
    return ThreadpoolController().select(user_api="blas").lib_controllers


def single_threaded(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """NumPy and SciPy each bring a pool of BLAS threads, which spin and starve one another."""

    @functools.wraps(function)
    def limited(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        threaded = [(pool, count) for pool in _thread_pools() if (count := pool.num_threads) > 1]
        for pool, _ in threaded:
            pool.set_num_threads(1)
        try:
            return function(*args, **kwargs)
        finally:
            for pool, count in threaded:
                pool.set_num_threads(count)

    return limited


def normalised(array: np.ndarray) -> tuple[np.ndarray, int]:
    """The array over a power of two that keeps its squares in range, and that power. Exact."""
    exponent = math.frexp(max(array.max(), -array.min()))[1]
    return (np.ldexp(array, -exponent), exponent) if abs(exponent) > 64 else (array, 0)


@functools.lru_cache(maxsize=64)
def _upper(rows: int, columns: int) -> np.ndarray:
    return np.triu(np.ones((rows, columns), bool))


def _householder(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """R, and the two arrays that stand for Q."""
    rank = min(matrix.shape)
    reflectors, blocks, _ = lapack().dgeqrt(min(rank, 16 if rank > 32 else 8), matrix)
    return reflectors[:rank] * _upper(rank, matrix.shape[1]), reflectors[:, :rank], blocks


def _times_q(reflectors: np.ndarray, blocks: np.ndarray, small: np.ndarray) -> np.ndarray:
    padded = np.zeros((len(reflectors), small.shape[1]), order="F")
    padded[: len(small)] = small
    return lapack().dgemqrt(reflectors, blocks, padded, overwrite_c=True)[0]


def qr(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    triangle, reflectors, blocks = _householder(matrix)
    return _times_q(reflectors, blocks, np.eye(len(triangle))), triangle


def triangular_factor(matrix: np.ndarray) -> np.ndarray:
    """The R of a QR factorisation."""
    rows = max(_BLOCK_ENTRIES // matrix.shape[1], 8 * matrix.shape[1])
    if len(matrix) <= 2 * rows:
        return _householder(matrix)[0]
    parts = [_householder(matrix[start : start + rows])[0] for start in range(0, len(matrix), rows)]
    return triangular_factor(np.concatenate(parts))


def _left_singular(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    vectors, values, _, failed = lapack().dgesdd(matrix, full_matrices=False)
    if failed:  # divide and conquer fails to converge on rare matrices
        vectors, values, _, _ = lapack().dgesvd(matrix, full_matrices=False)
    return vectors, values


def leading_basis(
    matrix: np.ndarray, share: float, max_rank: int | None = None
) -> tuple[np.ndarray, float]:
    """The fewest left singular vectors that miss at most `share` of the squared Frobenius norm.

    Returns them, and the share that they do miss. There is always at least one.
    """
    rows, columns = matrix.shape
    if min(rows, columns) >= _SKETCH_FROM and (found := _small_range(matrix, share)):
        outer, inner, outside = found
        basis, missed = leading_basis(inner, share - outside, max_rank)
        return outer @ basis, missed * (1 - outside) + outside
    tall = rows > 1.5 * columns and matrix.size > 512
    if tall:
        matrix, reflectors, blocks = _householder(matrix)
    elif columns > 1.5 * rows and matrix.size > 512:
        matrix = triangular_factor(matrix.T).T
    vectors, values = _left_singular(matrix)
    rank, missed = 1, 0.0
    if values[0] > 0:
        tails = np.cumsum(np.square(values[::-1] / values[0]))
        rank = max(1, len(tails) - int(tails.searchsorted(share * tails[-1], "right")))
        rank = min(rank, max_rank or rank)
        missed = float(tails[-rank - 1] / tails[-1]) if rank < len(tails) else 0.0
    basis = vectors[:, :rank]
    return _times_q(reflectors, blocks, basis) if tall else basis, missed


def _small_range(matrix: np.ndarray, share: float) -> tuple[np.ndarray, np.ndarray, float] | None:
    """Q, Q^T matrix and the share left outside Q, if a thin Q leaves next to nothing outside.

    Q is found at random, but what it leaves is measured, so the error bound does not rest on luck.
    """
    total = float(np.linalg.norm(matrix)) ** 2
    target = max(1e-4 * share, min(0.1 * share, 1e-29)) * total
    random = np.random.default_rng(0)
    width, outside = 32, total
    while width <= min(matrix.shape) // 4 and target > 0:
        basis = qr(matrix @ random.standard_normal((matrix.shape[1], width)))[0]
        inner = basis.T @ matrix
        before, outside = outside, 0.0
        for start in range(0, len(matrix), 64):
            residual = basis[start : start + 64] @ inner
            residual -= matrix[start : start + 64]
            outside += float(np.vdot(residual, residual))
        if outside <= target:
            return basis, inner, outside / total
        if outside > 1e-3 * before:  # the spectrum falls too slowly
            break
        width *= 2
    return None
