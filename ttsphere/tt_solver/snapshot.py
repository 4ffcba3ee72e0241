"""A compressed state on the host, still compressed."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ttsphere.equations.base import Equation
from ttsphere.scheme.tiled import sample_face
from ttsphere.sphere.grid import Grid
from ttsphere.tt import TensorTrain
from ttsphere.tt.factors import Factors, tails, to_train


def areas_on_core(factors: Factors, areas: np.ndarray) -> np.ndarray:
    projected = factors.bases @ areas.mT
    return projected[:, 0] @ projected[:, 1].mT


def tile_sums(factors: Factors, areas: np.ndarray) -> np.ndarray:
    """The area-weighted sum of each scaled field, shaped (field, tile)."""
    return np.einsum("tab,tfab->ft", areas_on_core(factors, areas), factors.core)


def tile_trains(factors: Factors) -> list[TensorTrain]:
    return [to_train(Factors(*tile)) for tile in zip(*factors, strict=True)]


@dataclass(frozen=True)
class TTSnapshot:
    equation: Equation
    grid: Grid
    groups: list[Factors]  # the scaled variables by tile, then any fixed fields
    areas: np.ndarray
    tol: float

    @property
    def rank(self) -> int:
        """Modes stored, in every tile."""
        return self.groups[0].core.shape[-1]

    @property
    def needed(self) -> np.ndarray:
        """For each tile, the modes that the tolerance needs."""
        return np.sum(tails(self.groups[0].core) > self.tol * self.grid.tile_size, axis=-1)

    @property
    def stored_values(self) -> int:
        return self.groups[0].bases.size + self.groups[0].core.size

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

    def block(self, tile: int, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Scaled fields on some rows and columns of a tile."""
        return np.concatenate(
            [
                bases[tile, 0][:, rows].T @ core[tile] @ bases[tile, 1][:, columns]
                for bases, core in self.groups
            ]
        )

    def sample(self, face: int, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return sample_face(self.equation, self.grid, self.block, face, rows, columns)
