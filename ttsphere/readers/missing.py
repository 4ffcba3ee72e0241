"""Unpacks stored numbers, and finds those that stand for no value."""

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    import xarray as xr

_LIMITS = ("valid_range", "valid_min", "valid_max")
_MARKS = ("_FillValue", "missing_value", *_LIMITS)
_PACKING = ("scale_factor", "add_offset", "_Unsigned")
# No field is this large, and NetCDF's own fill value, 9.97e36, outlives a change of type.
_UNWRITTEN = 1e30
# As `%.6e` writes them: -999 and its kin, 1e10 to 1e29, and the ends of 16-bit integers.
_CUSTOMARY = re.compile(r"9\.9+0*e\+(?!00)\d+|1\.0+e\+[12]\d|(3\.276[78]|6\.5535)00e\+04")


def unpacked(stored: "xr.Variable") -> np.ndarray:
    """In float64, with NaN wherever CF or the NetCDF library sees no value, in any format."""
    from xarray.conventions import encode_cf_variable

    limits = {key: np.asarray(stored.attrs[key]) for key in _LIMITS if key in stored.attrs}
    # Limits are in packed numbers, except that NCEP and others give real ones, as floats.
    real = {key: limit for key, limit in limits.items() if limit.dtype.kind == "f"}
    if len(real) < len(limits) and stored.encoding.keys() & _PACKING:
        stored = encode_cf_variable(stored)  # the caller's xarray has unpacked it
    attributes = {key: value for key, value in stored.attrs.items() if key not in real}
    if "missing_value" in stored.encoding and not stored.encoding.keys() & _PACKING:
        attributes["missing_value"] = stored.encoding["missing_value"]  # xarray can overlook it
    values = _through_netcdf(stored.values, attributes)
    values = (_through_netcdf(values, real) if real else values).astype(np.float64)
    values[np.abs(values) >= _UNWRITTEN] = np.nan
    return values


def undeclared_mark(values: np.ndarray, plausible: float) -> float | None:
    """An extreme that is a customary mark or implausible, and lies far from all other values."""
    ends = [float(values.min()), float(values.max())]
    marks = [end for end in ends if abs(end) > plausible or _CUSTOMARY.fullmatch(f"{abs(end):.6e}")]
    if not marks or not (rest := values[~np.isin(values, marks)]).size:
        return None
    return next((m for m in marks if max(rest.min() - m, m - rest.max()) > np.ptp(rest)), None)


def _through_netcdf(values: np.ndarray, attributes: Mapping[Any, Any]) -> np.ndarray:
    """Has the library mask and scale a slice, by way of a file in memory."""
    import netCDF4

    floats = values.dtype.kind == "f"
    dtype = (np.promote_types(values.dtype, "f4") if floats else values.dtype).newbyteorder("=")
    known = {key: attributes[key] for key in (*_MARKS, *_PACKING) if key in attributes}
    for key in known.keys() & _MARKS:  # the library ignores a mark that the type cannot hold
        mark = np.asarray(known.pop(key))
        if floats or np.isfinite(mark.astype(float)).all():
            known[key] = mark.astype(float).astype(dtype) if floats else mark.astype(dtype)
    with netCDF4.Dataset("slice", "w", memory=0, format="NETCDF3_64BIT_DATA") as file:
        file.createDimension("point", values.size)
        slot = file.createVariable("v", dtype, "point", fill_value=known.pop("_FillValue", False))
        slot[:] = values.ravel()
        slot.setncatts(known)
        found = slot[:]
    return found.astype(np.promote_types(found.dtype, "f4")).filled(np.nan).reshape(values.shape)
