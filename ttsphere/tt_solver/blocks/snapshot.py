"""A state of blocks on the host."""

import sys
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ttsphere.equations.equation import Equation
from ttsphere.sphere.grid import Grid, spread
from ttsphere.tt_solver.blocks.composite import Composite
from ttsphere.tt_solver.blocks.losses import at_corners, in_interpolation
from ttsphere.tt_solver.blocks.trains import Stored, ranks_of
from ttsphere.tt_solver.report import Report, in_units, with_inherited

# The estimates of each loss can be low by nearly this factor.
SAFETY = 2


@dataclass(frozen=True)
class BlockSnapshot:
    equation: Equation
    grid: Grid
    variables: Composite  # scaled, as are the rest
    fixed: Composite
    positive: list[int]  # the variables that are below zero only by interpolation
    allowed: np.ndarray
    lost: np.ndarray

    @cached_property
    def totals(self) -> np.ndarray:
        sums = np.concatenate([self.variables.totals, self.fixed.totals])
        return sums * self.equation.scales * self.equation.planet.radius**2

    @property
    def mass(self) -> float:
        return float(self.equation.content(list(self.totals)))

    def sample(self, face: int, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        lines = np.asarray(rows), np.asarray(columns)
        fields = np.concatenate([one.sample(face, *lines) for one in (self.variables, self.fixed)])
        fields[self.positive] = np.maximum(fields[self.positive], 0)
        return fields * np.array(self.equation.scales)[:, None, None]

    @property
    def stored(self) -> tuple:
        """For `Cores`."""
        own, fixed = np.split(np.array(self.equation.scales), [self.equation.variables])
        has_bed = self.variables.tree.depth and len(fixed)
        return Stored(self.variables, own, self.allowed), Stored(
            self.fixed, fixed
        ) if has_bed else None

    @property
    def undershoots(self) -> list[float]:
        """For `Cores`."""
        return [sys.float_info.max * (one in self.positive) for one in range(self.variables.fields)]

    def telling_lines(self, face: int, most: int) -> list[np.ndarray]:
        """The rows and the columns of the finest blocks on a face: all, or a few times `most`."""
        tree = self.variables.tree
        faces, *lines = tree.cells(tree.depth, self.variables.levels[-1].numbers)
        own = (np.unique(one[faces == face]) for one in lines)
        return [one[spread(4 * most, len(one))] for one in own]

    @cached_property
    def ranks(self) -> list[int | None]:
        """For each tile, the highest rank of a block that begins in it."""
        tree, found = self.variables.tree, np.zeros(self.grid.tile_count, int)
        for level, (numbers, values) in enumerate(self.variables.levels):
            if len(numbers):
                faces, *lines = tree.cells(level, numbers)
                firsts = (one[:, 0] << (tree.depth - level) for one in lines)
                np.maximum.at(
                    found, self.grid.within_tiles(faces, *firsts)[0], ranks_of(values, self.allowed)
                )
        return found.tolist()

    @property
    def errors(self) -> np.ndarray:
        """As in `losses`."""
        own = self.lost + in_interpolation(self.variables) + at_corners(self.variables)
        return with_inherited(self.equation, SAFETY * own, self.variables.magnitudes)

    @cached_property
    def report(self) -> Report:
        equation, variables, errors = self.equation, self.variables, self.errors
        means = self.totals / equation.scales / (4 * np.pi * equation.planet.radius**2)
        blocks = max(sum(len(numbers) for numbers, _ in variables.levels), 1)
        size = np.sqrt(variables.mapped(np.square).totals[0].clip(0) / (4 * np.pi))
        return Report(
            "blocks",
            self.ranks,
            [rank or 0 for rank in self.ranks],
            variables.tree.grid(variables.tree.depth).tile_count / blocks,
            variables.dense_share,
            in_units(equation, self.allowed, means),
            float(errors[1, 0] / (size or 1.0)),
            in_units(equation, errors[0], means),
        )
