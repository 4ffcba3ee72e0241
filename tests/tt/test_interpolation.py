import jax.numpy as jnp
import numpy as np
import pytest

from ttsphere import tt
from ttsphere.errors import InputError
from ttsphere.tt.memo import Memo

pytestmark = pytest.mark.filterwarnings("error")


def tabulated(function, shape):
    return function(np.indices(shape).reshape(len(shape), -1).T).reshape(shape)


def hilbert(indices):
    return 1 / (1.0 + indices.sum(axis=1))


def test_maxvol_bounds_its_coefficients(samples, error):
    matrix = samples.random.standard_normal((300, 12))
    for candidate in (matrix, matrix[:12], matrix[:, [0, 1, 1]], 0 * matrix):
        rows, coefficients = tt.maxvol(candidate, 1.01)
        assert len(set(rows)) == candidate.shape[1]
        assert np.abs(coefficients).max() <= 1.01
        assert error(coefficients @ candidate[rows], candidate) < 1e-13


@pytest.mark.parametrize("tol", [1e-3, 1e-8, 1e-12])
@pytest.mark.parametrize(
    "shape", [(300, 400), (20,) * 4, (2,) * 16, (1, 50, 1, 80), (5000,), (3, 2), (200, 4, 200)]
)
def test_tolerance_is_met(error, shape, tol):
    y = tt.cross(hilbert, shape, tol)
    assert error(y, tabulated(hilbert, shape)) <= tol
    assert y.report.converged


@pytest.mark.parametrize("seed", range(4))
def test_an_exact_train_is_recovered_from_few_samples(samples, seed):
    x = samples.train((12,) * 8, 3 + 5 * seed)
    y = tt.cross(x.evaluate, x.shape, 1e-10, seed=seed)
    assert y.ranks == x.round().ranks
    assert (x - y).norm() < 1e-10 * x.norm()
    assert y.report.evaluations < 30 * x.stored


@pytest.mark.parametrize("width", [0.3, 0.05, 0.02])
def test_a_peak_and_a_ridge(error, width):
    def field(indices):
        x, y = indices.T / 256
        return np.exp(-((x - 0.7) ** 2 + (y - 0.2) ** 2) / width**2) + np.tanh((x - y) / width)

    assert error(tt.cross(field, (256, 256), 1e-6), tabulated(field, (256, 256))) <= 1e-6


def test_a_hundred_dimensions(samples):
    y = tt.cross(lambda i: np.sin(0.1 * i.sum(axis=1)), (8,) * 100)
    points = samples.random.integers(8, size=(50, 100))
    assert max(y.ranks) == 2
    assert y.evaluate(points) == pytest.approx(np.sin(0.1 * points.sum(axis=1)), abs=1e-9)


def test_a_function_that_underflows_gives_zero():
    y = tt.cross(lambda i: np.exp(-1000.0 - i.sum(axis=1)), (40, 40, 40))
    assert y.ranks == (1, 1, 1, 1)
    assert not y.to_dense().any()


@pytest.mark.parametrize("shape", [(64, 64), (16, 16, 16, 16)])
@pytest.mark.parametrize("background", [0.0, 1.0])
def test_hints_find_single_entries(error, shape, background):
    array = np.full(shape, background)
    hints = [[13] * len(shape), [2, 9] * (len(shape) // 2)]
    array[tuple(np.transpose(hints))] = 5.0, -3.0
    assert error(tt.cross(lambda i: array[tuple(i.T)], shape, hints=hints), array) < 1e-13


@pytest.mark.parametrize("budget", [400, 3000, 20_000])
def test_the_budget_is_kept_and_failure_is_announced(samples, error, budget):
    noise, asked = samples.random.standard_normal((30, 30, 30)), []

    def function(indices):
        asked.append(len(indices))
        return noise[tuple(indices.T)]

    with pytest.warns(tt.ConvergenceWarning, match="raise budget"):
        y = tt.cross(function, noise.shape, budget=budget)
    assert sum(asked) == y.report.evaluations <= budget
    assert not y.report.converged
    assert y.report.error > 0.3


def test_a_rank_cap_is_announced_with_an_honest_error(error):
    with pytest.warns(tt.ConvergenceWarning, match="raise max_rank"):
        y = tt.cross(hilbert, (40, 40, 40), 1e-10, max_rank=4)
    assert max(y.ranks) == 4
    assert y.report.error == pytest.approx(error(y, tabulated(hilbert, y.shape)), rel=0.3)


def test_a_tolerance_below_round_off_stalls():
    with pytest.warns(tt.ConvergenceWarning, match="loosen tol"):
        y = tt.cross(hilbert, (30, 30, 30), 1e-18)
    assert y.report.error < 1e-13


def test_elementwise_functions_of_trains(error):
    x = tt.cross(hilbert, (30, 20, 40), 1e-12)
    y = tt.outer(np.linspace(1, 2, size) for size in x.shape)
    z = tt.elementwise(lambda a, b: jnp.sqrt(a) / b, x, y, tol=1e-10)
    assert error(z, np.sqrt(x.to_dense()) / y.to_dense()) <= 1e-10


def test_elementwise_sees_a_spike_in_its_argument(error):
    x = 1.0 + tt.outer([np.arange(60) == 17] * 3)
    assert error(tt.elementwise(np.exp, x), np.exp(x.to_dense())) < 1e-12


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (lambda i: np.full(len(i), np.nan), {}, "NaN"),
        (lambda i: 1.0, {}, "one value for each"),
        (hilbert, {"hints": [[99, 0]]}, "outside"),
        (hilbert, {"budget": 10}, "allow at least"),
        (hilbert, {"budget": np.inf}, "whole number"),
    ],
)
def test_bad_input_is_named(function, options, message):
    with pytest.raises(InputError, match=message):
        tt.cross(function, (64, 64), **options)


@pytest.mark.parametrize(
    "shape",
    [(90, 70), (60, 4, 60), (20, 17, 30, 16), (3, 40, 2, 1, 5, 30), (2,) * 14, (3,) * 41, (40, 9)],
)
def test_no_entry_is_asked_for_twice(shape):
    asked = []

    def function(indices):
        asked.extend(map(bytes, indices.astype(np.uint8)))
        values = hilbert(indices)
        indices[:] = 0  # a function may overwrite its argument
        return values

    y = tt.cross(function, shape, 1e-6, hints=[[0] * len(shape)] * 2)
    assert y.report.converged
    assert len(set(asked)) == len(asked) == y.report.evaluations


def test_a_tensor_of_full_rank_costs_no_more_than_its_entries(samples, error):
    noise = samples.random.standard_normal((40, 12, 40))
    y = tt.cross(lambda i: noise[tuple(i.T)], noise.shape)
    assert y.report.evaluations <= noise.size
    assert error(y, noise) < 1e-8


@pytest.mark.parametrize("shape", [(16, 3, 17, 16), (2, 3, 4), (2,) * 70])
def test_the_memo_returns_what_the_function_would(samples, shape):
    random, memo = samples.random, Memo(shape)
    weights = random.standard_normal(len(shape))

    def ask(indices):
        assert len(indices)
        return np.sin(indices @ weights)

    for _ in range(60):
        points = random.integers(np.minimum(shape, 3), size=(5, len(shape)))
        np.testing.assert_allclose(memo.points(ask, points), ask(points), atol=1e-13)
        mode = random.integers(len(shape))
        before, after = points[:3, :mode], points[1:, mode + 1 :]
        every = [[*a, i, *b] for a in before for i in range(shape[mode]) for b in after]
        found = memo.fibres(ask, before, after)
        np.testing.assert_allclose(found, ask(np.array(every)).reshape(3, -1, 4), atol=1e-13)


def test_the_far_tail_of_a_gaussian_is_within_any_atol():
    train = tt.cross(lambda at: np.exp(-660 - at.sum(axis=1) / 50), (500, 500), atol=1e30)
    assert train.report.converged and train.ranks == (1, 1, 1)
