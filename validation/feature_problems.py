"""Seeded problems, each a plain flow with one small feature in its start, bed, wind or forcing.

Problems of one family have one equation, so that they can share compiled programs. Its tendency
holds every problem's sources, and each problem runs in a stretch of time of its own.
"""

from dataclasses import dataclass
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from ttsphere.equations.advection import Advection
from ttsphere.equations.forced import with_tendency
from ttsphere.equations.shallow_water import ShallowWater
from ttsphere.scheme.problem import COURANT, Problem
from ttsphere.sphere.grid import FACES, Grid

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
# Steps between the beginnings of two problems.
STRETCH = 128


class Spot(NamedTuple):
    centre: np.ndarray
    heading: np.ndarray  # a unit vector at right angles to the centre
    radius: float  # in radians
    strength: float = 1.0
    onset: float = -1.0  # in steps
    pace: float = 0.0  # radians a step


@dataclass(frozen=True)
class Feature:
    seed: int
    grid: Grid
    kind: str
    background: str
    place: str
    shape: str
    spots: tuple[Spot, ...]
    amplitude: float  # in SI units; for a forcing, what it adds over the run
    unit: float  # of the tracer
    steps: int

    @property
    def family(self) -> str:
        return KINDS[self.kind][0]

    @property
    def dt(self) -> float:
        fastest = FASTEST if self.family == "advection" else 280.0
        return (
            COURANT[2] * FAMILIES[self.family].planet.radius * self.grid.spacing / 2**0.5 / fastest
        )

    def describe(self) -> dict:
        first = self.spots[0]
        return {
            **{name: getattr(self, name) for name in ("seed", "kind", "background", "place")},
            "n": self.grid.n,
            "tiles_per_edge": self.grid.tiles_per_edge,
            "cells_across": round(2 * first.radius / self.grid.spacing, 1),
            "amplitude": float(f"{self.amplitude:.2g}"),
            "spots": len(self.spots),
            "onset": round(first.onset, 1),
            "cells_a_step": round(first.pace / self.grid.spacing, 2),
        }


def _unit(vector: np.ndarray) -> np.ndarray:
    return vector / np.linalg.norm(vector)


def _centre(random: np.random.Generator, grid: Grid, place: str) -> np.ndarray:
    cell, near = random.uniform(0, grid.n, 2), random.uniform(-2, 2, 2) - 0.5
    if place == "cube corner":
        cell = near + grid.n * random.integers(2, size=2)
    elif place != "anywhere":
        axis = random.integers(2)
        cell[axis] = near[axis] + (grid.n / 2 if place == "tile border" else 0)
    return grid.points_at(int(random.integers(FACES)), *cell)


def draw(seed: int, grid: Grid, kind: str | None = None) -> Feature:
    random = np.random.default_rng(seed)

    def between(low: float, high: float) -> float:
        return float(np.exp(random.uniform(np.log(low), np.log(high))))

    kind = kind or list(KINDS)[seed % len(KINDS)]
    _, backgrounds, forces = KINDS[kind]
    background, place = str(random.choice(backgrounds)), str(random.choice(PLACES))
    steps, spots = int(random.integers(20, 41)), []
    for number in range(random.choice([1, 1, 2])):
        centre = _centre(random, grid, "anywhere" if number else place)
        heading = _unit(np.cross(centre, random.normal(size=3)))
        spot = Spot(centre, heading, between(2, 8) * grid.spacing, between(0.2, 1) ** number)
        if forces:
            onset = random.choice([-1, random.uniform(1, 0.7 * steps)])
            pace = random.choice([0, between(0.1, 2)]) * grid.spacing
            spot = spot._replace(onset=float(onset), pace=float(pace))
        spots.append(spot)

    unit = between(1e-12, 1e12) if KINDS[kind][0] == "advection" or "dye" in kind else 1.0
    is_level = background in ("empty", "uniform", "rest") or "dye" in kind
    share = between(1e-6 if is_level else 1e-2, 1)
    largest = {"eddy": 30, "bump": 300, "heating": 300, "whirl": 20, "push": 20, "mountain": 3000}
    amplitude = share * largest.get(kind, unit)
    shape = (
        "gauss" if forces or kind in ("eddy", "whirl") else str(random.choice(["gauss", "bell"]))
    )
    return Feature(seed, grid, kind, background, place, shape, tuple(spots), amplitude, unit, steps)


def _profile(feature: Feature, points: np.ndarray) -> np.ndarray:
    total = np.zeros(points.shape[1:])
    for spot in feature.spots:
        distance = np.linalg.norm(points.T - spot.centre, axis=-1).T / spot.radius
        bell = 0.5 + 0.5 * np.cos(np.pi * np.minimum(distance, 1))
        total += spot.strength * (bell if feature.shape == "bell" else np.exp(-(distance**2)))
    return total


def _swirl(feature: Feature, points: np.ndarray) -> np.ndarray:
    """A wind without divergence, whose top speed is about 1."""
    total = np.zeros(points.shape)
    for spot in feature.spots:
        turning = np.cross(spot.centre, points, axisb=0, axisc=0) / spot.radius
        distance = np.linalg.norm(points.T - spot.centre, axis=-1).T / spot.radius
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


def shared_equation(features: list[Feature]):
    """For features of one family and grid. Number i begins at step STRETCH * (i + 1).

    Nothing is forced in the stretch that begins at step 0.
    """
    equation, dt = FAMILIES[features[0].family], features[0].dt
    forced = [(i, one) for i, one in enumerate(features, 1) if KINDS[one.kind][2]]
    names = sorted({KINDS[one.kind][2] for _, one in forced})

    def tendency(fields, place, seconds):
        rates, now = dict.fromkeys(names, 0.0), seconds / dt
        for number in range(max(len(one.spots) for _, one in forced)):
            row = [0.0] * 6 + [1.0] + [0.0] * (2 + len(names))
            for index, one in forced:
                if number < len(one.spots):
                    spot, begins = one.spots[number], STRETCH * index
                    rate = one.amplitude * spot.strength / (one.steps * dt)
                    own = [*spot.centre, *(spot.pace * spot.heading), spot.radius**-2, begins]
                    own += [begins + spot.onset, *(rate * (n == KINDS[one.kind][2]) for n in names)]
                    is_now = abs(now - (begins + STRETCH / 4)) < STRETCH / 2
                    row = [jnp.where(is_now, float(a), b) for a, b in zip(own, row, strict=True)]
            sharpness, begins, onset = row[6:9]
            centre = [row[c] + (now - begins) * row[3 + c] for c in range(3)]
            inverse = 1 / jnp.sqrt(sum(part * part for part in centre) + 1e-300)
            offsets = (
                a - b * inverse for a, b in zip([place.x, place.y, place.z], centre, strict=True)
            )
            profile = jnp.exp(-sharpness * sum(part * part for part in offsets))
            for name, rate in zip(names, row[9:], strict=True):
                rates[name] += jnp.where(now > onset, rate * profile, 0.0)
        return rates

    return with_tendency(equation, tendency) if forced else equation
