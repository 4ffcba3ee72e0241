"""Passive tracers that ride on shallow water or on the atmosphere."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from ttsphere.cases.catalogue import CASES
from ttsphere.cases.common import EARTH, Scalar, Settings, peak_of
from ttsphere.equations.primitive import Primitive
from ttsphere.equations.shallow_water import ShallowWater
from ttsphere.errors import InputError
from ttsphere.scheme.problem import Problem

# Checkpoints and an explicit tolerance rest on the scale that the survey gives a mixing ratio. It
# gives way only if the peak is this many times that, as the scaled ratio's powers could overflow.
OVERFLOWING = 1e12


def shapes(names: Sequence[str]) -> dict[str, Scalar]:
    """Mixing ratios by name: `constant`, which is 1, or the start of any advection case."""
    return {name.replace("-", "_"): _shape(name) for name in names}


def _shape(name: str) -> Scalar:
    if name == "constant":
        return lambda points: np.ones(points.shape[1:])
    known = [key for key, case in CASES.items() if case.description.startswith("Advection")]
    if name not in known:
        raise InputError(f"there is no tracer {name!r}: use constant, {', '.join(known)}")
    initial = CASES[name].make(Settings(0.0, EARTH, "roe")).initial
    return lambda points: initial(points)[0]


def with_tracers(problem: Problem, ratios: Mapping[str, Scalar]) -> Problem:
    """The same flow, carrying these named mixing ratios, each a function of unit vectors."""
    plain = problem.equation
    if not isinstance(plain, ShallowWater | Primitive) or plain.tracers:
        raise InputError(
            "tracers ride on shallow water or the atmosphere, and are all given at once"
        )
    for name in ratios:  # a name goes into NetCDF and CSV files
        if not (isinstance(name, str) and re.fullmatch(r"\w{1,64}", name, re.ASCII)):
            raise InputError(f"cannot call a tracer {name!r}: use letters, digits and underscores")
    peaks = tuple((name, peak_of(ratio, OVERFLOWING) or 1.0) for name, ratio in ratios.items())
    equation = replace(plain, tracers=peaks)

    def initial(points: np.ndarray) -> np.ndarray:
        flow = problem.initial(points)
        if isinstance(plain, Primitive):  # the same ratio on every level
            carried = [flow[0] * one(points) for one in ratios.values()]
            levels = [[*own, *carried] for own in plain.by_level(flow).swapaxes(0, 1)]
            return np.stack([flow[0], *chain(*levels), flow[-1]])
        assert isinstance(equation, ShallowWater)
        depth = plain.content(list(flow))
        carried = [depth] * bool(equation.carrier) + [
            depth * one(points) for one in ratios.values()
        ]
        return np.stack([*flow[:4], *carried, *flow[4:]])

    return replace(problem, equation=equation, initial=initial)
