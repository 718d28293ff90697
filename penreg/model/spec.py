"""How to fit a model from a table: a value that can be run on any of its rows."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from penreg.arrays import Array
from penreg.design.arrow import to_pandas
from penreg.design.recipe import Layout
from penreg.model.arguments import Arguments
from penreg.problem.rows import Problem
from penreg.resampling.request import FoldRequest

if TYPE_CHECKING:
    from penreg.model.model import Model, Training

PER_ROW = ("y", "weights", "offset")
LONGEST_FORMULA, LONGEST_VALUE, MOST_ITEMS = 160, 70, 6  # beyond these, a printed call abbreviates


class Step:
    """A choice made from the data, recorded as the way to make it, so that other rows can make it afresh.

    A step acts before the path is solved, or on the fitted model. The kinds are in `steps/`.
    """

    def prepare(self, training: Training) -> Training:
        """Change what is about to be fitted."""
        return training

    def apply(self, model: Model) -> Model:
        """Derive a new model from a fitted one."""
        return model

    def on_rows(self, rows: Array) -> Step:
        """The same step for some of the rows used."""
        return self

    def after_update(self) -> tuple[Step, ...]:
        """What stands for this step once update() has changed the call. Its folds may not suit the new rows."""
        return (self,)

    def response_chose_columns(self, problem: Problem, layout: Layout) -> bool:
        """Whether it looked at the response to leave columns out, which voids classical standard errors."""
        return False


@dataclass(frozen=True)
class Spec:
    entry: str  # "penlm", "penglm" or "fit_matrix"
    formula: str | None
    data: Any  # a table, a matrix, or a function that gives the matrix back
    arguments: Arguments = field(default_factory=Arguments)
    scope: Mapping[str, Any] = field(default_factory=dict)  # where the formula finds what the data lack
    functions: Mapping[str, Any] = field(default_factory=dict)
    vectors: Mapping[str, Any] = field(default_factory=dict)  # those of its variables with a value for each row
    steps: tuple[Step, ...] = ()
    folds: FoldRequest = field(default_factory=FoldRequest)  # of a cross-validation that made a choice
    source_rows: Array | None = None  # if its data are some of another fit's rows, which may repeat or lack a level
    random_factor: Array | None = None  # then, the codes on them of the random factor that makes that fit's folds
    drawn_whole: tuple[int, ...] = ()  # and the random terms of which a bootstrap drew whole groups

    @property
    def variables(self) -> Mapping[str, Any]:
        return {**self.scope, **self.vectors} if self.vectors else self.scope

    def has_own_function(self, name: str) -> bool:
        return name in self.functions or callable(self.scope.get(name))

    def then(self, step: Step, folds: FoldRequest | None = None) -> Spec:
        """The procedure with one more step, which may have split the rows as `folds` says."""
        return replace(
            self, steps=(*self.steps, step), folds=folds if folds and folds.says_how_to_split else self.folds
        )

    def with_data_at_hand(self) -> Spec:
        return replace(self, data=self.data()) if callable(self.data) else self

    def on_rows(self, used: Array, rows: Array) -> Spec:
        """The same procedure on some `rows`, which count among the positions `used` of the data."""
        positions = used[rows]
        arguments = {name: _taken(getattr(self.arguments, name), positions) for name in PER_ROW}
        return replace(
            self,
            data=_taken(self.with_data_at_hand().data, positions),
            arguments=replace(self.arguments, **arguments),
            source_rows=rows,
            random_factor=None if self.random_factor is None else self.random_factor[rows],
            vectors={name: _taken(vector, positions) for name, vector in self.vectors.items()},
            steps=tuple(step.on_rows(rows) for step in self.steps),
            folds=FoldRequest(),
        )

    def text(self) -> str:
        """The call as it might have been typed, without the arguments left at their defaults."""
        parts = ["x, y"]
        if self.formula is not None:
            formula = " ".join(self.formula.split())
            if len(formula) > LONGEST_FORMULA:
                formula = formula[:LONGEST_FORMULA].rsplit(" ", 1)[0] + " ..."
            parts = [f'"{formula}", data']
        parts += [f"{name}={_brief(value)}" for name, value in self.arguments.stated().items() if name != "y"]
        return f"{self.entry}({', '.join(parts)})"


def _taken(values: Any, positions: Array) -> Any:
    if values is None or isinstance(values, str):
        return values
    if sp.issparse(values):
        return values.tocsr()[positions]
    values = to_pandas(values)
    if isinstance(values, pd.Series | pd.DataFrame):
        return values.take(positions).reset_index(drop=True)
    return values[positions] if isinstance(values, pd.Categorical | pd.Index) else np.asarray(values)[positions]


def _brief(value: Any) -> str:
    if isinstance(value, str):
        return f'"{value}"'
    if isinstance(value, int | float | np.generic):
        return str(value)
    if hasattr(value, "link"):
        return value.__name__ if isinstance(value, type) else f"{type(value).__name__}({type(value.link).__name__}())"
    small = isinstance(value, dict | list | tuple) and len(value) <= MOST_ITEMS and len(repr(value)) <= LONGEST_VALUE
    return repr(value) if small else "..."
