"""Several models side by side."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from penreg.design.syntax import spelling_key
from penreg.display.document import Block, Table, figure
from penreg.errors import PenregError, flag, suggest
from penreg.inference.findings import Coefficient, Findings, check_ratio
from penreg.inference.infer import find
from penreg.keywords import checked
from penreg.model.choice import choose_one
from penreg.model.coefficients import coefficient_array, row_names
from penreg.model.diagnostics import deviance_explained
from penreg.model.sentences import title
from penreg.results.inference import Intervals
from penreg.results.members.coefficients import CoefficientMethods
from penreg.results.sections import Includable
from penreg.results.summary import Summary


class ModelTable(Summary, Includable):
    """The table of `modelsummary`. Its `coefficients` hold the estimates, with a column for each model.

    Examples
    --------
    >>> from penreg import load_data, modelsummary, penlm
    >>> modelsummary([penlm("CONSO ~ POIDS", load_data("cars"), "none")]).coefficients.shape
    (2, 1)
    """

    def summary(self) -> Summary:
        """The table itself, which has `to_markdown` and `to_latex`.

        Examples
        --------
        >>> from penreg import load_data, modelsummary, penlm
        >>> "tabular" in modelsummary([penlm("CONSO ~ POIDS", load_data("cars"), "none")]).summary().to_latex()
        True
        """
        return self


@dataclass(frozen=True)
class _Entry:
    label: str
    term: str | None
    estimate: float
    shown: str
    below: str = ""


@dataclass(frozen=True)
class _Column:
    entries: list[_Entry]
    facts: dict[str, str]
    terms: set[str]  # all that the model holds, shown or not
    penalised: bool = False


def by_name(models: Any, purpose: str) -> dict[str, Any]:
    if isinstance(models, Mapping):
        named = {str(name): each for name, each in models.items()}
    else:
        named = {f"({at})": each for at, each in enumerate(models if np.iterable(models) else [models], 1)}
    if not named:
        raise PenregError(f"{purpose} needs at least one model.")
    return named


def _label(name: str, response: Any) -> str:
    return name if response is None else f"{response}: {name}"


def _of_findings(found: Findings, exponentiate: bool) -> _Column:
    def entry(row: Coefficient, numbers: Any) -> _Entry:
        below = (
            f"[{figure(numbers.conf_low)}, {figure(numbers.conf_high)}]" if exponentiate else f"({figure(row.error)})"
        )
        shown = "aliased" if np.isnan(row.estimate) else figure(numbers.estimate)
        return _Entry(
            _label(row.name, row.response), row.term, numbers.estimate, shown, "" if np.isnan(row.error) else below
        )

    entries = [entry(*pair) for pair in zip(found.coefficients, found.table(exponentiate).itertuples())]
    facts = {"Rows": f"{found.nobs:,}", "Method": found.selection, "Standard errors": found.errors}
    return _Column(entries, facts, set(found.terms))


def _of_fit(fit: CoefficientMethods, s: Any, exponentiate: bool) -> _Column:
    model = fit._model
    path = choose_one(model, fit._cv, s if len(model.path) > 1 else None, "modelsummary()").path
    facts = {"Rows": f"{model.info.nobs:,}", "Method": "unpenalised" if model.is_unpenalised else model.penalty.name}
    if model.info.events is not None:
        facts["Events"] = f"{model.info.events:,}"
    if not model.converged:
        facts["Converged"] = "no"
    if model.info.has_lambda:
        facts["Lambda"] = figure(path.lambdas[0])
    facts[model.loss.wording.explained] = f"{deviance_explained(model, path):.3f}"
    if model.has_standard_errors:
        column = _of_findings(find(model, None, None, None, 0.95, None, strict=False), exponentiate)
        return _Column(column.entries, column.facts | facts, column.terms)
    if exponentiate:
        check_ratio(model.loss.ratio, title(model))
    layout, names, entries = model.layout, row_names(model), []
    terms = [None] * (len(names) - len(layout.names)) + [layout.term_labels[term] for term in layout.term_of]
    for response, values in zip(model.loss.labels or (None,), coefficient_array(model, path)[0]):
        for name, term, value in zip(names, terms, values):
            shown = np.exp(value) if exponentiate and name not in model.loss.cut_labels else value
            entries.append(_Entry(_label(name, response), term, shown, "." if value == 0 else figure(shown)))
    return _Column(entries, facts, set(layout.term_labels), penalised=True)


@checked
def modelsummary(models: Any, s: Any = None, *, exponentiate: bool = False, omit: Any = None) -> ModelTable:
    """Set fits, cross-validations and inferences side by side, in a table for a paper.

    Parameters
    ----------
    models : dict or list
    s : float or str, optional
        Which model of each path. A `CV` uses its "lambda.1se" by default.
    exponentiate : bool
        Give odds, rate or hazard ratios, with intervals in place of standard errors.
    omit : list of str, optional
        Terms to show as one "Yes" row each, such as fixed effects.

    Returns
    -------
    ModelTable
        It prints as text, shows as HTML, and has `to_markdown` and `to_latex`.

    Examples
    --------
    >>> from penreg import load_data, modelsummary, penlm
    >>> lasso = penlm("bwt ~ smoke + lwt + race", load_data("birthwt"))
    >>> table = modelsummary({"OLS": lasso.update(penalty="none"), "Lasso": lasso.cv()}, omit=["race"])
    >>> list(table.coefficients.index)
    ['(Intercept)', 'smokeTRUE', 'lwt']
    """
    exponentiate, columns = flag("exponentiate", exponentiate), {}
    for name, each in by_name(models, "modelsummary()").items():
        if isinstance(each, Intervals):
            columns[name] = _of_findings(each._findings, exponentiate)
        elif isinstance(each, CoefficientMethods):
            columns[name] = _of_fit(each, s, exponentiate)
        else:
            raise PenregError(f"modelsummary() takes fits, CVs and inferences, but {name} is a {type(each).__name__}.")
    omitted = _omitted(omit, {term for column in columns.values() for term in column.terms})
    cells = [{e.label: e for e in column.entries if e.term not in omitted} for column in columns.values()]
    labels = list(dict.fromkeys(label for own in cells for label, entry in own.items() if entry.shown != "."))
    rows = []
    for label in labels:
        rows.append([label, *(own[label].shown if label in own else "" for own in cells)])
        if any(below := [own[label].below if label in own else "" for own in cells]):
            rows.append(["", *below])
    rows += [[term, *("Yes" if term in column.terms else "" for column in columns.values())] for term in omitted]
    for fact in dict.fromkeys(fact for column in columns.values() for fact in column.facts):
        rows.append([fact, *(column.facts.get(fact, "") for column in columns.values())])
    estimates = [[own[label].estimate if label in own else np.nan for own in cells] for label in labels]
    blocks: list[Block] = [Table(["", *columns], rows), "", *_legend(list(columns.values()), exponentiate)]
    return ModelTable("Models", blocks, pd.DataFrame(estimates, labels, list(columns)))


def _omitted(omit: Any, terms: set[str]) -> list[str]:
    known, names = {spelling_key(term): term for term in sorted(terms)}, [omit] if isinstance(omit, str) else omit or ()
    for name in names:
        if spelling_key(name) not in known:
            raise PenregError(f"omit names {name!r}, which is no term of these models. {suggest(name, terms)}")
    return [known[spelling_key(name)] for name in names]


def _legend(columns: list[_Column], exponentiate: bool) -> list[str]:
    lines = []
    if any(entry.below for column in columns for entry in column.entries):
        lines.append(
            "Ratios, with their intervals in brackets." if exponentiate else "Standard errors are in parentheses."
        )
    if any(column.penalised for column in columns):
        lines.append(
            "Penalised, screened, limited or imputed fits have no standard errors. A dot marks a column not selected."
        )
    return lines
