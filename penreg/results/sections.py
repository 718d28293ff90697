"""What a result contributes to a report, and whether it is of the report's own model."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from penreg.arrays import Array
from penreg.display.document import Block, Shown, Table, as_html, figure, p_value
from penreg.errors import PenregError
from penreg.model.model import Model
from penreg.path.models import Path

SAME = 1e-9  # a relative difference that is only rounding


class Section(NamedTuple):
    heading: str
    html: str
    terms: Sequence[str] = ()  # that it is about


class Origin(NamedTuple):
    """What tells one fit from another, without its rows; and one of its models, for a result that depends on `s`."""

    call: str
    of_rows: Array
    notes: Sequence[str]
    path: Path | None

    @classmethod
    def of(cls, model: Model, path: Path | None) -> Origin:
        of_rows = np.concatenate([[model.info.nobs, model.path.null_deviance], model.mean, model.sd])
        return cls(model.info.call, of_rows, model.info.notes, path)

    def unlike(self, own: Origin) -> tuple[str, str] | None:
        """If this is not the report's `own` model: a few words for the heading, and a sentence."""
        same_rows = _are_close(self.of_rows, own.of_rows)
        if same_rows and self.path is not None and own.path is not None and _are_one_model(self.path, own.path):
            return None
        if not same_rows or self.call != own.call:
            which = f"{self.call}{' on other data' if self.call == own.call else ''}"
            return "another fit", f"This is not of the report's model, but of {which}."
        if self.path is None or own.path is None:
            return None
        sentence = (
            f"This is not of the report's model, which has {_place(own.path)}, but of one with {_place(self.path)}."
        )
        return "another model of this fit", " ".join(
            [sentence, *(each for each in self.notes if each not in own.notes)]
        )


def _are_close(first: Array, second: Array) -> bool:
    return first.shape == second.shape and np.allclose(first, second, SAME, 0, equal_nan=True)


def _are_one_model(first: Path, second: Path) -> bool:
    columns = np.union1d(first.support, second.support)
    return _are_close(first.lambdas, second.lambdas) and _are_close(first.slopes_on(columns), second.slopes_on(columns))


def _place(path: Path) -> str:
    size = f"size {path.df[0]:,}"
    return size if np.isnan(path.lambdas[0]) else f"lambda = {figure(path.lambdas[0])} and {size}"


class Includable(Shown):
    """A result that `report(include=...)` takes."""

    _origins: tuple[Origin, ...] = ()  # A table or a comparison of several fits has none, and names them itself.
    _validates = False  # it scores a model on rows that the model did not see

    def _of(self, model: Model, path: Path | None = None) -> Self:
        """The result, marked with a fit that it belongs to. `path` holds its one model, if it depends on `s`."""
        self._origins += (Origin.of(model, path),)
        return self

    def _section(self) -> Section:
        heading, blocks = self._document()
        return Section(heading, as_html("", blocks))


class _Plain(Includable):
    """Any table, such as that of `anova` or `k_check`."""

    def __init__(self, table: pd.DataFrame) -> None:
        self.table = table

    def _document(self) -> tuple[str, Sequence[Block]]:
        def text(column: Any, value: Any) -> str:
            if not isinstance(value, float):
                return str(value)
            return p_value(value) if column in ("p_value", "p_adjusted") else figure(value)

        table = self.table
        rows = [[str(label), *map(text, table, row)] for label, *row in table.itertuples()]
        headers = [str(table.index.name or ""), *map(str, table)]
        return str(table.attrs.get("title", "Table")), [Table(headers, rows, str(table.columns.name or ""))]


def sections_of(include: Any, own: Origin) -> tuple[list[Section], list[Section]]:
    """Those that validate the report's `own` model, and the others."""
    is_list = isinstance(include, Iterable) and not isinstance(include, str | pd.DataFrame)
    results = [_Plain(each) if isinstance(each, pd.DataFrame) else each for each in (include if is_list else [include])]
    for result in results:
        if not isinstance(result, Includable):
            raise PenregError(
                "include takes a list of the results of infer(), pool(), validate(), compare(), stability(), "
                "cv_alpha(), cv_gamma(), modelsummary(), emmeans() and the avg_ members, or DataFrames, "
                f"not a {type(result).__name__}."
            )
    validations, others = list[Section](), list[Section]()
    for result in results:
        section, labels = result._section(), [each.unlike(own) for each in result._origins]
        label = labels[0] if labels and all(labels) else None
        if label is not None:
            words, sentence = label
            section = Section(f"{section.heading} (of {words})", as_html("", [sentence, ""]) + section.html)
        (validations if result._validates and label is None else others).append(section)
    return validations, others
