"""One compressed time step, as a pure function on a device's tiles.

Each stage applies the stencil to the factors, runs the ordinary flux code round a few rows and
columns, and fits new factors to the result.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ttsphere.equations.base import Value
from ttsphere.equations.runge_kutta import Stage, ssp_rk3
from ttsphere.native.linalg import NativeLinalg
from ttsphere.scheme.layout import Layout
from ttsphere.scheme.metric import unpack
from ttsphere.scheme.patch import advance_patch
from ttsphere.scheme.stencil import Stencil
from ttsphere.sphere.grid import spread
from ttsphere.tt import fibres
from ttsphere.tt.factors import Factors, smooth_modes
from ttsphere.tt.linalg import JaxLinalg, Linalg
from ttsphere.tt_solver.kernel import Windows, advance_fibres
from ttsphere.tt_solver.sources import supplied

# Steps between choices of the fibres.
RESAMPLE_EVERY = 4
# In `picks`, asks for a choice at the next step.
UNCHOSEN = -1


class TTState(NamedTuple):
    bases: Value  # (tile, axis, mode, cell)
    core: Value  # (tile, variable, row mode, column mode), scaled
    picks: Value  # (tile, axis, fibre): the rows and columns that are sampled
    mass: Value  # (tile, conserved variable): what the fluxes through its sides have left
    step: Value

    @property
    def factors(self) -> Factors:
        return Factors(self.bases, self.core)


class Fixed(NamedTuple):
    """The bed or the wind, with the edge strips that never change."""

    factors: Factors
    strips: jax.Array
    halo: jax.Array


class TTTables(NamedTuple):
    metric: Value
    ghost_weights: Value
    areas: Value  # (tile, axis, term, cell): a tile's cell areas are areas[0].T @ areas[1]
    fixed: tuple[Fixed, ...]  # empty if the equation has no fixed fields
    ballast: Value  # the singular value that an unused mode is given in choosing bases
    dt: Value


def linalg_for(layout: Layout) -> Linalg:
    return NativeLinalg(layout.threads) if layout.threads else JaxLinalg()


def polynomials(layout: Layout) -> jax.Array | None:
    """What the factors are made of, in a run that limits their degree."""
    setup, size = layout.discretisation, layout.discretisation.grid.tile_size
    if setup.degree is None or setup.degree + 1 >= size:
        return None
    return jnp.asarray(smooth_modes(setup.degree + 1, size), setup.precision)


def ballast_for(weight: Value, bases: jax.Array) -> jax.Array:
    return weight * smooth_modes(*bases.shape[-2:]).astype(bases.dtype)


def spread_picks(state: TTState) -> jax.Array:
    """For a step that samples nothing: the solver still looks for faults along the picks."""
    lines = spread(state.picks.shape[-1], state.bases.shape[-1]).astype(np.int32)
    return jnp.broadcast_to(lines, state.picks.shape)


def with_mass(layout: Layout, areas: Value, factors: Factors, mass: jax.Array) -> Factors:
    """The least change to the core that gives each tile's conserved variables this mass."""
    (bases, core), kept = factors, np.array(layout.stencil.equation.conserved)
    weights = fibres.weights_on_core(linalg_for(layout), bases, areas)[:, None]
    return Factors(bases, core.at[:, kept].set(fibres.with_sum(core[:, kept], weights, mass)))


@jax.named_scope("halo")
def edge_strips(linalg: Linalg, factors: Factors, lines: int) -> jax.Array:
    """The lines inside each side, shaped (tile, side, line, field, along)."""
    tiles, _, _, size = factors.bases.shape
    inside = np.concatenate([np.arange(lines), size - 1 - np.arange(lines)])
    amounts = fibres.coefficients(linalg, factors, jnp.broadcast_to(inside, (tiles, 2, 2 * lines)))
    return fibres.expand(linalg, amounts, factors.bases)[:, ::-1].reshape(tiles, 4, lines, -1, size)


def with_halo(layout: Layout, factors: Factors, ghost_weights: jax.Array) -> Fixed:
    strips = edge_strips(linalg_for(layout), factors, layout.stencil.halo)
    return Fixed(factors, strips, layout.exchange(strips, ghost_weights))


@jax.named_scope("sampling")
def _windows(linalg: Linalg, train: Fixed, picks: jax.Array, halo: int) -> Windows:
    """The stencil's shifts, applied to the factors. Lines outside the tile are placeholders."""
    lines = jnp.clip(picks[..., None] + np.arange(-halo, halo + 1), 0, None)
    amounts = fibres.coefficients(linalg, train.factors, lines.reshape(*picks.shape[:2], -1))
    return Windows(
        amounts.reshape(*lines.shape, *amounts.shape[-2:]), train.factors.bases, train.halo
    )


@jax.named_scope("fluxes")
def _plain_stage(
    stencil: Stencil,
    groups: Sequence[Windows],
    picks: jax.Array,
    start: jax.Array,
    metric: jax.Array,
    scalars: jax.Array,
) -> jax.Array:
    halo, size = stencil.halo, start.shape[-1]
    windows = jnp.concatenate([fibres.expand(JaxLinalg(), *group[:2]) for group in groups], axis=4)
    strips = jnp.concatenate([group.halo for group in groups], axis=3)
    strips = strips.reshape(len(strips), 2, 2, *strips.shape[2:])

    def one_fibre(
        window: jax.Array, index: jax.Array, first: jax.Array, *tile: jax.Array
    ) -> jax.Array:
        beside, ends, across, along = tile
        line = (index + np.arange(-halo, halo + 1))[:, None, None]
        below, above = (beside[end, jnp.clip(depth[:, 0, 0], 0, halo - 1)]
                        for end, depth in enumerate([-1 - line, line - size]))  # fmt: skip
        window = jnp.where(line < 0, below, jnp.where(line >= size, above, window))
        ends = jax.lax.dynamic_slice_in_dim(ends, index, 1, axis=-1)
        across = jax.lax.dynamic_slice_in_dim(across, index, 2, axis=-1)
        arguments = window.swapaxes(0, 1), ends, first[:, None], across, along, scalars
        return advance_patch(stencil, *arguments)[:, 0]

    every_fibre = jax.vmap(one_fibre, in_axes=(0, 0, 1, None, None, None, None), out_axes=1)
    arguments = windows, picks[:, ::-1], start, strips[:, ::-1], strips, metric[:, ::-1], metric
    return jax.vmap(jax.vmap(every_fibre))(*arguments)


@jax.named_scope("mass")
def _inflow(
    stencil: Stencil, trains: Sequence[Fixed], metric: jax.Array, scalars: jax.Array
) -> jax.Array:
    """The mass that enters each tile per unit time. The strips give it exactly."""
    inside = jnp.concatenate([train.strips for train in trains], axis=3)
    outside = jnp.concatenate([train.halo for train in trains], axis=3)
    size = inside.shape[-1]
    low = np.arange(4)[:, None, None, None] % 2 == 0
    before, after = jnp.where(low, outside, inside)[:, :, ::-1], jnp.where(low, inside, outside)
    window = [list(jnp.moveaxis(half[:, :, line], 2, 0)) for half in (before, after)
              for line in range(stencil.halo)]  # fmt: skip
    across = jnp.stack([metric[:, axis, :, edge] for axis in (0, 1) for edge in (0, size)], axis=-1)
    along = metric[:, np.array([1, 1, 0, 0]), :, :size]
    axes = unpack(across.swapaxes(0, 1)[..., None]), unpack(jnp.moveaxis(along, 2, 0))
    fluxes = stencil.at_edge(window, *axes, list(scalars))
    flux = jnp.stack([fluxes[variable] for variable in stencil.equation.conserved], axis=1)
    return jnp.sum(jnp.where(low[:, 0, 0], flux, -flux), axis=(2, 3))


@jax.named_scope("selection")
def resample(layout: Layout, state: TTState) -> TTState:
    """Choose the fibres afresh if it is time to."""
    due = (state.step % RESAMPLE_EVERY == 0) | (state.picks[0, 0, 0] == UNCHOSEN)
    choose = partial(fibres.choose, linalg_for(layout), count=state.picks.shape[-1])
    bases = jax.lax.stop_gradient(state.bases)
    return state._replace(picks=jax.lax.cond(due, choose, lambda _: state.picks, bases))


def step(layout: Layout, tables: TTTables, state: TTState) -> TTState:
    """A step on the state's own fibres, at its own rank."""
    stencil, linalg, picks = layout.stencil, linalg_for(layout), state.picks
    ballast, subspace = ballast_for(tables.ballast, state.bases), polynomials(layout)
    start = fibres.sample(linalg, state.factors, picks)
    fixed_windows = [_windows(linalg, train, picks, stencil.halo) for train in tables.fixed]
    on_fibres = partial(advance_fibres, threads=layout.threads) if layout.threads else _plain_stage

    def advance(current: tuple, stage: Stage) -> tuple:
        factors, interpolators, mass = current
        train = with_halo(layout, factors, tables.ghost_weights)
        scalars = stencil.scalars(stage, state.step, tables.dt)
        groups = [_windows(linalg, train, picks, stencil.halo), *fixed_windows]
        values = on_fibres(stencil, groups, picks, start, tables.metric, scalars)
        inflow = _inflow(stencil, [train, *tables.fixed], tables.metric, scalars)
        groups_now = [factors, *(one.factors for one in tables.fixed)]
        geometry = picks, tables.metric, tables.areas
        inflow += supplied(linalg, stencil.equation, groups_now, *geometry, scalars)
        mass = state.mass + scalars[0] * (mass - state.mass + scalars[1] * inflow)
        return *fibres.refit(linalg, factors, interpolators, values, picks, ballast, subspace), mass

    first = state.factors, fibres.interpolators(linalg, state.bases, picks), state.mass
    factors, _, mass = ssp_rk3(advance, first, loop=not layout.threads)
    return TTState(*with_mass(layout, tables.areas, factors, mass), picks, mass, state.step + 1)
