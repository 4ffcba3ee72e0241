"""The form of a state that has every cell of its tiles."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ttsphere.equations.runge_kutta import Stage, with_shares
from ttsphere.fv_reference.kernel import advance_tiles
from ttsphere.scheme.diffusion.laplacian import LINES, Geometry, border_gain
from ttsphere.scheme.diffusion.laplacian_lines import diffuse_lines
from ttsphere.scheme.fluxes.metric import cell_areas
from ttsphere.scheme.fluxes.patch import advance_patch
from ttsphere.scheme.layout import Layout
from ttsphere.scheme.sides import side_kernels
from ttsphere.scheme.sides.flux_correction import Sides
from ttsphere.scheme.step import Borders, FlowTables


class Group(NamedTuple):
    fields: jax.Array  # (tile, field, row, column)
    strips: Any
    halo: Any


class DenseTables(NamedTuple):
    flow: FlowTables
    fixed: tuple[Group, ...]  # empty if the equation has no fixed fields
    given: Any = None  # what the forcing reads, (tile, slot, row, column)


@jax.named_scope("halo")
def edge_strips(layout: Layout, fields: jax.Array, lines: int) -> jax.Array:
    """The lines inside each side, shaped (tile, side, line, field, along)."""
    if layout.threads:
        return side_kernels.edge_strips(fields, lines, layout.threads)
    rows = [fields[:, :, :lines], fields[:, :, -lines:][:, :, ::-1]]
    columns = [fields[..., :lines], fields[..., -lines:][..., ::-1]]
    sides = [s.transpose(0, 2, 1, 3) for s in rows] + [s.transpose(0, 3, 1, 2) for s in columns]
    return jnp.stack(sides, axis=1)


def with_halo(layout: Layout, fields: jax.Array, ghost_weights: jax.Array) -> Group:
    strips = edge_strips(layout, fields, layout.stencil.depth)
    return Group(fields, strips, layout.exchange(strips, ghost_weights))


@jax.named_scope("fluxes")
def on_patches(
    function: Callable[..., Any],
    groups: Sequence[tuple[jax.Array, jax.Array]],
    metric: jax.Array,
    scalars: jax.Array,
    corrections: jax.Array | None,
    *start: jax.Array,
) -> Any:
    """A function of `scheme.patch`, in plain JAX, with each tile as one patch."""
    fields = jnp.concatenate([data for data, _ in groups], axis=1)
    halo = jnp.concatenate([strips for _, strips in groups], axis=3)
    below, above = halo[:, 0, ::-1].swapaxes(1, 2), halo[:, 1].swapaxes(1, 2)
    lines = jnp.concatenate([below, fields, above], axis=2)
    pairs = None if corrections is None else (corrections[:, :2], corrections[:, 2:])
    each_tile = jax.vmap(partial(function, scalars=scalars))
    return each_tile(lines, halo[:, 2:], *start, metric[:, 0], metric[:, 1], corrections=pairs)


def diffuse(
    layout: Layout, tables: Geometry, fields: jax.Array, strength: jax.Array, sides: Any = None
) -> jax.Array:
    """q + strength * Laplacian(q) on the unit sphere, for fields (tile, field, row, column)."""
    if sides is None:
        sides = border_gain(layout, tables, edge_strips(layout, fields, LINES))
    rows = jnp.broadcast_to(jnp.arange(fields.shape[2]), fields.shape[::2])
    strength = jnp.broadcast_to(strength, fields.shape[:2])
    return diffuse_lines(layout, tables, fields, rows, 0, sides, strength)


@dataclass(frozen=True)
class Whole:
    """The form in which a state is its own values, in every cell."""

    layout: Layout
    tables: DenseTables
    step: jax.Array
    in_place: bool  # lets the kernels reuse the start's memory, which saves a copy inside a loop

    counts_inflow = False

    @property
    def fixed_sides(self) -> list[Sides]:
        return [(group.strips, group.halo) for group in self.tables.fixed]

    def values(self, state: jax.Array) -> jax.Array:
        return state

    def strips(self, state: jax.Array, lines: int) -> jax.Array:
        layout, halo = self.layout, self.layout.stencil.halo
        if not (layout.threads and layout.is_partial and layout.stencil.order > 2 and lines > halo):
            return edge_strips(layout, state, lines)
        with jax.named_scope("halo"):  # few of the blocks' sides have a flux correction
            shares = self.tables.flow.outflow_shares
            return side_kernels.edge_strips(state, lines, layout.threads, shares, halo)

    def groups(self, state: jax.Array, borders: Borders) -> list[tuple[jax.Array, jax.Array]]:
        return [(state, borders.halo), *((one.fields, one.halo) for one in self.tables.fixed)]

    def staged(
        self, state: Any, base: Any, stage: Stage, scalars: jax.Array, borders: Borders, **more: Any
    ) -> Any:
        layout, stencil, tiles = self.layout, self.layout.stencil, self.groups(state, borders)
        rest, given = (self.tables.flow.metric, scalars, borders.corrections), self.tables.given
        if not layout.threads:
            start = base if given is None else jnp.concatenate([base, given], axis=1)
            return on_patches(partial(advance_patch, stencil), tiles, *rest, start)
        # A base that includes the accumulated increments is the stage's own copy.
        last = stage == with_shares(stencil.table)[-1] and (
            self.in_place or bool(stage.uses_accumulated)
        )
        arguments = stencil, tiles, base, *rest, given
        return advance_tiles(*arguments, threads=layout.threads, overwrite_start=last, **more)

    def diffused(self, state: jax.Array, strength: jax.Array, sides: jax.Array) -> jax.Array:
        return diffuse(self.layout, self.tables.flow.laplacian, state, strength, sides)

    def made(self, state: jax.Array, values: jax.Array) -> jax.Array:
        return values

    def gained(self, before: jax.Array, after: jax.Array) -> jax.Array:
        change, areas = after - before, cell_areas(self.tables.flow.metric, after.shape[-1])
        kept = self.layout.stencil.equation.conserved
        return jnp.stack([jnp.sum(areas * change[:, one], axis=(1, 2)) for one in kept], axis=1)

    def shifted(self, before: jax.Array, after: jax.Array, shift: jax.Array) -> jax.Array:
        kept = np.array(self.layout.stencil.equation.conserved)
        return after + jnp.zeros(after.shape[1], after.dtype).at[kept].set(shift)[:, None, None]
