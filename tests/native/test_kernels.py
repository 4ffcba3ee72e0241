import jax
import jax.numpy as jnp
import numpy as np
import pytest

from ttsphere.native.builder import LANES
from ttsphere.native.kernel import launch
from ttsphere.native.linalg import NativeLinalg
from ttsphere.native.tracing import pointwise
from ttsphere.tt.linalg import JaxLinalg, by_cholesky


def mapped(function, values):
    rows, size = values.shape

    def write(code, row, _, source, out):
        with code.loop(0, size, LANES) as cell:
            result = pointwise(code, function, source[row, cell].load(size - cell))
            out[row, cell].store(result, size - cell)

    shape = jax.ShapeDtypeStruct(values.shape, values.dtype)
    return jax.jit(lambda x: launch(write, [x], [shape], key=function, items=rows, threads=3)[0])(
        values
    )


@pytest.mark.short
@pytest.mark.parametrize("size", [3, 16, 21])
def test_a_compiled_function_equals_jax_up_to_the_last_cell(size):
    def function(x):
        root = jax.lax.rsqrt(1e-6 + x**2) * jnp.sqrt(abs(x))
        return jnp.where(x > 0, root, jnp.maximum(x, -0.5) / (2 + jnp.minimum(x, 0.3) ** 2))

    values = jnp.asarray(np.random.default_rng(0).normal(size=(50, size)))
    np.testing.assert_allclose(mapped(function, values), function(values), rtol=2e-15)


def test_one_kernel_serves_any_number_of_tiles():
    written = []

    def write(code, item, _, source, out):
        written.append(tile_and_row := item.unravel((0, 2)))
        out[tuple(tile_and_row)].set(source[tile_and_row[0], 1 - tile_and_row[1]].get())

    for tiles in (1, 5):
        values, options = jnp.arange(2.0 * tiles).reshape(tiles, 2), {"items": 2, "threads": 3}
        (found,) = launch(write, [values], [values], key=None, by_tile=True, **options)
        np.testing.assert_array_equal(found, values[:, ::-1])
    assert len(written) == 1


@pytest.mark.short
@pytest.mark.parametrize("threads", [1, 3])
def test_scratch_that_cannot_be_allocated_is_an_error(threads):
    def write(code, item, scratch, source, out):
        scratch.set(source[item].get())
        out[item].set(scratch.get())

    values, options = jnp.ones(4), {"key": None, "items": 4, "threads": threads}
    with pytest.raises(jax.errors.JaxRuntimeError, match="RESOURCE_EXHAUSTED.*Out of memory"):
        np.asarray(launch(write, [values], [values], scratch=2**57, **options)[0])
    assert launch(write, [values], [values], scratch=1, **options)[0].sum() == 4


@pytest.mark.short
def test_a_failed_cholesky_factorisation_spoils_its_own_result_only():
    matrices = jnp.array([np.diag(d) for d in ([1, 2], [1, -2], [1, 0], [1, np.nan], [4, 4])])
    right = jnp.ones((5, 2, 3))
    ours = np.asarray(NativeLinalg(2).solve_positive(matrices, right))
    assert np.isnan(ours).all(axis=(1, 2)).tolist() == [False, True, True, True, False]
    np.testing.assert_allclose(ours, JaxLinalg().solve_positive(matrices, right))


@pytest.mark.short
def test_native_linear_algebra_equals_plain_jax():
    random = np.random.default_rng(1)
    a, b, c = (jnp.asarray(random.normal(size=s)) for s in [(6, 5, 40), (6, 7, 40), (6, 5, 7)])

    def everything(linalg):
        gram = linalg.matmul(a, a, transpose_b=True)
        return (
            linalg.matmul(a, b, transpose_b=True, add=c),
            linalg.matmul(c, b[0]),
            abs(linalg.orthonormalise(a)),
            linalg.solve_positive(gram, c),
        )

    native, plain = (
        jax.jit(everything, static_argnums=0)(x) for x in (NativeLinalg(2), JaxLinalg())
    )
    for ours, theirs in zip(native, plain, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-13)


@pytest.mark.parametrize("smallest", [1.0, 1e-7, 1e-14])
def test_cholesky_qr_copes_with_nearly_dependent_rows(smallest):
    random = np.random.default_rng(2)
    mixing = np.linalg.qr(random.normal(size=(12, 12)))[0] * np.geomspace(1, smallest, 12)
    vectors = mixing @ random.normal(size=(12, 300))
    basis = np.asarray(by_cholesky(jnp.asarray(vectors)))
    np.testing.assert_allclose(basis @ basis.T, np.eye(12), atol=1e-12)
    np.testing.assert_allclose(vectors @ basis.T @ basis, vectors, atol=1e-12)


@pytest.mark.parametrize("transpose_b", [False, True])
def test_rows_of_zeros_at_the_end_are_passed_over_and_change_nothing(transpose_b):
    rng, padded = np.random.default_rng(0), NativeLinalg(1, padded=True)
    a, b, c = rng.normal(size=(3, 4, 7, 7))
    for number, (left, right) in enumerate([(7, 7), (3, 7), (7, 2), (0, 0)]):
        a[number, left:] = b[number, right:] = 0
    product = a @ (b.mT if transpose_b else b)
    with jax.enable_x64(True):
        for add in (None, c):
            found = padded.matmul(a, b, transpose_b=transpose_b, add=add)
            np.testing.assert_allclose(found, product if add is None else product + c, atol=1e-13)
        rows = np.asarray(padded.orthonormalise(a))
    np.testing.assert_allclose(rows @ rows.mT, np.eye(7) * a.any(axis=-1)[..., None], atol=1e-13)
