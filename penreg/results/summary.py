"""What summary() and repr() say."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from penreg.arrays import Array
from penreg.display import document
from penreg.display.document import Block, Table, coefficient, figure
from penreg.display.r_style import unpenalised_blocks
from penreg.errors import PenregError, counted
from penreg.results import coefficients
from penreg.results.choice import CV_RULES, Choice, choose, rule_name
from penreg.results.folds import Validation, default_validation
from penreg.results.model import Model, model_key
from penreg.solvers.path import Path

LIST_ZEROS = 30  # with more coefficients than this, those that are zero throughout are only counted
_PENALTIES = {
    "ridge": "Ridge",
    "lasso": "Lasso",
    "elasticnet": "Elastic-net",
    "group": "Group-lasso",
    "none": "Unpenalised",
}
_RULES = {
    "gcv": "minimises generalised cross-validation",
    "loo": "minimises the exact leave-one-out error",
    "aic": "minimises AIC",
    "bic": "minimises BIC",
    "hkb": "is the Hoerl-Kennard-Baldwin estimate",
    "lw": "is the Lawless-Wang estimate",
}


class Shown:
    """A result that displays as a short document, in a terminal and in a notebook."""

    def _document(self) -> tuple[str, Sequence[Block]]:
        raise NotImplementedError

    def __repr__(self) -> str:
        return document.as_text(*self._document(), fit_screen=True)

    def __str__(self) -> str:
        return document.as_text(*self._document())

    def _repr_html_(self) -> str:
        return document.as_html(*self._document())


class Summary(Shown):
    """A model's summary. It prints as text, and shows as HTML in a notebook.

    Attributes
    ----------
    coefficients : DataFrame
        A column for each `s`; with ``penalty="none"``, R's coefficient table.

    Examples
    --------
    >>> import penreg
    >>> fit = penreg.penlm("CONSO ~ POIDS", penreg.load_data("cars"), penalty="none")
    >>> list(fit.summary().coefficients)
    ['Estimate', 'Std. Error', 't value', 'Pr(>|t|)']
    """

    def __init__(self, title: str, blocks: Sequence[Block], coefficients: pd.DataFrame) -> None:
        self._title, self._blocks, self.coefficients = title, blocks, coefficients

    def _document(self) -> tuple[str, Sequence[Block]]:
        return self._title, self._blocks

    def to_markdown(self) -> str:
        """The summary as Markdown.

        Examples
        --------
        >>> import penreg
        >>> fit = penreg.penlm("CONSO ~ POIDS", penreg.load_data("cars"))
        >>> fit.summary().to_markdown().splitlines()[0]
        '**Lasso linear regression**'
        """
        return document.as_markdown(self._title, self._blocks)

    def to_latex(self) -> str:
        """The summary as a fragment of LaTeX, which needs no package.

        Examples
        --------
        >>> import penreg
        >>> fit = penreg.penlm("CONSO ~ POIDS", penreg.load_data("cars"))
        >>> "tabular" in fit.summary().to_latex()
        True
        """
        return document.as_latex(self._title, self._blocks)


def title(model: Model) -> str:
    if model.path.sizes is not None and not model.facts.has_lambda:
        return f"Forward selection for {model.loss.title}"
    return f"{_PENALTIES[model.facts.penalty]} {model.loss.title}"


def data_lines(model: Model) -> list[str]:
    facts = model.facts
    rows = f"Rows: {facts.nobs:,} used{', with weights' * facts.weighted}"
    if facts.dropped:
        worst = sorted(facts.gaps, key=lambda name: -facts.gaps[name])
        where = ", ".join(f"{name}: {facts.gaps[name]:,}" for name in worst[:4]) + ", ..." * (len(worst) > 4)
        rows += f"; {facts.dropped:,} dropped for missing values ({where})"
    rows += f"; {facts.weightless:,} dropped for zero weight" * bool(facts.weightless)
    return [f"Call: {facts.call}", f"{rows}. Columns: {len(model.mean):,}.", *model.loss.describe()]


def method_lines(model: Model) -> list[str]:
    facts, path, lines = model.facts, model.path, []
    if facts.has_lambda and facts.penalty != "none":
        columns = "columns standardised" if facts.standardize else "columns not standardised"
        columns = "each term orthonormalised" if facts.penalty == "group" else columns
        penalty = f"{facts.penalty} (alpha = {facts.alpha:.4g})"
        lines.append(f"Penalty: {penalty}, {columns}, lambda on the {facts.lambda_scale} scale.")
    if facts.has_lambda or path.sizes is not None:
        reached = "" if np.isnan(path.kkt).all() else f"; worst KKT violation {np.nanmax(path.kkt):.1e}"
        lines.append(f"Solver: {facts.solver}{reached}.")
    if path.diverging:
        lines.append("Separation: some unpenalised coefficients run off to infinity.")
    elif path.unfinished:
        lines.append("The solver did not converge.")
    if path.actions:
        steps = [("" if j > 0 else "drop ") + model.layout.names[abs(j) - 1] for j in path.actions[:25]]
        lines.append(f"Order of entry: {', '.join(steps)}{', ...' * (len(path.actions) > 25)}")
    return [*lines, *facts.notes]


def validation_line(model: Model, validation: Validation) -> str:
    seed = "" if validation.seed is None else f", seed {validation.seed}"
    what = "Lambda" if validation.path.sizes is None else "Size"
    line = f"{what} chosen by {validation.description} ({validation.measure}{seed})."
    last = validation.curve.best == len(validation.path) - 1 and len(validation.path) > 1
    if last and model.path.cut_short:
        return f"{line} lambda.min is at the end of a grid that was cut short: lower lambda_min_ratio."
    return line + " lambda.min is at the end of the path: little or no penalty is best." * (
        last and model.facts.automatic
    )


def effective_df(model: Model, path: Path) -> Array:
    """NaN where it cannot be had."""
    keys = [f"edf {model_key(path, at)}" for at in range(len(path))]
    if any(key not in model.memo for key in keys):
        with contextlib.suppress(PenregError):
            model.memo.update(zip(keys, model.trained("").criteria.edf(path).tolist()))
    return np.array([model.memo.get(key, np.nan) for key in keys])


def down_weighted(model: Model, path: Path) -> list[str]:
    """Sentences on the rows that a robust loss trusts least, in the first model of `path`."""

    def compute() -> list[str]:
        problem = model.problem("")
        influence = problem.loss.row_influence(problem.predict(path.take([0]))[0])
        assert influence is not None
        count, labels = int((influence < 1).sum()), model.trained("").rows.labels
        worst = ", ".join(f"{labels[i]} ({influence[0, i]:.2g})" for i in np.argsort(influence[0])[: min(count, 5)])
        return [
            f"{counted(count, 'row')} down-weighted" + f"; the most, with their weights: {worst}" * bool(count) + "."
        ]

    with contextlib.suppress(PenregError):
        return model.remembered(f"outliers {model_key(path, 0)}", compute) if model.loss.kinked else []
    return []


def _heading(label: Any) -> str:
    return figure(label) if isinstance(label, float) else str(label)


def coefficient_blocks(table: pd.DataFrame, caption: str = "Coefficients:") -> list[Block]:
    if table.columns.nlevels > 1:  # with several responses, each s gets a table of its own
        labels, blocks = table.columns.unique(0), list[Block]()
        for label in labels:
            own = caption if label == "Estimate" else f"Coefficients at {_heading(label)}:"
            blocks += [*coefficient_blocks(table.xs(label, axis=1), own), ""]
        return blocks[:-1]
    values = table.to_numpy()
    shown = np.flatnonzero((values != 0).any(axis=1) | (len(table) <= LIST_ZEROS))
    rows = [[table.index[at], *map(coefficient, values[at])] for at in shown]
    hidden = [f"{counted(len(table) - len(shown), 'other coefficient')} equal to zero."] * (len(shown) < len(table))
    return [Table(["", *map(_heading, table.columns)], rows, caption), *hidden]


def measures_table(model: Model, choice: Choice, validation: Validation | None) -> Table:
    path, rows = choice.path, {}
    if model.facts.has_lambda:
        rows["lambda"] = path.lambdas
    rows["Non-zero slopes"] = path.df
    rows["Effective df"] = effective_df(model, path)
    rows["R-squared" if model.loss.quadratic else "Deviance explained"] = path.dev_ratio
    rows["Residual sum of squares" if model.loss.quadratic else "Deviance"] = path.deviance
    if validation is not None:
        places = validation.places(path)
        rows[f"Cross-validated {validation.measure}"] = np.append(validation.curve.cvm, np.nan)[places]
        rows["Its standard error"] = np.append(validation.curve.cvsd, np.nan)[places]
    cells = [[name, *map(figure, values)] for name, values in rows.items() if not np.isnan(values).all()]
    return Table(["", *map(_heading, choice.labels)], cells)


def result_blocks(model: Model, own: Validation | None, s: Any) -> tuple[list[str], list[Block], pd.DataFrame]:
    """How the models were chosen, their tables, and their coefficients."""
    if s is None and own is None and (facts := coefficients.inference(model)) is not None:
        table = coefficients.with_aliased(model, facts, facts["table"], facts["columns"])
        return [], unpenalised_blocks(list(table.index), table.to_numpy(), facts), table
    choice = choose(model, own, list(CV_RULES) if s is None and own is None and len(model.path) > 1 else s)
    rules = [rule_name(label) for label in choice.labels if isinstance(label, str) and label != "Estimate"]
    validation = (own or default_validation(model)) if set(rules) & set(CV_RULES) else None
    lines = [] if validation is None else [validation_line(model, validation)]
    lines += [f"{rule} {_RULES[rule]}." for rule in dict.fromkeys(rules) if rule in _RULES]
    table = coefficients.coef(model, Choice(choice.path, choice.labels, False))
    blocks = [*coefficient_blocks(table), "", measures_table(model, choice, validation)]
    for line in down_weighted(model, choice.path):
        blocks += ["", line if choice.single else f"At {_heading(choice.labels[0])}: {line}"]
    return lines, blocks, table


def summarise(model: Model, own: Validation | None, s: Any) -> Summary:
    lines, blocks, table = result_blocks(model, own, s)
    return Summary(title(model), [*data_lines(model), *method_lines(model), *lines, "", *blocks], table)


def overview(model: Model) -> list[Block]:
    """What a fit's repr shows. It computes nothing."""
    path, blocks = model.path, list[Block](data_lines(model))
    if len(path) == 1:
        table = coefficients.coef(model, Choice(path, ["Estimate"], False))
        where = [f"lambda = {figure(path.lambdas[0])}."] * model.facts.has_lambda
        return [*blocks, *model.facts.notes, *where, "", *coefficient_blocks(table)]
    df, explained = path.df, path.dev_ratio
    steps = np.unique(np.linspace(0, len(path) - 1, 8).round().astype(int))
    rows = [[str(at + 1), str(df[at]), f"{100 * explained[at]:.2f}", figure(path.lambdas[at])] for at in steps.tolist()]
    width = 3 + model.facts.has_lambda
    table = Table(["", "Df", "%Dev", "Lambda"][:width], [row[:width] for row in rows], f"A path of {len(path)} models:")
    return [*blocks, *model.facts.notes, "", table, "", "See summary(), plot_path() and cv()."]


def validation_table(model: Model, validation: Validation) -> Table:
    curve, path = validation.curve, validation.path
    rows = [
        [rule, figure(path.lambdas[at]), figure(curve.cvm[at]), figure(curve.cvsd[at]), str(path.df[at])]
        for rule, at in zip(CV_RULES, map(validation.position, CV_RULES))
    ]
    return Table(["", "Lambda", model.loss.measures[validation.measure].label, "SE", "Non-zero"], rows)
