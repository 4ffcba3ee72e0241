import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import Mesh, PartitionSpec

from ttsphere import tt
from ttsphere.errors import InputError


@pytest.fixture
def x64():
    with jax.enable_x64(True):
        yield


def matrix_train(matrix):
    return tt.TensorTrain([np.array(matrix, float)[None], np.eye(len(matrix))[:, :, None]])


def padded(train, extra):
    return tt.TensorTrain(
        np.pad(core, ((0, extra * (k > 0)), (0, 0), (0, extra * (k < train.ndim - 1))))
        for k, core in enumerate(train.cores)
    )


def assert_gradient_matches_differences(loss, train, random):
    loss, gradient = jax.jit(loss), jax.jit(jax.grad(loss))(train)
    for _ in range(3):
        direction = [random.standard_normal(core.shape) for core in train.cores]
        ahead, behind = (
            loss(tt.TensorTrain(c + step * d for c, d in zip(train.cores, direction, strict=True)))
            for step in (1e-7, -1e-7)
        )
        slope = sum(np.vdot(g, d) for g, d in zip(gradient.cores, direction, strict=True))
        assert slope == pytest.approx(float(ahead - behind) / 2e-7, rel=1e-5, abs=1e-5)


@pytest.mark.parametrize(("rank", "tol"), [(2, 0.0), (9, 0.0), (9, 1e-2), ([3, 1, 2], 1e-3)])
def test_it_agrees_with_eager_rounding(samples, error, rank, tol):
    x = samples.train((4, 5, 1, 6), 5, decay=0.1)
    y, reported = tt.round_fixed(x, rank, tol)
    assert list(y.ranks[1:-1]) == (rank if isinstance(rank, list) else [rank] * 3)
    assert reported == pytest.approx(error(y, x), abs=1e-14)
    if isinstance(rank, int):
        assert error(y, x.round(tol, rank)) < 1e-13


@pytest.mark.short
def test_vmap_and_shard_map(samples, error, x64):
    trains = [samples.train((5, 4, 6), 4) for _ in range(4)]
    batch = jax.tree.map(lambda *cores: jnp.stack(cores), *trains)
    each = jax.vmap(
        lambda x: (tt.round_fixed(x, 2), jax.grad(lambda x: tt.round_fixed(x, 2)[0].norm())(x))
    )
    mesh, spec = Mesh(jax.devices()[:2], "batch"), PartitionSpec("batch")
    (rounded, _), gradient = jax.jit(jax.shard_map(each, mesh=mesh, in_specs=spec, out_specs=spec))(
        batch
    )
    for k, x in enumerate(trains):
        expected = x.round(max_rank=2)
        assert error(tt.TensorTrain(core[k] for core in rounded.cores), expected) < 1e-13
        # The norm is linear in any one core.
        assert np.vdot(gradient.cores[0][k], x.cores[0]) == pytest.approx(expected.norm())


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_gradient_of_the_norm_at_repeated_values(samples, x64, rank):
    x = matrix_train(np.diag([1, 1, 2]))
    assert_gradient_matches_differences(
        lambda x: tt.round_fixed(x, rank)[0].norm(), x, samples.random
    )


@pytest.mark.parametrize("values", [(2, 2, 1, 1), (3, 1, 0, 0), (1, 1, 0, 0)])
def test_gradient_of_any_loss_with_values_repeated_to_round_off(samples, x64, values):
    u, v = (np.linalg.qr(samples.random.standard_normal((4, 4)))[0] for _ in range(2))
    probe = samples.train((4, 4))
    x = matrix_train(u * values @ v)
    assert_gradient_matches_differences(
        lambda x: tt.round_fixed(x, 2)[0].inner(probe), x, samples.random
    )


@pytest.mark.parametrize("rank", [1, 2, 3, 4])
def test_gradient_of_a_padded_train(samples, x64, rank):
    x, probe = padded(samples.train((5, 4, 6), 2), 2), samples.train((5, 4, 6))

    def loss(x):
        rounded = tt.round_fixed(x, rank)[0]
        return rounded.norm() + rounded.inner(probe)

    assert_gradient_matches_differences(loss, x, samples.random)


@pytest.mark.short
def test_zero_has_a_finite_gradient(x64):
    zero = tt.TensorTrain([np.zeros((1, 4, 3)), np.zeros((3, 4, 1))])
    gradient = jax.jit(jax.grad(lambda x: tt.round_fixed(x, 2)[0].norm()))(zero)
    assert not any(core.any() for core in gradient.cores)


def test_what_cannot_be_traced_says_so(samples, x64):
    x = samples.train((4, 4), 3)
    with pytest.raises(InputError, match="round_fixed"):
        jax.jit(lambda x: x.round())(x)
    with pytest.raises(NotImplementedError, match="first derivatives"):
        jax.eval_shape(jax.hessian(lambda s: tt.round_fixed(s * x, 2)[0].sum()), 1.0)
