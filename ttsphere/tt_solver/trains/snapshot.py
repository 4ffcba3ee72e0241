"""A compressed state on the host, still compressed."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ttsphere.equations.equation import Equation
from ttsphere.scheme.problem import Discretisation
from ttsphere.scheme.solving.tiled import sample_face
from ttsphere.sphere.grid import Grid
from ttsphere.tt import TensorTrain
from ttsphere.tt.factors import Factors, ranks_of, to_train, unpadded
from ttsphere.tt_solver.report import Report, in_units, in_waves, with_inherited
from ttsphere.tt_solver.trains.allowance import (
    Allowance,
    Extent,
    Rule,
    allowance,
    modes_needed,
    undershoots,
    without_undershoots,
)
from ttsphere.tt_solver.trains.features import lines_through
from ttsphere.tt_solver.trains.probes import PEAK_OVER_RMS

# Errors of n steps add up to n to this power times their root sum of squares. It would be 0 if
# they were independent, and 0.5 if they were all the same. They are for the rms, for the
# largest in a cell, and for that where waves disperse it.
COHERENCE, PEAK_COHERENCE, WAVE_COHERENCE = 0.4, 0.3, 0.1
# A feature is worth measuring if its norm is over this many of a cell's allowances.
FAINTEST = 0.01


def areas_on_core(factors: Factors, areas: np.ndarray) -> np.ndarray:
    projected = factors.bases @ areas.mT
    return projected[:, 0] @ projected[:, 1].mT


def tile_sums(factors: Factors, areas: np.ndarray) -> np.ndarray:
    """The area-weighted sum of each scaled field, shaped (field, tile)."""
    return np.einsum("tab,tfab->ft", areas_on_core(factors, areas), factors.core)


def tile_trains(factors: Factors) -> list[TensorTrain]:
    return [to_train(unpadded(Factors(*tile))) for tile in zip(*factors, strict=True)]


@dataclass(frozen=True)
class TTSnapshot:
    equation: Equation
    setup: Discretisation
    groups: list[Factors]  # the scaled variables by tile, then any fixed fields
    areas: np.ndarray
    rule: Rule
    extent: Extent
    error: np.ndarray  # as in the state
    step: int
    forms_tiles: bool

    @property
    def grid(self) -> Grid:
        return self.setup.grid

    @property
    def rank(self) -> int:
        """The most modes that any tile stores."""
        return int(ranks_of(self.groups[0].bases).max())

    @property
    def allowed(self) -> Allowance:
        return allowance(self.equation, self.grid.tile_size, self.rule, self.extent)

    def _estimate(self) -> float | None:
        """Of the relative l2 difference from a dense run, in the first variable."""
        # Waves share an error within a group.
        shared = list(next(iter(self.equation.groups.values())).slots)
        once, lasting, recent, _ = np.sqrt(np.mean(self.error[..., shared] ** 2, axis=(0, 2)))
        error = math.hypot(once, max(self.step, 1) ** COHERENCE * lasting, recent)
        core = self.groups[0].core[:, 0]
        size = float(np.linalg.norm(core)) / len(core) ** 0.5 / self.grid.tile_size
        return error / (size or 1.0) if math.isfinite(error) else None

    def _largest_errors(self) -> np.ndarray:
        once, _, _, peaks = self.error.max(axis=0)

        def summed(coherence: float) -> np.ndarray:
            own = np.hypot(PEAK_OVER_RMS * once, max(self.step, 1) ** coherence * peaks)
            return with_inherited(self.equation, own, self.extent.magnitude)

        return np.where(in_waves(self.equation), summed(WAVE_COHERENCE), summed(PEAK_COHERENCE))

    @cached_property
    def report(self) -> Report:
        equation, size, allowed = self.equation, self.grid.tile_size, self.allowed
        stored = sum(
            int(np.sum(ranks * (2 * size + core.shape[1] * ranks)))
            for ranks, core in ((ranks_of(bases), core) for bases, core in self.groups)
        )
        means = self.totals / equation.scales / (4 * np.pi * equation.planet.radius**2)
        tolerance = np.minimum(allowed.rms, allowed.cell) if self.rule.is_default else allowed.rms
        return Report(
            "trains",
            ranks_of(self.groups[0].bases).tolist(),
            modes_needed(self.groups[0], self.rule, allowed).tolist(),
            len(equation.scales) * self.grid.tile_count * size**2 / stored,
            float(self.forms_tiles),
            in_units(equation, tolerance, means),
            self._estimate(),
            in_units(equation, self._largest_errors(), means),
        )

    @cached_property
    def totals(self) -> np.ndarray:
        sums = np.concatenate([tile_sums(group, self.areas) for group in self.groups])
        return sums.sum(axis=1) * self.equation.scales * self.equation.planet.radius**2

    @property
    def mass(self) -> float:
        return float(self.equation.content(list(self.totals)))

    def _in_si_units(self, group: Factors, scales: tuple[float, ...]) -> list[TensorTrain]:
        return tile_trains(Factors(group.bases, group.core * np.array(scales)[:, None, None]))

    @property
    def trains(self) -> list[TensorTrain]:
        return self._in_si_units(self.groups[0], self.equation.scales[: self.equation.variables])

    @property
    def fixed_trains(self) -> list[TensorTrain] | None:
        scales = self.equation.scales[self.equation.variables :]
        return self._in_si_units(self.groups[1], scales) if scales else None

    @property
    def stored(self) -> tuple:
        """For `Cores`: the variables and any fixed fields."""
        return self.trains, self.fixed_trains

    @property
    def undershoots(self) -> list[float]:
        """For `Cores`, in SI units."""
        scales = self.equation.scales[: self.equation.variables]
        return np.minimum(self._undershoots * scales, np.finfo(float).max).tolist()

    @cached_property
    def _undershoots(self) -> np.ndarray:
        depths = np.array(undershoots(self.setup, self.allowed, self.extent))
        depths[list(self.equation.accumulations)] = np.inf
        return depths

    def telling_lines(self, face: int, most: int) -> list[np.ndarray]:
        """At most so many rows, and columns, through the face's small features."""
        count, weights = self.grid.tiles_per_edge**2, 1 / self.allowed.cell[:, None, None]
        bases, core = (array[face * count : (face + 1) * count] for array in self.groups[0])
        pins = lines_through(Factors(bases, core * weights), FAINTEST)
        origins = [self.grid.tile_origin(tile)[1:] for tile in range(count)]
        # Each tile's most telling line comes before any tile's second.
        lines = np.where(pins < 0, -1, pins + np.array(origins)[:, :, None]).transpose(1, 2, 0)
        return [np.array([*dict.fromkeys(one[one >= 0])][:most], int) for one in lines]

    def block(self, tile: int, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Scaled fields on some rows and columns of a tile."""
        blocks = [
            bases[tile, 0][:, rows].T @ core[tile] @ bases[tile, 1][:, columns]
            for bases, core in self.groups
        ]
        if self._undershoots.any():
            blocks[0] = without_undershoots(blocks[0], self._undershoots)
        return np.concatenate(blocks)

    def sample(self, face: int, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return sample_face(self.equation, self.grid, self.block, face, rows, columns)
