"""Whole rows, a band at a time, so that a pass over every cell needs little memory."""

import numpy as np

BAND_VALUES = 2**15


def band_height(width: int) -> int:
    return max(8, BAND_VALUES // width)


def row_bands(height: int, width: int) -> list[np.ndarray]:
    """The row numbers of each band."""
    return np.split(np.arange(height), range(band_height(width), height, band_height(width)))
