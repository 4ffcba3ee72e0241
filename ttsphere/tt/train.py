"""The tensor train itself."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from ttsphere.errors import InputError
from ttsphere.tt import checks, contract, sweeps
from ttsphere.tt.checks import Array

# The default tolerance of decomposition and rounding: little more than round-off.
DEFAULT_TOL = 1e-12


@dataclass(frozen=True)
class Report:
    """How well a train approximates what it was made from."""

    error: float  # relative, in the Frobenius norm; an estimate after cross or randomised rounding
    converged: bool  # whether the tolerance was met
    reason: str  # what stopped it: "tolerance", "max_rank", "budget" or "stalled"
    evaluations: int = 0  # values that cross approximation asked for

    @classmethod
    def of_truncation(cls, error: float, tol: float) -> "Report":
        met = bool(error <= tol * (1 + 1e-12))
        return cls(error, met, "tolerance" if met else "max_rank")


@jax.tree_util.register_pytree_node_class
class TensorTrain:
    """A tensor whose entry [i, j, ...] is the matrix product cores[0][:, i] @ cores[1][:, j] @ ...

    Cores are float64, shaped (left rank, size, right rank), and are the leaves of this pytree.
    Arithmetic is exact, so ranks grow until `round` is called. `report` is set on the result of an
    approximation, and is None otherwise.
    """

    __slots__ = ("cores", "report")
    __array_ufunc__ = None  # so that a NumPy scalar on the left defers to this class
    __iter__ = None  # indexing alone would make Python iterate

    def __init__(self, cores: Iterable[Array], report: Report | None = None) -> None:
        self.cores = tuple(checks.real_array(core, "a core") for core in cores)
        self.report = report
        shapes = [core.shape for core in self.cores]
        if not shapes or any(len(shape) != 3 or 0 in shape for shape in shapes):
            raise InputError(
                f"cores must be shaped (left rank, size, right rank), none empty, not {shapes}; "
                "to decompose an array, use tt.from_dense"
            )
        if [1, *(shape[2] for shape in shapes)] != [*(shape[0] for shape in shapes), 1]:
            raise InputError(f"neighbouring ranks must agree and the outer two be 1, not {shapes}")

    def tree_flatten(self) -> tuple[tuple[Array, ...], None]:
        return self.cores, None

    @classmethod
    def tree_unflatten(cls, _: None, cores: Iterable[Any]) -> "TensorTrain":
        train = object.__new__(cls)  # JAX passes placeholders and batches, which are not cores
        train.cores, train.report = tuple(cores), None
        return train

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(core.shape[-2] for core in self.cores)

    @property
    def ranks(self) -> tuple[int, ...]:
        return (1, *(core.shape[-1] for core in self.cores))

    @property
    def ndim(self) -> int:
        return len(self.cores)

    @property
    def stored(self) -> int:
        """How many numbers the cores hold."""
        return sum(core.size for core in self.cores)

    def __repr__(self) -> str:
        if not all(hasattr(core, "shape") for core in self.cores):
            return f"TensorTrain({self.cores})"
        return f"TensorTrain(shape={self.shape}, ranks={self.ranks})"

    def __add__(self, other: "TensorTrain | Array") -> "TensorTrain":
        if not isinstance(other, TensorTrain):
            other = full(self.shape, other)
        checks.check_same_shape(self.shape, other.shape)
        return TensorTrain(contract.add([self.cores, other.cores]))

    def __mul__(self, other: "TensorTrain | Array") -> "TensorTrain":
        if isinstance(other, TensorTrain):
            checks.check_same_shape(self.shape, other.shape)
            return TensorTrain(contract.multiply(self.cores, other.cores))
        _, (last, factor) = checks.on_one_backend([self.cores[-1], _scalar(other)])
        return TensorTrain([*self.cores[:-1], last * factor])

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> "TensorTrain":
        return self * -1.0

    def __sub__(self, other: "TensorTrain | Array") -> "TensorTrain":
        return self + -other

    def __rsub__(self, other: Array) -> "TensorTrain":
        return -self + other

    def __truediv__(self, other: Array) -> "TensorTrain":
        _, (last, divisor) = checks.on_one_backend([self.cores[-1], _scalar(other)])
        return TensorTrain([*self.cores[:-1], last / divisor])

    def __getitem__(self, key: Any) -> Any:
        """An integer drops its mode. A slice or a list keeps it; each list acts on its own mode."""
        keys = list(key) if isinstance(key, tuple) else [key]
        gap = next((place for place, one in enumerate(keys) if one is Ellipsis), len(keys))
        before, after = keys[:gap], keys[gap + 1 :]
        if len(before + after) > self.ndim or any(
            k is None or k is Ellipsis for k in keys[:gap] + after
        ):
            raise IndexError(f"give at most one index for each of the {self.ndim} modes")
        keys = before + [slice(None)] * (self.ndim - len(before + after)) + after
        _, cores = checks.on_one_backend(self.cores)
        return _merge([_pick(core, one) for core, one in zip(cores, keys, strict=True)])

    def evaluate(self, indices: Any) -> Array:
        """The entries at (..., d) integer indices, shaped (...)."""
        indices = checks.index_array(indices, self.shape, "indices")
        values = contract.partial_products(self.cores, indices.reshape(-1, self.ndim))
        return values.reshape(indices.shape[:-1])

    def to_dense(self) -> Array:
        checks.check_dense_size(math.prod(self.shape))
        return contract.dense(self.cores)

    def inner(self, other: "TensorTrain") -> Array:
        checks.check_same_shape(self.shape, other.shape)
        return contract.inner(self.cores, other.cores)

    def sum(self, weights: Sequence[Array | None] | None = None) -> Any:
        """The sum of all entries, or the sum weighted by a vector for each mode.

        A mode whose weight is None is not summed, and the result is then a train.
        """
        if weights is None:
            weights = [np.ones(size) for size in self.shape]
        if len(weights) != self.ndim:
            raise InputError(f"give a vector or None for each of the {self.ndim} modes")
        pieces = []
        for core, weight in zip(self.cores, weights, strict=True):
            if weight is not None:
                _, (core, weight) = checks.on_one_backend(
                    [core, checks.real_array(weight, "a weight")]
                )
                checks.check_same_shape(weight.shape, core.shape[1:2])
            pieces.append(core if weight is None else weight @ core)
        return _merge(pieces)

    def norm(self) -> Array:
        """The Frobenius norm, accurate even for the difference of two nearly equal trains."""
        xp, cores = checks.on_one_backend(self.cores)
        if xp is not np:
            return contract.traced_norm(cores)
        return np.float64(sweeps.times_power_of_two(*sweeps.scaled_norm(self.numpy_cores())))

    def orthogonalise(self, centre: int = -1) -> "TensorTrain":
        """The same tensor, left-orthogonal before this core and right-orthogonal after it."""
        if not -self.ndim <= centre < self.ndim:
            raise InputError(f"centre must be one of the {self.ndim} cores, not {centre}")
        centre %= self.ndim
        cores = sweeps.mirrored(sweeps.left_orthogonalise(self.numpy_cores(), centre))
        return TensorTrain(
            sweeps.mirrored(sweeps.left_orthogonalise(cores, self.ndim - 1 - centre))
        )

    def round(
        self, tol: float = DEFAULT_TOL, max_rank: int | None = None, *, atol: float = 0.0
    ) -> "TensorTrain":
        """A train of lower rank within max(tol * norm, atol) of this one, in the Frobenius norm.

        `max_rank` overrides the tolerance. The result's `report` gives the error actually made.
        """
        checks.check_accuracy(tol, max_rank, atol)
        cores, error, allowed = sweeps.truncate(
            self.numpy_cores(), float(tol), max_rank, float(atol)
        )
        return TensorTrain(cores, Report.of_truncation(error, allowed))

    def numpy_cores(self) -> list[np.ndarray]:
        """The cores on the host, checked to be finite."""
        return [checks.finite_array(core, "the train") for core in self.cores]


def outer(vectors: Iterable[Array]) -> TensorTrain:
    """The rank-one train whose entry [i, j, ...] is vectors[0][i] * vectors[1][j] * ..."""
    arrays = [checks.real_array(vector, "a vector") for vector in vectors]
    if any(array.ndim != 1 for array in arrays):
        raise InputError("outer takes a list of one-dimensional arrays, one for each mode")
    return TensorTrain(array[None, :, None] for array in arrays)


def full(shape: Iterable[int], value: Array) -> TensorTrain:
    """The train with this value everywhere."""
    return outer(np.ones(size) for size in checks.check_shape(shape)) * value


def _scalar(value: Any) -> Array:
    if isinstance(value, TensorTrain):
        raise InputError("a train cannot divide exactly: use tt.elementwise(np.divide, x, y)")
    if checks.is_traced(value) and jax.config.read("jax_enable_x64"):
        value = value.astype(np.float64)
    value = checks.real_array(value, "a scalar")
    if value.ndim:
        raise InputError("a train combines with a scalar or a train: use tt.from_dense on an array")
    return value


def _pick(core: Array, key: Any) -> Array:
    if checks.is_traced(key):
        return checks.real_array(jax.numpy.asarray(core)[:, key], "a core")
    picked = np.arange(core.shape[1])[key]  # JAX itself would clip an index that is out of range
    if picked.ndim > 1 or picked.size == 0:
        raise IndexError("each index must be an integer, or a slice or flat list that is not empty")
    return core[:, key if isinstance(key, slice) else picked]


def _merge(pieces: Sequence[Array]) -> "TensorTrain | Array":
    """Multiplies each matrix into a neighbouring core. With no core left, it gives a scalar."""
    xp, pieces = checks.on_one_backend(pieces)
    cores, carry = [], None
    for piece in pieces:
        carry = piece if carry is None else xp.tensordot(carry, piece, 1)
        if carry.ndim == 3:
            cores.append(carry)
            carry = None
    if carry is None:
        return TensorTrain(cores)
    return TensorTrain([*cores[:-1], cores[-1] @ carry]) if cores else carry[0, 0]
