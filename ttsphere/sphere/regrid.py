"""Gridded data as functions of position, which any grid can then sample.

Every function here maps unit vectors (3, ...) to values (...), at a cost set by the number of
points asked for. Nothing is tabulated on the target grid.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ttsphere.errors import InputError
from ttsphere.sphere.grid import FRAMES, Grid, east_north, to_lon_lat

Function = Callable[[np.ndarray], np.ndarray]

# Rows added beyond the poles. A spline forgets its end conditions by a factor 0.27 a line if cubic,
# and 0.43 if quintic, so this many leave 1e-16 or 1e-10 of them.
_OVERLAP = 28
# How far, in cells, a cube's points may lie from straight gnomonic lines.
_CROOKED = 0.02
# Each FV3 tile's unit vectors along its columns, along its rows and through its centre.
_FV3_FRAMES = np.array(
    [
        [[0, 1, 0], [0, 0, 1], [1, 0, 0]],
        [[-1, 0, 0], [0, 0, 1], [0, 1, 0]],
        [[-1, 0, 0], [0, -1, 0], [0, 0, 1]],
        [[0, 0, -1], [0, -1, 0], [-1, 0, 0]],
        [[0, 0, -1], [1, 0, 0], [0, -1, 0]],
        [[0, 1, 0], [1, 0, 0], [0, 0, -1]],
    ]
)
_FV3_TURN = np.radians(-10)


@dataclass(frozen=True, eq=False)
class LatLonGrid:
    """Ascending latitudes, and evenly spaced longitudes that go once round, in radians."""

    lats: np.ndarray
    lons: np.ndarray

    @property
    def resolution(self) -> int:
        """The N of the cube whose cells are as wide as these are at the equator."""
        return max(round(self.lons.size / 4), round((self.lats.size - 1) / 2))

    @property
    def points(self) -> np.ndarray:
        cosines, sines = np.cos(self.lats)[:, None], np.sin(self.lats)[:, None]
        x, y = cosines * np.cos(self.lons), cosines * np.sin(self.lons)
        return np.stack([x, y, np.broadcast_to(sines, x.shape)])

    @property
    def areas(self) -> np.ndarray:
        edges = np.concatenate([[-1], np.sin((self.lats[1:] + self.lats[:-1]) / 2), [1]])
        bands = np.diff(edges) * 2 * np.pi / self.lons.size
        return np.broadcast_to(bands[:, None], (self.lats.size, self.lons.size))

    def interpolate(self, values: np.ndarray, degree: int = 3) -> Function:
        """The spline through `values` (latitude, longitude), smooth over poles and date line."""
        from scipy import ndimage

        lats, values = _evenly_spaced(*self._over_the_poles(values), degree)
        if degree > 1:
            values = ndimage.spline_filter1d(values, degree, axis=0)
            values = ndimage.spline_filter1d(values, degree, axis=1, mode="grid-wrap")
        per_lat, per_lon = (lats.size - 1) / np.ptp(lats), self.lons.size / (2 * np.pi)

        def at(points: np.ndarray) -> np.ndarray:
            lon, lat = to_lon_lat(points.reshape(3, -1))
            index = [(lat - lats[0]) * per_lat, (lon - self.lons[0]) * per_lon]
            found = ndimage.map_coordinates(
                values, index, order=degree, mode="grid-wrap", prefilter=False
            )
            return found.reshape(points.shape[1:])

        return at

    def _over_the_poles(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Continues each meridian down the opposite one."""
        inner = np.flatnonzero(np.abs(self.lats) < np.pi / 2 - 1e-9)
        south, north = inner[:_OVERLAP][::-1], inner[-_OVERLAP:][::-1]
        lats = np.concatenate([-np.pi - self.lats[south], self.lats, np.pi - self.lats[north]])
        return lats, np.concatenate([_opposite(values[south]), values, _opposite(values[north])])

    def east_north(self) -> tuple[np.ndarray, np.ndarray]:
        return east_north(self.lons[None, :], self.lats[:, None])


@dataclass(frozen=True, eq=False)
class CubeGrid:
    """Any cubed sphere, known by its cell centres (3, face, row, column)."""

    points: np.ndarray

    @classmethod
    def equiangular(cls, n: int) -> "CubeGrid":
        return cls(Grid(n).all_points())

    @classmethod
    def of_fv3(cls, n: int) -> "CubeGrid":
        """FV3's gnomonic cube, whose cells are evenly spaced along the cube's edges."""
        edges = np.sqrt(2) * np.tan(np.linspace(-1, 1, n + 1) * np.arcsin(1 / np.sqrt(3)))
        local = np.stack([*np.meshgrid(edges, edges), np.ones((n + 1, n + 1))])
        local /= np.linalg.norm(local, axis=0)
        centres = local[:, 1:, 1:] + local[:, 1:, :-1] + local[:, :-1, 1:] + local[:, :-1, :-1]
        x, y, z = np.einsum("fac,aij->cfij", _FV3_FRAMES, centres / np.linalg.norm(centres, axis=0))
        turned = (x + 1j * y) * np.exp(1j * _FV3_TURN)
        return cls(np.stack([turned.real, turned.imag, z]))

    @property
    def resolution(self) -> int:
        return self.points.shape[-1]

    @cached_property
    def metric(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Dot products of a step down the rows and a step along the columns: dd, da, aa."""
        down, along = np.gradient(self.points, axis=(2, 3), edge_order=2)
        return (down * down).sum(0), (down * along).sum(0), (along * along).sum(0)

    @cached_property
    def areas(self) -> np.ndarray:
        dd, da, aa = self.metric
        return np.sqrt(dd * aa - da * da)

    @property
    def corners(self) -> np.ndarray:
        """Shaped (3, face, row + 1, column + 1), by cubic splines through the centres."""
        lines, edges = np.arange(self.resolution), np.arange(self.resolution + 1) - 0.5
        places = np.stack(np.meshgrid(edges, edges, indexing="ij"), axis=-1)
        found = np.array([[_spline(lines, lines, f, 3)(places) for f in c] for c in self.points])
        return found / np.linalg.norm(found, axis=0)

    def gradient_norm(self, values: np.ndarray) -> float:
        """The area-weighted rms of the gradient on the unit sphere, by centred differences."""
        dd, da, aa = self.metric
        down, along = np.gradient(values, axis=(1, 2))
        weighted = (aa * down**2 - 2 * da * down * along + dd * along**2) / self.areas
        return float(np.sqrt(weighted.sum() / self.areas.sum()))

    @property
    def gnomonic(self) -> bool:
        """Whether the faces are those of a regular cube, which `interpolate` needs."""
        return self._charts is not None

    @cached_property
    def _charts(self) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]] | None:
        """Each face's frame, and the angles of its rows and columns in that frame."""
        charts = []
        for face in np.moveaxis(self.points, 1, 0):
            along, down = face[:, :, -1] - face[:, :, 0], face[:, -1] - face[:, 0]
            frame = np.stack([along.sum(1), down.sum(1), face.sum((1, 2))])
            frame /= np.linalg.norm(frame, axis=1, keepdims=True)
            x, y, z = np.tensordot(frame, face, 1)
            beta, alpha = np.arctan2(y, z), np.arctan2(x, z)
            rows, columns = beta.mean(axis=1), alpha.mean(axis=0)
            cell = np.pi / (2 * self.resolution)
            crooked = max(np.abs(beta - rows[:, None]).max(), np.abs(alpha - columns).max())
            if not (crooked < _CROOKED * cell and abs(rows[-1] - np.pi / 4) < cell):
                return None
            charts.append((frame, rows, columns))
        return charts

    def interpolate(self, values: np.ndarray, degree: int = 3) -> Function:
        """A spline on each face, continued over the half cell between its centres and its edges."""
        charts = self._charts
        if charts is None:
            raise InputError(
                "this cubed sphere is stretched or not gnomonic, so it cannot be interpolated; "
                "regrid the file to latitude and longitude first"
            )
        splines = []
        for (frame, rows, columns), face, points in zip(
            charts, values, np.moveaxis(self.points, 1, 0), strict=True
        ):
            spline = _spline(rows, columns, face, degree)
            x, y, z = np.tensordot(frame, points, 1)
            angles = np.moveaxis(np.arctan2([y, x], z), 0, -1)
            if degree > 1 and np.ptp(angles[0, :, 0]) > 1e-9:
                # FV3's centres are means of corners, and lie slightly off the straight lines.
                spline = _spline(rows, columns, 2 * face - spline(angles), degree)
            splines.append(spline)
        centres = np.stack([frame[2] for frame, _, _ in charts])

        def at(points: np.ndarray) -> np.ndarray:
            flat = points.reshape(3, -1)
            nearest, result = np.argmax(centres @ flat, axis=0), np.empty(flat.shape[1])
            for face, (frame, rows, columns) in enumerate(charts):
                here = nearest == face
                x, y, z = frame @ flat[:, here]
                beta, alpha = np.arctan2([y, x], z)
                if degree == 1:  # linear interpolation is chosen for never overshooting
                    beta, alpha = beta.clip(*rows[[0, -1]]), alpha.clip(*columns[[0, -1]])
                result[here] = splines[face](np.stack([beta, alpha], axis=-1))
            return result.reshape(points.shape[1:])

        return at

    def east_north(self) -> tuple[np.ndarray, np.ndarray]:
        return east_north(*to_lon_lat(self.points))


SourceGrid = LatLonGrid | CubeGrid


def interpolate_vector(grid: SourceGrid, components: np.ndarray, degree: int = 3) -> Function:
    """A tangent vector (3, ...) from its Cartesian components, which are smooth at the poles."""
    parts = [grid.interpolate(component, degree) for component in components]

    def at(points: np.ndarray) -> np.ndarray:
        vector = np.stack([part(points) for part in parts])
        return vector - points * (vector * points).sum(axis=0)

    return at


def cell_average(function: Function, grid: Grid, resolution: int, cells: float = 1) -> Function:
    """The mean over a square, `cells` of `grid` wide, round each point.

    The data are as fine as C`resolution`, and the square is sampled at least as finely.
    """
    samples = int(np.ceil(cells * resolution / grid.n + 0.5))
    offsets = cells * (np.arange(samples) - (samples - 1) / 2) / samples

    def at(points: np.ndarray) -> np.ndarray:
        face, row, column = grid.locate(points)
        along, down, centre = np.moveaxis(FRAMES[face], (-2, -1), (0, 1))[..., None]
        x = np.tan(grid.angles(column[..., None] + offsets))
        total, area = np.zeros(face.shape), np.zeros(face.shape)
        for offset in offsets:
            y = np.tan(grid.angles(row[..., None] + offset))
            length = np.sqrt(1 + x * x + y * y)
            weight = (1 + x * x) * (1 + y * y) / length**3
            total += (weight * function((along * x + down * y + centre) / length)).sum(axis=-1)
            area += weight.sum(axis=-1)
        return total / area

    return at


def _opposite(rows: np.ndarray) -> np.ndarray:
    """The same rows half a turn further east, whether or not that is a whole number of columns."""
    spectrum = np.fft.rfft(rows)
    spectrum[:, 1::2] *= -1
    return np.fft.irfft(spectrum, rows.shape[1])


def _evenly_spaced(
    lats: np.ndarray, values: np.ndarray, degree: int
) -> tuple[np.ndarray, np.ndarray]:
    """Evenly spaced splines are several times as fast. Other rows are resampled twice as finely."""
    if np.abs(lats - np.linspace(lats[0], lats[-1], lats.size)).max() < 1e-3 * np.diff(lats).min():
        return lats, values
    from scipy.interpolate import make_interp_spline

    even = np.linspace(lats[0], lats[-1], 2 * lats.size)
    return even, make_interp_spline(lats, values, k=degree)(even)


def _spline(rows: np.ndarray, columns: np.ndarray, values: np.ndarray, degree: int) -> Function:
    from scipy.interpolate import NdBSpline, make_interp_spline

    across = make_interp_spline(columns, values.T, k=degree)
    down = make_interp_spline(rows, across.c.T, k=degree)
    return NdBSpline((down.t, across.t), down.c, degree)
