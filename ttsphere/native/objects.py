"""Turns a kernel's LLVM text into machine code, which is kept beside JAX's compiled programs."""

import hashlib
import os
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import jax
from llvmlite import binding

from ttsphere.native.builder import FEATURES

FOLDER = "ttsphere-kernels"
MOST_KEPT = 4000  # of a few kilobytes each
_SPEED_LEVEL = 1
_DIGEST_BYTES = hashlib.sha256().digest_size


@cache
def _target() -> Any:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    return binding.Target.from_default_triple()


def _machine() -> Any:
    cpu = binding.get_host_cpu_name()
    return _target().create_target_machine(cpu=cpu, features=FEATURES, jit=True)


def load(source: str) -> Any:
    """An engine that holds the module's code, ready to call."""
    path = _cache_path(source)
    machine_code = path and _read(path)
    if not machine_code:
        machine_code = _compile(source)
        if path:
            _write(path, machine_code)
    engine = binding.create_mcjit_compiler(binding.parse_assembly(""), _machine())
    engine.add_object_file(binding.ObjectFileRef.from_data(machine_code))
    engine.finalize_object()
    return engine


def _compile(source: str) -> bytes:
    machine, module = _machine(), binding.parse_assembly(source)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    tuning = binding.create_pipeline_tuning_options(speed_level=_SPEED_LEVEL)
    tuning.loop_unrolling = tuning.loop_vectorization = False
    passes = binding.create_pass_builder(machine, tuning)
    passes.getModulePassManager().run(module, passes)
    return bytes(machine.emit_object(module))


def _cache_path(source: str) -> Path | None:
    """Named by all that the code depends on, so that different machines can share the folder."""
    settings = jax.config.values
    directory = str(settings["jax_compilation_cache_dir"] or "")
    if not (directory and settings["jax_enable_compilation_cache"]) or "://" in directory:
        return None
    processor = binding.get_default_triple(), binding.get_host_cpu_name(), FEATURES
    recipe = repr((processor, binding.llvm_version_info, _SPEED_LEVEL)) + source
    return Path(directory, FOLDER, hashlib.sha256(recipe.encode()).hexdigest())


def _digest(path: Path, machine_code: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + machine_code).digest()


def _read(path: Path) -> bytes | None:
    """The stored code, unless it is missing or damaged."""
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    digest, machine_code = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
    return machine_code if digest == _digest(path, machine_code) else None


def _write(path: Path, machine_code: bytes) -> None:
    with suppress(OSError):  # a full or read-only disk only costs time
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as staging:
            draft = Path(staging, path.name)
            draft.write_bytes(_digest(path, machine_code) + machine_code)
            draft.replace(path)
        entries = [entry for entry in os.scandir(path.parent) if entry.is_file()]
        if len(entries) > MOST_KEPT:
            for entry in sorted(entries, key=os.path.getmtime)[: len(entries) // 2]:
                os.unlink(entry)
