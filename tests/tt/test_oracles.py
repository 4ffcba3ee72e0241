"""Agreement with two independent libraries."""

import numpy as np
import pytest
import teneva
import tensorly
from tensorly.decomposition import tensor_train

from ttsphere import tt


def test_tensorly_round_trip(any_shape, error):
    x = any_shape.train()
    theirs = tt.to_tensorly(x)
    assert isinstance(theirs, tensorly.tt_tensor.TTTensor)
    assert error(x, theirs.to_tensor()) < 1e-14
    assert error(tt.from_tensorly(theirs), x) == 0


@pytest.mark.parametrize("rank", [1, 3, 5])
def test_truncation_to_a_rank_is_tensorlys(samples, error, rank):
    x = samples.train((7, 6, 8, 7), 9, decay=0.5)
    theirs = tensor_train(x.to_dense(), rank).to_tensor()
    assert error(tt.from_dense(x.to_dense(), max_rank=rank), theirs) < 1e-12
    assert error(x.round(max_rank=rank), theirs) < 1e-12


def test_algebra_is_tenevas(samples, error):
    x, y = samples.train((5, 6, 7)), samples.train((5, 6, 7))
    a, b = list(x.cores), list(y.cores)
    assert error(x * y + x, teneva.full(teneva.add(teneva.mul(a, b), a))) < 1e-14
    assert x.inner(y) == pytest.approx(teneva.mul_scalar(a, b))
    assert x.sum() == pytest.approx(teneva.sum(a))


@pytest.mark.parametrize("tol", [1e-2, 1e-6, 1e-11])
def test_rounding_stores_no_more_than_teneva(samples, error, tol):
    x = samples.train((9,) * 5, 16, decay=0.1)
    theirs = tt.TensorTrain(teneva.truncate(list(x.cores), tol, is_eigh=False))
    # teneva can overshoot its tolerance, so the two are compared at the error that it made.
    assert x.round(1.5 * error(theirs, x)).stored <= theirs.stored
    assert error(x.round(tol), theirs) <= tol + error(theirs, x)


def test_cross_agrees_with_tenevas(error):
    def function(indices):
        return np.sqrt(1.0 + indices.sum(axis=1))

    shape = [12] * 5
    theirs = teneva.cross(function, teneva.rand(shape, 2, seed=0), e=1e-11, nswp=12)
    assert error(tt.cross(function, shape, 1e-10), teneva.full(theirs)) < 2e-10
