"""What the library accepts, and whether NumPy or JAX does the arithmetic."""

import math
import numbers
import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ttsphere.errors import InputError

Array = Any  # NumPy or JAX, traced or not
Cores = Sequence[Array]

# Nothing dense is formed beyond this many entries, which take 16 GiB.
DENSE_LIMIT = 2**31
_LARGEST_INDEX = 2**63 - 1


def described(value: Any) -> str:
    """A short name for a wrong argument, on one line."""
    if value is None or isinstance(value, int | float | complex | str | np.generic):
        return f"{value!r:.40}"
    return (
        f"an array of shape {value.shape}"
        if hasattr(value, "dtype")
        else f"a {type(value).__name__}"
    )


def is_traced(*arrays: Array) -> bool:
    return any(isinstance(array, jax.core.Tracer) for array in arrays)


def _plain_array(values: Any, what: str) -> np.ndarray:
    for item in values if isinstance(values, list | tuple) else [values]:
        if hasattr(item, "cores"):  # NumPy would make it dense
            raise InputError(f"{what} must be plain numbers, not {described(item)}")
    try:
        return np.asarray(values)
    except (ValueError, TypeError) as error:
        raise InputError(f"{what} must be numbers in rows of equal length") from error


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
    array = _plain_array(values, what)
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


def listed(values: Any, what: str) -> list[Any]:
    """The items of a list, or of anything else that has them in order."""
    unordered = isinstance(values, str | bytes | Mapping | set | frozenset)
    if unordered or not isinstance(values, Iterable) or getattr(values, "shape", None) == ():
        raise InputError(f"{what} must be a list, not {described(values)}")
    return list(values)


def one_or_each(value: Any, count: int, what: str, places: str) -> list[Any]:
    """One value for all places, or one for each."""
    several = isinstance(value, Sequence) or getattr(value, "shape", ()) != ()
    values = listed(value, what) if several and not isinstance(value, str) else [value] * count
    if len(values) != count:
        raise InputError(f"give one {what}, or one for each of the {count} {places}")
    return values


def as_float(value: Any) -> float:
    """The value of one real number. Anything else gives NaN, which fails every comparison."""
    if isinstance(value, np.ndarray | np.generic | jax.Array):
        usable = value.shape == () and value.dtype.kind in "iuf" and not is_traced(value)
    else:
        usable = isinstance(value, numbers.Real) and not isinstance(value, bool)
        usable = usable and (isinstance(value, float) or abs(value) < 2**1023)
    return float(value) if usable else math.nan


def finite_number(value: Any, what: str) -> float:
    if not math.isfinite(number := as_float(value)):
        raise InputError(f"{what} must be a finite number, not {described(value)}")
    return number


def check_accuracy(tol: float, max_rank: int | None, atol: float = 0.0) -> None:
    for name, value in (("tol", tol), ("atol", atol)):
        if not 0 <= as_float(value) < math.inf:
            raise InputError(
                f"{name} must be a finite number, zero or more, not {described(value)}"
            )
    if max_rank is not None:
        positive_integer(max_rank, "max_rank")


def _as_integer(value: Any) -> int | None:
    try:
        return None if isinstance(value, bool) else operator.index(value)
    except TypeError:
        return None


def integer(value: Any, what: str) -> int:
    if (number := _as_integer(value)) is None:
        raise InputError(f"{what} must be a whole number, not {described(value)}")
    return number


def positive_integer(value: Any, what: str) -> int:
    if (number := _as_integer(value) or 0) < 1:
        raise InputError(f"{what} must be a whole number, 1 or more, not {described(value)}")
    return number


def one_axis(value: Any, count: int, what: str = "axis") -> int:
    """One of `count` places, with a negative one counted from the end."""
    if not -count <= (number := integer(value, what)) < count:
        raise InputError(f"{what} must be one of the {count} modes, counted from 0, not {number}")
    return number % count


def distinct_axes(values: Any, count: int) -> list[int]:
    """One axis, or several."""
    several = _as_integer(values) is None and isinstance(values, Iterable)
    axes = [one_axis(axis, count) for axis in (listed(values, "axis") if several else [values])]
    if len(set(axes)) < len(axes):
        raise InputError(f"the axes {axes} name a mode twice")
    return axes


def check_choice(value: Any, choices: Iterable[str], what: str) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{what} must be one of {tuple(choices)}, not {described(value)}")


def generator(seed: Any) -> np.random.Generator:
    if not (seed is None or isinstance(seed, np.random.Generator | np.random.SeedSequence)):
        seed = seed if isinstance(seed, list | tuple) else [seed]
        if any(integer(part, "seed") < 0 for part in seed):
            raise InputError("seed must be zero or more")
        seed = list(map(operator.index, seed))
    return np.random.default_rng(seed)


def check_shape(shape: Iterable[int]) -> tuple[int, ...]:
    if not (sizes := listed(shape, "shape, such as (8, 8),")):
        raise InputError("shape must list the size of each mode, such as (8, 8)")
    return tuple(positive_integer(size, "each size in shape") for size in sizes)


def storable_shape(shape: Iterable[int]) -> tuple[int, ...]:
    """A shape whose cores will be formed."""
    shape = check_shape(shape)
    if max(shape) > DENSE_LIMIT:
        raise InputError("a mode may have at most 2^31 entries: for more, use tt.qtt")
    return shape


def check_same_shape(first: tuple[int, ...], second: tuple[int, ...]) -> None:
    if first != second:
        raise InputError(f"the shapes {first} and {second} differ: they must be equal")


def check_core_size(entries: int, remedy: str) -> None:
    if entries > DENSE_LIMIT:
        raise InputError(f"a core would have more than 2^31 entries: {remedy}")


def check_dense_size(entries: int) -> None:
    if entries > DENSE_LIMIT:
        raise InputError(
            f"the dense array would have 10^{math.log10(entries):.1f} entries, and the limit is "
            "2^31: take a slice, or evaluate at the indices you need"
        )


def index_array(indices: Any, shape: tuple[int, ...], what: str) -> Array:
    """Rows of indices into this shape, with negative ones counted from the end."""
    if not is_traced(indices):
        indices = _plain_array(indices, what)
    if indices.dtype.kind not in "iu" or indices.shape[-1:] != (len(shape),):
        raise InputError(
            f"{what} must be integers of shape (m, {len(shape)}), "
            f"not {indices.dtype} of shape {indices.shape}"
        )
    if is_traced(indices):
        return indices  # those outside the shape give NaN
    last = np.array([min(size - 1, _LARGEST_INDEX) for size in shape])
    first = np.array([-size if size - 1 <= _LARGEST_INDEX else 0 for size in shape])
    if ((indices > last) | (indices < first)).any():
        beyond = ", or past 2^63" * (max(shape) - 1 > _LARGEST_INDEX)
        raise InputError(f"{what} reach outside the shape {shape}{beyond}: count from 0")
    indices = indices.astype(np.int64)
    return indices - first * (indices < 0) if (indices < 0).any() else indices
