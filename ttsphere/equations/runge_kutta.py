"""The one time stepper: third-order strong-stability-preserving Runge-Kutta."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax
import numpy as np

State = TypeVar("State")


class Stage(NamedTuple):
    """Makes start + weight * (current + dt * tendency(current) - start).

    Written so, and not as two weights, it has no bias in mass from 1/3 + 2/3 being inexact.
    """

    weight: float
    time: float  # of the tendency, as a fraction of the step


STAGES = (Stage(1.0, 0.0), Stage(1 / 4, 1.0), Stage(2 / 3, 0.5))


def ssp_rk3(advance: Callable[[State, Stage], State], start: State, loop: bool = False) -> State:
    """One step. `advance` makes one stage from the last, and rounds it if it is compressed.

    With `loop`, a stage is compiled once and not three times, and a gradient keeps only its input.
    """
    if loop:
        one = jax.checkpoint(lambda now, stage: (advance(now, stage), None), prevent_cse=False)
        return jax.lax.scan(one, start, Stage(*np.array(STAGES).T))[0]
    current = start
    for stage in STAGES:
        current = advance(current, stage)
    return current
