"""Wraps a kernel as a handler of XLA's foreign function interface, run on XLA's own threads.

Programs that call such a handler can go in JAX's persistent cache; those with callbacks cannot.
"""

import mmap
import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import jax
from llvmlite import ir

from ttsphere.native.builder import I8, I32, I64, POINTER, VOID, Array, Code, Int, Raw, round_up

HANDLER = "handler"
# The version of the interface whose structures are described below. XLA decides whether it still
# takes handlers of an older minor version.
VERSION = (0, 3)

# Positions in the structures of XLA's c_api.h, in 8-byte words.
_FRAME_EXTENSION, _FRAME_API, _FRAME_CONTEXT, _FRAME_ARGUMENTS, _FRAME_RESULTS = 1, 2, 3, 9, 14
_BUFFER_DATA, _BUFFER_SHAPE, _EXTENSION_METADATA, _API_FUNCTIONS = 3, 5, 3, 6
# The same for a job, which the threads share and the last of them frees.
_USERS, _ITEMS, _NEXT, _DONE, _BUFFERS = range(5)
_HUGE_PAGE = 2 << 20
_RESOURCE_EXHAUSTED = 8
_FUNCTIONS_USED = ("Error_Create", "Error_Destroy", "ThreadPool_Schedule")


@cache
def _header() -> str:
    return Path(jax.ffi.include_dir(), "xla/ffi/api/c_api.h").read_text(encoding="utf-8")


@cache
def _functions() -> list[str]:
    """The order of XLA's table of functions, which differs between releases."""
    return re.findall(r"_XLA_FFI_API_STRUCT_FIELD\(XLA_FFI_(\w+)\);", _header())


def mismatch() -> str | None:
    """Why the installed jaxlib cannot take these handlers, as far as its header tells."""
    installed = tuple(map(int, re.findall(r"#define XLA_FFI_API_M(?:AJ|IN)OR (\d+)", _header())))
    compatible = installed[:1] == VERSION[:1] and installed >= VERSION
    if compatible and set(_FUNCTIONS_USED) <= set(_functions()):
        return None
    ours, theirs = (".".join(map(str, version)) or "another" for version in (VERSION, installed))
    return (
        f"the CPU kernels were written for version {ours} of XLA's foreign function interface, "
        f"and this jaxlib has {theirs}"
    )


def _words(code: Code, raw: Raw) -> Array:
    return Array(code, raw, item=POINTER)


def _add(code: Code, job: Array, counter: int, amount: int) -> Int:
    """Add atomically, and return the value before."""
    return Int(code, code.ir.atomic_rmw("add", job[counter].raw, I64(amount), "seq_cst"))


def _leave(code: Code, job: Array) -> None:
    with code.when(_add(code, job, _USERS, -1).equals(1)):
        code.call("free", VOID, job.raw)


def _allocate(code: Code, scratch: int) -> Raw:
    return code.call("aligned_alloc", POINTER, I64(64), I64(8 * round_up(scratch + 1, 8)))


def _work(code: Code, body: ir.Function, job: Array, memory: Raw) -> None:
    """Takes items until none is left. One that starts late finds none, and touches no buffer."""
    take, work, finish = (code.ir.append_basic_block() for _ in range(3))
    items = Array(code, job[_ITEMS].raw, item=I64).get_int()
    code.ir.branch(take)
    code.ir.position_at_end(take)
    item = _add(code, job, _NEXT, 1)
    code.ir.cbranch(item < items, work, finish)
    code.ir.position_at_end(work)
    code.ir.call(body, [item.raw, job[_BUFFERS].raw, memory])
    _add(code, job, _DONE, 1)
    code.ir.branch(take)
    code.ir.position_at_end(finish)
    code.call("free", VOID, memory)


def _helper(body: ir.Function, scratch: int) -> ir.Function:
    """What the other threads run. One that gets no memory leaves its share to the rest."""
    function = ir.Function(body.module, ir.FunctionType(VOID, [POINTER]), "helper")
    code = Code(function)
    job, memory = _words(code, function.args[0]), _allocate(code, scratch)
    with code.when(code.ir.not_(code.is_null(memory))):
        _work(code, body, job, memory)
    _leave(code, job)
    code.ir.ret_void()
    return function


def _answer_version_query(code: Code, frame: Array) -> None:
    extension = frame[_FRAME_EXTENSION].get()
    with code.when(code.ir.not_(code.is_null(extension))):
        metadata = Array(code, _words(code, extension)[_EXTENSION_METADATA].get(), item=I32)
        for position, value in enumerate([*VERSION, 0], 6):  # the last is for no traits
            metadata[position].set(I32(value))
        code.ir.ret(POINTER(None))


def _call_xla(code: Code, frame: Array, name: str, *fields: Raw) -> Raw:
    """Call one of XLA's functions. Each takes a structure of its size, no extension and fields."""
    entry = _words(code, frame[_FRAME_API].get())[_API_FUNCTIONS + _functions().index(name)]
    words = [I64(8 * (2 + len(fields))), I64(0), *fields]
    request = _words(code, code.slot(ir.ArrayType(I64, len(words))(None)).raw)
    for position, value in enumerate(words):
        request[position].set(value)
    signature = ir.PointerType(ir.FunctionType(POINTER, [POINTER]))
    return code.ir.call(code.ir.load(entry.raw, typ=signature), [request.raw])


def _start_helper(code: Code, frame: Array, helper: ir.Function, job: Array) -> None:
    context = frame[_FRAME_CONTEXT].get()
    error = _call_xla(code, frame, "ThreadPool_Schedule", context, helper, job.raw)
    with code.when(code.ir.not_(code.is_null(error))):  # there is no pool: the caller does it all
        _call_xla(code, frame, "Error_Destroy", error)
        _leave(code, job)


def _out_of_memory(code: Code, frame: Array, scratch: int) -> Raw:
    text = bytearray(f"Out of memory allocating {8 * scratch} bytes for a CPU kernel\0", "ascii")
    message = code.slot(ir.ArrayType(I8, len(text))(text))  # XLA copies it
    return _call_xla(code, frame, "Error_Create", message.raw, I32(_RESOURCE_EXHAUSTED))


def _ask_for_huge_pages(code: Code, data: Raw, size: Int) -> None:
    """XLA allocates afresh at every call, and faulting in small pages costs as much as a step."""
    if not hasattr(mmap, "MADV_HUGEPAGE"):
        return
    with code.when(size >= 4 * _HUGE_PAGE):
        page = Int(code, code.ir.ptrtoint(data, I64)) // mmap.PAGESIZE * mmap.PAGESIZE
        code.call("madvise", I32, page.raw, size.raw, I32(mmap.MADV_HUGEPAGE))


def add_handler(
    body: ir.Function,
    inputs: int,
    output_bytes: Sequence[int],
    items: int,
    scratch: int,
    threads: int,
    by_tile: bool = False,
) -> None:
    """Give the module a handler that calls `body(item, buffers, scratch)` for every item.

    With `by_tile`, the bytes and the items are for each entry of the first output's first axis.
    """
    function = ir.Function(body.module, ir.FunctionType(POINTER, [POINTER]), HANDLER)
    code = Code(function)
    frame = _words(code, function.args[0])
    _answer_version_query(code, frame)

    def of_buffer(group: int, position: int, entry: int = _BUFFER_DATA) -> Raw:
        buffer = _words(code, frame[group].get())[position].get()
        return _words(code, buffer)[entry].get()

    tiles = code.integer(1)
    if by_tile:
        tiles = Array(code, of_buffer(_FRAME_RESULTS, 0, _BUFFER_SHAPE), item=I64).get_int()
    count = tiles * items
    helpers = code.maximum(code.minimum(threads, count) - 1, 0)
    job = _words(
        code, code.call("malloc", POINTER, I64(8 * (_BUFFERS + inputs + len(output_bytes))))
    )
    memory = _allocate(code, scratch)
    with code.when(code.ir.or_(code.is_null(job.raw), code.is_null(memory))):
        code.call("free", VOID, job.raw)
        code.call("free", VOID, memory)
        code.ir.ret(_out_of_memory(code, frame, scratch))
    for counter, value in [(_USERS, helpers + 1), (_ITEMS, count), (_NEXT, 0), (_DONE, 0)]:
        job[counter].set(code.integer(value).raw)

    for position in range(inputs):
        job[_BUFFERS + position].set(of_buffer(_FRAME_ARGUMENTS, position))
    for position, size in enumerate(output_bytes):
        job[_BUFFERS + inputs + position].set(of_buffer(_FRAME_RESULTS, position))
        _ask_for_huge_pages(code, of_buffer(_FRAME_RESULTS, position), tiles * size)

    if threads > 1:
        helper = _helper(body, scratch)
        with code.loop(0, helpers):
            _start_helper(code, frame, helper, job)
    _work(code, body, job, memory)
    # Only items already begun are waited for, so a busy pool cannot deadlock this.
    check, wait, finish = (function.append_basic_block() for _ in range(3))
    code.ir.branch(check)
    code.ir.position_at_end(check)
    code.ir.cbranch(_add(code, job, _DONE, 0) < count, wait, finish)
    code.ir.position_at_end(wait)
    code.call("sched_yield", I32)
    code.ir.branch(check)
    code.ir.position_at_end(finish)
    _leave(code, job)
    code.ir.ret(POINTER(None))
