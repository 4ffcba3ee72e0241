import jax
import pytest


@pytest.fixture(autouse=True)
def float64_on_the_cpu():
    with jax.enable_x64(True), jax.default_device(jax.devices("cpu")[0]):
        yield
