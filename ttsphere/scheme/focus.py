"""A small feature whose path is known, and which a survey of the sphere would miss."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from ttsphere.sphere.bands import row_bands
from ttsphere.sphere.grid import FRAMES, Grid, spread

# Cells within this many of its radii are near it.
NEAR = 8
# From a face's centre to its corners, in radians.
HALF_DIAGONAL = np.arctan(np.sqrt(2))


@dataclass(frozen=True)
class Focus:
    centre: Callable[[float], np.ndarray]  # a unit vector, from the time in seconds
    radius: float  # in radians
    depth: float  # its own size, in the units of field 0
    seconds: float  # how long it is followed by default

    def cells(
        self, grid: Grid, seconds: float, most: int | None = None
    ) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """Faces, rows and columns that cover what is near it: on `most` lines each way, or all."""
        reach = NEAR * self.radius
        for face, (x, y, z) in enumerate(FRAMES @ self.centre(seconds)):
            if z < np.cos(min(HALF_DIAGONAL + reach, np.pi)):
                continue
            # A row or a column is half of a great circle, so its distance is that of its plane.
            angles = grid.angles()
            apart = (abs(np.cos(angles) * along - np.sin(angles) * z) for along in (y, x))
            rows, columns = (np.flatnonzero(one <= np.sin(min(reach, np.pi / 2))) for one in apart)
            if len(rows) and len(columns):
                rows, columns = (one[spread(most or grid.n, len(one))] for one in (rows, columns))
                yield from ((face, rows[b], columns) for b in row_bands(len(rows), len(columns)))
