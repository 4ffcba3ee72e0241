"""Runs a program of `planes` as CPU loops, on pieces of the tiles that stay in cache."""

import math
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import jax

from ttsphere.native.builder import MOST_LANES, Array, Code, Int, round_up
from ttsphere.native.kernel import launch
from ttsphere.native.planes import CELLS, HALO, OUTFLOW_EDGES, Extent, spread_over
from ttsphere.native.tracing import pointwise

# The largest piece, in rows and columns.
TALLEST, WIDEST = 24, 64
# Room for the halo on either side of a row.
MARGIN = MOST_LANES // 2


@dataclass(frozen=True)
class _Plane:
    """Cell (row, column) of the piece is at `base + row * strides[0] + column * strides[1] +
    offset`.
    """

    base: Array
    strides: tuple[int, int]
    offset: int = 0
    is_tight: bool = False  # it has no room after a row's last cell

    def shifted(self, axis: int, cells: int) -> "_Plane":
        return replace(self, offset=self.offset + cells * self.strides[axis])

    def at(self, row: Int | int, column: Int | int) -> Array:
        # In this order, planes of one base share their address but for a constant.
        return self.base + row * self.strides[0] + column * self.strides[1] + self.offset


class _Tail(Array):
    """A place whose vector may run past the end of its row."""

    available: Int

    def load(self, available: Int | None = None) -> Any:
        return Array(self.code, self.raw).load(self.available)

    def store(self, vector: Any, available: Int | None = None) -> None:
        Array(self.code, self.raw).store(vector, self.available)


@dataclass(frozen=True, eq=False)
class _Stack:
    piece: "_Piece"
    array: Array

    def __getitem__(self, index: Any) -> "_Stack":
        return replace(self, array=self.array[index])

    @property
    def plane(self) -> _Plane:
        strides = self.array.strides[0], self.array.strides[1]
        return _Plane(self.array[self.piece.first], strides, is_tight=True)

    @property
    def number(self) -> _Plane:
        return _Plane(self.array, (0, 0))

    def along(self, axis: int, first: int = 0) -> _Plane:
        return _Plane(self.array + self.piece.first[axis], (1 - axis, axis), first)


class _Piece:
    def __init__(
        self,
        code: Code,
        memory: Array,
        shape: Sequence[int],
        largest: Sequence[int],
        place: list[Int],
    ) -> None:
        self.code, self.memory, self.shape, self.used = code, memory, shape, 0
        self.first = place[0] * largest[0], place[1] * largest[1]
        self.count = [
            code.minimum(most, size - first) if size % most else code.integer(min(most, size))
            for most, size, first in zip(largest, shape, self.first, strict=True)
        ]
        self.stride = largest[1] + 2 * MARGIN
        # An odd number of cache lines, so that the planes fall in different cache sets.
        self.room = 16 * (round_up((largest[0] + 2 * HALO + 1) * self.stride, 16) // 16 | 1)

    def _new(self) -> _Plane:
        self.used += self.room
        origin = self.used - self.room + HALO * self.stride + MOST_LANES
        return _Plane(self.memory, (self.stride, 1), origin)

    def _vector(self, plane: _Plane, row: Int | int, column: Int, more: int = 0) -> Array:
        place = plane.at(row, column)
        if not (plane.is_tight and (more or self.shape[1] % self.code.lanes)):
            return place
        tail = _Tail(self.code, place.raw)
        tail.available = self.count[1] + more - column
        return tail

    def _columns(self, beyond: tuple[int, int] = (0, 0)) -> Any:
        return self.code.loop(
            -MARGIN if beyond[0] else 0, self.count[1] + beyond[1], self.code.lanes
        )

    def map(
        self,
        function: Callable,
        *arguments: Any,
        over: Extent = CELLS,
        into: Any = None,
        upcoming: Any = (),
    ) -> Any:
        code, (planes, structure) = self.code, jax.tree.flatten(arguments)
        numbers = [None if any(one.strides) else one.at(0, 0).splat() for one in planes]
        with code.loop(-over.rows[0], self.count[0] + over.rows[1]) as row:
            in_row = [
                None if one.strides[1] else number or one.at(row, 0).splat()
                for one, number in zip(planes, numbers, strict=True)
            ]
            with self._columns(over.columns) as column:
                for one in jax.tree.leaves(upcoming):
                    one.at(row, column).prefetch()
                values = [
                    known or self._vector(one, row, column)
                    for one, known in zip(planes, in_row, strict=True)
                ]
                results = pointwise(code, function, *jax.tree.unflatten(structure, values))
                targets = [one or self._new() for one in spread_over(into, results)]
                for target, result in zip(targets, jax.tree.leaves(results), strict=True):
                    self._vector(target, row, column, over.columns[1]).store(result)
        return jax.tree.unflatten(jax.tree.structure(results), targets)

    def padded(self, cells: _Stack, halo: _Stack) -> _Plane:
        code, plane, (top, left), (rows, columns) = self.code, self._new(), self.first, self.shape
        own, beyond = cells.array, halo.array
        with code.loop(top - HALO, top + self.count[0] + HALO) as row:
            line = code.choose(row < 0, beyond[0, -1 - row], own[row])
            line = code.choose(row >= rows, beyond[1, row - rows], line)
            source = _Plane(line + left, (0, 1), is_tight=True)
            with self._columns() as column:
                plane.at(row - top, column).store(self._vector(source, 0, column).load())
        with code.loop(top, top + self.count[0]) as row:
            for depth in range(HALO):
                for cell in (code.integer(-1 - depth), self.count[1] + depth):
                    column = left + cell
                    place = code.choose(column < 0, beyond[2, -1 - column, row], own[row, column])
                    place = code.choose(column >= columns, beyond[3, column - columns, row], place)
                    plane.at(row - top, cell).set(place.get())
        return plane

    def loop(self, count: int, body: Callable[[Any], None], changing: Any = ()) -> None:
        with self.code.loop(0, count) as done:
            body(count - 1 - done)

    def within(self, level: Int, count: int) -> Int:
        return self.code.minimum(self.code.maximum(level, 0), count - 1)

    @contextmanager
    def _on_side(self, side: int) -> Iterator[Callable]:
        """Loops along a side of the tile, if the piece touches it: by vectors along a row, and
        otherwise by cells. It gives a function from a plane and a line to the place there, and
        from a stack (along) to its place.
        """
        code, axis, is_high = self.code, side // 2, side % 2
        end = self.first[axis] + self.count[axis] if is_high else self.first[axis]
        steps = code.loop(0, self.count[0]) if axis else self._columns()
        with code.when(end.equals(self.shape[axis] * is_high)), steps as cell:

            def place(source: _Plane | _Stack, line: int = 0) -> Any:
                if isinstance(source, _Stack):
                    start = source.array + self.first[1 - axis]
                    if axis:
                        return _Cell(code, (start + cell).raw)
                    return self._vector(_Plane(start, (0, 1), is_tight=True), 0, cell)
                across = self.count[axis] - 1 - line if is_high else line
                if axis:
                    return _Cell(code, source.at(cell, across).raw)
                return self._vector(source, across, cell)

            yield place

    def save_strips(self, plane: _Plane, out: _Stack) -> None:
        for side in range(4):
            with self._on_side(side) as place:
                for line in range(HALO):
                    place(out[side, line]).store(place(plane, line).load())

    def save_outflow(self, fluxes: tuple[_Plane, _Plane], shares: _Stack, out: _Stack) -> None:
        builder = self.code.ir
        for side in range(4):
            weights = [shares.array[side, edge] for edge in range(OUTFLOW_EDGES)]
            weights = [one.get() if side // 2 else one.splat() for one in weights]
            # From a high side, the last edge is line -1.
            lines = range(OUTFLOW_EDGES - 2, -2, -1) if side % 2 else range(OUTFLOW_EDGES)
            with self._on_side(side) as place:
                total, *rest = (
                    builder.fmul(weight, place(fluxes[side // 2], line).load())
                    for weight, line in zip(weights, lines, strict=True)
                )
                for term in rest:
                    total = builder.fadd(total, term)
                place(out[side]).store(total)

    def add_on_sides(self, plane: _Plane, lines: _Stack) -> None:
        for side in range(4):
            with self._on_side(side) as place:
                place(plane).store(
                    self.code.ir.fadd(place(plane).load(), place(lines[side]).load())
                )


class _Cell(Array):
    """A place that is read and written one number at a time."""

    def load(self, available: Int | None = None) -> Any:
        return self.get()

    def store(self, vector: Any, available: Int | None = None) -> None:
        self.set(vector)


def _piece_length(size: int, longest: int, multiple: int) -> int:
    """Of nearly equal pieces, the last of which holds the fluxes that are nearest to its side."""
    length = round_up(math.ceil(size / math.ceil(size / longest)), multiple)
    while length < size and 0 < size % length < OUTFLOW_EDGES:
        length += multiple
    return length


def run(
    program: Callable[[Any, list, list], None],
    shape: tuple[int, int],
    inputs: list[jax.Array],
    outputs: list[jax.ShapeDtypeStruct],
    *,
    orders: list[tuple[int, ...]],
    overwrite: Mapping[int, int],
    key: Hashable,
    threads: int,
) -> Sequence[jax.Array]:
    """`orders` has, for each input and then each output, its axes as the program sees them."""
    largest = _piece_length(shape[0], TALLEST, 1), _piece_length(shape[1], WIDEST, MOST_LANES)
    work = (
        outputs[0].shape[0],
        *(-(-size // most) for size, most in zip(shape, largest, strict=True)),
    )

    def write(code: Code, item: Int, memory: Array, *arrays: Array) -> int:
        tile, *place = item.unravel(work)
        piece = _Piece(code, memory, shape, largest, place)
        stacks = [
            _Stack(piece, Array(code, whole[tile].raw, [whole.strides[1 + one] for one in order]))
            for whole, order in zip(arrays, orders, strict=True)
        ]
        program(piece, stacks[: len(inputs)], stacks[len(inputs) :])
        return piece.used + MOST_LANES

    options: dict = {"items": math.prod(work[1:]), "threads": threads, "overwrite": overwrite}
    return launch(write, inputs, outputs, key=(key, shape), by_tile=True, **options)
