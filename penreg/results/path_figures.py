"""What the plots along a path show."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from penreg.arrays import Array
from penreg.display import plots
from penreg.display.axes import COMPONENTS, SIZE
from penreg.display.path_plot import MOST_NAMES, draw_path, in_order_of_entry
from penreg.errors import PenregError, one_of, whole
from penreg.model import diagnostics
from penreg.model.choice import CV_RULES, Choice, by_rule
from penreg.model.model import CvResult, Model
from penreg.model.strongest import standardised_slopes, strongest_columns, unpenalised_columns, unpenalised_terms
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


def plot_path(model: Model, cv: CvResult | None, xvar: str, label: Any, ax: Any) -> Any:
    path, layout, asked = model.path, model.layout, _columns_to_name(model, label)
    if one_of("xvar", xvar, _XLABELS) == "lambda" and np.isnan(path.lambdas).any():
        xvar = "df"
    if model.penalty.by_term:
        curves, names, ylabel = diagnostics.term_norms(model), layout.term_labels, "Standard deviation of the term"
        is_free, is_asked = unpenalised_terms(model), np.isin(np.arange(len(names)), layout.term_of[asked])
    else:
        columns = np.arange(layout.n_ordinary) if layout.n_ordinary <= MOST_NAMES else path.support[path.is_ordinary]
        columns = np.union1d(columns, asked)
        slopes, names = standardised_slopes(model, path, columns), [layout.names[j] for j in columns]
        several = slopes.shape[1] > 1
        curves = (np.linalg.norm(slopes, axis=1) if several else slopes[:, 0]).T
        ylabel = "Norm of standardised coefficients" if several else "Standardised coefficient"
        is_free, is_asked = unpenalised_columns(model)[columns], np.isin(columns, asked)
    marks = {rule: _position(by_rule(model, cv, rule), xvar)[0] for rule in CV_RULES} if cv else {}
    if not model.info.has_lambda:
        marks = {rule.replace("lambda", "size"): place for rule, place in marks.items()}
    ranked = in_order_of_entry(curves, is_free)
    if is_free.any() and not is_free.all() and len(ranked) > MOST_NAMES:  # a large control would flatten the others
        ranked, ylabel = (
            ranked[(is_asked | ~is_free)[ranked]],
            ylabel + ("" if is_asked[is_free].any() else ", if penalised"),
        )
    ranked, count = ranked[np.argsort(~is_asked[ranked], kind="stable")], _count_to_name(label, is_asked)
    return draw_path(
        ax, _position(path, xvar), _xlabel(path, xvar), curves, ylabel, names, path.df, marks, ranked, count
    )


def _is_names(label: Any) -> bool:
    return isinstance(label, str) or np.iterable(label)


def _columns_to_name(model: Model, label: Any) -> Array:
    names = [label] if isinstance(label, str) else label if _is_names(label) else []
    return np.array([j for name in names for j in model.layout.columns_named("label", name)], int)


def _count_to_name(label: Any, is_asked: Array) -> int | None:
    """None leaves it to the plot. True and False are glmnet's."""
    if label is None or label is True:
        return None
    if _is_names(label):
        return int(is_asked.sum())
    return 0 if label is False else min(whole("label, unless it is a list of names,", label), len(is_asked))


def plot_coef(model: Model, path: Path, top: int, ax: Any) -> Any:
    ranked = strongest_columns(model, path)
    columns, xlabel = ranked[:top], "Standardised coefficient"
    if len(ranked) > top:
        xlabel += f" (the {top:,} largest of {len(ranked):,})"
    elif not len(ranked):
        xlabel += " (the model keeps no penalised column)"
    series = dict(zip(map(str, model.loss.labels or [""]), standardised_slopes(model, path, columns)[0]))
    return plots.draw_bars(ax, [model.layout.names[j] for j in columns], series, xlabel)


def cv_axis(cv: CvResult) -> tuple[Array, str]:
    return (cv.path.lambdas, "lambda") if cv.path.sizes is None else (cv.path.sizes, _xlabel(cv.path, "df"))


def plot_cv(model: Model, cv: CvResult, ax: Any, shown: Path | None = None) -> Any:
    """`shown` is a model to mark too, unless one of the two rules chose it."""
    x, xlabel = cv_axis(cv)
    word = "lambda" if cv.path.sizes is None else "size"
    marks = {rule.replace("lambda", word): x[cv.position(rule)] for rule in CV_RULES}
    if shown is not None and cv.places(shown)[0] not in map(cv.position, CV_RULES):
        place = shown.lambdas[0] if cv.path.sizes is None else shown.df[0]
        if x.min() <= place <= x.max():
            marks["this model"] = place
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
