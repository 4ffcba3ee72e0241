"""Tracers drawn into filaments and back again: case 4 of Nair and Lauritzen (2010)."""

import math
from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np

from ttsphere.cases.common import REVOLUTION, Scalar, Settings, along
from ttsphere.cases.solid_body import bell, hill
from ttsphere.equations.advection import Advection
from ttsphere.equations.base import Value, Values
from ttsphere.scheme.problem import Problem
from ttsphere.sphere.grid import from_lon_lat, to_lon_lat

LONGITUDES = (5 * math.pi / 6, 7 * math.pi / 6)
CENTRES = tuple(from_lon_lat(longitude, 0.0) for longitude in LONGITUDES)
RADIUS = 0.5  # of a bell or a cylinder, in radians
BACKGROUND = 0.1


@dataclass(frozen=True)
class Deformation:
    strength: float  # of the reversing vortices, in m/s
    drift: float  # the eastward wind that carries them, in m/s at the equator

    def coefficients(self, seconds: Value) -> Values:
        phase = seconds * (math.pi / REVOLUTION)
        return [self.strength * jnp.cos(phase), jnp.cos(2 * phase), jnp.sin(2 * phase)]

    def value(self, point: Values, coefficients: Values) -> Value:
        (x, y, z), (strength, cosine, sine) = point, coefficients
        across = y * cosine - x * sine
        return strength * across * across - self.drift * z

    @property
    def fastest(self) -> float:
        """The largest of strength sin(2 lat) + drift cos(lat), which the wind reaches at first."""
        sine = (math.sqrt(self.drift**2 + 32 * self.strength**2) - self.drift) / (8 * self.strength)
        return math.sqrt(1 - sine**2) * (2 * self.strength * sine + self.drift)


def hills(settings: Settings) -> Problem:
    return _deformed(settings, lambda points: 0.95 * sum(hill(along(c, points)) for c in CENTRES))


def bells(settings: Settings) -> Problem:
    def tracer(points: np.ndarray) -> np.ndarray:
        first, second = (bell(along(centre, points), RADIUS) for centre in CENTRES)
        return BACKGROUND + (1 - BACKGROUND) * (first + second)

    return _deformed(settings, tracer)


def cylinders(settings: Settings) -> Problem:
    def tracer(points: np.ndarray) -> np.ndarray:
        lon, lat = to_lon_lat(points)
        lon = lon % (2 * np.pi)
        solid = np.zeros(lon.shape, dtype=bool)
        for centre, middle, opening in zip(CENTRES, LONGITUDES, (1, -1), strict=True):
            slot = (abs(lon - middle) < RADIUS / 6) & (opening * lat >= -5 * RADIUS / 12)
            solid |= (along(centre, points) >= math.cos(RADIUS)) & ~slot
        return np.where(solid, 1.0, BACKGROUND)

    return _deformed(settings, tracer)


def _deformed(settings: Settings, tracer: Scalar) -> Problem:
    def exact(points: np.ndarray, seconds: float) -> np.ndarray:
        """The start after each whole period. No formula holds in between, so there it is NaN."""
        periods = seconds / REVOLUTION
        if abs(periods - round(periods)) > 1e-9:
            return np.full(points.shape[1:], np.nan)
        return tracer(points)

    stream = Deformation(10 * settings.planet.radius / REVOLUTION, settings.equator_speed)
    equation = Advection(1.0, stream.fastest, stream, settings.planet)
    return Problem(equation, lambda points: tracer(points)[None], exact)
