"""Small versions of the two examples."""

import runpy
from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples"


def main_of(name):
    return runpy.run_path(str(EXAMPLES / name))["main"]


def test_an_initial_state_is_recovered():
    assert main_of("recover_initial_state.py")(n=8, iterations=40) < 0.15


def test_a_learned_correction_helps_on_an_unseen_start():
    assert main_of("learn_correction.py")("dense", n=8) < 0.25
