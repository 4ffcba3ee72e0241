"""Finds winds, heights and relief among a file's fields, and converts them to SI units."""

import re

import numpy as np

from ttsphere.errors import InputError
from ttsphere.readers.source import Source
from ttsphere.readers.variable import Variable

STANDARD_GRAVITY = 9.80665  # m/s^2: it defines the geopotential metre

# Standard names, then customary names, of each quantity.
_KNOWN = {
    "eastward wind": ("eastward_wind", "u|ua|uwnd|ugrd|ucomp|uwind|u_wind|u_component_of_wind"),
    "northward wind": ("northward_wind", "v|va|vwnd|vgrd|vcomp|vwind|v_wind|v_component_of_wind"),
    "height": (
        "geopotential|geopotential_height",
        "z|zg|gh|hgt|h|z3|phi|height|geopotential|geopotential_height",
    ),
    "relief": (
        "surface_altitude|surface_geopotential|height_above_mean_sea_level",
        "orog|orography|topo|topography|elevation|relief|rose|phis|zsurf|hgtsfc|z|hgt",
    ),
}
_METRES = dict.fromkeys(["m", "gpm", "meter", "meters", "metre", "metres"], 1.0) | {
    "dam": 10.0,
    "gpdm": 10.0,
    "gpdam": 10.0,
    "km": 1000.0,
    "ft": 0.3048,
    "feet": 0.3048,
}
_GEOPOTENTIAL = ("m2s-2", "m2/s2", "jkg-1", "j/kg")
_SPEEDS = (
    dict.fromkeys(["ms-1", "m/s", "m/sec", "meter/second", "meters/second", "metres/second"], 1.0)
    | dict.fromkeys(["kt", "kts", "knot", "knots"], 1852 / 3600)
    | dict.fromkeys(["km/h", "kmh-1"], 1 / 3.6)
    | dict.fromkeys(["cm/s", "cms-1"], 0.01)
)


def candidates(source: Source, quantity: str) -> list[Variable]:
    """The fields that may be an `eastward wind`, `northward wind`, `height` or `relief`."""
    standard, customary = _KNOWN[quantity]
    names = re.compile(rf"({customary})(_?\d+_?(hpa|mb|m)?|_?prs|_isobaric)?(~\d+)?", re.IGNORECASE)
    return [
        variable
        for variable in source.variables.values()
        if re.fullmatch(standard, variable.attribute("standard_name"))
        or names.fullmatch(variable.name)
    ]


def in_metres(variable: Variable, values: np.ndarray, notes: list[str]) -> np.ndarray:
    """A height, from a height or a geopotential."""
    units = _compact(variable.units)
    if not units and variable.attribute("standard_name").endswith("geopotential"):
        units = _GEOPOTENTIAL[0]
    if units in _GEOPOTENTIAL:
        notes.append(f"{variable.name} is a geopotential: divided by {STANDARD_GRAVITY} m/s^2")
        return values / STANDARD_GRAVITY
    if not units:
        notes.append(f"{variable.name} has no units: metres are assumed")
    elif units not in _METRES:
        raise InputError(
            f"{variable.name} is in '{variable.units}', which is not a height or a geopotential; "
            "set its units to m, gpm or m2 s-2"
        )
    return values * _METRES.get(units, 1.0)


def in_metres_per_second(variable: Variable, values: np.ndarray, notes: list[str]) -> np.ndarray:
    units = _compact(variable.units)
    if not units:
        notes.append(f"{variable.name} has no units: m/s are assumed")
    elif units not in _SPEEDS:
        raise InputError(
            f"{variable.name} is in '{variable.units}', which is not a speed; "
            "set its units to m s-1 or knots"
        )
    elif _SPEEDS[units] != 1:
        notes.append(f"{variable.name} is converted from {variable.units} to m/s")
    return values * _SPEEDS.get(units, 1.0)


def doubt_about_height(name: str, mean: float, pressure: float | None) -> list[str]:
    """A warning if a mean height in metres is about g times too large or small for its level."""
    if pressure is not None and 0 < pressure <= 925:
        expected = 7500 * np.log(1013 / pressure)  # an isothermal atmosphere is close enough
        too_large, too_small = mean > 4 * expected, mean < expected / 4
    else:
        too_large, too_small = mean > 35_000, False
    if not (too_large or too_small):
        return []
    guess = "a geopotential labelled as a height" if too_large else "mislabelled, or an anomaly"
    return [f"warning: {name} averages {mean:.0f} m, so it may be {guess}; check its units"]


def _compact(units: str) -> str:
    """One spelling for `m**2 s**-2`, `m+2 s-2` and `m^2 s^-2`."""
    return re.sub(r"[\s*^+.()]", "", units.lower()).translate(str.maketrans("²¹⁻", "21-"))
