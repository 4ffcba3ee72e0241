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

from ttsphere.native.builder import I32, I64, POINTER, VOID, Array, Code, Int, Raw, round_up

HANDLER = "handler"

# Positions in the structures of XLA's c_api.h, in 8-byte words.
_FRAME_EXTENSION, _FRAME_API, _FRAME_CONTEXT, _FRAME_ARGUMENTS, _FRAME_RESULTS = 1, 2, 3, 9, 14
_BUFFER_DATA, _EXTENSION_METADATA, _API_FUNCTIONS = 3, 3, 6
# The same for a job, which the threads share and the last of them frees.
_USERS, _NEXT, _DONE, _BUFFERS = range(4)
_HUGE_PAGE = 2 << 20


@cache
def _header() -> str:
    return Path(jax.ffi.include_dir(), "xla/ffi/api/c_api.h").read_text(encoding="utf-8")


def _words(code: Code, raw: Raw) -> Array:
    return Array(code, raw, item=POINTER)


def _add(code: Code, job: Array, counter: int, amount: int) -> Int:
    """Add atomically, and return the value before."""
    return Int(code, code.ir.atomic_rmw("add", job[counter].raw, I64(amount), "seq_cst"))


def _leave(code: Code, job: Array) -> None:
    with code.when(_add(code, job, _USERS, -1).equals(1)):
        code.call("free", VOID, job.raw)


def _worker(body: ir.Function, items: int, scratch: int) -> ir.Function:
    """Takes items until none is left. One that starts late finds none, and touches no buffer."""
    function = ir.Function(body.module, ir.FunctionType(VOID, [POINTER]), "worker")
    code = Code(function)
    job = _words(code, function.args[0])
    memory = code.call("aligned_alloc", POINTER, I64(64), I64(8 * round_up(scratch + 1, 8)))
    take, work, finish = (function.append_basic_block() for _ in range(3))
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
    _leave(code, job)
    code.ir.ret_void()
    return function


def _answer_version_query(code: Code, frame: Array) -> None:
    extension = frame[_FRAME_EXTENSION].get()
    with code.when(code.ir.icmp_unsigned("!=", extension, POINTER(None))):
        metadata = Array(code, _words(code, extension)[_EXTENSION_METADATA].get(), item=I32)
        for position, part in [(6, "MAJOR"), (7, "MINOR")]:
            metadata[position].set(I32(int(re.findall(rf"API_{part} (\d+)", _header())[0])))
        metadata[8].set(I32(0))  # no traits
        code.ir.ret(POINTER(None))


def _start_helper(code: Code, frame: Array, worker: ir.Function, job: Array) -> None:
    # The table's order differs between releases, so it is read from the installed header.
    table = re.findall(r"_XLA_FFI_API_STRUCT_FIELD\(XLA_FFI_(\w+)\);", _header())
    api = _words(code, frame[_FRAME_API].get())
    signature = ir.PointerType(ir.FunctionType(POINTER, [POINTER]))
    entry = api[_API_FUNCTIONS + table.index("ThreadPool_Schedule")]
    request = _words(code, code.slot(ir.ArrayType(I64, 5)(None)).raw)
    for word, value in enumerate([I64(40), I64(0), frame[_FRAME_CONTEXT].get(), worker, job.raw]):
        request[word].set(value)
    error = code.ir.call(code.ir.load(entry.raw, typ=signature), [request.raw])
    with code.when(code.ir.icmp_unsigned("!=", error, POINTER(None))):
        _leave(code, job)  # there is no pool, so the caller does it all


def _ask_for_huge_pages(code: Code, data: Raw, size: int) -> None:
    """XLA allocates afresh at every call, and faulting in small pages costs as much as a step."""
    if size >= 4 * _HUGE_PAGE and hasattr(mmap, "MADV_HUGEPAGE"):
        page = Int(code, code.ir.ptrtoint(data, I64)) // mmap.PAGESIZE * mmap.PAGESIZE
        code.call("madvise", I32, page.raw, I64(size), I32(mmap.MADV_HUGEPAGE))


def add_handler(
    body: ir.Function,
    inputs: int,
    output_bytes: Sequence[int],
    items: int,
    scratch: int,
    threads: int,
) -> None:
    """Give the module a handler that calls `body(item, buffers, scratch)` for every item."""
    worker = _worker(body, items, scratch)
    function = ir.Function(body.module, ir.FunctionType(POINTER, [POINTER]), HANDLER)
    code = Code(function)
    frame = _words(code, function.args[0])
    _answer_version_query(code, frame)

    helpers = min(threads, items) - 1
    job = _words(
        code, code.call("malloc", POINTER, I64(8 * (_BUFFERS + inputs + len(output_bytes))))
    )
    for counter, value in [(_USERS, helpers + 2), (_NEXT, 0), (_DONE, 0)]:
        job[counter].set(I64(value))

    def data(group: int, position: int) -> Raw:
        buffer = _words(code, frame[group].get())[position].get()
        return _words(code, buffer)[_BUFFER_DATA].get()

    for position in range(inputs):
        job[_BUFFERS + position].set(data(_FRAME_ARGUMENTS, position))
    for position, size in enumerate(output_bytes):
        job[_BUFFERS + inputs + position].set(data(_FRAME_RESULTS, position))
        _ask_for_huge_pages(code, data(_FRAME_RESULTS, position), size)

    with code.loop(0, helpers):
        _start_helper(code, frame, worker, job)
    code.ir.call(worker, [job.raw])
    # Only items already begun are waited for, so a busy pool cannot deadlock this.
    check, wait, finish = (function.append_basic_block() for _ in range(3))
    code.ir.branch(check)
    code.ir.position_at_end(check)
    code.ir.cbranch(_add(code, job, _DONE, 0) < items, wait, finish)
    code.ir.position_at_end(wait)
    code.call("sched_yield", I32)
    code.ir.branch(check)
    code.ir.position_at_end(finish)
    _leave(code, job)
    code.ir.ret(POINTER(None))
