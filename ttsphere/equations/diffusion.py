"""Heat conduction with a steady source: dT/dt = diffusivity * Laplacian(T) + heating."""

from dataclasses import dataclass

from ttsphere.equations.advection import RUNAWAY
from ttsphere.equations.base import Planet, Value, Values


@dataclass(frozen=True)
class Diffusion:
    """The fields are the temperature in K and the fixed heating in K/s.

    Its flux needs gradients, not edge states, so it has its own stencil: scheme/laplacian.py.
    """

    peak: float  # the temperature's typical largest size
    diffusivity: float  # m^2/s
    planet: Planet = Planet()

    @property
    def variables(self) -> int:
        return 1

    @property
    def rate(self) -> float:
        """Units of scaled time in a second."""
        return self.diffusivity / self.planet.radius**2

    @property
    def conserved(self) -> tuple[int, ...]:
        return (0,)

    @property
    def scales(self) -> tuple[float, ...]:
        return self.peak, self.peak * self.rate

    def content(self, fields: Values) -> Value:
        return fields[0]

    def faults(self, fields: Values) -> dict[str, Value]:
        return {"the temperature is growing without bound": abs(fields[0]) > RUNAWAY}
