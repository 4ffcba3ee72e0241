"""What a user may choose about a map's appearance, and about the files of figures."""

import math
from dataclasses import dataclass
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from ttsphere.errors import InputError
from ttsphere.plots.coasts import coastlines

FORMATS = ("png", "pdf", "svg")
# Of the map's colours in a PDF or an SVG, whose lines and text are vectors.
PRINT_DPI = 300


@dataclass(frozen=True)
class Look:
    limits: tuple[float, float] | None = None
    colours: str | None = None
    coastlines: bool = False
    edges: bool = True
    centre_lon: float = 0.0

    def __post_init__(self) -> None:
        limits = self.limits
        if limits is not None and not (
            len(limits) == 2 and -math.inf < limits[0] < limits[1] < math.inf
        ):
            raise InputError(f"the limits are {limits}: give a low value, then a higher one")
        if self.colours is not None and self.colours not in matplotlib.colormaps:
            raise InputError(
                f"there is no colour map {self.colours!r}: use one of Matplotlib's, such as RdBu_r"
            )
        if not abs(self.centre_lon) <= 360:
            raise InputError(f"the centre longitude is {self.centre_lon}: give -360 to 360 degrees")
        if self.coastlines:
            coastlines()


def checked_format(name: str) -> str:
    if (plain := str(name).lower().lstrip(".")) not in FORMATS:
        raise InputError(f"there is no picture format {name!r}: use {', '.join(FORMATS)}")
    return plain


def save(figure: Figure, path: Path) -> None:
    figure.savefig(path, dpi="figure" if path.suffix.lower() == ".png" else PRINT_DPI)
