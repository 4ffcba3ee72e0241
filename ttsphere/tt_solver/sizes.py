"""The size of the weakest feature that the user put in, which every default tolerance follows."""

from functools import cached_property
from typing import Any

import jax
import numpy as np

from ttsphere.equations import forced
from ttsphere.equations.equation import Equation
from ttsphere.equations.fields import Field, Group
from ttsphere.scheme.problem import Problem
from ttsphere.tt_solver.detail import FAINTEST, Survey, by_group, survey

# What a flow makes of a hill is at least this share of the hill's height.
RESPONSE = 0.3
# A steady source, or an eddy in a given wind, counts for what it does in this many steps.
STEPS = 32


def without_carriers(equation: Equation, stored: np.ndarray, fields: list[Field]) -> np.ndarray:
    """Scaled slots (slot, ...), with these fields as winds or mixing ratios."""
    if not (carried := [field for field in fields if field.carrier]):
        return stored
    missing = np.zeros((len(equation.scales) - len(stored), *stored.shape[1:]))
    result: Any = np.concatenate([stored, missing])
    parts = equation.split(result)
    for field, carrier in [(one, 1 / equation.carrier_of(one, parts)) for one in carried]:
        for part in parts[field.name]:
            part *= carrier
    return result[: len(stored)]


def is_transport(equation: Equation) -> bool:
    """Whether there is nothing but tracers in a given wind."""
    return len(equation.passive) == equation.variables


class Sizes:
    """Arrays have an entry for each of the equation's groups, in scaled units."""

    def __init__(self, problem: Problem, n: int, dt: float, parts: Any = lambda _: 1) -> None:
        self.problem, self._n, self._dt, self._parts = problem, n, dt, parts
        equation = self.equation = problem.equation
        self.groups = list(equation.groups.values())
        # Of a field that varies, the values without their slopes.
        fixed = [equation.slots(one)[: one.width // (1 + one.varies)] for one in self._fixed]
        self.fixed_groups = [Group(slots, (1.0,) * len(slots)) for slots in fixed]

    @property
    def _fixed(self) -> list[Field]:
        return [one for one in self.equation.state_fields if one.fixed and not one.internal]

    def scaled(self, points: np.ndarray) -> np.ndarray:
        return (self.problem.initial(points).T / np.array(self.equation.scales)).T

    def variables(self, points: np.ndarray) -> np.ndarray:
        """The first of the `scaled` fields."""
        scales = self.equation.scales[: self.equation.variables]
        return (self.problem.variables(points).T / np.array(scales)).T

    @cached_property
    def start(self) -> Survey:
        """Of the `groups`, and then the `fixed_groups`."""
        fields = list(self.equation.state_fields)

        def values(points: np.ndarray) -> np.ndarray:
            return without_carriers(self.equation, self.scaled(points), fields)

        return survey(values, self.groups + self.fixed_groups, self._n, self._parts)

    @cached_property
    def weakest(self) -> np.ndarray:
        """Infinite where nothing is known to be weak, and 0 where anything may yet come."""
        equation, count, inputs = self.equation, len(self.groups), self.problem.inputs
        varies = bool(inputs and any(series.times for series in inputs.series))
        if varies or (
            equation.forcing and equation.forcing.is_sudden and equation.forcing.reads_time
        ):
            return np.zeros(count)
        own, fixed = np.split(np.where(self.start.range > 0, self.start.weakest, np.inf), [count])
        moved = STEPS * self._dt * equation.speed / equation.planet.radius
        if is_transport(equation):
            # An eddy displaces a tracer, whose range may be spread over the whole sphere.
            is_eddy = self.start.weakest[count:] < self.start.range[count:]
            eddy = fixed[is_eddy].min() if is_eddy.any() else 0.0
            effect = moved * eddy * self.start.range[:count]
            own = np.minimum(own, np.where(effect > 0, effect, np.inf))
        elif not equation.needs_laplacian:
            is_flow = [not set(group.slots) <= set(equation.passive) for group in self.groups]
            own = np.where(is_flow, np.minimum(own, RESPONSE * fixed.min(initial=np.inf)), own)
        if equation.forcing and (equation.forcing.given or equation.forcing.reads_place):
            rates = survey(self._rates, self.groups, self._n)
            own = np.minimum(own, np.where(rates.range > 0, moved * rates.weakest, np.inf))
        return own

    def _rates(self, points: np.ndarray) -> np.ndarray:
        given = self.problem.inputs.given if self.problem.inputs else ()
        read = np.concatenate([self.scaled(points), *(one.at_start(points) for one in given)])
        rates = np.zeros((self.equation.variables, *points.shape[1:]))
        with jax.enable_x64(True):
            added = forced.added(self.equation.dynamics, list(read), list(points), 0.0)
        rates[: len(added)] = added
        return rates

    @cached_property
    def shares(self) -> np.ndarray:
        """`weakest` over the start's range, or 1 if that is more."""
        ranges = self.start.range[: len(self.groups)]
        return np.minimum(
            np.divide(self.weakest, ranges, np.ones_like(ranges), where=ranges > 0), 1
        )

    def present(self, ranges: np.ndarray) -> np.ndarray:
        """From each variable's range now. Features are taken to fade as their group does.

        In a tracer that physics changes, such as the humidity, they are taken to grow with it too.
        """
        equation, ranges = self.equation, by_group(self.groups, ranges)
        changed = equation.physics.changes if equation.physics else ()
        tracers = {one.name for one in equation.state_fields if one.tracer and one.name in changed}
        most = np.where([name in tracers for name in equation.groups], np.inf, self.weakest)
        return np.maximum(np.minimum(most, self.shares * ranges), FAINTEST * ranges)
