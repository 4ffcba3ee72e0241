"""What the two solvers of thermal diffusion share, besides the Laplacian."""

from dataclasses import dataclass
from typing import Any

from ttsphere.scheme.damping import FASTEST_DECAY
from ttsphere.scheme.problem import Problem
from ttsphere.sphere.grid import Grid

# The fastest decay rate times the step. The Runge-Kutta scheme is stable up to 2.51.
DECAY_PER_STEP = 2.16


@dataclass(frozen=True)
class DiffusionProblem(Problem):
    equation: Any  # a Diffusion, which has the scales and faults of an Equation but no edge flux

    def stable_step(self, grid: Grid, stretch: float = 1.0) -> float:
        return DECAY_PER_STEP / FASTEST_DECAY * grid.spacing**2 / self.equation.rate


def heat_supplied(snapshot: Any, seconds: float) -> float:
    """What either solver's own heating has added to its snapshot's `mass`, in K m^2."""
    return float(snapshot.totals[1]) * seconds
