"""What crosses an edge on one level, and the force of pressure, as pointwise functions."""

from typing import NamedTuple

import jax.numpy as jnp

from ttsphere.equations.base import Value, Values
from ttsphere.equations.levels import KAPPA, Level
from ttsphere.equations.point_fluxes import beside, carried, centred, half_jump
from ttsphere.equations.primitive import Primitive
from ttsphere.scheme.air.geometry import DERIVATIVE
from ttsphere.scheme.fluxes.metric import Axis, edge_geometry

# Fifth differences are damped at the flow's own speed, and at these speeds, in m/s. Each pair is
# for within three cells of a cube edge, where the fastest waves would otherwise grow, and for
# elsewhere.
PRESSURE_DAMPING = 85.0, 20.0
DIVERGENCE_DAMPING = 60.0, 15.0
TEMPERATURE_DAMPING = 40.0, 10.0
SHEAR_DAMPING = 7.0, 0.0
# Of the temperature near a cube edge, in isothermal air at 288 K. Slowing a wave weakens the
# damping of its divergence too, which leaves only this.
STABLE_AIR_DAMPING = 100.0
# The weights of `half_jump`, on the cells and on the differences between them.
JUMP = tuple(weight / 60 for weight in (-1, 5, -10, 10, -5, 1))
JUMP_OF_STEPS = tuple(weight / 60 for weight in (1, -4, 6, -4, 1))


class Crossing(NamedTuple):
    """What all the levels share at an edge."""

    length: Value
    is_near_fold: Value  # 1 or 0
    smoothing: Value  # the flux that damps the surface pressure


class Cells(NamedTuple):
    """The six cells round an edge. The last two have only the two beside it."""

    through: Values  # the air that crosses each one's centre
    wind: list[Values]
    temperature: Values
    ratios: list[Values]
    log_pressure: Values
    mass: Values
    lapse: Values  # the slope of temperature against the log of pressure


class Fluxes(NamedTuple):
    air: Value
    own: Values  # of the level's variables


def _speed(pair: tuple[float, float], is_near_fold: Value) -> Value:
    near, far = (speed / Primitive.speed for speed in pair)
    return far + (near - far) * is_near_fold


def column_crossing(
    air: Primitive,
    across: Axis,
    along: Axis,
    through: Values,
    surface: Values,
    lowest: tuple[Values, Values, Values],
) -> tuple[Crossing, Value]:
    """And the whole column's flux. `lowest` is that level's geopotential, log of pressure and
    virtual temperature.

    Damping the pressure itself would push air up every mountain. This damps its departure from
    hydrostatic balance between neighbours, which is the lowest level's pressure gradient.
    """
    folds = across.edge_is_near_fold + along.cell_is_near_fold + float(air.damps_evenly)
    is_near = jnp.where(folds > 0, 1.0, 0.0)
    length, (geopotential, logs, warmth) = edge_geometry(across, along).length, lowest
    steps = [
        geopotential[i + 1]
        - geopotential[i]
        + 0.5 * (warmth[i] + warmth[i + 1]) * (logs[i + 1] - logs[i])
        for i in range(5)
    ]
    weight = _speed(PRESSURE_DAMPING, is_near) * length * beside(surface) / beside(warmth)
    smoothing = -weight * carried(JUMP_OF_STEPS, steps)
    return Crossing(length, is_near, smoothing), centred(through) + smoothing


def split_terms(through: Values) -> list[Value]:
    """Each of six cells' weight in a centred flux of sixth order that conserves a field's square.

    It sums, over the pairs of cells across the edge, their mean flow times their mean value. The
    plain centred flux feeds grid-scale jets where the flow parts, since nothing damps them there.
    """
    a, b, c, d, e, f = through
    near, middle, far = (weight / 2 for weight in DERIVATIVE)
    nearest, left, right = near * (c + d), middle * (b + d), middle * (c + e)
    first, second, last = (far * pair for pair in (a + d, b + e, c + f))
    return [
        first,
        left + second,
        nearest + right + last,
        nearest + left + first,
        right + second,
        last,
    ]


def level_fluxes(
    air: Primitive, level: Level, crossing: Crossing, normal: Values, cells: Cells
) -> Fluxes:
    terms, near = split_terms(cells.through), crossing.is_near_fold
    for middle in (2, 3):
        terms[middle] += (0.5 * level.mass_b) * crossing.smoothing
    total = sum(terms[1:], terms[0])
    flow, weight = abs(beside(cells.through)), crossing.length * (0.5 * sum(cells.mass))

    # Along a level that climbs a mountain, the temperature varies even in air at rest.
    lapse = 0.5 * sum(cells.lapse)
    slope = lapse * half_jump(cells.log_pressure, False)
    # Waves grow at a cube edge in proportion to their speed, which rises with the air's stability.
    stability = jnp.minimum(beside(cells.temperature) - lapse * (1 / KAPPA), 1.0)
    needed = near * stability * (STABLE_AIR_DAMPING / Primitive.speed)
    mixing = flow + weight * jnp.maximum(_speed(TEMPERATURE_DAMPING, near), needed)
    heat = carried(terms, cells.temperature) - mixing * (
        half_jump(cells.temperature, False) - slope
    )

    squeeze = _speed(DIVERGENCE_DAMPING, near) * half_jump(cells.through, False)
    drag = flow + weight * _speed(SHEAR_DAMPING, near)
    terms = [term - drag * share for term, share in zip(terms, JUMP, strict=True)]
    tracers = [carried(terms, one) for one in cells.ratios]
    if air.nonhydrostatic:  # sound grows at the cube's edges, as the fastest gravity waves do
        tracers[-1] -= weight * _speed(PRESSURE_DAMPING, near) * half_jump(cells.ratios[-1], False)
    viscosity = weight * (level.viscosity * (1 / Primitive.speed))
    terms[2], terms[3] = terms[2] + viscosity, terms[3] - viscosity
    momentum = [
        carried(terms, one) - squeeze * part for one, part in zip(cells.wind, normal, strict=True)
    ]
    return Fluxes(total, [*momentum, heat, *tracers])


def pressure_slope(logs: Values, warmth: Values, through: Values) -> tuple[Value, Value]:
    """The temperature times the derivative of the log of pressure, at the middle of seven cells,
    and the work of compression that goes with it.

    Each pair of cells takes its own mean temperature. Over any ground, this then cancels the slope
    of the geopotential in air at rest whose temperature is linear in the log of pressure. The work
    takes each pair's mean flow, as the flux of heat does. With the cell's own flow, air that
    crosses rough ground would not keep its potential temperature, and weakly stable air would
    overturn.
    """
    slope = work = 0.0
    for k, weight in enumerate(DERIVATIVE, 1):
        for other, half in ((3 + k, weight / 2), (3 - k, -weight / 2)):
            pair = (warmth[3] + warmth[other]) * (half * (logs[other] - logs[3]))
            slope, work = slope + pair, work + pair * through[other]
    return slope, 0.5 * (work + slope * through[3])
