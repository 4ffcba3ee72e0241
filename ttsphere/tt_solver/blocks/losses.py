"""Estimates of how far a state of blocks is from the dense one.

A loss is shaped (2, variable): its largest value in any cell, and its rms over the sphere.
"""

from collections.abc import Sequence
from itertools import product

import numpy as np

from ttsphere.sphere.ghosts import lagrange
from ttsphere.sphere.grid import FACES
from ttsphere.tt_solver.blocks.composite import POINTS, SPARE_DEGREES, Composite
from ttsphere.tt_solver.blocks.tree import Tree
from ttsphere.tt_solver.detail import largest_in_parts

# Of a field's magnitude, in each step: blocks and dense do their sums in different orders.
REORDERING = 8 * np.finfo(float).eps


def _loss(tree: Tree, level: int, misses: np.ndarray, counts: np.ndarray | bool) -> np.ndarray:
    """Of some blocks' `misses`, in those of their sixteenths that `counts`."""
    cuts = np.arange(4) * tree.size // 4
    peaks = largest_in_parts(abs(misses), cuts, cuts) * counts
    rms = np.sqrt(np.sum(peaks**2, axis=(0, 2, 3)) / FACES) / (4 * tree.count(level))
    return np.stack([peaks.max(axis=(0, 2, 3), initial=0), rms])


def _together(losses: list[np.ndarray], fields: int) -> np.ndarray:
    """Of losses in different places."""
    each = np.array([np.zeros((2, fields)), *losses])
    return np.stack([each[:, 0].max(axis=0), np.linalg.norm(each[:, 1], axis=0)])


def _is_bare(fields: Composite, level: int, halvings: int) -> np.ndarray:
    """Of each sixteenth of a level's blocks, whether the level so many `halvings` on lacks it."""
    parts = fields.tree.parts(level, fields.levels[level].numbers, halvings)
    is_bare = ~np.isin(parts, fields.levels[level + halvings].numbers)
    return is_bare.repeat(3 - halvings, axis=1).repeat(3 - halvings, axis=2)[:, None]


def in_steps(ahead: Composite, reconciled: Composite) -> np.ndarray:
    """What the coarser levels have got wrong since the last regridding.

    By Richardson's estimate, a level's error is a fixed share of the correction that it makes to
    the level before. It counts where no finer level covers it.
    """
    tree, losses = reconciled.tree, []
    for level, (numbers, values) in enumerate(reconciled.levels[:-2]):
        if len(reconciled.levels[level + 1].numbers):
            corrections = values - ahead.blocks(level, numbers).values
            losses.append(_loss(tree, level, corrections, _is_bare(reconciled, level, 2)))
    return _together(losses, reconciled.fields) / 2**tree.order


def in_interpolation(fields: Composite) -> np.ndarray:
    """The detail that is missing now, by the same estimate. It does not add up over a run."""
    losses = [
        _loss(fields.tree, level, fields.details(level, numbers), _is_bare(fields, level, 1))
        for level, (numbers, _) in enumerate(fields.levels[:-1])
        if level and len(numbers)
    ]
    return _together(losses, fields.fields) / 2**fields.tree.order


def at_corners(fields: Composite) -> np.ndarray:
    """The cells in a face's corners are extrapolated, which amplifies a coarse level's own error.

    That is estimated by the difference between the fit that is used and one of the full degree.
    """
    tree, misses = fields.tree, {}
    for level, blocks in enumerate(fields.levels):
        count, first = tree.count(level), np.array([tree.grid(level).n / tree.n / 2 - 0.5])
        rules = [lagrange(first, tree.size, POINTS, spare)[1][0] for spare in (0, SPARE_DEGREES)]
        for corner in product(range(FACES), (0, 1), (0, 1)):
            face, down, right = corner
            number = (face * count + down * (count - 1)) * count + right * (count - 1)
            (place,), (is_held,) = blocks.places(np.array([number]))
            if is_held:
                own = blocks.values[place, :, :: 1 - 2 * down, :: 1 - 2 * right]
                more, fewer = (rule @ own[:, : len(rule), : len(rule)] @ rule for rule in rules)
                misses[corner] = abs(more - fewer) * (level < tree.depth)
    largest = np.max([np.zeros(fields.fields), *misses.values()], axis=0)
    return np.stack([largest, 0 * largest])


def in_dropping(fields: Composite, kept: Sequence[np.ndarray]) -> np.ndarray:
    gone = (np.setdiff1d(own.numbers, new) for own, new in zip(fields.levels, kept, strict=True))
    losses = [
        _loss(fields.tree, level, fields.details(level, numbers), True)
        for level, numbers in enumerate(gone)
        if len(numbers)
    ]
    return _together(losses, fields.fields)
