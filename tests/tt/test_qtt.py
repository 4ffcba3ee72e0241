import numpy as np
import pytest

from ttsphere import tt
from ttsphere.errors import InputError
from ttsphere.tt import qtt

both_orders = pytest.mark.parametrize("interleaved", [False, True])


@both_orders
@pytest.mark.parametrize("shape", [(2,), (32,), (8, 16), (4, 1, 8, 2)])
def test_folding_round_trips(samples, error, shape, interleaved):
    x = samples.train(shape)
    points = samples.random.integers(shape, size=(20, len(shape)))
    bits = qtt.to_bits(points, shape, interleaved=interleaved)
    assert (qtt.from_bits(bits, shape, interleaved=interleaved) == points).all()
    for field in (x, x.to_dense()):
        folded = qtt.fold(field, interleaved=interleaved)
        assert error(qtt.unfold(folded, shape, interleaved=interleaved), x) < 1e-12
        assert error(folded.evaluate(bits), x.evaluate(points)) < 1e-12


def test_the_order_of_the_bits():
    assert qtt.to_bits([6, 1], (8, 4)).tolist() == [1, 1, 0, 0, 1]
    assert qtt.to_bits([6, 1], (8, 4), interleaved=True).tolist() == [1, 0, 1, 1, 0]
    assert max(qtt.fold(np.eye(32), interleaved=True).ranks) == 2
    assert max(qtt.fold(np.eye(32)).ranks) == 32


@both_orders
def test_a_train_too_large_to_be_dense_folds(interleaved):
    grid = np.linspace(0, 1, 2**16)
    folded = qtt.fold(tt.outer([np.sin(9 * grid), np.exp(grid)]), 1e-10, interleaved=interleaved)
    assert max(folded.ranks) == 2
    assert folded.report.converged


@both_orders
@pytest.mark.parametrize("offset", [-9, -8, -3, -1, 0, 1, 5, 8])
def test_shifts(samples, error, offset, interleaved):
    array = samples.random.standard_normal((4, 8, 2))
    folded = qtt.fold(array, interleaved=interleaved)
    for boundary, mode in [("periodic", "wrap"), ("dirichlet", "constant")]:
        shift = qtt.shift(array.shape, 1, offset, boundary=boundary, interleaved=interleaved)
        expected = np.pad(array, ((0, 0), (9, 9), (0, 0)), mode)[:, 9 + offset :][:, :8]
        assert max(shift.ranks) == 2
        assert (
            error(qtt.unfold(shift @ folded, array.shape, interleaved=interleaved), expected)
            < 1e-13
        )


@pytest.mark.parametrize(
    ("kind", "weights"),
    [
        ("forward", [0, -2, 2]),
        ("backward", [-2, 2, 0]),
        ("centred", [-1, 0, 1]),
        ("second", [4, -8, 4]),
    ],
)
def test_differences(kind, weights):
    matrix = qtt.difference((16,), kind=kind, spacing=0.5).to_dense()
    assert (matrix == tt.stencil(weights, 16).to_dense()).all()


def test_a_derivative_on_a_billion_points():
    size = 2**30
    wave = tt.cross(
        lambda bits: np.sin(2 * np.pi * qtt.from_bits(bits, [size])[:, 0] / size), [2] * 30, 1e-13
    )
    slope = qtt.difference([size], spacing=2 * np.pi / size) @ wave
    point = qtt.to_bits([size // 6], [size])
    assert slope.evaluate(point) == pytest.approx(0.5, abs=1e-4)


def test_other_sizes_are_refused():
    with pytest.raises(InputError, match="powers of two"):
        qtt.fold(np.ones((8, 6)))
