"""What a user's tendency adds to each tile's mass, so that the mass correction keeps it."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from ttsphere.equations import forced
from ttsphere.equations.base import Equation, Value
from ttsphere.scheme.metric import cell_geometry, unpack
from ttsphere.tt import fibres
from ttsphere.tt.factors import Factors
from ttsphere.tt.linalg import Linalg


def _quadrature(linalg: Linalg, bases: jax.Array, picks: jax.Array, areas: jax.Array) -> jax.Array:
    """Weights at the picks that stand for each term of `areas`: (tile, axis, term, fibre).

    They are exact on the span of the bases. On the rest, a pick counts for the cells nearest it.
    """
    at_picks = [jnp.take_along_axis(one, picks[:, :, None], axis=-1) for one in (areas, bases)]
    shares = fibres.interpolators(linalg, jnp.ones_like(bases[:, :, :1]), picks)
    nearest = at_picks[0] * shares * bases.shape[-1]
    missed = linalg.matmul(areas, bases, transpose_b=True)
    missed -= linalg.matmul(nearest, at_picks[1], transpose_b=True)
    return linalg.matmul(missed, fibres.interpolators(linalg, bases, picks), add=nearest)


@jax.named_scope("mass")
def supplied(
    linalg: Linalg,
    equation: Equation,
    trains: Sequence[Factors],
    picks: jax.Array,
    metric: jax.Array,
    areas: jax.Array,
    seconds: Value,
) -> Value:
    """Per unit time, shaped (tile, conserved variable), from the sampled rows and columns alone."""
    if not forced.is_source(equation):
        return 0.0
    values = jnp.concatenate([fibres.sample(linalg, train, picks) for train in trains], axis=2)
    across = jnp.take_along_axis(metric, picks[:, :, None], axis=-1)[:, ::-1, :, :, None]
    along = metric[:, :, :, None, : values.shape[-1]]
    axes = (unpack(list(jnp.moveaxis(axis, 2, 0))) for axis in (across, along))
    position, _ = cell_geometry(*axes)
    added = forced.added(equation, list(jnp.moveaxis(values, 2, 0)), position, seconds)
    rates = jnp.stack(added, axis=2)[:, :, np.array(equation.conserved)]

    # Columns + rows - crossings, as in the fit of the state.
    weights = _quadrature(linalg, trains[0].bases, picks, areas)
    whole = linalg.matmul(weights[:, ::-1].mT, areas)
    crossed = linalg.matmul(weights[:, ::-1].mT, weights)
    crossings = jnp.take_along_axis(rates, picks[:, :, None, None], axis=-1)
    total = jnp.sum(rates * whole[:, :, None], axis=(1, 3, 4))
    return total - 0.5 * jnp.sum(crossings * crossed[:, :, None], axis=(1, 3, 4))
