"""Fields that are held as blocks on nested grids, and interpolation between the grids. On the host.

Where a level has no block, its values are interpolated from the level before. Before the first
level they are zero.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import jax
import numpy as np
import scipy.sparse

from ttsphere.parallel.threads import in_threads
from ttsphere.sphere.bands import row_bands
from ttsphere.sphere.ghosts import lagrange
from ttsphere.sphere.grid import FACES, Grid
from ttsphere.tt_solver.blocks.tree import Tree
from ttsphere.tt_solver.trains.start import area_factors

# Interpolation is through this many cells of one face each way. At the face's edge it is of the
# scheme's own degree, since a higher one would amplify a coarse level's noise into false detail.
POINTS, EDGE_DEGREE = 8, 5
SPARE_DEGREES = POINTS - 1 - EDGE_DEGREE
# Interpolation gathers about so many cells at a time, which stay in the cache.
GATHERED = 2**16
NO_BLOCKS = np.empty(0, np.int64)


class Blocks(NamedTuple):
    numbers: np.ndarray
    values: Any  # (block, field, row, column), or any pytree of arrays by block

    def places(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where each of these lies in `values`, and whether it is there at all."""
        places = np.searchsorted(self.numbers, numbers)
        return places, np.append(self.numbers, -1)[places] == numbers

    def selected(self, numbers: np.ndarray, make: Callable[[np.ndarray], Any]) -> "Blocks":
        """These blocks. `make` gives the values of those that are missing."""
        if np.array_equal(numbers, self.numbers):
            return self
        places, is_held = self.places(numbers)
        if is_held.all():
            return Blocks(numbers, jax.tree.map(lambda old: old[places], self.values))
        if not is_held.any():
            return Blocks(numbers, make(numbers))

        def joined(old: np.ndarray, new: np.ndarray) -> np.ndarray:
            both = old.take(places, axis=0, mode="clip")
            both[~is_held] = new
            return both

        return Blocks(numbers, jax.tree.map(joined, self.values, make(numbers[~is_held])))


@lru_cache(maxsize=64)
def interpolation(source: int, target: int) -> scipy.sparse.csr_array:
    """Between the lines of two faces of these sizes."""
    position = (np.arange(target) + 0.5) * source / target - 0.5
    cells, weights = lagrange(position, source, POINTS, SPARE_DEGREES)
    starts = POINTS * np.arange(target + 1)
    return scipy.sparse.csr_array((weights.ravel(), cells.ravel(), starts), (target, source))


@lru_cache(maxsize=64)
def through_levels(tree: Tree, source: int, target: int) -> scipy.sparse.csr_array:
    """`interpolation` from one level to each next one, as far as `target`."""
    if source == target:
        return scipy.sparse.eye_array(tree.grid(source).n, format="csr")
    last = interpolation(tree.grid(target - 1).n, tree.grid(target).n)
    return last @ through_levels(tree, source, target - 1)


@lru_cache(maxsize=64)
def _runs(source: int, target: int, length: int, stride: float) -> tuple[np.ndarray, np.ndarray]:
    """For runs of target lines, `stride` apart: the first line that each reads, and its matrix."""
    sparse = interpolation(source, target)
    lines = np.arange(0, target, stride).astype(int)[:, None] + np.arange(length)
    cells, weights = (one.reshape(-1, POINTS)[lines] for one in (sparse.indices, sparse.data))
    width = int(np.ptp(cells, axis=(1, 2)).max()) + 1
    firsts = np.minimum(cells[:, 0, 0], source - width).astype(np.int64)
    matrices = np.zeros((len(cells), length, width))
    np.put_along_axis(matrices, cells - firsts[:, None, None], weights, axis=-1)
    return firsts, matrices


@lru_cache(maxsize=8)
def _area_factors(tree: Tree) -> list[np.ndarray]:
    """For each level, (axis, term, line): its cells' shares in a sum over the finest grid."""
    finest = area_factors(Grid(tree.n, order=tree.order))[0]
    matrices = (through_levels(tree, level, tree.depth) for level in tree.levels)
    return [np.stack([terms @ matrix for terms in finest]) for matrix in matrices]


@dataclass(frozen=True)
class Composite:
    tree: Tree
    levels: tuple[Blocks, ...]

    @classmethod
    def empty(cls, tree: Tree, fields: int) -> "Composite":
        nothing = Blocks(NO_BLOCKS, np.empty((0, fields, tree.size, tree.size)))
        return cls(tree, (nothing,) * len(tree.levels))

    @property
    def fields(self) -> int:
        return int(self.levels[0].values.shape[1])

    def with_level(self, level: int, blocks: Blocks) -> "Composite":
        return replace(self, levels=(*self.levels[:level], blocks, *self.levels[level + 1 :]))

    def blocks(self, level: int, numbers: np.ndarray) -> Blocks:
        """Any blocks of a level, whether or not they are held."""
        return self.levels[level].selected(numbers, lambda missing: self.prolonged(level, missing))

    def prolonged(self, level: int, numbers: np.ndarray) -> np.ndarray:
        """What the level before makes of these blocks."""
        if level == 0 or not len(numbers):
            return np.zeros((len(numbers), self.fields, self.tree.size, self.tree.size))
        return self._interpolated(level - 1, level, level, numbers)

    def restricted(self, level: int, numbers: np.ndarray) -> "Composite":
        """With the level before made to agree with these blocks of this one."""
        if not len(numbers):
            return self
        coarse, count = self.levels[level - 1], self.tree.count(level)
        found, values = self._interpolated(level, level - 1, level, numbers), coarse.values.copy()
        face, down, right = np.unravel_index(numbers, (FACES, count, count))
        places = coarse.places((face * (count // 2) + down // 2) * (count // 2) + right // 2)[0]
        # With an odd size, the coarse cells between two blocks belong to both.
        halves = slice(found.shape[-1]), slice(-found.shape[-1], None)
        for top, left in np.ndindex(2, 2):
            own = (down % 2 == top) & (right % 2 == left)
            values[places[own], :, halves[top], halves[left]] = found[own]
        return self.with_level(level - 1, Blocks(coarse.numbers, values))

    def _interpolated(
        self, source: int, target: int, level: int, numbers: np.ndarray
    ) -> np.ndarray:
        """From one level to the cells of another that lie under these blocks of `level`."""
        tree, size, count = self.tree, self.tree.size, self.tree.count(source)
        stride = size * 2.0 ** (target - level)
        length = math.ceil(stride)
        firsts, matrices = _runs(tree.grid(source).n, tree.grid(target).n, length, stride)
        faces, *runs = np.unravel_index(numbers, (FACES, *[tree.count(level)] * 2))
        (down, row), (right, column) = (
            np.divmod(firsts[one, None] + np.arange(matrices.shape[-1]), size) for one in runs
        )
        # What a run reads lies in at most three blocks each way.
        near = [np.minimum(one[:, :1] + np.arange(3), one[:, -1:]) for one in (down, right)]
        wanted = (faces[:, None, None] * count + near[0][:, :, None]) * count + near[1][:, None]
        read = self.levels[source]
        if not read.places(wanted)[1].all():
            read = self.blocks(source, np.unique(wanted))
        starts = read.places(wanted)[0] * (self.fields * size**2)
        starts = np.take_along_axis(starts, (right - right[:, :1])[:, None], 2) + column[:, None]
        flat, result = read.values.ravel(), np.empty((len(faces), self.fields, length, length))

        def fill(own: np.ndarray) -> None:
            cells = starts[own[:, None], down[own] - down[own, :1]] + size * row[own, :, None]
            first, second = matrices[runs[0][own]], matrices[runs[1][own]].mT.copy()
            for field, found in enumerate(result[own[0] : own[-1] + 1].swapaxes(0, 1)):
                np.matmul(first @ flat[field * size**2 :].take(cells), second, out=found)

        each = GATHERED // matrices.shape[-1] ** 2
        in_threads(fill, np.split(np.arange(len(faces)), range(each, len(faces), each)))
        return result

    def sample(
        self, face: int, rows: np.ndarray, columns: np.ndarray, level: int | None = None
    ) -> np.ndarray:
        """(field, row, column), on any rows and columns of a face of the finest grid."""
        if not self.fields:
            return np.empty((0, len(rows), len(columns)))
        tree, size = self.tree, self.tree.size
        level = tree.depth if level is None else level
        count, (numbers, values) = tree.count(level), self.levels[level]
        (down, row), (right, column) = np.divmod(rows, size), np.divmod(columns, size)
        own = self._on(level, face)
        above, beside = np.divmod(numbers[own] - face * count**2, count)
        met = np.flatnonzero(np.isin(above, down) & np.isin(beside, right))
        if level and len(met) < len(np.unique(down)) * len(np.unique(right)):
            result = self._from_before(face, rows, columns, level)
        else:
            result = np.zeros((self.fields, len(rows), len(columns)))
        for strip in np.unique(above[met]):
            held, lines = met[above[met] == strip], np.flatnonzero(down == strip)
            cells = np.flatnonzero(np.isin(right, beside[held]))
            places = own.start + held[np.searchsorted(beside[held], right[cells])]
            found = values[places, :, row[lines, None], column[cells]]
            result[:, lines[:, None], cells] = np.moveaxis(found, -1, 0)
        return result

    def _from_before(self, face: int, rows: np.ndarray, columns: np.ndarray, level: int) -> Any:
        """A `sample`, interpolated from the last level before that has blocks on this face."""
        source = max(
            k for k in range(level) if not k or len(self.levels[k].numbers[self._on(k, face)])
        )
        parts = [through_levels(self.tree, source, level)[lines] for lines in (rows, columns)]
        read = [np.flatnonzero(np.bincount(part.indices)) for part in parts]
        first, second = (part[:, lines] for part, lines in zip(parts, read, strict=True))
        coarse = self.sample(face, read[0], read[1], source)
        wide = (second @ coarse.reshape(-1, len(read[1])).T).T.reshape(
            self.fields, len(read[0]), -1
        )
        return np.stack([first @ field for field in wide])

    def _on(self, level: int, face: int) -> slice:
        """Where a face's blocks lie in a level's arrays."""
        ends = np.array([face, face + 1]) * self.tree.count(level) ** 2
        return slice(*np.searchsorted(self.levels[level].numbers, ends))

    def details(self, level: int, numbers: np.ndarray) -> np.ndarray:
        """What these blocks add to the level before."""
        return self.blocks(level, numbers).values - self.prolonged(level, numbers)

    def sums(self, level: int, numbers: np.ndarray, details: np.ndarray) -> np.ndarray:
        """What `details` add to each field's sum over the finest grid, on the unit sphere."""
        _, rows, columns = self.tree.cells(level, numbers)
        down, right = _area_factors(self.tree)[level]
        areas = down.T[rows] @ right.T[columns].mT
        flat = details.reshape(*details.shape[:2], self.tree.size**2)
        return (flat @ areas.reshape(-1, self.tree.size**2, 1)).sum(axis=(0, 2))

    @property
    def totals(self) -> np.ndarray:
        held = ((level, one.numbers) for level, one in enumerate(self.levels))
        return np.sum([self.sums(*one, self.details(*one)) for one in held], axis=0)

    def mapped(self, change: Callable[[np.ndarray], np.ndarray]) -> "Composite":
        """`change` must be linear, or leave interpolated values nearly as they are."""
        return replace(self, levels=tuple(Blocks(n, change(values)) for n, values in self.levels))

    def __add__(self, other: "Composite") -> "Composite":
        levels = []
        for level, (ours, theirs) in enumerate(zip(self.levels, other.levels, strict=True)):
            both = np.union1d(ours.numbers, theirs.numbers)
            levels.append(
                Blocks(both, sum(one.blocks(level, both).values for one in (self, other)))
            )
        return replace(self, levels=tuple(levels))

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        """For a checkpoint."""
        held = ((level, one) for level, one in enumerate(self.levels) if len(one.numbers))
        names = "blocks", "values"
        return {
            f"{name}_{k}": part for k, one in held for name, part in zip(names, one, strict=True)
        }

    def formed(self, grid: Grid, positive: Iterable[int] = ()) -> np.ndarray:
        """Every cell of the finest grid, on its tiles. The `positive` fields are clipped at 0."""
        cells = np.arange(grid.tile_size)
        tiles = np.empty((grid.tile_count, self.fields, len(cells), len(cells)))
        for tile, fields in enumerate(tiles):
            face, row, column = grid.tile_origin(tile)
            for band in row_bands(len(cells), len(cells)):
                fields[:, band] = self.sample(face, row + band, column + cells)
        for field in positive:
            np.maximum(tiles[:, field], 0, out=tiles[:, field])
        return tiles

    @cached_property
    def extremes(self) -> np.ndarray:
        """Each field's lowest and highest values."""
        held = [values for numbers, values in self.levels if len(numbers)]
        if len(self.levels[0].numbers) < self.tree.grid(0).tile_count:
            held.append(np.zeros((1, self.fields, 1, 1)))
        flat = [one.reshape(*one.shape[:2], -1) for one in held]
        lows, highs = (np.vstack([find(one, axis=2) for one in flat]) for find in (np.min, np.max))
        return np.stack([lows.min(axis=0), highs.max(axis=0)])

    @property
    def magnitudes(self) -> np.ndarray:
        return abs(self.extremes).max(axis=0)

    @property
    def dense_share(self) -> float:
        """Of the finest grid's cells, the share that are held."""
        return len(self.levels[-1].numbers) / (FACES * self.tree.count(self.tree.depth) ** 2)
