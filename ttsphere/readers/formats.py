"""Opens one file lazily and read-only, whatever its format, or says why it cannot."""

import logging
import mmap
import re
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ttsphere.errors import InputError

if TYPE_CHECKING:
    import xarray as xr

# Times stay numbers, since many real calendars cannot be decoded. Without the cache, a slice that
# has been read is not kept.
_LAZY: dict[str, Any] = {"decode_times": False, "decode_timedelta": False, "cache": False}
_ZARR_MARKERS = ("zarr.json", ".zgroup")
_HDF5 = b"\x89HDF\r\n\x1a\n"
_HEADER_BLOCK = 8192
_ARCHIVES = (b"\x1f\x8b", b"PK\x03\x04", b"BZh")


def is_zarr(path: Path) -> bool:
    return any((path / marker).is_file() for marker in _ZARR_MARKERS)


def open_datasets(path: Path) -> list["xr.Dataset"]:
    """The file's contents. A GRIB file gives one dataset for each kind of level."""
    import xarray as xr

    if is_zarr(path):
        with reading(path.name):
            return [xr.open_dataset(path, engine="zarr", **_LAZY)]
    try:
        with path.open("rb") as file:
            head = file.read(1024)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; check the path") from error
    if head.startswith((b"CDF\x01", b"CDF\x02", b"CDF\x05", _HDF5)):
        with reading(path.name):
            # An absolute path, so that the library cannot take the name for a web address.
            dataset = xr.open_dataset(path.resolve(), engine="netcdf4", **_LAZY)
        if head.startswith(b"CDF") and _is_cut_short(path, dataset):
            dataset.close()
            raise InputError(f"{path.name} is truncated; download or copy it again")
        return [dataset]
    if re.search(rb"GRIB...[\x01\x02]", head, re.DOTALL):  # a bulletin's header may come first
        return _open_grib(path)
    if head.startswith(_ARCHIVES):
        raise InputError(f"{path.name} is a compressed archive; unpack it first")
    if head.startswith(b"version https://git-lfs"):
        raise InputError(f"{path.name} is a Git LFS pointer; fetch the data with `git lfs pull`")
    if not head:
        raise InputError(f"{path.name} is empty; download or copy it again")
    raise InputError(
        f"{path.name} is not NetCDF, Zarr or GRIB; give a file in one of these formats"
    )


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Turns whatever a format's library raises on a damaged file into one line."""
    try:
        with warnings.catch_warnings():
            # They concern quirks that do not matter here, such as a dimension used twice.
            warnings.simplefilter("ignore")
            yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        detail = getattr(error, "strerror", None) or " ".join(str(error).split())[:80]
        raise InputError(
            f"{name} is truncated or damaged ({detail}); download or copy it again"
        ) from error


def _is_cut_short(path: Path, dataset: "xr.Dataset") -> bool:
    """The NetCDF library reads zeros past the end of a classic file, but not of a memory map."""
    import netCDF4

    with path.open("rb") as file:
        memory: Any = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    try:
        mapped = netCDF4.Dataset("mapped", memory=memory)
    except OSError:
        # It reads the header in blocks, the last of which can pass the end of a tiny, whole file.
        stored = sum(v.size * v.encoding["dtype"].itemsize for v in dataset.variables.values())
        return not 0 < stored < min(_HEADER_BLOCK, len(memory))
    with mapped:
        mapped.set_auto_maskandscale(False)
        mapped.set_auto_chartostring(False)
        try:
            for variable in mapped.variables.values():
                if variable.size:
                    variable[(-1,) * variable.ndim]
        except (OSError, RuntimeError):
            return True
    return False


def _open_grib(path: Path) -> list["xr.Dataset"]:
    try:
        import cfgrib
    except (ImportError, RuntimeError) as error:
        raise InputError(
            f"{path.name} is GRIB, which needs an extra: pip install 'ttsphere[grib]'"
        ) from error
    logging.getLogger("cfgrib").addHandler(logging.NullHandler())
    # By default cfgrib leaves its index beside the file.
    with tempfile.TemporaryDirectory() as scratch, reading(path.name):
        options = {"indexpath": f"{scratch}/{{short_hash}}.idx", "errors": "raise"}
        return cfgrib.open_datasets(str(path), backend_kwargs=options, **_LAZY)
