"""A steady vortex on a sphere at rest, seen from a turning planet: it moves, and is exact."""

import math
from dataclasses import replace

import numpy as np

from ttsphere.cases.common import NORTH, REVOLUTION, Settings, shallow_water, solid_body
from ttsphere.equations.base import Value, Values, cross
from ttsphere.errors import InputError
from ttsphere.scheme.focus import Focus
from ttsphere.scheme.problem import Problem

ROTATION = 2 * math.pi / REVOLUTION
DEPTH, PEAK_WIND = 1000.0, 30.0  # m, and m/s at the vortex's radius
# It starts this many radii before a corner of the cube, and ends as many beyond.
RUN_UP = 3
CORNER_LON, CORNER_LAT = math.pi / 4, math.asin(1 / math.sqrt(3))
# Its radius by default, in cells. Where no grid is known they are those of C48.
CELLS, USUAL_N = 4, 48


def default_radius(planet_radius: float, n: int = USUAL_N) -> float:
    """In metres."""
    return CELLS * planet_radius * math.pi / (2 * n)


def travelling_vortex(settings: Settings) -> Problem:
    planet = settings.planet
    a, rotation, gravity = planet.radius, planet.rotation, planet.gravity
    radius = (settings.feature_radius or default_radius(a)) / a
    if not (rotation and 0 < radius < 1):
        raise InputError("the vortex needs a planet that turns, and a radius below the planet's")
    run_up = math.copysign(RUN_UP * radius / math.cos(CORNER_LAT), rotation)

    def centre(seconds: float) -> np.ndarray:
        lon, cos_lat = CORNER_LON + run_up - rotation * seconds, math.cos(CORNER_LAT)
        return np.array([cos_lat * math.cos(lon), cos_lat * math.sin(lon), math.sin(CORNER_LAT)])

    def away(points: np.ndarray, seconds: float) -> Value:
        """One less the cosine of the angle from the centre, without losing its digits."""
        return sum((one - at) ** 2 for one, at in zip(points, centre(seconds), strict=True)) / 2

    def swirl(distance: np.ndarray) -> np.ndarray:
        """The angular velocity about the centre, times the planet's radius."""
        return (
            PEAK_WIND * math.sqrt(math.e) / radius * np.exp(-np.minimum(distance / radius**2, 99))
        )

    def dip(distance: np.ndarray) -> np.ndarray:
        return swirl(distance) ** 2 * ((1 - distance) * radius**2 / 2 - radius**4 / 4) / gravity

    def bed(points: np.ndarray) -> np.ndarray:
        return (a * rotation * points[2]) ** 2 / (2 * gravity)

    def surface(points: np.ndarray, seconds: float = 0.0) -> np.ndarray:
        return DEPTH - dip(away(points, seconds)) + bed(points)

    def wind(points: np.ndarray) -> Values:
        rate, about = swirl(away(points, 0.0)), cross(list(centre(0.0)), list(points))
        drift = solid_body(NORTH, -rotation * a)(points)
        return [rate * one + other for one, other in zip(about, drift, strict=True)]

    focus = Focus(centre, radius, float(dip(np.zeros(()))), 2 * run_up / rotation)
    return replace(shallow_water(settings, surface, wind, bed=bed, exact=surface), focus=focus)
