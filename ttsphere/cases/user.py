"""A user's own start, from functions of longitude and latitude."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from ttsphere.cases.common import (
    EARTH,
    Flux,
    Scalar,
    Settings,
    Wind,
    place,
    shallow_water,
    survey_points,
)
from ttsphere.equations.advection import Advection
from ttsphere.equations.base import Planet, Values
from ttsphere.errors import InputError
from ttsphere.scheme.problem import Problem
from ttsphere.sphere.grid import east_north, to_lon_lat

Given = Callable[[np.ndarray, np.ndarray], ArrayLike] | float


def from_functions(
    *,
    height: Given | None = None,
    tracer: Given | None = None,
    u: Given = 0.0,
    v: Given = 0.0,
    bed: Given | None = None,
    planet: Planet = EARTH,
    flux: Flux = "roe",
) -> Problem:
    """Shallow water from `height`, or the advection of `tracer` by a steady wind.

    Each field is a number or a function f(lon, lat) of two NumPy arrays in degrees, with the
    longitude from -180 to 180. `height` is the free surface and `bed` the ground, both in metres
    above the same level. `u` is the eastward wind and `v` the northward one, in m/s.
    """
    if (height is None) == (tracer is None):
        raise InputError("give exactly one of height (shallow water) and tracer (advection)")
    wind = _wind(_scalar("u", u), _scalar("v", v))
    if height is not None:
        return shallow_water(
            Settings(0.0, planet, flux),
            _scalar("height", height),
            wind,
            bed=None if bed is None else _scalar("bed", bed),
            remedy="give height as the whole free surface in metres, above the bed everywhere",
        )
    if bed is not None:
        raise InputError("a bed has no effect on a tracer: leave it out, or give height")
    return _advection(_scalar("tracer", tracer), wind, planet)


def _advection(tracer: Scalar, wind: Wind, planet: Planet) -> Problem:
    def initial(points: np.ndarray) -> np.ndarray:
        return np.stack([tracer(points), *wind(points)])

    start = initial(survey_points())
    peak, speed = float(abs(start[0]).max()), float(np.linalg.norm(start[1:], axis=0).max())
    if speed == 0:
        raise InputError("the wind is zero everywhere, so nothing would move: give u or v")
    if peak == 0:
        raise InputError(
            "the tracer is zero everywhere that was sampled: check that it takes degrees, with "
            "longitude from -180 to 180, and that its features are over 2 degrees wide"
        )
    return Problem(Advection(peak, speed, None, planet), initial)


def _wind(u: Scalar, v: Scalar) -> Wind:
    def wind(points: np.ndarray) -> Values:
        east, north = east_north(*to_lon_lat(points))
        return list(east * u(points) + north * v(points))

    return wind


def _scalar(name: str, given: Given | None) -> Scalar:
    """`given` as a function of unit vectors that checks whatever it returns."""
    if not callable(given) and np.ndim(given) > 0:  # type: ignore[arg-type]
        raise InputError(
            f"{name} is an array: give a number or a function of (lon, lat), or start from a file"
        )

    def scalar(points: np.ndarray) -> np.ndarray:
        lon, lat = np.degrees(to_lon_lat(points))
        try:
            values = np.asanyarray(given(lon, lat) if callable(given) else given)
        except (TypeError, ValueError) as error:
            raise InputError(
                f"{name}(lon, lat) failed ({str(error).partition(chr(10))[0]}): it must take two "
                "arrays, so use np.cos and np.where and not math.cos and if"
            ) from error
        if values.dtype.kind not in "biuf":
            raise InputError(f"{name} gave {values.dtype} values: it must return real numbers")
        if values.shape not in ((), lon.shape):
            raise InputError(
                f"{name} gave the shape {values.shape} for points of shape {lon.shape}: it must "
                "return one value for each point"
            )
        filled = np.broadcast_to(np.ma.filled(values.astype(np.float64), np.nan), lon.shape)
        if not np.isfinite(filled).all():
            where = place(points.reshape(3, -1)[:, np.isfinite(filled).argmin()])
            raise InputError(f"{name} is not finite at {where}: it must have a value everywhere")
        return filled

    return scalar
