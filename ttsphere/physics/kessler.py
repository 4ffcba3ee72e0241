"""Kessler's warm rain, in the form of Klemp, Skamarock and Park (2015) that DCMIP-2016 uses."""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

import jax
import jax.numpy as jnp
from pydantic import Field

from ttsphere.equations.base import Value
from ttsphere.equations.named import Named, Place
from ttsphere.equations.physics import Physics
from ttsphere.equations.water import CLOUD, LATENT_HEAT, RAIN, VAPOUR
from ttsphere.physics import moist_air

HEAT_CAPACITY = 1003.0  # the scheme's own, in J/kg/K
# The step is cut into parts in which rain falls through no more than this share of a layer.
COURANT = 0.8
# Less rain than this, in kg/kg, counts as none in the powers, whose slopes are infinite at zero.
TRACE = 1e-20
Rate = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class Layers(NamedTuple):
    """From the top down, in SI units."""

    density: Value  # of the dry air
    depth: Value
    pressure: Value


class Wet(NamedTuple):
    """The three kinds of water are per dry air."""

    temperature: Value
    vapour: Value
    cloud: Value
    rain: Value
    fallen: Value  # kg/m^2


def _power(base: Value, exponent: float) -> Value:
    return jnp.where(base > TRACE, jnp.exp(exponent * jnp.log(jnp.maximum(base, TRACE))), 0.0)


@dataclass(frozen=True)
class Kessler(Physics):
    cloud_threshold: Rate = 0.001  # kg/kg: cloud beyond this turns into rain
    conversion_rate: Rate = 0.001  # per second, of that excess
    most_parts: Annotated[int, Field(ge=1, le=1000)] = 2  # of a step

    diagnostics = moist_air.BUDGET
    water = (VAPOUR, CLOUD, RAIN)
    conserves_water = True

    def __call__(self, fields: Named, place: Place, seconds: Value, dt: Value) -> Named:
        dry, pressure = 1 - sum(fields[name] for name in self.water), fields["pressure"]
        density = pressure / (moist_air.DRY_AIR * moist_air.virtual_temperature(fields))
        # With the layers' true depths, the fall conserves water.
        layers = Layers(dry * density, moist_air.layer_masses(fields) / density, pressure)
        # Only a run without the limiter has water below zero, and that is left as it is.
        ratios = [jnp.maximum(fields[name], 0.0) / dry for name in self.water]
        before = Wet(fields["temperature"], *ratios, fields["precipitation"])  # type: ignore[call-arg]
        temperature, *ratios, fallen = self.rained(layers, before, dt)
        water = zip(self.water, ratios, strict=True)
        found = {name: dry * ratio + jnp.minimum(fields[name], 0.0) for name, ratio in water}
        return found | {"temperature": temperature, "precipitation": fallen}

    def rained(self, layers: Layers, air: Wet, dt: Value) -> Wet:
        crossed = dt * _fall_speed(layers, air.rain) / layers.depth
        parts = jnp.clip(jnp.ceil(jnp.max(crossed[1:]) / COURANT), 1, self.most_parts)

        def one(air: Wet, done: Value) -> tuple[Wet, None]:
            after = self._part(layers, air, dt / parts)
            return jax.tree.map(lambda a, b: jnp.where(done < parts, a, b), after, air), None

        return jax.lax.scan(one, air, jnp.arange(self.most_parts))[0]

    def _part(self, layers: Layers, air: Wet, dt: Value) -> Wet:
        temperature, vapour, cloud, rain, fallen = air
        excess = jnp.maximum(cloud - self.cloud_threshold, 0.0)
        left = jnp.maximum(cloud - dt * self.conversion_rate * excess, 0.0)
        left /= 1 + 2.2 * dt * _power(rain, 0.875)
        rain, reached = _after_fall(layers, rain, dt)
        rain, cloud = rain + (cloud - left), left

        hpa, grams = layers.pressure / 100, layers.density / 1000  # the second per cm^3
        saturated = 3.8 / hpa * jnp.exp(17.27 * (temperature - 273) / (temperature - 36))
        warming = LATENT_HEAT / HEAT_CAPACITY
        slope = saturated * 237.3 * 17.27 / (temperature - 36) ** 2
        condensed = (vapour - saturated) / (1 + warming * slope)
        ventilated = (1.6 + 124.9 * _power(grams * rain, 0.2046)) * _power(grams * rain, 0.525)
        lack = jnp.maximum(saturated - vapour, 0.0) / (grams * (5.4e5 * saturated + 2.55e6 / hpa))
        evaporated = jnp.minimum(dt * ventilated * lack, jnp.clip(-condensed - cloud, 0.0, rain))
        condensed = jnp.maximum(condensed, -cloud)
        net = condensed - evaporated
        new = temperature + warming * net, vapour - net, cloud + condensed, rain - evaporated
        return Wet(*new, fallen + reached)


def _fall_speed(layers: Layers, rain: Value) -> Value:
    thinness = jnp.sqrt(layers.density[-1] / layers.density)
    return 36.34 * _power(layers.density / 1000 * rain, 0.1364) * thinness


def _after_fall(layers: Layers, rain: Value, dt: Value) -> tuple[Value, Value]:
    """The rain in each layer, and what reached the ground.

    It falls by forward differences, as in the original. Where it would cross more than a whole
    layer, the rest of its fall is by backward differences, which are stable at any length.
    """
    masses = layers.density * layers.depth
    # The layers that it crosses are this times a power of its mass.
    reach = dt * _fall_speed(layers, 1 / masses) / layers.depth

    def through(arriving: Value, layer: tuple[Value, Value]) -> tuple[Value, Value]:
        held, reach = layer
        leaving = held * jnp.minimum(reach * _power(held, 0.1364), 1.0)
        beyond = jnp.maximum(reach * _power(held + arriving, 0.1364) - 1, 0.0)
        staying = (held - leaving + arriving) / (1 + beyond)
        return leaving + beyond * staying, staying

    reached, held = jax.lax.scan(through, jnp.zeros_like(masses[0]), (masses * rain, reach))
    return held / masses, reached
