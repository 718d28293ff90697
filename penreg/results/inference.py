"""The results of `infer` and `pool`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from penreg.design.syntax import spelling_key
from penreg.display.axes import height_of_rows
from penreg.display.document import Block, Table, as_html, df_text, estimates_table, figure, p_value
from penreg.display.estimate_plots import draw_forest
from penreg.display.page import picture
from penreg.errors import PenregError, flag, suggest
from penreg.inference.findings import Findings, TermTest, pooled
from penreg.keywords import checked
from penreg.posterior.estimand import holm
from penreg.results.sections import Includable, Section
from penreg.results.summary import Summary

MOST_PLOTTED = 40


class Intervals(Includable):
    """Estimates with intervals.

    Examples
    --------
    >>> from penreg import load_data, penlm
    >>> len(penlm("CONSO ~ POIDS + PUISSANCE", load_data("cars"), "none").infer().tidy())
    3
    """

    def __init__(self, findings: Findings) -> None:
        self._findings = findings

    @checked
    def tidy(self, exponentiate: bool = False) -> pd.DataFrame:
        """A row for each coefficient, with its Wald interval.

        Parameters
        ----------
        exponentiate : bool
            Give odds, rate or hazard ratios. Only estimates and intervals change.

        Examples
        --------
        >>> from penreg import load_data, penglm
        >>> found = penglm("low ~ smoke + lwt", load_data("birthwt"), "binomial", "none").infer("smoke")
        >>> found.tidy(exponentiate=True)[["estimate", "conf_low", "conf_high"]].round(2).to_numpy().tolist()
        [[1.97, 1.04, 3.72]]
        """
        return self._findings.table(flag("exponentiate", exponentiate))

    @checked
    def anova(self, *, type: int | None = None) -> pd.DataFrame:
        """A Wald test of each term, jointly with every interaction that contains it.

        Parameters
        ----------
        type : {3}, optional
            Type III tests instead, as lmerTest's, and car's under sum contrasts: a term is averaged over the factors
            that it interacts with, and any numbers that it interacts with are at 0. It needs ``penalty="none"``.

        Returns
        -------
        DataFrame
            `df`, `statistic`, `p_value`, Holm's `p_adjusted`, and `df_residual`, which is infinite for chi-squared.
            The statistic is otherwise F.

        Examples
        --------
        >>> from penreg import load_data, penlm
        >>> fit = penlm("bdi ~ treatment * factor(month) + (1 | patient)", load_data("blues"), "none")
        >>> fit.infer().anova(type=3)["df"].tolist()
        [1, 3, 3]
        """
        found = self._findings
        if type not in (None, 3):
            raise PenregError(f"type must be 3, or left out, not {type!r}. For likelihood ratio tests, use drop1().")
        if type is not None and found.type3 is None:
            raise PenregError('type=3 needs one fit with penalty="none". Leave it out.')
        tests = found.type3() if type is not None and found.type3 is not None else found.tests
        table = pd.DataFrame(tests, columns=TermTest._fields).set_index("label").rename_axis("term")
        table.insert(3, "p_adjusted", holm(table["p_value"].to_numpy(float)))
        table.attrs["title"] = "Type III tests" if type else "Joint tests of each term and its interactions"
        return table

    def _labels(self) -> list[str]:
        rows = self._findings.coefficients
        return [row.name if row.response is None else f"{row.response}: {row.name}" for row in rows]

    def _table(self, exponentiate: bool) -> Table:
        found = self._findings
        letter = "z" if all(np.isinf(row.df) for row in found.coefficients) else "t"
        of_ratios = {"estimate": str(found.ratio), "std_error": "SE of log"} if exponentiate else {}
        return estimates_table(self._labels(), self.tidy(exponentiate), found.level, {"statistic": letter, **of_ratios})

    def _more_blocks(self) -> list[Block]:
        return []

    @checked
    def summary(self, exponentiate: bool = False) -> Summary:
        """The tables, with the method and its assumptions. `exponentiate` is as in `tidy`.

        Examples
        --------
        >>> from penreg import load_data, penlm
        >>> "chosen in advance" in str(penlm("progression ~ .", load_data("diabetes")).infer("bmi").summary())
        True
        """
        found, table = self._findings, self.tidy(exponentiate)
        blocks: list[Block] = [*found.about, "", self._table(exponentiate), *self._more_blocks(), ""]
        if exponentiate and any(row.is_cut for row in found.coefficients):
            blocks.append("Cut points stay on the logit scale.")
        return Summary(found.title, [*blocks, *found.notes, *found.method], table)

    @checked
    def plot(self, exponentiate: bool = False, *, ax: Any = None) -> Any:
        """Draw a forest plot, without intercepts, and return the Axes. Of many, it shows the 40 clearest.

        Examples
        --------
        >>> from penreg import load_data, penglm
        >>> fit = penglm("Surv(time, status) ~ age + sex + ph.ecog", load_data("lung"), "cox", "none")
        >>> ax = fit.infer().plot(exponentiate=True)
        """
        found, table = self._findings, self.tidy(exponentiate).assign(label=self._labels())
        if table.empty:
            raise PenregError("There is no coefficient to draw. For a smooth or a grouping, use plot_effect().")
        slopes = table[[row.term is not None for row in found.coefficients]].dropna(subset="std_error")
        shown = (slopes if len(slopes) else table).nsmallest(MOST_PLOTTED, "p_value").sort_index()
        xlabel = f"{found.ratio if exponentiate else 'Estimate'} and {100 * found.level:g}% interval"
        if len(slopes) > len(shown):
            xlabel += f" (the {len(shown)} smallest p-values of {len(slopes):,})"
        estimates, lower, upper = shown[["estimate", "conf_low", "conf_high"]].to_numpy().T
        return draw_forest(ax, list(shown["label"]), estimates, lower, upper, xlabel, ratios=exponentiate)

    def _document(self) -> tuple[str, Sequence[Block]]:
        return self.summary()._document()

    def _section(self) -> Section:
        as_ratios = self._findings.ratio is not None
        shown = type(self)(self._findings.for_reading()) if as_ratios else self
        heading, blocks = shown.summary(as_ratios)._document()
        html = as_html("", blocks)
        if count := len(shown._labels()):
            size = 7.0, height_of_rows(min(count, MOST_PLOTTED))
            html += picture("Forest plot", lambda ax: shown.plot(as_ratios, ax=ax), size=size)
        return Section(heading, html, [row.term for row in self._findings.coefficients if row.term])


class Inference(Intervals):
    """Estimates, intervals and tests for the formula's full model, from `Fit.infer`.

    Examples
    --------
    >>> from penreg import load_data, penlm
    >>> list(penlm("progression ~ .", load_data("diabetes")).infer("bmi").tidy()["term"])
    ['bmi']
    """

    @checked
    def controls(self, term: str) -> list[str]:
        """The columns that a term was adjusted for.

        Examples
        --------
        >>> from penreg import load_data, penlm
        >>> "ltg" in penlm("progression ~ .", load_data("diabetes")).infer("bmi").controls("bmi")
        True
        """
        found = self._findings
        known = {row.name: row.term for row in found.coefficients if row.term in found.controls}
        known |= {own: own for own in found.controls}
        loosely = {spelling_key(name): own for name, own in known.items()}
        if (label := known.get(term) or loosely.get(spelling_key(term))) is None:
            raise PenregError(f"{term!r} is not among the terms that were asked for. {suggest(term, found.controls)}")
        return list(found.controls[label])

    def vcov(self) -> pd.DataFrame:
        """The covariance matrix of the coefficients in `tidy`. Only with ``penalty="none"``.

        Examples
        --------
        >>> from penreg import load_data, penlm
        >>> penlm("CONSO ~ POIDS", load_data("cars"), "none").infer(vcov="HC3").vcov().shape
        (2, 2)
        """
        found = self._findings
        if found.covariance is None:
            raise PenregError(
                "vcov() is not offered after double selection, which adjusts each term for controls of its own. Use "
                'anova() for joint tests, or refit with penalty="none".'
            )
        index = pd.Index([(row.response, row.name) if found.has_responses else row.name for row in found.coefficients])
        return pd.DataFrame(found.covariance.copy(), index, index)

    def _more_blocks(self) -> list[Block]:
        tests = self.anova()
        if len(tests) < 2 and not (tests["df"] > 1).any() and self._findings.coefficients:
            return []
        rows = [
            [label, figure(row.df, 3), figure(row.statistic), p_value(row.p_value), p_value(row.p_adjusted)]
            for label, row in zip(tests.index, tests.itertuples())
        ]
        headers = ["", "Df", "F" if self._findings.f_tests else "Chi-squared", "p", "Adjusted p (Holm)"]
        if tests["df_residual"].nunique() > 1:
            for row, text in zip([headers, *rows], ["Den. df", *map(df_text, tests["df_residual"])]):
                row.insert(2, text)
        return ["", Table(headers, rows, "Tests of whole terms:")]


@checked
def pool(inferences: Iterable[Inference]) -> Intervals:
    """Combine the inferences from multiply imputed data by Rubin's rules.

    Parameters
    ----------
    inferences : list
        The result of the same call of `infer`, on each imputed data set.

    Returns
    -------
    Intervals
        With `tidy`, `anova`, `summary` and `plot`.

    Examples
    --------
    >>> from penreg import load_data, penlm, pool
    >>> cars = load_data("cars")
    >>> imputed = [cars.assign(POIDS=cars["POIDS"].mask(cars.index == 0, guess)) for guess in (600, 700, 800)]
    >>> list(pool([penlm("CONSO ~ POIDS", each, "none").infer("POIDS") for each in imputed]).tidy()["term"])
    ['POIDS']
    """
    each = list(inferences.values() if isinstance(inferences, dict) else inferences) if np.iterable(inferences) else []
    if len(each) < 2 or not all(isinstance(one, Inference) for one in each):
        raise PenregError("pool() takes a list of two or more results of infer(), one for each imputed data set.")
    if not each[0]._findings.coefficients:
        raise PenregError("There is no coefficient to pool. Ask infer() for a term that is not a smooth.")
    return Intervals(pooled([one._findings for one in each]))
