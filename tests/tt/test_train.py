import functools
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from ttsphere import tt
from ttsphere.errors import InputError


def test_dense_form_is_the_product_of_the_slices(any_shape, error):
    x = any_shape.train()
    expected = np.zeros(x.shape)
    for index in np.ndindex(x.shape):
        expected[index] = functools.reduce(
            np.dot, (c[:, i] for c, i in zip(x.cores, index, strict=True))
        )[0, 0]
    assert error(x, expected) < 1e-14


def test_arithmetic_matches_numpy(any_shape, error):
    x, y = any_shape.train(), any_shape.train()
    a, b = x.to_dense(), y.to_dense()
    assert error(2.0 * x + y * y - x, a + b * b) < 1e-13
    assert error(np.float64(3) * (1 - x) / 4 + 2, 3 * (1 - a) / 4 + 2) < 1e-13
    assert error(sum([x, -y, x * 3]), 4 * a - b) < 1e-13
    assert x.inner(y) == pytest.approx(np.vdot(a, b), rel=1e-11)
    assert x.norm() == pytest.approx(np.linalg.norm(a), rel=1e-13)


def test_weighted_sums(any_shape, error):
    x = any_shape.train()
    weights = [any_shape.random.random(size) for size in x.shape]
    assert x.sum() == pytest.approx(x.to_dense().sum(), rel=1e-11)
    assert x.sum(weights) == pytest.approx(np.vdot(x.to_dense(), tt.outer(weights).to_dense()))
    assert error(x.sum([None] * (x.ndim - 1) + weights[-1:]), x.to_dense() @ weights[-1]) < 1e-12


def test_evaluation(any_shape, error):
    x = any_shape.train()
    indices = any_shape.random.integers(-np.array(x.shape), x.shape, size=(2, 9, x.ndim))
    assert error(x.evaluate(indices), x.to_dense()[tuple(np.moveaxis(indices, -1, 0))]) < 1e-13


@pytest.mark.parametrize(
    "key",
    [1, np.s_[:, 2], np.s_[..., -1], np.s_[0, ::-2, 1:3], np.s_[1, 2, 3], np.s_[:, [4, 0, 0]]],
)
def test_slicing(samples, error, key):
    x = samples.train((4, 5, 6))
    assert error(x[key], x.to_dense()[key]) < 1e-14


def test_orthogonalisation_keeps_the_tensor(any_shape, error):
    x = any_shape.train()
    for centre in range(x.ndim):
        y = x.orthogonalise(centre)
        assert error(y, x) < 1e-13
        sides = [c.reshape(-1, c.shape[2]) for c in y.cores[:centre]]
        sides += [c.reshape(len(c), -1).T for c in y.cores[centre + 1 :]]
        for side in sides:
            assert error(side.T @ side, np.eye(side.shape[1])) < 1e-14


def test_norm_of_a_tiny_difference(samples):
    x, direction = samples.train((9, 8, 7), 3), samples.train((9, 8, 7), 2)
    y = x + direction * (1e-12 * x.norm() / direction.norm())
    assert (x - y).norm() / x.norm() == pytest.approx(1e-12, rel=1e-2, abs=0)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_norm_whose_square_is_out_of_range(scale):
    assert tt.full((4, 9), scale).norm() == pytest.approx(6 * scale, rel=1e-14, abs=0)


def test_a_train_is_a_pytree(samples, error):
    x, y = samples.train((4, 5, 6), 3), samples.train((4, 5, 6), 2)
    indices = np.array([[0, 1, 2], [3, 4, -1]])

    def work(x, scale, indices):
        z = (scale * x + y * x - 1.0)[:, 1:]
        return z, z.norm() + z.inner(z) + z.sum(), y.evaluate(indices)

    with jax.enable_x64(True):
        traced = jax.jit(work)(x, 2.0, indices)
    for result, expected in zip(traced, work(x, 2.0, indices), strict=True):
        assert error(result, expected) < 1e-13


def test_float64_without_the_global_setting(samples, error):
    x = samples.train()
    with jax.enable_x64(True):
        on_device = jax.tree.map(jnp.asarray, x)
    assert not jax.config.jax_enable_x64
    assert error(on_device * 3 + on_device * on_device, x * 3 + x * x) < 1e-14
    with pytest.raises(InputError, match="enable_x64"):
        jax.jit(tt.TensorTrain.norm)(x)


def test_import_changes_no_setting_and_loads_no_scipy():
    check = "import sys, jax, ttsphere.tt; print(jax.config.jax_enable_x64, 'scipy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", check], text=True) == "False False\n"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: tt.TensorTrain([np.ones((2, 2))]), "left rank, size, right rank"),
        (lambda x: tt.TensorTrain([np.ones((1, 2, 3)), np.ones((2, 2, 1))]), "must agree"),
        (lambda x: tt.TensorTrain([np.ones((1, 2, 1), complex)]), "real numbers"),
        (lambda x: x + tt.full((3, 5), 1.0), "differ"),
        (lambda x: x * np.ones((3, 4)), "from_dense"),
        (lambda x: x / x, "elementwise"),
        (lambda x: x.evaluate([[3, 0]]), "outside"),
        (lambda x: x.evaluate([[0.5, 0]]), "integers"),
        (lambda x: x.sum([np.ones(3)]), "each of the 2 modes"),
        (lambda x: tt.full((10,) * 30, 1.0).to_dense(), "limit"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call(tt.full((3, 4), 1.0))


@pytest.mark.parametrize("key", [3, (0, 0, 0), None, slice(0, 0)])
def test_bad_index(key):
    with pytest.raises(IndexError):
        tt.full((3, 4), 1.0)[key]


def test_numpy_sees_the_values(any_shape, error):
    x = any_shape.train()
    dense = x.to_dense()
    np.testing.assert_array_equal(np.asarray(x), dense)
    assert np.asarray(x, np.float32).dtype == np.float32
    assert (np.sum(x), np.mean(x)) == pytest.approx((dense.sum(), dense.mean()))
    assert error(np.transpose(x), dense.T) < 1e-14
    assert isinstance(np.float64(2) * x, tt.TensorTrain)
    assert isinstance(jnp.array(2.0) * x, tt.TensorTrain)
    np.testing.assert_array_equal(np.asarray(tt.identity((2, 3))), np.eye(6))


@pytest.mark.parametrize("power", [0, 1, 2, 3.0, np.int64(5), 6])
def test_whole_powers(samples, error, power):
    x = samples.train((3, 4, 5), 2)
    assert error(x**power, x.to_dense() ** power) < 1e-12


def test_sums_and_means_along_axes(any_shape, error):
    x = any_shape.train()
    some = tuple(any_shape.random.permutation(x.ndim)[: x.ndim // 2])
    for axis in (None, 0, -1, (), some, tuple(range(x.ndim))):
        assert error(x.sum(axis=axis), x.to_dense().sum(axis)) < 1e-12
        assert error(x.mean(axis), x.to_dense().mean(axis)) < 1e-12


def test_a_mean_is_in_range_where_the_sum_is_not():
    assert tt.full((10,) * 400, 3.0).mean() == pytest.approx(3.0)


def test_transposition(any_shape, error):
    x = any_shape.train(decay=0.1)
    order = any_shape.random.permutation(x.ndim)
    expected = x.to_dense().transpose(order)
    assert error(x.transpose(order), expected) < 1e-12
    assert error(x.transpose(*(order - x.ndim)), expected) < 1e-12
    assert error(x.T, x.to_dense().T) < 1e-14
    loose = x.transpose(order, tol=0.05)
    reported = loose.report.error if loose.report else 0.0
    assert error(loose, expected) <= reported + 1e-14 < 0.05


def test_two_long_modes_are_swapped_without_forming_them(samples):
    x = samples.train((100_000, 100_000, 3), 2)
    points = samples.random.integers(x.shape, size=(20, 3))
    assert x.transpose(1, 0, 2).evaluate(points[:, [1, 0, 2]]) == pytest.approx(x.evaluate(points))


def test_powers_means_and_reversal_can_be_traced(samples, error):
    x = samples.train((3, 4, 5), 2)
    with jax.enable_x64(True):
        found = jax.jit(lambda x: (x**2).T.mean(0).sum(axis=1))(x)
    assert error(found, (x.to_dense() ** 2).T.mean(0).sum(axis=1)) < 1e-13


def test_a_traced_index_out_of_range_gives_nan():
    x = tt.outer([np.arange(3.0), np.ones(4)])
    indices = np.array([[2, 0], [-1, 0], [3, 0], [-4, 0]])
    with jax.enable_x64(True):
        found = jax.jit(lambda at: (x.evaluate(at), jax.vmap(lambda i: x[i, 0])(at[:, 0])))(indices)
    np.testing.assert_array_equal(found, [[2, 2, np.nan, np.nan]] * 2)


def test_an_unsigned_scalar_is_subtracted():
    assert (tt.full((2, 2), 1.0) - np.uint8(3)).mean() == -2
