"""Dense thermal diffusion and damping."""

from functools import cached_property
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from ttsphere.equations.runge_kutta import Stage, ssp_rk3
from ttsphere.fv_reference.solver import DenseSolver
from ttsphere.fv_reference.step import DenseState, edge_strips
from ttsphere.scheme.damping import DampedTables, Damping
from ttsphere.scheme.laplacian import LINES, Geometry, border_gain, geometry
from ttsphere.scheme.laplacian_lines import diffuse_lines
from ttsphere.scheme.layout import Layout
from ttsphere.scheme.problem import Discretisation, Problem


def diffuse(layout: Layout, tables: Geometry, fields: jax.Array, strength: jax.Array) -> jax.Array:
    """q + strength * Laplacian(q) on the unit sphere, for fields (tile, field, row, column)."""
    sides = border_gain(layout, tables, edge_strips(fields, LINES))
    rows = jnp.broadcast_to(jnp.arange(fields.shape[2]), fields.shape[::2])
    strength = jnp.broadcast_to(strength, fields.shape[:2])
    return diffuse_lines(layout, tables, fields, rows, 0, sides, strength)


class DiffusionTables(NamedTuple):
    geometry: Geometry
    fixed: tuple[tuple[Any, None]]  # the heating, which needs no halo
    dt: Any  # scaled


class DenseDiffusionSolver(DenseSolver):
    @cached_property
    def tables(self) -> DiffusionTables:  # type: ignore[override]
        setup, heating = self.discretisation, (self._evaluate(slice(1, None)), None)
        dt = setup.dt * self.problem.equation.rate  # type: ignore[attr-defined]
        with jax.enable_x64(True):
            return self.layout.place(DiffusionTables(geometry(setup.grid), (heating,), dt))

    def _step(self, tables: Any, state: DenseState, in_place: bool) -> DenseState:
        start, ((heating, _),) = state.fields, tables.fixed

        def advance(current: jax.Array, stage: Stage) -> jax.Array:
            spread = diffuse(self.layout, tables.geometry, current, tables.dt)
            return start + jnp.asarray(stage.weight, start.dtype) * (
                spread - start + tables.dt * heating
            )

        return DenseState(ssp_rk3(advance, start, loop=True), state.step + 1)


def damp_fields(layout: Layout, tables: DampedTables, fields: jax.Array) -> jax.Array:
    for strength in tables.strengths.swapaxes(0, 1):
        fields = diffuse(layout, tables.geometry, fields, strength)
    return fields


class DampedDenseSolver(DenseSolver):
    def __init__(self, problem: Problem, discretisation: Discretisation, damping: Damping) -> None:
        super().__init__(problem, discretisation)
        self.damping = damping

    @cached_property
    def tables(self) -> DampedTables:  # type: ignore[override]
        return self.damping.tables(self.layout, super().tables)

    def _step(self, tables: Any, state: DenseState, in_place: bool) -> DenseState:
        state = super()._step(tables.flow, state, in_place)
        return state._replace(fields=damp_fields(self.layout, tables, state.fields))
