import numpy as np
import pytest

from ttsphere import tt
from ttsphere.errors import InputError


@pytest.mark.parametrize("shift", [0.0, 1e-9, 3.0, -7.3, -1e4])
@pytest.mark.parametrize("boundary", ["periodic", "dirichlet", "neumann", ("neumann", "dirichlet")])
def test_against_a_dense_solve(samples, error, boundary, shift):
    source, spacing = samples.train((12, 9), 3), (0.1, 0.3)
    values, vectors = np.linalg.eigh(-tt.laplacian(source.shape, spacing, boundary).to_dense())
    values[np.abs(values) < 1e-10] = 0
    if shift == 0:
        source = source - source.sum() / 108
    inverse = np.divide(1, shift + values, out=np.zeros(108), where=shift + values != 0)
    expected = vectors @ (inverse * (vectors.T @ source.to_dense().ravel()))
    for tol in (1e-4, 1e-11):
        solved = tt.solve_helmholtz(source, shift, spacing, boundary, tol=tol)
        assert error(solved, expected.reshape(12, 9)) <= tol


@pytest.mark.parametrize("shape", [(2000, 1500), (12, 10, 8), (40,)])
def test_poisson_recovers_a_known_field(samples, shape):
    exact = samples.train(shape, 2)
    source = tt.laplacian(shape, 0.01, "dirichlet") @ exact
    solved = tt.solve_poisson(source, 0.01, "dirichlet", tol=1e-9)
    assert solved.ranks == exact.ranks
    assert (solved - exact).norm() < 1e-9 * exact.norm()


def test_a_source_with_no_solution_is_refused():
    with pytest.raises(InputError, match="subtract its mean"):
        tt.solve_poisson(tt.full((8, 8), 1.0))
    with pytest.raises(InputError, match="free wave"):
        tt.solve_helmholtz(tt.outer([[1, -1] * 4, np.ones(8)]), -4.0)
