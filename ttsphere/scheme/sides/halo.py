"""The one halo exchange, for both solvers. It touches nothing but edge strips.

Strips are shaped (tile, side, line, field, along), with line 0 against the side. Vectors travel as
Cartesian components in the planet's frame, so they need no turning.
"""

import jax
import jax.numpy as jnp
import numpy as np

from ttsphere.equations.reconstruction import curvature_term
from ttsphere.parallel.exchange import Schedule, collect, swap
from ttsphere.scheme.fluxes.volumes import Volumes
from ttsphere.scheme.sides import side_kernels
from ttsphere.sphere.ghosts import BANDS, offsets

BAND = BANDS[4]


def extend(strips: jax.Array, plan: Schedule, tiled: bool, band: int = BAND) -> jax.Array:
    """Lengthen strips by `band` cells at each end, from the next tiles of the same face.

    What appears beyond a face's corner is finite and meaningless: give it no weight.
    """
    if not tiled:
        return jnp.pad(strips, [(0, 0)] * (strips.ndim - 1) + [(band, band)])
    tiles, rest = strips.shape[0], strips.shape[2:-1]
    tips = jnp.stack([strips[..., :band], strips[..., -band:]], axis=1)

    def turn(array: jax.Array) -> jax.Array:
        """Between (end, axis, low or high) of a strip and the side that this end touches."""
        return jnp.swapaxes(array, 1, 2)[:, ::-1]

    outgoing = turn(tips.reshape(tiles, 2, 2, 2, *rest, band))
    incoming = swap(outgoing.reshape(tiles, 4, 2, *rest, band), plan).reshape(outgoing.shape)
    beyond = jnp.swapaxes(incoming[:, ::-1], 1, 2).reshape(tips.shape)
    return jnp.concatenate([beyond[:, 0], strips, beyond[:, 1]], axis=-1)


def interpolate(extended: jax.Array, weights: jax.Array) -> jax.Array:
    """Move lines to the ghost cells' positions. Differences keep a constant exactly."""
    band, size = weights.shape[-2] // 2, weights.shape[-1]
    here = extended[..., band : band + size]
    return here + sum(
        weights[..., tap, None, :] * (extended[..., band + offset : band + offset + size] - here)
        for tap, offset in enumerate(offsets(band))
    )


def _bounded(ghosts: jax.Array, extended: jax.Array, weights: jax.Array) -> jax.Array:
    """Keep each ghost between the two cells that it lies between, as a limiter needs."""
    size = ghosts.shape[-1]
    behind, here, ahead = (extended[..., BAND + k : BAND + k + size] for k in (-1, 0, 1))
    forwards = (
        weights[..., offsets(BAND).index(1), None, :]
        > weights[..., offsets(BAND).index(-1), None, :]
    )
    other = jnp.where(forwards, ahead, behind)
    return jnp.clip(ghosts, jnp.minimum(here, other), jnp.maximum(here, other))


def _edge_state(
    inside: jax.Array, ghosts: jax.Array, weights: jax.Array, method: Volumes
) -> jax.Array:
    """A tile's reconstructed values on its own sides, as `Volumes.at_edge` finds them."""
    reach = method.reconstruction.reach
    lines = [inside[:, :, line] for line in range(reach, -1, -1)]
    lines += [ghosts[:, :, line] for line in range(reach)]
    state = method.reconstruction.at_edge(lines)
    if method.keeps_curvature:
        folded = jnp.any(weights != 0, axis=(2, 3, 4))[..., None, None]
        state = state + jnp.where(folded, curvature_term(lines[1:]), 0)
    return state


def exchange(
    strips: jax.Array,
    weights: jax.Array,
    plan: Schedule,
    tiled: bool,
    method: Volumes,
) -> jax.Array:
    """From reach + 1 lines inside each side to the halo: `reach` ghost lines, then the
    neighbour's edge state.

    Each tile repeats its neighbour's reconstruction, so that both compute the same flux after one
    swap and not two.
    """
    reach = method.reconstruction.reach
    theirs = swap(strips, plan)
    both = extend(jnp.stack([theirs[:, :, :reach], strips[:, :, :reach]], axis=2), plan, tiled)
    ghosts = interpolate(both, weights[:, :, None])
    if method.reconstruction.limiter != "none":
        ghosts = _bounded(ghosts, both, weights[:, :, None])
    outside = _edge_state(theirs, ghosts[:, :, 1], weights, method)
    return jnp.concatenate([ghosts[:, :, 0], outside[:, :, None]], axis=2)


def ghost_lines(
    strips: jax.Array, weights: jax.Array, plan: Schedule, tiled: bool, threads: int
) -> jax.Array:
    """The halo of the fifth-order scheme, which is ghost lines alone."""
    outer, band = strips[:, :, : weights.shape[2]], weights.shape[3] // 2
    is_pooled = threads and (plan.is_local or not tiled)
    if is_pooled:
        # The kernel reads only the outer lines, so on one device nothing need be copied.
        pool, source, backwards = collect(strips if plan.is_local else outer, plan)
    else:
        extended = extend(swap(outer, plan), plan, tiled, band)
        if not threads:
            return interpolate(extended, weights)
        pool = extended.reshape(-1, *extended.shape[2:])
        source, backwards = np.arange(len(pool)), np.zeros(len(pool))
    tables = jnp.asarray(source, np.int32), jnp.asarray(backwards, np.int32)
    return side_kernels.ghost_lines(pool, *tables, weights, threads, bool(is_pooled and tiled))
