"""The thinned stage on the CPU. Only a fibre's own line is expanded on the subtile, for the fluxes
along it. The lines beside it, and all the rest of the work, are on the nodes alone.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax

from ttsphere.native.builder import LANES, VECTOR, Array, Code, Int
from ttsphere.native.kernel import launch
from ttsphere.native.linalg import rows_in_use
from ttsphere.scheme.line_loops import LineLoops, Piece, Scratch, piece_length, side_pairs
from ttsphere.scheme.stencil import Stencil
from ttsphere.tt_solver.kernel import BLOCK, MOST_ROWS, expand_rows
from ttsphere.tt_solver.step import Subtile

# An axis's fibres are dealt into this many pieces of work.
PARTS = 2


class NodeTrain(NamedTuple):
    """Its modes come in a multiple of two vectors, and its nodes and cells in whole blocks."""

    facing: jax.Array  # (tile, axis, field, the other axis's mode, own mode)
    at_nodes: jax.Array  # (tile, axis, mode, node)
    on_cells: jax.Array
    halo: jax.Array  # at the nodes


def _copy(code: Code, target: Array, source: Array, count: int, scale: Array | None = None) -> None:
    with code.loop(0, count, LANES) as cell:
        value = source[cell].load()
        target[cell].store(code.ir.fmul(value, scale[cell].load()) if scale else value)


class Expansion:
    """Fills the two windows with one train's fields, on one axis of one tile."""

    def __init__(
        self,
        code: Code,
        shapes: NodeTrain,
        arrays: Sequence[Array],
        tile: Int,
        axis: Int,
        memory: Array,
    ) -> None:
        facing, at_nodes, on_cells, strips = arrays
        self.code, self.axis, self.strips = code, axis, strips[tile]
        self.facing, self.at_nodes = facing[tile, axis], at_nodes[tile, axis]
        self.on_cells, self.across = on_cells[tile, axis], on_cells[tile, 1 - axis]
        (self.halo, self.fields), (room, self.nodes) = (
            shapes.halo.shape[2:4],
            shapes.at_nodes.shape[2:],
        )
        self.amounts = memory.shaped((2 * self.halo + 1, self.fields, room))
        self.rank = rows_in_use(self.at_nodes, room, self.nodes)

    def _products(self, rows: list[Array], basis: Array, outs: list[Array], vectors: int) -> None:
        height = piece_length(len(rows), MOST_ROWS, 1)
        for top in range(0, len(rows), height):
            some = slice(top, top + height)
            expand_rows(self.code, rows[some], basis, self.rank, outs[some], vectors)

    def expand(self, place: Int, cells: Sequence[Int], window: Array, line: Array) -> None:
        code, halo, lines = self.code, self.halo, range(2 * self.halo + 1)
        around = [code.minimum(code.maximum(place + k - halo, 0), cells[1] - 1) for k in lines]
        with code.loop(0, self.fields) as field, code.loop(0, self.rank, 2 * LANES) as mode:
            rows = [self.across.section(1, one) for one in around]
            outs = [self.amounts[k, field, mode] for k in lines]
            self._products(rows, self.facing[field] + mode, outs, 2)
        with code.loop(0, self.nodes, BLOCK * LANES) as node, code.loop(0, self.fields) as field:
            rows, outs = (
                [self.amounts[k, field] for k in lines],
                [window[k, field, node] for k in lines],
            )
            self._products(rows, self.at_nodes + node, outs, BLOCK)
        with code.loop(0, cells[0], BLOCK * LANES) as cell:
            fields = range(self.fields)
            rows, outs = [self.amounts[halo, f] for f in fields], [line[f, cell] for f in fields]
            self._products(rows, self.on_cells + cell, outs, BLOCK)

    def add_halo(
        self, node: Int, place: Int, cells: Sequence[Int], window: Array, line: Array
    ) -> None:
        code, halo, axis = self.code, self.halo, self.axis
        with code.loop(0, self.fields) as field, code.loop(0, halo) as depth:
            for end, cell in enumerate([-1 - depth, cells[0] + depth]):
                line[field, cell].set(self.strips[2 * axis + end, depth, field, node].get())
            for end, k in enumerate([halo - place - 1 - depth, halo - place + cells[1] + depth]):
                with code.when(code.ir.and_(k >= 0, k <= 2 * halo)):
                    strip = self.strips[2 * (1 - axis) + end, depth, field]
                    _copy(code, window[k, field], strip, self.nodes)


@jax.named_scope("fluxes")
def advance_on_nodes(
    stencil: Stencil,
    trains: Sequence[NodeTrain],
    subtile: Subtile,
    picks: jax.Array,
    roots: jax.Array,
    start: jax.Array,
    scalars: jax.Array,
    mends: jax.Array | None,
    threads: int,
) -> jax.Array:
    """The fibres after the stage, shaped and scaled like `start`."""
    tiles, _, variables, fibres, count = start.shape
    halo, lines, work = stencil.halo, 2 * stencil.halo + 1, (tiles, 2, PARTS)
    layouts = Scratch(stencil, count), Scratch(stencil, subtile.cells.shape[-1])
    sizes = [layouts[0].size, layouts[1].size, (variables + 2) * count]
    sizes += [lines * train.facing.shape[2] * train.facing.shape[3] for train in trains]
    tables = subtile.places, subtile.metric, subtile.node_metric, subtile.next_metric

    def write(code: Code, item: Int, memory: Array, *arrays: Array) -> None:
        places, metric, node_metric, next_metric, picks, roots, start, scalars, *sources, out = (
            arrays
        )
        (tile, axis, part), zero = item.unravel(work), code.integer(0)
        rooms = [memory + sum(sizes[:number]) for number in range(len(sizes))]
        cells = [places[tile, one, count - 1].get_int() + 1 for one in (axis, 1 - axis)]
        sides = None if mends is None else side_pairs(sources[-1][tile], 1 - axis)
        across = metric[tile, 1 - axis]
        on_nodes = Piece(
            zero, code.integer(count), cells[1], across, node_metric[tile, axis], sides
        )
        on_cells = Piece(zero, cells[0], cells[0], across, metric[tile, axis], sides)
        narrow, wide = (
            LineLoops(code, *one, scalars)
            for one in zip(layouts, rooms, [on_nodes, on_cells], strict=False)
        )
        own = rooms[2].shaped((variables + 2, count))
        scale, inverse = own[variables], own[variables + 1]
        expansions = [
            Expansion(code, train, sources[4 * number :][:4], tile, axis, rooms[3 + number])
            for number, train in enumerate(trains)
        ]
        with code.loop(part, fibres, PARTS) as fibre:
            node = picks[tile, 1 - axis, fibre].get_int()
            old, new = (array[tile, axis].section(1, fibre) for array in (start, out))
            with (
                code.when(node >= count),
                code.loop(0, variables) as variable,
                code.loop(0, count, LANES) as cell,
            ):
                new[variable, cell].store(VECTOR(None))
            with code.when(node < count):
                place, first = places[tile, 1 - axis, node].get_int(), 0
                for train in expansions:
                    windows = (
                        narrow.window + first * layouts[0].stride,
                        wide.window[0] + first * layouts[1].stride,
                    )
                    train.expand(place, cells, *windows)
                    train.add_halo(node, place, cells, *windows)
                    first += train.fields
                with code.loop(0, lines) as line:
                    narrow.prepare(narrow.window[line], place + line - halo, finished=False)
                with code.loop(0, 2) as side:
                    around = [narrow.window[side + line] for line in range(lines - 1)]
                    narrow.flux_between(around, place + side, narrow.edges[side])
                wide.prepare(wide.window[0], place, finished=True)
                wide.flux_within(wide.window[0], place, node)
                before, after = narrow.edges[2], wide.edges[0]
                with code.loop(0, count) as one:
                    edge = places[tile, axis, one].get_int()
                    for row in range(wide.outputs):
                        before[row, one].set(wide.edges[2, row, edge].get())
                        after[row, one].set(wide.edges[2, row, edge + 1].get())
                with code.loop(0, count, LANES) as cell:
                    both = code.ir.fmul(
                        roots[tile, axis, cell].load(), roots[tile, 1 - axis, node].splat()
                    )
                    scale[cell].store(both)
                    inverse[cell].store(code.ir.fdiv(VECTOR([1.0] * LANES), both))
                with code.loop(0, variables) as variable:
                    _copy(code, own[variable], old[variable], count, inverse)
                edges = narrow.edges[0], narrow.edges[1], before, after
                narrow.update(narrow.window[halo], place, edges, next_metric[tile, axis], own, own)
                with code.loop(0, variables) as variable:
                    _copy(code, new[variable], own[variable], count, scale)

    (result,) = launch(
        write,
        jax.tree.leaves([tables, picks, roots, start, scalars, trains, mends]),
        [jax.ShapeDtypeStruct(start.shape, start.dtype)],
        key=stencil,
        items=tiles * 2 * PARTS,
        threads=threads,
        scratch=sum(sizes),
    )
    return result
