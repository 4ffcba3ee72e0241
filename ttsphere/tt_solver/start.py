"""Trains for the start, the fixed fields and the cell areas, by cross approximation."""

import warnings
from collections.abc import Sequence

import numpy as np

from ttsphere import tt
from ttsphere.scheme.problem import SURVEY_SIZE, Problem
from ttsphere.scheme.tiled import tile_fields
from ttsphere.sphere.grid import Grid, spread
from ttsphere.tt.factors import Factors, from_train

# Cross approximation may ask for this many values per cell of a tile's side.
BUDGET_PER_CELL = 40_000
# Its result is checked on this many rows and columns of a face, or on all of a smaller one.
CHECKED_LINES = 512
# It is wrong if it misses them by this many times its aim, and by more than rounding.
SLACK, ROUNDING = 3, 1e-12
# Then a tile up to this size is formed whole and decomposed, unless its rank is at the cap.
LARGEST_DECOMPOSED = 2048


def tile_train(
    problem: Problem, grid: Grid, tile: int, wanted: slice, rms: float, max_rank: int
) -> tt.TensorTrain:
    """Some scaled fields of the start on one tile, to this rms error if `max_rank` allows."""
    size = grid.tile_size
    train = _by_cross(problem, grid, tile, wanted, rms, max_rank)

    def fields_at(cells: np.ndarray) -> np.ndarray:
        bands = np.array_split(cells, 1 + len(cells) // 128)
        fields = [tile_fields(problem, grid, tile, rows, cells)[wanted] for rows in bands]
        return np.concatenate(fields, axis=1)

    # At a jump, cross approximation can overlook cells and never learn of it.
    cells = spread(CHECKED_LINES // grid.tiles_per_edge, size)
    first, core, last = train.numpy_cores()
    truth = fields_at(cells)
    misses = first[0, cells] @ core.swapaxes(0, 1) @ last[:, cells, 0] - truth
    missed = float(np.linalg.norm(misses)) / len(cells)
    if missed <= max(SLACK * rms, ROUNDING):
        return train
    if size <= LARGEST_DECOMPOSED and max(train.ranks) < max_rank:
        whole = truth if len(cells) == size else fields_at(np.arange(size))
        return tt.from_dense(whole.swapaxes(0, 1), 1e-14).round(1e-14, max_rank, atol=rms * size)
    error = missed * size / max(train.norm(), missed * size)
    return tt.TensorTrain(train.cores, tt.Report(error, False, "stalled"))


def _by_cross(
    problem: Problem, grid: Grid, tile: int, wanted: slice, rms: float, max_rank: int
) -> tt.TensorTrain:
    size, (face, *origin) = grid.tile_size, grid.tile_origin(tile)
    numbers = np.arange(len(problem.equation.scales))[wanted]
    scales = np.array(problem.equation.scales)

    def values(indices: np.ndarray) -> np.ndarray:
        rows, fields, columns = indices.T
        points = grid.points_at(face, origin[0] + rows, origin[1] + columns)
        return (
            problem.initial(points)[numbers[fields], np.arange(len(rows))] / scales[numbers[fields]]
        )

    # A coarse look finds features, such as a bell, that random samples could miss.
    cells = spread(SURVEY_SIZE, size)
    coarse = tile_fields(problem, grid, tile, cells, cells)[wanted]
    hints = [
        (cells[place // len(cells)], number, cells[place % len(cells)])
        for number, field in enumerate(coarse)
        for place in (field.argmin(), field.argmax())
    ]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", tt.ConvergenceWarning)  # the solver reads the report
        return tt.cross(
            values,
            (size, len(numbers), size),
            tol=1e-14,
            max_rank=max_rank,
            atol=rms * size,
            hints=hints,
            budget=BUDGET_PER_CELL * size,
        )


def stacked(trains: Sequence[tt.TensorTrain], rank: int, negligible: float = 0.0) -> Factors:
    each = [from_train(train, rank, negligible) for train in trains]
    return Factors(np.stack([one.bases for one in each]), np.stack([one.core for one in each]))


def area_factors(grid: Grid) -> np.ndarray:
    """Each tile's cell areas as a short sum of products, shaped (tile, axis, term, cell)."""

    def areas(indices: np.ndarray) -> np.ndarray:
        return grid.areas_at(*indices.T)

    rows, columns = tt.cross(areas, (grid.n, grid.n), tol=2e-14).cores
    cells = np.arange(grid.tile_size)
    origins = map(grid.tile_origin, range(grid.tile_count))
    return np.array([[rows[0, i + cells].T, columns[:, j + cells, 0]] for _, i, j in origins])
