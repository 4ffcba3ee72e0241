import jax
import jax.numpy as jnp
import numpy as np
import pytest

from ttsphere.native.builder import LANES
from ttsphere.native.kernel import launch
from ttsphere.native.linalg import NativeLinalg
from ttsphere.native.tracing import pointwise
from ttsphere.tt.linalg import JaxLinalg, by_cholesky


@pytest.fixture(autouse=True)
def float64_on_the_cpu():
    with jax.enable_x64(True), jax.default_device(jax.devices("cpu")[0]):
        yield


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


@pytest.mark.parametrize("size", [3, 16, 21])
def test_a_compiled_function_equals_jax_up_to_the_last_cell(size):
    def function(x):
        root = jax.lax.rsqrt(1e-6 + x**2) * jnp.sqrt(abs(x))
        return jnp.where(x > 0, root, jnp.maximum(x, -0.5) / (2 + jnp.minimum(x, 0.3) ** 2))

    values = jnp.asarray(np.random.default_rng(0).normal(size=(50, size)))
    np.testing.assert_allclose(mapped(function, values), function(values), rtol=2e-15)


def test_an_operation_that_cannot_be_compiled_is_named():
    with pytest.raises(NotImplementedError, match="erf"):
        mapped(jax.lax.erf, jnp.ones((2, 8)))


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
