"""The step for a rank that has filled the tile: form the tile, step it densely, and round.

From a quarter of the tile's side, the sampled rows and columns would hold more values than the
tile itself, and fitting to them would cost several times as much as projecting it.
"""

import jax
import jax.numpy as jnp

from ttsphere.fv_reference import step as dense
from ttsphere.scheme.layout import Layout
from ttsphere.tt.factors import Factors
from ttsphere.tt.linalg import Linalg
from ttsphere.tt_solver.lines import linalg_for
from ttsphere.tt_solver.step import (
    TTState,
    TTTables,
    ballast_for,
    spread_picks,
    with_mass,
)


def _times(linalg: Linalg, fields: jax.Array, matrix: jax.Array, transpose: bool) -> jax.Array:
    """Each field, of (tile, field, row, column), times its tile's matrix."""
    flat = fields.reshape(len(fields), -1, fields.shape[-1])
    return linalg.matmul(flat, matrix, transpose_b=transpose).reshape(*fields.shape[:3], -1)


@jax.named_scope("sampling")
def _whole(linalg: Linalg, factors: Factors) -> jax.Array:
    bases, core = factors
    return _times(linalg, _times(linalg, core.mT, bases[:, 0], False).mT, bases[:, 1], False)


def _improved(linalg: Linalg, basis: jax.Array, lines: jax.Array, ballast: jax.Array) -> jax.Array:
    """One step of subspace iteration towards the span of `lines` and `ballast`."""
    lines = lines.reshape(len(lines), -1, lines.shape[-1])
    lines = jnp.concatenate([lines, jnp.broadcast_to(ballast, basis.shape)], axis=1)
    directions = linalg.orthonormalise(linalg.matmul(basis, lines, transpose_b=True))
    return linalg.orthonormalise(linalg.matmul(directions, lines))


@jax.named_scope("fit")
def _rounded(linalg: Linalg, fields: jax.Array, old: jax.Array, ballast: jax.Array) -> Factors:
    """The fields' projection on bases near the `old` ones, improved one after the other."""
    rows = _improved(linalg, old[:, 0], _times(linalg, fields, old[:, 1], True).mT, ballast)
    each_field = jnp.broadcast_to(rows[:, None], (*fields.shape[:2], *rows.shape[1:]))
    lines = linalg.matmul(each_field, fields)
    columns = _improved(linalg, old[:, 1], lines, ballast)
    return Factors(jnp.stack([rows, columns], axis=1), _times(linalg, lines, columns, True))


@jax.named_scope("mass")
def _gained(layout: Layout, areas: jax.Array, before: jax.Array, after: jax.Array) -> jax.Array:
    """Summing the change, and not the fields, keeps the areas' own rounding out of the mass."""
    kept = layout.stencil.equation.conserved
    change = jnp.stack([after[:, one] - before[:, one] for one in kept], axis=1)
    by_term = _times(linalg_for(layout), change, areas[:, 1], True)
    return jnp.sum(by_term * areas[:, :1].mT, axis=(2, 3))


def step(layout: Layout, tables: TTTables, state: TTState) -> TTState:
    """A step at the state's own rank."""
    linalg = linalg_for(layout)
    fixed = tuple(dense.Group(_whole(linalg, train.factors), *train[1:]) for train in tables.fixed)
    start = dense.DenseState(_whole(linalg, state.factors), state.step)
    fields = dense.step(layout, dense.DenseTables(tables.flow, fixed), start).fields
    factors = _rounded(linalg, fields, state.bases, ballast_for(tables.ballast, state.bases))
    mass = state.mass + _gained(layout, tables.areas, start.fields, fields)
    factors = with_mass(layout, tables.areas, factors, mass)
    return TTState(*factors, spread_picks(state), mass, state.step + 1)
