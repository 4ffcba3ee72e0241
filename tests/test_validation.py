"""The validation suite's own trials and criteria, on the cases that no solver test steps."""

from importlib import import_module
from pathlib import Path

import pytest


@pytest.fixture
def trials(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "validation")
    module = import_module("trials")
    monkeypatch.setattr(module, "FIELDS", tmp_path)
    return module


@pytest.mark.parametrize(
    ("case", "day"), [("galewsky", 0.5), ("williamson6", 1), ("deformation-bells", 1)]
)
def test_tt_follows_dense_within_the_bounds_of_the_suite(trials, case, day):
    trial = trials.Trial(case, 32, (day,), halved=case != "williamson6")
    (row,) = trials.run_trial(trial)["days"].values()
    ratio, met = import_module("accuracy_report").judged(trial, day, row)
    assert met, ratio
    assert abs(row["tt"]["mass"]) < 1e-13


def test_a_lake_over_rough_ground_stays_at_rest_in_tt(trials):
    trial = trials.Trial("lake-at-rest-rough", 24, (0.5,), backends=("tt",))
    result = trials.run_trial(trial)
    assert result["days"]["0.5"]["tt"]["fastest_wind"] < result["tol"]


def test_a_long_trial_goes_on_from_the_short_one(trials):
    short = trials.Trial("cosine-bell", 12, (1,), backends=("dense",), saved=True)
    afresh = trials.run_trial(short.extended(2))["days"]["2"]["dense"]
    trials.run_trial(short)
    assert short.states_file.exists()
    continued = trials.run_trial(short.extended(2))["days"]["2"]["dense"]
    assert continued | {"seconds": 0} == afresh | {"seconds": 0}
