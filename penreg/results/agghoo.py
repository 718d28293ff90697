"""The result of `Fit.agghoo`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from penreg.arrays import Array
from penreg.display import plots
from penreg.display.document import Block, Shown, Table, coefficient, figure
from penreg.errors import PenregError, flag, number, one_of, whole
from penreg.keywords import checked
from penreg.model import coefficients
from penreg.model.choice import ONLY_MODEL, Choice
from penreg.model.fit_warnings import warn_of_fits
from penreg.model.model import Model
from penreg.model.sentences import data_lines, size_name, title
from penreg.model.sizes import check_sizes_vary
from penreg.path.models import join
from penreg.path.sizes import Sizes
from penreg.prediction import predict
from penreg.prediction.new_rows import Given
from penreg.problem.grouped import GroupedProblem
from penreg.resampling.agghoo import hold_out_families
from penreg.resampling.plan import MOST_FITS, CvPlan
from penreg.results.summary import Summary

MOST_BARS = 25


def _given_splits(model: Model, splits: Any) -> list[Array]:
    rows, each = model.trained().rows, splits if np.iterable(splits) else [splits]
    trains = [rows.positions(split, "Each of splits must list training rows") for split in each]
    if not trains or not all(2 <= len(train) < len(rows.used) for train in trains):
        raise PenregError("Each of splits must have at least two training rows, and leave at least one out.")
    return trains


def _random_splits(model: Model, n_splits: int, train_fraction: float, seed: int | None) -> list[Array]:
    held_out = 1 - number("train_fraction", train_fraction, 0, 1, strict=True)
    plan = CvPlan(repeats=whole("n_splits", n_splits, 1, MOST_FITS), holdout=held_out, seed=seed)
    return [folds.train(0) for folds in plan.draw(model.problem(), model.trained().random_factor).repeats]


class Agghoo(Shown):
    """The average of the models that hold-out validation chose on several splits.

    Attributes
    ----------
    members : DataFrame
        For each split: the `size` and `lambda_` chosen, and the `loss` on the rows held out.

    Examples
    --------
    >>> from penreg import load_data, penlm
    >>> len(penlm("progression ~ .", load_data("diabetes")).agghoo(5).members)
    5
    """

    def __init__(
        self, model: Model, n_splits: int, train_fraction: float, by: str, splits: Any, seed: int | None,
        n_jobs: int | None,
    ) -> None:  # fmt: skip
        problem, method = model.problem("agghoo()"), model.trained().method
        by_size = one_of("by", by, ("size", "lambda")) == "size"
        if by_size:
            check_sizes_vary(model)
        trains = (
            _random_splits(model, n_splits, train_fraction, seed) if splits is None else _given_splits(model, splits)
        )
        families = hold_out_families(
            problem, method, Sizes(None, model.floor) if by_size else model.where, trains, n_jobs
        )
        warn_of_fits((path for path, _ in families), method, " in some splits")
        chosen = join([path.take([losses.argmin()]) for path, losses in families])
        self.members = pd.DataFrame(
            {"size": chosen.df, "lambda_": chosen.lambdas, "loss": [each.min() for _, each in families]}
        )
        self.members.index = pd.RangeIndex(1, len(chosen) + 1, name="split")
        means = {
            name: getattr(chosen, name).mean(axis=0, keepdims=True)
            for name in ("intercepts", "slopes", "nuisance")
            if getattr(chosen, name) is not None
        }
        mean = replace(chosen, lambdas=np.full(1, np.nan), aliased=(), components=None, effects=None, **means)
        if isinstance(problem, GroupedProblem):  # a member lacks the effects of the groups that it held out
            mean = replace(mean, effects=problem.best_effects(mean.each_prediction(problem)))
        self._choice = Choice(mean, [ONLY_MODEL], True)
        self._model, self._chosen = model, chosen.slopes.any(axis=1).mean(axis=0)
        fewest, most = min(map(len, trains)), max(map(len, trains))
        sizes = f"{fewest}" if fewest == most else f"{fewest} to {most}"
        self._how = f"{len(trains)} splits with {sizes} training rows, by {by}."

    @checked
    def coef(self, *, standardized: bool = False) -> Any:
        """The mean of the members' coefficients.

        Examples
        --------
        >>> from penreg import load_data, penlm
        >>> list(penlm("CONSO ~ POIDS", load_data("cars")).agghoo(3).coef().index)
        ['(Intercept)', 'POIDS']
        """
        return coefficients.coef(self._model, self._choice, flag("standardized", standardized))

    @checked
    def predict(self, newdata: Any = None, *, type: str = "link", offset: Any = None, unseen: str = "error") -> Any:
        """Predictions from the mean of the members' linear predictors. The arguments are those of `Fit.predict`.

        Examples
        --------
        >>> from penreg import load_data, penlm
        >>> penlm("CONSO ~ POIDS", load_data("cars")).agghoo(3).predict({"POIDS": [1000]}).shape
        (1,)
        """
        return predict.predict(self._model, self._choice, Given(newdata, offset, unseen), type)

    def summary(self) -> Summary:
        """The averaged coefficients, and how often each variable was chosen.

        Examples
        --------
        >>> from penreg import load_data, penlm
        >>> list(penlm("CONSO ~ POIDS", load_data("cars")).agghoo(3).summary().coefficients)
        ['Estimate', 'Chosen']
        """
        model, first, members = self._model, len(coefficients.leading_names(self._model)), self.members
        table, shares = pd.DataFrame(self.coef()), np.zeros(first + len(model.mean))
        shares[:first], shares[first + self._choice.path.support] = 1, self._chosen
        order = np.argsort(-shares, kind="stable")[: np.count_nonzero(shares)]
        values = table.to_numpy()
        rows = [[table.index[at], *map(coefficient, values[at]), f"{shares[at]:.0%}"] for at in order]
        sizes = f"Members have {members['size'].min()} to {members['size'].max()} {size_name(model.path).lower()}"
        blocks: list[Block] = [
            *data_lines(model),
            self._how,
            f"{sizes}; mean hold-out loss {figure(members['loss'].mean())}.",
        ]
        blocks += ["", Table(["", *map(str, table.columns), "Chosen"], rows, "Averaged coefficients:")]
        return Summary(f"{title(model)}, by aggregated hold-out", blocks, table.assign(Chosen=shares))

    @checked
    def plot(self, *, ax: Any = None) -> Any:
        """Plot how often the commonest variables were chosen, and return the Axes.

        Examples
        --------
        >>> from penreg import load_data, penlm
        >>> ax = penlm("progression ~ .", load_data("diabetes")).agghoo(3).plot()
        """
        top = np.argsort(-self._chosen, kind="stable")[:MOST_BARS]
        names = [self._model.layout.names[j] for j in self._choice.path.support[top]]
        return plots.draw_frequencies(ax, names, self._chosen[top], "Share of splits that chose it")

    def _document(self) -> tuple[str, Sequence[Block]]:
        return self.summary()._document()
