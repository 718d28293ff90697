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
WALDS = "Wald's, which near separation differ from those of infer()"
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
        numbers = found.tidy(means.asked.level)
        if means.as_response:
            nudge = NUDGE * (np.abs(found.value) + NUDGE)
            slope = (means.back(found.value + nudge) - means.back(found.value - nudge)) / (2 * nudge)
            numbers["conf_low"], numbers["conf_high"] = found.limits(means.asked.level, means.back)
            numbers |= {"estimate": means.back(found.value), "std_error": found.error * np.abs(slope)}
        table = pd.concat([means.cells, pd.DataFrame({**numbers, "df": found.df})], axis=1)
        labels, axis = [each or "Overall" for each in _labels(means.cells, True)], self._quantity(means.as_response)
        notes = [f"Estimates: {axis}."]
        if means.as_response and (means.transformation or not model.loss.in_response_units):
            notes.append("They are averaged, and their intervals made, on the scale of the link.")
        if model.layout.absorbs and not means.slope:
            notes.append("A mean has no interval, since absorbed effects have no errors. Its pairs() do.")
        super().__init__(self._shown(f"Adjusted {self._noun}", table, labels, axis, notes, tests=bool(means.slope)))

    @property
    def _noun(self) -> str:
        return "slopes" if self._means.slope else "means"

    def _quantity(self, as_response: bool) -> str:
        model, written = self._means.model, self._means.transformation
        if as_response and written is not None:
            return f"{'Geometric' if written.gives_ratios else 'Back-transformed'} mean of {written.inner}"
        quantity = (model.loss.wording.mean if as_response else model.loss.wording.link).replace(
            "{}", model.info.response, 1
        )
        if self._means.slope:
            return f"{quantity.partition(' to the typical row')[0]}, slope in {self._means.slope}"
        return quantity.replace("the typical row", "a row of zeros")

    def _shown(
        self,
        title: str,
        table: pd.DataFrame,
        labels: Sequence[str],
        axis: str,
        notes: list[str],
        is_profiled: bool = False,
        **more: Any,
    ) -> Averaged:
        means, model = self._means, self._means.model
        if means.averaged:
            notes.append(f"Averaged with equal weights over {listed(list(means.averaged), MOST_NAMED)}.")
        if means.held:
            held = [f"{name} = {value_text(value)}" for name, value in means.held.items()]
            notes.append(f"Held at {listed(held, MOST_NAMED)}.")
        if model.layout.groupings and not model.layout.absorbs:
            notes.append("Random effects are at 0.")
        if model.penalty.reduces_bias:
            notes.append(f"Tests and intervals are {'those of the penalised likelihood' if is_profiled else WALDS}.")
        notes += [means.posterior] if isinstance(means.posterior, str) else error_lines(model, means.posterior)
        title = f"{title} for {model.loss.title}"
        return Averaged(title, table, labels, axis, means.asked.level, data_lines(model), notes, **more)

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
        count = len(cells) // families
        names = _labels(cells.drop(columns=means.by)[:count], False)
        own = _pairs_among(names, ref, families)
        first, second = (np.array(own).T[:, None] + count * np.arange(families)[:, None]).reshape(2, -1)
        has_ratios = means.transformation.gives_ratios if means.transformation else bool(loss.ratio)
        is_ratio, each = means.as_response and has_ratios, sp.eye_array(len(cells), format="csc")
        numbers, is_profiled = _compared(means, each[:, second] - each[:, first], families, ref is None, is_ratio)

        contrasts = [f"{names[b]} {'/' if is_ratio else '-'} {names[a]}" for a, b in own] * families
        by = cells[means.by].iloc[first].reset_index(drop=True)
        table = pd.concat([pd.DataFrame({"contrast": contrasts}), by, pd.DataFrame(numbers)], axis=1)
        labels = [", ".join(filter(None, words)) for words in zip(contrasts, _labels(by, True))]
        quantity = self._quantity(False).partition(" to a row")[0]
        axis = (loss.ratio or "Ratio of geometric means") if is_ratio else f"{quantity}, difference"
        notes = [f"Estimates: {axis}."]
        if len(own) > 1:
            how = (
                f"Tukey's, for {count:,} {self._noun}"
                if ref is None
                else f"Bonferroni's and Holm's, for {count - 1:,} pairs"
            )
            notes.append(
                f"Intervals and adjusted p-values are {how}{f' at each {listing(means.by)}' * bool(means.by)}."
            )
        title = f"{'Ratios' if is_ratio else 'Differences'} of adjusted {self._noun}"
        result = Averages(
            self._shown(title, table, labels, axis, notes, is_profiled, is_ratio=is_ratio, numbers=len(numbers))
        )
        result._origins = self._origins
        return result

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


def _compared(
    means: Means, combine: Any, families: int, all_pairs: bool, is_ratio: bool
) -> tuple[dict[str, Array], bool]:
    """The columns for some differences, which are adjusted within each family; and whether they were profiled."""
    found, level, profiled = means.estimates(combine), means.asked.level, means.profile(combine)
    tested, known = found, np.flatnonzero(~np.isnan(found.error))
    if profiled is not None:
        roots = np.full(len(found.value), np.nan)
        roots[known] = [profiled[0].signed_root_of(profiled[1][at]) for at in known]
        tested = Estimates(roots, roots * 0 + 1, found.df)
    each = map(Estimates, *(np.split(np.asarray(own), families) for own in tested))
    adjusted, reach = map(np.concatenate, zip(*(_adjusted(family, level, all_pairs) for family in each)))
    limits = found.value + np.array([[-1], [1]]) * reach * found.error
    if profiled is not None:
        limits.T[known] = np.reshape([profiled[0].limits_of(profiled[1][at], reach[at]) for at in known], (-1, 2))
    numbers = found.tidy(level, is_ratio) | {"statistic": tested.statistic, "p_value": tested.p_value}
    numbers["conf_low"], numbers["conf_high"] = as_ratio(limits) if is_ratio else limits
    numbers["std_error"] = found.error * (numbers["estimate"] if is_ratio else 1)
    return numbers | {"df": np.asarray(found.df), "p_adjusted": adjusted}, profiled is not None


def _adjusted(found: Estimates, level: float, all_pairs: bool) -> tuple[Array, Array]:
    """A family's p-values, and the multiples of the errors that make its intervals. Those that are NaN do not count."""
    df, known = np.asarray(found.df), int(np.count_nonzero(~np.isnan(found.error)))
    if not all_pairs or known < 2:
        return holm(found.p_value), critical_value(1 - (1 - level) / max(known, 1), df) * np.ones(len(df))
    count = round((1 + np.sqrt(1 + 8 * known)) / 2)
    return tukey_p_values(found.statistic, count, df), tukey_critical_values(level, count, df)
