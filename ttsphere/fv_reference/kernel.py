"""The dense stage on the CPU: bands of rows sweep through a window that stays in cache."""

from collections.abc import Sequence

import jax

from ttsphere.native.builder import LANES, Array, Code, Int
from ttsphere.native.kernel import launch
from ttsphere.scheme.line_loops import LineLoops, Piece, Scratch, piece_length, side_pairs
from ttsphere.scheme.stencil import Stencil

LONGEST_PIECE = 512
TALLEST_BAND = 128


@jax.named_scope("fluxes")
def advance_tiles(
    stencil: Stencil,
    groups: Sequence[tuple[jax.Array, jax.Array]],
    start: jax.Array,
    metric: jax.Array,
    scalars: jax.Array,
    mends: jax.Array | None,
    given: jax.Array | None,
    *,
    threads: int,
    overwrite_start: bool,
) -> jax.Array:
    """`groups` holds the (tiles, halo) of the variables and, if any, of the fixed fields."""
    tiles, _, size, _ = start.shape
    halo, lines = stencil.halo, 2 * stencil.halo + 1
    longest = LONGEST_PIECE if stencil.order == 2 else LONGEST_PIECE // 2  # its window is larger
    layout = Scratch(stencil, piece_length(size, longest, 8))
    band = piece_length(size, min(TALLEST_BAND, max(16, tiles * size // (2 * threads))), 1)
    work = tiles, -(-size // band), -(-size // layout.piece)
    members = [
        (group, field) for group, (data, _) in enumerate(groups) for field in range(data.shape[1])
    ]

    def write(code: Code, item: Int, memory: Array, *arrays: Array) -> None:
        start, metric, scalars, *sources, out = arrays
        read = None if given is None else sources.pop()
        tile, band_number, piece_number = item.unravel(work)
        top, first = band_number * band, piece_number * layout.piece
        count = code.minimum(layout.piece, size - first)
        sides = None if mends is None else side_pairs(sources[-1][tile], 0)
        piece = Piece(first, count, size, metric[tile, 0], metric[tile, 1], sides)
        loops = LineLoops(code, layout, memory, piece, scalars)

        def source(group: int, field: int, row: Int, column: Int, axis: int) -> Array:
            """Where a cell is stored: in the tile, or in the halo if it is outside along `axis`."""
            index, along = (row, column) if axis == 0 else (column, row)
            strips = sources[2 * group + 1][tile]
            place = sources[2 * group][tile, field, row, column]
            place = code.choose(index < 0, strips[2 * axis, -1 - index, field, along], place)
            return code.choose(
                index >= size, strips[2 * axis + 1, index - size, field, along], place
            )

        def slot(row: Int) -> Array:
            return loops.window[(row + lines) % lines]

        def streams(row: Int) -> list[Array]:
            return [source(*member, row, first, 0) for member in members]

        def fetch(row: Int) -> None:
            line, origins = slot(row), streams(row)
            with code.loop(0, count, LANES) as cell:
                for field, origin in enumerate(origins):
                    line[field, cell].store(origin[cell].load(count - cell))
            with code.when(code.ir.and_(row >= 0, row < size)), code.loop(0, halo) as depth:
                for cell in (-1 - depth, count + depth):
                    for field, member in enumerate(members):
                        line[field, cell].set(source(*member, row, first + cell, 1).get())
            loops.prepare(line, row, finished=True)

        # Each pass fetches one row, and finishes the row `halo` before it once the window is full.
        with code.loop(top - halo, code.minimum(top + band, size) + halo) as newest:
            fetch(newest)
            row = newest - halo
            with code.when(row >= top - 1):
                window = [slot(row + 1 + shift) for shift in range(-halo, halo)]
                low, high = loops.edges[(row + 2) % 2], loops.edges[(row + 1) % 2]
                loops.flux_between(window, row + 1, high, streams(newest + 1))
                with code.when(row >= top):
                    old, new = (array[tile].section(1, row) + first for array in (start, out))
                    more = None if read is None else read[tile].section(1, row) + first
                    loops.finish(slot(row), row, low, high, old, new, more)

    (result,) = launch(
        write,
        jax.tree.leaves([start, metric, scalars, groups, mends, given]),
        [jax.ShapeDtypeStruct(start.shape, start.dtype)],
        key=stencil,
        items=work[0] * work[1] * work[2],
        threads=threads,
        scratch=layout.size,
        overwrite={0: 0} if overwrite_start else None,
    )
    return result
