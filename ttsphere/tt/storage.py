"""Trains in files, and in TensorLy."""

import os
import zipfile
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from ttsphere.errors import InputError
from ttsphere.files import saving
from ttsphere.tt import checks
from ttsphere.tt.train import TensorTrain, check_train

FORMAT_VERSION = 1
_VERSION_KEY = "ttsphere_train_version"


def write(file: BinaryIO, train: TensorTrain) -> None:
    arrays: dict[str, Any] = {f"core_{k}": core for k, core in enumerate(train.numpy_cores())}
    arrays[_VERSION_KEY] = FORMAT_VERSION
    np.savez(file, **arrays)


def _checked_path(path: Any) -> str:
    if not isinstance(path, str | bytes | os.PathLike) or "\0" in os.fsdecode(path):
        raise InputError(f"path must be the name of a file, not {checks.described(path)}")
    return os.fsdecode(path)


def save(path: str | os.PathLike[str], train: TensorTrain) -> None:
    """Writes a NumPy .npz archive at exactly this path. A failed write leaves an old file whole."""
    if not isinstance(train, TensorTrain):
        raise InputError("save takes the path and then the train: tt.save('x.npz', x)")
    with saving(Path(_checked_path(path))) as partial, partial.open("wb") as file:
        write(file, train)


def load(path: str | os.PathLike[str]) -> TensorTrain:
    """Reads what `save` wrote, bit for bit. Nothing in the file is executed."""
    path = _checked_path(path)
    try:
        with open(path, "rb") as file, np.lib.npyio.NpzFile(file) as archive:
            version = int(archive[_VERSION_KEY])
            if version == FORMAT_VERSION:
                return TensorTrain(archive[f"core_{k}"] for k in range(len(archive) - 1))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except (zipfile.BadZipFile, KeyError, ValueError, TypeError, EOFError) as error:
        raise InputError(f"{path} is damaged, or was not written by tt.save") from error
    raise InputError(f"{path} has format version {version}: upgrade ttsphere to read it")


def to_tensorly(train: TensorTrain) -> Any:
    """A TensorLy TTTensor on TensorLy's current backend. TensorLy must be installed."""
    check_train(train, "train")
    import tensorly

    return tensorly.tt_tensor.TTTensor([tensorly.tensor(core) for core in train.numpy_cores()])


def from_tensorly(tensor: Any) -> TensorTrain:
    """The train of a TensorLy TTTensor, or of a list of its factors."""
    import tensorly

    factors = checks.listed(getattr(tensor, "factors", tensor), "a TTTensor's factors")
    return TensorTrain(
        tensorly.to_numpy(one) if tensorly.is_tensor(one) else one for one in factors
    )
