"""Recover two humps of water from what 150 gauges record over the next eight hours.

python examples/recover_initial_state.py        (needs optax: pip install "ttsphere[learn]")
"""

import jax
import jax.numpy as jnp
import numpy as np
import optax

import ttsphere
from ttsphere.differentiable import Simulator

DEPTH = 4000.0  # m


def hump(lons, lats, lon, lat, degrees):
    """A Gaussian of height 1 and about this radius."""
    lons, lats, lon, lat, width = map(np.radians, (lons, lats, lon, lat, degrees))
    cosine = np.sin(lats) * np.sin(lat) + np.cos(lats) * np.cos(lat) * np.cos(lons - lon)
    return np.exp(2 * (cosine - 1) / width**2)


def main(n=16, iterations=60):
    """Returns the relative error of the recovered humps."""
    ocean = ttsphere.cases.from_functions(height=DEPTH)
    model = Simulator(problem=ocean, backend="dense", n=n, days=1 / 3, output_every=1)
    lons, lats = model.lons, model.lats
    truth = 20 * hump(lons, lats, 150, 20, 25) - 12 * hump(lons, lats, -60, -30, 30)

    # Gauges stand in random cells. The start itself is never observed.
    random = np.random.default_rng(0)
    gauges = np.unravel_index(random.choice(lons.size, 150, replace=False), lons.shape)

    def readings(surface):
        return model({"height": DEPTH + surface}, at=gauges).fields["height"][1:]

    observed = readings(truth) + 0.05 * random.normal(size=(len(model.seconds) - 1, 150))

    # The unknowns are the heights of 200 humps on a spiral, which keeps the answer smooth.
    spiral = 137.508 * np.arange(200), np.degrees(np.arcsin(np.linspace(-0.995, 0.995, 200)))
    shapes = hump(lons[..., None], lats[..., None], *spiral, 15)

    @jax.jit
    @jax.value_and_grad
    def misfit(heights):
        return jnp.mean((readings(shapes @ heights) - observed) ** 2)

    optimiser = optax.adam(optax.cosine_decay_schedule(1.0, iterations), b1=0.7)
    heights = jnp.zeros(200)
    memory = optimiser.init(heights)
    for iteration in range(1, iterations + 1):
        value, gradient = misfit(heights)
        change, memory = optimiser.update(gradient, memory)
        heights = optax.apply_updates(heights, change)
        error = np.linalg.norm(shapes @ heights - truth) / np.linalg.norm(truth)
        if iteration == 1 or iteration % 10 == 0:
            print(f"{iteration:3}: gauges missed by {value**0.5:.3f} m, the start by {error:.1%}")
    return error


if __name__ == "__main__":
    jax.config.update("jax_enable_x64", True)
    main()
