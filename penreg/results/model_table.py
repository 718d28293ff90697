"""Several models side by side."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from penreg.design.groupings import RandomEffect
from penreg.design.smooths.term import Smooth
from penreg.design.syntax import spelling_key
from penreg.display.document import Table, as_journal_latex, plain_figure
from penreg.errors import PenregError, flag, suggest, whole
from penreg.inference.findings import Findings, check_ratio
from penreg.inference.infer import find
from penreg.inference.own_terms import variances
from penreg.keywords import checked
from penreg.model.choice import choose_one
from penreg.model.coefficients import coefficient_array, leading_names
from penreg.model.diagnostics import variance_shares
from penreg.model.likelihood import deviance, edf_by_term, likelihood_by_laplace, log_likelihood
from penreg.model.model import Model
from penreg.model.posterior import IntervalRequest, has_standard_errors
from penreg.model.sentences import method_name, title
from penreg.path.models import Path
from penreg.posterior.mixed.fit import LAPLACE, QUADRATURE
from penreg.results.inference import Intervals
from penreg.results.members.coefficients import CoefficientMethods
from penreg.results.own_terms import within_explained
from penreg.results.sections import Includable
from penreg.results.summary import Summary

STARS = {"***": 0.001, "**": 0.01, "*": 0.05, "+": 0.1}  # as in R's modelsummary
MOST_DECIMALS = 15


class ModelTable(Summary, Includable):
    """The table of `modelsummary`. Its `coefficients` hold the estimates, with a column for each model.

    Examples
    --------
    >>> from penreg import load_data, modelsummary, penlm
    >>> modelsummary([penlm("CONSO ~ POIDS", load_data("cars"), "none")]).coefficients.shape
    (2, 1)
    """

    def __init__(self, table: Table, foot: int, notes: Sequence[str], estimates: pd.DataFrame) -> None:
        super().__init__("Models", [table, "", *notes], estimates)
        self._table, self._foot, self._notes = table, foot, notes

    def summary(self) -> Summary:
        """The table itself, which has `to_markdown` and `to_latex`.

        Examples
        --------
        >>> from penreg import load_data, modelsummary, penlm
        >>> "tabular" in modelsummary([penlm("CONSO ~ POIDS", load_data("cars"), "none")]).summary().to_latex()
        True
        """
        return self

    def to_latex(self) -> str:
        """A ``tabular`` and its notes, to go inside a ``table`` with your caption. It needs no package.

        Examples
        --------
        >>> from penreg import load_data, modelsummary, penlm
        >>> "$^{***}$" in modelsummary([penlm("CONSO ~ POIDS", load_data("cars"), "none")], stars=True).to_latex()
        True
        """
        return as_journal_latex(self._table, self._foot, self._notes)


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
    groupings: Sequence[str]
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


@dataclass(frozen=True)
class _Style:
    exponentiate: bool
    stars: bool
    decimals: int | None
    by_laplace: bool  # some mixed model needs that approximation, and quadrature would not compare with it

    def number(self, value: float) -> str:
        return plain_figure(value, self.decimals)

    def marks(self, p_value: float) -> str:
        return next((mark for mark, below in STARS.items() if self.stars and p_value < below), "")

    def of_findings(self, found: Findings) -> _Column:
        entries = []
        for row, numbers in zip(found.coefficients, found.table(self.exponentiate).itertuples()):
            below = f"({self.number(row.error)})"
            if self.exponentiate:
                below = f"[{self.number(numbers.conf_low)}, {self.number(numbers.conf_high)}]"
            shown = "aliased" if np.isnan(row.estimate) else self.number(numbers.estimate) + self.marks(numbers.p_value)
            entries.append(
                _Entry(
                    _label(row.name, row.response),
                    row.term,
                    numbers.estimate,
                    shown,
                    "" if np.isnan(row.error) else below,
                )
            )
        entries += [_Entry(label, label, np.nan, "Yes") for label in found.smooths]
        facts = {"Rows": f"{found.nobs:,}", "Method": found.selection, "Standard errors": found.errors}
        return _Column(entries, facts, set(found.terms), found.groupings)

    def of_fit(self, fit: CoefficientMethods, s: Any) -> _Column:
        model, layout = fit._model, fit._model.layout
        path = choose_one(model, fit._cv, s if len(model.path) > 1 else None, "modelsummary()").path
        if has_standard_errors(model):
            found = find(model, None, IntervalRequest(), None, strict=False)
            column, p_values = self.of_findings(found), {test.label: test.p_value for test in found.tests}
            entries = [each for each in column.entries if each.label not in found.smooths]
            return replace(
                column,
                entries=entries + self._smooths(model, path, p_values),
                facts=column.facts | _facts(model, path, self.by_laplace),
            )
        if self.exponentiate:
            check_ratio(model.loss.ratio, title(model))
        leading, entries = leading_names(model), []
        terms = [None] * len(leading) + [layout.term_labels[term] for term in layout.term_of]
        for response, values in zip(model.loss.labels or (None,), coefficient_array(model, path)[0]):
            for name, term, value in zip(leading + layout.ordinary.names, terms, values):
                shown = np.exp(value) if self.exponentiate and name not in model.loss.cut_labels else value
                entries.append(_Entry(_label(name, response), term, shown, "." if value == 0 else self.number(shown)))
        entries += self._smooths(model, path, {})
        return _Column(
            entries,
            _facts(model, path, self.by_laplace),
            set(layout.term_labels),
            [each.title for each in layout.groupings],
            penalised=True,
        )

    def _smooths(self, model: Model, path: Path, p_values: Mapping[str, float]) -> list[_Entry]:
        labels = [each.label for each in model.layout.of_kind(Smooth)]
        try:
            shown = [
                "Yes" if np.isnan(edf) else f"edf {edf:.1f}" for edf in (edf_by_term(model, path) if labels else ())
            ]
        except PenregError:
            shown = ["Yes"] * len(labels)
        return [
            _Entry(name, name, np.nan, text + self.marks(p_values.get(name, 1))) for name, text in zip(labels, shown)
        ]

    def legend(self, columns: Sequence[_Column]) -> list[str]:
        lines = []
        if any(entry.below for column in columns for entry in column.entries):
            in_brackets = "Ratios, with their intervals in brackets."
            lines.append(in_brackets if self.exponentiate else "Standard errors are in parentheses.")
        if self.by_laplace:
            lines.append("Each mixed model's AIC is by Laplace's approximation.")
        if any(column.facts["Method"] == "REML" and "R-squared, marginal" in column.facts for column in columns):
            lines.append("A mixed model's AIC is that of its refit by maximum likelihood. R-squared is Nakagawa's.")
        if self.stars:
            lines.append(
                f"Significance: {', '.join(f'{mark} p < {below:g}' for mark, below in reversed(STARS.items()))}."
            )
        if any(column.penalised for column in columns):
            lines.append(
                "Penalised, screened, limited or imputed fits have no standard errors. A dot marks a column not "
                "selected."
            )
        return lines


def _of_random_terms(model: Model) -> dict[str, str]:
    facts = {}
    for group, first, second, _, value in variances(model).itertuples(index=False):
        columns = ", ".join(each for each in (first, second) if isinstance(each, str))
        name = f"{'Cor' if isinstance(second, str) else 'SD'} {group}{f': {columns}' * bool(columns)}"
        facts[name] = plain_figure(value) if np.isfinite(value) else "NA"
    return facts | {f"Levels of {each.factor_label}": f"{len(each.levels):,}" for each in model.layout.groupings}


def _facts(model: Model, path: Path, by_laplace: bool) -> dict[str, str]:
    facts = {"Rows": f"{model.info.nobs:,}", "Method": method_name(model)}
    if model.info.events is not None:
        facts["Events"] = f"{model.info.events:,}"
    if not model.converged:
        facts["Converged"] = "no"
    if path.diverging:
        facts["Separation"] = "yes"
    if model.info.has_lambda:
        facts["Lambda"] = plain_figure(path.lambdas[0])
    if model.layout.of_kind(RandomEffect):  # a share explained would count the groups' own effects
        facts = _of_random_terms(model) | facts
        with contextlib.suppress(PenregError):
            if (shares := variance_shares(model)) is not None:
                facts["R-squared, marginal"] = f"{shares.marginal:.3f}"
                facts["R-squared, conditional"] = f"{shares.conditional:.3f}"
    elif not np.isnan(explained := deviance(model, path).explained):
        facts[model.loss.wording.explained] = f"{explained:.3f}"
    facts |= {name: f"{share[0]:.3f}" for name, share in within_explained(model, path).items()}
    with contextlib.suppress(PenregError):
        is_refitted = by_laplace and model.info.integration == QUADRATURE
        if np.isfinite(
            aic := (likelihood_by_laplace(model) if is_refitted else log_likelihood(model, path, "AIC")).aic
        ):
            facts["AIC"] = f"{aic:,.1f}"
    return facts


@checked
def modelsummary(
    models: Any,
    s: Any = None,
    *,
    exponentiate: bool = False,
    omit: Any = None,
    stars: bool = False,
    coef_map: Any = None,
    fmt: int | None = None,
) -> ModelTable:
    """Set fits, cross-validations and inferences side by side, in a table for a paper.

    Parameters
    ----------
    models : dict or list
    s : float or str, optional
        Which model of each path. A `CV` uses its own rule by default.
    exponentiate : bool
        Give odds, rate or hazard ratios, with intervals in place of standard errors.
    omit : list of str, optional
        Terms to show as one "Yes" row each, such as fixed effects. Random and absorbed terms always get one.
    stars : bool
        Mark p-values below 0.1, 0.05, 0.01 and 0.001, with a legend.
    coef_map : dict, optional
        The rows to show, in order, each with its new name. Rows of different models merge under one name.
    fmt : int, optional
        A number of decimals. By default, numbers have four significant digits.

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
    decimals = None if fmt is None else whole("fmt", fmt, 0, MOST_DECIMALS)
    named, columns = by_name(models, "modelsummary()"), {}
    by_laplace = any(
        isinstance(each, CoefficientMethods) and each._model.info.integration == LAPLACE for each in named.values()
    )
    style = _Style(flag("exponentiate", exponentiate), flag("stars", stars), decimals, by_laplace)
    for name, each in named.items():
        if isinstance(each, Intervals):
            columns[name] = style.of_findings(each._findings)
        elif isinstance(each, CoefficientMethods):
            columns[name] = style.of_fit(each, s)
        else:
            raise PenregError(f"modelsummary() takes fits, CVs and inferences, but {name} is a {type(each).__name__}.")
    omitted = _omitted(omit, {term for column in columns.values() for term in column.terms})
    cells = [{e.label: e for e in column.entries if e.term not in omitted} for column in columns.values()]
    labels = list(dict.fromkeys(label for own in cells for label, entry in own.items() if entry.shown != "."))
    if coef_map is not None:
        names = _renamed(coef_map, {label for own in cells for label in own})
        cells = [_under_new_names(own, names, model) for model, own in zip(columns, cells)]
        labels = list(dict.fromkeys(names.values()))
    rows = []
    for label in labels:
        rows.append([label, *(own[label].shown if label in own else "" for own in cells)])
        if any(below := [own[label].below if label in own else "" for own in cells]):
            rows.append(["", *below])
    foot = _foot(list(columns.values()), omitted)
    estimates = [[own[label].estimate if label in own else np.nan for own in cells] for label in labels]
    table, notes = Table(["", *columns], rows + foot), style.legend(list(columns.values()))
    return ModelTable(table, len(foot), notes, pd.DataFrame(estimates, labels, list(columns)))


def _foot(columns: Sequence[_Column], omitted: Sequence[str]) -> list[list[str]]:
    held = [{*column.terms, *column.groupings} for column in columns]
    terms = dict.fromkeys([*omitted, *(label for column in columns for label in column.groupings)])
    facts = dict.fromkeys(fact for column in columns for fact in column.facts)
    facts = dict.fromkeys(sorted(facts, key=lambda fact: not fact.startswith(("SD ", "Cor ", "Levels of "))))
    rows = [[term, *("Yes" if term in own else "" for own in held)] for term in terms]
    return rows + [[fact, *(column.facts.get(fact, "") for column in columns)] for fact in facts]


def _renamed(coef_map: Any, labels: set[str]) -> dict[str, str]:
    """Each chosen row's new name, in the caller's order."""
    if isinstance(coef_map, str) or not np.iterable(coef_map):
        raise PenregError('coef_map must be a dict, such as {"smokeTRUE": "Smoker"}.')
    given = coef_map if isinstance(coef_map, Mapping) else {name: name for name in coef_map}
    known, found = {spelling_key(label): label for label in sorted(labels)}, {}
    for name, new in given.items():
        if (label := name if name in labels else known.get(spelling_key(name))) is None:
            raise PenregError(
                f"coef_map names {name!r}, which is no row of this table. {suggest(name, sorted(labels))}"
            )
        found[label] = str(new)
    return found


def _under_new_names(entries: Mapping[str, _Entry], names: Mapping[str, str], model: str) -> dict[str, _Entry]:
    """One model's chosen rows. Rows of different models may share a name, but two of one model would share a cell."""
    found: dict[str, _Entry] = {}
    for label in filter(entries.__contains__, names):
        if (other := found.setdefault(names[label], entries[label])).label != label:
            raise PenregError(
                f"coef_map gives both {other.label!r} and {label!r} the name {names[label]!r}, and the model {model} "
                "has both. Give each its own name."
            )
    return found


def _omitted(omit: Any, terms: set[str]) -> list[str]:
    known, names = {spelling_key(term): term for term in sorted(terms)}, [omit] if isinstance(omit, str) else omit or ()
    for name in names:
        if spelling_key(name) not in known:
            raise PenregError(f"omit names {name!r}, which is no term of these models. {suggest(name, terms)}")
    return [known[spelling_key(name)] for name in names]
