"""What the library accepts, and whether NumPy or JAX does the arithmetic."""

import math
import operator
from collections.abc import Iterable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ttsphere.errors import InputError

Array = Any  # NumPy or JAX, traced or not
Cores = Sequence[Array]

# Nothing dense is formed beyond this many entries, which take 16 GiB.
DENSE_LIMIT = 2**31


def is_traced(*arrays: Array) -> bool:
    return any(isinstance(array, jax.core.Tracer) for array in arrays)


def real_array(values: Any, what: str) -> Array:
    """The values in float64. A JAX array that is float64 already stays on its device."""
    if isinstance(values, jax.Array) and values.dtype == np.float64:
        return values
    if is_traced(values):
        raise InputError(
            f"JAX traced {what} as {values.dtype}, not float64: put `with jax.enable_x64(True):` "
            "round the outermost jit, grad or vmap"
        )
    if np.ma.is_masked(values):
        raise InputError(f"{what} has masked values: fill them first")
    array = np.asarray(values)
    if array.dtype.kind not in "biuf":
        raise InputError(f"{what} must hold real numbers, not {array.dtype}")
    return array.astype(np.float64, copy=False)


def finite_array(values: Any, what: str) -> np.ndarray:
    """The values in NumPy, for the functions whose result has a shape that depends on them."""
    if is_traced(values):
        raise InputError(
            "ranks that depend on values cannot be traced by jit, grad or vmap: "
            "call this outside, or use tt.round_fixed"
        )
    array = np.asarray(real_array(values, what))
    if not np.isfinite(array).all():
        raise InputError(f"{what} holds NaN or infinity: remove or fill those values")
    return array


def on_one_backend(cores: Cores) -> tuple[Any, list[Array]]:
    """numpy or jax.numpy, and the arrays made fit for it. JAX is used only where it is float64."""
    if all(type(core) is np.ndarray for core in cores):
        return np, list(cores)
    if is_traced(*cores) or jax.config.read("jax_enable_x64"):
        return jnp, [jnp.asarray(real_array(core, "a core")) for core in cores]
    return np, [np.asarray(core, np.float64) for core in cores]


def check_accuracy(tol: float, max_rank: int | None, atol: float = 0.0) -> None:
    for name, value in (("tol", tol), ("atol", atol)):
        if not (isinstance(value, int | float | np.number | jax.Array) and 0 <= value < math.inf):
            raise InputError(f"{name} must be a finite number, zero or more, not {value!r}")
    if max_rank is not None:
        positive_integer(max_rank, "max_rank")


def positive_integer(value: Any, what: str) -> int:
    if not isinstance(value, int | np.integer) or value < 1:
        raise InputError(f"{what} must be a whole number, 1 or more, not {value!r}")
    return operator.index(value)


def check_shape(shape: Iterable[int]) -> tuple[int, ...]:
    if not isinstance(shape, Iterable) or not (sizes := tuple(shape)):
        raise InputError(f"shape must list the size of each mode, such as (8, 8), not {shape!r}")
    return tuple(positive_integer(size, "each size in shape") for size in sizes)


def check_same_shape(first: tuple[int, ...], second: tuple[int, ...]) -> None:
    if first != second:
        raise InputError(f"the shapes {first} and {second} differ: they must be equal")


def check_dense_size(entries: int) -> None:
    if entries > DENSE_LIMIT:
        raise InputError(
            f"the dense array would have 10^{math.log10(entries):.1f} entries, and the limit is "
            "2^31: take a slice, or evaluate at the indices you need"
        )


def index_array(indices: Any, shape: tuple[int, ...], what: str) -> Array:
    """Rows of indices into this shape, with negative ones counted from the end."""
    if not is_traced(indices):
        indices = np.asarray(indices)
    if indices.dtype.kind not in "iu" or indices.shape[-1:] != (len(shape),):
        raise InputError(
            f"{what} must be integers of shape (m, {len(shape)}), "
            f"not {indices.dtype} of shape {indices.shape}"
        )
    sizes = np.array(shape)
    if not is_traced(indices) and ((indices >= sizes) | (indices < -sizes)).any():
        raise InputError(f"{what} reach outside the shape {shape}: count from 0")
    return indices.astype(int) % sizes
