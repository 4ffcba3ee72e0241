"""Dense thermal diffusion, in plain JAX."""

from functools import cached_property
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ttsphere.equations.runge_kutta import Stage
from ttsphere.fv_reference.solver import DenseSolver
from ttsphere.fv_reference.step import DenseState, edge_strips
from ttsphere.scheme.conduction import LINES, Border, border, border_gain, tangents, through_stages
from ttsphere.scheme.layout import Layout


class DiffusionTables(NamedTuple):
    cells: Any  # tangents at the centres, (tile, axis, m)
    edges: Any  # and at the edges between them
    border: Border
    fixed: tuple[tuple[Any, None]]  # the heating, which needs no halo
    dt: Any  # scaled


def _gain_along_rows(field: jax.Array, x: jax.Array, y: jax.Array) -> jax.Array:
    """Through the edges between a tile's columns, at tangents x, in the rows at tangents y."""
    x, y = x[:, None, :], y[:, :, None]
    pairs = jnp.pad(field[..., 1:] + field[..., :-1], [(0, 0), (1, 1), (0, 0)], mode="edge")
    flux = (1 + y * y) * jnp.diff(field) + x * y * (pairs[:, 2:] - pairs[:, :-2]) / 4
    return jnp.diff(jnp.pad(flux / jnp.sqrt(1 + x * x + y * y), [(0, 0), (0, 0), (1, 1)]))


def laplacian(layout: Layout, tables: DiffusionTables, field: jax.Array) -> jax.Array:
    """On the unit sphere, of a field shaped (tile, row, column)."""
    cells, edges = tables.cells, tables.edges
    sides = border_gain(layout, tables.border, edge_strips(field[:, None], LINES)[:, :, :, 0])
    gain = _gain_along_rows(field, edges[:, 1], cells[:, 0])
    gain += _gain_along_rows(field.mT, edges[:, 0], cells[:, 1]).mT
    gain = gain.at[:, 0].add(sides[:, 0]).at[:, -1].add(sides[:, 1])
    gain = gain.at[:, :, 0].add(sides[:, 2]).at[:, :, -1].add(sides[:, 3])
    yy, xx = 1 + cells[:, 0, :, None] ** 2, 1 + cells[:, 1, None, :] ** 2
    squared, spacing = xx + yy - 1, layout.discretisation.grid.spacing
    return gain * squared * jnp.sqrt(squared) / (spacing**2 * xx * yy)


class DenseDiffusionSolver(DenseSolver):
    @cached_property
    def tables(self) -> DiffusionTables:  # type: ignore[override]
        grid, equation = self.discretisation.grid, self.problem.equation
        cells, edges = (
            np.stack([tangents(grid, tile, offset) for tile in range(grid.tile_count)])
            for offset in (0.0, 0.5)
        )
        heating = (self._evaluate(slice(1, None)), None)
        dt = self.discretisation.dt * equation.rate  # type: ignore[attr-defined]
        with jax.enable_x64(True):
            return self.layout.place(
                DiffusionTables(cells, edges[..., :-1], border(grid), (heating,), dt)
            )

    def _step(self, tables: Any, state: DenseState, in_place: bool) -> DenseState:
        start, heating = state.fields[:, 0], tables.fixed[0][0][:, 0]

        def advance(current: jax.Array, stage: Stage) -> jax.Array:
            rate = laplacian(self.layout, tables, current) + heating
            return start + stage.weight * (current - start + tables.dt * rate)

        return DenseState(through_stages(advance, start, start.dtype)[:, None], state.step + 1)
