"""The manual's Python runs, and its links lead somewhere."""

import re
from pathlib import Path
from unittest.mock import patch

import pytest

from penreg.losses import LOSSES
from penreg.penalties import PENALTIES

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, tmp_path, monkeypatch):
    text, scope = page.read_text("utf-8"), {"__name__": "page"}
    monkeypatch.chdir(tmp_path)
    with patch.dict(LOSSES), patch.dict(PENALTIES):  # one page adds to them
        for block in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
            exec(compile(block, page.name, "exec"), scope)
    assert [link for link in re.findall(r"\]\(([^)#]+)", text) if not (page.parent / link).exists()] == []
