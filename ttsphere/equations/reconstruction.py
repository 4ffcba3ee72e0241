"""A cell's values at its two edges, from its neighbours along one direction."""

from dataclasses import dataclass
from typing import Literal

import jax.numpy as jnp

from ttsphere.equations.base import Value, Values

# Keeps WENO's weights finite on constant data. The variables are scaled to order one.
WENO_EPSILON = 1e-6


@dataclass(frozen=True)
class Reconstruction:
    name: Literal["plr", "upwind3", "upwind5", "weno5"] = "plr"
    limiter: Literal["none", "mc", "minmod"] = "none"  # for plr only

    @property
    def reach(self) -> int:
        """How many neighbours it reads on each side."""
        return 2 if self.name in ("upwind5", "weno5") else 1

    @property
    def linear(self) -> "Reconstruction":
        """The same without limiting, for a wind that is a sum of parts."""
        return Reconstruction("upwind5" if self.name == "weno5" else self.name)

    def at_edge(self, cells: Values) -> Value:
        """The middle cell's value at its edge towards the last of 2 * reach + 1 cells."""
        if self.name == "plr":
            return plr(cells, self.limiter)
        return {"upwind3": upwind3, "upwind5": upwind5, "weno5": weno5}[self.name](cells)


def curvature_term(cells: Values) -> Value:
    """What the fifth-order schemes take off the true value at the middle edge of four cells.

    They do so in order that differences of their fluxes be accurate. The term depends on the
    direction of the grid line, so it differs between two faces on a cube edge.
    """
    return (1 / 48) * ((cells[0] - cells[1]) + (cells[3] - cells[2]))


def plr(cells: Values, limiter: str = "none") -> Value:
    behind, here, ahead = cells
    if limiter == "none":
        return here + 0.25 * (ahead - behind)
    back, forward = here - behind, ahead - here
    if limiter == "mc":
        return here + _minmod(0.25 * (ahead - behind), _minmod(back, forward))
    return here + 0.5 * _minmod(back, forward)


def _minmod(a: Value, b: Value) -> Value:
    """The one nearer zero, or zero if their signs differ."""
    # Not by jnp.minimum and jnp.maximum, whose care for NaN slows a limited step by half.
    low, high = jnp.where(a < b, a, b), jnp.where(a > b, a, b)
    falling = jnp.where(high < 0, high, 0.0)
    return jnp.where(low > falling, low, falling)


# The schemes below add differences to the cell's own value, so a constant stays exact.
def upwind3(cells: Values) -> Value:
    behind, here, ahead = cells
    return here + (1 / 6) * (here - behind) + (1 / 3) * (ahead - here)


def upwind5(cells: Values) -> Value:
    a, b, c, d = (cells[i + 1] - cells[i] for i in range(4))
    return cells[2] + (-2 / 60) * a + (11 / 60) * b + (24 / 60) * c + (-3 / 60) * d


def weno_roughness(a: Value, b: Value, c: Value, d: Value, epsilon: Value) -> Values:
    """What divides each of three parabolas' weights, from the differences between five cells."""
    return [
        (epsilon + (13 / 12) * curve**2 + 0.25 * slope**2) ** 2
        for curve, slope in [(b - a, 3 * b - a), (c - b, b + c), (d - c, 3 * c - d)]
    ]


def weno5(cells: Values, epsilon: Value = WENO_EPSILON) -> Value:
    """Jiang and Shu's weights."""
    a, b, c, d = (cells[i + 1] - cells[i] for i in range(4))
    rough = weno_roughness(a, b, c, d, epsilon)
    weights = [0.1 * rough[1] * rough[2], 0.6 * rough[0] * rough[2], 0.3 * rough[0] * rough[1]]
    rise = weights[0] * (5 * b - 2 * a) + weights[1] * (b + 2 * c) + weights[2] * (4 * c - d)
    return cells[2] + rise / (6 * (weights[0] + weights[1] + weights[2]))
