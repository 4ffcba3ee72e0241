"""The barotropically unstable jet of Galewsky, Scott and Polvani (2004)."""

import math

import numpy as np

from ttsphere.cases.common import Settings, shallow_water
from ttsphere.equations.base import Values
from ttsphere.scheme.problem import Problem
from ttsphere.sphere.grid import to_lon_lat

SOUTH_EDGE, NORTH_EDGE = math.pi / 7, math.pi / 2 - math.pi / 7
MEAN_DEPTH = 10000.0  # m, without the bump
# A spline through this many latitudes integrates the balance to about 1e-9 m.
TABLE_SIZE = 2049


def jet(lat: np.ndarray) -> np.ndarray:
    """The eastward wind in m/s."""
    # The floor makes the exponential underflow to zero at the jet's edges and beyond them.
    inside = np.maximum((lat - SOUTH_EDGE) * (NORTH_EDGE - lat), 1e-3)
    return 80.0 * np.exp(4 / (NORTH_EDGE - SOUTH_EDGE) ** 2 - 1 / inside)


def unstable_jet(settings: Settings) -> Problem:
    from scipy.interpolate import CubicSpline

    planet = settings.planet
    table = np.linspace(SOUTH_EDGE, NORTH_EDGE, TABLE_SIZE)
    coriolis = 2 * planet.rotation * planet.radius * np.sin(table)
    slope = jet(table) * (coriolis + jet(table) * np.tan(table)) / planet.gravity
    fall = CubicSpline(table, slope).antiderivative()
    # Each part of the fall lowers the whole cap to its north, (1 - sin(lat)) / 2 of the sphere.
    mean_fall = CubicSpline(table, slope * (1 - np.sin(table)) / 2).integrate(*table[[0, -1]])

    def surface(points: np.ndarray) -> np.ndarray:
        lon, lat = to_lon_lat(points)
        bump = 120.0 * np.cos(lat) * np.exp(-((3 * lon) ** 2) - (15 * (np.pi / 4 - lat)) ** 2)
        return MEAN_DEPTH + mean_fall - fall(np.clip(lat, SOUTH_EDGE, NORTH_EDGE)) + bump

    def wind(points: np.ndarray) -> Values:
        x, y, z = points
        lat = np.clip(np.arctan2(z, np.hypot(x, y)), SOUTH_EDGE, NORTH_EDGE)
        rate = jet(lat) / np.cos(lat)
        return [-rate * y, rate * x, 0.0]

    return shallow_water(settings, surface, wind)
