"""Still water over a bed, which a well-balanced scheme leaves still."""

import numpy as np

from ttsphere.cases.common import Scalar, Settings, along, shallow_water
from ttsphere.cases.williamson import MOUNTAIN_CASE_SURFACE, cone
from ttsphere.scheme.problem import Problem

ROUGH_HEIGHT = 2000.0  # m
ROUGH_WAVES = 16


def rough_ground(points: np.ndarray) -> np.ndarray:
    """Between 0 and ROUGH_HEIGHT: plane waves in random directions, 4 to 64 to a great circle."""
    # NumPy promises that this generator, unlike its default one, gives the same numbers for ever.
    random = np.random.RandomState(0)
    total = np.zeros(points.shape[1:])
    for wavenumber in np.geomspace(4, 64, ROUGH_WAVES):
        direction, phase = random.normal(size=3), random.uniform(0, 2 * np.pi)
        total += np.sin(along(wavenumber * direction / np.linalg.norm(direction), points) + phase)
    return ROUGH_HEIGHT / 2 * (1 + np.tanh(total / np.sqrt(ROUGH_WAVES)))


def over_cone(settings: Settings) -> Problem:
    return _at_rest(settings, cone)


def over_rough_ground(settings: Settings) -> Problem:
    return _at_rest(settings, rough_ground)


def _at_rest(settings: Settings, bed: Scalar) -> Problem:
    def level(points: np.ndarray, seconds: float = 0.0) -> np.ndarray:
        return np.full(points.shape[1:], MOUNTAIN_CASE_SURFACE)

    return shallow_water(settings, level, lambda _: [0.0, 0.0, 0.0], bed=bed, exact=level)
