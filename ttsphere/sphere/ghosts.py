"""Where ghost cells lie on the neighbouring face, as weights along its lines.

A face's grid lines bend where they cross a cube edge. Ghost line d lies on the neighbour's own
line d, but its cells sit nearer the middle of the edge than the neighbour's cells do.
"""

import numpy as np

from ttsphere.sphere.grid import Grid
from ttsphere.sphere.topology import SIDES, links

# The cubic through four cells never reads further than this along the edge, for two ghost lines.
BAND = 3
OFFSETS = tuple(offset for offset in range(-BAND, BAND + 1) if offset)


def _face_weights(grid: Grid, depth: int) -> np.ndarray:
    cells = np.arange(grid.n)
    angle = np.arctan(np.tan(grid.angles()) / np.tan(grid.angles([grid.n + depth])))
    position = angle / grid.spacing + (grid.n - 1) / 2
    first = np.clip(np.floor(position).astype(int) - 1, 0, grid.n - 4)
    weights = np.zeros((2 * BAND + 1, grid.n))
    for node in range(4):
        others = [
            (position - first - other) / (node - other) for other in range(4) if other != node
        ]
        weights[first + node - cells + BAND, cells] = np.prod(others, axis=0)
    # Both faces use these weights, one of them backwards, and must agree to the last bit.
    weights = (weights + weights[::-1, ::-1]) / 2
    return np.delete(weights, BAND, axis=0)


def ghost_weights(grid: Grid, lines: int) -> np.ndarray:
    """Weights on the differences from each cell to those at OFFSETS: (tile, side, line, offset, m).

    They are zero on a side within a face, where the ghosts are the neighbour's cells themselves.
    """
    size = grid.tile_size
    whole = np.stack([_face_weights(grid, depth) for depth in range(lines)])
    weights = np.zeros((grid.tile_count, SIDES, lines, len(OFFSETS), size))
    for tile, sides in enumerate(links(grid.tiles_per_edge)):
        _, row, column = grid.tile_origin(tile)
        for side, link in enumerate(sides):
            if link.folded:
                first = column if side < 2 else row
                weights[tile, side] = whole[..., first : first + size]
    return weights
