"""Compiles a kernel for this processor, and calls it from a JAX program."""

import ctypes
import hashlib
import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cache
from typing import Any

import jax
import numpy as np
import psutil
from llvmlite import binding, ir

from ttsphere.native.builder import F64, I32, I64, POINTER, VOID, Array, Code, Int
from ttsphere.native.xla import HANDLER, add_handler

_ITEM_TYPES = {np.dtype("float64"): F64, np.dtype("int64"): I64, np.dtype("int32"): I32}
# XLA keeps raw pointers into these for the life of the process.
_engines: dict[str, Any] = {}
_targets: dict[Hashable, str] = {}


def cores() -> int:
    """How many cores this process may use."""
    process = psutil.Process()
    return len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else psutil.cpu_count()


def launch(
    write: Callable[..., None],
    inputs: Sequence[jax.Array],
    outputs: Sequence[jax.ShapeDtypeStruct],
    *,
    key: Hashable,
    items: int,
    threads: int,
    scratch: int = 0,
    overwrite: Mapping[int, int] | None = None,
) -> Sequence[jax.Array]:
    """Run a kernel on each of `items` independent pieces of work, and return its outputs.

    `write(code, item, scratch, *inputs, *outputs)` emits the kernel; each thread has `scratch`
    numbers of its own. `key` must hold all that the kernel depends on besides shapes.
    `overwrite` maps inputs to the outputs that take their memory.
    """
    both: list[Any] = [*inputs, *outputs]
    buffers = tuple((array.shape, np.dtype(array.dtype)) for array in both)
    identity = (write.__qualname__, key, buffers, items, threads)
    if identity not in _targets:
        module = ir.Module()
        body = ir.Function(module, ir.FunctionType(VOID, [I64, POINTER, POINTER]), "body")
        body.attributes.add("noinline")
        code, (item, table, memory) = Code(body), body.args
        addresses = Array(code, table, item=POINTER)
        arrays = [
            Array(code, addresses[position].get(), item=_ITEM_TYPES[dtype]).shaped(shape)
            for position, (shape, dtype) in enumerate(buffers)
        ]
        write(code, Int(code, item), Array(code, memory), *arrays)
        code.ir.ret_void()
        sizes = [math.prod(shape) * dtype.itemsize for shape, dtype in buffers[len(inputs) :]]
        add_handler(body, len(inputs), sizes, items, scratch, threads)
        _targets[identity] = _register(str(module))
    call = jax.ffi.ffi_call(_targets[identity], outputs, input_output_aliases=dict(overwrite or {}))
    return call(*inputs)


@cache
def _target() -> Any:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    return binding.Target.from_default_triple()


def _register(source: str) -> str:
    """Compile the module. Its name comes from its text, so cached XLA programs find it again."""
    name = "ttsphere_" + hashlib.sha256(source.encode()).hexdigest()[:24]
    if name in _engines:
        return name
    machine = _target().create_target_machine(
        cpu=binding.get_host_cpu_name(),
        features=binding.get_host_cpu_features().flatten(),
        jit=True,
    )
    module = binding.parse_assembly(source)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    tuning = binding.create_pipeline_tuning_options(speed_level=1)
    tuning.loop_unrolling = tuning.loop_vectorization = False
    passes = binding.create_pass_builder(machine, tuning)
    passes.getModulePassManager().run(module, passes)
    engine = _engines[name] = binding.create_mcjit_compiler(module, machine)
    engine.finalize_object()
    handler = ctypes.CFUNCTYPE(None)(engine.get_function_address(HANDLER))
    jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(handler), platform="cpu")
    return name
