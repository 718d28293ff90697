"""Stata, SPSS and SAS files, whose value labels become factors."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from penreg.design.values import label
from penreg.errors import listing, require, warn
from penreg.io.columns import with_missing

READERS = {".dta": "read_dta", ".sav": "read_sav", ".zsav": "read_sav", ".por": "read_por"}
READERS |= {".sas7bdat": "read_sas7bdat", ".xpt": "read_xport"}


def read_labelled(file: Path, encoding: str | None, na_values: list[str]) -> pd.DataFrame:
    read = getattr(require("pyreadstat", "io"), READERS[file.suffix.lower()])
    options = {"encoding": encoding} if encoding else {}
    table, about = read(str(file), dates_as_pandas_datetime=True, **options)
    table = with_missing(
        table.infer_objects(), ["", *na_values]
    )  # these formats have no missing text but the empty one
    partly_labelled = []
    for name, labels in about.variable_value_labels.items():
        seen = set(table[name].dropna().unique())
        if seen & labels.keys():
            table[name] = _as_factor(table[name], labels, seen)
            if seen - labels.keys():
                partly_labelled.append(name)
    if partly_labelled:
        warn(
            f"Only some values of {listing(partly_labelled)} have labels, so the others are levels too. If the "
            "labelled codes mean a missing value, pass them as na_values=, and the column stays numeric."
        )
    return table


def _as_factor(column: pd.Series, labels: Mapping[Any, str], seen: set[Any]) -> pd.Series:
    codes = sorted(code for code in seen | labels.keys() if isinstance(code, str) == isinstance(min(seen), str))
    names = {code: labels.get(code, label(code if isinstance(code, str) else float(code))) for code in codes}
    return column.map(names).astype(pd.CategoricalDtype(list(dict.fromkeys(names.values()))))
