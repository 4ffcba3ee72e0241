"""The limiter that keeps tracers at zero or above: flux-corrected transport over a whole step.

The step is first taken without it, summing what crosses each edge. Where that would take more out
of a cell than the cell has, all its outgoing fluxes are scaled down alike. So mass is conserved,
nothing changes except between neighbours, and a field well above zero is left as it is.

Transports are shaped (tile, tracer, axis, m + 1, m + 1). Entry (0, i, j) is the mass that has
crossed from row i - 1 to row i in column j, and (1, i, j) that from column j - 1 to j in row i.
"""

from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np

from ttsphere.equations.base import Value, Values
from ttsphere.native.builder import Array, Code, Int
from ttsphere.native.kernel import launch
from ttsphere.native.tracing import pointwise
from ttsphere.parallel.exchange import swap
from ttsphere.scheme.fluxes.metric import ENTRIES, Axis, cell_geometry, unpack
from ttsphere.scheme.layout import Layout
from ttsphere.sphere.grid import END_WEIGHTS

# From a cell to its neighbours, in the order of a tile's sides.
NEIGHBOURS = ((-1, 0), (1, 0), (0, -1), (0, 1))
ROWS_AT_ONCE = 64


def from_edges(between_rows: jax.Array, between_columns: jax.Array) -> jax.Array:
    """Transports, from those on (..., m + 1, m) and on (..., m, m + 1) edges."""
    lead = [(0, 0)] * (between_rows.ndim - 2)
    padded = [
        jnp.pad(between_rows, [*lead, (0, 0), (0, 1)]),
        jnp.pad(between_columns, [*lead, (0, 1), (0, 0)]),
    ]
    return jnp.stack(padded, axis=-3)


def between_weighted_cells(layout: Layout, metric: jax.Array, transports: jax.Array) -> jax.Array:
    """At fifth order, mass is summed with weights that differ from 1 near the cube's edges. These
    transports make the same changes in cells whose areas have those weights.
    """
    if layout.stencil.order == 2:
        return transports
    size, reach = transports.shape[-1] - 1, len(END_WEIGHTS)
    # Row e takes the first `reach` + 1 fluxes to the correction on edge e.
    gains = (END_WEIGHTS - 1)[:, None] * -np.diff(np.eye(reach + 1), axis=0)
    matrix = np.cumsum(gains[::-1], axis=0)[::-1].astype(transports.dtype)
    is_folded = unpack(jnp.moveaxis(metric, 2, 0)).is_folded
    for axis, end in np.ndindex(2, 2):
        read, changed = (
            slice(size + 1 - count, None) if end else slice(count) for count in (reach + 1, reach)
        )
        shares = matrix[::-1, ::-1] if end else matrix

        def lines(which: slice, axis: int = axis) -> tuple:
            return np.s_[:, :, 1, :, which] if axis else np.s_[:, :, 0, which]

        near = transports[lines(read)]
        change = sum(
            near[..., k, None] * share if axis else near[:, :, k, None] * share[:, None]
            for k, share in enumerate(shares.T)
        )
        folded = is_folded[:, axis, end * size, None, None, None]
        transports = transports.at[lines(changed)].add(folded * change)
    return transports


def _leaving(axes: tuple[Axis, Axis], edges: Values) -> tuple[Values, Value]:
    """The mass that leaves through each side of a cell, and the inverse of its weighted area."""
    rows, columns = (axis.cell_weight for axis in axes)
    leaving = [-columns * edges[0], columns * edges[1], -rows * edges[2], rows * edges[3]]
    return leaving, cell_geometry(*axes)[1] / (rows * columns)


def _affordable(axes: tuple[Axis, Axis], value: Value, edges: Values, shares: Values) -> Value:
    """The share of its outflow that a cell can afford, if its neighbours send their `shares`."""
    leaving, inverse_area = _leaving(axes, edges)
    outflow = inverse_area * sum(jnp.where(one > 0, one, 0.0) for one in leaving)
    pairs = zip(shares[1:], leaving, strict=False)
    held = value - inverse_area * sum(jnp.where(one < 0, share * one, 0.0) for share, one in pairs)
    held = jnp.where(held > 0, held, 0.0)
    return jnp.where(outflow > held, held / jnp.where(outflow > held, outflow, 1.0), 1.0)


def _corrected(axes: tuple[Axis, Axis], value: Value, edges: Values, shares: Values) -> Value:
    leaving, inverse_area = _leaving(axes, edges)
    pairs = zip(shares[1:], leaving, strict=True)
    kept = sum((1 - jnp.where(one > 0, shares[0], theirs)) * one for theirs, one in pairs)
    return value + inverse_area * kept


def _transported(axes: tuple[Axis, Axis], value: Value, edges: Values, shares: Values) -> Value:
    leaving, inverse_area = _leaving(axes, edges)
    return value - inverse_area * sum(leaving)


def _in_each_cell(
    layout: Layout,
    function: Callable[..., Value],
    metric: jax.Array,
    values: jax.Array,
    transports: jax.Array,
    shares: jax.Array | None,
    margin: int,
) -> jax.Array:
    """`shares` have one more cell beyond each side. The result has `margin` such cells, unset."""
    tiles, count, size, _ = values.shape
    edges: Sequence[tuple[int, int, int]] = (0, 0, 0), (0, 1, 0), (1, 0, 0), (1, 0, 1)
    near = () if shares is None else [(1 + i, 1 + j) for i, j in [(0, 0), *NEIGHBOURS]]
    if not layout.threads:
        table = metric[:, :, :ENTRIES, :size].transpose(1, 2, 0, 3)[:, :, :, None]
        axes = unpack(table[0][..., None]), unpack(table[1][..., None, :])
        crossing = [transports[:, :, a, i : i + size, j : j + size] for a, i, j in edges]
        given = [] if shares is None else [shares[..., i:, j:][..., :size, :size] for i, j in near]
        result = function(axes, values, crossing, given)
        return jnp.pad(result, [(0, 0), (0, 0), (margin, margin), (margin, margin)])

    work = tiles, count, -(-size // ROWS_AT_ONCE)

    def write(code: Code, item: Int, _: Array, metric: Array, *arrays: Array) -> None:
        tile, tracer, band = item.unravel(work)
        values, transports, *shares, out = (array[tile, tracer] for array in arrays)
        top = band * ROWS_AT_ONCE
        with code.loop(top, code.minimum(top + ROWS_AT_ONCE, size)) as row:
            across = unpack([metric[tile, 0, entry, row].splat() for entry in range(ENTRIES)])
            with code.loop(0, size, code.lanes) as cell:
                left = size - cell
                along = unpack([metric[tile, 1, entry, cell] for entry in range(ENTRIES)])
                crossing = [transports[a, row + i, cell + j].load(left) for a, i, j in edges]
                given = [shares[0][row + i, cell + j].load(left) for i, j in near]
                arguments = (across, along), values[row, cell].load(left), crossing, given
                out[row + margin, cell + margin].store(pointwise(code, function, *arguments), left)

    shape = jax.ShapeDtypeStruct((tiles, count, *[size + 2 * margin] * 2), values.dtype)
    inputs = jax.tree.leaves([metric, values, transports, shares])
    options: dict = {"key": function, "items": work[1] * work[2], "threads": layout.threads}
    return launch(write, inputs, [shape], by_tile=True, **options)[0]


def _with_neighbours(layout: Layout, shares: jax.Array) -> jax.Array:
    """Cells face each other one to one, across the cube's edges too."""

    def sides(depth: int) -> list[tuple]:
        ends, inside = (depth, -1 - depth), slice(1, -1)
        return [(..., end, inside) for end in ends] + [(..., inside, end) for end in ends]

    theirs = swap(jnp.stack([shares[side] for side in sides(1)], axis=1), layout.plan)
    for number, side in enumerate(sides(0)):
        shares = shares.at[side].set(theirs[:, number])
    return shares


@jax.named_scope("limiter")
def limited(
    layout: Layout, metric: jax.Array, before: jax.Array, after: jax.Array, transports: jax.Array
) -> jax.Array:
    """`after`, as it would be with the transports limited. They are `between_weighted_cells`.

    The first pass counts on no inflow. The second counts on what the first one assures, without
    which even a uniform field would be limited where more passes through a cell than it holds.
    """
    shares = None
    for _ in range(2):
        shares = _in_each_cell(layout, _affordable, metric, before, transports, shares, 1)
        shares = _with_neighbours(layout, shares)
    return _in_each_cell(layout, _corrected, metric, after, transports, shares, 0)


def agreed(layout: Layout, metric: jax.Array, transports: jax.Array) -> jax.Array:
    """`between_weighted_cells`, with the mean of what a side's two tiles have for it."""
    size = transports.shape[-1] - 1
    sides: list = [np.s_[:, :, 0, end, :size] for end in (0, size)]
    sides += [np.s_[:, :, 1, :size, end] for end in (0, size)]
    outwards = np.array([-1, 1, -1, 1], transports.dtype)[:, None, None]
    transports = between_weighted_cells(layout, metric, transports)
    leaving = outwards * jnp.stack([transports[side] for side in sides], axis=1)
    means = outwards * (leaving - swap(leaving, layout.plan)) / 2
    for number, side in enumerate(sides):
        transports = transports.at[side].set(means[:, number])
    return transports


def after_transports(
    layout: Layout, metric: jax.Array, before: jax.Array, transports: jax.Array
) -> jax.Array:
    return _in_each_cell(layout, _transported, metric, before, transports, None, 0)


def transported(
    layout: Layout, metric: jax.Array, before: jax.Array, transports: jax.Array
) -> jax.Array:
    """The tracers after these transports, which the two sides of an edge may not quite agree on."""
    transports = agreed(layout, metric, transports)
    after = after_transports(layout, metric, before, transports)
    return limited(layout, metric, before, after, transports)
