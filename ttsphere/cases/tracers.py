"""Passive tracers that ride on a shallow-water flow."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ttsphere.cases.common import Scalar, survey_points
from ttsphere.equations.shallow_water import ShallowWater
from ttsphere.errors import InputError
from ttsphere.scheme.problem import Problem


def with_tracers(problem: Problem, ratios: Mapping[str, Scalar]) -> Problem:
    """The same flow, carrying these named mixing ratios, each a function of unit vectors."""
    plain = problem.equation
    if not isinstance(plain, ShallowWater) or plain.tracers:
        raise InputError("tracers ride on shallow water, and are all given at once")
    points = survey_points()
    peaks = tuple(
        (name, float(np.max(abs(ratio(points)))) or 1.0) for name, ratio in ratios.items()
    )
    equation = replace(plain, tracers=peaks)

    def initial(points: np.ndarray) -> np.ndarray:
        flow = problem.initial(points)
        depth = plain.content(list(flow))
        carried = [depth] * bool(equation.carrier) + [
            depth * one(points) for one in ratios.values()
        ]
        return np.stack([*flow[:4], *carried, *flow[4:]])

    return replace(problem, equation=equation, initial=initial)
