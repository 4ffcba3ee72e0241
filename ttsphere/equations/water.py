"""Water in the atmosphere: its kinds, its effect on density, and the mass that physics moves.

Each kind is a share of the whole mass of moist air, whose weight is the pressure.
"""

from collections.abc import Iterable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from ttsphere.equations.base import Value, Values
from ttsphere.equations.levels import Levels, upright
from ttsphere.errors import InputError

VAPOUR, CLOUD, RAIN = "specific_humidity", "cloud_water", "rain_water"
LATENT_HEAT = 2.5e6  # J/kg
# The physics' sums of what has crossed the ground, and their signs as a loss to the air.
FALLEN = "precipitation"
EXCHANGES = {FALLEN: 1, "evaporation": -1}


class Kind(NamedTuple):
    scale: float  # kg/kg
    lightness: float  # the virtual temperature is the true one times 1 + this * the kind's share
    long_name: str
    standard_name: str


KINDS = {
    VAPOUR: Kind(0.02, 0.608, "specific humidity", "specific_humidity"),
    CLOUD: Kind(1e-3, -1.0, "cloud water", "mass_fraction_of_cloud_liquid_water_in_air"),
    RAIN: Kind(1e-3, -1.0, "rain water", "mass_fraction_of_rain_in_air"),
}


def kinds_of(names: Iterable[str]) -> tuple[str, ...]:
    """In the state's order. Cloud or rain brings vapour with it."""
    wanted = {names} if isinstance(names, str) else set(names)
    if unknown := wanted - KINDS.keys():
        raise InputError(f"{min(map(repr, unknown))} is no kind of water; use {', '.join(KINDS)}")
    return tuple(name for name in KINDS if name in wanted or (wanted and name == VAPOUR))


def lightness(named: dict[str, Value]) -> Value:
    """The virtual temperature over the true one, from any fields in SI units."""
    return 1 + sum(kind.lightness * named[name] for name, kind in KINDS.items() if name in named)


def with_gain(
    levels: Levels, surface: Value, gain: Value, kept: Values, amounts: Values
) -> tuple[Value, Values]:
    """The surface pressure and the levels' stored variables, after each layer has gained mass.

    All is scaled, and `gain` is in the units of `Levels.masses`. What is `kept`, such as the
    temperature, keeps its value in the heavier layer. The `amounts` keep their mass.

    The interfaces then lie where the new surface pressure puts them, so a little air crosses each,
    and takes its own values along. No column gains or loses any dry air.
    """
    shares, before = upright(levels.table.share, surface), levels.masses(surface)
    # What each interface has gained above it, less what it needs there; and the whole gain.
    above = np.tri(levels.count) * levels.table.share
    above[:-1] -= np.outer(above[:-1] @ levels.table.mass_b, levels.table.share)
    sums = jnp.tensordot(above.astype(shares.dtype), gain, 1, precision="highest")
    descent, change, inverse = sums[:-1], sums[-1], 1 / (before + gain)
    down, up = jnp.maximum(descent, 0) * inverse[:-1], jnp.minimum(descent, 0) * inverse[1:]

    def moved(stored: Value) -> Value:
        flux = down * stored[:-1] + up * stored[1:]
        flux = jnp.pad(flux, [(1, 1)] + [(0, 0)] * np.ndim(surface))
        return stored + (flux[:-1] - flux[1:]) * (1 / shares)

    growth = 1 + gain / before
    return surface + change, [*(moved(growth * one) for one in kept), *map(moved, amounts)]
