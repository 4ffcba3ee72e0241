"""Stencils applied to a three-core train, and the sum rounded, as one compiled CPU kernel.

The stencils multiply each outer core's rank, but on smooth data few of the new vectors are
independent. So where `TensorTrain.round` factorises all K of them, at a cost of n K^2, this extends
the old basis by pivoted Gram-Schmidt until only round-off is left, at a cost of n K k for the k
that it keeps. If either basis grew, two small SVDs then set the ranks.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ttsphere.native.builder import F64, LANES, VECTOR, Array, Code, Int, Raw, round_up
from ttsphere.native.kernel import launch
from ttsphere.native.linalg import fails, fortran, spoil

_MARGIN = 8  # round each vector, for the stencils' reach
_ROUND_OFF = 4e-15  # the share of the norm that each side's basis may leave out


class Factors(NamedTuple):
    """A train with its outer cores' vectors as rows. Unused modes are zero."""

    left: jax.Array  # (rank, n)
    middle: jax.Array  # (rank, m, rank)
    right: jax.Array  # (rank, n)


def round_stencil_sum(
    train: Factors,
    stencils: np.ndarray,
    couplings: jax.Array,
    periodic: tuple[bool, bool],
    others: Sequence[Factors],
    allowed: jax.Array,
    max_rank: int,
) -> tuple[Factors, jax.Array]:
    """Rounds the others plus the sum of (S[a] left) couplings[a, b] middle (S[b] right).

    S is the identity and then the centred `stencils`, with zeros beyond ends that are not periodic.
    `train` must have orthonormal rows, as the result has, and the others' rows norms of at most 1.
    Also returns the rank that keeps the error within `allowed`, or 0 if the old bases do. The
    result has the shapes of `train`, so it is cut short if that rank exceeds them, or `max_rank`.
    """
    sizes = np.append(1.0, np.abs(stencils).sum(axis=1))
    couplings = couplings * np.outer(sizes, sizes)[:, :, None, None]
    rank, middle_size, _ = train.middle.shape
    own = (couplings[:, None, :, :, :, None].swapaxes(2, 3) * train.middle[:, None, None]).sum(4)
    blocks = [own.reshape(len(sizes) * rank, middle_size, -1), *(one.middle for one in others)]
    widths = np.cumsum([0, *(block.shape[2] for block in blocks)])
    core = jnp.concatenate(
        [
            jnp.pad(block, ((0, 0), (0, 0), (before, widths[-1] - after)))
            for block, before, after in zip(blocks, widths, widths[1:], strict=False)
        ]
    )
    limits = jnp.stack([allowed, _ROUND_OFF * jnp.linalg.norm(train.middle)])
    vectors = [[one.left for one in (train, *others)], [one.right for one in (train, *others)]]
    unit_stencils = stencils / sizes[1:, None]
    shapes = [[part.shape for part in side] for side in vectors]
    memory = _Memory()
    sides = [_Side(memory, *both, unit_stencils) for both in zip(shapes, periodic, strict=True)]
    small = _Small(memory, *core.shape)

    def write(code: Code, _: Int, scratch: Array, *arrays: Array) -> None:
        whole, limits, *inputs, left, middle, right, needed = arrays
        for axis, side in enumerate(sides):
            side.begin(code, scratch, inputs[axis * len(vectors[0]) :][: len(vectors[0])])
            side.extend(whole, core.shape, 2 * axis, limits[1].get())
        small.project(code, scratch, sides, whole)
        grew = sides[0].count + sides[1].count > 2 * rank
        with code.ir.if_else(grew) as (cut, keep):
            with cut:
                cap = min(rank, max_rank)
                small.truncate(code, sides, limits[0].get(), cap, left, middle, right, needed)
            with keep:
                with code.loop(0, rank * middle_size) as line:
                    fortran(
                        code,
                        "dcopy",
                        rank,
                        small.core + line * small.right,
                        1,
                        middle + line * rank,
                        1,
                    )
                needed.set(code.integer(0).raw)

    *result, needed = launch(
        write,
        [core, limits, *vectors[0], *vectors[1]],
        [jax.ShapeDtypeStruct(a.shape, a.dtype) for a in (*train, np.zeros(1, np.int64))],
        key=(stencils.tobytes(), periodic, max_rank),
        items=1,
        threads=1,
        scratch=memory.size,
        overwrite={2: 0, 2 + len(vectors[0]): 2},  # bases that did not grow stay where they are
    )
    return Factors(*result), needed[0]


class _Memory:
    """Lays arrays out in the kernel's scratch space."""

    def __init__(self) -> None:
        self.size = 0

    def reserve(self, *shape: int) -> Callable[[Array], Array]:
        start, self.size = self.size, self.size + round_up(int(np.prod(shape)), 8)
        return lambda scratch: (scratch + start).shaped(shape)


def _product(
    out: Array,
    a: Array,
    b: Array,
    sizes: tuple,
    turns: str = "NN",
    scale: float = 1.0,
    keep: float = 0.0,
) -> None:
    """out = keep out + scale a b, by rows. `sizes` is (rows, inner, columns); T transposes."""
    rows, inner, columns = sizes
    operands = b, b.strides[0], a, a.strides[0], keep, out, out.strides[0]
    fortran(out.code, "dgemm", turns[1], turns[0], columns, rows, inner, scale, *operands)


def _clear(place: Array, count: int) -> None:
    with place.code.loop(0, count) as index:
        (place + index).set(F64(0))


def _add_to(total: Array, value: Raw) -> None:
    total.set(total.code.ir.fadd(total.get(), value))


class _Side:
    """An outer core's stack of vectors, as `coefficients`^T `basis` + `rest`."""

    def __init__(
        self,
        memory: _Memory,
        shapes: Sequence[tuple[int, ...]],
        periodic: bool,
        stencils: np.ndarray,
    ) -> None:
        self.shapes, self.periodic, self.stencils = shapes, periodic, stencils
        self.rank, self.n = shapes[0]
        self.added = self.rank * len(stencils) + sum(rows for rows, _ in shapes[1:])
        self.stacked = self.rank + self.added
        width = round_up(self.n, 8) + 2 * _MARGIN | 8
        self._places = [
            memory.reserve(*shape)
            for shape in [
                (self.stacked, width),
                (self.added, width),
                (self.stacked, self.stacked),
                (self.stacked, self.stacked),
                (self.added,),
            ]
        ]

    def begin(self, code: Code, scratch: Array, inputs: Sequence[Array]) -> None:
        """Starts the basis as the train's own vectors, and `rest` as all the others."""
        self.code, n, reach = code, self.n, self.stencils.shape[1] // 2
        basis, self.rest, self.coefficients, self.work, self.weights = (
            p(scratch) for p in self._places
        )
        self.basis = basis + _MARGIN
        with code.loop(0, self.rank) as row:
            line = self.basis[row]
            fortran(code, "dcopy", n, inputs[0][row], 1, line, 1)
            for cell in [*range(-reach, 0), *range(n, n + reach)]:
                line[cell].set(line[cell % n].get() if self.periodic else F64(0))
            with code.loop(0, n, LANES) as cell:
                window = [line[cell + shift].load() for shift in range(-reach, reach + 1)]
                for k, weights in enumerate(self.stencils.tolist()):
                    total = VECTOR(None)
                    for weight, values in zip(weights, window, strict=True):
                        total = code.multiply_add(VECTOR([F64(weight)] * LANES), values, total)
                    self.rest[k * self.rank + row, cell].store(total)
        first = self.rank * len(self.stencils)
        for vectors, (rows, _) in zip(inputs[1:], self.shapes[1:], strict=True):
            with code.loop(0, rows) as row:
                fortran(code, "dcopy", n, vectors[row], 1, self.rest[first + row], 1)
            first += rows

    def extend(self, core: Array, shape: tuple[int, ...], axis: int, negligible: Raw) -> None:
        """Moves vectors from `rest` into the basis until what they still add is negligible."""
        code, ir, n, rank = self.code, self.code.ir, self.n, self.rank
        self._weigh(core, shape, axis)
        self._project_on_own()
        self._count, self.dropped = code.slot(code.integer(rank).raw), code.slot(F64(0))
        finished = code.slot(code.integer(0).raw)
        with code.loop(rank, self.stacked + 1) as count, code.when(Int(code, finished.get()) < 1):
            pivot = self._heaviest()
            more = ir.and_(
                ir.fcmp_ordered(">", self.dropped.get(), negligible), count < self.stacked
            )
            finished.set(ir.zext(ir.not_(more), finished.item))
            with code.when(more):
                vector, column = self.rest[pivot], self.coefficients + (rank + pivot)
                for _ in range(2):  # twice is enough to make it orthogonal to round-off
                    _product(self.work, vector.shaped((1, n)), self.basis, (1, n, count), "NT")
                    _product(
                        vector.shaped((1, n)), self.work, self.basis, (1, count, n), "NN", -1.0, 1.0
                    )
                    fortran(code, "daxpy", count, 1.0, self.work, 1, column, self.stacked)
                size = code.slot(ir.fdiv(F64(1), ir.fadd(self._norm(vector), F64(1e-150))))
                new, amounts = self.basis[count], self.coefficients[count, rank]
                fortran(code, "dcopy", n, vector, 1, new, 1)
                fortran(code, "dscal", n, size, new, 1)
                stride = self.rest.strides[0]
                fortran(
                    code,
                    "dgemv",
                    "T",
                    n,
                    self.added,
                    1.0,
                    self.rest,
                    stride,
                    new,
                    1,
                    0.0,
                    amounts,
                    1,
                )
                fortran(code, "dger", n, self.added, -1.0, new, 1, amounts, 1, self.rest, stride)
                self._count.set((count + 1).raw)

    @property
    def count(self) -> Int:
        return Int(self.code, self._count.get())

    def _weigh(self, core: Array, shape: tuple[int, ...], axis: int) -> None:
        """For each vector of `rest`, a bound on the norm of all that multiplies it."""
        code = self.code
        with code.loop(0, self.added) as row:
            total, part = code.slot(F64(0)), core.section(axis, self.rank + row)
            with code.loop(0, shape[1] * shape[2 - axis]) as index:
                entry = (part + index * part.strides[1]).get()
                _add_to(total, code.call("llvm.fabs.f64", F64, entry))
            self.weights[row].set(total.get())

    def _project_on_own(self) -> None:
        code, n, rank = self.code, self.n, self.rank
        _clear(self.coefficients, self.stacked**2)
        amounts, gram, plain = self.coefficients + rank, self.work, self.work + rank
        _product(gram, self.basis, self.basis, (rank, n, rank), "NT")
        _product(plain, self.basis, self.rest, (rank, n, self.added), "NT")
        # Round-off tilts the rows a little at each call. 2 I - gram inverts their Gram matrix.
        _product(amounts, gram, plain, (rank, rank, self.added), "NN", -1.0)
        with code.loop(0, rank) as row:
            fortran(code, "daxpy", self.added, 2.0, plain[row], 1, amounts[row], 1)
            self.coefficients[row, row].set(F64(1))
        _product(self.rest, amounts, self.basis, (self.added, rank, n), "TN", -1.0, 1.0)

    def _norm(self, vector: Array) -> Raw:
        code = self.code
        totals, whole = [code.slot(VECTOR(None)) for _ in range(4)], self.n - self.n % (4 * LANES)

        def add(total: Array, values: Raw) -> None:
            total.set(code.multiply_add(values, values, total.get()))

        with code.loop(0, whole, 4 * LANES) as cell:
            for k, total in enumerate(totals):
                add(total, vector[cell + k * LANES].load())
        with code.loop(whole, self.n, LANES) as cell:
            add(totals[0], vector[cell].load(self.n - cell))
        for total in totals[1:]:
            _add_to(totals[0], total.get())
        squares = code.call(f"llvm.vector.reduce.fadd.v{LANES}f64", F64, F64(0), totals[0].get())
        return code.call("llvm.sqrt.f64", F64, squares)

    def _heaviest(self) -> Int:
        """The vector of `rest` that adds most to the train. `dropped` bounds what all add."""
        code = self.code
        best, most = code.slot(code.integer(0).raw), code.slot(F64(0))
        self.dropped.set(F64(0))
        with code.loop(0, self.added) as row:
            effect = code.ir.fmul(self._norm(self.rest[row]), self.weights[row].get())
            _add_to(self.dropped, effect)
            with code.when(code.ir.fcmp_ordered(">", effect, most.get())):
                most.set(effect)
                best.set(row.raw)
        return Int(code, best.get())


class _Small:
    """The middle core in the two extended bases, and its truncation."""

    def __init__(self, memory: _Memory, left: int, size: int, right: int) -> None:
        self.left, self.size, self.right = left, size, right
        self.room = 64 * size * (left + right)
        shapes = [(left, size * right)] * 3 + [(left, left), (right, right)]
        self._places = [
            memory.reserve(*shape) for shape in [*shapes, (left + right,), (self.room,)]
        ]

    def project(self, code: Code, scratch: Array, sides: Sequence[_Side], whole: Array) -> None:
        self.half, self.core, *self._work = (place(scratch) for place in self._places)
        rows, columns = (side.count for side in sides)
        _product(self.half, sides[0].coefficients, whole, (rows, self.left, self.size * self.right))
        sizes = rows * self.size, self.right, columns
        _product(
            self._by_slices(self.core),
            self._by_slices(self.half),
            sides[1].coefficients,
            sizes,
            "NT",
        )

    def _by_slices(self, matrix: Array) -> Array:
        return matrix.shaped((1, self.right))

    def truncate(
        self, code: Code, sides: Sequence[_Side], allowed: Raw, cap: int, *outputs: Array
    ) -> None:
        ir, size, right, rank = code.ir, self.size, self.right, sides[0].rank
        half, core, by_slices = self.half, self.core, self._by_slices
        copy, turn_left, turn_right, values, room = self._work
        rows, columns = (side.count for side in sides)
        dropped = ir.fadd(sides[0].dropped.get(), sides[1].dropped.get())
        spare = code.call("llvm.maxnum.f64", F64, ir.fsub(allowed, dropped), F64(0))
        budget = code.slot(ir.fmul(spare, spare))

        def needed(count: Int, share: float) -> Int:
            """How many of the singular values to keep. What the others weigh leaves the budget."""
            kept, tail = code.slot(count.raw), code.slot(F64(0))
            limit = ir.fmul(budget.get(), F64(share))
            with code.loop(1, count) as back:
                value = values[count - back].get()
                _add_to(tail, ir.fmul(value, value))
                with code.when(ir.fcmp_ordered("<=", tail.get(), limit)):
                    kept.set((count - back).raw)
                    budget.set(ir.fsub(budget.get(), ir.fmul(value, value)))
            return Int(code, kept.get())

        # LAPACK sees each matrix transposed, and destroys it. The first is packed without gaps.
        with code.loop(0, rows * size) as line:
            fortran(code, "dcopy", columns, by_slices(core)[line], 1, copy + line * columns, 1)
        packed, ends = (size * columns, rows, copy, size * columns, values), (room, self.room)
        failed = fails(code, "dgesvd", "N", "S", *packed, room, 1, turn_left, self.left, *ends)
        wanted_left = needed(code.minimum(rows, size * columns), 0.5)
        kept_left = code.minimum(wanted_left, cap)
        for index in range(size):
            sizes = kept_left, rows, columns
            _product(half + index * right, turn_left, core + index * right, sizes, "TN")
        fortran(code, "dcopy", kept_left * (size * right), half, 1, copy, 1)
        unfolded = columns, kept_left * size, copy, right, values
        failed = ir.or_(
            failed, fails(code, "dgesvd", "S", "N", *unfolded, turn_right, right, room, 1, *ends)
        )
        wanted_right = needed(code.minimum(columns, kept_left * size), 1.0)
        kept_right = code.minimum(wanted_right, cap)

        left_out, middle_out, right_out, needed_out = outputs
        _clear(middle_out, rank * size * rank)
        sizes = kept_left * size, columns, kept_right
        _product(middle_out.shaped((1, rank)), by_slices(half), turn_right, sizes, "NT")
        for side, out, turn, kept, turns in [
            (sides[0], left_out, turn_left, kept_left, "TN"),
            (sides[1], right_out, turn_right, kept_right, "NN"),
        ]:
            _product(out, turn, side.basis, (kept, side.count, side.n), turns)
            with code.loop(kept, rank) as row:
                _clear(out[row], side.n)
        with code.when(failed):
            spoil(middle_out, rank * size * rank)
        needed_out.set(code.maximum(wanted_left, wanted_right).raw)
