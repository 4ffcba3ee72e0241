from functools import partial

import jax
import numpy as np
import pytest


@pytest.fixture(autouse=True)
def float64():
    with jax.enable_x64(True):
        yield


@pytest.fixture
def quick_jit():
    """These programs run for milliseconds, so optimising them is not worth its time."""
    return partial(jax.jit, compiler_options={"xla_backend_optimization_level": 0})


@pytest.fixture
def pattern():
    """Makes a smooth field of order one, with none of the cube's symmetries."""

    def make(model, shift=0.0):
        lon, lat = np.radians(model.lons) + shift, np.radians(model.lats)
        x, y, z = np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)
        return np.sin(2 * x + z * (1.5 + y))

    return make
