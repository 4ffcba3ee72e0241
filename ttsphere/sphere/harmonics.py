"""Spherical harmonic transforms of real fields, for filtering and for inverting the Laplacian.

Coefficients are complex arrays (..., degree, order), with orders from 0 up. The harmonics are
orthonormal and carry the Condon-Shortley sign.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from ttsphere.sphere.regrid import LatLonGrid

# Beyond about degree 1900 the recurrence underflows, and its cost grows as the cube.
MAX_DEGREE = 1279


class Harmonics:
    """Transforms up to `degree`, on the smallest Gaussian grid on which they are exact."""

    def __init__(self, degree: int) -> None:
        from scipy.special import roots_legendre

        self.degree = degree
        self._half = degree // 2 + 1
        sines, weights = roots_legendre(2 * self._half)
        columns = 4 * self._half
        self.grid = LatLonGrid(np.arcsin(sines), np.arange(columns) * (2 * np.pi / columns))
        self.weights = weights[:, None] * (2 * np.pi / columns)
        self.degrees = np.arange(degree + 1)[:, None]

    @classmethod
    def resolving(cls, resolution: int) -> "Harmonics":
        """Holds every wave that a cube of this N holds at its equator."""
        return cls(min(2 * resolution - 1, MAX_DEGREE))

    @property
    def laplacian(self) -> np.ndarray:
        """Its eigenvalues on the unit sphere, shaped to multiply coefficients."""
        return -self.degrees * (self.degrees + 1.0)

    def analyse(self, values: np.ndarray) -> np.ndarray:
        """The coefficients of `values` (..., latitude, longitude) on `grid`."""
        waves = np.fft.rfft(values * self.weights)[..., : self.degree + 1].swapaxes(-1, -2)
        waves = np.stack([waves.real, waves.imag])
        north, south = waves[..., self._half :], waves[..., self._half - 1 :: -1]
        even_odd = np.ascontiguousarray([north + south, north - south])
        parts = np.zeros((2, *values.shape[:-2], self.degree + 1, self.degree + 1))
        for degree, legendre in self._legendre(self.degree):
            for first in (0, 1):
                orders = slice(first, degree + 1, 2)
                folded = even_odd[(degree + first) % 2][..., orders, :]
                parts[..., degree, orders] = np.einsum("...mj,mj->...m", folded, legendre[orders])
        return parts[0] + 1j * parts[1]

    def synthesise(self, coefficients: np.ndarray) -> np.ndarray:
        return next(self.truncations(coefficients, [self.degree]))

    def truncations(self, coefficients: np.ndarray, degrees: Sequence[int]) -> Iterator[np.ndarray]:
        """The field on `grid`, cut off after each of `degrees` in ascending order."""
        shape = (*coefficients.shape[:-2], self.degree + 1, self._half)
        by_parity = np.zeros((2, *shape), complex)
        signs = (-1.0) ** self.degrees
        for degree, legendre in self._legendre(max(degrees)):
            orders = slice(degree + 1)
            by_parity[degree % 2][..., orders, :] += (
                coefficients[..., degree, orders, None] * legendre
            )
            if degree in degrees:
                north, south = by_parity[0] + by_parity[1], signs * (by_parity[0] - by_parity[1])
                waves = np.concatenate([south[..., ::-1], north], axis=-1).swapaxes(-1, -2)
                yield np.fft.irfft(waves, self.grid.lons.size, norm="forward")

    def power(self, coefficients: np.ndarray) -> np.ndarray:
        """Each degree's share of the integral of the field's square."""
        squares = np.abs(coefficients) ** 2
        return 2 * squares.sum(axis=-1) - squares[..., 0]

    def rotated_gradient(self, coefficients: np.ndarray) -> np.ndarray:
        """The Cartesian components of up x gradient: the wind of a stream function."""
        orders = self.degrees.T
        ladder = np.sqrt(np.maximum((self.degrees - orders) * (self.degrees + orders + 1), 0))
        raised, lowered = np.zeros_like(coefficients), np.zeros_like(coefficients)
        raised[..., 1:] = (ladder * coefficients)[..., :-1]
        lowered[..., :-1] = ladder[:, :-1] * coefficients[..., 1:]
        raised[..., 0] = -lowered[..., 0].conj()  # from order -1, which a real field implies
        return np.stack(
            [0.5j * (raised + lowered), 0.5 * (raised - lowered), 1j * orders * coefficients]
        )

    def curl(self, components: np.ndarray) -> np.ndarray:
        """The vorticity of a tangent vector, from the coefficients of its Cartesian components."""
        x, y, z = (self.rotated_gradient(components[axis])[axis] for axis in range(3))
        return x + y + z

    def invert_laplacian(self, coefficients: np.ndarray) -> np.ndarray:
        """The solution whose mean is zero."""
        return coefficients / np.where(self.degrees > 0, self.laplacian, np.inf)

    def _legendre(self, last: int) -> Iterator[tuple[int, np.ndarray]]:
        """Each degree's functions (order, northern latitude). One degree is held at a time."""
        lats = self.grid.lats[self._half :]
        sines, cosines = np.sin(lats), np.cos(lats)
        current, previous = np.zeros((2, last + 1, self._half))
        current[0] = np.sqrt(1 / (4 * np.pi))
        yield 0, current[:1]
        for degree in range(1, last + 1):
            squares = np.arange(degree)[:, None] ** 2.0
            back = np.sqrt(((degree - 1) ** 2 - squares) / abs(4 * (degree - 1) ** 2 - 1))
            new = previous[:degree]
            new *= -back
            new += sines * current[:degree]
            new *= np.sqrt((4 * degree**2 - 1) / (degree**2 - squares))
            sectoral = -np.sqrt(1 + 0.5 / degree) * cosines * current[degree - 1]
            previous[degree] = np.where(np.abs(sectoral) > 1e-280, sectoral, 0)  # no denormals
            current, previous = previous, current
            yield degree, current[: degree + 1]
