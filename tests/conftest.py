import os
from pathlib import Path

# Before JAX starts: threaded BLAS under several devices is very slow, and the sharding tests need
# 24 virtual devices.
os.environ["OPENBLAS_NUM_THREADS"] = "1"
os.environ["JAX_NUM_CPU_DEVICES"] = "24"

import pytest

REAL_DATA = Path(__file__).parents[2] / "shared" / "data" / "real"


@pytest.fixture
def real_file():
    """Finds one of the third-party sample files, which the repository does not hold."""

    def find(name):
        if not (REAL_DATA / name).exists():
            pytest.skip(f"the third-party sample {name} is not beside this checkout")
        return REAL_DATA / name

    return find


@pytest.fixture
def analysis():
    """Makes a small global dataset: u, v and z of a balanced zonal flow, plus a wave in z and t."""
    import numpy as np
    import xarray as xr

    def make(step=5.0, levels=(200, 500, 850), times=2, wave=1.0):
        lat = xr.DataArray(
            np.arange(90, -90.01, -step), dims="lat", attrs={"units": "degrees_north"}
        )
        lon = xr.DataArray(np.arange(0, 360, step), dims="lon", attrs={"units": "degrees_east"})
        level = xr.DataArray(list(levels), dims="level", attrs={"units": "hPa"})
        hours = {"units": "hours since 2020-01-01"}
        time = xr.DataArray(6.0 * np.arange(times), dims="time", attrs=hours)
        sine, cosine = np.sin(np.radians(lat)), np.cos(np.radians(lat))
        ripple = wave * cosine**3 * np.sin(3 * np.radians(lon) + 2 * sine + time / 6)
        base = 9.80665 * (5500 + 15 * (500 - level))
        fields = {
            "z": (base - (6.37122e6 * 7.292e-5 * 20 + 200) * sine**2 + 500 * ripple, "m2 s-2"),
            "u": (20 * cosine, "m s-1"),
            "v": (0 * cosine, "m s-1"),
            "t": (250 + 30 * cosine**2 + 5 * ripple, "K"),
        }
        dataset = xr.Dataset(coords={"time": time, "level": level, "lat": lat, "lon": lon})
        for name, (values, units) in fields.items():
            full = values.variable.set_dims(dict(dataset.sizes)).transpose(
                "time", "level", "lat", "lon"
            )
            dataset[name] = (full.dims, full.values.copy(), {"units": units})
        return dataset

    return make
