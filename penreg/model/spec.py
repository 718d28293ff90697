"""How to fit a model from a table: a value that can be run on any of its rows."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from penreg.arrays import Array
from penreg.design.arrow import to_pandas
from penreg.resampling.plan import CvPlan

PER_ROW = ("y", "weights", "offset")
LONGEST_FORMULA, LONGEST_VALUE, MOST_ITEMS = 160, 70, 6  # beyond these, a printed call abbreviates

_DEFAULTS = {"penalty": "auto", "family": "gaussian", "loss": "squared", "cox_ties": "efron", "intercept": True}
_DEFAULTS |= {"lambda_scale": "glmnet", "standardize": True, "penalty_factor": 1, "contrasts": "treatment"}
_DEFAULTS |= {"na_action": "omit", "solver": "auto", "tol": 1e-6}
_DEFAULTS |= {"asparse": 0.05, "hierarchy": False, "tau": 0.5, "type_multinomial": "ungrouped"}


@dataclass(frozen=True)
class Step:
    """A member that was called on the fit: "relax", "adaptive", or "at", which holds the rule that picks lambda."""

    name: str
    arguments: Mapping[str, Any]
    plan: CvPlan | None = None  # the cross-validation behind the rule, if not the default one
    outcome: Mapping[str, Any] | None = None  # what it picked, for other data, which the plan would not suit

    def on_other_data(self) -> Step:
        return self if self.outcome is None else Step(self.name, self.outcome)


@dataclass(frozen=True)
class Spec:
    entry: str  # "penlm", "penglm" or "fit_matrix"
    formula: str | None
    data: Any  # a table, a matrix, or a function that gives the matrix back
    arguments: dict[str, Any]
    scope: Mapping[str, Any] = field(default_factory=dict)  # where the formula finds what the data lack
    functions: Mapping[str, Any] = field(default_factory=dict)
    vectors: Mapping[str, Any] = field(default_factory=dict)  # those of its variables with a value for each row
    steps: tuple[Step, ...] = ()
    source_rows: Array | None = None  # if its data are some of another fit's rows, which may repeat or lack a level

    @property
    def variables(self) -> Mapping[str, Any]:
        return {**self.scope, **self.vectors} if self.vectors else self.scope

    def has_own_function(self, name: str) -> bool:
        return name in self.functions or callable(self.scope.get(name))

    def with_data_at_hand(self) -> Spec:
        return replace(self, data=self.data()) if callable(self.data) else self

    def on_rows(self, used: Array, rows: Array) -> Spec:
        """The same procedure on some `rows`, which count among the positions `used` of the data."""
        positions = used[rows]
        arguments = {name: _taken(self.arguments[name], positions) for name in PER_ROW if name in self.arguments}
        return replace(
            self,
            data=_taken(self.with_data_at_hand().data, positions),
            arguments=self.arguments | arguments,
            source_rows=rows,
            vectors={name: _taken(vector, positions) for name, vector in self.vectors.items()},
            steps=tuple(replace(step, plan=step.plan and step.plan.on_rows(rows)) for step in self.steps),
        )

    def text(self) -> str:
        """The call as it might have been typed, without the arguments left at their defaults."""
        parts = ["x, y"]
        if self.formula is not None:
            formula = " ".join(self.formula.split())
            if len(formula) > LONGEST_FORMULA:
                formula = formula[:LONGEST_FORMULA].rsplit(" ", 1)[0] + " ..."
            parts = [f'"{formula}", data']
        for name, value in self.arguments.items():
            is_default = value is None or (isinstance(value, str | float | int) and value == _DEFAULTS.get(name))
            if name != "y" and not is_default:
                parts.append(f"{name}={_brief(value)}")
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
