"""One compressed time step, as a pure function on a device's tiles.

Each stage applies the stencil to the factors, runs the ordinary flux code round a few rows and
columns, and fits new factors to the result.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ttsphere.equations.base import Value
from ttsphere.equations.runge_kutta import Stage
from ttsphere.scheme.laplacian import LINES, border_gain
from ttsphere.scheme.laplacian_lines import diffuse_lines
from ttsphere.scheme.layout import Layout
from ttsphere.scheme.stencil import Moment
from ttsphere.scheme.step import FlowTables, take_step
from ttsphere.sphere.grid import spread
from ttsphere.tt import fibres
from ttsphere.tt.factors import Factors, smooth_modes
from ttsphere.tt_solver.kernel import Windows
from ttsphere.tt_solver.lines import Fixed, edge_strips, linalg_for, stage_on, windows, with_halo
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


class TTTables(NamedTuple):
    flow: FlowTables
    areas: Value  # (tile, axis, term, cell): a tile's cell areas are areas[0].T @ areas[1]
    fixed: tuple[Fixed, ...]  # empty if the equation has no fixed fields
    ballast: Value  # the singular value that an unused mode is given in choosing bases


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


@jax.named_scope("selection")
def resample(layout: Layout, state: TTState) -> TTState:
    """Choose the fibres afresh if it is time to."""
    due = (state.step % RESAMPLE_EVERY == 0) | (state.picks[0, 0, 0] == UNCHOSEN)
    choose = partial(fibres.choose, linalg_for(layout), count=state.picks.shape[-1])
    bases = jax.lax.stop_gradient(state.bases)
    return state._replace(picks=jax.lax.cond(due, choose, lambda _: state.picks, bases))


class Held(NamedTuple):
    """A state between two stages."""

    factors: Factors
    interpolators: jax.Array
    mass: jax.Array


@dataclass(frozen=True)
class Sampled:
    """The form whose values are the fibres at `picks`, and each tile's mass."""

    layout: Layout
    tables: TTTables
    step: jax.Array
    picks: jax.Array
    fixed_windows: Sequence[Windows]

    def values(self, state: Held) -> tuple[jax.Array, jax.Array]:
        return fibres.sample(linalg_for(self.layout), state.factors, self.picks), state.mass

    def staged(self, state: Held, base: tuple, stage: Stage) -> tuple[jax.Array, jax.Array]:
        layout, tables, flow, picks = self.layout, self.tables, self.tables.flow, self.picks
        stencil, linalg = layout.stencil, linalg_for(layout)
        train = with_halo(layout, state.factors, flow.ghost_weights)
        scalars = stencil.scalars(stage, self.step, flow.dt)
        groups = [windows(linalg, train, picks, stencil.halo), *self.fixed_windows]
        values, inflow = stage_on(
            layout, flow, [train, *tables.fixed], groups, picks, base[0], scalars
        )
        trains = [state.factors, *(one.factors for one in tables.fixed)]
        moment, geometry = Moment.of(scalars), (picks, flow.metric, tables.areas)
        inflow += supplied(linalg, stencil.equation, trains, *geometry, moment.seconds)
        return values, moment.after(base[1], state.mass, inflow)

    def diffused(self, state: Held, strength: jax.Array) -> tuple[jax.Array, jax.Array]:
        layout, linalg, picks = self.layout, linalg_for(self.layout), self.picks
        factors, geometry = state.factors, self.tables.flow.laplacian
        sides = border_gain(layout, geometry, edge_strips(linalg, factors, LINES))
        around = jnp.concatenate([jnp.maximum(picks - 1, 0), picks, picks + 1], axis=-1)
        amounts = fibres.coefficients(linalg, factors, around).swapaxes(2, 3)
        windows = fibres.expand(linalg, amounts, factors.bases)
        runs = [
            diffuse_lines(layout, geometry, windows[:, run], lines, 1 - run, sides, strength)
            for run, lines in enumerate([picks[:, 1], picks[:, 0]])
        ]
        gained = (strength * sides.sum(axis=(1, 3)))[:, np.array(layout.stencil.equation.conserved)]
        return jnp.stack(runs, axis=1), state.mass + gained

    def made(self, state: Held, values: tuple) -> Held:
        (lines, mass), layout = values, self.layout
        ballast = ballast_for(self.tables.ballast, state.factors.bases)
        arguments = *state[:2], lines, self.picks, ballast, polynomials(layout)
        return Held(*fibres.refit(linalg_for(layout), *arguments), mass)

    def _sums(self, state: Held) -> jax.Array:
        (bases, core), kept = state.factors, np.array(self.layout.stencil.equation.conserved)
        weights = fibres.weights_on_core(linalg_for(self.layout), bases, self.tables.areas)
        return jnp.sum(weights[:, None] * core[:, kept], axis=(2, 3))

    def gained(self, before: Held | None, after: Held) -> jax.Array:
        return self._sums(after) - (0 if before is None else self._sums(before))

    def adjusted(self, before: Held, after: Held, scale: jax.Array, shift: jax.Array) -> Held:
        """The shift is left to the correction of mass that ends the step."""
        (bases, core), kept = after.factors, np.array(self.layout.stencil.equation.conserved)
        tile_areas = self.tables.areas.sum(axis=-1).prod(axis=1).sum(axis=-1, keepdims=True)
        mass = before.mass + self.gained(before, after) + (scale - 1) * self._sums(after)
        factors = Factors(bases, core.at[:, kept].multiply(scale[:, None, None]))
        return after._replace(factors=factors, mass=mass + shift * tile_areas)

    def clipped(self, values: tuple, lowest: np.ndarray) -> tuple[jax.Array, jax.Array]:
        lines, mass = values
        return jnp.maximum(lines, lowest.astype(lines.dtype)[:, None, None]), mass


def step(layout: Layout, tables: TTTables, state: TTState) -> TTState:
    """A step on the state's own fibres, at its own rank."""
    linalg, picks = linalg_for(layout), state.picks
    fixed_windows = [windows(linalg, train, picks, layout.stencil.halo) for train in tables.fixed]
    form = Sampled(layout, tables, state.step, picks, fixed_windows)
    first = Held(state.factors, fibres.interpolators(linalg, state.bases, picks), state.mass)
    factors, _, mass = take_step(layout, tables.flow, form, first)
    return TTState(*with_mass(layout, tables.areas, factors, mass), picks, mass, state.step + 1)
