"""A look at the start, bed and wind before they are compressed: extremes and small features."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ttsphere.equations.advection import Advection
from ttsphere.equations.primitive import Primitive
from ttsphere.equations.shallow_water import ShallowWater
from ttsphere.scheme.problem import SURVEY_SIZE, Problem
from ttsphere.scheme.tiled import tile_fields
from ttsphere.sphere.bands import row_bands
from ttsphere.sphere.grid import Grid, spread
from ttsphere.tt_solver.allowance import FLOW, wave_shares

# A lattice with this many cells between its lines meets any feature four cells across.
SURE_SPACING = 3
MOST_LINES = 1024  # along a face's side
# A field's detail is what polynomials of the middle degree leave of it. That is a small feature,
# and not the tail of a smooth field, if a step from one degree to the next leaves PERSISTENT of it.
# The lower step is for a tile's sides, where polynomials are finer,
DEGREES, PERSISTENT = (16, 24, 40), 0.15
# and not noise, if its peak is this many times its rms and over this share of the field.
LOCAL, FAINTEST = 10, 1e-12
# What a cell may lose, as a share of a small feature of the start, of one in the bed, and of what
# one in the wind moves in a step.
START_SHARE, BED_SHARE, WIND_SHARE = 2e-3, 1e-4, 0.1
# In water, waves spread a feature thin, and its other variables have far less of it.
DISPERSED = 0.25
# A bed acts through the flow over it. Below this Froude number its share falls in proportion, down
# to the second factor, since a start at rest need not stay so.
BRISK, CALMEST = 0.05, 0.01
# Under the atmosphere, a detail of the ground is no hill below this scaled height, which is 0.8 m.
LOWEST_HILL = 1e-4


class Survey(NamedTuple):
    """Of each scaled field on one tile."""

    low: np.ndarray
    high: np.ndarray
    hints: np.ndarray  # (field, 3, 2): the row and column of those two, and of the detail's peak
    detail: np.ndarray  # that peak
    is_feature: np.ndarray


def _pointed_out(problem: Problem, grid: Grid, tile: int) -> Iterator[list[np.ndarray]]:
    own_face, *origin = grid.tile_origin(tile)
    for face, *both in problem.focus.cells(grid, 0.0, SURVEY_SIZE) if problem.focus else ():
        lines = [one - first for one, first in zip(both, origin, strict=True)]
        lines = [one[(one >= 0) & (one < grid.tile_size)] for one in lines]
        if face == own_face and all(map(len, lines)):
            yield lines


def _peaks(fields: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> tuple[Any, Any]:
    """Each field's largest value, and its row and column."""
    flat = fields.reshape(len(fields), -1)
    down, across = np.divmod(flat.argmax(axis=1), len(columns))
    return flat.max(axis=1), np.stack([rows[down], columns[across]], axis=1)


def _detail(fields: np.ndarray, cells: np.ndarray, degree: int) -> np.ndarray:
    places = 2 * cells / max(cells[-1], 1) - 1
    smooth = np.linalg.qr(np.polynomial.legendre.legvander(places, degree))[0]
    return abs(fields - smooth @ (smooth.T @ fields @ smooth) @ smooth.T)


def is_sure(grid: Grid) -> bool:
    """Whether a survey meets every feature."""
    return grid.n <= SURE_SPACING * MOST_LINES


def survey(problem: Problem, grid: Grid, tile: int) -> Survey:
    size = grid.tile_size
    count = min(size // SURE_SPACING + 2, MOST_LINES // grid.tiles_per_edge)
    cells = spread(max(count, SURVEY_SIZE), size)
    bands = row_bands(len(cells), len(cells))
    fields = np.hstack([tile_fields(problem, grid, tile, cells[band], cells) for band in bands])
    looks = [(fields, cells, cells)]
    for rows, columns in _pointed_out(problem, grid, tile):
        looks.append((tile_fields(problem, grid, tile, rows, columns), rows, columns))
    extremes, hints = [], []
    for sign in (-1, 1):
        values, places = zip(*(_peaks(sign * one, *lines) for one, *lines in looks), strict=True)
        extremes.append(sign * np.max(values, axis=0))
        hints.append(np.array(places)[np.argmax(values, axis=0), np.arange(len(fields))])

    unit = np.maximum(np.max(np.abs(extremes), axis=0), np.finfo(float).tiny)
    fields /= unit[:, None, None]
    details = [_detail(fields, cells, degree * min(len(cells), 96) // 96) for degree in DEGREES]
    peaks, own = np.max(details, axis=(2, 3)), details[1]
    peak, place = _peaks(own, cells, cells)
    noise = np.maximum(LOCAL * np.sqrt(np.mean(own**2, axis=(1, 2))), FAINTEST)
    is_feature = (peaks[1:] > PERSISTENT * peaks[:-1]).any(axis=0) & (peak > noise)
    low, high = extremes
    return Survey(low, high, np.stack([*hints, place], axis=1), peak * unit, is_feature)


def small_features(surveys: Sequence[Survey]) -> np.ndarray:
    """The peak of each field's largest detail, if that is a small feature, and otherwise 0."""
    details = np.array([one.detail for one in surveys])
    features = details * [one.is_feature for one in surveys]
    return features[details.argmax(axis=0), np.arange(details.shape[1])]


def eddy_request(moved: float, spread: float) -> float:
    """For an eddy that moves so many radians in a step, if a tracer's range spans the sphere."""
    return WIND_SHARE * moved * spread / 2


def finest(equation: Any, surveys: Sequence[Survey], ranges: np.ndarray, dt: float) -> np.ndarray:
    """`Extent.finest`: whoever put in a faint feature wants to see what becomes of it."""
    features, count = small_features(surveys), equation.variables
    asked, driven = START_SHARE * features[:count], 0.0
    if isinstance(equation, ShallowWater):
        # Over a hill, momentum's feature is the hill's own, which has its share below.
        asked[: 1 if equation.has_bed and features[-1] else FLOW] *= DISPERSED
    if isinstance(equation, ShallowWater) and equation.has_bed:
        briskness = np.clip(ranges[1:FLOW].max() / 2 / BRISK, CALMEST, 1)
        driven = BED_SHARE * briskness * (features[-1] or ranges[-1])
    elif isinstance(equation, Primitive):
        driven = BED_SHARE * (features[-1] if features[-1] > LOWEST_HILL else ranges[-1])
    elif isinstance(equation, Advection) and not equation.stream:
        wind = features[count : count + 3]  # any later fields are its slopes in time
        moved = wind.max() * dt * equation.speed / equation.planet.radius
        driven = eddy_request(moved, ranges[0])
    if driven:
        leading = np.arange(FLOW if isinstance(equation, ShallowWater) else count)
        if isinstance(equation, Primitive):
            leading = np.flatnonzero(wave_shares(equation))
        asked[leading] = min(asked[leading].max() or driven, driven)
    return asked
