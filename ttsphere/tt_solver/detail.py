"""A look at given fields on a series of grids: their ranges, their detail and their features.

A field's detail at one spacing is its sixth difference, which is what a fifth-order scheme gets
wrong. In a smooth field it grows 64 times when the spacing doubles. A feature is a peak of the
detail that grows far less, because it is only a few cells wide.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from ttsphere.equations.fields import Group
from ttsphere.parallel.threads import in_threads
from ttsphere.sphere.grid import FACES, FRAMES, Grid

# From unit vectors (3, ...) to values (field, ...).
Function = Callable[[np.ndarray], np.ndarray]

# Features are held down to this share of the strongest.
FAINTEST = 1e-6
# Over 20, the sixth difference of a feature one cell wide is its height.
DIFFERENCE = np.array([1.0, -6, 15, -20, 15, -6, 1]) / 20
# That of a wider one, on the grid where it is largest, is at least this share of its height.
UNDERRATED = 1 / 4
# A peak of the detail is the largest within this many cells. It is a feature if the detail at
# twice the spacing is less than so many times as large, as for a Gaussian of sigma under 2.6 cells.
REACH, GROWTH = 5, 32
# A feature is wider than it seemed while its detail goes on growing by a factor in this range. Less
# is that of a spike, and more comes from something else.
WIDER = 1.1, 16
# A finer grid than this is looked at in every second cell, which meets any feature 3 cells across.
WHOLLY_SEEN = 1024
# A grid coarser than the first is too distorted where it is continued beyond a face. Down to the
# second, each face's own longitude and latitude stand in for it.
COARSE, COARSEST = 24, 5
# Of a rough field, only so many of the weakest features on each grid are measured.
MOST_FEATURES = 256
PATCH_VALUES = 2**19
# A difference under this share of a field's magnitude is rounding.
ROUNDING = 1e-13


class Survey(NamedTuple):
    """By group. Each group's fields are weighted, and the largest counts."""

    low: np.ndarray  # by field and unweighted, as is the next
    high: np.ndarray
    range: np.ndarray
    weakest: np.ndarray  # the size of the weakest feature, or the range if there is none
    # For each grid that was looked at, the largest detail in each part: (group, face, row, column).
    details: dict[int, np.ndarray]
    sizes: np.ndarray  # likewise the largest magnitude, on the finest of them


class _Features(NamedTuple):
    points: np.ndarray  # (feature, 3)
    sizes: np.ndarray
    groups: np.ndarray


def by_group(groups: Sequence[Group], values: np.ndarray) -> np.ndarray:
    """The largest weighted value in each group. The first axis is the field, and then the group."""
    found = np.zeros((len(groups), *values.shape[1:]))
    for number, group in enumerate(groups):
        own = found[number : number + 1]
        for slot, weight in zip(*group, strict=True):
            np.maximum(own, weight * values[slot], out=own)
    return found


def largest_in_parts(values: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Over the last two axes, which are cut where these rows and columns begin."""
    bands = [one.max(axis=-2) for one in np.split(values, rows[1:], axis=-2)]
    return np.maximum.reduceat(np.stack(bands, axis=-2), columns, axis=-1)


def _detail(groups: Sequence[Group], values: np.ndarray, stride: int) -> np.ndarray:
    weights = np.zeros(6 * stride + 1)
    weights[::stride] = DIFFERENCE
    both = (abs(ndimage.correlate1d(values, weights, axis)) for axis in (1, 2))
    return by_group(groups, np.maximum(*both))


def _patches(n: int, parts: int, fields: int) -> Iterator[tuple[int, slice, slice]]:
    """Faces, and the parts along each axis."""
    step = max(int((PATCH_VALUES / fields) ** 0.5 * parts / n), 1)
    runs = [slice(first, min(first + step, parts)) for first in range(0, parts, step)]
    return itertools.product(range(FACES), runs, runs)


def _points(n: int, face: int, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    if n >= COARSE:
        return Grid(n).points(face, rows, columns)
    lat, lon = Grid(n).angles(rows)[:, None], Grid(n).angles(columns)
    local = np.broadcast_arrays(np.cos(lat) * np.sin(lon), np.sin(lat), np.cos(lat) * np.cos(lon))
    return np.tensordot(FRAMES[face].T, local, 1)


def _look(
    function: Function, groups: Sequence[Group], n: int, parts: int, floor: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, _Features]:
    """The extremes, details, magnitudes and features on one grid, continued beyond each face."""
    grid, margin, edges = Grid(n), REACH + 6, np.arange(parts + 1) * n // parts
    details, sizes = np.zeros((2, len(groups), FACES, parts, parts))
    inner = np.s_[:, margin:-margin, margin:-margin]

    def one(patch: tuple[int, slice, slice]) -> tuple[np.ndarray, _Features]:
        face, *runs = patch
        lines = [np.arange(edges[run.start] - margin, edges[run.stop] + margin) for run in runs]
        values = function(points := _points(n, face, *lines))
        detail, cuts = _detail(groups, values, 1), [edges[run] - edges[run.start] for run in runs]
        details[:, face, runs[0], runs[1]] = largest_in_parts(detail[inner], *cuts)
        sizes[:, face, runs[0], runs[1]] = by_group(
            groups, largest_in_parts(abs(values[inner]), *cuts)
        )
        is_found = detail[inner] > floor[:, None, None]
        coarser = detail[inner]
        if is_found.any():
            around = 1, 2 * REACH + 1, 2 * REACH + 1
            coarser = ndimage.maximum_filter(_detail(groups, values, 2), around)[inner]
            # At an edge of the cube, each face may see a feature's peak on the other.
            on_face = detail * np.outer(*((one >= 0) & (one < n) for one in lines))
            is_found &= detail[inner] >= ndimage.maximum_filter(on_face, around)[inner]
            is_found &= coarser < GROWTH * detail[inner]
        group, row, column = np.nonzero(is_found)
        height = np.maximum(coarser[is_found], detail[inner][is_found])
        extremes = np.stack([values[inner].min(axis=(1, 2)), values[inner].max(axis=(1, 2))])
        return extremes, _Features(points[inner][:, row, column].T, height, group)

    fields = len(function(grid.points(0, [0], [0])))
    extremes, features = zip(*in_threads(one, _patches(n, parts, fields)), strict=True)
    both = np.stack([np.min(extremes, axis=0)[0], np.max(extremes, axis=0)[1]])
    return both, details, sizes, _Features(*map(np.concatenate, zip(*features, strict=True)))


def _whole_size(
    function: Function, group: Group, point: np.ndarray, spacing: float, size: float
) -> float:
    """A feature whose detail keeps growing with the spacing is wider than it seemed, as a cone is
    wider than the kink at its foot.
    """
    first = np.cross(point, np.eye(3)[abs(point).argmin()])
    first /= np.linalg.norm(first)
    steps = np.arange(-REACH - 3, REACH + 4)
    offsets = first[:, None, None] * steps + np.cross(point, first)[:, None, None] * steps[:, None]
    while (spacing := 2 * spacing) < Grid(COARSE // 8).spacing:
        points = point[:, None, None] + spacing * offsets
        values = function(points / np.linalg.norm(points, axis=0))
        larger = float(_detail([group], values, 1)[0, 3:-3, 3:-3].max())
        if not WIDER[0] * size < larger < WIDER[1] * size:
            break
        size = larger
    return size


def _weakest(function: Function, group: Group, found: Sequence[tuple], floor: float) -> float:
    """From each grid's spacing, and its features' places and sizes, finest first."""
    candidates, finer = [], list[tuple]()
    for spacing, points, sizes in found:
        for index in np.argsort(sizes)[:MOST_FEATURES]:
            # One that lies on a stronger feature of a finer grid is that feature, met by chance.
            nearest = np.cos((REACH + 1) * spacing)
            if not any(
                (own[at @ points[index] > nearest] > sizes[index]).any() for at, own in finer
            ):
                candidates.append((sizes[index], 2 * spacing, index, points))
        finer.append((points, sizes))
    weakest = np.inf
    for size, spacing, index, points in sorted(candidates, key=lambda one: one[:3]):
        if size < weakest and weakest > floor:
            weakest = min(weakest, _whole_size(function, group, points[index], spacing, size))
    return float(weakest)


def glance(function: Function, groups: Sequence[Group], n: int, parts: int) -> Survey:
    """The extremes and magnitudes alone."""
    n //= 1 + (n > WHOLLY_SEEN)
    grid, edges = Grid(n), np.arange(parts + 1) * n // parts
    sizes = np.zeros((len(groups), FACES, parts, parts))

    def one(patch: tuple[int, slice, slice]) -> np.ndarray:
        face, *runs = patch
        values = function(grid.points(face, *(np.arange(*edges[[r.start, r.stop]]) for r in runs)))
        cuts = [edges[run] - edges[run.start] for run in runs]
        sizes[:, face, runs[0], runs[1]] = by_group(groups, largest_in_parts(abs(values), *cuts))
        return np.stack([values.min(axis=(1, 2)), values.max(axis=(1, 2))])

    extremes = np.array(in_threads(one, _patches(n, parts, len(groups))))
    low, high = extremes[:, 0].min(axis=0), extremes[:, 1].max(axis=0)
    ranges = by_group(groups, high - low)
    return Survey(low, high, ranges, FAINTEST * ranges, {}, sizes)


def survey(
    function: Function, groups: Sequence[Group], n: int, parts: Callable[[int], int] = lambda _: 1
) -> Survey:
    """On grids of n, n/2, n/4 ... cells a side, each of which is cut into so many `parts`."""
    sizes = [max(n, 2 * COARSE) // (1 + (n > WHOLLY_SEEN))]
    while sizes[-1] >= 2 * COARSEST:
        sizes.append(sizes[-1] // 2)
    coarse = function(Grid(COARSE).all_points()).reshape(-1, FACES * COARSE**2)
    floor = np.maximum(
        FAINTEST / GROWTH * by_group(groups, np.ptp(coarse, axis=1)),
        ROUNDING * by_group(groups, abs(coarse).max(axis=1)),
    )
    looks = [_look(function, groups, size, parts(size), floor) for size in sizes]
    low, high = np.min([one[0][0] for one in looks], 0), np.max([one[0][1] for one in looks], 0)
    ranges, weakest = by_group(groups, high - low), []
    ranges *= ranges > ROUNDING * by_group(groups, np.maximum(high, -low))
    for group, whole in enumerate(ranges):
        found = []
        for size, (*_, features) in zip(sizes, looks, strict=True):
            own = (features.groups == group) & (features.sizes > UNDERRATED * FAINTEST * whole)
            found.append((Grid(size).spacing, features.points[own], features.sizes[own]))
        least = max(_weakest(function, groups[group], found, FAINTEST * whole), FAINTEST * whole)
        weakest.append(least if least < UNDERRATED * whole else whole)
    details = {size: look[1] for size, look in zip(sizes, looks, strict=True) if size >= COARSE}
    return Survey(low, high, ranges, np.array(weakest), details, looks[0][2])
