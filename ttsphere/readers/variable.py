"""A field in a file, read one horizontal slice at a time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from ttsphere.errors import InputError
from ttsphere.readers.axes import DEFAULT_LEVEL, Axis, slice_axes
from ttsphere.readers.coordinates import attribute, printable
from ttsphere.readers.formats import reading
from ttsphere.readers.layouts import Layout, recognise
from ttsphere.sphere.regrid import SourceGrid

if TYPE_CHECKING:
    import xarray as xr

# NetCDF fills unwritten values with 9.97e36, whether or not an attribute declares it.
_UNWRITTEN = 1e30

Position = Mapping[Axis, int]


class MissingValues(InputError):
    """This slice has gaps. Others of the same variable may be whole."""


@dataclass(frozen=True, eq=False)
class Slice:
    grid: SourceGrid
    values: np.ndarray  # float64, finite, in the order of the grid's points

    @property
    def mean(self) -> float:
        return float(np.average(self.values, weights=self.grid.areas))


@dataclass(frozen=True, eq=False)
class Variable:
    name: str
    parts: Sequence["xr.DataArray"]  # one lazy array, or one for each tile
    layout: Layout

    @classmethod
    def of(cls, array: "xr.DataArray") -> "Variable":
        name = printable("field" if array.name is None else array.name)
        try:
            return cls(name, [array], recognise(array))
        except InputError as error:
            raise type(error)(f"{name} {error}") from None

    def attribute(self, name: str) -> str:
        return attribute(self.parts[0], name)

    @property
    def units(self) -> str:
        return self.attribute("units")

    @cached_property
    def axes(self) -> list[Axis]:
        return slice_axes(self.parts[0], self.layout.dimensions)

    def axis(self, kind: str) -> Axis | None:
        return next((axis for axis in self.axes if axis.kind == kind), None)

    def choose(
        self,
        level: float | None = None,
        time: int | str | None = None,
        select: Mapping[str, int] | None = None,
        default_level: float = DEFAULT_LEVEL,
    ) -> tuple[Position, list[str]]:
        """One slice's place, and a note for each choice that was left to us.

        A request is ignored by a variable that has no such axis, as a surface field has no level.
        """
        wanted: dict[str, float | str | None] = {**(select or {}), "level": level, "time": time}
        position, notes = {}, []
        for axis in self.axes:
            if (request := wanted.get(axis.name)) is not None:
                position[axis] = axis.index_of(request, self.name)
                continue
            position[axis] = axis.default(default_level)
            if axis.size > 1:
                notes.append(
                    f"no {axis.name} was chosen: took {axis.label(position[axis])}, "
                    f"out of {axis.choices()}"
                )
        return position, notes

    def describe(self, position: Position) -> str:
        """The variable and its slice in words, such as `z at 500 hPa, 2014-11-12T12:00`."""
        labels = [a.label(i) for a, i in position.items() if a.kind != "other" or a.size > 1]
        return f"{self.name} at {', '.join(labels)}" if labels else self.name

    def read(self, position: Position) -> Slice:
        indexers = {a.dimension: i for a, i in position.items() if a.dimension is not None}
        with reading(f"the file that holds {self.name}"):
            parts = [
                part.variable.isel(indexers).load().transpose(*self.layout.dimensions).values
                for part in self.parts
            ]
        values = np.array(parts[0] if len(parts) == 1 else parts, dtype=np.float64)
        if missing := np.count_nonzero(~(np.abs(values) < _UNWRITTEN)):
            levels = self.axis("level")
            remedy = "choose a field that covers the globe"
            if levels and levels.size > 1:
                remedy = "choose a --level above the ground"
            raise MissingValues(
                f"{self.describe(position)} has {missing:,} missing values "
                f"({100 * missing / values.size:.2g}%); {remedy}, or fill the gaps first"
            )
        return Slice(self.layout.grid, self.layout.arrange(values))
