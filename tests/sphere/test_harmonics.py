import numpy as np
import pytest
from scipy.special import sph_harm_y

from ttsphere.sphere.harmonics import Harmonics


@pytest.mark.parametrize("degree, order", [(0, 0), (1, 1), (6, 3), (12, 0), (12, 12)])
def test_one_harmonic_has_one_coefficient(degree, order):
    harmonics = Harmonics(12)
    grid = harmonics.grid
    values = sph_harm_y(degree, order, np.pi / 2 - grid.lats[:, None], grid.lons).real
    expected = np.zeros((13, 13))
    expected[degree, order] = 0.5 if order else 1
    np.testing.assert_allclose(harmonics.analyse(values), expected, atol=1e-13)


@pytest.mark.parametrize("degree", [8, 201])
def test_transforms_invert_each_other_and_keep_power(degree):
    harmonics, random = Harmonics(degree), np.random.default_rng(0)
    real, imaginary = np.tril(random.normal(size=(2, degree + 1, degree + 1)))
    coefficients = real + 1j * imaginary * (np.arange(degree + 1) > 0)
    values = harmonics.synthesise(coefficients)
    np.testing.assert_allclose(harmonics.analyse(values), coefficients, atol=1e-9)
    integral = (values**2 * harmonics.weights).sum()
    assert harmonics.power(coefficients).sum() == pytest.approx(integral)


def test_wind_and_vorticity_of_a_stream_function():
    harmonics = Harmonics(9)
    x, y, z = points = harmonics.grid.points
    stream = harmonics.analyse(x * y + z * x + y)
    wind = harmonics.rotated_gradient(stream)
    expected = np.cross(points, np.stack([y + z, x + 1, x]), axis=0)
    np.testing.assert_allclose(harmonics.synthesise(wind), expected, atol=1e-12)
    np.testing.assert_allclose(harmonics.invert_laplacian(harmonics.curl(wind)), stream, atol=1e-12)
