"""Choosing the rows of a tall matrix from which the others are best interpolated."""

from typing import Any

import numpy as np

from ttsphere.errors import InputError
from ttsphere.tt import checks
from ttsphere.tt.factorise import lapack, normalised, single_threaded


@single_threaded
def maxvol(matrix: Any, bound: float = 1.05) -> tuple[np.ndarray, np.ndarray]:
    """Rows of an (n, r) matrix whose square submatrix has nearly the largest volume.

    Returns the r row numbers and the (n, r) coefficients C such that matrix = C @ matrix[rows].
    No coefficient exceeds `bound` in size.
    """
    matrix = checks.finite_array(matrix, "the matrix")
    if matrix.ndim != 2 or not 0 < matrix.shape[1] <= matrix.shape[0]:
        raise InputError(f"maxvol needs a matrix at least as tall as wide, not {matrix.shape}")
    if not checks.as_float(bound) > 1:
        raise InputError(f"bound must be above 1, not {checks.described(bound)}")
    return dominant_rows(normalised(matrix)[0], float(bound))


def dominant_rows(matrix: np.ndarray, bound: float = 1.05) -> tuple[np.ndarray, np.ndarray]:
    """`maxvol` without its checks. It starts from LU's pivots, which also cope with low rank."""
    from scipy.linalg import blas

    count, rank = matrix.shape
    lower, swaps, _ = lapack().dgetrf(matrix)
    order = np.arange(count)
    for row, other in enumerate(swaps.tolist()):
        order[row], order[other] = order[other], order[row]
    square = lower[:rank].copy(order="F")
    weights = blas.dtrsm(1.0, square, lower, side=1, lower=1, diag=1, overwrite_b=True)
    weights[:rank] = np.eye(rank)
    chosen = np.arange(rank)
    while True:  # each swap multiplies the volume by more than the bound, so this ends
        column, row = divmod(blas.idamax(weights.reshape(-1, order="F")), count)
        pivot = weights[row, column]
        if not abs(pivot) > bound:
            break
        change = weights[row].copy()
        change[column] -= 1
        weights = blas.dger(-1 / pivot, weights[:, column].copy(), change, a=weights, overwrite_a=1)
        chosen[column] = row
    coefficients = np.empty((count, rank))
    coefficients[order] = weights
    return order[chosen], coefficients
