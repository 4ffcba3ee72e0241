"""Rounding to fixed shapes, for jit, vmap, shard_map and grad.

Singular vectors have no derivative where singular values repeat or vanish, but the rounded tensor
depends only on the subspace that is kept. So the rule below moves that subspace, never the vectors
inside it, and divides only by gaps across the cut.
"""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ttsphere.errors import InputError
from ttsphere.tt import checks
from ttsphere.tt.checks import Array
from ttsphere.tt.contract import absorb, traced_triangle, unbatched
from ttsphere.tt.train import TensorTrain, check_in_range, check_train

# Singular values are zero, or equal, if they are within this share of the largest.
_ROUND_OFF = 8 * np.finfo(np.float64).eps


def round_fixed(
    train: TensorTrain, rank: int | Sequence[int], tol: float = 0.0
) -> tuple[TensorTrain, Array]:
    """The train rounded to exactly this rank at every inner bond, and the relative error.

    `rank` may also list the d - 1 inner ranks. Modes beyond what `tol` needs, or beyond what the
    tensor has, are stored as zeros, so shapes never depend on values. First derivatives work in
    both directions. The error carries none. Under tracing it is NaN if the result is not finite.
    """
    check_train(train, "train")
    given = checks.one_or_each(rank, train.ndim - 1, "rank", "inner bonds")
    ranks = [checks.positive_integer(one, "rank") for one in given]
    traced = checks.is_traced(*train.cores, tol)
    if not checks.is_traced(tol):
        checks.check_accuracy(tol, None)
        tol = min(float(tol), 1.0)
    elif np.shape(tol):
        raise InputError(f"tol must be one number, not {checks.described(tol)}")
    for left, size, right in zip([1, *ranks], train.shape, [*ranks, 1], strict=True):
        checks.check_core_size(left * size * right, "lower the rank")
    if traced:
        checks.on_one_backend(train.cores)
    else:
        train.numpy_cores()  # refuses NaN while that is still possible
    exact = not checks.is_traced(tol) and tol == 0
    exact = exact and all(new >= old for new, old in zip(ranks, train.ranks[1:], strict=False))
    in_numpy = not traced and not jax.config.read("jax_enable_x64")
    with jax.enable_x64(True):
        cores, error = _round(train.cores, tol, tuple(ranks), exact)
    check_in_range([error])
    if in_numpy:  # JAX arrays would drop to float32 in the caller's next operation
        cores, error = jax.device_get((cores, error))
    return TensorTrain(cores), error


@functools.partial(jax.jit, static_argnums=(2, 3))
def _round(cores: Sequence[Array], tol: Array, ranks: tuple[int, ...], exact: bool) -> Any:
    if exact:  # nothing is cut, and this keeps the derivative along modes that are still zero
        return _result(cores, ranks, jnp.zeros_like(cores[0], shape=()))
    factors = [jnp.ones((1, 1))]
    for core in cores[:0:-1]:
        factors.append(_square_root((core @ factors[-1]).reshape(len(core), -1)))
    done, carry, spent = [], jnp.ones((1, 1)), jnp.zeros_like(cores[0], shape=())
    for bond, (core, factor, rank) in enumerate(zip(cores, factors[::-1], ranks, strict=False)):
        unfolded = absorb(carry, core)
        share = jnp.maximum(tol**2 - spent, 0) / (len(ranks) - bond)
        basis, gain, missed = _leading(unfolded @ factor, share, rank)
        spent += missed * (1 - spent)
        done.append(basis.reshape(len(carry), core.shape[1], -1))
        carry = gain @ (basis.T @ unfolded)
    done.append(jnp.tensordot(carry, cores[-1], 1))
    return _result(done, ranks, jnp.sqrt(jax.lax.stop_gradient(spent)))


def _result(cores: Sequence[Array], ranks: tuple[int, ...], error: Array) -> Any:
    finite = jnp.array([jnp.isfinite(core).all() for core in cores]).all()
    padded = [
        jnp.pad(core, ((0, left - len(core)), (0, 0), (0, right - core.shape[2])))
        for core, left, right in zip(cores, (1, *ranks), (*ranks, 1), strict=True)
    ]
    return padded, jnp.where(finite, error, jnp.nan)


@jax.custom_jvp
def _square_root(wide: Array) -> Array:
    """A narrow F with F F^T = wide wide^T, which is all that the rounding depends on."""
    return traced_triangle(wide.T).T


@_square_root.defjvp
def _square_root_derivative(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    # Holding Q fixed gives F F^T the right derivative, and needs no inverse of R.
    q, r = unbatched(lambda matrix: tuple(jnp.linalg.qr(matrix)))(_first_order(primals[0]).T)
    return r.T, tangents[0] @ q


def _decompose(matrix: Array, share: Array, rank: int) -> tuple[Array, Array, Array, Array, Array]:
    """The SVD, which modes are kept, and the share of the squared norm in the others."""
    u, s, vt = unbatched(lambda m: tuple(jnp.linalg.svd(m, full_matrices=False)))(matrix)
    relative = s / jnp.where(s[0] > 0, s[0], 1)
    tails = jnp.cumsum(relative[::-1] ** 2)[::-1]
    needed = (tails > jnp.minimum(share, 1 - _ROUND_OFF) * tails[0]) & (relative > _ROUND_OFF)
    kept = needed & (np.arange(len(s)) < rank)
    missed = jnp.sum(relative**2 * ~kept) / jnp.maximum(tails[0], 1)
    return u, s, vt, kept, missed


@functools.partial(jax.custom_jvp, nondiff_argnums=(2,))
def _leading(matrix: Array, share: Array, rank: int) -> tuple[Array, Array, Array]:
    """The kept left singular vectors, an identity that carries ties' derivative, and the miss."""
    u, _, _, kept, missed = _decompose(matrix, share, rank)
    return (u * kept)[:, :rank], jnp.diag(kept[:rank] * 1.0), missed


@_leading.defjvp
def _leading_derivative(
    rank: int, primals: tuple[Array, Array], tangents: tuple[Array, Array]
) -> Any:
    u, s, vt, kept, missed = _decompose(_first_order(primals[0]), primals[1], rank)
    scale = jnp.where(s[0] > 0, s[0], 1)
    s = s / scale
    moved = tangents[0] @ (vt.T / scale)
    inside = u.T @ moved
    inverse = kept / jnp.where(kept, s, 1)
    # Kept mode i (a column) turns towards dropped mode j (a row), unless the two are tied.
    tied = jnp.abs(s - s[:, None]) <= _ROUND_OFF
    across = kept & ~kept[:, None]
    turns = across & ~tied
    rate = turns / jnp.where(turns, s**2 - s[:, None] ** 2, 1)
    turning = u @ (rate * (inside * s + inside.T * s[:, None])) + (moved - u @ inside) * inverse
    # A cut through a tie has no derivative. Kept values then move as the mean of their group,
    # which is a subgradient, and for a pair is what central differences give.
    split = (across & tied).any(axis=0)
    mean = tied @ jnp.diag(inside) / tied.sum(axis=1)
    gain = (jnp.diag(mean) - inside) * (tied & split & split[:, None]) * inverse
    results = (u * kept)[:, :rank], jnp.diag(kept[:rank] * 1.0), missed
    return results, (turning[:, :rank], gain[:rank, :rank], jnp.zeros_like(missed))


@jax.custom_jvp
def _first_order(value: Array) -> Array:
    """Marks what a derivative rule holds fixed, so that second derivatives fail, not mislead."""
    return value


@_first_order.defjvp
def _refuse(primals: Any, tangents: Any) -> Any:
    raise NotImplementedError("round_fixed has first derivatives only")
