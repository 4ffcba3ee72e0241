"""The moist climate of Thatcher and Jablonowski (2016): simple physics under Held-Suarez's."""

from dataclasses import dataclass

import numpy as np
from pydantic import FiniteFloat

from ttsphere.equations.base import Value
from ttsphere.equations.named import Named, Place
from ttsphere.physics.boundary_layer import BoundaryLayer, Coefficient, lowest_height
from ttsphere.physics.condensation import Condensation
from ttsphere.physics.drag import Positive
from ttsphere.physics.held_suarez import HeldSuarez


@dataclass(frozen=True)
class MoistHeldSuarez(HeldSuarez):
    equator_temperature: Positive = 294.0
    pole_difference: FiniteFloat = 65.0
    heat_exchange: Coefficient = 0.0044

    diagnostics = BoundaryLayer.diagnostics
    water = BoundaryLayer.water
    conserves_water = True

    @staticmethod
    def usual_sea(lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
        return np.asarray(271 + 29 * np.exp(-0.5 * (lat / 26) ** 2))

    def __call__(self, fields: Named, place: Place, seconds: Value, dt: Value) -> Named:
        new, sea = Condensation()(fields, place, seconds, dt), BoundaryLayer(self.heat_exchange)
        new |= sea.exchanged(fields | new, lowest_height(fields | new), dt, has_drag=False)
        return new | super().__call__(fields | new, place, seconds, dt)
