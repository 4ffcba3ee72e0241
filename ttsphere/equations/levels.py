"""Hybrid levels, from the top down, and the weights of the vertical differences.

The weights are those of Simmons and Burridge (1981), which conserve energy and angular momentum.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ttsphere.equations.base import Value
from ttsphere.errors import InputError

GAS_CONSTANT = 1004 * 2 / 7  # of dry air, J/kg/K
KAPPA = 2 / 7  # that over its heat capacity at constant pressure
GAMMA = 1 / (1 - KAPPA)  # the ratio of its heat capacities
PRESSURE = 1e5  # Pa: the unit of pressure, and the surface pressure at which a level has its name

# The sponge's viscosity at the lid is this speed, in m/s, times the width of a cell.
SPONGE_SPEED = 8.0
# It fades to nothing over this share of the atmosphere's depth, in the log of pressure.
SPONGE_DEPTH = 0.3
# The damping of temperature allows for the slope of a level, by the lapse rate over this depth in
# the log of pressure. With a thin layer's own, it would be unstable over steep ground.
LAPSE_DEPTH = 0.2


class Level(NamedTuple):
    """What the dynamics know of a level. Pressures are in units of PRESSURE."""

    # Its share of the column at that surface pressure, which is the step in the coordinate.
    share: Value
    inverse_share: Value
    # Its thickness over its share, which the level's variables are multiplied by, is
    # mass_a + mass_b * the surface pressure. On sigma levels that is the surface pressure.
    mass_a: Value
    mass_b: Value
    pressure_a: Value  # the same for the pressure at its middle
    pressure_b: Value
    rise_to: Value  # of `rises`, on sigma levels
    rise_from: Value
    # For `vertical.lapse`: the weight of the level below, and of the drop in temperature between
    # its neighbours, over its pressure. Then the difference in their pressures, over its usual one.
    lapse_kept: Value
    per_distance: Value
    span_a: Value
    span_b: Value
    is_open: Value  # 0 if its upper interface is the lid, and otherwise 1
    sponge: Value  # m/s
    viscosity: Value  # the sponge's, over the width of a cell
    is_inner: Value  # 0 for the top level and the lowest, and otherwise 1
    # The weights of its interfaces in the pressure's departure at the level. With these, what the
    # departure does to the wind is the work that the wind's convergence does on the air.
    lower_share: Value
    upper_share: Value


def rises(thickness: Value, pressure: Value) -> tuple[Value, Value]:
    """The fall in log pressure from a layer's lower interface to its level, and from there to its
    upper one. Times the temperature, they are also the rises in geopotential.

    The layer's depth is log((1 + x) / (1 - x)). Its series keeps the digits of a thin layer, and
    gives the right limit for a top layer that reaches 0 Pa.
    """
    x = 0.5 * thickness / pressure
    excess = 0.0
    for power in range(13, 1, -2):
        excess = (excess + 1 / power) * (x * x)
    return x - excess * (1 - x), x + excess * (1 + x)


def _sigma_rises(levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The same for sigma levels, whose top layers are deep and still follow the ground.

    There `rises` would put a level well above its layer's middle, and air at rest would feel the
    mountains. These are Durran's, as `dinosaur` has them: they keep each level at the middle, and
    conserve energy, but angular momentum only to second order.
    """
    halves = 0.5 * np.diff(np.log(levels))
    return np.append(halves, -np.log(levels[-1])), np.append(0, halves)


@dataclass(frozen=True)
class Levels:
    """An interface has the pressure a + b times that at the surface, in Pa."""

    a: tuple[float, ...]
    b: tuple[float, ...]
    sponge: float = 0.0  # m/s

    @classmethod
    def even(cls, count: int) -> "Levels":
        """Even in sigma, from 0 Pa."""
        return cls((0.0,) * (count + 1), tuple((np.arange(count + 1) / count).tolist()))

    @classmethod
    def hybrid(
        cls, a: Iterable[float], b: Iterable[float], sponge: float = SPONGE_SPEED
    ) -> "Levels":
        """From the interfaces, in either order. Raises InputError if they make no atmosphere."""
        table = np.array([list(a), list(b)], float)
        if table.shape[1] < 3 or not np.isfinite(table).all():
            raise InputError("levels need three or more interfaces, each with a finite A and B")
        table = table[:, ::-1] if table[1, 0] > table[1, -1] else table
        if not np.allclose(table[:, -1], (0, 1), rtol=0, atol=1e-6):
            raise InputError(
                f"the lowest interface has A = {table[0, -1]:g} and B = {table[1, -1]:g}, but the "
                "ground has 0 and 1; give the interfaces, and not the levels between them"
            )
        if table[1, 0] != 0 or table[0, 0] < 0:
            raise InputError(
                f"the top interface has A = {table[0, 0]:g} and B = {table[1, 0]:g}, but a lid "
                "needs B = 0, and A of 0 or more"
            )
        table[:, -1] = 0, 1
        if (np.diff(table[1]) < 0).any() or (np.diff(table[0] + PRESSURE * table[1]) <= 0).any():
            raise InputError(
                "from each interface to the next, the pressure must rise and B must not fall"
            )
        return cls(tuple(table[0].tolist()), tuple(table[1].tolist()), sponge)

    @property
    def count(self) -> int:
        return len(self.a) - 1

    @property
    def is_sigma(self) -> bool:
        return not any(self.a)

    @property
    def is_even(self) -> bool:
        return self == Levels.even(self.count)

    @property
    def least_surface_pressure(self) -> float:
        """In Pa: at this, some layer has no thickness left."""
        da, db = np.diff(self.a), np.diff(self.b)
        return float(np.max(-da[db > 0] / db[db > 0], initial=0.0))

    def interfaces(self, surface: Value = PRESSURE) -> Value:
        """In Pa, with the interface as a new first axis."""
        a, b = (upright(one, surface) for one in (self.a, self.b))
        return a + b * surface

    def pressures(self, surface: Value = PRESSURE) -> Value:
        """Of the levels, which lie midway between the interfaces."""
        a, b = (upright(one, surface) for one in (self.table.pressure_a, self.table.pressure_b))
        return PRESSURE * a + b * surface

    def masses(self, surface: Value) -> Value:
        """What each level's variables are multiplied by. Both are in units of PRESSURE."""
        return upright(self.table.mass_a, surface) + upright(self.table.mass_b, surface) * surface

    def thicknesses(self, surface: Value = PRESSURE) -> Value:
        return upright(PRESSURE * self.table.share, surface) * self.masses(surface / PRESSURE)

    def at_levels(self, lower: Value) -> Value:
        """The pressure's departure, from that at each level's lower interface."""
        xp, table = lower.__array_namespace__(), self.table
        upper = xp.concat([0 * lower[:1], lower[:-1]])
        first, second = (upright(one, lower[0]) for one in (table.lower_share, table.upper_share))
        return first * lower + second * upper

    def rises(self, surface: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if self.is_sigma:
            return upright(self.table.rise_to, surface), upright(self.table.rise_from, surface)
        return rises(self.thicknesses(surface), self.pressures(surface))

    @property
    def coordinate(self) -> np.ndarray:
        """A / 1000 hPa + B at the levels, which on sigma levels is sigma."""
        return np.asarray(self.table.pressure_a + self.table.pressure_b)

    @property
    def first_lapse_level(self) -> int:
        """The level that, with the lowest, gives the lapse rate at the ground."""
        depths = np.log(self.coordinate[-1] / self.coordinate[:-1])
        return int(np.argmin(abs(depths - LAPSE_DEPTH)))

    def name(self, index: int) -> str:
        where = f"near {self.pressures()[index] / 100:.4g} hPa"
        where = f"sigma {self.coordinate[index]:.4g}" if self.is_sigma else where
        return f"level {index + 1} of {self.count} from the top ({where})"

    @cached_property
    def table(self) -> Level:
        """Each entry has the level as its axis."""
        both = np.array([self.a, self.b]) / [[PRESSURE], [1]]
        steps, middles = np.diff(both), (both[:, 1:] + both[:, :-1]) / 2
        if self.is_even:  # to the bit, as runs have stored it
            middles[1] = (np.arange(self.count) + 0.5) / self.count
        share, pressure = steps.sum(axis=0), middles.sum(axis=0)
        above, below = ((np.arange(self.count) + k).clip(0, self.count - 1) for k in (-1, 1))
        spans, distance = (
            middles[:, below] - middles[:, above],
            np.log(pressure[below] / pressure[above]),
        )
        depth = np.maximum(distance, LAPSE_DEPTH)
        height = np.log(1 / pressure) / np.log(1 / pressure[0])
        fading = np.clip(1 - (1 - height) / SPONGE_DEPTH, 0, 1)
        rise_to, rise_from = _sigma_rises(pressure) if self.is_sigma else rises(share, pressure)
        entries = (
            share,
            1 / share,
            *steps / share,
            *middles,
            rise_to,
            rise_from,
            1 - distance / depth,
            1 / (depth * pressure),
            *spans / spans.sum(axis=0),
            np.sign(np.arange(self.count)) * 1.0,
            sponge := self.sponge * np.sin(np.pi / 2 * fading) ** 2,
            sponge,
            (below - above == 2) * 1.0,
            rise_to * (pressure / share + 0.5),
            rise_from * (pressure / share - 0.5),
        )
        return Level._make(entries)


def upright(profile: Iterable[float], cells: Value) -> np.ndarray:
    """One number for each level, shaped and typed to go with values on these cells."""
    dtype = np.result_type(getattr(cells, "dtype", float), np.float32)
    return np.asarray(profile, dtype).reshape(-1, *[1] * np.ndim(cells))
