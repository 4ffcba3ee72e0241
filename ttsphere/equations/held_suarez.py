"""The idealised climate of Held and Suarez (1994): drag near the ground, and Newtonian cooling."""

from dataclasses import dataclass

import jax.numpy as jnp

from ttsphere.equations.base import Value
from ttsphere.equations.sigma import Level

DAY = 86400.0
BOUNDARY_LAYER_TOP = 0.7  # sigma


@dataclass(frozen=True)
class HeldSuarez:
    drag_days: float = 1.0
    cooling_days: float = 40.0
    ground_cooling_days: float = 4.0

    def drag(self, level: Level) -> Value:
        """Per second."""
        return _lowness(level) * (1 / (self.drag_days * DAY))

    def cooling(self, level: Level, sin_lat: Value) -> Value:
        """Per second."""
        aloft, below = (1 / (days * DAY) for days in (self.cooling_days, self.ground_cooling_days))
        return aloft + (below - aloft) * _lowness(level) * (1 - sin_lat**2) ** 2

    def equilibrium(self, log_pressure: Value, exner: Value, sin_lat: Value) -> Value:
        """In K, from the log of the pressure over 1000 hPa, and that ratio to the power kappa."""
        potential = 315 - 60 * sin_lat**2 - 10 * log_pressure * (1 - sin_lat**2)
        return jnp.where(potential * exner > 200, potential * exner, 200.0)


def _lowness(level: Level) -> Value:
    share = (level.sigma - BOUNDARY_LAYER_TOP) * (1 / (1 - BOUNDARY_LAYER_TOP))
    return jnp.where(share > 0, share, 0.0)
