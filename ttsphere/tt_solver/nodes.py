"""Which cells of a line a thinned step keeps: all near a feature or an end, and few elsewhere.

Between these nodes a mode is a piecewise polynomial. All of this runs on the host, for one axis of
one tile.
"""

import numpy as np
from scipy.ndimage import minimum_filter1d

from ttsphere.tt_solver.banded import Banded, apply, banded

# Nodes to a polynomial.
POINTS = 8
# The spacing grows by at most this much a cell. A steeper rise would make the polynomials swing.
GRADING = 0.3
# Every cell this near an end is a node, since the halo and the fluxes through a side read them.
END = 8
# A step takes about five times this, over the spacing, off a sawtooth. Under 1.5 it is stable.
SPONGE = 0.8
# The widest spacing, as a share of the line.
WIDEST = 1 / 20
# The spacing is narrowed this many times at most, each time by a factor between these two.
# Each time moves the other nodes too, so the last few misses are slow to go.
TRIES, NARROWING = 32, (0.35, 0.8)
# Spare nodes are shared out in this many rounds.
ROUNDS = 8


def _stencils(nodes: np.ndarray, cells: np.ndarray, points: int) -> tuple[np.ndarray, np.ndarray]:
    """The first of the nodes round each cell, and their places: (cell, point)."""
    first = np.clip(np.searchsorted(nodes, cells, "right") - POINTS // 2, 0, len(nodes) - points)
    return first, nodes[first[:, None] + np.arange(points)].astype(float)


def _reciprocals(places: np.ndarray) -> np.ndarray:
    """The weights of the highest divided difference."""
    apart = places[:, :, None] - places[:, None]
    return 1 / np.prod(apart + np.eye(places.shape[1]), axis=-1)


def _scaled(first: np.ndarray, weights: np.ndarray, scales: np.ndarray) -> Banded:
    return banded(
        first, weights / scales[first[:, None] + np.arange(weights.shape[1])], len(scales)
    )


def interpolation(nodes: np.ndarray, cells: np.ndarray, scales: np.ndarray | None = None) -> Banded:
    """From values at the nodes, times `scales`, to values at these cells."""
    first, places = _stencils(nodes, cells, POINTS)
    each = _reciprocals(nodes[np.arange(len(nodes) - POINTS + 1)[:, None] + np.arange(POINTS)])
    apart = cells[:, None] - places
    is_node = apart == 0
    weights = apart.prod(axis=1, keepdims=True) * each[first] / np.where(is_node, 1, apart)
    return _scaled(first, weights + is_node, np.ones(len(nodes)) if scales is None else scales)


def gap_errors(nodes: np.ndarray, scales: np.ndarray) -> Banded:
    """From values at the nodes, times `scales`, to about the error in the gap after each."""
    middles = (nodes + np.append(nodes[1:], nodes[-1])) // 2
    reach = np.prod(middles[:, None] - _stencils(nodes, middles, POINTS)[1], axis=1, keepdims=True)
    first, places = _stencils(nodes, middles, POINTS + 1)
    return _scaled(first, reach * _reciprocals(places), scales)


def sponge(nodes: np.ndarray, scales: np.ndarray) -> tuple[Banded, Banded]:
    """Two matrices whose product is what a step takes off values at the nodes, times `scales`.

    A wave that runs into wider spacing turns into a sawtooth, which would grow as it spread. This
    is symmetric, so it adds to no norm, and it spares polynomials and cells that are all nodes.
    """
    count, taps = len(nodes), np.arange(POINTS + 1)
    first = np.clip(np.arange(count) - POINTS // 2, 0, count - len(taps))
    window = first[:, None] + taps
    places = nodes[window].astype(float)
    rough = _reciprocals(places) / scales[window]
    share = POINTS / (places[:, -1:] - places[:, :1])  # of the window's cells, that are nodes
    rough *= (SPONGE * share * (1 - share)) ** 0.5 / np.linalg.norm(rough, axis=1, keepdims=True)
    rough[: POINTS // 2] = rough[-POINTS // 2 :] = 0  # these repeat a window
    tap = np.arange(count)[:, None] - first[window]
    back = np.where((tap >= 0) & (tap <= POINTS), rough[window, tap.clip(0, POINTS)], 0)
    return banded(first, rough, count), banded(first, back, count)


def density(spacing: np.ndarray, margin: int = 0) -> np.ndarray:
    """Nodes for each step from a cell to the next, with room for features to move by `margin`."""
    rise = GRADING * np.arange(len(spacing))
    wanted = minimum_filter1d(spacing, 2 * margin + 1)
    onwards = rise + np.minimum.accumulate(wanted - rise)
    backwards = np.minimum.accumulate((wanted + rise)[::-1])[::-1] - rise
    graded = np.minimum(onwards, backwards)
    ends = 1 + np.maximum(np.minimum(rise, rise[::-1]) - GRADING * END, 0)
    return 1 / np.minimum(graded, ends)


def count_for(dense: np.ndarray) -> int:
    return int(np.ceil(dense.sum())) + 1


def placed(dense: np.ndarray, count: int) -> np.ndarray:
    """So many nodes, which are at least as close as this density asks."""
    for _ in range(ROUNDS):  # what is left over goes where cells are still free
        if (free := dense[dense < 1].sum()) > 0:
            dense = np.minimum(dense * (1 + (count - 1 - dense.sum()) / free), 1)
    passed, order = np.append(0, np.cumsum(dense)), np.arange(count)
    nodes = np.interp(order, passed, np.arange(len(passed))).round().astype(np.int32)
    return np.maximum.accumulate(nodes - order).astype(np.int32) + order.astype(np.int32)


def filling(spacing: np.ndarray, margin: int, count: int) -> np.ndarray:
    """So many nodes. Spare ones widen the margins, where a node costs no cell but its own."""
    low, high = margin, margin + count
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (
            (middle, high) if count_for(density(spacing, middle)) <= count else (low, middle)
        )
    spare = (count - count_for(dense := density(spacing, low))) // 2
    if spare > 1:  # a tile with no feature has only its ends to widen
        spacing = minimum_filter1d(spacing, 2 * low + 1)
        ends = np.r_[: END + spare - 1, 1 - END - spare : 0]
        spacing[ends] = 1
        dense = max(dense, density(spacing), key=lambda one: (count_for(one) <= count) * one.sum())
    return placed(dense, count)


def _misses(shapes: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    """For each step from a cell to the next, the worst norm of the rows' errors in its gap."""
    size = shapes.shape[1]
    matrix = interpolation(nodes, np.arange(size))
    missed = apply(matrix, shapes[:, nodes], size) - shapes
    by_gap = np.maximum.reduceat(np.einsum("rc,rc->c", missed, missed), nodes[:-1])
    return np.repeat(np.sqrt(by_gap), np.diff(nodes))


def spacing_for(shapes: np.ndarray, most: int) -> np.ndarray | None:
    """For each step from a cell to the next, a spacing at which the errors of these rows have a
    norm of at most 1 in each cell. None if that takes over `most` nodes.
    """
    size = shapes.shape[1]
    spacing = np.full(size - 1, WIDEST * size)
    # The narrowest features go first: between distant nodes they would spoil all their neighbours.
    spacing[_misses(shapes, np.append(np.arange(0, size - 1, 2), size - 1)) > 1] = 1
    for _ in range(TRIES):
        dense = density(spacing)
        if count_for(dense) > most:
            return None
        nodes = placed(dense, count_for(dense))
        missed = _misses(shapes, nodes)
        if missed.max() <= 1:
            return spacing
        factor = np.clip(0.8 * np.maximum(missed, 1) ** (-1 / POINTS), *NARROWING)
        spacing = np.where(missed > 1, np.maximum(factor / dense, 1), spacing)
    return None
