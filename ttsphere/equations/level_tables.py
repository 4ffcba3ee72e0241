"""The levels that `--levels` names: a number, a built-in table, or a text file of interfaces."""

import json
import re
from numbers import Integral
from os import PathLike
from pathlib import Path

import numpy as np

from ttsphere.equations.levels import PRESSURE, Levels
from ttsphere.errors import InputError

MOST_LEVELS = 1000
LARGEST_FILE = 1 << 20  # bytes
# A / 1000 hPa and B of the interfaces of NCAR's Community Atmosphere Model, version 5.
CAM30 = (
    (0.00225523952394724, 0.0),
    (0.00503169186413288, 0.0),
    (0.0101579474285245, 0.0),
    (0.0185553170740604, 0.0),
    (0.0306691229343414, 0.0),
    (0.0458674766123295, 0.0),
    (0.0633234828710556, 0.0),
    (0.0807014182209969, 0.0),
    (0.0949410423636436, 0.0),
    (0.11169321089983, 0.0),
    (0.131401270627975, 0.0),
    (0.154586806893349, 0.0),
    (0.181863352656364, 0.0),
    (0.17459799349308, 0.0393548272550106),
    (0.166050657629967, 0.0856537595391273),
    (0.155995160341263, 0.140122056007385),
    (0.14416541159153, 0.204201176762581),
    (0.130248308181763, 0.279586911201477),
    (0.113875567913055, 0.368274360895157),
    (0.0946138575673103, 0.47261056303978),
    (0.0753444507718086, 0.576988518238068),
    (0.0576589405536652, 0.672786951065063),
    (0.0427346378564835, 0.753628432750702),
    (0.0316426791250706, 0.813710987567902),
    (0.0252212174236774, 0.848494648933411),
    (0.0191967375576496, 0.881127893924713),
    (0.0136180268600583, 0.911346435546875),
    (0.00853108894079924, 0.938901245594025),
    (0.00397881818935275, 0.963559806346893),
    (0.0, 0.985112190246582),
    (0.0, 1.0),
)
TABLES = {"cam30": CAM30}

Choice = int | str | PathLike[str] | Levels


def levels_of(choice: Choice) -> Levels:
    """A number gives even sigma levels."""
    if isinstance(choice, Levels):
        return choice
    if isinstance(choice, str | PathLike):
        if table := TABLES.get(str(choice).lower()):
            a, b = np.transpose(table)
            return Levels.hybrid(PRESSURE * a, b)
        return read_levels(Path(choice))
    if not (isinstance(choice, Integral) and choice >= 2):
        raise InputError(
            f"levels is {choice!r}: give a whole number, 2 or more, {', '.join(TABLES)} or a file"
        )
    return Levels.even(int(choice))


def read_levels(path: Path) -> Levels:
    """Each row is an interface: A and B, after its number if it has one, from either end."""
    if not path.is_file():
        raise InputError(
            f"there is no file {path}; --levels takes a number, {', '.join(TABLES)}, a text table "
            "of the interfaces' A and B, or with --init the word `file`"
        )
    try:
        rows, names = _rows(path)
        if len(rows) > MOST_LEVELS + 1:
            raise InputError(f"it has {len(rows)} rows, and {MOST_LEVELS} levels are the most")
        a, b = np.transpose(rows)[-2:]
        # B is the column that reaches 1 at the ground, where A is 0.
        if 1 in (a[0], a[-1]) and 1 not in (b[0], b[-1]):
            a, b = b, a
        return Levels.hybrid(a * _unit_of(a, b, names), b)
    except InputError as error:
        raise InputError(f"the levels in {path} cannot be used: {error}") from None


def _rows(path: Path) -> tuple[list[list[float]], str]:
    """The numbers, and any heading above them."""
    if path.stat().st_size > LARGEST_FILE:
        raise InputError("it is too large for a table of A and B")
    rows: list[list[float]] = []
    heading, data = "", path.read_bytes()
    for number, line in enumerate(
        data.decode(json.detect_encoding(data), "replace").splitlines(), 1
    ):
        line = line.partition("#")[0].replace('"', " ")
        # Where semicolons or tabs part the columns, a comma is a decimal point.
        line = line.replace(",", ".") if re.search(r"\d,\d.*[;\t]|[;\t].*\d,\d", line) else line
        words = re.findall(r"[^\s,;|]+", line)
        try:
            row = [float(word) for word in words]
        except ValueError:
            # A first row with one bad entry must not pass for a heading.
            if rows or 2 * sum(word.lstrip("+-.")[:1].isdigit() for word in words) >= len(words):
                raise InputError(
                    f"line {number} is not a row of numbers; mend it, or begin it with #"
                ) from None
            heading += line
            continue
        if row and len(row) not in ({len(rows[0])} if rows else {2, 3}):
            raise InputError(
                f"line {number} has {len(row)} numbers; a row is one interface's A and B, "
                "after its number if you like"
            )
        rows += [row] * bool(row)
    if not rows:
        raise InputError("it has no rows of numbers")
    return rows, heading


def _unit_of(a: np.ndarray, b: np.ndarray, heading: str) -> float:
    """A is in Pa, in hPa or a share of 1000 hPa. Only one of those suits its size."""
    if re.search(r"\b(hpa|mb|mbar)\b", heading, re.IGNORECASE):
        return 100.0
    if re.search(r"\bpa\b", heading, re.IGNORECASE):
        return 1.0
    if a.max() < 1:
        return PRESSURE
    if a.max() < 1000:
        raise InputError(
            f"A reaches {a.max():g}, in Pa or in hPa; say which in a heading, such as `A (hPa), B`"
        )
    return 1.0
