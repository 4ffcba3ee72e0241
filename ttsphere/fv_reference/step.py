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
    given = [] if tables.given is None else tables.given.swapaxes(0, 1)
    position = cell_positions(tables.flow.metric, state.fields.shape[-1])
    with jax.named_scope("physics"):
        stored = jnp.concatenate(groups, axis=1).swapaxes(0, 1)
        stored = physics.applied(equation, stored, given, position, after.step * dt, dt)
    return after._replace(fields=stored[: equation.variables].swapaxes(0, 1))
