"""Large-scale condensation, as in Reed and Jablonowski (2012): what condenses falls at once."""

from dataclasses import dataclass

import jax.numpy as jnp

from ttsphere.equations.base import Value
from ttsphere.equations.named import Named, Place
from ttsphere.equations.physics import Physics
from ttsphere.equations.water import LATENT_HEAT, VAPOUR
from ttsphere.physics import moist_air
from ttsphere.physics.moist_air import HEAT_CAPACITY, WATER_VAPOUR


@dataclass(frozen=True)
class Condensation(Physics):
    diagnostics = moist_air.BUDGET
    water = (VAPOUR,)
    conserves_water = True

    def __call__(self, fields: Named, place: Place, seconds: Value, dt: Value) -> Named:
        temperature, warming = fields["temperature"], LATENT_HEAT / HEAT_CAPACITY
        saturated = moist_air.saturation_humidity(temperature, fields["pressure"])
        # The heat that is released lets the air hold more.
        slope = LATENT_HEAT / WATER_VAPOUR * saturated / temperature**2
        condensed = jnp.maximum(fields[VAPOUR] - saturated, 0.0) / (1 + warming * slope)
        fallen = jnp.sum(condensed * moist_air.layer_masses(fields))
        return {
            "temperature": temperature + warming * condensed,
            VAPOUR: fields[VAPOUR] - condensed,
            "precipitation": fields["precipitation"] + fallen,
        }
