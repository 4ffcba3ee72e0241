"""A run's given fields, in every cell."""

from functools import lru_cache

import numpy as np

from ttsphere.scheme.inputs import Series
from ttsphere.sphere.bands import row_bands
from ttsphere.sphere.grid import Grid


class DenseSeries:
    def __init__(self, series: Series, grid: Grid) -> None:
        self._series, self._grid = series, grid
        self._slice = lru_cache(maxsize=2)(self._sampled)

    def _sampled(self, index: int) -> np.ndarray:
        field, grid, size = self._series.read(index), self._grid, self._grid.tile_size
        tiles = []
        for face, row, column in map(grid.tile_origin, range(grid.tile_count)):
            columns = column + np.arange(size)
            bands = [grid.points(face, row + rows, columns) for rows in row_bands(size, size)]
            tiles.append(np.concatenate([field(points) for points in bands], axis=1))
        return np.stack(tiles)

    def line(self, index: int) -> np.ndarray:
        """Shaped (tile, field, row, column)."""
        slices = [self._slice(one) for one in self._series.slices(index)]
        return np.concatenate(self._series.line(index, slices), axis=1)
