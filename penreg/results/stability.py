"""The result of `Fit.stability`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from penreg.display import plots
from penreg.display.axes import height_of_rows
from penreg.display.document import Block, Table
from penreg.display.page import picture
from penreg.errors import PenregError, number, whole
from penreg.keywords import checked
from penreg.model.copies import copy_lines
from penreg.model.fit_warnings import warn_of_fits
from penreg.model.model import Model
from penreg.model.posterior import resampled_units
from penreg.model.sentences import data_lines
from penreg.resampling.plan import MOST_FITS
from penreg.resampling.stability import stability
from penreg.results.sections import Includable, Section
from penreg.results.summary import Summary

MOST_SHOWN = 25


class Stability(Includable):
    """How often each term is selected on half of the rows.

    Attributes
    ----------
    frequency : Series
        By term, in the formula's order. An unpenalised term has 1.

    Examples
    --------
    >>> from penreg import load_data, penlm
    >>> float(penlm("progression ~ .", load_data("diabetes")).stability(n=20, size=3).frequency.sum().round(9))
    3.0
    """

    def __init__(
        self, model: Model, n: int, size: int | None, cutoff: float, groups: Any, seed: int | None, n_jobs: int | None
    ):
        problem, method, layout = model.problem("stability()"), model.trained().method, model.layout
        if not model.penalty.selects or model.path.components is not None or not model.loss.has_minimiser:
            raise PenregError('stability() needs a penalty that selects, such as "lasso" or "group".')
        if whole("n", n, 2, MOST_FITS) % 2:
            raise PenregError(f"n must be even, since half-samples come in complementary pairs, not {n}.")
        if number("cutoff", cutoff, 0.5, 1) == 0.5:
            raise PenregError("cutoff must be above 0.5, or there is no bound on false selections.")
        factors = np.ones(problem.p) if method.penalty.factors is None else method.penalty.factors
        forced, penalised = (np.bincount(layout.term_of, mask) > 0 for mask in (factors == 0, np.isfinite(factors)))
        eligible = penalised & ~forced
        count = int(eligible.sum())
        if count < 2 or problem.n < 6:
            raise PenregError("stability() needs at least two penalised terms and six rows.")
        default = max(math.isqrt(int((2 * cutoff - 1) * count + 1e-9)), 1)
        size = default if size is None else whole("size", size, 1, count - 1)
        units = resampled_units(model, model.path.take([len(model.path) // 4]), groups)
        shares, paths = stability(problem, method, layout.term_of, eligible, size, int(n), units, seed, n_jobs)
        warn_of_fits(paths, method, " in some half-samples")
        self.frequency = pd.Series(np.where(forced, 1.0, shares), layout.term_labels, name="frequency")
        self._cutoff = cutoff
        reached = float(shares.sum())  # a half-sample's path may end before so many have entered
        first = f"the first {size}" if round(reached, 6) == size else f"on average {reached:.3g}, and up to {size},"
        self._lines = [
            *data_lines(model),
            f"Each of {n:,} half-samples selected {first} of {count:,} terms to enter the path.",
            f"At a cutoff of {cutoff:g}, the expected number of false selections is at most "
            f"{reached**2 / ((2 * cutoff - 1) * count):.3g}.",
            "That bound assumes exchangeable noise variables. A decoy that is correlated with true ones breaks it.",
            *copy_lines(model, list(self._top().loc[lambda shares: shares > 0].index)),
        ]

    def selected(self) -> list[str]:
        """The terms whose frequency reaches the cutoff.

        Examples
        --------
        >>> from penreg import load_data, penlm
        >>> penlm("progression ~ .", load_data("diabetes")).stability(n=20).selected()
        ['bmi', 'ltg']
        """
        return list(self.frequency.index[self.frequency >= self._cutoff])

    def _top(self) -> pd.Series:
        return self.frequency.sort_values(ascending=False, kind="stable").head(max(MOST_SHOWN, len(self.selected())))

    def summary(self) -> Summary:
        """The commonest terms, and the bound on the expected number of false selections.

        Examples
        --------
        >>> from penreg import load_data, penlm
        >>> "exchangeable" in str(penlm("progression ~ .", load_data("diabetes")).stability(n=20).summary())
        True
        """
        rows = [[name, f"{share:.2f}", "yes" if share >= self._cutoff else ""] for name, share in self._top().items()]
        table = Table(["", "Frequency", "Stable"], rows)
        return Summary("Stability selection", [*self._lines, "", table], self.frequency.to_frame())

    @checked
    def plot(self, *, ax: Any = None) -> Any:
        """Plot the commonest terms' frequencies against the cutoff, and return the Axes.

        Examples
        --------
        >>> from penreg import load_data, penlm
        >>> ax = penlm("progression ~ .", load_data("diabetes")).stability(n=20).plot()
        """
        top = self._top()
        return plots.draw_frequencies(ax, list(top.index), top.to_numpy(), "Selection frequency", self._cutoff)

    def _document(self) -> tuple[str, Sequence[Block]]:
        return self.summary()._document()

    def _section(self) -> Section:
        heading, text, _ = super()._section()
        size = 7.0, height_of_rows(len(self._top()), 0.24)
        return Section(heading, text + picture("Selection frequencies", lambda ax: self.plot(ax=ax), size=size))
