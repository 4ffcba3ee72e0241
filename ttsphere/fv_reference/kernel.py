"""The dense stage on the CPU: bands of rows sweep through a window that stays in cache."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax

from ttsphere.native.builder import Array, Code, Int
from ttsphere.native.kernel import launch
from ttsphere.scheme.fluxes.line_loops import LineLoops, Piece, Scratch, piece_length, side_pairs
from ttsphere.scheme.fluxes.stencil import Stencil

LONGEST_PIECE = 512
TALLEST_BAND = 128


class Transports(NamedTuple):
    """What has crossed each edge so far in a step, as the positive limiter takes it."""

    variables: tuple[int, ...]
    sums: jax.Array | None  # None at the first stage
    weight: jax.Array  # of this stage's fluxes, shaped (1,)


@jax.named_scope("fluxes")
def advance_tiles(
    stencil: Stencil,
    groups: Sequence[tuple[jax.Array, jax.Array]],
    start: jax.Array,
    metric: jax.Array,
    scalars: jax.Array,
    corrections: jax.Array | None,
    given: jax.Array | None,
    *,
    threads: int,
    overwrite_start: bool,
    transports: Transports | None = None,
) -> Any:
    """`groups` holds the (tiles, halo) of the variables and, if any, of the fixed fields.

    With `transports`, it also returns their sums after this stage.
    """
    tiles, _, size, _ = start.shape
    halo, lines = stencil.halo, 2 * stencil.halo + 1
    longest = LONGEST_PIECE if stencil.order == 2 else LONGEST_PIECE // 2  # its window is larger
    layout = Scratch(stencil, piece_length(size, longest, 8))
    band = piece_length(size, min(TALLEST_BAND, max(16, tiles * size // (2 * threads))), 1)
    work = tiles, -(-size // band), -(-size // layout.piece)
    members = [
        (group, field) for group, (data, _) in enumerate(groups) for field in range(data.shape[1])
    ]

    summed, so_far, stage_weight = transports or ((), None, None)
    is_begun = so_far is not None

    def write(code: Code, item: Int, memory: Array, *arrays: Array) -> None:
        start, metric, scalars, *sources = arrays
        if transports:
            sums, out = sources.pop(), sources.pop()
            sources = sources[: len(sources) - is_begun]
            weight = sources.pop()
        else:
            out = sources.pop()
        read = None if given is None else sources.pop()
        tile, band_number, piece_number = item.unravel(work)
        top, first = band_number * band, piece_number * layout.piece
        count = code.minimum(layout.piece, size - first)
        sides = None if corrections is None else side_pairs(sources[-1][tile], 0)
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
            with code.loop(0, count, code.lanes) as cell:
                for field, origin in enumerate(origins):
                    line[field, cell].store(origin[cell].load(count - cell))
            with code.when(code.ir.and_(row >= 0, row < size)), code.loop(0, halo) as depth:
                for cell in (-1 - depth, count + depth):
                    for field, member in enumerate(members):
                        line[field, cell].set(source(*member, row, first + cell, 1).get())
            loops.prepare(line, row, finished=True)

        def add(fluxes: Array, axis: int, row: Int, length: Int) -> None:
            factor = weight.splat()
            for number, variable in enumerate(summed):
                line = sums[tile, number, axis, row] + first
                with code.loop(0, length, code.lanes) as cell:
                    before = line[cell].load(length - cell) if is_begun else code.vector(None)
                    after = code.multiply_add(factor, fluxes[variable, cell].load(), before)
                    line[cell].store(after, length - cell)

        def add_row(row: Int, low: Array, high: Array) -> None:
            add(low, 0, row, count)
            add(loops.edges[2], 1, row, count + (first + count) // size)
            with code.when(row.equals(size - 1)):
                add(high, 0, row + 1, count)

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
                    if transports:
                        add_row(row, low, high)

    inputs = jax.tree.leaves(
        [start, metric, scalars, groups, corrections, given, stage_weight, so_far]
    )
    shapes = [start.shape] + [(tiles, len(summed), 2, size + 1, size + 1)] * bool(summed)
    results = launch(
        write,
        inputs,
        [jax.ShapeDtypeStruct(shape, start.dtype) for shape in shapes],
        key=(stencil, summed, band),
        items=work[1] * work[2],
        by_tile=True,
        threads=threads,
        scratch=layout.size,
        overwrite=({0: 0} if overwrite_start else {}) | ({len(inputs) - 1: 1} if is_begun else {}),
    )
    return tuple(results) if transports else results[0]
