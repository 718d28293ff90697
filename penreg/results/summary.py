"""What summary() and repr() say."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from penreg.display import document
from penreg.display.document import Block, Shown, Table, figure
from penreg.display.r_style import unpenalised_blocks
from penreg.errors import PenregError
from penreg.inference.findings import check_ratio
from penreg.losses.protocols import NuisanceParameters
from penreg.model import coefficients, diagnostics
from penreg.model.choice import CV_RULES, ONLY_MODEL, Choice, choose
from penreg.model.copies import selected_copy_lines
from penreg.model.cv import default_cv
from penreg.model.likelihood import deviance, edf_if_known
from penreg.model.model import CvResult, Model
from penreg.model.posterior import IntervalRequest
from penreg.model.sentences import convergence_lines, cv_line, data_lines, method_lines, size_name, title
from penreg.path.models import Path
from penreg.posterior.estimand import as_ratio
from penreg.results import unpenalised
from penreg.results.coefficient_tables import coefficient_blocks
from penreg.results.own_terms import ordinary_rows, own_term_blocks, within_explained

OVERVIEW_STEPS = 8
RULE_MEANINGS = {
    "gcv": "minimises generalised cross-validation",
    "loo": "minimises the exact leave-one-out error",
    "aic": "minimises AIC",
    "bic": "minimises BIC",
    "aicc": "minimises the corrected AIC",
    "ebic": "minimises Chen and Chen's extended BIC, with gamma = 1",
    "cp": "minimises Mallows's Cp",
    "hkb": "is the Hoerl-Kennard-Baldwin estimate",
    "lw": "is the Lawless-Wang estimate",
}


class Summary(Shown):
    """A model's summary. It prints as text, and shows as HTML in a notebook.

    Attributes
    ----------
    coefficients : DataFrame
        Every coefficient, with a column for each `s`; with ``penalty="none"``, R's coefficient table.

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


def _heading(label: Any) -> str:
    return figure(label) if isinstance(label, float) else str(label)


def _headings(model: Model, choice: Choice) -> list[str]:
    """On a path with no lambda, a model is known by its size."""
    if model.info.has_lambda or choice.path.sizes is None or choice.labels == [ONLY_MODEL]:
        return list(map(_heading, choice.labels))
    return [f"Size {size} ({label})" for size, label in zip(choice.path.df, choice.labels)]


def measures_table(model: Model, choice: Choice, cv: CvResult | None) -> Table:
    path, rows = choice.path, {}
    if model.info.has_lambda:
        rows["lambda"] = path.lambdas
    rows["Slopes" if model.estimator.is_full_model else size_name(path)] = path.df
    models = [path.take([at]) for at in range(len(path))]
    # mgcv's and lme4's count the intercept, whereas glmnet's do not.
    rows["Effective df" + ", less the intercept" * bool(model.layout.by_reml and model.intercept)] = np.array(
        [edf_if_known(model, each) for each in models]
    )
    rows[model.loss.wording.explained] = np.array([deviance(model, each).explained for each in models])
    rows |= within_explained(model, path)
    rows[model.loss.wording.deviance] = np.array([deviance(model, each).value for each in models])
    if cv is not None:
        places = cv.places(path)
        rows[f"Cross-validated {cv.measure}"] = np.append(cv.curve.cvm, np.nan)[places]
        rows["Its standard error"] = np.append(cv.curve.cvsd, np.nan)[places]
    cells = [[name, *map(figure, values)] for name, values in rows.items() if not np.isnan(values).all()]
    return Table(["", *_headings(model, choice)], cells)


def _nuisance_lines(model: Model, path: Path) -> list[Block]:
    loss, own = model.loss, path.nuisance
    lines = loss.describe_nuisance(own) if own is not None and isinstance(loss, NuisanceParameters) else []
    return ["", *lines] if lines else []


def result_blocks(
    model: Model, cv: CvResult | None, s: Any, name_rows: bool = False, as_ratios: bool = False
) -> tuple[list[str], list[Block], pd.DataFrame]:
    """How the models were chosen, their tables, and their coefficients."""
    with_errors = s is None and cv is None and not as_ratios
    if s is None and cv is None:
        if with_errors and (facts := diagnostics.classical(model)) is not None:
            headers, numbers = unpenalised.r_columns(facts.estimates)
            table = unpenalised.with_aliased(model, facts.kept, numbers.T, headers)
            tables = unpenalised_blocks(list(table.index), table.to_numpy(), headers, facts)
            return [], tables + _nuisance_lines(model, model.path), table
        if len(model.path) > 1:
            s = list(CV_RULES)
    choice = choose(model, cv, s)
    used_cv = (cv or default_cv(model)) if set(choice.rules) & set(CV_RULES) else None
    lines = [] if used_cv is None else [cv_line(model, used_cv)]
    lines += [f"{rule} {RULE_MEANINGS[rule]}." for rule in dict.fromkeys(choice.rules) if rule in RULE_MEANINGS]
    table = ordinary_rows(model, coefficients.coef(model, Choice(choice.path, choice.labels, False)))
    blocks = coefficient_blocks(model, choice.path, _headings(model, choice), as_ratios)
    if as_ratios:
        cuts = len(model.loss.cut_labels)
        table.iloc[cuts:] = as_ratio(table.iloc[cuts:].to_numpy())
    if with_errors and model.estimator.is_full_model:
        try:
            found = IntervalRequest().posterior(model, "A standard error", warns=False)
            blocks, table = unpenalised.wald_summary(model, found)
        except PenregError as reason:
            blocks += ["", str(reason)]
    blocks += own_term_blocks(model, choice, _headings(model, choice))
    blocks += ["", measures_table(model, choice, used_cv), *_nuisance_lines(model, choice.path)]
    blocks += [text for line in selected_copy_lines(model, choice.path) for text in ("", line)]
    if outliers := diagnostics.outliers(model, choice.path.take([0])):
        line = f"{outliers.how_many}{outliers.which if name_rows else ''}."
        blocks += ["", line if choice.single else f"At {_heading(choice.labels[0])}: {line}"]
    return lines, blocks, table


def summarise(model: Model, cv: CvResult | None, s: Any, as_ratios: bool) -> Summary:
    if as_ratios:
        check_ratio(model.loss.ratio, title(model))
    if as_ratios and model.loss.labels:
        raise PenregError(
            "A penalised multinomial fit has no reference class, so its coefficients are not log odds ratios. Leave "
            "exponentiate out, and compare classes with avg_comparisons()."
        )
    lines, blocks, table = result_blocks(model, cv, s, name_rows=True, as_ratios=as_ratios)
    return Summary(title(model), [*data_lines(model), *method_lines(model), *lines, "", *blocks], table)


def overview(model: Model) -> list[Block]:
    """What a fit's repr shows. It computes nothing."""
    path, blocks = model.path, list[Block](data_lines(model))
    if len(path) == 1:
        tables = coefficient_blocks(model, path, [ONLY_MODEL])
        where = [f"lambda = {figure(path.lambdas[0])}."] if model.info.has_lambda else []
        return [*blocks, *model.info.notes, *convergence_lines(model), *where, "", *tables]
    df, explained = path.df, path.dev_ratio
    steps = np.unique(np.linspace(0, len(path) - 1, OVERVIEW_STEPS).round().astype(int))
    rows = [[str(at + 1), str(df[at]), f"{100 * explained[at]:.2f}", figure(path.lambdas[at])] for at in steps.tolist()]
    width = 4 if model.info.has_lambda else 3
    table = Table(
        ["", "Df" if model.info.has_lambda else "Size", "%Dev", "Lambda"][:width],
        [row[:width] for row in rows],
        f"A path of {len(path)} models:",
    )
    return [*blocks, *model.info.notes, "", table, "", "See summary(), plot_path() and cv()."]


def cv_table(model: Model, cv: CvResult) -> Table:
    curve, path, label = cv.curve, cv.path, model.loss.measures[cv.measure].label
    if len(path) == 1 and not model.info.has_lambda:
        return Table(
            ["", label, "SE", "Non-zero"], [["", figure(curve.cvm[0]), figure(curve.cvsd[0]), str(path.df[0])]]
        )
    if not model.info.has_lambda:
        places = zip(CV_RULES, map(cv.position, CV_RULES))
        rows = [[rule, str(path.df[at]), figure(curve.cvm[at]), figure(curve.cvsd[at])] for rule, at in places]
        return Table(["", size_name(path), label, "SE"], rows)
    rows = [
        [rule, figure(path.lambdas[at]), figure(curve.cvm[at]), figure(curve.cvsd[at]), str(path.df[at])]
        for rule, at in zip(CV_RULES, map(cv.position, CV_RULES))
    ]
    return Table(["", "Lambda", label, "SE", "Non-zero"], rows)
