"""What the plots along a path show."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from penreg.arrays import Array
from penreg.display import plots
from penreg.display.axes import COMPONENTS, SIZE
from penreg.display.path_plot import MOST_NAMES, draw_path
from penreg.errors import PenregError, one_of
from penreg.model import diagnostics
from penreg.model.choice import CV_RULES, Choice, by_rule
from penreg.model.model import CvResult, Model
from penreg.path.models import Path
from penreg.resampling.criteria import CURVES

_XLABELS = {"lambda": "lambda", "norm": "L1 norm", "dev": "Share of deviance explained", "df": SIZE}
_CRITERIA = {"gcv": "GCV", "loo": "Leave-one-out mean squared error", "aic": "AIC", "bic": "BIC"}
_CRITERIA |= {"aicc": "Corrected AIC", "ebic": "Extended BIC"}
_CRITERIA |= {"cp": "Mallows's Cp", "edf": "Effective degrees of freedom", "rss": "Residual sum of squares"}


def _position(path: Path, xvar: str) -> Array:
    if xvar == "norm":
        return np.linalg.norm(path.slopes * path.scale, axis=1)[:, path.is_ordinary].sum(axis=1)
    return {"lambda": path.lambdas, "dev": path.dev_ratio, "df": path.df}[xvar]


def _xlabel(path: Path, xvar: str) -> str:
    return COMPONENTS if xvar == "df" and path.components is not None else _XLABELS[xvar]


def plot_path(model: Model, cv: CvResult | None, xvar: str, ax: Any) -> Any:
    path, layout = model.path, model.layout
    if one_of("xvar", xvar, _XLABELS) == "lambda" and np.isnan(path.lambdas).any():
        xvar = "df"
    if model.penalty.by_term:
        curves, names, ylabel = diagnostics.term_norms(model), layout.term_labels, "Standard deviation of the term"
    else:
        columns = (
            np.arange(model.layout.n_ordinary)
            if model.layout.n_ordinary <= MOST_NAMES
            else path.support[path.is_ordinary]
        )
        slopes, names = path.slopes_on(columns) * model.sd[columns], [layout.names[j] for j in columns]
        several = slopes.shape[1] > 1
        curves = (np.linalg.norm(slopes, axis=1) if several else slopes[:, 0]).T
        ylabel = "Norm of standardised coefficients" if several else "Standardised coefficient"
    marks = {rule: _position(by_rule(model, cv, rule), xvar)[0] for rule in CV_RULES} if cv else {}
    if not model.info.has_lambda:
        marks = {rule.replace("lambda", "size"): place for rule, place in marks.items()}
    return draw_path(ax, _position(path, xvar), _xlabel(path, xvar), curves, ylabel, names, path.df, marks)


def cv_axis(cv: CvResult) -> tuple[Array, str]:
    return (cv.path.lambdas, "lambda") if cv.path.sizes is None else (cv.path.sizes, _xlabel(cv.path, "df"))


def plot_cv(model: Model, cv: CvResult, ax: Any) -> Any:
    x, xlabel = cv_axis(cv)
    word = "lambda" if cv.path.sizes is None else "size"
    marks = {rule.replace("lambda", word): x[cv.position(rule)] for rule in CV_RULES}
    label = model.loss.measures[cv.measure].label
    return plots.draw_validation(ax, x, xlabel, cv.curve.cvm, cv.curve.cvsd, label, cv.path.df, marks)


def criteria_table(model: Model) -> pd.DataFrame:
    return pd.DataFrame({"lambda_": model.path.lambdas, **diagnostics.criteria(model)})


def plot_criterion(model: Model, name: str, ax: Any) -> Any:
    name, table, marks = one_of("name", str(name).lower(), _CRITERIA), diagnostics.criteria(model), {}
    xvar = "lambda" if model.path.sizes is None else "df"
    if name == "cp":
        table = {name: model.trained("Cp").criteria.cp(table["edf"], model.path.deviance)}
    if name in (*CURVES, "cp"):
        marks[name] = _position(by_rule(model, None, name), xvar)[0]
    if name not in table:
        raise PenregError(f"{name!r} does not apply to {model.loss.title}. The choices are {list(table)}.")
    return plots.draw_curves(
        ax, {name: (_position(model.path, xvar), table[name])}, _xlabel(model.path, xvar), _CRITERIA[name], marks
    )


def _traces(choice: Choice) -> tuple[Array, ...]:
    if not choice.path.traces:
        raise PenregError('Only solver="gd" and solver="sgd" keep a trace.')
    return choice.path.traces


def trace(choice: Choice) -> Any:
    each = [pd.Series(values).rename_axis("epoch") for values in _traces(choice)]
    return each[0].rename("objective") if choice.single else pd.concat(each, axis=1).set_axis(choice.labels, axis=1)


def plot_trace(choice: Choice, ax: Any) -> Any:
    curves = {f"s = {label}": (np.arange(len(values)), values) for label, values in zip(choice.labels, _traces(choice))}
    return plots.draw_curves(ax, curves, "Epoch", "Objective")
