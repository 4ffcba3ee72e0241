"""Where ghost cells lie on the neighbouring face, as weights along its lines.

A face's grid lines bend where they cross a cube edge. Ghost line d lies on the neighbour's own
line d, but its cells sit nearer the middle of the edge than the neighbour's cells do.
"""

from functools import lru_cache

import numpy as np

from ttsphere.sphere.grid import Grid
from ttsphere.sphere.topology import SIDES, across

# For interpolation through four or six cells: how far along the edge it ever reads, in the two or
# three ghost lines that it serves.
BANDS = {4: 3, 6: 5}


def offsets(band: int) -> list[int]:
    return [offset for offset in range(-band, band + 1) if offset]


def lagrange(
    position: np.ndarray, n: int, points: int, spare: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """The `points` of n cells that are nearest to each position, and their weights there.

    A one-sided stencil amplifies noise. So within a cell of either end, the polynomial has `spare`
    degrees fewer, and is fitted by least squares.
    """
    nodes = np.arange(points)
    cells = (np.floor(position).astype(int) + 1 - points // 2).clip(0, n - points)[:, None] + nodes
    apart = position[:, None] - cells
    weights = [
        np.delete(apart, node, 1).prod(axis=1) / np.delete(node - nodes, node).prod()
        for node in nodes
    ]
    shares = np.stack(weights, axis=1)
    if spare:
        highest = np.diff(np.eye(points), points - spare, axis=0)
        is_outermost = np.minimum(position, n - 1 - position) < 1
        shares[is_outermost] -= shares[is_outermost] @ np.linalg.pinv(highest) @ highest
    return cells, shares


@lru_cache(maxsize=64)
def _face_weights(grid: Grid, depth: int, points: int, smooth_corners: bool) -> np.ndarray:
    own, band = np.arange(grid.n)[:, None], BANDS[points]
    angle = np.arctan(np.tan(grid.angles()) / np.tan(grid.angles([grid.n + depth])))
    position = angle / grid.spacing + (grid.n - 1) / 2
    cells, shares = lagrange(position, grid.n, points, spare=int(smooth_corners))
    weights = np.zeros((2 * band + 1, grid.n))
    weights[cells - own + band, own] = shares
    # Both faces use these weights, one of them backwards, and must agree to the last bit.
    weights = (weights + weights[::-1, ::-1]) / 2
    return np.delete(weights, band, axis=0)


def ghost_weights(
    grid: Grid,
    lines: int,
    points: int = 4,
    smooth_corners: bool = False,
    tiles: np.ndarray | None = None,
) -> np.ndarray:
    """Weights on the differences from a cell to those at `offsets`: (tile, side, line, offset, m).

    They are zero on a side within a face, where the ghosts are the neighbour's cells themselves.
    Between a line's two outermost cells, interpolation magnifies a sawtooth, and waves then grow at
    the cube's corners. With `smooth_corners`, those ghosts are a least-squares fit of one degree
    less, which needs a quarter of the damping.
    """
    size = grid.tile_size
    whole = np.stack([_face_weights(grid, depth, points, smooth_corners) for depth in range(lines)])
    tiles = grid.tile_numbers(tiles)
    weights = np.zeros((len(tiles), SIDES, *whole.shape[:2], size))
    for place, side in np.argwhere(across(grid.tiles_per_edge, tiles).folded):
        first = grid.tile_origin(tiles[place])[2 if side < 2 else 1]
        weights[place, side] = whole[..., first : first + size]
    return weights
