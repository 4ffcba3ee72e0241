"""Even sigma levels, from the top down, and the weights of the vertical differences.

The weights are those of Durran, Numerical Methods for Fluid Dynamics, as `dinosaur` uses them, so
that the two solvers converge to one answer on the same levels.
"""

from typing import NamedTuple

import numpy as np

from ttsphere.equations.base import Value

GAS_CONSTANT = 1004 * 2 / 7  # of dry air, J/kg/K
KAPPA = 2 / 7  # that over its heat capacity at constant pressure


class Level(NamedTuple):
    sigma: Value
    top: Value  # sigma at the layer's two interfaces
    bottom: Value
    # The rise in geopotential, for each unit of this level's temperature: from halfway to the level
    # below, or from the ground, up to this level; and from it to halfway to the level above.
    rise_to: Value
    rise_from: Value
    log_sigma: Value
    exner: Value  # sigma ** KAPPA


def level_table(count: int) -> np.ndarray:
    """The entries of each `Level`, shaped (level, entry)."""
    interfaces = np.arange(count + 1) / count
    sigma = (np.arange(count) + 0.5) / count
    halves = 0.5 * np.diff(np.log(sigma))
    rises = np.append(halves, -np.log(sigma[-1])), np.append(0, halves)
    table = Level(sigma, interfaces[:-1], interfaces[1:], *rises, np.log(sigma), sigma**KAPPA)
    return np.stack(table, axis=1)


def sigmas(count: int) -> np.ndarray:
    return Level(*level_table(count).T).sigma


def level_name(index: int, count: int) -> str:
    return f"level {index + 1} of {count} from the top (sigma {(index + 0.5) / count:.4g})"
