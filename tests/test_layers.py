"""Imports run one way, in the order of docs/architecture.md, and no two types share a name."""

import ast
import re
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).parents[1]
TREES = {file: ast.parse(file.read_text("utf-8")) for file in (ROOT / "penreg").rglob("*.py")}


def test_each_package_imports_only_from_those_above_it():
    rows = re.findall(r"^\| (`.*?) \|", (ROOT / "docs/architecture.md").read_text().split("## The types")[0], re.M)
    rank = {name: at for at, row in enumerate(rows) for name in re.findall(r"`(\w+)", row)}
    rank |= {"_version": 0, "__init__": len(rows)}
    for file, tree in TREES.items():
        own = file.relative_to(ROOT / "penreg").parts[0].removesuffix(".py")
        for node in ast.walk(tree):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("penreg."):
                assert rank[node.module.split(".")[1]] <= rank[own], f"{file} imports {node.module}"


def test_no_two_types_share_a_name():
    names = Counter(node.name for tree in TREES.values() for node in tree.body if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1 and not name.startswith("_")] == []
