import functools

import jax
import numpy as np
import pytest

from ttsphere import tt
from ttsphere.errors import InputError

PADDING = {"periodic": "wrap", "dirichlet": "constant", "neumann": "symmetric"}


@pytest.mark.parametrize("boundary", PADDING)
@pytest.mark.parametrize("size", [1, 2, 9])
def test_stencils_match_padded_arrays(samples, error, boundary, size):
    x = samples.train((3, size, 4))
    weights = {-2: 0.5, 0: samples.random.random(size), 1: -3.0, 3: 2.0}
    wide = np.pad(x.to_dense(), ((0, 0), (3, 3), (0, 0)), PADDING[boundary])
    expected = sum(np.reshape(w, (-1, 1)) * wide[:, 3 + k :][:, :size] for k, w in weights.items())
    assert error(tt.stencil(weights, size, boundary).along(1, x.shape) @ x, expected) < 1e-14


def test_the_algebra_matches_matrices(any_shape, error):
    shape = any_shape.shape[:3]
    x, coefficient = any_shape.train(shape), any_shape.train(shape, 2)
    matrices = [any_shape.random.standard_normal((size, size)) for size in shape]
    a, dense_a = tt.kron(*map(tt.from_matrix, matrices)), functools.reduce(np.kron, matrices)
    b = tt.diagonal(coefficient) @ tt.laplacian(shape, boundary="dirichlet")
    dense_b = (
        coefficient.to_dense().reshape(-1, 1) * tt.laplacian(shape, boundary="dirichlet").to_dense()
    )
    c = (2 * a - b.T / 4) @ b + tt.identity(shape)
    dense_c = (2 * dense_a - dense_b.T / 4) @ dense_b + np.eye(len(dense_a))
    assert error(c.to_dense(), dense_c) < 1e-13
    assert error(c @ x, (dense_c @ x.to_dense().ravel()).reshape(shape)) < 1e-12
    rounded = c.round(0.1)
    assert rounded.report.error == pytest.approx(error(rounded.to_dense(), dense_c), abs=1e-13)
    assert rounded.report.error <= 0.1


def test_a_sum_of_second_differences_rounds_to_rank_two(error):
    shape = (4, 5, 3, 4)
    terms = [tt.stencil([1, -2, 1], n).along(axis, shape) for axis, n in enumerate(shape)]
    total = sum(terms[1:], terms[0]).round()
    assert total.ranks == tt.laplacian(shape).ranks == (1, 2, 2, 2, 1)
    assert error(total.to_dense(), tt.laplacian(shape).to_dense()) < 1e-14


def test_storage_is_linear_in_the_size():
    assert sum(core.size for core in tt.laplacian((10**5, 10**5)).cores) == 12 * 10**5


def test_operators_are_pytrees(samples, error):
    x, operator = samples.train((6, 7)), tt.laplacian((6, 7))
    with jax.enable_x64(True):
        traced = jax.jit(lambda a, x: (a @ a.T + 2 * a) @ x)(operator, x)
    assert error(traced, (operator @ operator + 2 * operator) @ x) < 1e-14


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tt.stencil([1, -1], 8), "odd length"),
        (lambda: tt.stencil([1], 8, "open"), "boundary"),
        (lambda: tt.stencil([1], 8).along(1, (8, 9)), "does not fit"),
        (lambda: tt.identity((3, 3)) @ tt.full((3, 4), 1.0), "differ"),
        (lambda: tt.identity((3, 3)) * tt.full((3, 3), 1.0), "use @"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
