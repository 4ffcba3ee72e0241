"""What is to be solved, and how it is discretised."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from jax.sharding import Mesh

from ttsphere.equations.equation import Equation
from ttsphere.equations.reconstruction import Reconstruction
from ttsphere.equations.stepper import RungeKutta
from ttsphere.scheme.diffusion.damping import FASTEST_DECAY, Damping
from ttsphere.scheme.focus import Focus
from ttsphere.scheme.inputs import Inputs
from ttsphere.sphere.bands import row_bands
from ttsphere.sphere.grid import FACES, Grid, spread

# From unit vectors (3, ...) to fields in SI units (fields, ...), in NumPy.
Fields = Callable[[np.ndarray], np.ndarray]

# By order. At fifth order, noise on a resting layer grows on fine grids from about 1.35.
COURANT = {2: 0.6, 5: 1.2}
# For diffusion, the fastest decay rate times the step. The Runge-Kutta scheme is stable up to 2.51.
DECAY_PER_STEP = 2.16
# Cells along a face's side in the survey of a starting state, whatever the run's own size.
SURVEY_SIZE = 128
# With many levels it is coarser, so as to hold no more values than this.
SURVEY_VALUES = 2**23
# The same two for the search for the fastest signal, which a small vortex may hold.
SEARCH_SIZE, SEARCH_VALUES = 1024, 2**25


@dataclass(frozen=True)
class InParts:
    """A start whose fixed fields are costly, as a file's winds are, and are not always needed."""

    variables: Fields
    fixed: Fields

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return np.concatenate([self.variables(points), self.fixed(points)])


@dataclass(frozen=True)
class Problem:
    equation: Equation
    initial: Fields  # every field of the equation, the fixed ones too
    exact: Callable[[np.ndarray, float], np.ndarray] | None = None  # field 0 at points and seconds
    focus: Focus | None = None  # for measuring its error and drawing it; no solver reads it
    inputs: Inputs | None = None  # what is read as the run goes on
    on_levels: Callable[[Any], "Problem"] | None = None  # the same start, on other levels
    # What a run of the atmosphere takes unless it is told otherwise: as in `--physics`, and the
    # next two.
    usual_physics: Mapping[str, Any] | None = None
    filter_hours: float = 0.0
    nonhydrostatic: bool = False
    is_settled: bool = False  # the start is a state that the model has reached itself

    def variables(self, points: np.ndarray) -> np.ndarray:
        """The evolving fields of `initial`."""
        function = self.initial.variables if isinstance(self.initial, InParts) else self.initial
        return function(points)[: self.equation.variables]

    def survey(self, grid: Grid) -> np.ndarray:
        """The start on a grid no finer than SURVEY_SIZE, shaped (fields, face, row, column)."""
        fitting = math.isqrt(SURVEY_VALUES // (FACES * len(self.equation.scales)))
        coarse = Grid(min(grid.n, SURVEY_SIZE, fitting))
        return np.stack([self.initial(coarse.points(face)) for face in range(FACES)], axis=1)

    @cached_property
    def _signal_speeds(self) -> dict[int, float]:
        """By N. The search evaluates the start in millions of cells."""
        return {}

    def signal_speed(self, grid: Grid) -> float:
        """The fastest that the step must allow for, in m/s."""
        if grid.n not in self._signal_speeds:
            self._signal_speeds[grid.n] = self._fastest_signal(grid)
        return self._signal_speeds[grid.n]

    def _fastest_signal(self, grid: Grid) -> float:
        if len(self.equation.passive) == self.equation.variables:  # its wind has been surveyed
            grid = Grid(min(grid.n, SURVEY_SIZE))
        fitting = math.isqrt(SEARCH_VALUES // (FACES * len(self.equation.scales)))
        lines, fastest = spread(min(fitting, SEARCH_SIZE), grid.n), 0.0
        reach = np.arange(-(gap := grid.n // len(lines)), gap + 1)

        def speeds(face: int, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
            return self.equation.signal_speed(list(self.initial(grid.points(face, rows, columns))))

        for face in range(FACES):
            found = np.vstack(
                [speeds(face, lines[band], lines) for band in row_bands(len(lines), len(lines))]
            )
            if len(lines) < grid.n:  # every cell round the fastest of those
                at = np.unravel_index(found.argmax(), found.shape)
                near = (
                    (lines[one] + reach[spread(SURVEY_SIZE, len(reach))]).clip(0, grid.n - 1)
                    for one in at
                )
                found = np.append(found, speeds(face, *near))
            fastest = float(np.maximum(fastest, found.max()))
        return max(fastest, (self.inputs or Inputs()).fastest)

    def stable_step(self, grid: Grid, stretch: float = 1.0) -> float:
        """A stable time step in seconds. The narrowest cell is 1/sqrt(2) of the widest.

        `stretch` multiplies the limit that the shortest waves set.
        """
        planet, inputs = self.equation.planet, self.inputs or Inputs()
        if self.equation.needs_laplacian:
            rate = self.equation.speed / planet.radius
            return stretch * DECAY_PER_STEP / FASTEST_DECAY * grid.spacing**2 / rate
        fastest = self.signal_speed(grid)
        step = stretch * COURANT[grid.order] * planet.radius * grid.spacing / np.sqrt(2) / fastest
        return min(step, inputs.longest_step, self.equation.longest_step)


def step_share(equation: Equation, reconstruction: Reconstruction) -> float:
    """The part of the stable step that is taken by default."""
    careful = reconstruction.limiter != "none" or reconstruction.reach > 1
    return equation.careful_share if careful else 1.0


@dataclass(frozen=True)
class Discretisation:
    grid: Grid
    dt: float  # seconds
    mesh: Mesh
    reconstruction: Reconstruction = Reconstruction()
    tuned: bool = True  # use the compiled kernels, which need CPUs, and in TT float64
    precision: Literal["float64", "float32"] = "float64"
    degree: int | None = None  # TT only: its factors are polynomials of at most this degree
    substeps: int = 1  # dense only: it takes this many steps of its own in each dt
    damping: Damping = Damping()
    stepper: RungeKutta | None = None
    damps_start: bool = True  # with levels: see `air.stages.Stages.without_fast_waves`
    positive: tuple[int, ...] = ()  # the variables that the limiter keeps at zero or above
    # Whether the start or a sink may take one of those below zero. The limiter then lets go of it.
    may_turn_negative: bool = False
