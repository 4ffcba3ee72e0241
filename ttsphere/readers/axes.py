"""The axes that lead from one slice to the next: level, time and any others."""

import re
import warnings
from collections.abc import Collection, Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np

from ttsphere.errors import InputError
from ttsphere.readers.coordinates import attribute, find, is_named, printable

if TYPE_CHECKING:
    import xarray as xr

Kind = Literal["level", "time", "other"]

DEFAULT_LEVEL = 500.0  # hPa
_TO_HPA = {"pa": 0.01, "pascal": 0.01, "pascals": 0.01, "kpa": 10.0} | dict.fromkeys(
    ["hpa", "hectopascal", "hectopascals", "mb", "mbar", "millibar", "millibars"], 1.0
)
# The names under which single levels are commonly saved: z500, U200, hgt_500hPa, u10, V50M.
_LEVEL_IN_NAME = re.compile(r"[a-z]+_?(\d{1,4})_?(hpa|mb|m)?", re.IGNORECASE)


class NoSuchSlice(InputError):
    """The level or time asked for is not among this variable's."""


@dataclass(frozen=True, eq=False)
class Axis:
    kind: Kind
    dimension: Hashable | None  # None for a single value that the variable is not indexed by
    values: np.ndarray  # pressures are in hPa
    units: str = ""
    dates: tuple[str, ...] = ()  # ISO 8601, where the calendar can be decoded

    @property
    def size(self) -> int:
        return self.values.size

    @property
    def name(self) -> str:
        return printable(self.dimension) if self.kind == "other" else self.kind

    def label(self, index: int) -> str:
        if self.dates:
            return self.dates[index].removesuffix(":00")
        if " since " in self.units:
            return f"time {index} ({self.values[index]:.6g} {self.units.split()[0]})"
        if self.units:
            return f"{self.values[index]:.6g} {self.units}"
        return f"{printable(self.dimension or self.kind)} {self.values[index]:.6g}"

    def choices(self) -> str:
        if self.kind == "level" and self.size <= 50:
            return f"{', '.join(f'{value:.6g}' for value in self.values)} {self.units}".strip()
        if self.size == 1:
            return self.label(0)
        ends = f"{self.label(0)} to {self.label(self.size - 1)}"
        return f"{ends} (index 0 to {self.size - 1})" if self.dates else ends

    def default(self, pressure: float) -> int:
        return int(np.abs(self.values - pressure).argmin()) if self.units == "hPa" else 0

    def index_of(self, wanted: float | str, owner: str) -> int:
        """A level is chosen by its value, a time by index or date, anything else by index."""
        text = str(wanted).strip()
        if self.kind == "level":
            distance = np.abs(self.values - float(wanted))
            if distance.min() <= 1e-4 * abs(float(wanted)):
                return int(distance.argmin())
            text = f"{float(wanted):g}"
        elif re.fullmatch(r"[-+]?\d{1,18}", text) and -self.size <= int(text) < self.size:
            return int(text) % self.size
        elif re.match(r"\d{4}-\d\d", text):
            start = text.replace(" ", "T").removesuffix("Z")
            matches = [index for index, date in enumerate(self.dates) if date.startswith(start)]
            if len(matches) == 1:
                return matches[0]
            if matches:
                raise InputError(
                    f"{len(matches)} times of {owner} match {text}; "
                    f"give one in full, such as {self.label(matches[0])}"
                )
        how = "by index " if self.kind == "time" and not self.dates else ""
        raise NoSuchSlice(
            f"{owner} has no {self.name} {printable(text)}; choose {how}from {self.choices()}"
        )


def slice_axes(array: "xr.DataArray", horizontal: Collection[Hashable]) -> list[Axis]:
    """An axis for each dimension that is not horizontal, and for a single known level or time."""
    free = [dimension for dimension in array.dims if dimension not in horizontal]
    axes = []
    for role, build in (("vertical", _level_axis), ("time", _time_axis)):
        found = [c for c in find(array, role) if c.ndim <= 1 and set(c.dims) <= set(free)]
        found += [array[dimension] for dimension in free if is_named(dimension, role)]
        # A forecast has several clocks: prefer one that varies, then the time it is valid at.
        found.sort(key=lambda c: (c.size == 1, c.name != "valid_time", c.ndim == 0))
        if found:
            axes.append(build(found[0]))
            free = [dimension for dimension in free if dimension not in found[0].dims]
        elif role == "vertical":
            axes += _implied_level(array)
    return axes + [Axis("other", d, np.arange(array.sizes[d])) for d in free]


def _numbers(coordinate: "xr.DataArray") -> np.ndarray:
    if coordinate.dtype.kind not in "iuf":
        return np.arange(coordinate.size, dtype=float)
    return np.atleast_1d(coordinate.values).astype(float)


def _level_axis(coordinate: "xr.DataArray") -> Axis:
    values, units = _numbers(coordinate), attribute(coordinate, "units")
    if units.lower() in _TO_HPA:
        values, units = values * _TO_HPA[units.lower()], "hPa"
    elif not units and re.match("plev|pres|isobaric", str(coordinate.name), re.IGNORECASE):
        values, units = values / (100 if values.max() > 1100 else 1), "hPa"
    elif units in ("1", "level", "layer"):
        units = ""
    return Axis("level", next(iter(coordinate.dims), None), values, units)


def _implied_level(array: "xr.DataArray") -> list[Axis]:
    """A level that only an attribute or the variable's name records."""
    for key in ("lev", "level"):
        if stated := re.fullmatch(r"(\d+\.?\d*) ?(hPa|mb)?", attribute(array, key)):
            return [Axis("level", None, np.array([float(stated[1])]), "hPa")]
    if named := _LEVEL_IN_NAME.fullmatch(str(array.name)):
        value, suffix = float(named[1]), (named[2] or "").lower()
        if suffix == "m" or re.search(rf"\b{named[1]}[ -]?m(et|\b)", attribute(array, "long_name")):
            return [Axis("level", None, np.array([value]), "m")]
        if suffix or (50 <= value <= 1000 and value % 25 == 0):
            return [Axis("level", None, np.array([value]), "hPa")]
    return []


def _time_axis(coordinate: "xr.DataArray") -> Axis:
    import cftime

    dimension = next(iter(coordinate.dims), None)
    values, units = _numbers(coordinate), attribute(coordinate, "units")
    dates = np.atleast_1d(coordinate.values)
    try:
        if coordinate.dtype.kind == "M":
            labels = list(np.datetime_as_string(dates, unit="s"))
        else:
            if coordinate.dtype.kind != "O":
                calendar = attribute(coordinate, "calendar").lower() or "standard"
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore")
                    dates = cftime.num2date(values, units, calendar)
            labels = [date.isoformat()[:19] for date in dates]
    except (ValueError, OverflowError, AttributeError, TypeError):
        labels = []  # `months since`, year zero and the like: the time is chosen by index
    return Axis("time", dimension, values, units, tuple(map(str, labels)))
