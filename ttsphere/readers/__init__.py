"""One reader for users' files: NetCDF, Zarr and GRIB, on latitude-longitude grids and cubes."""

from ttsphere.readers.source import Source, open_source
from ttsphere.readers.variable import Slice, Variable

__all__ = ["Slice", "Source", "Variable", "open_source"]
