import numpy as np
import pytest

from ttsphere import tt
from ttsphere.errors import InputError


@pytest.mark.parametrize("tol", [1e-6, 1e-2, 0.3])
def test_sums_and_tolerance_both_hold(any_shape, error, tol):
    x = any_shape.train(decay=0.1)
    weights = [tt.full(x.shape, 1.0), any_shape.train(rank=1), any_shape.train(rank=2)]
    y = tt.round_conservative(x, weights, tol)
    assert error(y, x) <= tol + 1e-13
    assert y.report.error == pytest.approx(error(y, x), abs=1e-13)
    for weight in weights:
        assert abs(y.inner(weight) - x.inner(weight)) < 2e-14 * x.norm() * weight.norm()


def test_mass_is_kept_without_adding_rank():
    grid = np.linspace(0, 1, 50)
    x = tt.from_dense(1 / (0.1 + np.add.outer(grid, grid)))
    area = tt.outer([np.cos(grid), np.ones(50)])
    plain, kept = x.round(max_rank=2), tt.round_conservative(x, [area, 2 * area], max_rank=2)
    assert kept.ranks == plain.ranks
    assert abs(plain.inner(area) / x.inner(area) - 1) > 1e-5
    assert kept.inner(area) == pytest.approx(x.inner(area), rel=1e-14)


def test_a_sum_that_the_kept_modes_cannot_see(error):
    wave = np.sin(2 * np.pi * np.arange(16) / 16)
    x, ones = tt.outer([wave, wave, wave]) + 1e-6, tt.full((16,) * 3, 1.0)
    y = tt.round_conservative(x, ones, tol=1e-3)
    assert y.sum() == pytest.approx(1e-6 * 16**3, abs=1e-12)
    assert error(y, x) < 1e-3
    with pytest.raises(InputError, match="raise max_rank"):
        tt.round_conservative(x, ones, max_rank=1)
