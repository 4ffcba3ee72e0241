"""Quantised trains: a mode of size 2 for each bit of each index.

Bits run from the most significant to the least. Plain order gives all the bits of one axis and then
those of the next. Interleaved order gives the first bit of every axis, then the second, and so on.
"""

import functools
import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, get_args

import numpy as np

from ttsphere.errors import InputError
from ttsphere.tt import checks, sweeps
from ttsphere.tt.decompose import from_dense
from ttsphere.tt.operators import TTOperator
from ttsphere.tt.stencils import checked_spacing, offset_weights
from ttsphere.tt.train import DEFAULT_TOL, TensorTrain, check_train, rounded_after

__all__ = ["difference", "fold", "from_bits", "shift", "stencil", "to_bits", "unfold"]

Boundary = Literal["periodic", "dirichlet"]
_DIFFERENCES = {
    "forward": ({0: -1.0, 1: 1.0}, 1),
    "backward": ({-1: -1.0, 0: 1.0}, 1),
    "centred": ({-1: -0.5, 1: 0.5}, 1),
    "second": ({-1: 1.0, 0: -2.0, 1: 1.0}, 2),
}


def _layout(shape: Iterable[int], interleaved: bool) -> list[tuple[int, int]]:
    """For each core, its axis and the power of two of its bit."""
    shape = checks.check_shape(shape)
    if not (isinstance(interleaved, int | np.bool_) and interleaved in (False, True)):
        raise InputError(f"interleaved must be True or False, not {checks.described(interleaved)}")
    if any(size & (size - 1) for size in shape) or max(shape) == 1:
        raise InputError(f"QTT needs sizes that are powers of two, not {shape}: pad or resample")
    counts = [size.bit_length() - 1 for size in shape]
    bits = [(axis, power) for axis, count in enumerate(counts) for power in reversed(range(count))]
    return sorted(bits, key=lambda bit: counts[bit[0]] - bit[1]) if interleaved else bits


def _plain_places(shape: tuple[int, ...], interleaved: bool) -> list[int]:
    plain = _layout(shape, False)
    return [plain.index(bit) for bit in _layout(shape, interleaved)]


def fold(
    field: Any, tol: float = DEFAULT_TOL, max_rank: int | None = None, *, interleaved: bool = False
) -> TensorTrain:
    """The quantised train of an array, or of a train, which is then never made dense."""
    if not isinstance(field, TensorTrain):
        array = checks.finite_array(field, "the array")
        places = _plain_places(array.shape, interleaved)
        return from_dense(array.reshape([2] * len(places)).transpose(places), tol, max_rank)
    checks.check_accuracy(tol, max_rank)
    places = _plain_places(field.shape, interleaved)
    # Splits and swaps each spend a twentieth of the tolerance, and the last rounding the rest.
    train = field[tuple(0 if size == 1 else slice(None) for size in field.shape)]
    spent = 0.0
    for mode in reversed(range(train.ndim)):
        train, error = _split(train, mode, max(0.05 * tol / field.ndim, 1e-15))
        spent += error
    cores, error = sweeps.permuted(train.numpy_cores(), places, 0.05 * tol)
    return rounded_after(TensorTrain(cores), spent + error, tol, max_rank)


def _split(train: TensorTrain, at: int, tol: float) -> tuple[TensorTrain, float]:
    """Splits one core into its bits. Also returns the relative error."""
    cores = list(train.orthogonalise(at).cores)
    left, size, right = cores[at].shape
    sizes = [2] * (size.bit_length() - 1)
    sizes[0] *= left
    sizes[-1] *= right
    split = from_dense(cores[at].reshape(sizes), tol)
    assert split.report is not None
    ranks = [left, *split.ranks[1:-1]]
    cores[at : at + 1] = (c.reshape(r, 2, -1) for c, r in zip(split.cores, ranks, strict=True))
    return TensorTrain(cores), split.report.error


def unfold(train: TensorTrain, shape: Iterable[int], *, interleaved: bool = False) -> Any:
    """The dense array of this shape that `fold` was given."""
    shape = checks.check_shape(shape)
    places = _plain_places(shape, interleaved)
    check_train(train, "train", (2,) * len(places))
    return train.to_dense().transpose(np.argsort(places)).reshape(shape)


def to_bits(indices: Any, shape: Iterable[int], *, interleaved: bool = False) -> np.ndarray:
    """From (..., d) indices of the grid to indices of its quantised train."""
    shape = checks.check_shape(shape)
    axes, powers = np.transpose(_layout(shape, interleaved))
    return checks.index_array(indices, shape, "indices")[..., axes] >> powers & 1


def from_bits(bits: Any, shape: Iterable[int], *, interleaved: bool = False) -> np.ndarray:
    """From indices of a quantised train to (..., d) indices of its grid, as `tt.cross` needs."""
    shape = checks.check_shape(shape)
    axes, powers = np.transpose(_layout(shape, interleaved))
    if max(shape) > 2**63:
        raise InputError("an axis of more than 2^63 points has indices that fit no integer")
    values = (axes[:, None] == np.arange(len(shape))) << powers[:, None]
    return checks.index_array(bits, (2,) * len(axes), "bits") @ values


def shift(
    shape: Iterable[int],
    axis: int = 0,
    offset: int = 1,
    *,
    boundary: Boundary = "periodic",
    interleaved: bool = False,
) -> TTOperator:
    """The operator y[i] = x[i + offset] along one axis. It is binary addition, so has rank 2."""
    shape = checks.check_shape(shape)
    axis = checks.one_axis(axis, len(shape))
    checks.check_choice(boundary, get_args(Boundary), "a QTT boundary")
    overflow, added = divmod(checks.integer(offset, "offset"), shape[axis])
    # The bond is the carry. Without wrapping, the last one must undo the offset's own overflow.
    last_carries = [boundary == "periodic" or carry + overflow == 0 for carry in (0, 1)]
    cores = []
    for bit_axis, power in _layout(shape, interleaved):
        core = np.zeros((2, 2, 2, 2))
        for bit, carry in np.ndindex(2, 2):
            if bit_axis == axis:
                total = bit + carry + (added >> power & 1)
                core[total // 2, bit, (total - bit) % 2, carry] = 1
            else:
                core[carry, bit, 0, carry] = 1
        cores.append(core)
    cores[0] = np.tensordot(np.array([last_carries], float), cores[0], 1)
    cores[-1] = cores[-1][..., :1]
    return TTOperator(cores, [(0, 1)] * len(cores))


def stencil(
    weights: Mapping[int, float] | Sequence[float],
    shape: Iterable[int],
    axis: int = 0,
    *,
    boundary: Boundary = "periodic",
    interleaved: bool = False,
) -> TTOperator:
    """The operator y[i] = sum of weights[k] * x[i + k] along one axis.

    It is left unrounded, with rank 2 for each weight, so that its entries are exact.
    """
    shape = checks.check_shape(shape)
    terms = (
        checks.finite_number(weight, "a weight")
        * shift(shape, axis, offset, boundary=boundary, interleaved=interleaved)
        for offset, weight in offset_weights(weights).items()
    )
    return functools.reduce(operator.add, terms)


def difference(
    shape: Iterable[int],
    axis: int = 0,
    kind: Literal["forward", "backward", "centred", "second"] = "centred",
    *,
    spacing: float = 1.0,
    boundary: Boundary = "periodic",
    interleaved: bool = False,
) -> TTOperator:
    """A first difference along one axis, or the centred second difference."""
    checks.check_choice(kind, _DIFFERENCES, "kind")
    spacing = checked_spacing(spacing)
    weights, order = _DIFFERENCES[kind]
    return (
        stencil(weights, shape, axis, boundary=boundary, interleaved=interleaved) / spacing**order
    )
