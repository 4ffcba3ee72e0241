"""The dense stage of the atmosphere on the CPU: each thread takes bands of whole columns."""

from collections.abc import Sequence

import jax

from ttsphere.native.builder import LANES, Array, Code, Int
from ttsphere.native.kernel import launch
from ttsphere.scheme.column_loops import ROWS_AHEAD, ColumnLoops, ColumnScratch, Rows, numbers_for
from ttsphere.scheme.line_loops import Piece, piece_length, side_pairs
from ttsphere.scheme.stencil import Stencil

LONGEST_PIECE = 96
TALLEST_BAND = 48


@jax.named_scope("fluxes")
def advance_bands(
    stencil: Stencil,
    groups: Sequence[tuple[jax.Array, jax.Array]],
    start: jax.Array,
    metric: jax.Array,
    scalars: jax.Array,
    mends: jax.Array | None,
    given: None,
    *,
    threads: int,
    overwrite_start: bool,
) -> jax.Array:
    """`advance_tiles`, for an equation with levels."""
    tiles, variables, size, _ = start.shape
    halo, width = stencil.halo, (variables - 1) // stencil.levels
    band = piece_length(size, min(TALLEST_BAND, max(16, tiles * size // (2 * threads))), 1)
    layout = ColumnScratch(stencil, piece_length(size, LONGEST_PIECE, 8), band)
    work = tiles, -(-size // band), -(-size // layout.piece)

    def write(code: Code, item: Int, memory: Array, *arrays: Array) -> None:
        start, metric, mends, state, strips, ground, ground_strips, scalars, levels, out = arrays
        tile, band_number, piece_number = item.unravel(work)
        top, first = band_number * band, piece_number * layout.piece
        count, height = code.minimum(layout.piece, size - first), code.minimum(band, size - top)
        sides = side_pairs(mends[tile], 0)
        piece = Piece(first, count, size, metric[tile, 0], metric[tile, 1], sides)
        loops = ColumnLoops(code, layout, memory, piece, scalars, levels)

        def copy(cells: Array, beyond: Array, field: Int | int, row: Int, line: Array) -> None:
            """One field on a row, from the tile or from its halo."""

            def source(column: Int, axis: int) -> Array:
                index, along = (row, column) if axis == 0 else (column, row)
                low = beyond[tile, 2 * axis, -1 - index, field, along]
                high = beyond[tile, 2 * axis + 1, index - size, field, along]
                own = cells[tile, field, row, column]
                return code.choose(index >= size, high, code.choose(index < 0, low, own))

            origin = source(first, 0)
            with code.loop(0, count, LANES) as cell:
                line[cell].store(origin[cell].load(count - cell))
                cells[tile, field, row + ROWS_AHEAD, first + cell].prefetch()
            with code.when(code.ir.and_(row >= 0, row < size)):
                for depth in range(halo):
                    for cell in (code.integer(-1 - depth), count + depth):
                        line[cell].set(source(first + cell, 1).get())

        def fetch(level: Int, row: Int, line: Array) -> None:
            with code.loop(0, width) as variable:
                copy(state, strips, 1 + level * width + variable, row, line[variable])

        with code.loop(0, height + 2 * halo) as row:
            copy(state, strips, 0, top + row - halo, loops.surfaces[row, 0])
            copy(ground, ground_strips, 0, top + row - halo, loops.surfaces[row, 1])
        rows = Rows(*(array[tile] + (top * size + first) for array in (state, start, out)))
        loops.advance(top, height, fetch, rows)

    (result,) = launch(
        write,
        jax.tree.leaves([start, metric, mends, groups, numbers_for(stencil, scalars)]),
        [jax.ShapeDtypeStruct(start.shape, start.dtype)],
        key=stencil,
        items=work[0] * work[1] * work[2],
        threads=threads,
        scratch=layout.size,
        overwrite={0: 0} if overwrite_start else None,
    )
    return result
