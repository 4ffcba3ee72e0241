"""Stored results, and the tables of docs/performance.md that are made from them."""

import json
import re
from pathlib import Path

from ttsphere.files import replacing

RESULTS = Path(__file__).with_name("results")
PAGE = Path(__file__).parents[1] / "docs" / "performance.md"


def load(path):
    return json.loads(path.read_bytes()) if path.exists() else {}


def store(path, key, value):
    results = load(path) | {key: value}
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as partial:
        partial.write_text(json.dumps(results, indent=1) + "\n")


def markdown(rows):
    header, *body = ("| " + " | ".join(row) + " |" for row in rows)
    return "\n".join([header, "|" + "---|" * len(rows[0]), *body])


def publish(name, *blocks, page=PAGE):
    """Replace what stands between <!-- name --> and <!-- end name -->."""
    pattern = re.compile(rf"(<!-- {name} -->\n).*?(<!-- end {name} -->)", re.DOTALL)
    text = "".join(f"{block}\n\n" for block in blocks)
    whole, count = pattern.subn(lambda m: m[1] + text + m[2], page.read_text("utf-8"))
    if count != 1:
        raise SystemExit(f"{page} must hold the markers of {name!r} once")
    page.write_text(whole, "utf-8")
