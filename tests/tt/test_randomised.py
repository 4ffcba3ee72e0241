import tracemalloc

import numpy as np
import pytest

from ttsphere import tt


def test_sums_and_products_of_any_shape(any_shape, error):
    x, y, z = (any_shape.train() for _ in range(3))
    assert error(tt.round_sum([x, y, z], [2, -1, 0.5]), 2 * x - y + 0.5 * z) < 1e-12
    assert error(tt.round_product(x, y), x * y) < 1e-12


@pytest.mark.parametrize("tol", [1e-2, 1e-5, 1e-9])
@pytest.mark.parametrize("seed", range(3))
def test_tolerance_is_met_at_nearly_the_best_rank(samples, error, tol, seed):
    terms = [samples.train((14,) * 4, 8, decay=0.1) * 0.3**k for k in range(12)]
    for result, exact in [
        (tt.round_sum(terms, tol=tol, seed=seed), sum(terms[1:], terms[0])),
        (tt.round_product(*terms[:2], tol=tol, seed=seed), terms[0] * terms[1]),
    ]:
        assert error(result, exact) <= tol
        assert result.report.error == pytest.approx(error(result, exact), rel=0.3, abs=1e-14)
        assert max(result.ranks) <= max(exact.round(tol / 2).ranks)


def test_a_rank_cap_is_reported(samples, error):
    x, y = samples.train((9,) * 4, 6, decay=0.4), samples.train((9,) * 4, 6, decay=0.4)
    result = tt.round_product(x, y, max_rank=4)
    assert max(result.ranks) == 4
    assert result.report.reason == "max_rank"
    assert error(result, x * y) < 1.2 * error((x * y).round(max_rank=4), x * y)


def test_the_product_is_never_formed(samples):
    x = samples.train((20,) * 4, 40, decay=0.1)
    tracemalloc.start()
    tt.round_product(x, x, tol=1e-3)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.2 * (8 * 20 * 40**4)


def test_many_dimensions(samples):
    x = samples.train((3,) * 60, 3)
    result = tt.round_sum([x] * 10, np.arange(10.0), tol=1e-10)
    assert max(result.ranks) == 3
    assert (result - 45 * x).norm() < 1e-10 * result.norm()
