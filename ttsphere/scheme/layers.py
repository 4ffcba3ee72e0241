"""The fifth-order method on one level of the atmosphere."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ttsphere.equations.base import Cell, Value, Values, dot
from ttsphere.equations.layer import Layer
from ttsphere.scheme.metric import Axis, Point, crossing, edge_geometry
from ttsphere.scheme.points import Points


@dataclass(frozen=True)
class Layers:
    equation: Layer
    fence: Callable[[Values], Values]

    table, depth, halo = Points.table, Points.depth, Points.halo
    ghost_points, ghost_lines = Points.ghost_points, Points.ghost_lines

    def common(self, fields: Values) -> Values:
        return []

    def directed(self, fields: Values, across: Point, along: Point, coefficients: Values) -> Values:
        """The air that flows through the cell's centre."""
        return self.fence([fields[0] * dot(fields[1:4], crossing(across, along))])

    def at_edge(
        self, window: Sequence[Values], across: Axis, along: Axis, coefficients: Values
    ) -> Values:
        *fields, through = zip(*window, strict=True)
        near = across.edge_is_near_fold + along.cell_is_near_fold > 0
        return self.equation.fluxes(fields, through, edge_geometry(across, along), near)

    def rates(
        self, fields: Values, cell: Cell, axes: tuple[Axis, Axis], coefficients: Values, dt: Value
    ) -> Values:
        normals = crossing(*axes), crossing(*axes[::-1])
        return self.equation.rates(fields, cell, normals, coefficients, dt)
