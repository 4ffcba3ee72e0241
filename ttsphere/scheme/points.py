"""The fifth-order method: conservative differences of point values, one direction at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import jax

from ttsphere.equations.advection import Advection
from ttsphere.equations.base import Cell, Value, Values, cross, dot
from ttsphere.equations.named import Moving
from ttsphere.equations.point_fluxes import Water, beside, centred, scalar_flux, water_fluxes
from ttsphere.equations.runge_kutta import RK4
from ttsphere.scheme.metric import Axis, Point, crossing, edge_geometry, unit

# The corrected weights of a face's two ends must not overlap.
SMALLEST_FACE = 10


@dataclass(frozen=True)
class Points:
    equation: Moving
    weno: bool
    fence: Callable[[Values], Values]

    table = RK4
    ghost_points = 6
    ghost_lines = halo = 3
    depth = 8  # the six fluxes nearest a side, which `rim` needs, read this far into the tile

    def common(self, fields: Values) -> Values:
        """For shallow water: the speed of gravity waves, and the mixing ratios."""
        if isinstance(self.equation, Advection):
            return []
        depth, carrier = self.equation.content(fields), fields[self.equation.carrier]
        ratios = [fields[v] / carrier for v in self.equation.conserved[1:]]
        return self.fence([depth * jax.lax.rsqrt(depth), *ratios])

    def directed(self, fields: Values, across: Point, along: Point, coefficients: Values) -> Values:
        """What flows through the cell's centre: air, or water and that over its depth."""
        normal, equation = crossing(across, along), self.equation
        if not isinstance(equation, Advection):
            # The same root as in `common`: one serves for a square root and a division.
            through, root = dot(fields[1:4], normal), jax.lax.rsqrt(equation.content(fields))
            return self.fence([through, through * (root * root)])
        if not equation.stream:
            return [dot(equation.wind(fields, coefficients), normal)]
        stream, up = equation.stream, unit(across.cell_vector, along.cell_vector)
        _, rise = jax.jvp(lambda at: stream.value(at, coefficients), (up,), (cross(normal, up),))
        return [rise * (1 / equation.speed)]

    def at_edge(
        self, window: Sequence[Values], across: Axis, along: Axis, coefficients: Values
    ) -> Values:
        first, *rest = zip(*window, strict=True)
        if isinstance(self.equation, Advection):
            return [scalar_flux(rest[-1], first, self.weno)]
        wave, *ratios, through, swept = rest[len(self.equation.scales) - 1 :]
        water, edge = Water(first, rest[:3], wave, through, swept), edge_geometry(across, along)
        near, roe = (
            across.edge_is_near_fold + along.cell_is_near_fold > 0,
            self.equation.flux == "roe",
        )
        fluxes, damping = water_fluxes(water, edge, near, roe=roe, weno=self.weno)
        tracers = [scalar_flux(through, one, self.weno) - damping * beside(one) for one in ratios]
        return [*fluxes, *tracers, centred(first)]

    def rates(
        self, fields: Values, cell: Cell, axes: tuple[Axis, Axis], coefficients: Values, dt: Value
    ) -> Values:
        if isinstance(self.equation, Advection):
            return [cell.convergence(0)]
        # The surface alone is differenced, which keeps a lake at rest.
        rises = [side.high[-1] - side.low[-1] for side in cell.sides]
        normals = zip(crossing(*axes), crossing(*axes[::-1]), strict=True)
        slope = [rises[0] * first + rises[1] * second for first, second in normals]
        return self.equation.rates(fields, cell, slope, coefficients, dt)
