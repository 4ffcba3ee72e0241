"""The equations of a shallow atmosphere on hybrid levels: their fields. scheme/air/ solves them.

The variables are the surface pressure and then, level by level from the top, the level's mass times
the Cartesian wind, the temperature, any water and any tracers. That mass is the layer's thickness
over its share of the column, so on sigma levels it is the surface pressure. The one fixed field
gives the ground: it is the surface pressure of an isothermal atmosphere at rest. Both are
interpolated alike across the cube's edges, so such an atmosphere stays at rest to rounding.

Without the hydrostatic assumption, each level ends with two more: its mass times w, and times the
log of the pressure over the hydrostatic pressure. The levels still follow the hydrostatic one.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import jax.numpy as jnp
import numpy as np

from ttsphere.equations.base import Forcing, Planet, Value, Values
from ttsphere.equations.conversions import Parts
from ttsphere.equations.equation import Equation, Invariant
from ttsphere.equations.fields import Field
from ttsphere.equations.levels import GAMMA, GAS_CONSTANT, PRESSURE, Levels, upright
from ttsphere.equations.named import Named, Place
from ttsphere.equations.shallow_water import FROUDE
from ttsphere.equations.water import EXCHANGES, FALLEN, KINDS, VAPOUR, lightness, with_gain
from ttsphere.errors import InputError

TEMPERATURE = 288.0  # K: the unit of temperature
# Among a level's variables.
HEAT = 3
# Surface pressure varies this much less than temperature, when both are scaled.
WARMTH = 0.1
# The default step allows for winds of this many m/s, which a calm start may later have.
LEAST_WIND = 35.0
# In air of WAVE_TEMPERATURE, the shortest gravity waves are slowed to this many m/s, or to
# WAVE_SHARE of the speed that the step allows if that is more. See scheme/air/fast_waves.py.
SLOWEST_WAVES, WAVE_SHARE, WAVE_TEMPERATURE = 55.0, 1 / 3, 260.0
# What a non-hydrostatic run adds, in the state's order.
W, DEPARTURE = "w", "pressure_departure"


@dataclass(frozen=True)
class Primitive(Equation):
    levels: int
    planet: Planet = Planet()
    hybrid: Levels | None = None  # by default the levels are even in sigma
    tracers: tuple[tuple[str, float], ...] = ()  # each one's name and typical largest mixing ratio
    forcing: Forcing | None = None
    physics: Any = None
    damps_evenly: bool = False  # whether every cell has the damping that the cube's edges need
    water: tuple[str, ...] = ()
    nonhydrostatic: bool = False
    # For fine grids, if it is: no wave is slowed, so sound sets the step, and w has a sponge.
    short_steps: bool = False

    speed = (GAS_CONSTANT * TEMPERATURE) ** 0.5
    sound_start = "pressure and temperature positive"

    @classmethod
    def on(cls, levels: int | Levels, planet: Planet) -> "Primitive":
        if isinstance(levels, Levels):
            return cls(levels.count, planet, None if levels.is_even else levels)
        return cls(levels, planet)

    @cached_property
    def vertical(self) -> Levels:
        return self.hybrid or Levels.even(self.levels)

    @property
    def fields(self) -> tuple[Field, ...]:
        aloft = partial(Field, on_levels=True, carrier="surface_pressure")
        vertical_motion = (
            aloft(W, "m s-1", self.speed, group="flow", weight=FROUDE),
            aloft(DEPARTURE, group="flow"),
        )
        return (
            Field("surface_pressure", "Pa", PRESSURE, conserved=True, group="flow"),
            aloft("wind", "m s-1", self.speed, components=("u", "v"), group="flow", weight=FROUDE),
            aloft("temperature", "K", TEMPERATURE, group="flow", weight=WARMTH),
            *(
                aloft(name, "kg kg-1", KINDS[name].scale, conserved=True, tracer=True)
                for name in self.water
            ),
            *(
                aloft(f"tracer_{name}", "1", peak, conserved=True, tracer=True)
                for name, peak in self.tracers
            ),
            *vertical_motion * self.nonhydrostatic,
            Field("ground", "Pa", PRESSURE, fixed=True, internal=True),
        )

    @property
    def settings(self) -> dict[str, Any]:
        return vars(self.planet) | ({} if self.hybrid else {"levels": self.levels})

    @cached_property
    def per_level(self) -> int:
        return sum(field.width for field in self.fields if field.on_levels)

    @property
    def scaled_gravity(self) -> float:
        return self.planet.gravity * self.planet.radius / self.speed**2

    def virtual_temperature(self, temperature: Value, ratios: Values) -> Value:
        """That of dry air with the same density, from one cell's scaled values. The pressure
        gradient, the geopotential and the work of compression use it.
        """
        if not self.water:
            return temperature
        pairs = zip(self.water, ratios, strict=False)
        return temperature * lightness({name: KINDS[name].scale * one for name, one in pairs})

    def after_physics(self, scaled: Values, changes: Mapping[str, Value], place: Place) -> Value:
        """A layer keeps its dry air, and gains or loses the mass of the water that changed."""
        after = self.updated(scaled, changes, place)
        if not (wet := [name for name in self.water if name in changes]):
            return after
        old, new = self.split(scaled), self.split(after)
        growth = 1.0
        if "surface_pressure" in changes:
            growth = self.vertical.masses(after[0]) / self.vertical.masses(scaled[0])
        gain = sum(KINDS[name].scale * (new[name][0] - growth * old[name][0]) for name in wet)
        own: Values = list(self.by_level(after))
        surface, own = with_gain(self.vertical, after[0], gain, own[: HEAT + 1], own[HEAT + 1 :])
        aloft = jnp.stack(own, axis=1).reshape(-1, *surface.shape)
        return jnp.concatenate([surface[None], aloft, after[1 + len(aloft) :]])

    def _changes_water(self, part: Any) -> bool:
        return bool(part and part.changes & set(self.water))

    def keeps(self, field: Field) -> bool:
        """Rain lightens the air, but takes no tracer with it."""
        if field.carrier:
            return field.conserved and not (self.is_fed(field) or self.is_fed(self.fields[0]))
        return super().keeps(field) and not self._changes_water(self.physics)

    @property
    def keeps_content(self) -> bool:
        """Water that a tendency adds takes the place of dry air."""
        return super().keeps(self.fields[0]) and not self._changes_water(self.forcing)

    @property
    def invariants(self) -> list[Invariant]:
        """Under moist physics: the water with what has left and joined it, and the dry air."""
        found = super().invariants
        if not (self.physics and self._changes_water(self.physics) and self.keeps_content):
            return found
        water = sum(self.mass_weights(self.field(name)) for name in self.water)
        crossed = [one for one in self.physics.diagnostics if one.name in EXCHANGES]
        lost = sum(EXCHANGES[one.name] * self.mass_weights(one) for one in crossed)
        if self.physics.conserves_water:
            found.append(Invariant(np.add(water, self.planet.gravity * lost), self.slots(VAPOUR)))
        return [*found, Invariant(self.mass_weights(self.fields[0]) - water, (0,))]

    @property
    def accumulations(self) -> tuple[int, ...]:
        return self.slots(*(one for one in self.state_fields if one.name == FALLEN))

    def mass_weights(self, field: Field) -> np.ndarray:
        weights = super().mass_weights(field)
        if field.on_levels:
            weights[list(self.slots(field))] *= self.vertical.table.share
        return weights

    def carrier_of(self, field: Field, parts: Parts) -> Value:
        if not field.carrier or self.vertical.is_sigma:
            return super().carrier_of(field, parts)
        return parts["mass"] if "mass" in parts else self.vertical.masses(parts[field.carrier][0])

    @property
    def fixed_names(self) -> list[str]:
        return ["ground_height"]

    def to_named(self, scaled: Values, place: Place, seconds: Value = 0.0) -> Named:
        ground = self.ground_height(PRESSURE * scaled[-1])
        return super().to_named(scaled, place, seconds) | {"ground_height": ground}

    def from_named(self, named: Mapping[str, Value], place: Place) -> Values:
        ground = self.ground_field(named["ground_height"])
        return super().from_named({**named, "ground": ground}, place)

    def pressures(self, scaled: Values) -> Named:
        surface, factor = PRESSURE * scaled[0], 1.0
        if self.nonhydrostatic:
            (lower,) = self.values_of(self.field(DEPARTURE), self.split(scaled))
            factor = lower.__array_namespace__().exp(self.vertical.at_levels(lower))
        return {
            "pressure": factor * self.vertical.pressures(surface),
            "interface_pressure": self.vertical.interfaces(surface),
            "pressure_thickness": self.vertical.thicknesses(surface),
        }

    @property
    def cell_size(self) -> int:
        """The surface pressure, one level's variables, its mass and its pressure."""
        return self.per_level + 3

    def split_cell(self, cell: Values) -> Parts:
        own = iter(cell)
        parts = {f.name: [next(own) for _ in range(f.width)] for f in self.fields if not f.fixed}
        return parts | {"mass": next(own)}

    def in_cell(self, cell: Values, place: Place, seconds: Value) -> Named:
        where = {"sigma": cell[-1] / cell[0], "pressure": PRESSURE * cell[-1]}
        return super().in_cell(cell, place, seconds) | where

    def by_level(self, fields: Value) -> Value:
        """From an array (field, ...) to the levels' variables: (variable, level, ...)."""
        own = fields[1 : 1 + self.levels * self.per_level]
        return own.reshape(self.levels, self.per_level, *own.shape[1:]).swapaxes(0, 1)

    def carried(self, fields: Value) -> Value:
        """The same without the mass, from fields in SI units: wind, temperature and ratios."""
        return self.by_level(fields) / (PRESSURE * self.vertical.masses(fields[0] / PRESSURE))

    def ground_field(self, height: Value) -> Value:
        """The fixed field in Pa, from the ground's height in m. NumPy or JAX."""
        fall = -height * self.planet.gravity / self.speed**2
        return PRESSURE * fall.__array_namespace__().exp(fall)

    def ground_height(self, field: Value) -> Value:
        log = field.__array_namespace__().log
        return log(PRESSURE / field) * (self.speed**2 / self.planet.gravity)

    def coefficients(self, seconds: Value) -> Values:
        return [2 * self.planet.rotation * self.planet.radius / self.speed]

    def content(self, fields: Values) -> Value:
        """The mass of dry air, with that above the lid."""
        shares = self.vertical.table.share
        wet = (zip(shares, self.slots(name), strict=True) for name in self.water)
        water = sum(share * fields[slot] for kind in wet for share, slot in kind)
        return (fields[0] - water) / self.planet.gravity

    def signal_speed(self, fields: Values) -> Value:
        """Of the slowed gravity waves, which feel the column's mean temperature, on the wind.

        With short steps it is that of sound, and as much again as the wind is left for updraughts.
        """
        carried, shares = self.carried(np.asarray(fields)), self.vertical.table.share
        wind = np.maximum(np.sqrt(np.sum(carried[:HEAT] ** 2, axis=0)).max(axis=0), LEAST_WIND)
        if self.short_steps:
            return np.sqrt(GAMMA * GAS_CONSTANT * carried[HEAT].max(axis=0)) + 2 * wind
        mean = np.sum(upright(shares / shares.sum(), fields[0]) * carried[HEAT], axis=0)
        warmth = np.sqrt(mean / WAVE_TEMPERATURE)
        return np.maximum(wind + SLOWEST_WAVES * warmth, wind / (1 - WAVE_SHARE))

    @property
    def unslowed_speed(self) -> float:
        """That of sound in warm air."""
        return 350.0

    @property
    def longest_step(self) -> float:
        """In seconds, for inertial waves."""
        return 0.5 / abs(self.planet.rotation) if self.planet.rotation else np.inf

    def check_order(self, order: int) -> None:
        if order != 5:
            raise InputError("the atmosphere is solved at fifth order only; drop --order")

    def faults(self, fields: Values) -> dict[str, Value]:
        (heats,), least = self.split(fields)["temperature"], self.vertical.least_surface_pressure
        low = f"under {least / 100:.4g} hPa, where these levels cross" if least else "not positive"
        return {
            f"the surface pressure is {low}": fields[0] <= least / PRESSURE,
            "the temperature is not positive": (heats <= 0).any(axis=0),
        }

    def faulty_level(self, before: np.ndarray, after: np.ndarray) -> str:
        """If several went bad, the one that had the strongest wind for its temperature."""
        (*wind, heat), now = self.carried(before)[: HEAT + 1], self.by_level(after)
        is_bad = ~np.isfinite(now).all(axis=0) | (now[HEAT] <= 0)
        strength = np.nan_to_num(np.sum(np.square(wind), axis=0) / abs(heat))
        return self.vertical.name(int(np.argmax(np.where(is_bad | ~is_bad.any(), strength, -1))))
