"""Fit a small neural network to the chemistry that an advection model leaves out.

python examples/learn_correction.py [tt|dense]  (needs optax: pip install "ttsphere[learn]")

The truth is a tracer that reacts with itself, fastest in the tropics. The network sees only the
tracer and the latitude. It trains on one start, and is judged on another.
"""

import sys

import jax
import jax.numpy as jnp
import numpy as np
import optax

from ttsphere.differentiable import Simulator

PEAK, DAY = 1000.0, 86400.0


def chemistry(fields, place, seconds):
    return {"tracer": -0.5 / DAY * place.cos_lat**2 * fields["tracer"] ** 2 / PEAK}


def network(fields, place, seconds, weights):
    """Called for one cell. What it learns is a rate of loss, so that no tracer means no change."""
    inputs = jnp.array([fields["tracer"] / PEAK, place.z])
    hidden = jnp.tanh(weights["first"] @ inputs + weights["bias"])
    return {"tracer": -(weights["last"] @ hidden) * fields["tracer"] / DAY}


def main(backend="tt", n=24, iterations=60):
    """Returns the error on the unseen start, as a fraction of the error without the network."""
    options = {"case": "gaussian-hill", "n": n, "days": 2, "output_every": 12}
    nature = Simulator(tendency=chemistry, backend="dense", **options)
    model = Simulator(tendency=network, backend=backend, rank=6, **options)

    lon, lat = np.radians(model.lons), np.radians(model.lats)
    seen = {"tracer": PEAK / 2 * (1 + np.cos(lat) ** 2 * np.sin(2 * lon + lat))}
    unseen = {"tracer": model.start["tracer"]}

    @jax.jit
    @jax.value_and_grad
    def misfit(weights, start, truth):
        run = model(start, parameters=weights)
        return jnp.mean(((run.fields["tracer"] - truth) / PEAK) ** 2)

    random = np.random.default_rng(0)
    weights = {"first": random.normal(size=(8, 2)), "bias": random.normal(size=8)}
    weights["last"] = np.zeros(8)  # so it starts as the model without any chemistry
    training, test = ((start, nature(start).fields["tracer"]) for start in (seen, unseen))
    before = misfit(weights, *test)[0] ** 0.5

    optimiser = optax.adam(optax.cosine_decay_schedule(0.1, iterations), b1=0.8)
    memory = optimiser.init(weights)
    for iteration in range(1, iterations + 1):
        value, gradient = misfit(weights, *training)
        change, memory = optimiser.update(gradient, memory)
        weights = optax.apply_updates(weights, change)
        if iteration == 1 or iteration % 10 == 0:
            print(f"{iteration:3}: rms error {PEAK * value**0.5:.2f}")
    after = misfit(weights, *test)[0] ** 0.5
    print(f"On the unseen start: {PEAK * before:.2f} without the network, {PEAK * after:.2f} with")
    return after / before


if __name__ == "__main__":
    jax.config.update("jax_enable_x64", True)
    main(*sys.argv[1:2])
