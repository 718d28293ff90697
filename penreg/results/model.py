"""What a fit holds."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from penreg.arrays import Array
from penreg.design.recipe import MatrixLayout, Recipe
from penreg.errors import ConvergenceWarning, PenregError, warn
from penreg.losses.base import Loss
from penreg.selection.criteria import Criteria
from penreg.solvers.method import Method
from penreg.solvers.path import Path, Sizes
from penreg.solvers.problem import Data, Problem


@dataclass(frozen=True)
class Facts:
    """What a summary says about a fit, as plain data."""

    call: str
    response: str
    nobs: int
    dropped: int  # rows with missing values
    gaps: dict[str, int]  # missing values, by variable
    weightless: int
    weighted: bool
    offset: str | bool  # the offset argument: a column's name, or whether there was one
    penalty: str
    alpha: float
    lambda_scale: str
    standardize: bool
    automatic: bool  # the lambdas were not given
    as_glm: bool
    solver: str
    tol: float
    has_lambda: bool = True
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Call:
    """How to make a fit again. `steps` are the members, such as relax, that were called on it since."""

    run: Callable[[Call], Any]
    name: str
    formula: str | None
    data: Any
    arguments: dict[str, Any]
    scope: Mapping[str, Any] = field(default_factory=dict)
    functions: Mapping[str, Any] = field(default_factory=dict)
    steps: tuple[tuple[str, dict[str, Any]], ...] = ()

    def text(self) -> str:
        """The call as it might have been typed, without the arguments left at their defaults."""
        formula = self.formula and (self.formula if len(self.formula) <= 160 else self.formula[:150] + " ...")
        parts = ["x, y" if formula is None else f'"{" ".join(formula.split())}", data']
        for name, value in self.arguments.items():
            if (
                value is not None
                and name != "y"
                and not (isinstance(value, str | float | int) and value == _DEFAULTS.get(name))
            ):
                parts.append(f"{name}={_brief(value)}")
        return f"{self.name}({', '.join(parts)})"


_DEFAULTS = {"penalty": "auto", "family": "gaussian", "loss": "squared", "cox_ties": "efron", "intercept": True}
_DEFAULTS |= {"lambda_scale": "glmnet", "standardize": True, "penalty_factor": 1, "contrasts": "treatment"}
_DEFAULTS |= {"na_action": "omit", "solver": "auto", "tol": 1e-6}


def _brief(value: Any) -> str:
    if isinstance(value, str):
        return f'"{value}"'
    if isinstance(value, int | float | np.generic):
        return str(value)
    if hasattr(value, "link"):
        return value.__name__ if isinstance(value, type) else f"{type(value).__name__}({type(value.link).__name__}())"
    small = isinstance(value, dict | list | tuple) and len(value) <= 6 and len(repr(value)) <= 70
    return repr(value) if small else "..."


@dataclass(frozen=True)
class Rows:
    """Which of the caller's rows were used."""

    given: int
    used: Array
    index: pd.Index | None = None  # of all the given rows, if they had one
    table: Any = None  # where arguments that name a column look for it
    column: Callable[[str], list[Any]] | None = None  # a Dask table's column, for the rows used of each partition

    @property
    def labels(self) -> pd.Index:
        everything = pd.RangeIndex(self.given) if self.index is None else self.index
        return everything if len(self.used) == self.given else everything[self.used]


@dataclass(frozen=True)
class Training:
    data: Data
    method: Method
    rows: Rows
    call: Call

    @cached_property
    def criteria(self) -> Criteria:
        return Criteria(self.data, self.method.settled(self.data))

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}


class NeedsRows(PenregError):
    """Asked of a model that lacks its training rows."""


@dataclass(frozen=True)
class Model:
    layout: Recipe | MatrixLayout
    loss: Loss  # without its rows
    path: Path
    facts: Facts
    mean: Array  # of each column
    sd: Array
    training: Training | None
    memo: dict[str, Any] = field(default_factory=dict)  # results of the rows, which a saved model keeps

    @property
    def intercept(self) -> bool:
        return self.layout.intercept and self.loss.has_intercept

    @property
    def at(self) -> Array | Sizes:
        """Where a resample must be solved to match this path."""
        return self.path.lambdas if self.path.sizes is None else Sizes(self.path.sizes, self.floor)

    @property
    def floor(self) -> float:
        return float(np.nan_to_num(self.path.lambdas[-1]))

    def trained(self, purpose: str) -> Training:
        if self.training is None:
            raise NeedsRows(f"{purpose} needs the training rows, which a loaded model does not hold. Fit it again.")
        return self.training

    def problem(self, purpose: str) -> Problem:
        data = self.trained(purpose).data
        if not isinstance(data, Problem):
            raise NeedsRows(f"{purpose} needs the rows in memory, not in a Dask table. Fit a sample of them.")
        return data

    def remembered(self, key: str, compute: Callable[[], Any]) -> Any:
        if key not in self.memo:
            self.memo[key] = compute()
        return self.memo[key]

    def derived(
        self, path: Path, method: Method | None, step: tuple[str, dict[str, Any]] | None, **facts: Any
    ) -> Model:
        """Another model of the same rows."""
        training = self.training
        if training is not None:
            steps = training.call.steps + ((step,) if step else ())
            training = replace(training, method=method or training.method, call=replace(training.call, steps=steps))
        return replace(self, path=path, training=training, facts=replace(self.facts, **facts), memo={})


def penalty_name(alpha: float) -> str:
    return {0.0: "ridge", 1.0: "lasso"}.get(alpha, "elasticnet")


def model_key(path: Path, at: int) -> str:
    return f"{float(path.lambdas[at])!r} {int(path.slopes[at].any(axis=0).sum())}"


def say_trouble(paths: Iterable[Path], method: Method, where: str = "") -> None:
    """Warn, once for all the paths, of fits that are not what was asked for."""
    paths, tol = list(paths), method.options.tol
    if any(path.diverging for path in paths):
        warn(
            f"Separation{where}: unpenalised columns fit some rows perfectly, so their coefficients run off to "
            "infinity and mean little. Penalise every column, or drop those that separate."
        )
    elif method.promises_tol and (missed := [k for path in paths for k in path.kkt[path.kkt > tol]]):
        warn(
            f"The solver did not converge{where} at {len(missed):,} of {sum(map(len, paths)):,} lambdas: the "
            f"violation reached {max(missed):.2g}, against tol={tol:g}. Raise tol or the smallest lambda"
            f"{', or give more epochs in control' if 'epochs' in method.controls else ''}.",
            ConvergenceWarning,
        )
    elif any(path.unfinished for path in paths):
        remedy = "Give more epochs in control" if "epochs" in method.controls else 'Try solver="auto"'
        warn(f"The solver ({method.title}) did not converge{where} within its budget. {remedy}.", ConvergenceWarning)
