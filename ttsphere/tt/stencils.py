"""Operators from one-dimensional stencils."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, get_args

import numpy as np

from ttsphere.errors import InputError
from ttsphere.tt import checks
from ttsphere.tt.operators import TTOperator

# Beyond the ends lie the other end, zeros, or the mirror image about the end cell's outer edge.
Boundary = Literal["periodic", "dirichlet", "neumann"]


def check_boundary(boundary: str) -> None:
    checks.check_choice(boundary, get_args(Boundary), "boundary")


def checked_spacing(spacing: Any) -> float:
    if not 1e-100 <= (step := checks.as_float(spacing)) <= 1e100:  # so that its square is in range
        raise InputError(
            f"spacing must be positive, from 1e-100 to 1e100, not {checks.described(spacing)}"
        )
    return step


def offset_weights(weights: Mapping[int, Any] | Sequence[Any]) -> dict[int, Any]:
    if not isinstance(weights, Mapping):
        weights = checks.listed(weights, "weights, unless a dict,")
        if len(weights) % 2 == 0:
            raise InputError("a list of weights is centred, so needs an odd length: use a dict")
        weights = dict(enumerate(weights, -(len(weights) // 2)))
    if not weights or not all(isinstance(offset, int | np.integer) for offset in weights):
        raise InputError("give weights under whole-number offsets, as in {-1: 1, 0: -2, 1: 1}")
    return {int(offset): weight for offset, weight in weights.items()}


def stencil(
    weights: Mapping[int, Any] | Sequence[Any], size: int, boundary: Boundary = "periodic"
) -> TTOperator:
    """The one-mode operator y[i] = sum of weights[k] * x[i + k].

    `weights` is a dict by offset, or a centred list. Each is a number, or a vector over i.
    """
    (size,) = checks.storable_shape([checks.positive_integer(size, "size")])
    check_boundary(boundary)
    rows = np.arange(size)
    diagonals: dict[int, np.ndarray] = {}
    for offset, weight in offset_weights(weights).items():
        weight = checks.finite_array(weight, "a weight")
        if weight.shape not in ((), (size,)):
            raise InputError(f"a weight must be a number or {size} numbers, not {weight.shape}")
        # An offset that does the same, and cannot overflow.
        near = max(-size, min(offset, size)) if boundary == "dirichlet" else offset % (2 * size)
        source = rows + near
        if boundary == "dirichlet":
            weight = weight * ((source >= 0) & (source < size))
        elif boundary == "neumann":
            source = np.minimum(source % (2 * size), -(source + 1) % (2 * size))
        reach = (source - rows) % size
        for one in np.unique(reach).tolist():
            diagonals.setdefault(one, np.zeros(size))
            diagonals[one] += weight * (reach == one)
    return TTOperator([np.stack(list(diagonals.values()), 1)[None, :, :, None]], [list(diagonals)])


def from_matrix(matrix: Any) -> TTOperator:
    """The one-mode operator with this square matrix. Only its nonzero diagonals are stored."""
    matrix = checks.finite_array(matrix, "the matrix")
    if matrix.ndim != 2 or not 0 < len(matrix) == matrix.shape[1]:
        raise InputError(f"the matrix must be square, not {matrix.shape}")
    rows, columns = np.nonzero(matrix)
    offsets = np.unique((columns - rows) % len(matrix)) if len(rows) else np.zeros(1, int)
    row = np.arange(len(matrix))[:, None]
    return TTOperator([matrix[row, (row + offsets) % len(matrix)][None, :, :, None]], [offsets])


def grid_axes(shape: tuple[int, ...], spacing: Any, boundary: Any) -> list[tuple[int, float, Any]]:
    """The size, spacing and boundary of each mode."""
    spacings = checks.one_or_each(spacing, len(shape), "spacing", "modes")
    boundaries = checks.one_or_each(boundary, len(shape), "boundary", "modes")
    for kind in boundaries:
        check_boundary(kind)
    return list(zip(shape, map(checked_spacing, spacings), boundaries, strict=True))


def laplacian(
    shape: Iterable[int],
    spacing: float | Sequence[float] = 1.0,
    boundary: Boundary | Sequence[Boundary] = "periodic",
) -> TTOperator:
    """The second-order Laplacian, which has rank 2 in any number of dimensions."""
    cores, offsets = [], []
    for size, step, kind in grid_axes(checks.storable_shape(shape), spacing, boundary):
        second = stencil([1, -2, 1], size, kind) / step**2
        # The bond says whether the derivative has been taken yet.
        core = np.zeros((2, size, len(second.offsets[0]), 2))
        core[:, :, second.offsets[0].index(0)] = np.eye(2)[:, None]
        core[0, :, :, 1] = second.cores[0][0, :, :, 0]
        cores.append(core)
        offsets.append(second.offsets[0])
    cores[0] = cores[0][:1]
    cores[-1] = cores[-1][..., 1:]
    return TTOperator(cores, offsets)
