"""Ordinary faults of the machine, told in one line whichever library met them."""

import errno
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from subprocess import CalledProcessError

from ttsphere.errors import InputError, RunFailed

MEMORY = "the memory ran out; lower --n or the rank, or raise the limit (see `ulimit -v`)"
# XLA, LLVM, the loader and the thread library each say so in their own words and types.
NO_MEMORY = re.compile(
    r"out of memory|bad_alloc|failed to allocate|cannot allocate|failed to map segment"
    r"|start new thread",
    re.IGNORECASE,
)
REMEDIES = {
    errno.ENOSPC: "make room, or write elsewhere",
    errno.EDQUOT: "make room, or write elsewhere",
    errno.EFBIG: "raise the limit (see `ulimit -f`), or write elsewhere",
    errno.EMFILE: "raise the limit (see `ulimit -n`)",
    errno.EACCES: "change its permissions, or work on a copy",
    errno.EROFS: "work on a copy in a folder that can be written",
}


def explain(error: BaseException) -> str | None:
    """The cause and the remedy, or None if this is no fault of the machine."""
    if isinstance(error, MemoryError) or NO_MEMORY.search(str(error)):
        return MEMORY
    if isinstance(error, ImportError) and error.__cause__:
        return explain(error.__cause__)
    if isinstance(error, CalledProcessError):  # the video's encoder
        said = os.fsdecode(error.stderr or "").strip().rpartition("\n")[2]
        return f"{os.path.basename(error.cmd[0])} failed: {said or f'status {error.returncode}'}"
    if isinstance(error, FileNotFoundError) and _has_no_working_folder():
        return "the working folder no longer exists; change to another"
    if isinstance(error, RuntimeError) and str(error).startswith("NetCDF: HDF error"):
        return "a NetCDF file could not be written or read; check the disk's room and `ulimit -f`"
    if not isinstance(error, OSError):
        return None
    cause = error.strerror or " ".join(str(error).split())
    told = f"{os.fsdecode(error.filename)}: {cause}" if _is_path(error.filename) else cause
    return f"{told}; {REMEDIES[error.errno]}" if error.errno in REMEDIES else told


def _has_no_working_folder() -> bool:
    try:
        return not os.getcwd()
    except FileNotFoundError:
        return True


def _is_path(name: object) -> bool:
    return isinstance(name, str | bytes | os.PathLike)


@contextmanager
def machine_faults() -> Iterator[None]:
    """Raises them as RunFailed. It also serves as a decorator."""
    try:
        yield
    except (InputError, RunFailed):
        raise
    except Exception as error:
        if getattr(error, "is_the_users", False) or not (line := explain(error)):
            raise
        raise RunFailed(line) from error


@contextmanager
def users_code() -> Iterator[None]:
    """What a user's own function raises reaches the user unchanged."""
    try:
        yield
    except Exception as error:
        vars(error)["is_the_users"] = True
        raise
