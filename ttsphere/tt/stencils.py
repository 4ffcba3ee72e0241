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
    if boundary not in get_args(Boundary):
        raise InputError(f"boundary must be one of {get_args(Boundary)}, not {boundary!r}")


def offset_weights(weights: Mapping[int, Any] | Sequence[Any]) -> dict[int, Any]:
    if not isinstance(weights, Mapping):
        if len(weights) % 2 == 0:
            raise InputError("a list of weights is centred, so needs an odd length: use a dict")
        weights = dict(enumerate(weights, -(len(weights) // 2)))
    if not weights or not all(isinstance(offset, int | np.integer) for offset in weights):
        raise InputError("give weights under whole-number offsets, as in {-1: 1, 0: -2, 1: 1}")
    return dict(weights)


def stencil(
    weights: Mapping[int, Any] | Sequence[Any], size: int, boundary: Boundary = "periodic"
) -> TTOperator:
    """The one-mode operator y[i] = sum of weights[k] * x[i + k].

    `weights` is a dict by offset, or a centred list. Each is a number, or a vector over i.
    """
    size = checks.positive_integer(size, "size")
    check_boundary(boundary)
    rows = np.arange(size)
    diagonals: dict[int, np.ndarray] = {}
    for offset, weight in offset_weights(weights).items():
        weight = checks.finite_array(weight, "a weight")
        if weight.shape not in ((), (size,)):
            raise InputError(f"a weight must be a number or {size} numbers, not {weight.shape}")
        source = rows + offset
        if boundary == "dirichlet":
            weight = weight * ((source >= 0) & (source < size))
        elif boundary == "neumann":
            source = np.minimum(source % (2 * size), -(source + 1) % (2 * size))
        reach = (source - rows) % size
        for one in np.unique(reach).tolist():
            diagonals.setdefault(one, np.zeros(size))
            diagonals[one] += weight * (reach == one)
    return TTOperator([np.stack(list(diagonals.values()), 1)[None, :, :, None]], [diagonals])


def from_matrix(matrix: Any) -> TTOperator:
    """The one-mode operator with this square matrix. Only its nonzero diagonals are stored."""
    matrix = checks.finite_array(matrix, "the matrix")
    if matrix.ndim != 2 or not 0 < len(matrix) == matrix.shape[1]:
        raise InputError(f"the matrix must be square, not {matrix.shape}")
    rows, columns = np.nonzero(matrix)
    offsets = np.unique((columns - rows) % len(matrix)) if len(rows) else np.zeros(1, int)
    row = np.arange(len(matrix))[:, None]
    return TTOperator([matrix[row, (row + offsets) % len(matrix)][None, :, :, None]], [offsets])


def per_mode(value: Any, order: int, what: str) -> list[Any]:
    """One value for all modes, or one for each."""
    values = [value] * order if np.ndim(value) == 0 else list(value)
    if len(values) != order:
        raise InputError(f"give one {what}, or one for each of the {order} modes")
    return values


def grid_axes(shape: tuple[int, ...], spacing: Any, boundary: Any) -> list[tuple[int, float, Any]]:
    """The size, spacing and boundary of each mode."""
    spacings, boundaries = (
        per_mode(spacing, len(shape), "spacing"),
        per_mode(boundary, len(shape), "boundary"),
    )
    if not all(0 < step < np.inf for step in spacings):
        raise InputError(f"spacing must be positive, not {spacing}")
    for kind in boundaries:
        check_boundary(kind)
    return list(zip(shape, map(float, spacings), boundaries, strict=True))


def laplacian(
    shape: Iterable[int],
    spacing: float | Sequence[float] = 1.0,
    boundary: Boundary | Sequence[Boundary] = "periodic",
) -> TTOperator:
    """The second-order Laplacian, which has rank 2 in any number of dimensions."""
    cores, offsets = [], []
    for size, step, kind in grid_axes(checks.check_shape(shape), spacing, boundary):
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
