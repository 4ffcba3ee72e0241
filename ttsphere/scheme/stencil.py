"""One Runge-Kutta stage at one edge and one cell: what every path of both solvers computes."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from ttsphere.equations import forced
from ttsphere.equations.advection import Advection, Sharpened
from ttsphere.equations.base import Cell, Equation, Side, Value, Values
from ttsphere.equations.reconstruction import Reconstruction, curvature_term
from ttsphere.equations.runge_kutta import SSP_RK3, Stage, Table
from ttsphere.scheme.metric import ENTRIES, Axis, cell_geometry, edge_geometry, unpack
from ttsphere.sphere.grid import FACES, Grid


class Moment(NamedTuple):
    """The numbers that are the same in every cell during one stage."""

    weight: Value
    kept: Value
    dt: Value  # scaled
    seconds: Value
    coefficients: Values  # the equation's

    @classmethod
    def of(cls, scalars: Any) -> "Moment":
        weight, kept, dt, seconds, *coefficients = scalars
        return cls(weight, kept, dt, seconds, coefficients)

    def after(self, base: Value, current: Value, rate: Value) -> Value:
        return Stage(self.weight, 0.0, self.kept).applied(base, current, self.dt * rate)


@dataclass(frozen=True)
class Stencil:
    equation: Equation
    reconstruction: Reconstruction
    fence: Callable[[Values], Values] = list  # what goes into and comes out of a flux passes it

    @classmethod
    def on(cls, grid: Grid, equation: Equation, reconstruction: Reconstruction) -> "Stencil":
        if reconstruction.reach > 1 and isinstance(equation, Advection) and equation.stream:
            width = math.sqrt(4 * math.pi / FACES) / grid.n
            equation = replace(equation, stream=Sharpened(equation.stream, width))
        return cls(equation, reconstruction)

    @property
    def halo(self) -> int:
        """Lines beyond a side: the ghosts, then the neighbour's edge state."""
        return self.reconstruction.reach + 1

    @property
    def fields(self) -> int:
        return len(self.equation.scales)

    @property
    def true_values_on_folds(self) -> bool:
        """Whether edge states on a cube edge keep the `curvature_term`.

        A flux that sees both sides would otherwise act on a jump that is not there. Plain
        upwinding sees one side, and is more accurate as it is.
        """
        return self.reconstruction.reach > 1 and self.equation.variables > 1

    @property
    def table(self) -> Table:
        return SSP_RK3

    def scalars(self, stage: Stage, step: Value, dt: Value) -> jax.Array:
        """A `Moment`, flattened."""
        seconds = (step + stage.time) * dt
        scaled = dt * (self.equation.speed / self.equation.planet.radius)
        numbers = [stage.weight, stage.kept, scaled, seconds, *self.equation.coefficients(seconds)]
        return jnp.array(numbers, dtype=jnp.result_type(dt))

    def edge_outputs(self, scalars: int) -> int:
        """How many values `at_edge` returns."""
        axis, window = unpack([1.0] * ENTRIES), [[1.0] * self.fields] * (2 * self.halo)
        return len(jax.eval_shape(self.at_edge, window, axis, axis, [1.0] * scalars))

    def at_edge(
        self, window: Sequence[Values], across: Axis, along: Axis, scalars: Values
    ) -> Values:
        """The flux through the middle of a window of 2 * halo cells, each a list of fields."""
        edge, left, right = edge_geometry(across, along), [], []
        for field, cells in enumerate(zip(*window, strict=True)):
            # On a tile's side, the window's outermost entry is the neighbour's edge state.
            from_left = self.reconstruction.at_edge(cells[:-1])
            from_right = self.reconstruction.at_edge(cells[:0:-1])
            if self.true_values_on_folds:
                term = across.is_folded * curvature_term(cells[1:-1])
                from_left, from_right = from_left + term, from_right + term
                edge = edge._replace(correction=-term) if field == 0 else edge
            left.append(jnp.where(across.is_first > 0, cells[0], from_left))
            right.append(jnp.where(across.is_last > 0, cells[-1], from_right))
        fence, coefficients = self.fence, Moment.of(scalars).coefficients
        return fence(self.equation.edge_flux(fence(left), fence(right), edge, coefficients))

    def at_cell(
        self,
        fields: Values,
        start: Values,
        axes: tuple[Axis, Axis],
        sides: tuple[Side, Side],
        scalars: Values,
    ) -> Values:
        """The variables after the stage."""
        moment, cell = Moment.of(scalars), Cell(*cell_geometry(*axes), sides)
        rates = self.equation.tendency(fields, cell, moment.coefficients, moment.dt)
        if self.equation.forcing:
            more = forced.added(self.equation, fields, cell.position, moment.seconds)
            rates = [own + added for own, added in zip(rates, more, strict=True)]
        return [moment.after(*one) for one in zip(start, fields, rates, strict=False)]
