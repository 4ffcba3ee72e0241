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
