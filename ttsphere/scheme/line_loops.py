"""A stage on one piece of a line, as CPU loops: the tuned twin of `patch`.

The solvers' kernels fill a window of lines in scratch memory, by copying or from the cores. These
loops then run the stencil over it while it is in cache.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from ttsphere.equations.base import Side
from ttsphere.native.builder import LANES, Array, Code, Int, Raw, round_up
from ttsphere.native.tracing import pointwise
from ttsphere.scheme.metric import ENTRIES, Axis, unpack
from ttsphere.scheme.stencil import Stencil

# Room before a scratch line for its halo. A whole cache line, so that the cells stay aligned.
MARGIN = 8


def piece_length(size: int, longest: int, multiple: int) -> int:
    """Cut `size` cells into nearly equal pieces of about `longest`, each a whole `multiple`."""
    return round_up(-(-size // -(-size // longest)), multiple)


@dataclass(frozen=True)
class Scratch:
    """The layout of a thread's memory: a window of lines, then three lines of edge values."""

    stencil: Stencil
    piece: int
    scalars: int

    @property
    def stride(self) -> int:
        # An odd number of cache lines, so that neighbouring rows fall in different cache sets.
        return 8 * ((round_up(self.piece, 8) + 3 * MARGIN) // 8 | 1)

    @property
    def window_shape(self) -> tuple[int, int, int]:
        return 2 * self.stencil.halo + 1, self.stencil.fields, self.stride

    @property
    def edges_shape(self) -> tuple[int, int, int]:
        return 3, self.stencil.edge_outputs(self.scalars), self.stride

    @property
    def size(self) -> int:
        return sum(a * b * c for a, b, c in (self.window_shape, self.edges_shape))


class LineLoops:
    """Loops over `count` cells. `along` is the metric table from the first of those cells on."""

    def __init__(
        self,
        code: Code,
        layout: Scratch,
        memory: Array,
        count: Int,
        across: Array,
        along: Array,
        scalars: Array,
    ) -> None:
        self.code, self.stencil, self.count = code, layout.stencil, count
        self.across, self.along = across, along
        self.scalars = [scalars[i].splat() for i in range(layout.scalars)]
        lines, fields, stride = layout.window_shape
        self.window = memory.shaped(layout.window_shape) + MARGIN
        edges_shape = layout.edges_shape
        self.edges = (memory + lines * fields * stride).shaped(edges_shape)
        self.outputs = edges_shape[1]

    def _line_metric(self, line: Int) -> Axis:
        return unpack([self.across[entry, line].splat() for entry in range(ENTRIES)])

    def _cell_metric(self, cell: Int) -> Axis:
        return unpack([self.along[entry, cell].load() for entry in range(ENTRIES)])

    def _fields(self, line: Array, cell: Int) -> list[Raw]:
        return [line[field, cell].load() for field in range(self.stencil.fields)]

    def _store_flux(self, out: Array, cell: Int, window: list, across: Axis, along: Axis) -> None:
        values = pointwise(self.code, self.stencil.at_edge, window, across, along, self.scalars)
        for index, value in enumerate(values):
            out[index, cell].store(value)

    def flux_between(
        self, lines: Sequence[Array], edge: Int, out: Array, upcoming: Sequence[Array] = ()
    ) -> None:
        """Through edge number `edge`, in the middle of `lines`. Fetches `upcoming` meanwhile."""
        metric = self._line_metric(edge)
        with self.code.loop(0, self.count, LANES) as cell:
            for stream in upcoming:
                stream[cell].prefetch()
            window = [self._fields(line, cell) for line in lines]
            self._store_flux(out, cell, window, metric, self._cell_metric(cell))

    def finish(
        self,
        line: Array,
        index: Int,
        low: Array,
        high: Array,
        start: Array,
        out: Array,
        upcoming: Sequence[Array] = (),
    ) -> None:
        """Write line number `index` after the stage, given the fluxes on its two sides."""
        code, halo, within = self.code, self.stencil.halo, self.edges[2]
        variables = range(self.stencil.equation.variables)
        metric = self._line_metric(index)
        with code.loop(0, self.count + 1, LANES) as cell:
            for variable in variables:
                start[variable, cell].prefetch()
                out[variable, cell].prefetch()
            window = [self._fields(line, cell + shift) for shift in range(-halo, halo)]
            self._store_flux(within, cell, window, self._cell_metric(cell), metric)

        next_normal = self._line_metric(index + 1).normal
        with code.loop(0, self.count, LANES) as cell:
            for stream in upcoming:
                stream[cell].prefetch()

            def read(edges: Array, shift: int = 0) -> list[Raw]:
                return [edges[i, cell + shift].load() for i in range(self.outputs)]

            left = self.count - cell
            first = [start[variable, cell].load(left) for variable in variables]
            here, ahead = self._cell_metric(cell), self._cell_metric(cell + 1)
            sides = (
                Side(read(low), read(high), metric.normal, next_normal),
                Side(read(within), read(within, 1), here.normal, ahead.normal),
            )
            arguments = self._fields(line, cell), first, (metric, here), sides, self.scalars
            for variable, value in enumerate(pointwise(code, self.stencil.at_cell, *arguments)):
                out[variable, cell].store(value, left)
