import re
from pathlib import Path

import pytest

GUIDE = Path(__file__).parents[2] / "docs" / "tensor-trains.md"


@pytest.mark.filterwarnings("error")
def test_the_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples = re.findall(r"```python\n(.*?)```", GUIDE.read_text(encoding="utf-8"), re.DOTALL)
    assert len(examples) >= 7
    names = {}
    for example in examples:
        exec(example, names)
