"""The finite-volume Laplacian's geometry, and all of it that reaches beyond a tile.

With X and Y the tangents of the angles across and along an edge, the heat that crosses it is

    ((1 + Y^2) * difference across + X Y * centred difference along) / sqrt(1 + X^2 + Y^2).

Each solver applies this to the edges inside a tile, as if its outermost lines were repeated
outside it. `border_gain` supplies the rest from edge strips alone.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ttsphere.equations.runge_kutta import STAGES, Stage, State
from ttsphere.parallel.exchange import swap
from ttsphere.scheme import halo
from ttsphere.scheme.layout import Layout
from ttsphere.scheme.problem import Problem
from ttsphere.sphere.ghosts import BAND, ghost_weights
from ttsphere.sphere.grid import Grid
from ttsphere.sphere.topology import SIDES, links

# Lines read inside each side: enough for a one-sided difference of second order.
LINES = 3
# The scaled step over the spacing squared. The fastest mode decays at under 12 / spacing^2, and
# the Runge-Kutta scheme is stable up to 2.51 / 12 = 0.209.
DIFFUSION_NUMBER = 0.18


@dataclass(frozen=True)
class DiffusionProblem(Problem):
    equation: Any  # a Diffusion, which has the scales and faults of an Equation but no edge flux

    def stable_step(self, grid: Grid) -> float:
        return DIFFUSION_NUMBER * grid.spacing**2 / self.equation.rate


def heat_supplied(snapshot: Any, seconds: float) -> float:
    """What either solver's own heating has added to its snapshot's `mass`, in K m^2."""
    heating = replace(snapshot, groups=snapshot.groups[1:])
    return heating.mass * snapshot.equation.rate * seconds


def through_stages(advance: Callable[[State, Stage], State], start: State, dtype: Any) -> State:
    """`ssp_rk3` as a loop, so that a stage in plain JAX is compiled once and not three times."""
    stages = Stage(*np.array(STAGES, dtype).T)
    return jax.lax.scan(lambda current, stage: (advance(current, stage), None), start, stages)[0]


class Border(NamedTuple):
    """Coefficients along the sides of each tile, shaped (tile, side, ...)."""

    across: Any  # of the jump across the side
    along: Any  # of the difference along it
    inner: Any  # of the rise towards the side, on the edges between the cells that line it
    folded: Any  # whether the side is on an edge of the cube
    ghost_weights: Any


def tangents(grid: Grid, tile: int, offset: float = 0.0) -> np.ndarray:
    """Of the angles of a tile's rows and columns, `offset` cells on from the centres: (2, m)."""
    _, *origin = grid.tile_origin(tile)
    return np.tan(grid.angles(np.add.outer(origin, np.arange(grid.tile_size) + offset)))


def border(grid: Grid) -> Border:
    across, along, inner = np.empty((3, grid.tile_count, SIDES, grid.tile_size))
    folded = np.array([[link.folded for link in sides] for sides in links(grid.tiles_per_edge)])
    for tile, side in np.ndindex(folded.shape):
        axis, high = divmod(side, 2)
        outward, end = (1, -1) if high else (-1, 0)
        cells = tangents(grid, tile)
        x, y = outward * tangents(grid, tile, outward / 2)[axis, end], cells[1 - axis]
        across[tile, side] = (1 + y * y) / np.sqrt(1 + x * x + y * y)
        # The two faces at a cube edge mirror each other, so their cross terms cancel.
        along[tile, side] = 0 if folded[tile, side] else x * y / np.sqrt(1 + x * x + y * y)
        x, y = outward * cells[axis, end], tangents(grid, tile, 0.5)[1 - axis]
        inner[tile, side] = x * y / np.sqrt(1 + x * x + y * y)
    return Border(across, along, inner[..., :-1], folded, ghost_weights(grid, 1)[:, :, 0])


def border_gain(layout: Layout, tables: Border, strips: jax.Array) -> jax.Array:
    """The heat gained by the cells along each side, from strips (tile, side, LINES, m).

    Its sum over a tile is the tile's net inflow, which is what its neighbours lose.
    """
    own = strips[:, :, 0]
    jump = swap(own, layout.plan) - own
    tiled = layout.discretisation.grid.tiles_per_edge > 1
    extended = halo.extend(jnp.stack([jump, own + jump / 2], axis=2), layout.plan, tiled)

    # Across a cube edge, the mean of the jumps from each face to its own ghost cells.
    shifted = halo.interpolate(extended[:, :, :1], tables.ghost_weights)[:, :, 0]
    inflow = tables.across * (jump + shifted) / 2

    # Differences stay within the face: at its edge they are one-sided, so no corner ghost is read.
    middle = extended[:, :, 1, BAND:-BAND]
    ends = jnp.repeat(tables.folded.reshape(-1, 2, 2)[:, ::-1], 2, axis=1)
    low, high = (
        jnp.where(ends[..., end], line[..., 0] + _rise(*line.transpose(2, 0, 1)), beyond)[..., None]
        for end, line, beyond in [
            (0, middle[..., :LINES], extended[:, :, 1, BAND - 1]),
            (1, middle[..., : -LINES - 1 : -1], extended[:, :, 1, -BAND]),
        ]
    )
    middle = jnp.concatenate([low, middle, high], axis=-1)
    inflow += tables.along * (middle[..., 2:] - middle[..., :-2]) / 2

    rise = jnp.where(tables.folded[..., None], _rise(*strips.transpose(2, 0, 1, 3)), jump)
    sideways = tables.inner * (rise[..., 1:] + rise[..., :-1]) / 4
    return inflow + jnp.diff(jnp.pad(sideways, [(0, 0), (0, 0), (1, 1)]))


def _rise(first: jax.Array, second: jax.Array, third: jax.Array) -> jax.Array:
    """From the outermost of three cells to the next beyond it, along the parabola through them."""
    return 2 * (first - second) - (second - third)
