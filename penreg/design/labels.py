"""New rows' labels that are spelt otherwise than in the training rows: 1 for "001", or a date for a Timestamp."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from penreg.design.dates import SECONDS_A_DAY
from penreg.design.evaluate import Evaluator
from penreg.design.groupings import in_double_precision, level_label
from penreg.design.syntax import Node, r_number
from penreg.errors import PenregError, listing

TEXT, NUMBERS, DATES, ZONED = "text", "numbers", "dates", "times with a zone"
_KEEPING_LABELS = ("factor", "as.factor", "C", "ordered", "as.ordered", "relevel", "as.character")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,3})?")
_DATE = re.compile(r"\d{4}[-/]\d\d?[-/]\d\d?(?:[ T]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[-+]\d\d:\d\d)?)?")
_LOGICALS = {"true": "1", "false": "0"}


def labelled_column(node: Node) -> str | None:
    """The column whose own values are a factor's labels, as in g, factor(g) or relevel(factor(g), "b")."""
    while node.kind == "call" and node.value in _KEEPING_LABELS and node.parts:
        if "labels" in node.tags or len(node.parts) > 2 or node.tags[0]:
            return None
        node = node.parts[0]
    return node.value if node.kind == "name" else None


def kind_of(column: pd.Series) -> str:
    """Logicals count as the numbers 0 and 1."""
    if isinstance(column.dtype, pd.StringDtype) or (column.dtype == object and _starts_with_text(column)):
        return TEXT
    values = column.dropna()
    values = values.cat.categories if isinstance(values.dtype, pd.CategoricalDtype) else values
    if not len(values) or pd.api.types.infer_dtype(values) in ("string", "mixed", "mixed-integer"):
        return TEXT
    first = values.array[0]
    return TEXT if isinstance(first, str) else _meaning(level_label(first))[0]


def _starts_with_text(column: pd.Series) -> bool:
    return len(column) > 0 and isinstance(column.iat[0], str)


def with_known_labels(evaluator: Evaluator, nodes: Sequence[Node], levels: Sequence[str], joiner: str) -> Evaluator:
    """An evaluator whose columns for `nodes` are spelt as in training, where their combinations had these levels."""
    table = respelt = evaluator.table
    for at, name in enumerate(map(labelled_column, nodes)):
        if name is None or name not in table.columns or table[name].ndim > 1:
            continue
        given, trained = kind_of(table[name]), evaluator.context.state.get((name, "kind"))
        if given == trained == TEXT:  # two spellings of text are two labels, as "1.1" and "1.10" are
            continue
        known = levels if len(nodes) == 1 else _labels_of_part(levels, joiner, len(nodes), at)
        if known and (column := _respelt(name, table[name], given, known, trained)) is not None:
            respelt = respelt.copy(deep=False)
            respelt[name] = column
    return evaluator if respelt is table else Evaluator(respelt, evaluator.context, "replay")


def _labels_of_part(levels: Sequence[str], joiner: str, count: int, at: int) -> list[str]:
    """One variable's labels among some combinations. A time may hold the joiner; other text that does is left out."""
    part = f"({_DATE.pattern}|(?:(?!{joiner}).)*)"
    matches = map(re.compile(joiner.join([part] * count)).fullmatch, levels)
    return list(dict.fromkeys(match[at + 1] for match in matches if match))


def _meaning(label: str) -> tuple[str, Decimal | str]:
    """The kind of value that a label spells, and that value. A date's is its count of days."""
    bare = label.strip()
    if _NUMBER.fullmatch(number := _LOGICALS.get(bare.lower(), bare)):
        return NUMBERS, Decimal(number)
    if _DATE.fullmatch(bare):
        with contextlib.suppress(ValueError):
            stamp = pd.Timestamp(bare)
            return (DATES if stamp.tz is None else ZONED), Decimal(r_number(stamp.timestamp() / SECONDS_A_DAY))
    return TEXT, label


def _respelt(name: str, column: pd.Series, given: str, known: Sequence[str], trained: str | None) -> Any:
    """The column in the `known` labels, or None if it can stay. An older model file does not say its `trained` kind."""
    codes, values = pd.factorize(in_double_precision(column))
    labels = [level_label(each) for each in values.tolist()]
    exact = set(known) if given != NUMBERS or trained == NUMBERS else set()  # 1 may stand for "001" as well as "1"
    if given in (TEXT, NUMBERS) and exact.issuperset(labels):
        return None
    spellings: dict[Decimal | str, list[str]] = {}
    kinds = {trained or TEXT}  # of which an unknown label is a new level
    for each, (kind, value) in zip(known, map(_meaning, known)):
        spellings.setdefault(value, []).append(each)
        if trained in (None, TEXT):
            kinds.add(kind)
    for at, label in enumerate(labels):
        kind, value = _meaning(label)
        found = [label] if label in exact else spellings.get(value, [])
        if len(found) > 1:
            raise PenregError(f"In {name}, {label} could mean any of the labels {listing(found)}. Give it as text.")
        if not found and kind not in kinds and given != trained:
            raise PenregError(
                f"{name} was a factor with labels such as {listing(known[:3])} in the training rows, but here it "
                f"holds {given}, such as {listing([label])}. Give labels of the same type, for new groups too."
            )
        labels[at] = found[0] if found else label
    return pd.Categorical(np.array([*labels, None], object)[codes])
