"""Over a long run, trains hold its weakest feature to 2%."""

import numpy as np
import pytest

from ttsphere import Model, cases
from validation.compressed_runs import feature_problems as problems
from validation.compressed_runs.features import judge


def ends(steps, problem=None, **options):
    """The compressed run's report and tracer, and the dense run's tracer."""
    models = [Model(problem, **options, backend=name) for name in ("tt", "dense")]
    states = [model.advance(model.start(), steps) for model in models]
    fields = (model.dataset(state) for model, state in zip(models, states, strict=True))
    return models[0].report(states[0]), *(one.set_coords("area").tracer for one in fields)


def jet(lon, lat):
    return 40 * np.cos(np.radians(lat))


def blob(lon, lat, north, degrees):
    return np.exp(-((lon * np.cos(np.radians(lat))) ** 2 + (lat - north) ** 2) / degrees**2)


# A zonal wind keeps each feature in its own band of latitude.
BANDS = {-54: 1.0, -18: 1e-3, 18: 1e-4, 54: 1e-5}


def check_bands(ours, dense):
    for north in BANDS:
        is_near = abs(dense.lats - north) < 8
        assert abs(ours - dense).where(is_near).max() < 0.02 * dense.where(is_near).max(), north


def test_sources_over_five_decades():
    emit = [(0, north, 300, 1e-6 * share) for north, share in BANDS.items()]
    _, ours, dense = ends(960, cases.from_functions(tracer=0.0, u=jet), n=32, emit=emit)
    check_bands(ours, dense)
    masses = [float((one * one.area).where(one.lats > 36).sum()) for one in (ours, dense)]
    assert masses[0] == pytest.approx(masses[1], rel=1e-3)


@pytest.mark.slow
def test_blobs_over_five_decades_on_sampled_lines():
    def blobs(lon, lat):
        return sum(share * blob(lon, lat, north, 5) for north, share in BANDS.items())

    problem = cases.from_functions(tracer=blobs, u=jet)
    report, ours, dense = ends(1000, problem, n=48, order=2, limiter="none")
    assert report["dense_share"] == 0
    check_bands(ours, dense)


def test_a_broad_faint_blob_on_a_slope():
    def tracer(lon, lat):
        return 2 + np.sin(np.radians(lat)) + 1e-5 * blob(lon, lat, 20, 10)

    problem = cases.from_functions(tracer=tracer, u=jet)
    _, ours, dense = ends(200, problem, n=32, order=2, limiter="none")
    assert abs(ours - dense).max() < 0.02 * 1e-5


def test_the_estimate_fades_with_a_tracer_that_does():
    def decay(fields, *_):
        return {"tracer": -fields["tracer"] / 43200}

    report, ours, dense = ends(156, case="gaussian-hill", n=16, tendency=decay)
    assert dense.days == pytest.approx(12) and dense.max() < 1e-6
    assert 1 < report["error_in_units"]["tracer"] / abs(ours - dense).max() < 30


def test_a_bump_that_reaches_one_line_into_a_tile():
    """It has rank 1 there, so one row passes through it, and no column where it will spread."""
    centre = np.array([0.1, 1, 1 - np.pi / 160])
    bell = problems.Feature("bump", 0.5, tuple(centre / np.linalg.norm(centre)), 2.3, True)
    row = judge(problems.Trial("water", "rest", (bell,), 160, 20), form="trains", order=2)
    assert row["error"] < 0.02 and not row["flags"]


@pytest.mark.parametrize("seed", [2, 4])
def test_a_seeded_problem_on_blocks(seed):
    row = judge(problems.draw(seed, 80), form="blocks")
    assert row["error"] < 0.02 and not row["flags"]
