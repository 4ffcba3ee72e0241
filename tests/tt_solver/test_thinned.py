"""A run on large tiles keeps a few nodes of each line, and is as right as one that keeps all."""

import numpy as np
import pytest
import xarray as xr

import ttsphere
from ttsphere import cases
from ttsphere.equations.advection import Advection
from ttsphere.scheme.damping import Damping
from ttsphere.scheme.problem import Problem
from ttsphere.tt_solver import banded, nodes, thinning
from ttsphere.tt_solver.probes import node_roots

N = 512


def bumps(seed, size):
    """Three rows, each with a slope and one narrow bump."""
    random, cells = np.random.default_rng(seed), np.arange(size)
    centres, widths = random.uniform(0, size, (3, 1)), random.uniform(1, 12, (3, 1))
    return np.sin(cells / size) + np.exp(-(((cells - centres) / widths) ** 2))


def chosen(shapes, count=512):
    return nodes.filling(nodes.spacing_for(shapes, count), 10, count)


@pytest.mark.parametrize("seed", range(5))
def test_nodes_hold_narrow_features_in_every_cell(seed):
    rows, size = bumps(seed, 4000), 4000
    at = chosen(rows / 1e-7)
    spread = banded.apply(nodes.interpolation(at, np.arange(size)), rows[:, at], size)
    assert len(at) == 512 and np.all(np.diff(at) > 0) and (at[0], at[-1]) == (0, size - 1)
    assert abs(spread - rows).max() < 1e-7


def test_an_empty_tile_needs_the_fewest_nodes():
    assert nodes.count_for(nodes.density(nodes.spacing_for(np.empty((0, 600)), 300))) < 64


def test_noise_is_not_thinned():
    assert nodes.spacing_for(1e3 * np.random.default_rng(0).standard_normal((2, 600)), 300) is None


@pytest.mark.parametrize("seed", range(5))
def test_the_sponge_takes_a_sawtooth_spares_polynomials_and_adds_to_no_norm(seed):
    at = chosen(bumps(seed, 4000) / 1e-7)
    roots, taken = node_roots(at), np.eye(len(at))
    for half in nodes.sponge(at, roots):
        taken = banded.apply(half, taken, len(at))
    rates = np.linalg.eigvalsh(taken)
    assert abs(taken - taken.T).max() < 1e-14 and -1e-14 < rates[0] < rates[-1] < 1.5
    assert abs((roots * (at / 4000) ** 7) @ taken).max() < 1e-13
    sawtooth = (-1.0) ** np.arange(len(at)) * (np.gradient(at) > 2)
    assert sawtooth @ taken @ sawtooth > np.sum(sawtooth**2 / np.gradient(at))


def blob(points):
    """Four cells across, in a wind that takes it from the middle of an edge onto an empty face."""
    x, y, z = points
    angle = np.pi / 4 - 24 * np.pi / (2 * N)
    apart = (x - np.cos(angle)) ** 2 + (y - np.sin(angle)) ** 2 + (z - 0.01) ** 2
    return np.stack([np.exp(-apart / (4 * np.pi / (2 * N)) ** 2), -40 * y, 40 * x, 0 * z])


def test_a_blob_crosses_onto_an_empty_face_on_several_devices(solvers):
    problem = Problem(Advection(1.0, 40.0), blob)
    tt, dense = solvers.tt(problem, N, devices=2), solvers.dense(problem, N)
    start = tt.start()
    end = tt.advance(start, 100)
    ours, theirs = (
        solvers.fields(tt, end)[0],
        solvers.fields(dense, dense.advance(dense.start(), 100))[0],
    )
    assert start.nodes.shape[-1] <= N // 2 and end.nodes is not None and not tt.notes
    assert theirs[1].max() > 0.5 and abs(ours - theirs).max() < 1e-4
    assert tt.snapshot(end).mass == pytest.approx(tt.snapshot(start).mass, rel=1e-12)


def test_a_faint_blob_beside_a_strong_one_does_not_wear_away_between_nodes(solvers):
    faint = 3e-3  # 300 allowances, the least that docs/checks.md promises to hold

    def tracer(lon, lat):
        strong, weak = (
            np.exp(-((lon - east) ** 2 + (lat - north) ** 2) / (cells * 90 / N) ** 2)
            for east, north, cells in [(10, 10, 6), (150, -15, 12)]
        )
        return strong + faint * weak

    problem = cases.from_functions(
        tracer=tracer, u=lambda lon, lat: 20 * np.cos(np.radians(lat)), v=lambda lon, lat: 0 * lat
    )
    tt, dense = solvers.tt(problem, N), solvers.dense(problem, N)
    end = tt.advance(tt.start(), 100)
    missed = solvers.fields(tt, end) - solvers.fields(dense, dense.advance(dense.start(), 100))
    assert end.nodes is not None and abs(missed[0]).max() < 0.005 * faint


def test_the_vortex_follows_dense_and_resumes_bit_for_bit(tmp_path):
    options = {"case": "vortex", "n": N, "progress": False, "mean_every": 0.5, "output_every": 0.5}
    straight = ttsphere.run(steps=36, backend="auto", out=tmp_path / "straight", **options)
    first = ttsphere.run(steps=21, backend="tt", out=tmp_path / "cut", **options)
    resumed = ttsphere.resume(first.directory, steps=36, progress=False)
    dense = ttsphere.run(steps=36, backend="dense", out=tmp_path / "dense", **options)

    assert straight.summary["mass_drift"] < 1e-12
    for name in ("fields.nc", "means.nc"):
        ours, again, theirs = (
            xr.load_dataset(run.directory / name).height for run in (straight, resumed, dense)
        )
        np.testing.assert_array_equal(ours[-1], again[-1])
        assert abs(ours - theirs).max() < 1e-5 * 124  # the vortex's depth


@pytest.fixture
def small(monkeypatch, solvers):
    """Builds solvers for a broad flow on the smallest tiles that can be thinned at all."""
    monkeypatch.setattr(thinning, "SMALLEST_TILE", 256)
    return lambda **options: solvers.tt(cases.build("lauter"), 256, tol=1e-6, **options)


@pytest.mark.parametrize("order", [2, 5])
def test_the_kernels_equal_plain_jax(solvers, small, order):
    tuned, plain = (small(order=order, tuned=flag) for flag in (True, False))
    # Ties in the choice of fibres are broken by rounding, so both continue from one choice.
    state = tuned.advance(tuned.start(), 1)
    ours, theirs = (
        solvers.fields(solver, solver.advance(solver.restore(state._asdict()), 2))
        for solver in (tuned, plain)
    )
    assert state.nodes is not None and abs(ours - theirs).max() < 1e-11


def test_choosing_nodes_moves_no_mass(solvers):
    tt = solvers.tt("gaussian-hill", N)
    start = tt.start()
    drift = tt.snapshot(start).mass / tt.snapshot(tt.advance(start, 1)).mass - 1
    assert start.nodes is not None and abs(drift) < 1e-14


def test_a_limiter_sees_every_cell(solvers):
    tt = solvers.tt("gaussian-hill", N, scheme=("plr", "mc"))
    assert tt.start().nodes is None


def test_a_solver_that_cannot_thin_takes_over_a_thinned_state(solvers, small):
    thin, damped = small(), small(damping=Damping(viscosity=1e4))
    state = thin.start()
    spread = damped.restore(state._asdict())
    assert state.nodes is not None and spread.nodes is None
    assert abs(solvers.fields(thin, state) - solvers.fields(damped, spread)).max() < 1e-13
