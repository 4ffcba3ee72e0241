from pathlib import Path

import numpy as np
import pytest

from ttsphere import tt
from ttsphere.errors import InputError


def test_a_round_trip_keeps_every_bit(samples, tmp_path):
    x = samples.train((3,) * 12)
    tt.save(tmp_path / "x.train", x)
    assert [path.name for path in tmp_path.iterdir()] == ["x.train"]
    for saved, loaded in zip(x.cores, tt.load(tmp_path / "x.train").cores, strict=True):
        assert np.array_equal(saved, loaded)


def test_version_1_still_loads():
    x = tt.load(Path(__file__).with_name("train_version_1.npz"))
    assert x.to_dense() == pytest.approx(np.arange(24.0).reshape(2, 3, 4), abs=1e-13)


def test_other_files_are_refused(samples, tmp_path):
    tt.save(tmp_path / "whole.npz", samples.train())
    (tmp_path / "cut.npz").write_bytes((tmp_path / "whole.npz").read_bytes()[:200])
    np.savez(tmp_path / "other.npz", values=np.ones(3))
    np.savez(tmp_path / "newer.npz", ttsphere_train_version=2)
    problems = {"cut": "damaged", "other": "tt.save", "newer": "upgrade", "absent": "cannot read"}
    for name, message in problems.items():
        with pytest.raises(InputError, match=message):
            tt.load(tmp_path / f"{name}.npz")
    with pytest.raises(InputError, match="cannot write"):
        tt.save(tmp_path / "no" / "x.npz", samples.train())
