"""Derivatives against finite differences. Each test compiles as few programs as it can."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from ttsphere.differentiable import Simulator

NUDGE = 1e-7


def evenly_spaced(shape, size):
    return np.broadcast_to(np.linspace(0, size - 1, shape[-1]).round().astype(np.int32), shape)


def drag_and_rain(fields, place, seconds, parameters):
    rise = parameters["rain"] * place.x**2 * jnp.cos(seconds / 1e4)
    return {"u": -parameters["drag"] * fields["u"], "height": rise}


@pytest.mark.parametrize(
    ("options", "bound"),
    [
        ({"backend": "dense", "n": 11}, 1e-6),
        pytest.param({"rank": 5, "n": 25, "devices": 2}, 1e-4, marks=pytest.mark.slow),
    ],
    ids=["dense", "tt-sharded"],
)
def test_the_gradient_in_every_input_of_shallow_water(options, bound, pattern, quick_jit):
    """An odd N puts a cell on each pole, and five steps leave a block padded."""
    model = Simulator(case="williamson5", steps=5, tendency=drag_and_rain, **options)
    numbers = {"gravity": 9.7, "rotation": 7e-5, "drag": 1e-5, "rain": 1e-2}
    sizes = {"height": 5e3, "u": 200, "v": 200, "bed": 5e3}
    directions = {name: size * pattern(model, i) for i, (name, size) in enumerate(sizes.items())}
    # The zonal flow runs exactly along some edges, where the upwind flux has its kink.
    point = {name: model.start[name] + 0.01 * directions[name] for name in sizes} | numbers
    weights = pattern(model, 0.5)

    def loss(x, picks):
        run = model(
            {name: x[name] for name in model.start},
            parameters={name: x[name] for name in ("drag", "rain")},
            gravity=x["gravity"],
            rotation=x["rotation"],
            picks=picks,
        )
        last = {name: field[-1] for name, field in run.fields.items()}
        return jnp.mean(weights * (last["height"] - 5500 + last["u"] ** 2)), run.picks

    (value, picks), gradient = quick_jit(jax.value_and_grad(loss, has_aux=True))(point, None)
    program = quick_jit(loss)

    def forward(x, picks):
        return float(program(x, picks)[0])

    assert forward(point, picks) == pytest.approx(float(value), rel=1e-11)
    if picks is not None:
        assert forward(point, evenly_spaced(picks.shape, 25)) != pytest.approx(
            float(value), rel=1e-11
        )

    directions |= {"gravity": 100.0, "rotation": 1e-3, "drag": 1e-3, "rain": 1.0}
    for name, direction in directions.items():
        high, low = (
            forward(point | {name: point[name] + step * direction}, picks)
            for step in (NUDGE, -NUDGE)
        )
        expected = (high - low) / (2 * NUDGE)
        assert expected != 0
        assert np.vdot(gradient[name], direction) == pytest.approx(expected, rel=bound), name


@pytest.mark.short
@pytest.mark.parametrize(
    ("options", "bound"),
    [({"backend": "dense", "tiles_per_edge": 2, "devices": 3}, 1e-6), ({"rank": 5}, 1e-4)],
    ids=["dense-sharded", "tt"],
)
def test_vmap_of_jvp_where_most_tiles_are_empty(options, bound, pattern, quick_jit):
    model = Simulator(case="cosine-bell", n=24, steps=4, **options)
    start, direction = model.start["tracer"], 1000 * pattern(model)
    cells = np.array([[3], [0]]), np.array([11, 13, 2]), np.array([14, 9, 23])
    picks = evenly_spaced((4, 6, 2, 10), 24) if "rank" in options else None

    def one(start):
        def run(tracer):
            return model({"tracer": tracer}, picks=picks, at=cells).fields["tracer"]

        return jax.jvp(run, (start,), (direction,))

    starts = np.stack([start + step * direction for step in (0, NUDGE, -NUDGE)])
    (middle, high, low), (tangent, _, _) = quick_jit(jax.vmap(one))(starts)

    assert middle.shape == (2, 2, 3)
    np.testing.assert_allclose(middle[0], start[cells], atol=30 if "rank" in options else 1e-10)
    np.testing.assert_allclose(tangent, (high - low) / (2 * NUDGE), atol=1000 * bound)
    # A change to an empty tile is not lost in compressing it.
    np.testing.assert_allclose(tangent[0, 1], direction[cells][1], atol=10)
