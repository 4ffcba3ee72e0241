"""Imports point only to lower layers, in the order that docs/architecture.md gives."""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).parents[1]


def imported_layers(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        else:
            continue
        yield from (name.split(".")[1] for name in names if name.startswith("ttsphere."))


def test_imports_follow_the_layers():
    page = (ROOT / "docs" / "architecture.md").read_text("utf-8")
    layers = re.findall(r"^\| `(\w+)` \|", page, re.MULTILINE)
    for path in sorted((ROOT / "ttsphere").rglob("*.py")):
        own = Path(path.relative_to(ROOT).parts[1]).stem
        if own not in ("__init__", "__main__"):
            assert own in layers, f"{own} is missing from docs/architecture.md"
            above = set(imported_layers(path)) & set(layers[layers.index(own) + 1 :])
            assert not above, f"{path} imports {above}"
