"""Swaps edge strips between tiles, inside `shard_map`.

Each device holds a run of consecutive tiles. All that two devices owe each other goes in one
message each way, and the pairs of devices take turns by an edge colouring.
"""

from dataclasses import dataclass
from functools import cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ttsphere.parallel.colouring import Pair, colour_edges
from ttsphere.parallel.mesh import AXIS
from ttsphere.sphere.topology import SIDES, links


@dataclass(frozen=True, eq=False)
class Schedule:
    stages: list[list[Pair]]  # the pairs of devices that swap in each stage
    sent: list[np.ndarray]  # for each stage, (device, slot): which of its strips a device sends
    source: Any  # (device, strip): its place among the device's own and received strips
    reversed: Any  # (device, strip)
    # Whether every device gets all the strips instead. The tables are then this device's alone.
    gathers: bool = False

    @property
    def is_local(self) -> bool:
        return not (self.stages or self.gathers)


@cache
def schedule(tiles_per_edge: int, devices: int) -> Schedule:
    flat = [link for sides in links(tiles_per_edge) for link in sides]
    held = len(flat) // devices
    wanted = np.array([link.tile * SIDES + link.side for link in flat]).reshape(devices, held)
    owner, source = np.divmod(wanted, held)
    stages = colour_edges((a, int(b)) for a in range(devices) for b in owner[a] if a != b)
    sent, received = [], held
    for pairs in stages:
        slots = max(int(np.sum(owner[a] == b)) for a, b in pairs)
        table = np.zeros((devices, slots), np.int32)
        for receiver, sender in pairs + [pair[::-1] for pair in pairs]:
            (strips,) = np.nonzero(owner[receiver] == sender)
            table[sender, : len(strips)] = wanted[receiver, strips] % held
            source[receiver, strips] = received + np.arange(len(strips))
        sent.append(table)
        received += slots
    backwards = np.array([link.reversed for link in flat]).reshape(devices, held)
    return Schedule(stages, sent, source.astype(np.int32), backwards)


def among_moved(tiles_per_edge: int, tiles: jax.Array, places: jax.Array) -> Schedule:
    """For a device that holds these `tiles`, if `places` has each tile's place on the mesh."""
    table = jnp.array([[link[:3] for link in sides] for sides in links(tiles_per_edge)], jnp.int32)
    across, side, backwards = table[tiles].reshape(-1, 3).T[:, None]
    return Schedule([], [], places[across] * SIDES + side, backwards > 0, gathers=True)


def collect(strips: jax.Array, plan: Schedule) -> tuple[jax.Array, Any, Any]:
    """A device's own and received strips; which of them lies across each side, and if reversed."""

    def mine(table: np.ndarray) -> jax.Array | np.ndarray:
        return jnp.asarray(table)[jax.lax.axis_index(AXIS)] if plan.stages else table[0]

    own = strips.reshape(-1, *strips.shape[2:])
    pool = [jax.lax.all_gather(own, AXIS, tiled=True) if plan.gathers else own]
    for pairs, sent in zip(plan.stages, plan.sent, strict=True):
        both_ways = pairs + [pair[::-1] for pair in pairs]
        pool.append(jax.lax.ppermute(own[mine(sent)], AXIS, both_ways))
    return jnp.concatenate(pool), mine(plan.source), mine(plan.reversed)


def swap(strips: jax.Array, plan: Schedule) -> jax.Array:
    """For strips (tile, side, ..., along), those across each side, in the receiver's direction."""
    pool, source, backwards = collect(strips, plan)
    theirs, backwards = pool[source], backwards.reshape(-1, *[1] * (pool.ndim - 1))
    return jnp.where(backwards, theirs[..., ::-1], theirs).reshape(strips.shape)
