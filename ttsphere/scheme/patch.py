"""A stage on a patch of whole lines, in plain JAX: the definition, and the path for GPUs.

The dense solver's patch is a tile. The compressed solver's is one line.
"""

import jax
import jax.numpy as jnp

from ttsphere.equations.base import Side
from ttsphere.scheme.metric import Axis, unpack
from ttsphere.scheme.stencil import Stencil


def advance_patch(
    stencil: Stencil,
    lines: jax.Array,
    ends: jax.Array,
    start: jax.Array,
    across: jax.Array,
    along: jax.Array,
    scalars: jax.Array,
) -> jax.Array:
    """The new values of L lines of m cells, shaped (variable, L, m) like `start`.

    `lines` is (field, L + 2 halo, m), with the lines on either side. `ends` is the halo at the two
    ends of the L lines, (2, halo, field, L). `across` is the metric table from the first line on.
    """
    halo, (_, count, size) = stencil.halo, start.shape
    numbers = list(scalars)

    def rows(first: int, length: int) -> Axis:
        return unpack(across[:, first : first + length, None])

    def columns(first: int, length: int) -> Axis:
        return unpack(along[:, None, first : first + length])

    own = lines[:, halo:-halo]
    before, after = jnp.moveaxis(ends, 1, -1)
    padded = jnp.concatenate([before[..., ::-1], own, after], axis=-1)
    window = [list(lines[:, shift : shift + count + 1]) for shift in range(2 * halo)]
    between = stencil.at_edge(window, rows(0, count + 1), columns(0, size), numbers)
    window = [list(padded[..., shift : shift + size + 1]) for shift in range(2 * halo)]
    within = stencil.at_edge(window, columns(0, size + 1), rows(0, count), numbers)

    axes = rows(0, count), columns(0, size)
    low, high = [f[:-1] for f in between], [f[1:] for f in between]
    first = Side(low, high, axes[0].normal, rows(1, count).normal)
    low, high = [f[:, :-1] for f in within], [f[:, 1:] for f in within]
    second = Side(low, high, axes[1].normal, columns(1, size).normal)
    return jnp.stack(stencil.at_cell(list(own), list(start), axes, (first, second), numbers))
