"""A user's own start, from functions of longitude and latitude."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from numbers import Real
from typing import Any

import jax
import numpy as np
from numpy.typing import ArrayLike

from ttsphere.cases.common import (
    EARTH,
    SURVEY,
    Flux,
    Scalar,
    Settings,
    Wind,
    as_planet,
    peak_of,
    place,
    shallow_water,
)
from ttsphere.cases.longitudes import in_either_range
from ttsphere.cases.tracers import with_tracers
from ttsphere.cases.user_atmosphere import atmosphere_from
from ttsphere.equations.advection import Advection
from ttsphere.equations.base import Planet, Values
from ttsphere.equations.diffusion import Diffusion
from ttsphere.errors import InputError
from ttsphere.scheme.problem import Problem
from ttsphere.sphere.grid import Grid, east_north, to_lon_lat

Given = Callable[..., ArrayLike] | float
# What may go with each kind of start.
COMPANIONS = {
    "height": ("u", "v", "bed", "tracers"),
    "tracer": ("u", "v"),
    "temperature": ("heating", "diffusivity"),
    "surface_pressure": ("u", "v", "tracers", "ground_height", "specific_humidity"),
}


def from_functions(
    *,
    height: Given | None = None,
    tracer: Given | None = None,
    temperature: Given | None = None,
    surface_pressure: Given | None = None,
    ground_height: Given | None = None,
    specific_humidity: Given | None = None,
    u: Given | None = None,
    v: Given | None = None,
    bed: Given | None = None,
    tracers: Mapping[str, Given] | None = None,
    heating: Given | None = None,
    diffusivity: float | None = None,
    planet: Planet | Mapping[str, float] = EARTH,
    flux: Flux = "roe",
) -> Problem:
    """Shallow water from `height`, advection of `tracer`, diffusion of `temperature`, or an
    atmosphere from `surface_pressure` and `temperature`.

    Each field is a number or a function f(lon, lat) of two NumPy arrays in degrees, with the
    longitude from -180 to 180; a feature that is written beyond 180 appears too. `height` is the
    free surface and `bed` the ground, both in metres above the same level. `u` is the eastward wind
    and `v` the northward one, in m/s; a tracer's wind is steady. `temperature` is in K, its steady
    `heating` in K/s, and `diffusivity` a number in m^2/s. A wind, bed or heating that is left out
    is zero. `tracers` names the mixing ratios that shallow water carries.

    In an atmosphere, `surface_pressure` is in Pa and `ground_height` in metres. `temperature`, `u`,
    `v`, `specific_humidity` in kg/kg and each of `tracers` are numbers or functions
    f(lon, lat, pressure), with pressure in Pa. The run's `levels` option chooses the levels.
    """
    last = {"temperature": temperature}
    if surface_pressure is not None:
        last = {"surface_pressure": surface_pressure}
    starts = {"height": height, "tracer": tracer, **last}
    others = {"u": u, "v": v, "bed": bed, "heating": heating, "diffusivity": diffusivity}
    kinds = [name for name, given in starts.items() if given is not None]
    if len(kinds) != 1:
        raise InputError(
            "give exactly one of height (shallow water), tracer (advection), temperature "
            "(diffusion) and surface_pressure (the atmosphere)"
        )
    (kind,) = kinds
    wet = {} if specific_humidity is None else {"specific_humidity": specific_humidity}
    for name, given in {
        **others,
        **wet,
        "tracers": tracers,
        "ground_height": ground_height,
    }.items():
        if given is not None and name not in COMPANIONS[kind]:
            raise InputError(f"{name} has no effect on a {kind}: leave it out")
    planet = as_planet(planet)
    start = checked_function(kind, starts[kind])
    if tracers and not isinstance(tracers, Mapping):
        raise InputError("give tracers as a mapping, such as {'dye': f}")
    if kind == "surface_pressure":
        if temperature is None:
            raise InputError("an atmosphere needs a temperature too, in K")
        surface = {kind: start, "ground_height": checked_function("ground_height", ground_height)}
        aloft, ratios = (
            {name: checked_function(name, given, has_pressure=True) for name, given in one.items()}
            for one in ({"temperature": temperature, "u": u, "v": v, **wet}, tracers or {})
        )
        return atmosphere_from(surface, aloft, ratios, planet)
    if kind == "temperature":
        return _diffusion(start, checked_function("heating", heating), diffusivity, planet)
    wind = _wind(checked_function("u", u), checked_function("v", v))
    if kind == "tracer":
        return _advection(start, wind, planet, is_number=not callable(tracer))
    flow = shallow_water(
        Settings(0.0, planet, flux),
        start,
        wind,
        bed=None if bed is None else checked_function("bed", bed),
        remedy="give height as the whole free surface in metres, above the bed everywhere",
    )
    if not tracers:
        return flow
    return with_tracers(
        flow, {name: checked_function(name, given) for name, given in tracers.items()}
    )


def _diffusion(
    start: Scalar, heating: Scalar, diffusivity: float | None, planet: Planet
) -> Problem:
    if not (isinstance(diffusivity, Real) and 0 < diffusivity < math.inf):
        raise InputError(f"diffusivity is {diffusivity!r}: give a positive number, in m^2/s")

    def initial(points: np.ndarray) -> np.ndarray:
        return np.stack([start(points), heating(points)])

    hottest, strongest = abs(initial(SURVEY.all_points())).reshape(2, -1).max(axis=1)
    # A source's typical rise is what it gives while heat spreads a tenth of the radius.
    peak = float(max(hottest, strongest * (planet.radius / 10) ** 2 / diffusivity))
    if peak == 0:
        raise _nothing_found("the temperature and the heating are")
    return Problem(Diffusion(peak, float(diffusivity), planet), initial)


def _nothing_found(subject: str, otherwise: str = "") -> InputError:
    return InputError(
        f"{subject} zero everywhere that was sampled: check that the functions take degrees, and "
        f"that their features are over 2 degrees wide{otherwise}"
    )


def _advection(tracer: Scalar, wind: Wind, planet: Planet, is_number: bool) -> Problem:
    def initial(points: np.ndarray) -> np.ndarray:
        return np.stack([tracer(points), *wind(points)])

    start = initial(SURVEY.all_points())
    speed = float(np.linalg.norm(start[1:], axis=0).max())
    if speed == 0:
        raise InputError("the wind is zero everywhere, so nothing would move: give u or v")
    peak = peak_of(tracer, grids=(SURVEY,) if is_number else (SURVEY, Grid(512)))
    if peak == 0 and not is_number:
        raise _nothing_found("the tracer is", "; for an empty start, give tracer=0.0")
    return Problem(Advection(peak or 1.0, speed, None, planet), initial)


def _wind(u: Scalar, v: Scalar) -> Wind:
    def wind(points: np.ndarray) -> Values:
        east, north = east_north(*to_lon_lat(points))
        return list(east * u(points) + north * v(points))

    return wind


def _in_float64(function: Callable[..., Any], *arguments: np.ndarray) -> np.ndarray:
    """In case it is written with `jax.numpy`, whose default is float32."""
    with jax.enable_x64(True):
        return np.asanyarray(function(*arguments))


def checked_function(
    name: str, given: Given | None, has_pressure: bool = False
) -> Callable[..., np.ndarray]:
    """`given` as a function of unit vectors, and of any pressures, that checks what it returns."""
    takes = "(lon, lat, pressure)" if has_pressure else "(lon, lat)"
    given = 0.0 if given is None else given
    if not callable(given) and np.ndim(given) > 0:
        raise InputError(
            f"{name} is an array: give a number or a function of {takes}, or start from a file"
        )
    if callable(given):
        given = in_either_range(partial(_in_float64, given), has_pressure)

    def scalar(points: np.ndarray, *pressure: np.ndarray) -> np.ndarray:
        lon, lat, *rest = np.broadcast_arrays(*np.degrees(to_lon_lat(points)), *pressure)
        try:
            values = np.asanyarray(given(lon, lat, *rest) if callable(given) else given)
        except (TypeError, ValueError) as error:
            cause = str(error).partition("\n")[0]
            raise InputError(
                f"{name}{takes} failed ({cause}): it must take "
                f"{'three' if rest else 'two'} arrays, so use np.cos and np.where and not math.cos "
                "and if"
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
            where = place(points.reshape(3, -1)[:, np.isfinite(filled).argmin() % points[0].size])
            raise InputError(f"{name} is not finite at {where}: it must have a value everywhere")
        return filled

    return scalar
