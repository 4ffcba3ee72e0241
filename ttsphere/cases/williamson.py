"""The shallow-water cases 2, 5 and 6 of Williamson et al. (1992)."""

import numpy as np

from ttsphere.cases.common import NORTH, Scalar, Settings, Vector, along, shallow_water, solid_body
from ttsphere.equations.base import Planet, Values, cross
from ttsphere.scheme.problem import Problem
from ttsphere.sphere.grid import to_lon_lat

MOUNTAIN_CASE_SURFACE = 5960.0  # m, on the equator
WAVE_RATE = 7.848e-6  # 1/s: both the super-rotation and the amplitude of case 6


def cone(points: np.ndarray) -> np.ndarray:
    """The mountain at 90 W, 30 N. Its radius is a plain distance in longitude and latitude."""
    lon, lat = to_lon_lat(points)
    return 2000.0 * np.maximum(1 - np.hypot(lon + np.pi / 2, lat - np.pi / 6) / (np.pi / 9), 0.0)


def _geostrophic(planet: Planet, axis: Vector, speed: float, highest: float) -> Scalar:
    """The free surface that balances solid-body flow about the planet's own axis."""
    fall = (planet.radius * planet.rotation * speed + speed**2 / 2) / planet.gravity
    return lambda points: highest - fall * along(axis, points) ** 2


def steady_flow(settings: Settings) -> Problem:
    planet, axis, speed = settings.planet, settings.axis, settings.equator_speed
    surface = _geostrophic(planet, axis, speed, 2.94e4 / planet.gravity)
    # The planet's axis tilts with the flow; otherwise the state would not be steady.
    return shallow_water(
        settings, surface, solid_body(axis, speed), axis=axis, exact=lambda at, _: surface(at)
    )


def mountain(settings: Settings) -> Problem:
    speed = 20.0
    surface = _geostrophic(settings.planet, NORTH, speed, MOUNTAIN_CASE_SURFACE)
    return shallow_water(settings, surface, solid_body(NORTH, speed), bed=cone)


def rossby_haurwitz(settings: Settings) -> Problem:
    """Wavenumber 4, as polynomials in x, y and z, which have no special point at the poles."""
    planet, rate = settings.planet, WAVE_RATE

    def wave(xx: np.ndarray, yy: np.ndarray) -> np.ndarray:
        """cos(lat)^4 cos(4 lon)"""
        return xx * xx - 6 * xx * yy + yy * yy

    def surface(points: np.ndarray) -> np.ndarray:
        xx, yy = points[0] ** 2, points[1] ** 2
        c2, fourth = xx + yy, wave(xx, yy)
        c6 = c2 * c2 * c2
        zonal = rate / 2 * (2 * planet.rotation + rate) * c2
        zonal = zonal + rate**2 / 4 * c6 * (5 * c2 * c2 + 26 * c2 - 32)
        first = (planet.rotation + rate) * rate / 15 * (26 - 25 * c2) * fourth
        second = rate**2 / 4 * (5 * c2 - 6) * (2 * fourth * fourth - c6 * c2)
        return 8000.0 + planet.radius**2 / planet.gravity * (zonal + first + second)

    def wind(points: np.ndarray) -> Values:
        # The stream function is proportional to z (wave - 1).
        x, y, z = points
        xx, yy = x * x, y * y
        gradient = [4 * x * z * (xx - 3 * yy), 4 * y * z * (yy - 3 * xx), wave(xx, yy) - 1]
        return [planet.radius * rate * component for component in cross([x, y, z], gradient)]

    return shallow_water(settings, surface, wind)
