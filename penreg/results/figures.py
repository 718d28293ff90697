"""What each plot of a fit shows."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from penreg.arrays import Array
from penreg.display import plots
from penreg.display.path_plot import MOST_NAMES, draw_path
from penreg.errors import PenregError, one_of
from penreg.results.choice import CV_RULES, Choice, by_rule
from penreg.results.folds import Validation
from penreg.results.model import Model
from penreg.selection.criteria import CURVES
from penreg.solvers.path import Path

SIZE = "Non-zero coefficients"
_XLABELS = {"lambda": "lambda", "norm": "L1 norm", "dev": "Share of deviance explained", "df": SIZE}
_CRITERIA = {"gcv": "GCV", "loo": "Leave-one-out mean squared error", "aic": "AIC", "bic": "BIC"}
_CRITERIA |= {"edf": "Effective degrees of freedom", "rss": "Residual sum of squares"}


def term_norms(model: Model) -> Array:
    """||X_term b_term|| / sqrt(n), with a row for each term."""

    def compute() -> Array:
        space = model.trained("plot_path()").criteria.space
        columns, coefs = space.coordinates(model.path)
        squares = np.zeros((len(model.layout.term_labels) + 1, len(model.path)))
        np.add.at(squares, space.penalty.group[columns], coefs[:, 0].T ** 2)  # type: ignore[attr-defined]
        return np.sqrt(squares[:-1])

    return model.remembered("term norms", compute)


def _position(path: Path, xvar: str) -> Array:
    if xvar == "norm":
        return np.linalg.norm(path.slopes * path.scale, axis=1).sum(axis=1)
    return {"lambda": path.lambdas, "dev": path.dev_ratio, "df": path.df}[xvar]


def plot_path(model: Model, own: Validation | None, xvar: str, ax: Any) -> Any:
    path, layout = model.path, model.layout
    if one_of("xvar", xvar, _XLABELS) == "lambda" and np.isnan(path.lambdas).any():
        xvar = "df"
    if model.facts.penalty == "group":
        curves, names, ylabel = term_norms(model), layout.term_labels, "Standard deviation of the term"
    else:
        columns = np.arange(len(model.mean)) if len(model.mean) <= MOST_NAMES else path.support
        slopes, names = path.slopes_on(columns) * model.sd[columns], [layout.names[j] for j in columns]
        several = slopes.shape[1] > 1
        curves = (np.linalg.norm(slopes, axis=1) if several else slopes[:, 0]).T
        ylabel = "Norm of standardised coefficients" if several else "Standardised coefficient"
    marks = {rule: _position(by_rule(model, own, rule), xvar)[0] for rule in CV_RULES} if own else {}
    return draw_path(ax, _position(path, xvar), _XLABELS[xvar], curves, ylabel, names, path.df, marks)


def validation_axis(validation: Validation) -> tuple[Array, str]:
    path = validation.path
    return (path.lambdas, "lambda") if path.sizes is None else (path.sizes, SIZE)


def plot_validation(model: Model, validation: Validation, ax: Any) -> Any:
    path, curve = validation.path, validation.curve
    x, xlabel = validation_axis(validation)
    marks = {
        rule if path.sizes is None else rule.replace("lambda", "size"): x[validation.position(rule)]
        for rule in CV_RULES
    }
    label = model.loss.measures[validation.measure].label
    return plots.draw_validation(ax, x, xlabel, curve.cvm, curve.cvsd, label, path.df, marks)


def criteria(model: Model) -> pd.DataFrame:
    table = model.remembered("criteria", lambda: model.trained("criteria()").criteria.table(model.path))
    return pd.DataFrame({"lambda_": model.path.lambdas, **table})


def plot_criterion(model: Model, name: str, ax: Any) -> Any:
    name, table, marks = one_of("name", str(name).lower(), _CRITERIA), criteria(model), {}
    xvar = "lambda" if model.path.sizes is None else "df"
    if name in CURVES:
        marks[name] = _position(by_rule(model, None, name), xvar)[0]
    if name not in table:
        raise PenregError(f"{name!r} does not apply to {model.loss.title}. The choices are {list(table)[1:]}.")
    curve = _position(model.path, xvar), table[name].to_numpy()
    return plots.draw_curves(ax, {name: curve}, _XLABELS[xvar], _CRITERIA[name], marks)


def trace(choice: Choice) -> Any:
    if not choice.path.traces:
        raise PenregError('Only solver="gd" and solver="sgd" keep a trace.')
    each = [pd.Series(values).rename_axis("epoch") for values in choice.path.traces]
    return each[0].rename("objective") if choice.single else pd.concat(each, axis=1).set_axis(choice.labels, axis=1)


def plot_trace(choice: Choice, ax: Any) -> Any:
    trace(choice)
    curves = {
        f"s = {label}": (np.arange(len(values)), values) for label, values in zip(choice.labels, choice.path.traces)
    }
    return plots.draw_curves(ax, curves, "Epoch", "Objective")
