"""Refusing, before any work, a run that this machine cannot hold."""

import shutil
from pathlib import Path

import psutil
from jax.sharding import Mesh

from ttsphere.errors import InputError

# Where a container's memory limit is published, in versions 2 and 1 of control groups.
CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def readable(size: float) -> str:
    for unit in ("kB", "MB", "GB"):
        size /= 1000
        if size < 999.5:
            return f"{size:.3g} {unit}"
    return f"{size / 1000:,.1f} TB"


def memory_available(mesh: Mesh, installed: bool = False) -> int:
    """Bytes on all the mesh's devices, supposing that other processes have what this one has.

    With `installed`, what other programs use counts as available, so the answer never varies.
    """
    device = mesh.local_devices[0]
    if device.platform != "cpu":
        return device.memory_stats()["bytes_limit"] * mesh.size
    memory = psutil.virtual_memory()
    limits = [memory.total if installed else memory.available]
    for path in map(Path, CONTAINER_LIMITS):
        if path.exists() and (limit := path.read_text().strip()).isdecimal():
            limits.append(int(limit))
    limits += _room_under_ulimit(installed)
    return min(limits) * mesh.size // len(mesh.local_devices)


def _room_under_ulimit(installed: bool) -> list[int]:
    """`ulimit -v` counts address space, of which the libraries and threads already hold much."""
    process = psutil.Process()
    if not hasattr(process, "rlimit"):  # only Linux and FreeBSD enforce it
        return []
    limit = process.rlimit(psutil.RLIMIT_AS)[0]
    held = 0 if installed else process.memory_info().vms
    return [] if limit == psutil.RLIM_INFINITY else [max(limit - held, 0)]


def check_memory(needed: int, mesh: Mesh, remedy: str) -> None:
    if needed > (available := memory_available(mesh)):
        raise InputError(
            f"this run needs about {readable(needed)} of memory and {readable(available)} is "
            f"free; {remedy}"
        )


def check_disk(needed: int, directory: Path) -> None:
    directory = directory.absolute()
    free = shutil.disk_usage(next(p for p in [directory, *directory.parents] if p.exists())).free
    if needed > free:
        raise InputError(
            f"the output would take {readable(needed)} and the disk has {readable(free)} free; "
            "raise --output-every, or use --no-fields with --latlon or --cores"
        )
