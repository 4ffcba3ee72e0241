"""One time step of a flow, for a state in any form: the stages, then each pass of damping."""

from typing import Any, NamedTuple, Protocol, TypeVar

import jax
import numpy as np

from ttsphere.equations.base import Value
from ttsphere.equations.runge_kutta import Stage, integrate
from ttsphere.scheme import laplacian, metric
from ttsphere.scheme.layout import Layout
from ttsphere.sphere.ghosts import ghost_weights

State = TypeVar("State")


class FlowTables(NamedTuple):
    """What a step reads besides the fields. Every array has the tile as its first axis."""

    metric: Value
    ghost_weights: Value
    dt: Value
    laplacian: Any  # a laplacian.Geometry, or None without damping
    strengths: Any  # (tile, pass, variable), or None


def flow_tables(layout: Layout, dt: float) -> FlowTables:
    """On the host."""
    setup, geometry, strengths = layout.discretisation, None, None
    if setup.damping:
        geometry = laplacian.geometry(setup.grid)
        each = setup.damping.strengths(layout.stencil.equation, dt)
        strengths = np.tile(each, (setup.grid.tile_count, 1, 1))
    method = layout.stencil.method
    weights = ghost_weights(setup.grid, method.ghost_lines, method.ghost_points)
    return FlowTables(metric.tables(setup.grid), weights, dt, geometry, strengths)


class Form(Protocol[State]):
    """How a solver holds its state during one step. Its values are a pytree of arrays."""

    def values(self, state: State) -> Any:
        """The state wherever this solver evaluates rates."""

    def staged(self, state: State, base: Any, stage: Stage) -> Any:
        """The values after one stage of the flow."""

    def diffused(self, state: State, strength: jax.Array) -> Any:
        """The values of q + strength * Laplacian(q). `strength` is (tile, variable)."""

    def made(self, state: State, values: Any) -> State:
        """The state, near this one, that has these values."""


def take_step(layout: Layout, tables: FlowTables, form: Form[State], state: State) -> State:
    table, loop = layout.stencil.table, not layout.threads
    state = integrate(table, form.staged, form.made, state, form.values(state), loop)
    if tables.strengths is None:
        return state

    def one_pass(state: State, strength: jax.Array) -> tuple[State, None]:
        return form.made(state, form.diffused(state, strength)), None

    return jax.lax.scan(one_pass, state, tables.strengths.swapaxes(0, 1))[0]
