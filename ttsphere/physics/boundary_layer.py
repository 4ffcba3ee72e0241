"""Fluxes from the sea, and mixing in the boundary layer, as in Reed and Jablonowski (2012)."""

from dataclasses import dataclass
from typing import Annotated, Any

import jax
import jax.numpy as jnp
import numpy as np
from pydantic import Field

from ttsphere.equations.base import Planet, Value, Values
from ttsphere.equations.levels import KAPPA, PRESSURE
from ttsphere.equations.named import Named, Place
from ttsphere.equations.physics import Physics
from ttsphere.equations.water import KINDS, VAPOUR
from ttsphere.physics import moist_air
from ttsphere.physics.drag import Positive
from ttsphere.physics.moist_air import DRY_AIR, WATER_VAPOUR, virtual_temperature

Coefficient = Annotated[float, Field(ge=0, le=1)]
# Where no `sea_share` is given, ground turns from sea to land between these heights, in m.
LOWLAND, UPLAND = 200.0, 500.0


@dataclass(frozen=True)
class BoundaryLayer(Physics):
    """It reads `sea_temperature`, and `sea_share`, which is 0 on land. Land has drag alone."""

    heat_exchange: Coefficient = 0.0011  # the bulk coefficient for heat and vapour
    # That for momentum starts at `calm_drag`, and grows with the wind in m/s up to `most_drag`.
    calm_drag: Coefficient = 7e-4
    drag_growth: Coefficient = 6.5e-5
    most_drag: Coefficient = 0.002
    # In Pa: the mixing is even up to this pressure, and fades over this depth above it.
    mixing_top: Positive = 85000.0
    fading_depth: Positive = 10000.0

    diagnostics = moist_air.BUDGET
    water = (VAPOUR,)
    conserves_water = True

    @staticmethod
    def usual_sea(lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
        """In K, for a start that has no sea: the one that DCMIP puts under the baroclinic waves."""
        sine, cosine, phase = np.sin(np.radians(lat)), np.cos(np.radians(lat)), 0.374 * np.pi
        curvature = (10 / 63 - 2 * sine**6 * (cosine**2 + 1 / 3)) * 35 * np.cos(phase) ** 1.5
        turning = (1.6 * cosine**3 * (sine**2 + 2 / 3) - np.pi / 4) * Planet.radius / 2
        shear = 1.5 * np.pi * 35 / DRY_AIR * np.sin(phase) * np.sqrt(np.cos(phase))
        vapour = 0.021 * np.exp(-((lat / 40) ** 4))
        virtual = 288 + shear * (curvature + Planet.rotation * turning)
        return np.asarray(virtual / (1 + (WATER_VAPOUR / DRY_AIR - 1) * vapour))

    def __call__(self, fields: Named, place: Place, seconds: Value, dt: Value) -> Named:
        return self.exchanged(fields, lowest_height(fields), dt)

    def exchanged(self, fields: Named, height: Value, dt: Value, has_drag: bool = True) -> Named:
        """The fluxes into the lowest level, which is `height` metres up, and then the mixing."""
        square = fields["u"][-1] ** 2 + fields["v"][-1] ** 2
        speed = jnp.where(square > 0, jnp.sqrt(jnp.where(square > 0, square, 1.0)), 0.0)
        lowest = np.arange(len(fields["u"])) == len(fields["u"]) - 1

        def relaxed(name: str, target: Value, coefficient: Value) -> Value:
            """The lowest level's value, by backward Euler."""
            steps = coefficient * speed * dt / height
            return (fields[name][-1] + steps * target) / (1 + steps)

        sea, exchange = fields["sea_temperature"], self.heat_exchange
        lowness = (UPLAND - fields["ground_height"]) / (UPLAND - LOWLAND)
        over_sea = exchange * jnp.clip(fields.get("sea_share", lowness), 0.0, 1.0)
        saturated = moist_air.saturation_humidity(sea, fields["surface_pressure"])
        drag = jnp.minimum(self.calm_drag + self.drag_growth * speed, self.most_drag)
        last = {name: fields[name][-1] for name in KINDS if name in fields}
        last["temperature"] = relaxed("temperature", sea, over_sea)
        last[VAPOUR] = relaxed(VAPOUR, saturated, over_sea)
        gained = (last[VAPOUR] - fields[VAPOUR][-1]) * moist_air.layer_masses(fields)[-1]

        masses = fields["pressure_thickness"]
        links = self._links(fields, virtual_temperature(last), speed * height * dt)
        exner = jnp.exp(KAPPA * jnp.log(fields["pressure"] / PRESSURE))
        heat, vapour = (jnp.where(lowest, last[n], fields[n]) for n in ("temperature", VAPOUR))
        heat, vapour = _mixed(masses, exchange * links, [heat, vapour], exner)
        new = {"temperature": heat, VAPOUR: vapour, "evaporation": fields["evaporation"] + gained}
        if has_drag:
            wind = [jnp.where(lowest, relaxed(name, 0.0, drag), fields[name]) for name in "uv"]
            new["u"], new["v"] = _mixed(masses, drag * links, wind)
        return new

    def _links(self, fields: Named, lowest_virtual: Value, diffusion: Value) -> Value:
        """The Pa of air that cross each level's lower interface, for `diffusion` in m^2."""

        def upwards(below: Any, level: Any) -> Any:
            interface, pressure, virtual = level
            density = 2 * interface / (DRY_AIR * (virtual + below[1]))
            excess = jnp.maximum(self.mixing_top - interface, 0.0) / self.fading_depth
            link = jnp.exp(-(excess**2)) * (fields["gravity"] * density) ** 2
            return (pressure, virtual), diffusion * link / (below[0] - pressure)

        # Level by level: XLA would transpose these arrays, at twice the cost.
        levels = fields["interface_pressure"][1:], fields["pressure"], virtual_temperature(fields)
        lowest, aloft = (fields["pressure"][-1], lowest_virtual), [one[:-1] for one in levels]
        return jnp.pad(jax.lax.scan(upwards, lowest, aloft, reverse=True)[1], (0, 1))


def lowest_height(fields: Named) -> Value:
    """Of the lowest level, in m."""
    top, ground = fields["interface_pressure"][-2:]
    scale = DRY_AIR * virtual_temperature(fields)[-1] / fields["gravity"]
    return scale / 2 * jnp.log(ground / top)


def _mixed(masses: Value, links: Value, profiles: Values, unit: Value = None) -> Values:
    """Diffusion by backward Euler: a tridiagonal system, solved down the column and back up.

    With a `unit` on each level, the first profile is mixed as a multiple of that.
    """

    def downwards(above: Any, level: Any) -> Any:
        # What lies above acts on this level as one more layer, with this mass and these amounts.
        (weight, amounts), (mass, link, own, unit) = above, level
        own, inverse = (
            own if unit is None else [own[0] / unit, *own[1:]],
            1 / (mass + weight + link),
        )
        parts = [(mass * one + more) * inverse for one, more in zip(own, amounts, strict=True)]
        passed = link * (mass + weight) * inverse, [link * part for part in parts]
        return passed, (link * inverse, parts)

    def upwards(below: Values, level: Any) -> Any:
        (share, parts), unit = level
        found = [part + share * one for part, one in zip(parts, below, strict=True)]
        return found, found if unit is None else [found[0] * unit, *found[1:]]

    nothing = [jnp.zeros_like(masses[0])] * len(profiles)
    _, rows = jax.lax.scan(downwards, (nothing[0], nothing), (masses, links, profiles, unit))
    return jax.lax.scan(upwards, nothing, (rows, unit), reverse=True)[1]
