"""Batched BLAS and LAPACK on XLA's threads, one matrix to a thread.

XLA's own float64 products reach a fraction of the processor's speed, and its batched
factorisations can deadlock its thread pool.
"""

import ctypes
import math
from dataclasses import dataclass
from functools import cache
from typing import Any

import jax
import numpy as np
from llvmlite import binding, ir

from ttsphere.native.builder import (
    F64,
    I1,
    I8,
    I32,
    I64,
    LANES,
    MASK,
    VECTOR,
    VOID,
    Array,
    Code,
    Int,
    Raw,
)
from ttsphere.native.kernel import launch

# Below this many operations, waking another thread takes longer than the work.
WORTH_SHARING = 500_000


@cache
def _symbol(routine: str) -> str:
    """Make one of SciPy's routines visible to the kernels."""
    from scipy.linalg import cython_blas, cython_lapack

    capsule = {**cython_blas.__pyx_capi__, **cython_lapack.__pyx_capi__}[routine]
    name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)
    pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    signature = name(("PyCapsule_GetName", ctypes.pythonapi))(capsule)
    address = pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, signature)
    binding.add_symbol(f"ttsphere_{routine}", address)
    return f"ttsphere_{routine}"


def fortran(code: Code, routine: str, *arguments: Any) -> None:
    """Call a routine with every argument by reference. It sees our matrices transposed."""

    def reference(value: Any) -> Any:
        if isinstance(value, Int):
            return code.slot(code.ir.trunc(value.raw, I32)).raw
        if isinstance(value, Array):
            return value.raw
        if isinstance(value, Int):
            return code.slot(code.ir.trunc(value.raw, I32)).raw
        if isinstance(value, str):
            return code.slot(ir.IntType(8)(ord(value))).raw
        return code.slot(F64(value) if isinstance(value, float) else I32(value)).raw

    code.call(_symbol(routine), VOID, *map(reference, arguments))


def fails(code: Code, routine: str, *arguments: Any) -> Raw:
    """Call a LAPACK routine without its last argument, and return whether that reports failure."""
    info = code.slot(I32(0))
    fortran(code, routine, *arguments, info)
    return code.ir.icmp_signed("!=", info.get(), I32(0))


def spoil(target: Array, count: Int | int) -> None:
    """Fill a result with NaN, as JAX does when a factorisation fails."""
    with target.code.loop(0, count) as index:
        (target + index).set(F64(math.nan))


def _copy(code: Code, target: Array, source: Array, count: int) -> None:
    code.call("llvm.memcpy.p0.p0.i64", VOID, target.raw, source.raw, I64(8 * count), I1(0))


def rows_in_use(
    matrix: Array, rows: Int | int, length: Int | int, stride: int | None = None
) -> Int:
    """How many rows are left without the zero ones at the end."""
    code, builder = matrix.code, matrix.code.ir
    used = code.slot(I64(0))
    with code.loop(0, rows) as passed, code.when(used.get_int().equals(0)):
        row, found = matrix + (rows - 1 - passed) * (stride or length), code.slot(MASK(None))
        with code.loop(0, length, LANES) as cell:
            vector = (row + cell).load(length - cell)
            found.set(builder.or_(found.get(), builder.fcmp_unordered("!=", vector, VECTOR(None))))
        with code.when(code.call(f"llvm.vector.reduce.or.v{LANES}i1", I1, found.get())):
            used.set((rows - passed).raw)
    return used.get_int()


def _integers(array: Array, count: int) -> list[Int]:
    return [array[position].get_int() for position in range(count)]


@dataclass(frozen=True)
class NativeLinalg:
    """The operations of `tt.linalg.Linalg`, for float64 on the CPU."""

    threads: int
    padded: bool = False  # whether matrices may end in rows of zeros, which then cost little

    def _launch(
        self,
        write: Any,
        sizes: list[int],
        inputs: list[jax.Array],
        shape: tuple,
        cost: int,
        **options: Any,
    ) -> jax.Array:
        """`sizes` is the kernel's last input, so that one compilation serves every size."""
        items = math.prod(shape[:-2])
        threads = self.threads if items * cost > WORTH_SHARING else 1
        output = jax.ShapeDtypeStruct(shape, inputs[0].dtype)
        operands: list[Any] = [*inputs, np.array(sizes, np.int32)]
        return launch(write, operands, [output], items=items, threads=threads, **options)[0]

    def matmul(
        self, a: jax.Array, b: jax.Array, *, transpose_b: bool = False, add: jax.Array | None = None
    ) -> jax.Array:
        def write(code: Code, item: Int, _: Array, left: Array, right: Array, *rest: Array) -> None:
            *_added, given, out = rest
            rows, inner, columns, b_rows, b_columns, b_is_batched = _integers(given, 6)
            left, right = left + item * rows * inner, right + item * b_is_batched * inner * columns
            result = out + item * rows * columns
            sizes = [columns, rows, inner]
            if self.padded:
                sizes[1] = rows_in_use(left, rows, inner)
                sizes[0 if transpose_b else 2] = rows_in_use(right, b_rows, b_columns)
            if self.padded and add is None:
                with code.when(sizes[0] * sizes[1] < rows * columns):
                    size = (8 * rows * columns).raw
                    code.call("llvm.memset.p0.i64", VOID, result.raw, I8(0), size, I1(0))
            operands = right, b_columns, left, inner, float(add is not None), result, columns
            fortran(code, "dgemm", "T" if transpose_b else "N", "N", *sizes, 1.0, *operands)

        rows, inner = a.shape[-2:]
        columns = b.shape[-2 if transpose_b else -1]
        return self._launch(
            write,
            [rows, inner, columns, *b.shape[-2:], b.ndim > 2],
            [a, b] if add is None else [a, b, add],
            (*a.shape[:-1], columns),
            2 * rows * inner * columns,
            key=(transpose_b, self.padded),
            overwrite=None if add is None else {2: 0},
        )

    def orthonormalise(self, vectors: jax.Array) -> jax.Array:
        count, length = vectors.shape[-2:]
        room = 64 * count

        def write(
            code: Code, item: Int, scratch: Array, _: Array, given: Array, out: Array
        ) -> None:
            (length,) = _integers(given, 1)
            matrix = out + item * count * length, length, scratch, scratch + count, room, 0
            used = rows_in_use(matrix[0], count, length) if self.padded else count
            fortran(code, "dgeqrf", length, used, *matrix)
            fortran(code, "dorgqr", length, used, used, *matrix)

        cost = 20 * count * count * length
        options = {"key": self.padded, "scratch": count + room, "overwrite": {0: 0}}
        return self._launch(write, [length], [vectors], vectors.shape, cost, **options)

    def solve_positive(self, matrix: jax.Array, right: jax.Array) -> jax.Array:
        size, columns = right.shape[-2:]

        def write(code: Code, item: Int, scratch: Array, a: Array, *rest: Array) -> None:
            _, given, out = rest
            (columns,) = _integers(given, 1)
            _copy(code, scratch, a + item * (size * size), size * size)
            failed = fails(code, "dpotrf", "L", size, scratch, size)
            sizes, result = (columns, size, 1.0), out + item * size * columns
            for turn in "TN":
                fortran(code, "dtrsm", "R", "L", turn, "N", *sizes, scratch, size, result, columns)
            with code.when(failed):
                spoil(result, size * columns)

        cost = 10 * size * size * columns
        options = {"key": None, "scratch": size * size, "overwrite": {1: 0}}
        return self._launch(write, [columns], [matrix, right], right.shape, cost, **options)
