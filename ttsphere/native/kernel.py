"""Compiles a kernel for this processor, and calls it from a JAX program."""

import ctypes
import hashlib
import math
import os
import sys
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cache
from typing import Any

import jax
import numpy as np
import psutil
from llvmlite import binding, ir

from ttsphere.native import objects, xla
from ttsphere.native.builder import F32, F64, I32, I64, POINTER, VOID, Array, Code, Int

_ITEM_TYPES = {"float64": F64, "float32": F32, "int64": I64, "int32": I32}
# XLA keeps raw pointers into these for the life of the process.
_engines: dict[str, Any] = {}
_targets: dict[Hashable, str] = {}


def cores() -> int:
    """How many cores this process may use."""
    process = psutil.Process()
    return len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else psutil.cpu_count()


def launch(
    write: Callable[..., int | None],
    inputs: Sequence[jax.Array],
    outputs: Sequence[jax.ShapeDtypeStruct],
    *,
    key: Hashable,
    items: int,
    threads: int,
    scratch: int = 0,
    overwrite: Mapping[int, int] | None = None,
    by_tile: bool = False,
) -> Sequence[jax.Array]:
    """Run a kernel on each of `items` independent pieces of work, and return its outputs.

    `write(code, item, scratch, *inputs, *outputs)` emits the kernel; each thread has `scratch`
    numbers of its own, or as many as `write` returns. `key` must hold all that the kernel depends
    on besides shapes. `overwrite` maps inputs to the outputs that take their memory. The kernel
    computes in float32 if its buffers are of that type.

    With `by_tile`, every output's first axis is the tile, and `items` are those of one tile. The
    kernel is then written once for any number of tiles, so it must depend on no first axis.
    """
    both: list[Any] = [*inputs, *outputs]
    buffers = tuple(
        ((1, *array.shape[1:]) if by_tile else array.shape, np.dtype(array.dtype)) for array in both
    )
    identity = (write.__qualname__, key, buffers, items, threads, scratch, by_tile)
    if identity not in _targets:
        body = _new_body()
        reals = {dtype.name for _, dtype in buffers if dtype.kind == "f"}
        assert len(reals) <= 1, "a kernel has one precision"
        code, (item, table, memory) = Code(body, F32 if "float32" in reals else F64), body.args
        addresses = Array(code, table, item=POINTER)
        arrays = [
            Array(code, addresses[position].get(), item=_ITEM_TYPES[dtype.name]).shaped(shape)
            for position, (shape, dtype) in enumerate(buffers)
        ]
        scratch = write(code, Int(code, item), Array(code, memory), *arrays) or scratch
        code.ir.ret_void()
        sizes = [math.prod(shape) * dtype.itemsize for shape, dtype in buffers[len(inputs) :]]
        xla.add_handler(body, len(inputs), sizes, items, scratch, threads, by_tile)
        _targets[identity] = _register(str(body.module))
    call = jax.ffi.ffi_call(_targets[identity], outputs, input_output_aliases=dict(overwrite or {}))
    return call(*inputs)


@cache
def unavailable() -> str | None:
    """Why no kernel can run in this process, or None if they can. It starts JAX's backends."""
    if os.name != "posix" or sys.maxsize < 2**32:
        return "the CPU kernels need a 64-bit POSIX system"
    try:
        if mismatch := xla.mismatch():
            return mismatch
        binding.check_jit_execution()
        # XLA may refuse a handler's version. Registered before the backend had started, such a
        # handler would keep it from starting at all.
        jax.devices("cpu")
        body = _new_body()
        Code(body).ir.ret_void()
        xla.add_handler(body, inputs=0, output_bytes=[], items=1, scratch=0, threads=2)
        _register(str(body.module))
    except (OSError, RuntimeError) as error:
        return f"the CPU kernels cannot load: {' '.join(str(error).split())}"
    return None


def _new_body() -> ir.Function:
    body = ir.Function(ir.Module(), ir.FunctionType(VOID, [I64, POINTER, POINTER]), "body")
    body.attributes.add("noinline")
    return body


def _register(source: str) -> str:
    """Compile the module. Its name comes from its text, so cached XLA programs find it again.

    The text holds the width of the vectors, so a cached program never calls a kernel of another.
    """
    name = "ttsphere_" + hashlib.sha256(source.encode()).hexdigest()[:24]
    if name not in _engines:
        engine = objects.load(source)
        handler = ctypes.CFUNCTYPE(None)(engine.get_function_address(xla.HANDLER))
        jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(handler), platform="cpu")
        _engines[name] = engine
    return name
