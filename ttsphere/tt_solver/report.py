"""What a compressed state says of itself, in the summary and in diagnostics.csv."""

from typing import Any, NamedTuple

import numpy as np

from ttsphere.equations.base import Value
from ttsphere.equations.equation import Equation


class Report(NamedTuple):
    form: str  # trains, blocks or dense
    ranks: list[int | None]  # for each tile, the most modes that a train in it stores
    needed: list[int]  # and those that the tolerance needs
    storage_ratio: float  # a dense run's numbers over this one's, with the bed or wind
    dense_share: float  # of the cells, those that a step computes one by one
    tolerance_in_units: dict[str, float] | None = None
    error_estimate: float | None = None  # of the relative l2 difference from dense
    error_in_units: dict[str, float] | None = None  # of the largest difference in a cell

    @property
    def rank(self) -> int:
        """0 for a dense state."""
        return max(rank or 0 for rank in self.ranks)

    @property
    def figures(self) -> dict[str, Any]:
        """Under their names in the summary."""
        own = self._asdict()
        return {"last_rank": self.rank or None, "needed_ranks": own.pop("needed"), **own}


def in_waves(equation: Equation) -> np.ndarray:
    """Of each variable, whether waves turn it into others."""
    grouped = (field for field in equation.state_fields if field.group)
    return np.isin(np.arange(equation.variables), equation.slots(*grouped))


def fading(equation: Equation, before: Value, after: Value) -> Value:
    """The share of each variable's error that is left when its magnitude has so changed.

    Errors fade with their field, as under a tracer's lifetime, but not as waves rise and fall.
    """
    xp = after.__array_namespace__()
    return xp.where(in_waves(equation), 1, xp.fmin(abs(after / before), 1))


def with_inherited(equation: Equation, errors: np.ndarray, magnitudes: np.ndarray) -> np.ndarray:
    """Each scaled variable's error, with what it takes on from the others.

    Waves pass an error among the variables of a group. A tracer takes on the flow's relative error,
    and what physics sums up takes on the largest.
    """
    each, errors = np.arange(equation.variables), errors.copy()
    for slots, _ in equation.groups.values():
        errors[..., slots] = errors[..., slots].max(axis=-1, keepdims=True)
    is_tracer = np.isin(each, equation.passive)
    errors = errors if is_tracer[0] else errors + is_tracer * errors[..., :1] * magnitudes
    return errors + (each >= equation.dynamics.variables) * errors.max(axis=-1, keepdims=True)


def in_units(equation: Equation, sizes: np.ndarray, means: np.ndarray) -> dict[str, float] | None:
    """A size for each scaled variable, under the names of the output. None if any is unknown.

    `means` are those of every scaled slot, which tell how large the carriers are.
    """
    if not np.isfinite(sizes).all():
        return None
    typical, parts = equation.split(list(means)), equation.split([*sizes, *means[len(sizes) :]])
    found: dict[str, float] = {}
    for field in (one for one in equation.state_fields if not one.fixed):
        own = np.max(np.array(parts[field.name]) / abs(equation.carrier_of(field, typical)))
        found |= dict.fromkeys(field.names, float(own * field.scale))
    return found
