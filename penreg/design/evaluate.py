"""Evaluating an expression on a table, by walking its tree. No text is ever run as code."""

from __future__ import annotations

import contextlib
import datetime
import inspect
from collections import ChainMap
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from penreg.arrays import Array
from penreg.design import dates
from penreg.design.alternatives import alternative
from penreg.design.call_site import CallSite
from penreg.design.functions import BINARY, COMPARING, CONSTANTS, FUNCTIONS, LITERALS, UNARY
from penreg.design.imputation import Fill, filled, is_gap_indicator
from penreg.design.matching import call_as_r
from penreg.design.syntax import Node, deparse, walk
from penreg.design.values import (
    Columns,
    Factor,
    Value,
    as_factor,
    from_column,
    from_python,
    length,
    numeric,
    take,
    to_python,
)
from penreg.errors import PenregError, listing, outside_frame, suggest, warn

MANY_COLUMNS = 100
_ABSENT = object()


def caller_scope() -> ChainMap[str, Any]:
    """The variables of the code that called into this package."""
    frame = outside_frame()[0]
    return ChainMap() if frame is None else ChainMap(frame.f_locals, frame.f_globals)


@dataclass
class Context:
    """What a formula took from outside itself. All but `functions` is plain JSON."""

    state: dict[tuple[str, str], Any] = field(default_factory=dict)  # knots, centres and the like, by call
    constants: dict[str, list[Any]] = field(default_factory=dict)  # values from the caller's scope
    functions: dict[str, Any] = field(default_factory=dict)  # the caller's own
    fills: dict[str, Fill] = field(default_factory=dict)  # what stands for a missing value, by column


def _warn_of_no_match(call: CallSite, left: Value | None, right: Value | None) -> None:
    """A factor that is compared with values of which it has none gives the same answer on every row."""
    if left is None or right is None:
        return
    for column, given, name in ((left, right, call.arguments[0]), (right, left, call.arguments[1])):
        if isinstance(column, Factor) and length(given) < length(column):
            wanted = as_factor(given).used().labels
            if wanted and not set(wanted) & set(column.labels):
                warn(
                    f"{call.label} is the same on every row, since {name} has no level {listing(wanted)}. Its levels "
                    f"are {listing(column.labels)}."
                )


class _Located(PenregError):
    """An error that already names its place."""


class Evaluator:
    def __init__(
        self, table: pd.DataFrame, context: Context, mode: str, scope: Mapping[str, Any] | None = None,
        rows: Array | None = None,
    ) -> None:  # fmt: skip
        self.table, self.context, self.mode, self.scope, self.rows = table, context, mode, scope or {}, rows
        self.n = len(table) if rows is None else len(rows)
        self.columns: dict[str, Value] = {}
        self.vectors: dict[str, Any] = {}  # variables of the caller's with a value for each row
        self._filling = False

    def preload(self, names: list[str]) -> None:
        """Fetch many plain numeric columns as one block, which is far quicker than one by one."""
        if len(names) < MANY_COLUMNS or not self.table.columns.is_unique:
            return
        places = self.table.columns.get_indexer(names)
        plain = np.array([isinstance(dtype, np.dtype) and dtype.kind in "iuf" for dtype in self.table.dtypes])
        places = places[(places >= 0) & plain[places]]
        block = self.table.take(places, axis=1).to_numpy(float).T
        self.columns.update(zip(self.table.columns[places], block if self.rows is None else block[:, self.rows]))

    def column(self, name: str) -> Value | None:
        """What a name holds, if that is a value for each row."""
        with contextlib.suppress(_Located):
            self._lookup(name)
        return None if name in self.context.constants else self.columns.get(name)

    def constant(self, node: Node) -> Value | None:
        """An option of a term, such as the k of a smooth."""
        try:
            return self._value(node)
        except _Located as error:
            raise PenregError(*error.args) from error.__cause__

    def predictor(self, node: Node) -> Value:
        """A `variable` whose columns have their gaps filled, if the model does that."""
        self._filling = bool(self.context.fills)
        try:
            return self.variable(node)
        finally:
            self._filling = False

    def variable(self, node: Node) -> Value:
        """An expression that must give a value for each row."""
        if node.kind == "name" and node.value in self.columns and not self._filling:
            return self.columns[node.value]
        try:
            with np.errstate(all="ignore"):
                value = self._value(node)
        except _Located as error:
            raise PenregError(*error.args) from error.__cause__
        if value is None or length(value) != self.n:
            if node.kind == "name":
                raise PenregError(self._unknown(node.value))
            raise PenregError(f"{deparse(node)} must give one value for each of the {self.n:,} rows.")
        return value

    def _unknown(self, name: str) -> str:
        if self.mode == "replay":
            return f"newdata has no column {name!r}, which the model needs. Add it."
        return f"{name!r} is not a column of the data. {suggest(name, self.table.columns)}"

    def _value(self, node: Node) -> Value | None:
        kind, value, parts, tags = node
        if kind == "name":
            found = LITERALS[value] if value in LITERALS and not tags else self._lookup(value)
            fill = self.context.fills.get(value) if self._filling else None
            return found if fill is None or found is None else filled(found, fill)
        if kind == "number":
            return np.array([value])
        if kind == "text":
            return Factor(np.zeros(1, int), (value,), is_text=True)
        if kind == "group":
            return self._value(parts[0])
        own = self._own_function(node) if kind == "call" else None
        if self._filling and is_gap_indicator(node):
            values = [self._lookup(parts[0].value)]
        else:
            values = [self._value(part) for part in parts]
        keywords = tags if kind == "call" else ("",) * len(parts)
        call = CallSite(deparse(node), tuple(map(deparse, parts)), keywords, self.context.state, self.mode)
        try:
            if own is not None:
                return self._call_own(own, call, values, tags)
            if kind == "sum":
                total = values[0]
                for sign, each in zip(tags[1:], values[1:]):
                    total = BINARY[sign](call, total, each)
                return total
            if value not in (table := {"call": FUNCTIONS, "unary": UNARY, "binary": BINARY}[kind]):
                raise PenregError(f"the operator {value} is not available")
            if value in COMPARING:
                values = [
                    self._as_compared(each, other, side) for each, other, side in zip(values, values[::-1], parts[::-1])
                ]
                if self.mode == "learn" and value in ("==", "!=", "%in%"):
                    _warn_of_no_match(call, *values)
            return call_as_r(table[value], call, values)
        except (ValueError, TypeError, IndexError, ZeroDivisionError, OverflowError) as error:
            reason = str(error).rstrip(".").rpartition("<locals>.")[2]
            raise _Located(f"In {call.label}: {reason}.") from (None if isinstance(error, PenregError) else error)

    def _as_compared(self, value: Value | None, other: Value | None, other_node: Node) -> Value | None:
        """Text that is compared with dates is a date, as in R."""
        if not isinstance(value, Factor) or isinstance(other, Factor):
            return value
        if self.context.state.get((other_node.value, "kind")) == "text" and np.isfinite(numeric(other)).any():
            raise PenregError(f"{deparse(other_node)} held text in the training rows, and here it does not. Give text")
        names = (node.value for node in walk(other_node) if node.kind == "name" and node.value in self.table.columns)
        dated = next((self.table[name] for name in names if dates.holds_dates(self.table[name])), None)
        if dated is not None:
            return np.array([*(dates.text_as_days(text, dates.time_zone(dated)) for text in value.labels), np.nan])[
                value.codes
            ]
        if (text := next(filter(dates.YEAR_FIRST.fullmatch, value.labels), None)) and np.isfinite(numeric(other)).any():
            raise PenregError(
                f"{text!r} looks like a date, but {deparse(other_node)} holds no dates. "
                "Convert the column with pandas.to_datetime"
            )
        return value

    def _in_scope(self, name: str) -> Any:
        first, *attributes = name.split(".")
        found = self.scope.get(first, _ABSENT)
        for attribute in attributes:
            found = _ABSENT if attribute.startswith("_") else getattr(found, attribute, _ABSENT)
        return self.scope.get(name, found)

    def _lookup(self, name: str) -> Value | None:
        if name not in self.columns and name in self.table.columns:
            column = self.table[name]
            if isinstance(column, pd.DataFrame):
                raise _Located(f"The data has {column.shape[1]} columns named {name!r}. Rename all but one.")
            self.columns[name] = from_column(column if self.rows is None else column.iloc[self.rows], name)
        if name in self.columns and name not in self.context.constants:
            return self.columns[name]
        if name in self.context.constants:
            return from_python(self.context.constants[name], name)
        thing = self._in_scope(name)
        if not isinstance(thing, np.ndarray | np.generic | pd.Series | pd.DataFrame | pd.Index | pd.Categorical
                          | str | int | float | list | tuple | range | datetime.date):  # fmt: skip
            if name in CONSTANTS:
                return CONSTANTS[name]
            raise _Located(self._unknown(name))
        try:
            value = from_python(thing, name)
        except (ValueError, TypeError):
            raise _Located(self._unknown(name)) from None
        if length(value) != len(self.table) or not np.iterable(thing) or isinstance(thing, str):
            self.context.constants[name] = to_python(value)
            return value
        if isinstance(thing, pd.Series | pd.DataFrame) and not thing.index.equals(self.table.index):
            raise _Located(f"The index of {name!r} differs from the data's. Make it a column of the data.")
        self.vectors[name] = thing.copy() if hasattr(thing, "copy") else thing
        self.columns[name] = take(value, self.rows)
        return self.columns[name]

    def _own_function(self, call: Node) -> Any:
        """The caller's function of this name. One that they merely imported does not hide a built-in one."""
        name = call.value
        functions, found = self.context.functions, self._in_scope(name)
        defined_there = inspect.isfunction(found) and found.__module__ == self.scope.get("__name__")
        if name not in functions and callable(found) and (name not in FUNCTIONS or defined_there):
            functions[name] = found
        if name not in functions and name not in FUNCTIONS:
            close = suggest(name, FUNCTIONS)
            hint = close if close.startswith("Did") else "Define it before fitting, or compute the column first."
            hint = alternative(call) or hint
            raise _Located(f"The formula calls {name}(), which is not a known function. {hint}")
        return functions.get(name)

    def _call_own(self, function: Any, call: CallSite, values: list[Any], keywords: tuple[str, ...]) -> Value:
        index = self.table.index if self.rows is None else self.table.index[self.rows]
        given = [
            self._for_python(value, index, label in self.context.constants or not label[0].isalpha())
            for value, label in zip(values, call.arguments)
        ]
        positional = [value for keyword, value in zip(keywords, given) if not keyword]
        result = function(*positional, **{keyword: value for keyword, value in zip(keywords, given) if keyword})
        labelled = isinstance(result, pd.Series | pd.DataFrame)
        if labelled and not (result.index.equals(index) or result.index.equals(pd.RangeIndex(len(index)))):
            raise PenregError("the function returned rows in another order")
        return from_python(result, call.label)

    def _for_python(self, value: Value | None, index: pd.Index, constant: bool) -> Any:
        if value is None or isinstance(value, Columns):
            return value and value.values.T
        if length(value) == self.n and not (self.n == 1 and constant):
            return pd.Series(value if isinstance(value, np.ndarray) else to_python(value), index)
        items = [int(item) if isinstance(item, float) and item.is_integer() else item for item in to_python(value)]
        return items[0] if len(items) == 1 else items
