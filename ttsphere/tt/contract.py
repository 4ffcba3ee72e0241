"""Exact arithmetic on cores. The same code serves NumPy arrays and traced JAX ones."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ttsphere.tt.checks import Array, Cores, check_core_size, on_one_backend


def absorb(matrix: Array, core: Array) -> Array:
    """The matrix times the core's left bond, unfolded so that the right bond is the columns."""
    return (matrix @ core.reshape(len(core), -1)).reshape(-1, core.shape[2])


def add(terms: Sequence[Cores]) -> list[Array]:
    order = len(terms[0])
    xp, flat = on_one_backend([core for cores in terms for core in cores])
    if order == 1:
        return [sum(flat)]
    middle = [_block_diagonal(xp, flat[mode::order]) for mode in range(1, order - 1)]
    return [xp.concatenate(flat[::order], 2), *middle, xp.concatenate(flat[order - 1 :: order], 0)]


def _block_diagonal(xp: Any, blocks: Cores) -> Array:
    shape = sum(len(b) for b in blocks), blocks[0].shape[1], sum(b.shape[2] for b in blocks)
    whole, row, column = xp.zeros(shape), 0, 0
    for block in blocks:
        place = np.s_[row : row + len(block), :, column : column + block.shape[2]]
        if xp is np:
            whole[place] = block
        else:
            whole = whole.at[place].set(block)
        row, column = row + len(block), column + block.shape[2]
    return whole


def _pairs(first: Cores, second: Cores) -> tuple[Any, list[tuple[Array, Array]]]:
    xp, flat = on_one_backend([*first, *second])
    return xp, list(zip(flat[: len(first)], flat[len(first) :], strict=True))


def multiply(first: Cores, second: Cores) -> list[Array]:
    largest = max(a.size * (b.size // b.shape[1]) for a, b in zip(first, second, strict=True))
    check_core_size(largest, "round the trains first, or use tt.round_product")
    return [
        (a[:, None, :, :, None] * b[None, :, :, None, :]).reshape(len(a) * len(b), a.shape[1], -1)
        for a, b in _pairs(first, second)[1]
    ]


def overlap(first: Cores, second: Cores) -> Array:
    """Two runs of cores contracted over their modes, which leaves their two right bonds."""
    xp, pairs = _pairs(first, second)
    carry = xp.ones((1, 1))
    for a, b in pairs:
        carry = a.reshape(-1, a.shape[2]).T @ absorb(carry, b)
    return carry


def inner(first: Cores, second: Cores) -> Array:
    return overlap(first, second)[0, 0]


def dense(cores: Cores) -> Array:
    """Built from both ends, so that no intermediate is a rank times the size of the result."""
    xp, cores = on_one_backend(cores)
    left, right, waiting = xp.ones((1, 1)), xp.ones((1, 1)), list(cores)
    while waiting:
        if len(left) * waiting[0].shape[1] <= right.shape[1] * waiting[-1].shape[1]:
            left = absorb(left, waiting.pop(0))
        else:
            core = waiting.pop()
            right = (core.reshape(-1, core.shape[2]) @ right).reshape(len(core), -1)
    return (left @ right).reshape([core.shape[1] for core in cores])


def partial_products(cores: Cores, indices: Array) -> Array:
    """For each row of (m, k) indices, the product of those slices of the first k cores: (m, r)."""
    xp, cores = on_one_backend(cores)
    if isinstance(indices, jax.core.Tracer):
        xp, cores = on_one_backend([jnp.asarray(core) for core in cores] + [indices * 0.0])
    rows = xp.ones((len(indices), 1))
    for mode in range(indices.shape[1]):
        core, picked = cores[mode], indices[:, mode]
        if xp is not np:
            rows = xp.einsum("ma,amb->mb", rows, core.at[:, picked].get(mode="fill"))
        elif core.shape[1] <= 4:  # one product with the whole core beats gathering slices
            every = (rows @ core.reshape(len(core), -1)).reshape(len(rows), *core.shape[1:])
            rows = every[np.arange(len(rows)), picked]
        else:
            slices, step = core.transpose(1, 0, 2), max(1, 2**16 // core[:, 0].size)
            products = np.empty((len(rows), 1, core.shape[2]))
            for start in range(0, len(rows), step):
                part = slice(start, start + step)
                np.matmul(rows[part, None], slices[picked[part]], out=products[part])
            rows = products[:, 0]
    return rows


@jax.custom_jvp
def traced_norm(cores: list[Array]) -> Array:
    """By QR, for accuracy. QR has no derivative where ranks are padded, so the rule avoids it."""
    carry = jnp.ones((1, 1))
    for core in cores:
        carry = traced_triangle(absorb(carry, core))
    return jnp.abs(carry[0, 0])


@traced_norm.defjvp
def _norm_derivative(primals: tuple[list[Array]], tangents: tuple[list[Array]]) -> Any:
    size = traced_norm(*primals)
    along = jax.jvp(lambda moved: inner(moved, *primals), primals, tangents)[1]
    return size, along * jnp.where(size > 0, 1 / jnp.where(size > 0, size, 1), 0)


def traced_triangle(matrix: Array) -> Array:
    """The R of a QR factorisation."""
    return unbatched(lambda one: jnp.linalg.qr(one, mode="r"))(matrix)


def unbatched(factorisation: Any) -> Any:
    """Loops under vmap: on CPUs, two batched factorisations in one program can deadlock."""
    if jax.default_backend() != "cpu":
        return factorisation
    return jax.custom_batching.sequential_vmap(factorisation)
