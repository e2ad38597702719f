"""The examples in the pages on inference and formulas run."""

import re
from pathlib import Path

import pytest


@pytest.mark.parametrize("page", ["inference.md", "formulas.md"])
def test_examples_run(page):
    text = (Path(__file__).parents[2] / "docs" / page).read_text()
    exec("\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), {})
