"""The manual's Python runs, and its links lead somewhere."""

import re
from pathlib import Path

import pytest

from penreg import losses

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, tmp_path, monkeypatch):
    text, scope = page.read_text("utf-8"), {"__name__": "page"}
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(losses, "FAMILIES", dict(losses.FAMILIES))  # one page adds a loss
    for block in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        exec(compile(block, page.name, "exec"), scope)
    assert [link for link in re.findall(r"\]\(([^)#]+)", text) if not (page.parent / link).exists()] == []
