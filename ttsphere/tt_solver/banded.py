"""Matrices that make each of many values from a few neighbouring ones, as interpolation does."""

from typing import Any, NamedTuple

import jax
import numpy as np

from ttsphere.equations.base import Value
from ttsphere.native.builder import LANES, VECTOR, Array, Code, Int
from ttsphere.native.kernel import launch
from ttsphere.native.linalg import rows_in_use

# So many results in a row read at most SPAN values in a row.
BLOCK, SPAN = 8, 16
# Rows that the kernel takes at once, so that each weight is loaded less often.
ROWS = 4


class Banded(NamedTuple):
    """Any leading axes are a batch."""

    first: Value  # (..., block): the first value that a block of results reads
    weights: Value  # (..., block, SPAN, BLOCK)


def banded(first: np.ndarray, weights: np.ndarray, inputs: int) -> Banded:
    """Result i is `weights[i]` times the values from `first[i]`, which rises by 0 or 1 with i."""
    count, taps = weights.shape
    starts = np.minimum(first[::BLOCK], inputs - SPAN)
    block, lane = np.divmod(np.arange(count)[:, None], BLOCK)
    table = np.zeros((len(starts), SPAN, BLOCK))
    table[block, first[:, None] - starts[block] + np.arange(taps), lane] = weights
    return Banded(starts.astype(np.int32), table)


def apply(matrix: Banded, values: Any, length: int, threads: int = 0) -> Any:
    """From (..., row, input) to (..., row, `length`). NumPy, JAX, or a kernel on these threads."""
    if threads:
        return _kernel(matrix, values, length, threads)
    xp, (*batch, rows, _) = values.__array_namespace__(), values.shape
    reads = (matrix.first[..., None] + np.arange(SPAN)).reshape(*batch, -1, 1)
    spans = xp.take_along_axis(values.mT, reads, axis=-2).reshape(*matrix.first.shape, SPAN, rows)
    with jax.default_matmul_precision("highest"):
        blocks = matrix.weights.mT @ spans
    return blocks.reshape(*batch, BLOCK * matrix.first.shape[-1], rows)[..., :length, :].mT


def transposed(matrix: Banded, values: np.ndarray, inputs: int) -> np.ndarray:
    """The transpose's product, on the host: from (tile, axis, row, result) to (..., `inputs`)."""
    blocks = matrix.first.shape[-1]
    whole = np.pad(values, [(0, 0)] * 3 + [(0, blocks * BLOCK - values.shape[-1])])
    spans = matrix.weights @ whole.mT.reshape(*values.shape[:2], blocks, BLOCK, -1)
    sums = np.zeros((*values.shape[:2], inputs, values.shape[2]))
    tile, axis = np.indices((*values.shape[:2], 1, 1), sparse=True)[:2]
    np.add.at(sums, (tile, axis, matrix.first[..., None] + np.arange(SPAN)), spans)
    return sums.mT


def _kernel(matrix: Banded, values: jax.Array, length: int, threads: int) -> jax.Array:
    (tiles, axes, rows, inputs), blocks = values.shape, matrix.first.shape[-1]
    height = max(one for one in range(1, ROWS + 1) if rows % one == 0)

    def write(code: Code, item: Int, _: Array, *arrays: Array) -> None:
        first, weights, source, out = (one[tuple(item.unravel((tiles, axes)))] for one in arrays)
        used = rows_in_use(source, rows, inputs)
        with code.loop(0, rows, height) as top, code.loop(0, blocks * BLOCK, LANES) as cell:
            sums = [code.slot(VECTOR(None)) for _ in range(height)]
            with code.when(top < used):
                start = first[cell // BLOCK].get_int()
                for tap in range(SPAN):
                    weight = weights[cell // BLOCK, tap, cell % BLOCK].load()
                    for row, total in enumerate(sums):
                        value = source[top + row, start + tap].splat()
                        total.set(code.multiply_add(value, weight, total.get()))
            for row, total in enumerate(sums):
                out[top + row, cell].store(total.get(), length - cell)

    result = jax.ShapeDtypeStruct((tiles, axes, rows, length), values.dtype)
    return launch(
        write, [*matrix, values], [result], key=None, items=tiles * axes, threads=threads
    )[0]
