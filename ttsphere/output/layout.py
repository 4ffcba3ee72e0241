"""What a file of fields holds, whatever its format."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

FORMAT_VERSION = 1


class Variable(NamedTuple):
    dimensions: tuple[str, ...]
    attributes: Mapping[str, str]


class Band(NamedTuple):
    """Whole rows of some variables. `origin` is the face, if there are faces, and the first row."""

    origin: tuple[int, ...]
    values: Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Layout:
    sizes: Mapping[str, int]  # of every dimension but time
    fixed: Mapping[str, Variable]  # coordinates, written once
    fields: Mapping[str, Variable]  # written at every output, behind a time dimension
    fixed_bands: Callable[[], Iterator[Band]]

    def shape(self, variable: Variable) -> tuple[int, ...]:
        return tuple(self.sizes[name] for name in variable.dimensions)

    def bytes(self, variables: Mapping[str, Variable]) -> int:
        return 8 * sum(math.prod(self.shape(variable)) for variable in variables.values())


CLOCK = {
    "time": Variable(
        (), {"units": "seconds since 2000-01-01 00:00:00", "standard_name": "time", "axis": "T"}
    ),
    "days": Variable((), {"units": "day", "long_name": "model time since the start"}),
    "step": Variable((), {"units": "1", "long_name": "steps taken"}),
}


def band_index(origin: tuple[int, ...], values: np.ndarray) -> tuple[int | slice, ...]:
    return (*origin[:-1], slice(origin[-1], origin[-1] + len(values)))
