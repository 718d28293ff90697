"""The results of `emmeans` and of its `pairs`."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from penreg.arrays import Array
from penreg.display import estimate_plots
from penreg.display.estimate_plots import Series
from penreg.errors import PenregError, listing
from penreg.inference.wording import error_lines
from penreg.keywords import checked
from penreg.model.sentences import data_lines, listed
from penreg.posterior.estimand import Estimates, as_ratio, critical_value, holm
from penreg.posterior.tukey import tukey_critical_values, tukey_p_values
from penreg.prediction.adjusted import Means
from penreg.prediction.averages import MOST_CONTRASTS, Averaged
from penreg.results.averages import Averages
from penreg.results.effect_figures import value_text

NUDGE = 1e-6  # of a linear predictor, for the slope of the inverse link
MOST_NAMED = 8  # columns, in a sentence


def _labels(cells: pd.DataFrame, named: bool) -> list[str]:
    texts = [[f"{name} = " * named + value_text(value) for value in cells[name].to_numpy()] for name in cells]
    return [(", " if named else " ").join(each) for each in zip(*texts)] if texts else [""] * len(cells)


class AdjustedMeans(Averages):
    """Means adjusted for the model's other terms, from `Fit.emmeans`.

    Examples
    --------
    >>> from penreg import load_data, penlm
    >>> means = penlm("bwt ~ race + smoke + lwt", load_data("birthwt"), "none").emmeans("race")
    >>> means.tidy()["race"].tolist()
    ['black', 'other', 'white']
    """

    def __init__(self, means: Means) -> None:
        self._means, found, model = means, means.estimates(), means.model
        numbers = found.tidy(means.level)
        if means.as_response:
            nudge = NUDGE * (np.abs(found.value) + NUDGE)
            slope = (means.back(found.value + nudge) - means.back(found.value - nudge)) / (2 * nudge)
            numbers["conf_low"], numbers["conf_high"] = found.limits(means.level, means.back)
            numbers |= {"estimate": means.back(found.value), "std_error": found.error * np.abs(slope)}
        table = pd.concat([means.cells, pd.DataFrame({**numbers, "df": found.df})], axis=1)
        notes = [
            "A mean has no interval, since absorbed effects have no errors. Its pairs() do."
        ] * model.layout.absorbs
        labels = [each or "Overall" for each in _labels(means.cells, True)]
        title = f"Adjusted means for {model.loss.title}"
        super().__init__(self._shown(title, table, labels, self._quantity(means.as_response), notes, tests=False))

    def _quantity(self, as_response: bool) -> str:
        model = self._means.model
        if as_response and self._means.is_logged:
            return f"Geometric mean of {model.info.response[4:-1]}"
        return (
            (model.loss.wording.mean if as_response else model.loss.wording.link)
            .replace("{}", model.info.response, 1)
            .replace(" to the typical row", "")
        )

    def _shown(
        self, title: str, table: pd.DataFrame, labels: Sequence[str], axis: str, notes: Sequence[str], **more: Any
    ) -> Averaged:
        means, model, lines = self._means, self._means.model, []
        if not model.loss.in_response_units or means.is_logged:
            lines.append(
                f"Each estimate is of: {axis}."
                + " Intervals and tests are made on the scale of the link." * means.as_response
            )
        if means.averaged:
            lines.append(f"Averaged with equal weights over {listed(list(means.averaged), MOST_NAMED)}.")
        if means.held:
            held = [f"{name} = {value_text(value)}" for name, value in means.held.items()]
            lines.append(f"Held at {listed(held, MOST_NAMED)}.")
        if model.layout.groupings and not model.layout.absorbs:
            lines.append("Random effects are at 0.")
        lines += [
            *notes,
            *([means.posterior] if isinstance(means.posterior, str) else error_lines(model, means.posterior)),
        ]
        return Averaged(title, table, labels, axis, means.level, data_lines(model), lines, **more)

    @checked
    def pairs(self, ref: Any = None) -> Averages:
        """Differences between the means, within each `by`, with intervals and tests that allow for their number.

        With ``type="response"`` and a log or logit link, they are ratios.

        Parameters
        ----------
        ref : optional
            Set each level against this one, with Holm's tests and Bonferroni's intervals. By default, every pair is
            compared, with Tukey's.

        Returns
        -------
        Averages
            Its `tidy` has `contrast`, any `by`, the columns of `infer`, and `p_adjusted`.

        Examples
        --------
        >>> from penreg import load_data, penlm
        >>> means = penlm("bwt ~ race + smoke + lwt", load_data("birthwt"), "none").emmeans("race")
        >>> means.pairs(ref="white").tidy()["contrast"].tolist()
        ['black - white', 'other - white']
        """
        means, cells, loss = self._means, self._means.cells, self._means.model.loss
        families = len(cells[means.by].drop_duplicates()) if means.by else 1
        names = _labels(cells.drop(columns=means.by)[: (count := len(cells) // families)], False)
        own = _pairs_among(names, ref, families)
        first, second = (np.array(own).T[:, None] + count * np.arange(families)[:, None]).reshape(2, -1)
        one = sp.eye_array(len(cells), format="csc")
        found, is_ratio = (
            means.estimates(one[:, second] - one[:, first]),
            means.as_response and bool(loss.ratio or means.is_logged),
        )
        each = map(Estimates, *(np.split(np.asarray(own), families) for own in found))
        adjusted, reach = zip(*(_adjusted(family, means.level, ref is None) for family in each))
        numbers = found.tidy(means.level, is_ratio)
        limits = found.value + np.array([[-1], [1]]) * np.concatenate(reach) * found.error
        numbers["conf_low"], numbers["conf_high"] = as_ratio(limits) if is_ratio else limits
        numbers["std_error"] = found.error * (numbers["estimate"] if is_ratio else 1)
        contrasts, by = (
            [f"{names[b]} {'/' if is_ratio else '-'} {names[a]}" for a, b in own] * families,
            cells[means.by].iloc[first],
        )
        numbers |= {"df": np.asarray(found.df), "p_adjusted": np.concatenate(adjusted)}
        table = pd.concat(
            [pd.DataFrame({"contrast": contrasts}), by.reset_index(drop=True), pd.DataFrame(numbers)], axis=1
        )
        labels = [", ".join(filter(None, each)) for each in zip(contrasts, _labels(by, True))]
        axis = (loss.ratio or "Ratio of geometric means") if is_ratio else f"Difference in {self._quantity(False)}"
        how = (
            f"are Tukey's, for {count:,} means"
            if ref is None
            else f"are Bonferroni's, and Holm's, for {count - 1:,} comparisons"
        )
        notes = [f"Intervals and adjusted p-values {how}{f' at each {listing(means.by)}' * bool(means.by)}."] * (
            len(own) > 1
        )
        title = f"{'Ratios' if is_ratio else 'Differences'} of adjusted means for {loss.title}"
        return Averages(self._shown(title, table, labels, axis, notes, is_ratio=is_ratio, numbers=len(numbers)))

    @checked
    def plot(self, *, ax: Any = None) -> Any:
        """Draw the means with their intervals, along any `by`, and return the Axes.

        Examples
        --------
        >>> from penreg import load_data, penlm
        >>> ax = penlm("bwt ~ race * smoke", load_data("birthwt"), "none").emmeans("smoke", by="race").plot()
        """
        cells, by, found = self._means.cells, list(self._means.by), self._found
        values = found.table.iloc[:, -found.numbers :][["estimate", "conf_low", "conf_high"]].to_numpy().T
        axis = found.axis + f", with {100 * found.level:g}% interval" * bool(np.isfinite(values[1]).any())
        if not by:
            return estimate_plots.draw_effect_levels(
                ax, _labels(cells, False), {"": Series(*values)}, ", ".join(cells), axis, None
            )
        along = cells[by].drop_duplicates()
        names = _labels(cells.drop(columns=by)[: len(cells) // len(along)], True)
        series = {name: Series(*values[:, at :: len(names)]) for at, name in enumerate(names)}
        is_number = len(by) == 1 and along[by[0]].dtype.kind in "if"
        x = along[by[0]].to_numpy(float) if is_number else np.arange(len(along))
        return estimate_plots.draw_profiles(ax, x, _labels(along, False), series, ", ".join(by), axis)


def _pairs_among(names: Sequence[str], ref: Any, families: int) -> list[tuple[int, int]]:
    if len(names) < 2:
        raise PenregError('pairs() needs two means or more. For a number, give its values, as in at={"age": [40, 60]}.')
    if (count := families * (len(names) - 1) * (len(names) / 2 if ref is None else 1)) > MOST_CONTRASTS:
        raise PenregError(
            f"That is {count:,.0f} pairs, and the limit is {MOST_CONTRASTS:,}. Give ref=, or fewer levels."
        )
    if ref is None:
        return list(itertools.combinations(range(len(names)), 2))
    if (name := " ".join(map(value_text, ref if isinstance(ref, list | tuple) else [ref]))) not in names:
        raise PenregError(f"ref={ref!r} is not among the means, which are {listing(names)}.")
    return [(names.index(name), at) for at in range(len(names)) if at != names.index(name)]


def _adjusted(found: Estimates, level: float, all_pairs: bool) -> tuple[Array, Array]:
    """A family's p-values, and the multiples of the errors that make its intervals. Those that are NaN do not count."""
    df, known = np.asarray(found.df), int(np.count_nonzero(~np.isnan(found.error)))
    if not all_pairs or known < 2:
        return holm(found.p_value), critical_value(1 - (1 - level) / max(known, 1), df) * np.ones(len(df))
    count = round((1 + np.sqrt(1 + 8 * known)) / 2)
    return tukey_p_values(found.statistic, count, df), tukey_critical_values(level, count, df)
