"""The result of `validate`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from penreg.display.calibration_plot import draw_calibration
from penreg.display.document import Block, Table, figure
from penreg.display.page import picture
from penreg.errors import PenregError, differs, listing, one_of, whole
from penreg.keywords import checked
from penreg.losses.classes import Classifier
from penreg.model.choice import Choice
from penreg.model.fold_arguments import read_folds
from penreg.model.model import Model
from penreg.model.sentences import data_lines, title
from penreg.prediction.new_rows import Given
from penreg.prediction.predict import as_type
from penreg.prediction.scores import scored_problem
from penreg.resampling.plan import MOST_FITS, CvPlan, with_pairs
from penreg.results.sections import Includable, Section
from penreg.results.summary import Summary
from penreg.validation import curves, methods
from penreg.validation.censoring import Horizons
from penreg.validation.procedure import Procedure
from penreg.validation.trial import Scoring, response_variance

FOLD_DEFAULTS = {"nfolds": 10, "foldid": None, "rolling": None, "splits": None, "repeats": 1}
ROWS_PER_COLUMN = 10  # or events. With fewer, the bootstrap begins to flatter.
MOST_CURVES = 10
_LABELS = {
    "r2": "R-squared",
    "calibration_intercept": "Calibration intercept",
    "calibration_slope": "Calibration slope",
}


class Validation(Includable):
    """How well the whole procedure predicts, from `Fit.validate`.

    Attributes
    ----------
    table : DataFrame
        By measure: `apparent`, on the rows that were fitted; `validated`; and its `std_error`.

    Examples
    --------
    >>> from penreg import load_data, penlm
    >>> table = penlm("CONSO ~ POIDS", load_data("cars"), "none").validate().table
    >>> bool(table.loc["mse", "validated"] > table.loc["mse", "apparent"])
    True
    """

    def __init__(self, model: Model, label: Any, given: Mapping[str, Any]) -> None:
        method, is_new = one_of("method", given["method"], ("cv", "boot")), given["newdata"] is not None
        self._model, self._label = replace(model, training=None), label
        if is_new:
            _refuse(given, FOLD_DEFAULTS | {"groups": None, "method": "cv"}, "newdata")
            problem, self._index = scored_problem(model, Given(given["newdata"], unseen="average"), "validate()")
        else:
            problem, self._index = model.problem("validate() without newdata"), model.trained().rows.labels
        self._horizons = Horizons.of(problem.loss, given["times"])
        scoring = Scoring(model.loss.measures, self._horizons, response_variance(problem.loss))
        apparent = _apparent(model, given["times"] if is_new else None, None if is_new else scoring)
        if is_new:
            self._how, self._found = (
                f"Validated on {problem.n:,} new rows.",
                methods.on_new_rows(model, problem, scoring),
            )
        elif method == "cv":
            self._how, self._found = _nested(model, scoring, given)
        else:
            self._how, self._found = _bootstrapped(model, scoring, apparent, given)
        rows = {name: (apparent.get(name, np.nan), *pair) for name, pair in self._found.estimates.items()}
        self.table = pd.DataFrame(rows, ["apparent", "validated", "std_error"]).T.rename_axis("measure")

    def _held_out(self, purpose: str) -> methods.HeldOut:
        if self._found.held_out is None:
            raise PenregError(
                f'{purpose} needs held-out predictions, which method="boot" does not give. Use method="cv".'
            )
        return self._found.held_out

    @property
    def predictions(self) -> Any:
        """Each row's held-out linear predictor, as from `CV.predict_held_out`."""
        found, choice = self._held_out("predictions"), Choice(self._model.path, [self._label], True)
        return as_type(self._model, choice, found.eta[None], "link", self._index, found.rows)

    def _name(self, measure: str) -> str:
        if measure in self._model.loss.measures:
            return self._model.loss.label_of(measure)
        return _LABELS.get(measure) or measure.replace("brier(", "Brier score at ").replace("auc(", "AUC at ").rstrip(
            ")"
        )

    def summary(self) -> Summary:
        """The table, with how it was made and how to read it.

        Examples
        --------
        >>> from penreg import load_data, penlm
        >>> "Calibration slope" in str(penlm("CONSO ~ POIDS", load_data("cars"), "none").validate().summary())
        True
        """
        # Rounding hides the 1e-16 of an intercept that is 0 by construction.
        shown = self.table.mask(self.table.index.str.startswith("calibration")[:, None] & (self.table.abs() < 1e-7), 0)
        rows = [
            [self._name(name), *map(figure, values[:2]), figure(values[2], 2)]
            for name, values in zip(shown.index, shown.to_numpy())
        ]
        blocks: list[Block] = [*data_lines(self._model), *self._model.facts.notes, self._how]
        blocks += ["", Table(["", "Apparent", "Validated", "Std. Error"], rows), "", *self._found.notes]
        if "calibration_slope" in self.table.index:
            blocks.append("A calibration slope below 1 means that predictions are too extreme, and above 1, too timid.")
        if len(undefined := self.table.index[self.table[["validated", "std_error"]].isna().any(axis=1)]):
            blocks.append(
                f"NA for {listing(undefined)}: the predictions do not vary, or too few rows or events bear on it."
            )
        return Summary(f"Validation: {title(self._model)}", blocks, self.table)

    @property
    def _can_plot(self) -> bool:
        loss = self._model.loss
        return (
            self._found.held_out is not None and loss.has_mean and (self._horizons is not None or not loss.is_relative)
        )

    @checked
    def plot(self, *, ax: Any = None) -> Any:
        """Plot observed against predicted values, in groups with intervals and as a smooth curve. Returns the Axes.

        Examples
        --------
        >>> from penreg import load_data, penglm
        >>> ax = penglm("low ~ lwt + race + smoke", load_data("birthwt"), "binomial", "none").validate().plot()
        """
        found = self._held_out("plot()")
        if found.loss.is_relative:
            drawn, quantity = self._risk_curves(found)
        else:
            drawn, quantity = self._mean_curves(found)
        shown = [name for name in self.table.index if name.startswith(("calibration", "auc", "r2"))]
        caption = [f"{self._name(name)}: {figure(self.table.loc[name, 'validated'], 2)}" for name in shown]
        is_share = bool(found.loss.classes) or found.loss.is_relative
        return draw_calibration(ax, dict(list(drawn.items())[:MOST_CURVES]), quantity, is_share, caption)

    def _risk_curves(self, found: methods.HeldOut) -> tuple[dict[str, curves.CalibrationCurve], str]:
        if self._horizons is None or found.risks is None:
            raise PenregError("A Cox model is calibrated at fixed times. Pass them, as in validate(times=[365]).")
        loss, drawn = found.loss, {}
        for time, risk, has_come, weights in zip(self._horizons.times, found.risks, *self._horizons.outcomes(loss)):
            known = ~np.isnan(risk)
            parts = risk[known], loss.y[:, known], loss.weights[known], time, has_come[known], weights[known]
            drawn[f"By time {time:g}"] = curves.of_risks(*parts)
        return drawn, f"risk {next(iter(drawn)).lower()}" if len(drawn) == 1 else "risk"

    def _mean_curves(self, found: methods.HeldOut) -> tuple[dict[str, curves.CalibrationCurve], str]:
        loss, response = found.loss, self._model.facts.response
        predicted, observed, trials = loss.mean(found.eta), loss.y, None
        if loss.quantile is not None:
            curve = curves.of_quantiles(predicted[0], observed[0], loss.weights, loss.quantile)
            return {"": curve}, f"{loss.quantile:g} quantile of {response}"
        if isinstance(loss, Classifier):
            observed, counts = loss.membership()[-len(predicted) :], loss.counts().sum(axis=0)
            trials, response = counts if (counts != 1).any() else None, "probability"
        drawn = {
            str(label): curves.of_means(own, seen, loss.weights, bool(loss.classes), trials)
            for label, own, seen in zip(loss.mean_labels or ("",), predicted, observed)
        }
        return drawn, response

    def _document(self) -> tuple[str, Sequence[Block]]:
        return self.summary()._document()

    def _section(self) -> Section:
        heading, text = super()._section()
        if self._can_plot:
            text += picture("Calibration plot", lambda ax: self.plot(ax=ax), size=(5.8, 5.6))
        return Section(heading, text)


def _refuse(given: Mapping[str, Any], defaults: Mapping[str, Any], beside: str) -> None:
    if stated := [name for name, default in defaults.items() if differs(given[name], default)]:
        raise PenregError(f"{stated[0]} has no effect with {beside}. Leave it out.")


def _apparent(model: Model, times: Any, scoring: Scoring | None) -> dict[str, float]:
    if not model.in_memory:
        return {}
    problem = model.problem()
    if scoring is None:
        reachable = times is not None and np.max(times) <= problem.loss.y[0].max()
        horizons = Horizons.of(problem.loss, times if reachable else None)
        scoring = Scoring(model.loss.measures, horizons, response_variance(problem.loss))
    return methods.point_estimates(scoring, model, problem)


def _nested(model: Model, scoring: Scoring, given: Mapping[str, Any]) -> tuple[str, methods.Validated]:
    problem, procedure = model.problem(), Procedure.of(model, "validate()")
    plan = read_folds(problem, model.trained().rows, given)[0]
    plan.advise(problem)
    drawn = plan.draw(problem)
    for measure in scoring.measures.values():
        if measure.pairwise:
            drawn = with_pairs(drawn, problem.loss, measure)
    seed = "" if drawn.seed is None else f", seed {drawn.seed}"
    how = f"Validated by {drawn.description}{seed}. Each training set repeats every step, with any choice of lambda."
    return how, methods.nested(procedure, problem, scoring, drawn.repeats, given["n_jobs"])


def _bootstrapped(
    model: Model, scoring: Scoring, apparent: dict[str, float], given: Mapping[str, Any]
) -> tuple[str, methods.Validated]:
    _refuse(given, FOLD_DEFAULTS, 'method="boot"')
    problem, count, facts = model.problem(), whole("n", given["n"], 2, MOST_FITS), model.facts
    groups = model.groups("groups", given["groups"])
    CvPlan(groups=groups).advise(problem)
    procedure = Procedure.of(model, "validate()")
    found = methods.optimism_corrected(
        procedure, problem, scoring, apparent, count, groups, given["seed"], given["n_jobs"]
    )
    evidence, noun = (facts.nobs, "rows") if facts.events is None else (facts.events, "events")
    if evidence < ROWS_PER_COLUMN * len(model.mean):
        caution = (
            f"Warning: with {len(model.mean):,} columns for {evidence:,} {noun}, the bootstrap flatters the model, "
            'above all when columns outnumber rows. Prefer method="cv".'
        )
        found = replace(found, notes=[caution, *found.notes])
    return f"Corrected for optimism over {count:,} bootstrap resamples, each of which repeats every step.", found
