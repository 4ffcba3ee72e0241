"""Seeded problems, each a plain flow with one small feature in its start, bed, wind or forcing.

Problems of one family have one equation, so that they can share compiled programs. Each runs in a
stretch of time of its own, from which the tendency works out its seed, and so its sources. That is
why the random numbers are plain arithmetic: the fractional parts of multiples of square roots.
"""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ttsphere.equations.advection import Advection
from ttsphere.equations.base import dot
from ttsphere.equations.forced import with_tendency
from ttsphere.equations.shallow_water import ShallowWater
from ttsphere.scheme.problem import COURANT, Problem
from ttsphere.sphere.grid import Grid

DEPTH, JET, FASTEST = 5000.0, 20.0, 60.0
FAMILIES = {
    "advection": Advection(1.0, FASTEST),
    "water": ShallowWater(DEPTH, tracers=(("dye", 1.0),)),
    "water over a bed": ShallowWater(DEPTH, has_bed=True),
}
# Each kind's family, the backgrounds that it is tried on, and the rate that it forces, if any.
KINDS = {
    "blob": ("advection", ("empty", "uniform", "sloped"), None),
    "eddy": ("advection", ("sloped",), None),
    "source": ("advection", ("empty", "uniform", "sloped"), "tracer"),
    "bump": ("water", ("rest", "jet", "wave"), None),
    "whirl": ("water", ("rest", "jet", "wave"), None),
    "dye": ("water", ("jet", "wave"), None),
    "push": ("water", ("rest", "jet", "wave"), "u"),
    "heating": ("water", ("rest", "jet", "wave"), "height"),
    "dye source": ("water", ("jet", "wave"), "tracer_dye"),
    "mountain": ("water over a bed", ("jet", "wave"), None),
}
PLACES = ("anywhere", "anywhere", "cube edge", "cube corner", "tile border")
LARGEST = {"eddy": 30, "bump": 300, "heating": 300, "whirl": 20, "push": 20, "mountain": 3000}
# The problem of seed s begins at step STRETCH * (s + 1). Nothing is forced before the first.
STRETCH = 128
ROOTS = [p**0.5 for p in range(2, 200) if all(p % q for q in range(2, p))]


class Spot(NamedTuple):
    centre: list  # of any length
    drift: list  # what is added to the centre in a step
    radius: float  # in radians
    strength: float
    onset: float  # in steps


class Draws:
    """What a seed decides, in NumPy or in JAX."""

    def __init__(self, seed, grid: Grid, xp) -> None:
        self.xp, self._grid = xp, grid
        self._numbers = (self._fraction((seed + 1) * root) for root in ROOTS)
        self.background, self.place = self._next(), xp.floor(len(PLACES) * self._next())
        self.steps, self.is_bell = xp.where(self._next() < 0.5, 20.0, 30.0), self._next() < 0.5
        self._size, self._unit = self._next(), self._next()
        second = xp.where(self._next() < 1 / 3, 0.2 + 0.8 * self._next(), 0.0)
        self.spots = self._spot(self.place, 1.0), self._spot(0.0, second)

    def _fraction(self, number):
        return number - self.xp.floor(number)

    def _next(self):
        return next(self._numbers)

    def _spot(self, place, strength) -> Spot:
        where, spacing = self.xp.where, self._grid.spacing
        a, b, side, turn = 2 * self._next() - 1, 2 * self._next() - 1, self._next(), self._next()
        # On a face of the cube, within about two cells of an edge, a corner or a tile's border.
        a = where(place < 2, a, where(place < 4, 1.0, 0.0) + 3 * spacing * a)
        b = where(place == 3, 1 + 3 * spacing * b, b)
        face = [a, b, where(side < 0.5, -1.0, 1.0)]
        turned = [where(turn < 2 / 3, face[c - 1], face[c - 2]) for c in range(3)]
        centre = [where(turn < 1 / 3, face[c], turned[c]) for c in range(3)]
        pace = where(self._next() < 0.5, 0.0, 2 * spacing * self._next() ** 2)
        drift = [pace * (2 * self._next() - 1) for _ in range(3)]
        onset = where(self._next() < 0.5, -1.0, 0.7 * self.steps * self._next())
        return Spot(centre, drift, (2 + 6 * self._next() ** 2) * spacing, strength, onset)

    def log_unit(self, kind: str):
        is_tracer = KINDS[kind][0] == "advection" or "dye" in kind
        return is_tracer * np.log(1e12) * (2 * self._unit - 1)

    def log_amplitude(self, kind: str):
        """In SI units. For a forcing, what it adds over the run."""
        backgrounds = KINDS[kind][1]
        level = sum(name in ("empty", "uniform", "rest") for name in backgrounds) / len(backgrounds)
        decades = self.xp.where(self.background < (1.0 if "dye" in kind else level), 6.0, 3.0)
        largest = np.log(LARGEST[kind]) if kind in LARGEST else self.log_unit(kind)
        return largest - np.log(10) * decades * self._size


@dataclass(frozen=True)
class Feature:
    seed: int
    grid: Grid
    kind: str
    background: str
    place: str
    is_bell: bool  # or else a Gaussian
    spots: tuple[Spot, ...]
    amplitude: float
    unit: float  # of the tracer
    steps: int

    @property
    def family(self) -> str:
        return KINDS[self.kind][0]

    @property
    def dt(self) -> float:
        fastest = FASTEST if self.family == "advection" else 280.0
        narrowest = FAMILIES[self.family].planet.radius * self.grid.spacing / 2**0.5
        return COURANT[2] * narrowest / fastest

    def describe(self) -> dict:
        first, is_forced = self.spots[0], bool(KINDS[self.kind][2])
        pace = np.linalg.norm(np.cross(first.centre, first.drift)) / np.vdot(*[first.centre] * 2)
        return {
            **{name: getattr(self, name) for name in ("seed", "kind", "background", "place")},
            "n": self.grid.n,
            "cells_across": round(float(2 * first.radius / self.grid.spacing), 1),
            "amplitude": float(f"{self.amplitude:.2g}"),
            "spots": len(self.spots),
            "onset": round(float(first.onset), 1) if is_forced else None,
            "cells_a_step": round(float(pace / self.grid.spacing), 2) if is_forced else None,
        }


def kind_of(seed: int) -> str:
    return list(KINDS)[seed % len(KINDS)]


def draw(seed: int, grid: Grid) -> Feature:
    drawn, kind = Draws(seed, grid, np), kind_of(seed)
    _, backgrounds, forces = KINDS[kind]
    return Feature(
        seed,
        grid,
        kind,
        backgrounds[int(drawn.background * len(backgrounds))],
        PLACES[int(drawn.place)],
        bool(drawn.is_bell),
        tuple(spot for spot in drawn.spots if spot.strength),
        float(np.exp(drawn.log_amplitude(kind))),
        float(np.exp(drawn.log_unit(kind))),
        int(drawn.steps),
    )


def _distance(spot: Spot, points: np.ndarray) -> np.ndarray:
    """In radii."""
    centre = np.divide(spot.centre, np.linalg.norm(spot.centre))
    return np.sqrt(sum((a - b) ** 2 for a, b in zip(points, centre, strict=True))) / spot.radius


def _profile(feature: Feature, points: np.ndarray) -> np.ndarray:
    total = np.zeros(points.shape[1:])
    for spot in feature.spots:
        distance = _distance(spot, points)
        bell = 0.5 + 0.5 * np.cos(np.pi * np.minimum(distance, 1))
        total += spot.strength * (bell if feature.is_bell else np.exp(-(distance**2)))
    return total


def _swirl(feature: Feature, points: np.ndarray) -> np.ndarray:
    """A wind without divergence, whose top speed is about 1."""
    total = np.zeros(points.shape)
    for spot in feature.spots:
        turning = np.cross(spot.centre, points, axisb=0, axisc=0)
        turning /= spot.radius * np.linalg.norm(spot.centre)
        distance = _distance(spot, points)
        total += 2.3 * spot.strength * turning * np.exp(-(distance**2))
    return total


def problem(feature: Feature, equation, present: bool = True) -> Problem:
    """With the feature's part in the start, bed or wind if it is `present`."""

    def initial(points: np.ndarray) -> np.ndarray:
        def own(kind: str, shape=_profile):
            return (
                feature.amplitude * shape(feature, points)
                if present and feature.kind == kind
                else 0
            )

        (x, y, z), background = points, feature.background
        wind = JET * np.stack([-y, x, 0 * z]) * (background not in ("rest", "wave"))
        wind = wind + own("eddy", _swirl) + own("whirl", _swirl)
        if feature.family == "advection":
            tracer = {"empty": 0 * z, "uniform": 1 + 0 * z, "sloped": 2 + z}[background]
            return np.stack([feature.unit * tracer + own("blob"), *wind])
        surface = DEPTH + {"rest": 0 * z, "jet": -967.9 * z * z, "wave": 200 * y}[background]
        surface = surface + own("bump")
        depth = surface - own("mountain")
        last = depth * own("dye") if feature.family == "water" else surface - depth
        return np.stack([surface, *(depth * wind), last])

    return Problem(equation, initial)


def shared_equation(feature: Feature):
    """Of every feature of this family and grid. Call it with float64 on."""
    equation, grid, dt = FAMILIES[feature.family], feature.grid, feature.dt
    forced = {
        kind: rate for kind, (own, _, rate) in KINDS.items() if rate and own == feature.family
    }

    @jax.jit  # so that it is traced once
    def rates(point, seconds):
        seed = jnp.floor(seconds / (dt * STRETCH) + 0.25) - 1
        now, drawn = seconds / dt - STRETCH * (seed + 1), Draws(seed, grid, jnp)
        number = seed - len(KINDS) * jnp.floor((seed + 0.5) / len(KINDS))
        is_kind = {kind: (number == list(KINDS).index(kind)) & (seed >= 0) for kind in forced}
        size = sum(jnp.where(is_kind[kind], drawn.log_amplitude(kind), 0.0) for kind in forced)
        total = 0.0
        for spot in drawn.spots:
            centre = [a + now * b for a, b in zip(spot.centre, spot.drift, strict=True)]
            cosine = dot(point, centre) / jnp.sqrt(dot(centre, centre))
            profile = spot.strength * jnp.exp(size + 2 * (cosine - 1) / spot.radius**2)
            total += jnp.where(now > spot.onset, profile, 0.0) / (drawn.steps * dt)
        return {rate: jnp.where(is_kind[kind], total, 0.0) for kind, rate in forced.items()}

    if not forced:
        return equation
    return with_tendency(equation, lambda _, at, seconds: rates([at.x, at.y, at.z], seconds))
