"""The nested grids on which blocks lie. A set of blocks is a sorted array of their numbers."""

from dataclasses import dataclass

import numpy as np

from ttsphere.sphere.grid import FACES, Grid
from ttsphere.sphere.topology import across

# Cells along a block's side. Larger blocks hold more needless cells, and smaller ones more halo.
BEST_SIZE = 32
# The first two levels cover the sphere, so they should have few blocks. From this depth on they
# cost next to nothing beside a dense run.
ENOUGH_DEPTH = 4


@dataclass(frozen=True)
class Tree:
    """Level `depth` is the run's grid, and each level before it has half as many cells a side.

    A level's blocks are the tiles of its `grid`.
    """

    n: int
    size: int
    depth: int
    order: int

    SIZES = range(20, 48)

    @classmethod
    def on(cls, grid: Grid, is_nested: bool = True) -> "Tree | None":
        """None if no size of block divides the grid."""

        def deepest(size: int) -> "Tree":
            count = grid.n // size
            return cls(grid.n, size, is_nested * ((count & -count).bit_length() - 1), grid.order)

        def badness(tree: "Tree") -> tuple[int, int, int]:
            coarsest = tree.count(0) if is_nested else 0
            return -min(tree.depth, ENOUGH_DEPTH), coarsest, abs(tree.size - BEST_SIZE)

        sizes = [size for size in cls.SIZES if grid.n % size == 0 and grid.n > size]
        return min(map(deepest, sizes), key=badness, default=None)

    @property
    def levels(self) -> range:
        return range(self.depth + 1)

    def count(self, level: int) -> int:
        """Of blocks along a face's side. Level `depth` + 1 counts the finest blocks' quarters."""
        return (self.n // self.size << level) >> self.depth

    def grid(self, level: int) -> Grid:
        return Grid(self.count(level) * self.size, self.count(level), self.order)

    def cells(self, level: int, blocks: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each block's face, and its rows and columns, which are shaped (block, size)."""
        face, *firsts = self.grid(level).tile_origin(blocks)
        rows, columns = (first[:, None] + np.arange(self.size) for first in firsts)
        return face, rows, columns

    def points(self, level: int, blocks: np.ndarray) -> np.ndarray:
        """Unit vectors, shaped (3, block, row, column)."""
        faces, rows, columns = self.cells(level, blocks)
        points, grid = np.empty((3, len(blocks), self.size, self.size)), self.grid(level)
        for face in np.unique(faces):
            own = faces == face
            points[:, own] = grid.points_at(face, rows[own, :, None], columns[own, None])
        return points

    def parents(self, level: int, blocks: np.ndarray) -> np.ndarray:
        """The blocks of the level before that these lie in."""
        count = self.count(level)
        face, row, column = np.unravel_index(blocks, (FACES, count, count))
        return np.unique((face * (count // 2) + row // 2) * (count // 2) + column // 2)

    def parts(self, level: int, blocks: np.ndarray, halvings: int) -> np.ndarray:
        """What each block covers of a later level: (block, row, column)."""
        count, ratio = self.count(level), 2**halvings
        face, row, column = np.unravel_index(blocks[:, None, None], (FACES, count, count))
        within = np.arange(ratio)
        rows, columns = ratio * row + within[:, None], ratio * column + within
        return (face * ratio * count + rows) * ratio * count + columns

    def surrounded(self, level: int, blocks: np.ndarray) -> np.ndarray:
        """These blocks and all that touch them, across the cube's edges too."""
        beside = across(self.count(level), blocks)
        further = across(self.count(level), beside.tile.ravel()).tile
        is_sideways = np.arange(4) // 2 != beside.side.reshape(-1, 1) // 2
        return np.unique(np.concatenate([blocks, beside.tile.ravel(), further[is_sideways]]))
