"""Unsteady solid-body rotation over a bed: example 3 of Läuter, Handorf and Dethloff (2005)."""

import math

import numpy as np

from ttsphere.cases.common import Settings, along, shallow_water, solid_body
from ttsphere.scheme.problem import Problem

GEOPOTENTIAL = 133681.0  # m^2/s^2


def unsteady_rotation(settings: Settings) -> Problem:
    planet, speed = settings.planet, settings.equator_speed
    spin = planet.radius * planet.rotation

    def bed(points: np.ndarray) -> np.ndarray:
        return (spin * points[2]) ** 2 / (2 * planet.gravity)

    def surface(points: np.ndarray, seconds: float = 0.0) -> np.ndarray:
        # The flow's axis is fixed among the stars, so it goes west as the planet turns.
        (x, _, z), turned = settings.axis, planet.rotation * seconds
        axis = (x * math.cos(turned), -x * math.sin(turned), z)
        absolute = speed * along(axis, points) + spin * points[2]
        return (GEOPOTENTIAL - absolute**2 / 2) / planet.gravity + bed(points)

    wind = solid_body(settings.axis, speed)
    return shallow_water(settings, surface, wind, bed=bed, exact=surface)
