"""The look that all the pictures share. It holds inside `styled()`, and changes nothing outside."""

from contextlib import AbstractContextManager

import matplotlib.style
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

DPI = 110
# Told apart with any kind of colour blindness.
COLOURS = {"tt": "#D55E00", "dense": "#0072B2", "auto": "#009E73", "neutral": "#333333"}
_SETTINGS = {
    "axes.edgecolor": "#555555",
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 11,
    "figure.titlesize": 13,
    "font.size": 9.5,
    "grid.color": "#e6e6e6",
    "legend.frameon": False,
    "lines.linewidth": 1.7,
}


def styled() -> AbstractContextManager[None]:
    return matplotlib.style.context(["default", _SETTINGS])


def new_figure(width: float, height: float, title: str) -> Figure:
    """A figure, in inches, that needs no display and leaves a notebook's own figures alone."""
    figure = Figure((width, height), dpi=DPI, layout="constrained")
    FigureCanvasAgg(figure)
    # A title may hold a user's file name, in which a dollar sign is not mathematics.
    figure.suptitle(title, parse_math=False)
    return figure


def with_units(name: str, units: str) -> str:
    return name if units in ("", "1") else f"{name} ({units})"
