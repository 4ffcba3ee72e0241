"""The simple physics of Reed and Jablonowski (2012): rain, then surface fluxes and mixing."""

from dataclasses import dataclass
from typing import Literal

from ttsphere.equations.base import Value
from ttsphere.equations.named import Named, Place
from ttsphere.equations.physics import Physics
from ttsphere.physics.boundary_layer import BoundaryLayer, lowest_height
from ttsphere.physics.condensation import Condensation
from ttsphere.physics.kessler import Kessler


@dataclass(frozen=True)
class SimplePhysics(BoundaryLayer):
    rain: Literal["condensation", "kessler"] = "condensation"

    conserves_water = True

    @property
    def _rain(self) -> Physics:
        return Kessler() if self.rain == "kessler" else Condensation()

    @property
    def water(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(self._rain.water)

    def __call__(self, fields: Named, place: Place, seconds: Value, dt: Value) -> Named:
        rained = self._rain(fields, place, seconds, dt)
        return rained | self.exchanged(fields | rained, lowest_height(fields), dt)
