"""A three-core train over (row, field, column), held at a fixed rank with orthonormal sides.

This is the form that `fibres` updates. Its shapes do not depend on the data, so that a batch of
them can be stepped under `jit`. The conversions here run on the host.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ttsphere.tt.factorise import leading_basis, qr
from ttsphere.tt.train import TensorTrain


class Factors(NamedTuple):
    """Field f is bases[0].T @ core[f] @ bases[1]. Modes come in order of falling weight.

    In a batch, a train of lower rank than the others is padded with modes of zeros.
    """

    bases: Any  # (..., 2, rank, size)
    core: Any  # (..., field, rank, rank)


@lru_cache(maxsize=8)
def smooth_modes(rank: int, size: int) -> np.ndarray:
    """The first discrete Legendre polynomials, as orthonormal rows."""
    return qr(np.polynomial.legendre.legvander(np.linspace(-1, 1, size), rank - 1))[0].T


def ranks_of(bases: Any) -> Any:
    """Of each train in a batch, without its padding. NumPy or JAX."""
    return (bases[..., 0, :, :] != 0).any(axis=-1).sum(axis=-1)


def unpadded(factors: Factors) -> Factors:
    """A view of one train's own modes."""
    rank = int(ranks_of(factors.bases))
    return Factors(factors.bases[:, :rank], factors.core[:, :rank, :rank])


def padded(factors: Factors, rank: int) -> Factors:
    more, same = (0, rank - factors.core.shape[-1]), [(0, 0)] * (factors.core.ndim - 2)
    bases = np.pad(factors.bases, [*same, more, (0, 0)])
    return Factors(bases, np.pad(factors.core, [*same, more, more]))


def to_train(factors: Factors) -> TensorTrain:
    (rows, columns), core = factors
    return TensorTrain([rows.T[None], core.transpose(1, 0, 2), columns[:, :, None]])


def from_train(train: TensorTrain, rank: int, negligible: float = 0.0) -> Factors:
    """Round a square train to `rank`, or fill it up with smooth modes of no weight.

    Modes whose singular value is `negligible` are replaced as well: their shapes are noise.
    """
    first, core, last = train.orthogonalise(1).cores
    bases, turns = [], []
    for basis, facing in [(first[0].T, core), (last[:, :, 0], core.transpose(2, 1, 0))]:
        vectors, values, _ = np.linalg.svd(facing.reshape(len(facing), -1), full_matrices=False)
        turn = vectors[:, : min(rank, np.count_nonzero(values > negligible))].T
        bases.append(_completed(turn @ basis, rank))
        turns.append(np.pad(turn, [(0, rank - len(turn)), (0, 0)]))
    return Factors(np.stack(bases), turns[0] @ core.transpose(1, 0, 2) @ turns[1].T)


def _completed(basis: np.ndarray, rank: int) -> np.ndarray:
    if len(basis) == rank:
        return basis
    rest = smooth_modes(rank, basis.shape[1])
    for _ in range(2):  # twice, for orthogonality to rounding
        rest = rest - (rest @ basis.T) @ basis
    return np.concatenate([basis, leading_basis(rest.T, 0.0, rank - len(basis))[0].T])


def tails(core: Any) -> Any:
    """Entry r is the Frobenius error of keeping the first r modes on both sides. NumPy or JAX."""
    xp = core.__array_namespace__()
    squares = xp.sum(core * core, axis=-3)
    # Shell r holds the entries whose larger index is r.
    shells = xp.sum(xp.tril(squares), axis=-1) + xp.sum(xp.triu(squares, 1), axis=-2)
    return xp.sqrt(xp.cumsum(shells[..., ::-1], axis=-1)[..., ::-1])
