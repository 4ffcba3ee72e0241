"""A tracer turned rigidly about a tilted axis: case 1 of Williamson et al. (1992)."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ttsphere.cases.common import REVOLUTION, Settings, Vector, along
from ttsphere.equations.advection import Advection
from ttsphere.equations.base import Value, Values, dot
from ttsphere.scheme.problem import Problem

PEAK = 1000.0
BELL_RADIUS = 1 / 3  # radians
START = np.array([0.0, -1.0, 0.0])  # 90 degrees west on the equator, square to every tilted axis


@dataclass(frozen=True)
class SolidBody:
    axis: Vector
    speed: float  # m/s on the rotation's equator

    def coefficients(self, seconds: Value) -> Values:
        return [-self.speed * component for component in self.axis]

    def value(self, point: Values, coefficients: Values) -> Value:
        return dot(coefficients, point)


def bell(cosine: np.ndarray, radius: float) -> np.ndarray:
    """Falls from 1 to exactly 0 at the angle `radius`, given the cosine of the angle."""
    angle = np.arccos(np.clip(cosine, -1.0, 1.0))
    return 0.5 * (1 + np.cos(np.pi * np.minimum(angle / radius, 1.0)))


def hill(cosine: np.ndarray) -> np.ndarray:
    """exp(-5 d^2), with d the chord that spans the angle."""
    return np.exp(10 * (cosine - 1))


def cosine_bell(settings: Settings) -> Problem:
    return _turned(settings, lambda cosine: bell(cosine, BELL_RADIUS))


def gaussian_hill(settings: Settings) -> Problem:
    return _turned(settings, hill)


def _turned(settings: Settings, profile: Callable[[np.ndarray], np.ndarray]) -> Problem:
    ahead = np.cross(settings.axis, START)

    def exact(points: np.ndarray, seconds: float) -> np.ndarray:
        angle = 2 * math.pi * seconds / REVOLUTION
        return PEAK * profile(along(START * math.cos(angle) + ahead * math.sin(angle), points))

    stream = SolidBody(settings.axis, settings.equator_speed)
    equation = Advection(PEAK, stream.speed, stream, settings.planet)
    return Problem(equation, lambda points: exact(points, 0.0)[None], exact)
