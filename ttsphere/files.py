"""Writing files so that a crash leaves the old content or the new, and never a mixture."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ttsphere.errors import InputError

PARTIAL = ".partial"


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A temporary path, which becomes `path` once it is whole and on the disk."""
    partial = path.with_name(path.name + PARTIAL)
    try:
        yield partial
        flush(partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def flush(path: Path) -> None:
    with path.open("r+b") as file:
        os.fsync(file)


def write_json(path: Path, content: Any) -> None:
    with replacing(path) as partial:
        partial.write_text(json.dumps(content, indent=2) + "\n", encoding="utf-8")


def check_version(path: Path, found: int, supported: int) -> None:
    if found > supported:
        raise InputError(
            f"{path} has format version {found}, and this ttsphere reads up to {supported}; "
            "upgrade ttsphere"
        )


def too_short(path: Path) -> InputError:
    return InputError(
        f"{path} is missing or holds less than the run wrote; put it back, or start the run again"
    )
