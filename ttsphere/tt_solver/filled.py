"""The step for a rank that has filled the tile: form the tile, step it densely, and round.

From a quarter of the tile's side, the sampled rows and columns would hold more values than the
tile itself, and fitting to them would cost several times as much as projecting it.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from ttsphere.fv_reference import step as dense
from ttsphere.scheme.layout import Layout
from ttsphere.tt import fibres
from ttsphere.tt.factors import Factors, smooth_modes
from ttsphere.tt.linalg import Linalg
from ttsphere.tt_solver.step import TTState, TTTables, linalg_for


def _times(linalg: Linalg, fields: jax.Array, matrix: jax.Array, transpose: bool) -> jax.Array:
    """Each field, of (tile, field, row, column), times its tile's matrix."""
    flat = fields.reshape(len(fields), -1, fields.shape[-1])
    return linalg.matmul(flat, matrix, transpose_b=transpose).reshape(*fields.shape[:3], -1)


def _whole(linalg: Linalg, factors: Factors) -> jax.Array:
    bases, core = factors
    return _times(linalg, _times(linalg, core.mT, bases[:, 0], False).mT, bases[:, 1], False)


def _improved(linalg: Linalg, basis: jax.Array, lines: jax.Array, ballast: jax.Array) -> jax.Array:
    """One step of subspace iteration towards the span of `lines` and `ballast`."""
    lines = lines.reshape(len(lines), -1, lines.shape[-1])
    lines = jnp.concatenate([lines, jnp.broadcast_to(ballast, basis.shape)], axis=1)
    directions = linalg.orthonormalise(linalg.matmul(basis, lines, transpose_b=True))
    return linalg.orthonormalise(linalg.matmul(directions, lines))


def _rounded(linalg: Linalg, fields: jax.Array, old: jax.Array, ballast: jax.Array) -> Factors:
    """The fields' projection on bases near the `old` ones, improved one after the other."""
    rows = _improved(linalg, old[:, 0], _times(linalg, fields, old[:, 1], True).mT, ballast)
    each_field = jnp.broadcast_to(rows[:, None], (*fields.shape[:2], *rows.shape[1:]))
    lines = linalg.matmul(each_field, fields)
    columns = _improved(linalg, old[:, 1], lines, ballast)
    return Factors(jnp.stack([rows, columns], axis=1), _times(linalg, lines, columns, True))


def step(
    layout: Layout,
    tables: TTTables,
    state: TTState,
    then: Callable[[jax.Array], jax.Array] = lambda fields: fields,
) -> TTState:
    """A step at the state's own rank. `then` acts on the whole fields before they are rounded."""
    linalg, (rank, size) = linalg_for(layout), state.bases.shape[-2:]
    fixed = tuple((_whole(linalg, train.factors), train.halo) for train in tables.fixed)
    flow = dense.DenseTables(tables.metric, tables.ghost_weights, fixed, tables.dt)
    start = dense.DenseState(_whole(linalg, state.factors), state.step)
    fields = then(dense.step(layout, flow, start).fields)

    ballast = tables.ballast * smooth_modes(rank, size).astype(fields.dtype)
    bases, core = _rounded(linalg, fields, state.bases, ballast)

    # Summing the change, and not the fields, keeps the areas' own rounding out of the mass.
    kept = np.array(layout.stencil.equation.conserved)
    change = jnp.stack([fields[:, one] - start.fields[:, one] for one in kept], axis=1)
    by_term = _times(linalg, change, tables.areas[:, 1], True)
    mass = state.mass + jnp.sum(by_term * tables.areas[:, :1].mT, axis=(2, 3))
    areas = fibres.weights_on_core(linalg, bases, tables.areas)
    core = core.at[:, kept].set(fibres.with_sum(core[:, kept], areas[:, None], mass))

    # Nothing is sampled, but the solver looks for faults along these lines.
    spread = np.linspace(0, size - 1, state.picks.shape[-1]).round().astype(np.int32)
    return TTState(bases, core, jnp.broadcast_to(spread, state.picks.shape), mass, state.step + 1)
