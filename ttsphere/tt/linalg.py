"""The batched linear algebra under `fibres`, in plain JAX. Leading axes are the batch."""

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


class JaxLinalg:
    def matmul(
        self, a: jax.Array, b: jax.Array, *, transpose_b: bool = False, add: jax.Array | None = None
    ) -> jax.Array:
        product = jnp.matmul(a, b.mT if transpose_b else b, precision="highest")
        return product if add is None else product + add

    def orthonormalise(self, vectors: jax.Array) -> jax.Array:
        def one(matrix: jax.Array) -> jax.Array:
            return jnp.linalg.qr(matrix.mT)[0].mT

        flat = vectors.reshape(-1, *vectors.shape[-2:])
        # Batched factorisations can deadlock the CPU's thread pool, so there they take turns.
        result = jax.lax.platform_dependent(flat, cpu=lambda a: jax.lax.map(one, a), default=one)
        return result.reshape(vectors.shape)

    def solve_positive(self, matrix: jax.Array, right: jax.Array) -> jax.Array:
        return jax.scipy.linalg.cho_solve((jnp.linalg.cholesky(matrix), True), right)
