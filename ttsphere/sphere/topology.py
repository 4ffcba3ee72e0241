"""Which tile's side meets which, derived from the faces' frames.

A tile's sides are numbered 0 to 3: its first row, last row, first column and last column.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from ttsphere.sphere.grid import FRAMES, Grid

SIDES = 4


class Link(NamedTuple):
    tile: int
    side: int
    reversed: bool  # the two sides run in opposite directions
    folded: bool  # they meet on an edge of the cube


@cache
def links(tiles_per_edge: int) -> tuple[tuple[Link, ...], ...]:
    """What lies across each side of each tile."""
    layout = Grid(tiles_per_edge, tiles_per_edge)
    # Two sides meet if they join the same two corners of a lattice on the cube.
    ends = {}
    for tile in range(layout.tile_count):
        face, row, column = layout.tile_origin(tile)
        for side in range(SIDES):
            high = side % 2
            steps = [(high, 0), (high, 1)] if side < 2 else [(0, high), (1, high)]
            lattice = [[2 * (column + c), 2 * (row + r), 2 * tiles_per_edge] for r, c in steps]
            corners = (np.array(lattice) - tiles_per_edge) @ FRAMES[face]
            ends[tile, side] = tuple(map(tuple, corners.astype(int)))
    meeting: dict[frozenset, list[tuple[int, int]]] = {}
    for place, pair in ends.items():
        meeting.setdefault(frozenset(pair), []).append(place)

    def across(tile: int, side: int) -> Link:
        (other,) = (place for place in meeting[frozenset(ends[tile, side])] if place[0] != tile)
        folded = layout.tile_origin(tile)[0] != layout.tile_origin(other[0])[0]
        return Link(*other, ends[other] != ends[tile, side], folded)

    return tuple(
        tuple(across(tile, side) for side in range(SIDES)) for tile in range(layout.tile_count)
    )
