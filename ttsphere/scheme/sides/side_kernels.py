"""Work along the tiles' sides, as CPU loops. On a small grid it would otherwise outweigh the rest.

Each kernel does what a function of `halo` or `flux_correction` does, one side at a time.
"""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import jax

from ttsphere.native.builder import MOST_LANES, Array, Code, Int, round_up
from ttsphere.native.kernel import launch
from ttsphere.native.tracing import pointwise
from ttsphere.scheme.fluxes.metric import ENTRIES, POINT_ROWS, SHIFT, unpack, unpack_point
from ttsphere.scheme.fluxes.stencil import Stencil, counts
from ttsphere.sphere.ghosts import offsets
from ttsphere.sphere.topology import SIDES

# With fewer cells along all the sides, waking another thread takes longer than the work.
WORTH_SHARING = 4096


def _on_sides(
    write: Callable[..., None], inputs: Any, shape: tuple[int, ...], threads: int, **options: Any
) -> jax.Array:
    items, inputs = shape[0] * SIDES, jax.tree.leaves(inputs)
    result = jax.ShapeDtypeStruct(shape, inputs[0].dtype)
    # With levels a side has many more fields than the dozen at most that it has without.
    threads = threads if items * shape[-1] * (1 + shape[-2] // 16) >= WORTH_SHARING else 1
    return launch(write, inputs, [result], items=SIDES, threads=threads, by_tile=True, **options)[0]


def _any(code: Code, numbers: Sequence[Array]) -> Any:
    """Whether any of them is not zero."""
    tests = (code.ir.fcmp_ordered("!=", value, value.type(0)) for value in map(Array.get, numbers))
    return reduce(code.ir.or_, tests)


def edge_strips(
    fields: jax.Array, lines: int, threads: int, shares: jax.Array | None = None, halo: int = 0
) -> jax.Array:
    """The lines inside each side of whole tiles, shaped (tile, side, line, field, along).

    Only `outflow` reads past the first `halo` lines. With its `shares`, the rest are left unset on
    the sides that it skips.
    """
    tiles, count, size, _ = fields.shape

    def copy(code: Code, whole: Array, side: Int, out: Array, lines: int) -> None:
        first, inwards = side % 2 * (size - 1), 1 - side % 2 * 2
        with code.loop(0, count) as field:
            source, strips = whole[field], out.section(1, field)
            with code.when(side < 2), code.loop(0, lines) as line:
                row = source[first + inwards * line]
                with code.loop(0, size, code.lanes) as cell:
                    strips[line, cell].store(row[cell].load(size - cell), size - cell)
                    (row[cell] + size * size).prefetch()  # the next field's
                    (strips[line, cell] + size).prefetch(write=True)
            with code.when(side >= 2), code.loop(0, size) as cell:
                for depth in range(lines):
                    strips[depth, cell].set(source[cell, first + inwards * depth].get())
                for depth in (0, lines - 1):
                    (source[cell, first + inwards * depth] + size * size).prefetch()
                (strips[cell % lines, cell // lines * lines] + size).prefetch(write=True)

    def write(code: Code, item: Int, _: Array, whole: Array, *arrays: Array) -> None:
        tile, side = item.unravel((tiles, SIDES))
        copied = partial(copy, code, whole[tile], side, arrays[-1][tile, side])
        if shares is None:
            return copied(lines)
        is_wanted = _any(code, [arrays[0][tile, side, edge] for edge in range(shares.shape[-1])])
        with code.when(is_wanted):
            copied(lines)
        with code.when(code.ir.not_(is_wanted)):
            copied(halo)

    shape = tiles, SIDES, lines, count, size
    return _on_sides(write, (fields, shares), shape, threads, key=halo)


def ghost_lines(
    pool: jax.Array,
    source: jax.Array,
    backwards: jax.Array,
    weights: jax.Array,
    threads: int,
    extends: bool,
) -> jax.Array:
    """Interpolate, for each side, the strips `pool[source]`.

    On tiles they must be `halo.extend`ed. It `extends` them itself if the pool has every tile's.
    """
    tiles, _, lines, taps, size = weights.shape
    (fields, length), band = pool.shape[2:], taps // 2
    room = round_up(size, MOST_LANES) + 2 * band

    def write(code: Code, item: Int, memory: Array, *arrays: Array) -> None:
        pool, source, backwards, weights, out = arrays
        tile, side = item.unravel((tiles, SIDES))
        strips, turned = pool[source[item].get_int()], backwards[item].get_int()
        # Within a face the weights are zero, and both tiles' cells run the same way.
        is_folded = _any(code, [weights[tile, side, 0, k] for k in range(taps)])
        is_plain = code.ir.and_(code.ir.not_(is_folded), turned.equals(0))
        with code.when(is_plain), code.loop(0, lines) as line, code.loop(0, fields) as field:
            strip, copy = strips[line, field, (length - size) // 2], out[tile, side, line, field]
            with code.loop(0, size, code.lanes) as cell:
                copy[cell].store(strip[cell].load(size - cell), size - cell)

        def beyond(end: int) -> list[tuple[int, Array]]:
            """The cells past one end of the strips, and where each lies among the next tile's."""
            touching = source[tile * SIDES + 2 * (1 - side // 2) + end].get_int()
            theirs, tip = touching // SIDES * SIDES + side, touching % 2 * (size - band)
            strips, is_turned = pool[source[theirs].get_int()], backwards[theirs].get_int() > 0
            return [
                (
                    k + (size if end else -band),
                    code.choose(is_turned, strips + (size - 1 - k - tip), strips + (tip + k)),
                )
                for k in range(band)
            ]

        with code.when(code.ir.not_(is_plain)):
            ends = [*beyond(0), *beyond(1)] if extends else []
            interpolate(code, memory, strips, turned, ends, weights[tile, side], out[tile, side])

    def interpolate(
        code: Code,
        memory: Array,
        strips: Array,
        turned: Int,
        ends: list[tuple[int, Array]],
        weights: Array,
        out: Array,
    ) -> None:
        with code.loop(0, fields * room, code.lanes) as cell:
            memory[cell].store(code.vector(None))
        copies = memory.shaped((fields, room)) + band
        with code.loop(0, lines) as line:
            with code.loop(0, fields) as field:
                strip, copy = strips[line, field], copies[field, -((length - size) // 2)]
                with code.when(turned.equals(0)), code.loop(0, length, code.lanes) as cell:
                    copy[cell].store(strip[cell].load(length - cell), length - cell)
                with code.when(turned > 0), code.loop(0, length) as cell:
                    copy[cell].set(strip[length - 1 - cell].get())
                for place, theirs in ends:
                    copy[place].set(theirs[line, field].get())
            with code.loop(0, size, code.lanes) as cell:
                shares = [weights[line, k, cell].load(size - cell) for k in range(taps)]
                with code.loop(0, fields) as field:
                    strips[line + 1, field, cell].prefetch()
                    out[line + 1, field, cell].prefetch(write=True)
                    here, change = copies[field, cell].load(), code.vector(None)
                    for share, offset in zip(shares, offsets(band), strict=True):
                        apart = code.ir.fsub(copies[field, cell + offset].load(), here)
                        change = code.multiply_add(share, apart, change)
                    out[line, field, cell].store(code.ir.fadd(here, change), size - cell)

    inputs, shape = (pool, source, backwards, weights), (tiles, SIDES, lines, fields, size)
    return _on_sides(write, inputs, shape, threads, key=extends, scratch=fields * room + MOST_LANES)


def outflow(
    stencil: Stencil,
    groups: Sequence[tuple[jax.Array, jax.Array]],
    metric: jax.Array,
    scalars: jax.Array,
    shares: jax.Array,
    threads: int,
) -> jax.Array:
    """The fluxes nearest each side, summed under `shares`: (tile, side, conserved variable, m)."""
    (tiles, _, edges), size = shares.shape, groups[0][0].shape[-1]
    halo, lines, kept = stencil.halo, stencil.halo + stencil.depth, stencil.equation.conserved
    numbers, common, directed, _ = counts(stencil)
    rows = stencil.fields + common + directed

    def write(code: Code, item: Int, memory: Array, *arrays: Array) -> None:
        metric, scalars, shares, *sources, out = arrays
        tile, side = item.unravel((tiles, SIDES))
        across, along, high = metric[tile, side // 2], metric[tile, 1 - side // 2], side % 2
        first_edge, given = high * (size + 1 - edges), [scalars[i].splat() for i in range(numbers)]
        cells = memory.shaped((lines, rows, code.lanes))
        is_wanted = _any(code, [shares[tile, side, edge] for edge in range(edges)])
        with code.when(code.ir.not_(is_wanted)), code.loop(0, size, code.lanes) as cell:
            for number in range(len(kept)):
                out[tile, side, number, cell].store(code.vector(None), size - cell)
        with code.when(is_wanted), code.loop(0, size, code.lanes) as cell:
            place = unpack_point(along[row, cell + SHIFT] for row in POINT_ROWS)
            with code.loop(0, lines) as line:
                depth, fields = line + high * (lines - 1 - 2 * line) - halo, []
                for number, (strips, _) in enumerate(groups):
                    inside, outside = (one[tile, side] for one in sources[2 * number :][:2])
                    strip = code.choose(depth < 0, outside[-1 - depth], inside[depth])
                    fields += [strip[one, cell].load(size - cell) for one in range(strips.shape[3])]
                index = first_edge + line + (SHIFT - halo)
                point = unpack_point(across[row, index].splat() for row in POINT_ROWS)
                for row, one in enumerate(
                    pointwise(code, stencil.prepared, fields, point, place, given)
                ):
                    cells[line, row].store(one)

            sums = [code.slot(code.vector(None)) for _ in kept]
            beside = unpack(along[row, cell] for row in range(ENTRIES))
            with code.loop(0, edges) as edge:
                window = [[cells[edge + k, row] for row in range(rows)] for k in range(2 * halo)]
                here = unpack(across[row, first_edge + edge].splat() for row in range(ENTRIES))
                fluxes = pointwise(code, stencil.at_edge, window, here, beside, given)
                share = shares[tile, side, edge].splat()
                for total, variable in zip(sums, kept, strict=True):
                    total.set(code.multiply_add(share, fluxes[variable], total.get()))
            for number, total in enumerate(sums):
                out[tile, side, number, cell].store(total.get(), size - cell)

    inputs, shape = (metric, scalars, shares, groups), (tiles, SIDES, len(kept), size)
    return _on_sides(write, inputs, shape, threads, key=stencil, scratch=lines * rows * MOST_LANES)
