"""Between an equation's fields and what users call them: height, u, v and so on, in SI units."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import jax.numpy as jnp

from ttsphere.equations.advection import Advection
from ttsphere.equations.base import Value, Values, dot
from ttsphere.equations.primitive import HEAT, PRESSURE, Primitive
from ttsphere.equations.shallow_water import ShallowWater

Moving = Advection | ShallowWater
AnyFlow = Moving | Primitive
Named = dict[str, Value]


@dataclass(frozen=True)
class Place:
    """A point of the unit sphere: x goes through 0 degrees east, and z through the north pole."""

    x: Value
    y: Value
    z: Value

    @property
    def lon(self) -> Value:
        """In degrees, from -180 to 180."""
        return jnp.degrees(jnp.arctan2(self.y, self.x))

    @property
    def lat(self) -> Value:
        """In degrees."""
        return jnp.degrees(jnp.arctan2(self.z, self.cos_lat))

    @cached_property
    def cos_lat(self) -> Value:
        return jnp.sqrt(self.x * self.x + self.y * self.y)


def _east_north(place: Place) -> tuple[Values, Values]:
    pole = jnp.where(place.cos_lat == 0, 1.0, 0.0)  # where the longitude is taken as 0
    inverse = 1 / (place.cos_lat + pole)
    cos_lon, sin_lon = (place.x + pole) * inverse, place.y * inverse
    return [-sin_lon, cos_lon, 0.0], [-place.z * cos_lon, -place.z * sin_lon, place.cos_lat]


def wind_of(vector: Values, place: Place) -> Named:
    east, north = _east_north(place)
    return {"u": dot(vector, east), "v": dot(vector, north)}


def _vector(u: Value, v: Value, place: Place) -> Values:
    return [u * east + v * north for east, north in zip(*_east_north(place), strict=True)]


def _tracers(equation: ShallowWater) -> dict[str, int]:
    first = equation.variables - len(equation.tracers)
    return {f"tracer_{name}": first + i for i, (name, _) in enumerate(equation.tracers)}


def _carried_names(equation: Primitive) -> list[str]:
    return ["temperature", *(f"tracer_{name}" for name, _ in equation.tracers)]


def _aloft(equation: Primitive, pressure: Value, own: Values, place: Place) -> Named:
    """From the scaled variables of one level, or of all."""
    inverse = 1 / pressure
    values = [one * inverse * scale for one, scale in zip(own, equation.level_scales, strict=True)]
    carried = dict(zip(_carried_names(equation), values[HEAT:], strict=True))
    return {"surface_pressure": PRESSURE * pressure, **wind_of(values[:HEAT], place), **carried}


def _stored(equation: Primitive, pressure: Value, named: Mapping[str, Value], place: Place) -> list:
    """The inverse of `_aloft`, which also serves for rates. What is not named is zero."""
    wind = _vector(named.get("u", 0.0), named.get("v", 0.0), place)
    values = [*wind, *(named.get(name, 0.0) for name in _carried_names(equation))]
    pairs = zip(values, equation.level_scales, strict=True)
    return [pressure * one * (1 / scale) for one, scale in pairs]


def in_cell(equation: AnyFlow, scaled: Values, place: Place, seconds: Value) -> Named:
    """What a tendency sees, from `forced.cell_size` values."""
    if not isinstance(equation, Primitive):
        return to_named(equation, scaled, place, seconds)
    pressure, *own, sigma = scaled
    where = {"sigma": sigma, "pressure": PRESSURE * pressure * sigma}
    return _aloft(equation, pressure, own, place) | where


def evolving_names(equation: AnyFlow) -> list[str]:
    """Those that a tendency may change."""
    if isinstance(equation, Primitive):
        return ["u", "v", *_carried_names(equation)]
    if isinstance(equation, Advection):
        return ["tracer"]
    return ["height", "u", "v", *_tracers(equation)]


def fixed_names(equation: AnyFlow) -> list[str]:
    if isinstance(equation, Primitive):
        return ["ground_height"]
    if isinstance(equation, Advection):
        return [] if equation.stream else ["u", "v"]
    return ["bed"] * equation.has_bed


def to_named(equation: AnyFlow, scaled: Values, place: Place, seconds: Value = 0.0) -> Named:
    """The evolving and the fixed fields, and for shallow water the depth. Levels come first."""
    if isinstance(equation, Primitive):
        stack = jnp.asarray(scaled)
        ground = {"ground_height": equation.ground_height(PRESSURE * stack[-1])}
        return _aloft(equation, stack[0], list(equation.by_level(stack)), place) | ground
    fields = [field * scale for field, scale in zip(scaled, equation.scales, strict=True)]
    if isinstance(equation, Advection):
        wind = {} if equation.stream else wind_of(equation.wind(fields, [seconds]), place)
        return {"tracer": fields[0]} | wind
    depth = equation.content(fields)
    inverse = 1 / depth
    return {
        "height": fields[0],
        "depth": depth,
        **wind_of([momentum * inverse for momentum in fields[1:4]], place),
        **{name: fields[v] / fields[equation.carrier] for name, v in _tracers(equation).items()},
        **dict.fromkeys(fixed_names(equation), fields[-1]),
    }


def from_named(equation: AnyFlow, named: Mapping[str, Value], place: Place) -> Values:
    """The scaled fields, from all the evolving and the fixed ones."""
    if isinstance(equation, Primitive):
        pressure, ground = (
            jnp.broadcast_to(one / PRESSURE, place.x.shape)
            for one in (named["surface_pressure"], equation.ground_field(named["ground_height"]))
        )
        shape = equation.levels, *pressure.shape
        own = [jnp.broadcast_to(one, shape) for one in _stored(equation, pressure, named, place)]
        return [pressure, *jnp.stack(own, axis=1).reshape(-1, *pressure.shape), ground]
    if isinstance(equation, Advection):
        wind = [] if equation.stream else _vector(named["u"], named["v"], place)
        fields = [named["tracer"], *wind]
    else:
        bed = [named[name] for name in fixed_names(equation)]
        depth = equation.content([named["height"], *bed])
        carried = [
            *_vector(named["u"], named["v"], place),
            *[1.0] * bool(equation.carrier),
            *(named[name] for name in _tracers(equation)),
        ]
        fields = [named["height"], *(depth * value for value in carried), *bed]
    return [field / scale for field, scale in zip(fields, equation.scales, strict=True)]


def scaled_rates(
    equation: AnyFlow, scaled: Values, rates: Mapping[str, Value], place: Place
) -> Values:
    """The variables' rates in scaled time, from those of some named fields, per second.

    Added water has the velocity and the mixing ratios of the water that it joins.
    """
    seconds = equation.planet.radius / equation.speed
    if isinstance(equation, Primitive):
        return _stored(equation, seconds * scaled[0], rates, place)
    if isinstance(equation, Advection):
        result = [rates["tracer"]]
    else:
        depth = equation.content(scaled) * equation.mean_depth
        push = _vector(rates.get("u", 0.0), rates.get("v", 0.0), place)
        result = [0.0, *(depth * part for part in push), *[0.0] * (equation.variables - 4)]
        for name, v in _tracers(equation).items():
            result[v] = depth * rates.get(name, 0.0)
        if "height" in rates:
            result[0], growth = rates["height"], rates["height"] / depth
            for v in range(1, equation.variables):
                result[v] = result[v] + growth * scaled[v] * equation.scales[v]
    return [rate * (seconds / scale) for rate, scale in zip(result, equation.scales, strict=False)]
