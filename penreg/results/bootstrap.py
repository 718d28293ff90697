"""The result of `Fit.bootstrap`."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from penreg.arrays import Array
from penreg.design.groupings import RandomEffect
from penreg.display import plots
from penreg.display.document import Block, Shown, Table, figure
from penreg.errors import PenregError, collected_warnings, number, warn, whole
from penreg.losses.equations import CR2
from penreg.model.coefficients import coefficient_array, positions_of, row_names
from penreg.model.fit_warnings import warn_of_fits
from penreg.model.model import Model
from penreg.model.posterior import IntervalRequest
from penreg.model.sentences import title
from penreg.path.models import Path
from penreg.path.sizes import Sizes
from penreg.posterior.estimand import critical_value
from penreg.resampling.bootstrap import bootstrap
from penreg.resampling.plan import MOST_FITS

NOT_AN_INTERVAL = (
    "The penalty biases these estimates, so the percentiles show their variability and are no confidence interval. "
    "For one that holds, use infer()."
)
WIDENED = "The percentile intervals are widened as t is, by each coefficient's degrees of freedom."
MOST_BOXES = 20


class Bootstrap(Shown):
    """Coefficients refitted on resamples of the rows.

    Attributes
    ----------
    draws : DataFrame
        A row for each resample, and a column for each coefficient.

    Examples
    --------
    >>> from penreg import load_data, penlm
    >>> fit = penlm("CONSO ~ CYLINDREE + PUISSANCE + POIDS", load_data("cars"), penalty="none")
    >>> list(fit.bootstrap(n=50).draws)
    ['(Intercept)', 'CYLINDREE', 'PUISSANCE', 'POIDS']
    """

    def __init__(
        self,
        model: Model,
        path: Path,
        n: int,
        groups: Array | None,
        known_groups: bool,
        seed: int | None,
        n_jobs: int | None,
    ) -> None:
        problem, method = model.problem("bootstrap()"), model.trained().method
        where = path.lambdas if path.sizes is None else Sizes(path.sizes, model.floor)
        random_sd = () if known_groups else [term.sd for term in model.layout.of_kind(RandomEffect)]
        paths = bootstrap(problem, method, where, whole("n", n, 2, MOST_FITS), groups, random_sd, seed, n_jobs)
        warn_of_fits(paths, method, " in some resamples")
        if extra := sum(each.aliased != path.aliased for each in paths):
            warn(f"In {extra:,} of the {n:,} resamples a further column was aliased. Its draws there are NaN.")
        labels, names = model.loss.labels, row_names(model)
        columns = pd.MultiIndex.from_product([labels, names]) if labels else pd.Index(names)
        self.draws = pd.DataFrame(np.array([coefficient_array(model, each).ravel() for each in paths]), columns=columns)
        self._estimate = coefficient_array(model, path).ravel()
        sd = np.append(np.full(len(names) - len(model.sd), np.nan), model.sd)
        self._sd = pd.Series(np.tile(sd, model.loss.n_responses), columns)
        self._label, self._biased = title(model), not model.estimator.is_full_model
        self._df = np.inf if self._biased else _degrees_of_freedom(model, groups)
        self._units = "" if groups is None else f" of {len(np.unique(groups)):,} groups"
        if model.info.has_lambda:
            self._label += f", lambda = {figure(path.lambdas[0])}"

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """The estimate, and the draws' mean, standard deviation, percentile interval and share of non-zeros.

        Without a penalty the interval is widened as t is, so that it holds on few rows or groups. A penalty biases the
        estimate, so the interval then only shows its variability.

        Examples
        --------
        >>> from penreg import load_data, penlm
        >>> list(penlm("CONSO ~ POIDS", load_data("cars")).bootstrap(s=0.1, n=50).summary())
        ['estimate', 'mean', 'sd', 'lower', 'upper', 'nonzero']
        """
        tail, draws = (1 - number("level", level, 0, 1, strict=True)) / 2, self.draws
        columns = {"estimate": self._estimate, "mean": draws.mean(), "sd": draws.std()}
        lower, median, upper = (draws.quantile(each) for each in (tail, 0.5, 1 - tail))
        gain = critical_value(level, self._df) / critical_value(level, np.inf) * np.sqrt(1 + 1 / self._df) - 1
        columns |= {"lower": lower + gain * (lower - median), "upper": upper + gain * (upper - median)}
        table = pd.DataFrame(columns | {"nonzero": (draws.abs() > 0).mean()})
        if self._biased:  # a table shows the name of its columns in its corner
            table.columns.name = "(no confidence interval)"
        return table

    def plot(self, *others: Bootstrap, ax: Any = None) -> Any:
        """Box plots of the standardised slopes, beside those of any `others`. Returns the Axes.

        Examples
        --------
        >>> from penreg import load_data, penlm
        >>> ols = penlm("CONSO ~ CYLINDREE + PUISSANCE + POIDS", load_data("cars"), penalty="none")
        >>> ax = ols.bootstrap(n=50).plot(ols.update(penalty="ridge").bootstrap(s=0.3, n=50))
        """
        if not all(isinstance(other, Bootstrap) for other in others):
            raise PenregError("plot() takes other results of bootstrap(). Give an Axes as ax=.")
        everyone = (self, *others)
        tables = [(each.draws * each._sd).loc[:, each._sd.notna()] for each in everyone]
        sizes = pd.concat([table.abs().mean() for table in tables], axis=1).max(axis=1)
        shown = sizes.index[sizes.rank(ascending=False, method="first") <= MOST_BOXES]
        if shown.empty:
            raise PenregError("plot() draws slopes, and this model has none. See summary() for its intercept.")
        labels = [each._label for each in everyone]
        labels = labels if len(set(labels)) == len(labels) else [f"{at + 1}: {text}" for at, text in enumerate(labels)]
        samples = {label: table.reindex(columns=shown).to_numpy() for label, table in zip(labels, tables)}
        return plots.draw_boxes(ax, list(map(_name, shown)), samples, "Standardised coefficient")

    def _document(self) -> tuple[str, Sequence[Block]]:
        table = self.summary()
        table = table[(table["nonzero"] > 0) | (len(table) <= MOST_BOXES)]
        rows = [[_name(name), *map(figure, values)] for name, values in zip(table.index, table.to_numpy())]
        headers = ["", "Estimate", "Mean", "SD", "2.5 %", "97.5 %", "Non-zero"]
        blocks: list[Block] = [self._label, "", Table(headers, rows)]
        blocks += ["", NOT_AN_INTERVAL if self._biased else WIDENED]
        return f"Bootstrap of {len(self.draws):,} resamples{self._units}", blocks


def _degrees_of_freedom(model: Model, groups: Array | None) -> Array:
    """Satterthwaite's for each coefficient, with the resampled units as clusters; or else their count less 1."""
    units = np.arange(model.info.nobs) if groups is None else groups
    df = np.full(len(row_names(model)), len(np.unique(units)) - 1.0)
    with contextlib.suppress(PenregError), collected_warnings():
        found = IntervalRequest(vcov=CR2, cluster=units).posterior(model, "")
        places = positions_of(model, found.kept)
        df[places] = np.reshape(found.coefficients.df, (model.loss.n_free_responses, len(places))).min(axis=0)
    return np.tile(df, model.loss.n_responses)


def _name(key: Any) -> str:
    return ": ".join(map(str, key)) if isinstance(key, tuple) else key
