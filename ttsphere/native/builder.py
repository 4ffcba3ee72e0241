"""Loops, integers and vectors, written in Python and emitted as LLVM IR.

Vectors are explicit, so no kernel depends on a compiler's choosing to vectorise it.
"""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from llvmlite import binding, ir

from ttsphere.errors import InputError


def instruction_set(host: Mapping[str, bool], forced: str) -> tuple[int, str]:
    """The lanes of a vector, and the processor's features that the kernels may use."""
    if forced not in ("", "4", "8"):
        raise InputError(f"TTSPHERE_LANES is {forced!r}; set it to 4 or 8, or unset it")
    lanes = int(forced or (8 if host.get("avx512f") else 4))
    # Four lanes run as on a processor without AVX-512, so that forcing them tests that code.
    barred = ("avx512", "avx10") if lanes == 4 else ()
    used = {name: has and not any(word in name for word in barred) for name, has in host.items()}
    return lanes, ",".join("-+"[has] + name for name, has in sorted(used.items()))


def _host_features() -> Mapping[str, bool]:
    try:
        return dict(binding.get_host_cpu_features())
    except RuntimeError:  # LLVM cannot tell on every system, and then assumes the least
        return {}


F64, F32 = ir.DoubleType(), ir.FloatType()
I1, I8, I32, I64 = map(ir.IntType, [1, 8, 32, 64])
POINTER, VOID = ir.PointerType(), ir.VoidType()
LANES, FEATURES = instruction_set(_host_features(), os.environ.get("TTSPHERE_LANES", ""))
USES_AVX512 = "+avx512f" in FEATURES.split(",")
VECTOR, MASK = ir.VectorType(F64, LANES), ir.VectorType(I1, LANES)
# Of a vector of float32. Tables are padded to this many, and it is what AVX2 holds.
MOST_LANES = 8

Raw = Any  # an llvmlite value


def round_up(size: int, multiple: int = LANES) -> int:
    return -(-size // multiple) * multiple


def _integer_operator(name: str, swapped: bool = False) -> Any:
    def apply(self: Int, other: Int | int) -> Int:
        pair = self.raw, self.code.integer(other).raw
        return Int(self.code, getattr(self.code.ir, name)(*(pair[::-1] if swapped else pair)))

    return apply


def _comparison(symbol: str) -> Any:
    def compare(self: Int, other: Int | int) -> Raw:
        return self.code.ir.icmp_signed(symbol, self.raw, self.code.integer(other).raw)

    return compare


class Int:
    """An integer known only when the kernel runs. Divide only non-negative ones."""

    def __init__(self, code: Code, raw: Raw) -> None:
        self.code, self.raw = code, raw

    __add__ = __radd__ = _integer_operator("add")
    __mul__ = __rmul__ = _integer_operator("mul")
    __sub__, __rsub__ = _integer_operator("sub"), _integer_operator("sub", swapped=True)
    __floordiv__, __mod__ = _integer_operator("udiv"), _integer_operator("urem")
    __lt__, __le__, __gt__, __ge__ = map(_comparison, ["<", "<=", ">", ">="])
    equals = _comparison("==")

    def unravel(self, shape: Sequence[int]) -> list[Int]:
        """The first axis may be of any length."""
        index, rest = [], self
        for size in reversed(shape[1:]):
            index.append(rest % size)
            rest = rest // size
        return [rest, *index[::-1]]


class Array:
    """A place in memory. Indexing and adding give other places; nothing is read until asked."""

    def __init__(self, code: Code, raw: Raw, strides: Sequence[int] = (1,), item: Raw = None):
        self.code, self.raw, self.strides, self.item = code, raw, tuple(strides), item or code.real

    def shaped(self, shape: Sequence[int]) -> Array:
        strides = [1]
        for size in reversed(shape[1:]):
            strides.insert(0, size * strides[0])
        return Array(self.code, self.raw, strides, self.item)

    def __add__(self, items: Int | int) -> Array:
        moved = self.code.ir.gep(self.raw, [self.code.integer(items).raw], source_etype=self.item)
        return Array(self.code, moved, self.strides, self.item)

    def __getitem__(self, index: Int | int | tuple[Int | int, ...]) -> Array:
        indices = index if isinstance(index, tuple) else (index,)
        moved = self + sum(i * stride for i, stride in zip(indices, self.strides, strict=False))
        return Array(self.code, moved.raw, self.strides[len(indices) :] or (1,), self.item)

    def section(self, axis: int, index: Int | int) -> Array:
        """The array that is left when one axis is fixed."""
        strides = self.strides[:axis] + self.strides[axis + 1 :]
        return Array(self.code, (self + index * self.strides[axis]).raw, strides, self.item)

    def get(self) -> Raw:
        return self.code.ir.load(self.raw, typ=self.item)

    def get_int(self) -> Int:
        value = self.get()
        return Int(self.code, value if self.item is I64 else self.code.ir.sext(value, I64))

    def set(self, value: Raw) -> None:
        self.code.ir.store(value, self.raw)

    def splat(self) -> Raw:
        """This one number in every lane."""
        return self.code.splat(self.get())

    def load(self, available: Int | None = None) -> Raw:
        """The vector that starts here. Lanes past `available` are zero, and are not read."""
        code, builder = self.code, self.code.ir
        if available is None:
            return builder.load(self.raw, typ=code.vector, align=4)
        with builder.if_else(available >= code.lanes, likely=True) as (whole, part):
            with whole:
                full = self.load(), builder.block
            with part:
                arguments = self.raw, I32(4), code.lanes_below(available), code.vector(None)
                tail = code.call(f"llvm.masked.load.{code.suffix}.p0", code.vector, *arguments)
                partial = tail, builder.block
        merged = builder.phi(code.vector)
        merged.add_incoming(*full)
        merged.add_incoming(*partial)
        return merged

    def store(self, vector: Raw, available: Int | None = None) -> None:
        builder = self.code.ir
        if available is None:
            builder.store(vector, self.raw, align=4)
            return
        with builder.if_else(available >= self.code.lanes, likely=True) as (whole, part):
            with whole:
                self.store(vector)
            with part:
                arguments = vector, self.raw, I32(4), self.code.lanes_below(available)
                self.code.call(f"llvm.masked.store.{self.code.suffix}.p0", VOID, *arguments)

    def prefetch(self, write: bool = False) -> None:
        """Start fetching this cache line into the second-level cache. Any address is safe."""
        self.code.call("llvm.prefetch.p0", VOID, self.raw, I32(int(write)), I32(2), I32(1))


class Code:
    """The body of one function, which computes in float64 or in float32."""

    def __init__(self, function: ir.Function, real: Raw = F64) -> None:
        self.real, self.lanes = real, LANES if real is F64 else MOST_LANES
        self.vector, self.mask = ir.VectorType(real, self.lanes), ir.VectorType(I1, self.lanes)
        self.suffix = f"v{self.lanes}{real.intrinsic_name}"  # in the names of LLVM's intrinsics
        # Stack slots go in a block of their own, from which LLVM promotes them to registers.
        self._slots = ir.IRBuilder(function.append_basic_block())
        self.ir = ir.IRBuilder(function.append_basic_block())
        self._slots.position_before(self._slots.branch(self.ir.block))

    def integer(self, value: Any) -> Int:
        return value if isinstance(value, Int) else Int(self, I64(int(value)))

    def slot(self, value: Raw) -> Array:
        """A variable that starts at `value`."""
        raw = self._slots.alloca(value.type)
        raw.type = POINTER
        place = Array(self, raw, item=value.type)
        place.set(value)
        return place

    @contextmanager
    def loop(self, start: Any, stop: Any, step: Any = 1) -> Iterator[Int]:
        counter = self.slot(self.integer(start).raw)
        test, body, after = (self.ir.append_basic_block() for _ in range(3))
        self.ir.branch(test)
        self.ir.position_at_end(test)
        index = Int(self, counter.get())
        self.ir.cbranch(index < stop, body, after)
        self.ir.position_at_end(body)
        yield index
        counter.set((index + step).raw)
        self.ir.branch(test)
        self.ir.position_at_end(after)

    def when(self, condition: Raw) -> Any:
        return self.ir.if_then(condition)

    def choose(self, condition: Raw, yes: Array, no: Array) -> Array:
        return Array(self, self.ir.select(condition, yes.raw, no.raw), yes.strides, yes.item)

    def minimum(self, a: Any, b: Any) -> Int:
        pair = self.integer(a).raw, self.integer(b).raw
        return Int(self, self.call("llvm.smin.i64", I64, *pair))

    def maximum(self, a: Any, b: Any) -> Int:
        pair = self.integer(a).raw, self.integer(b).raw
        return Int(self, self.call("llvm.smax.i64", I64, *pair))

    def splat(self, scalar: Raw) -> Raw:
        empty = ir.VectorType(scalar.type, self.lanes)(None)
        first = self.ir.insert_element(empty, scalar, I32(0))
        return self.ir.shuffle_vector(first, empty, ir.VectorType(I32, self.lanes)(None))

    def lanes_below(self, count: Int) -> Raw:
        lanes = ir.VectorType(I64, self.lanes)([I64(lane) for lane in range(self.lanes)])
        return self.ir.icmp_signed("<", lanes, self.splat(count.raw))

    def multiply_add(self, a: Raw, b: Raw, c: Raw) -> Raw:
        return self.call(f"llvm.fmuladd.{self.suffix}", self.vector, a, b, c)

    def is_null(self, pointer: Raw) -> Raw:
        return self.ir.icmp_unsigned("==", pointer, POINTER(None))

    def call(self, name: str, result: Raw, *arguments: Raw) -> Raw:
        """Call an LLVM intrinsic, or a C function of this process."""
        module = self.ir.module
        if name not in module.globals:
            ir.Function(module, ir.FunctionType(result, [a.type for a in arguments]), name)
        return self.ir.call(module.globals[name], arguments)
