import numpy as np
import pytest

from ttsphere import tt


class Samples:
    """Seeded random trains, with every awkward shape among them."""

    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.shape = tuple(self.random.integers(1, 7, size=1 + seed % 5).tolist())

    def train(self, shape=None, rank=None, decay=1.0):
        shape = shape or self.shape
        inner = [rank or self.random.integers(1, 7) for _ in shape[1:]]
        return tt.TensorTrain(
            self.random.standard_normal((left, size, right)) * decay ** np.arange(right)
            for left, size, right in zip([1, *inner], shape, [*inner, 1], strict=True)
        )


@pytest.fixture(params=range(15))
def any_shape(request):
    return Samples(request.param)


@pytest.fixture
def samples():
    return Samples(3)


@pytest.fixture
def error():
    """The relative Frobenius error of a train or an array."""

    def measure(result, expected):
        result, expected = (
            np.asarray(x.to_dense() if isinstance(x, tt.TensorTrain) else x)
            for x in (result, expected)
        )
        assert result.shape == expected.shape
        assert result.dtype == np.float64
        return np.linalg.norm(result - expected) / (np.linalg.norm(expected) or 1.0)

    return measure
