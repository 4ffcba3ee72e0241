"""Derivatives along a face's lines, as accurate as the scheme that made the values."""

from functools import cache

import numpy as np

# Neighbours read on each side, by the grid's order.
REACH = {2: 1, 5: 3}


@cache
def _weights(points: int) -> np.ndarray:
    """Row i differentiates, at point i, the polynomial through evenly spaced points."""
    apart = np.subtract.outer(np.arange(points), np.arange(points)) + np.eye(points)
    products = apart.prod(axis=1)
    weights = np.divide.outer(products, products) / apart
    return weights - np.diag(weights.sum(axis=1))


def derivative(values: np.ndarray, axis: int, order: int) -> np.ndarray:
    """Per cell. It is centred, but one-sided towards the ends of the axis."""
    lines = np.moveaxis(values, axis, -1)
    size = lines.shape[-1]
    points = min(2 * REACH[order] + 1, size)
    weights, middle = _weights(points), points // 2
    inner = sum(w * lines[..., k : size - points + 1 + k] for k, w in enumerate(weights[middle]))
    low, high = (
        lines[..., :points] @ weights[:middle].T,
        lines[..., -points:] @ weights[middle + 1 :].T,
    )
    return np.moveaxis(np.concatenate([low, inner, high], axis=-1), -1, axis)
