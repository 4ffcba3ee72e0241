"""One dense time step, as a pure function on a device's tiles."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from ttsphere.equations import physics
from ttsphere.equations.forced import given_slots
from ttsphere.fv_reference.levels import step_with_levels
from ttsphere.fv_reference.limited import limited_step
from ttsphere.fv_reference.whole import DenseTables, Whole
from ttsphere.scheme.fluxes.metric import cell_positions
from ttsphere.scheme.layout import Layout
from ttsphere.scheme.step import take_step


class DenseState(NamedTuple):
    fields: jax.Array  # (tile, variable, row, column), scaled
    step: jax.Array


def step(
    layout: Layout, tables: DenseTables, state: DenseState, in_place: bool = False
) -> DenseState:
    if layout.stencil.equation.physics:
        return _step_with_physics(layout, tables, state)
    if layout.stencil.levels:
        fields = step_with_levels(Whole(layout, tables, state.step, False), state.fields)
    elif layout.discretisation.positive:  # the limiter reads the start again
        fields = limited_step(Whole(layout, tables, state.step, False), state.fields)
    else:
        form = Whole(layout, tables, state.step, in_place)
        fields = take_step(layout, tables.flow, form, state.fields)
    return DenseState(fields, state.step + 1)


def _step_with_physics(layout: Layout, tables: DenseTables, state: DenseState) -> DenseState:
    """A step of the dynamics, which leave the diagnostics alone, and then one of the physics."""
    equation, dt = layout.stencil.equation, tables.flow.dt
    own, inner = equation.dynamics.variables, layout.dynamics
    read = tables if given_slots(equation.dynamics) else tables._replace(given=None)
    after = step(inner, read, state._replace(fields=state.fields[:, :own]), in_place=True)
    groups = [after.fields, state.fields[:, own:], *(group.fields for group in tables.fixed)]
    position = jnp.stack(cell_positions(tables.flow.metric, state.fields.shape[-1]), axis=1)

    def one_tile(tile: tuple) -> jax.Array:
        groups, given, position = tile
        arguments = jnp.concatenate(groups), () if given is None else given, list(position)
        return physics.applied(equation, *arguments, after.step * dt, dt)[: equation.variables]

    with jax.named_scope("physics"):
        tiles = groups, tables.given, position
        # On a CPU, one tile's columns stay in cache from each operation to the next.
        fields = jax.lax.map(one_tile, tiles) if layout.threads else jax.vmap(one_tile)(tiles)
    return after._replace(fields=fields)
