"""The batched linear algebra under `fibres`, in plain JAX. Leading axes are the batch."""

from dataclasses import dataclass
from typing import Protocol

import jax
import jax.numpy as jnp


class Linalg(Protocol):
    def matmul(
        self, a: jax.Array, b: jax.Array, *, transpose_b: bool = False, add: jax.Array | None = None
    ) -> jax.Array:
        """a @ b + add. `b` may be one matrix for the whole batch."""

    def orthonormalise(self, vectors: jax.Array) -> jax.Array:
        """Orthonormal rows, of which the first r span the first r of `vectors`, for every r."""

    def solve_positive(self, matrix: jax.Array, right: jax.Array) -> jax.Array:
        """inverse(matrix) @ right, for a symmetric positive definite matrix."""


@dataclass(frozen=True)
class JaxLinalg:
    padded: bool = False  # whether matrices may end in rows of zeros, which then stay zero

    def matmul(
        self, a: jax.Array, b: jax.Array, *, transpose_b: bool = False, add: jax.Array | None = None
    ) -> jax.Array:
        product = jnp.matmul(a, b.mT if transpose_b else b, precision="highest")
        return product if add is None else product + add

    def orthonormalise(self, vectors: jax.Array) -> jax.Array:
        rows = jax.lax.platform_dependent(vectors, cpu=by_reflections, default=by_cholesky)
        return rows * (vectors != 0).any(axis=-1, keepdims=True) if self.padded else rows

    def solve_positive(self, matrix: jax.Array, right: jax.Array) -> jax.Array:
        return jax.scipy.linalg.cho_solve((jnp.linalg.cholesky(matrix), True), right)


def by_reflections(vectors: jax.Array) -> jax.Array:
    """Householder QR, one matrix at a time: batched ones can deadlock the CPU's thread pool."""
    flat = vectors.reshape(-1, *vectors.shape[-2:])
    return jax.lax.map(lambda matrix: jnp.linalg.qr(matrix.T)[0].T, flat).reshape(vectors.shape)


def by_cholesky(vectors: jax.Array) -> jax.Array:
    """Shifted Cholesky QR, for GPUs, whose Householder QR of tall matrices is not batched.

    The shift keeps an ill-conditioned Gram matrix positive. Each shifted pass divides the condition
    number by about 1/sqrt(shift), and the last pass makes the rows orthonormal to rounding.
    """
    rank, rounding = vectors.shape[-2], float(jnp.finfo(vectors.dtype).eps)
    identity = jnp.eye(rank, dtype=vectors.dtype)
    for shift in (20 * rank * rounding, 20 * rank * rounding, 0.0):
        gram = jnp.matmul(vectors, vectors.mT, precision="highest")
        lower = jnp.linalg.cholesky(gram * (1 + shift * identity) + identity * (gram == 0))
        vectors = jax.lax.linalg.triangular_solve(lower, vectors, left_side=True, lower=True)
    return vectors
