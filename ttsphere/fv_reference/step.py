"""One dense time step, as a pure function on a device's tiles."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp

from ttsphere.equations.base import Value
from ttsphere.equations.runge_kutta import STAGES, Stage, ssp_rk3
from ttsphere.fv_reference.kernel import advance_tiles
from ttsphere.scheme.layout import Layout
from ttsphere.scheme.patch import advance_patch
from ttsphere.scheme.stencil import Stencil

Group = tuple[jax.Array, jax.Array]  # some fields, (tile, field, row, column), and their halo


class DenseState(NamedTuple):
    fields: jax.Array  # (tile, variable, row, column), scaled
    step: jax.Array


class DenseTables(NamedTuple):
    metric: Value
    ghost_weights: Value
    fixed: tuple[Group, ...]  # empty if the equation has no fixed fields
    dt: Value


@jax.named_scope("halo")
def edge_strips(fields: jax.Array, lines: int) -> jax.Array:
    """The lines inside each side, shaped (tile, side, line, field, along)."""
    rows = [fields[:, :, :lines], fields[:, :, -lines:][:, :, ::-1]]
    columns = [fields[..., :lines], fields[..., -lines:][..., ::-1]]
    sides = [s.transpose(0, 2, 1, 3) for s in rows] + [s.transpose(0, 3, 1, 2) for s in columns]
    return jnp.stack(sides, axis=1)


def with_halo(layout: Layout, fields: jax.Array, ghost_weights: jax.Array) -> Group:
    return fields, layout.exchange(edge_strips(fields, layout.stencil.halo), ghost_weights)


@jax.named_scope("fluxes")
def _plain_stage(
    stencil: Stencil,
    groups: Sequence[Group],
    start: jax.Array,
    metric: jax.Array,
    scalars: jax.Array,
) -> jax.Array:
    fields = jnp.concatenate([data for data, _ in groups], axis=1)
    halo = jnp.concatenate([strips for _, strips in groups], axis=3)
    below, above = halo[:, 0, ::-1].swapaxes(1, 2), halo[:, 1].swapaxes(1, 2)
    lines = jnp.concatenate([below, fields, above], axis=2)
    each_tile = jax.vmap(partial(advance_patch, stencil, scalars=scalars))
    return each_tile(lines, halo[:, 2:], start, metric[:, 0], metric[:, 1])


def step(
    layout: Layout, tables: DenseTables, state: DenseState, in_place: bool = False
) -> DenseState:
    """`in_place` lets the kernels reuse the state's memory, which saves a copy inside a loop."""
    stencil = layout.stencil

    def advance(current: jax.Array, stage: Stage) -> jax.Array:
        groups = [with_halo(layout, current, tables.ghost_weights), *tables.fixed]
        scalars = stencil.scalars(stage, state.step, tables.dt)
        arguments = stencil, groups, state.fields, tables.metric, scalars
        if not layout.threads:
            return _plain_stage(*arguments)
        last = in_place and stage is STAGES[-1]
        return advance_tiles(*arguments, threads=layout.threads, overwrite_start=last)

    return DenseState(ssp_rk3(advance, state.fields, loop=not layout.threads), state.step + 1)
