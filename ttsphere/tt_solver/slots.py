"""Where the dense tiles of a compressed state lie. Every device has as many slots for them."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ttsphere.parallel.mesh import AXIS
from ttsphere.tt_solver.step import VACANT, TTState


def by_tile(whole: Any, slots: Any) -> dict[int, np.ndarray]:
    """On the host, the fields of each dense tile."""
    if whole is None:
        return {}
    pairs = zip(np.asarray(slots), np.asarray(whole), strict=True)
    return {int(tile): fields for tile, fields in pairs if tile != VACANT}


def dealt(tiles: Mapping[int, np.ndarray], homes: np.ndarray) -> dict[str, Any]:
    """A state's `whole` and `slots`. `homes` has each device's tiles."""
    if not tiles:
        return {"whole": None, "slots": None}
    held = [[tile for tile in own if tile in tiles] for own in homes.tolist()]
    most = max(map(len, held))
    slots = np.array([own + [VACANT] * (most - len(own)) for own in held], np.int32).ravel()
    nothing = np.zeros_like(next(iter(tiles.values())))
    return {"whole": np.stack([tiles.get(int(tile), nothing) for tile in slots]), "slots": slots}


def places(state: TTState) -> jax.Array:
    """On a device, each slot's place among its tiles. That of a vacant one lies past them."""
    count = len(state.core)
    return jnp.where(state.slots == VACANT, count, state.slots - count * jax.lax.axis_index(AXIS))


def is_dense(state: TTState) -> jax.Array:
    """For each of a device's tiles."""
    none = jnp.zeros(len(state.core), bool)
    return none if state.whole is None else none.at[places(state)].set(True, mode="drop")


def occupied(state: TTState, fields: jax.Array, otherwise: Any) -> jax.Array:
    """Fields that are shaped (slot, ...), with something harmless in the vacant slots."""
    is_vacant = (state.slots == VACANT).reshape(-1, *[1] * (fields.ndim - 1))
    return jnp.where(is_vacant, otherwise, fields)
