import numpy as np
import pytest

from ttsphere import tt
from ttsphere.errors import InputError


@pytest.mark.parametrize("tol", [0.0, 1e-12, 1e-6, 1e-2, 0.5, 2.0])
def test_the_bound_holds_and_the_error_is_reported(any_shape, error, tol):
    x = any_shape.train(decay=0.03)
    for y in (x.round(tol), tt.from_dense(x.to_dense(), tol)):
        assert error(y, x) <= tol + 1e-14
        assert y.report.error == pytest.approx(error(y, x), abs=1e-14)
        assert y.report.converged


def test_a_rank_cap_wins_and_says_so(samples, error):
    x = samples.train((6, 6, 6, 6), 5)
    for y in (x.round(1e-8, max_rank=2), tt.from_dense(x.to_dense(), 1e-8, max_rank=2)):
        assert y.ranks == (1, 2, 2, 2, 1)
        assert y.report == tt.Report(pytest.approx(error(y, x)), False, "max_rank")


def test_redundant_rank_is_removed(any_shape, error):
    x = any_shape.train().round()
    y = (x + x + 0 * any_shape.train()).round()
    assert y.ranks == x.ranks
    assert error(y, 2 * x) < 1e-13


@pytest.mark.parametrize("scale", [1e-250, 1e-9, 1.0, 1e9, 1e250])
def test_rank_does_not_depend_on_scale(samples, scale):
    u, v = (np.linalg.qr(samples.random.standard_normal((9, 4)))[0] for _ in range(2))
    x = tt.TensorTrain([(u * [1, 1e-4, 1e-8, 1e-11])[None] * scale, v.T[:, :, None]])
    for tol, rank in [(1e-6, 2), (1e-10, 3), (1e-12, 4)]:
        assert x.round(tol).ranks == tt.from_dense(x.to_dense(), tol).ranks == (1, rank, 1)
    assert x.round(0.0, atol=1e-6 * scale).ranks == (1, 2, 1)


def test_zero(samples):
    zero = tt.TensorTrain(0 * core for core in samples.train((3, 4, 5), 3).cores)
    for y in (zero.round(1e-8), tt.from_dense(np.zeros((3, 4, 5))), tt.round_sum([zero, zero])):
        assert y.ranks == (1, 1, 1, 1)
        assert not y.to_dense().any()
        assert y.report.error == 0


def test_more_rank_than_exists(samples, error):
    array = samples.random.standard_normal((2, 2, 2, 2))
    x = tt.from_dense(array, max_rank=8)
    assert x.ranks == (1, 2, 4, 2, 1)
    assert error(x, array) < 1e-14


@pytest.mark.parametrize("shape", [(6,), (1,), (1, 6, 1), (2, 1, 3)])
def test_integer_input_and_thin_shapes(error, shape):
    array = np.arange(1, 1 + np.prod(shape)).reshape(shape)
    assert error(tt.from_dense(array).round(), 1.0 * array) < 1e-15


def test_a_norm_beyond_the_range_of_floats():
    x = tt.full((10,) * 1000, 1.0)
    y = (x + x).round()
    assert max(y.ranks) == 1
    assert y.evaluate(np.zeros((1, 1000), int)) == pytest.approx(2.0)


@pytest.mark.parametrize("noise", [0.0, 1e-7])
def test_large_matrices_get_the_ranks_of_a_full_svd(samples, error, noise):
    array = 1 / np.add.outer(np.arange(1, 301), np.arange(260))
    array += noise * samples.random.standard_normal(array.shape)
    tails = np.sqrt(np.cumsum(np.linalg.svd(array, compute_uv=False)[::-1] ** 2))
    for tol in (1e-3, 1e-6, 1e-11):
        x = tt.from_dense(array, tol)
        assert x.ranks[1] == np.sum(tails > tol * tails[-1])
        assert x.report.error == pytest.approx(error(x, array), rel=1e-3, abs=1e-14)


def test_a_very_wide_unfolding(error):
    array = np.sin(np.linspace(0, 50, 2**18)).reshape(4, -1, 4)
    x = tt.from_dense(array)
    assert x.ranks == (1, 2, 2, 1)
    assert error(x, array) < 1e-12


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tt.from_dense([[1.0, np.nan]]), "NaN"),
        (lambda: tt.full((2, 2), np.inf).round(), "NaN or infinity"),
        (lambda: tt.from_dense(np.ma.masked_equal([1, 2], 2)), "masked"),
        (lambda: tt.from_dense(3.0), "at least one mode"),
        (lambda: tt.from_dense([1.0], tol=-1), "tol"),
        (lambda: tt.from_dense([1.0], tol=np.nan), "tol"),
        (lambda: tt.from_dense([1.0], max_rank=0), "max_rank"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
