"""The base class of all equations: what follows from their fields, and what each must add.

Equations work on the unit sphere in scaled variables. Their pointwise functions use plain
arithmetic only, so that the same code runs on JAX arrays and compiles into the CPU kernels.
"""

import math
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ttsphere.equations.base import (
    Cell,
    Edge,
    Forcing,
    Planet,
    Value,
    Values,
    Window,
)
from ttsphere.equations.conversions import Conversions
from ttsphere.equations.fields import Field, Group, assign_slots
from ttsphere.errors import InputError

# The methods that hold an equation's fluxes, by the order of the scheme.
FLUXES = {2: ("edge_flux", "tendency"), 5: ("point_flux", "point_tendency")}


class Invariant(NamedTuple):
    """A weighted sum of the variables' totals in SI units, which the equations conserve."""

    weights: np.ndarray
    slots: tuple[int, ...]  # the variables in which to make up for a loss


class Equation(Conversions):
    """A subclass is a frozen dataclass that has `fields`, `speed`, a `signal_speed` and fluxes.

    A state is a stack of slots: one for each component of each field, on each level. The evolving
    ones, called variables, come first. Slot 0 is a conserved scalar, such as the height.
    """

    planet: Planet
    forcing: Forcing | None = None
    physics: Any = None  # a `physics.Suite`
    levels: int = 0
    tracers: Any = None  # if it can be given any: each one's name, less "tracer_", and its scale
    water: tuple[str, ...] = ()  # the kinds that it has, of `equations/water.py`
    axis: tuple[float, float, float] = (0.0, 0.0, 1.0)  # of the planet's rotation

    # Whether its fluxes are gradients, which need the stencil of scheme/diffusion/laplacian.py.
    needs_laplacian = False
    reads_place = False  # whether its own terms may act on a few cells alone, by their place
    # The share of the stable step that is taken by default, with a limiter or at fifth order.
    careful_share = 1.0
    # Whatever a user wrote of it, from one cell's fields and position. It is tried in the kernels,
    # and tells a restart whether the equation is the same.
    users_terms: Any = None
    # Whether its fluxes read an edge's `owner`.
    reads_edge_owner = False
    # Options that only it takes, and that a problem made with it does not fix.
    options: tuple[str, ...] = ()
    # What a start must have besides finite values, for a message.
    sound_start = "physical"

    @property
    def fields(self) -> tuple[Field, ...]:
        """The evolving fields, then the fixed ones."""
        raise NotImplementedError(f"{type(self).__name__} declares no `fields`")

    if TYPE_CHECKING:

        @property
        def speed(self) -> float:
            """The unit of velocity, in m/s. The unit of time is the planet's radius over this."""

    @property
    def settings(self) -> dict[str, Any]:
        """The options that have an effect on it, with the values that it was made with."""
        return {"radius": self.planet.radius}

    # What follows from the declarations. Scales may be traced, so they are never cached.

    @property
    def state_fields(self) -> tuple[Field, ...]:
        """Its `fields`, with the physics' diagnostics before the fixed ones."""
        more = self.physics.diagnostics if self.physics else ()
        return tuple(sorted((*self.fields, *more), key=lambda field: field.fixed))

    @cached_property
    def dynamics(self) -> "Equation":
        """The same without its physics, whose variables are the first of this one's."""
        return replace(self, physics=None) if self.physics else self  # type: ignore[type-var]

    @cached_property
    def _slots(self) -> dict[str, list[range]]:
        return assign_slots(self.state_fields, self.levels)

    def field(self, name: str) -> Field:
        return next(field for field in self.state_fields if field.name == name)

    def slots(self, *fields: Field | str) -> tuple[int, ...]:
        """Of every component of these fields, on every level, in the state's order."""
        names = [one if isinstance(one, str) else one.name for one in fields]
        return tuple(sorted(slot for name in names for part in self._slots[name] for slot in part))

    def slot(self, name: str) -> int:
        """A field's first."""
        return self._slots[name][0][0]

    @cached_property
    def variables(self) -> int:
        """How many slots evolve."""
        return len(self.slots(*(field for field in self.state_fields if not field.fixed)))

    @cached_property
    def conserved(self) -> tuple[int, ...]:
        """The variables that change by their horizontal fluxes alone."""
        return self.slots(
            *(one for one in self.state_fields if one.conserved and not one.on_levels)
        )

    def is_fed(self, field: Field) -> bool:
        """Whether the forcing or the physics gives it new values."""
        changes = [one.changes for one in (self.forcing, self.physics) if one]
        return any(name in one for one in changes for name in field.names)

    def keeps(self, field: Field) -> bool:
        """Whether the field's mass stays as it is, even with the forcing and the physics."""
        is_carried = not field.carrier or self.keeps(self.field(field.carrier))
        return field.conserved and is_carried and not self.is_fed(field)

    @property
    def keeps_content(self) -> bool:
        """The same for `content`."""
        return self.keeps(self.fields[0])

    @property
    def invariants(self) -> list[Invariant]:
        """Restoring one changes none that comes before it."""
        kept = [one for one in self.state_fields if not one.fixed and self.keeps(one)]
        return [Invariant(self.mass_weights(one), self.slots(one)) for one in kept]

    def mass_weights(self, field: Field) -> np.ndarray:
        """Of each variable, in a sum that is the field's mass."""
        return np.isin(np.arange(self.variables), self.slots(field)).astype(float)

    @cached_property
    def passive(self) -> tuple[int, ...]:
        """The variables of the tracers."""
        return self.slots(*(field for field in self.state_fields if field.tracer))

    @property
    def accumulations(self) -> tuple[int, ...]:
        """The variables that only ever grow from zero, so that no output may show them below it."""
        return ()

    @cached_property
    def damped(self) -> tuple[int, ...]:
        """The variables that viscosity and hyperdiffusion act on.

        They smooth what is stored. Over mountains or a bed, that would move air, heat and tracers
        up the slopes, and not together. So there they act on the momentum alone.
        """
        scalars = [field for field in self.fields if field.carrier and not field.is_vector]
        if scalars and (self.levels or self.fields[0].bottom):
            return self.slots(*(one for one in self.fields if one.is_vector and not one.fixed))
        return tuple(range(self.dynamics.variables))

    @property
    def wind_field(self) -> Field | None:
        """The first vector that evolves."""
        return next((one for one in self.fields if one.is_vector and not one.fixed), None)

    def with_scale(self, tracer: str, scale: float) -> "Equation":
        pairs = tuple((n, scale if f"tracer_{n}" == tracer else old) for n, old in self.tracers)
        return replace(self, tracers=pairs)  # type: ignore[type-var]

    @cached_property
    def groups(self) -> dict[str, Group]:
        """Every variable is in one. A field that names no group has one under its own name."""
        members: dict[str, dict[int, float]] = {}
        for field in self.state_fields:
            if not field.fixed:
                weights = dict.fromkeys(self.slots(field), field.weight)
                members.setdefault(field.group or field.name, {}).update(weights)
        return {
            name: Group(*zip(*sorted(one.items()), strict=True)) for name, one in members.items()
        }

    @property
    def slot_names(self) -> list[str]:
        """Of the variables, such as "height * wind[x]"."""
        names = {}
        for field in self.state_fields:
            carrier = f"{field.carrier} * " if field.carrier else ""
            for axis, slots in zip("xyz", self._slots[field.name], strict=False):
                for level, slot in enumerate(slots):
                    index = ", ".join([axis] * field.is_vector + [str(level)] * field.on_levels)
                    names[slot] = carrier + field.name + (index and f"[{index}]")
        return [names[slot] for slot in range(self.variables)]

    @property
    def scales(self) -> tuple[float, ...]:
        """The SI size of one scaled unit of each slot."""
        stored: dict[str, float] = {}
        for field in self.state_fields:
            stored[field.name] = field.scale * (stored[field.carrier] if field.carrier else 1.0)
        by_slot = {slot: scale for name, scale in stored.items() for slot in self.slots(name)}
        return tuple(by_slot[slot] for slot in range(len(by_slot)))

    @property
    def evolving_names(self) -> list[str]:
        return [name for field in self.state_fields if not field.fixed for name in field.names]

    @property
    def fixed_names(self) -> list[str]:
        return [name for field in self.state_fields if field.fixed for name in field.names]

    @property
    def forced_names(self) -> list[str]:
        """Those that a tendency may change."""
        own = (one for one in self.fields if not one.fixed and one.on_levels == bool(self.levels))
        return [name for field in own for name in field.names]

    # The physics.

    def coefficients(self, seconds: Value) -> Values:
        """The scalars that the pointwise functions need at this time."""
        return []

    def content(self, fields: Values) -> Value:
        """What is conserved, per unit area: linear in the fields."""
        bottom = self.fields[0].bottom
        return fields[0] - fields[self.slot(bottom)] if bottom else fields[0]

    def signal_speed(self, fields: Values) -> Value:
        """The fastest signal in m/s, from slots in SI units."""
        raise NotImplementedError(f"{type(self).__name__} has no `signal_speed`")

    @property
    def unslowed_speed(self) -> float:
        """In m/s: of any long waves that outrun the `signal_speed`, which is that of short ones."""
        return 0.0

    @property
    def longest_step(self) -> float:
        """In seconds: any limit besides that of the fastest signal."""
        return math.inf

    def faults(self, fields: Values) -> dict[str, Value]:
        """Where finite, scaled fields are unphysical, under a description of each fault."""
        return {}

    def faulty_level(self, before: np.ndarray, after: np.ndarray) -> str:
        """The name of the level on which a column went bad, from its slots in SI units."""
        return ""

    # The fluxes. Flux i is that of variable i.

    def check_order(self, order: int) -> None:
        """Raises InputError unless the equation has fluxes of its own at this order."""
        if self.needs_laplacian:
            return
        lineage = type(self).__mro__

        def defined_in(one: int) -> int:
            return min(i for i, kind in enumerate(lineage) if vars(kind).keys() & FLUXES[one])

        name, other = type(self).__name__, next(one for one in FLUXES if one != order)
        if defined_in(order) > defined_in(other) or lineage[defined_in(order)] is Equation:
            raise InputError(
                f"{name} has no fluxes of its own at order {order}: give it "
                f"{' and '.join(FLUXES[order])}"
                + f", or use --order {other}"
                * (defined_in(other) < defined_in(order))
            )

    def for_cell_averages(self, width: float) -> "Equation":
        """The equation that a fifth-order reconstruction solves, on cells of this many radians."""
        return self

    def edge_flux(self, left: Values, right: Values, edge: Edge, coefficients: Values) -> Values:
        """At order 2: the fluxes through the whole edge, then whatever else `tendency` needs."""
        raise NotImplementedError

    def tendency(self, fields: Values, cell: Cell, coefficients: Values, dt: Value) -> Values:
        """At order 2: the rate of change of each variable."""
        raise NotImplementedError

    def point_values(self, fields: Values) -> Values:
        """At order 5: what `point_flux` needs of each cell, whatever the direction."""
        return []

    def point_flow(
        self, fields: Values, normal: Values, position: Values, coefficients: Values
    ) -> Values:
        """And what it needs in one direction. `normal` has the length of an edge."""
        return []

    def point_flux(self, window: Window, edge: Edge, coefficients: Values) -> Values:
        """At order 5: the fluxes through the window's middle, then what `point_tendency` needs."""
        raise NotImplementedError

    def point_tendency(
        self,
        fields: Values,
        cell: Cell,
        normals: tuple[Values, Values],
        coefficients: Values,
        dt: Value,
    ) -> Values:
        """At order 5: the rate of each variable. `normals` are those of `point_flow`."""
        raise NotImplementedError
