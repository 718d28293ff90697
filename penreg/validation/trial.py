"""One model, tried on some rows."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from penreg.arrays import Array
from penreg.losses.base import Loss, Measure
from penreg.losses.cox import Cox
from penreg.model.model import Model
from penreg.prediction.baseline import baseline
from penreg.prediction.survival import survival_at
from penreg.problem.rows import Problem
from penreg.resampling.scoring import Score, score_held_out, score_rows
from penreg.validation.calibration import varies
from penreg.validation.censoring import Horizons


@dataclass(frozen=True)
class Trial:
    rows: Array  # among those of the whole fit
    scores: dict[str, Score]
    eta: Array
    varies: bool
    risks: Array | None  # of a Cox model's event, by each time


class ResponseSpread(NamedTuple):
    mean: Array
    variance: float

    def squares(self, loss: Loss) -> Array:
        return ((loss.y - self.mean) ** 2).sum(axis=0)


@dataclass(frozen=True)
class Scoring:
    measures: Mapping[str, Measure]
    horizons: Horizons | None = None
    spread: ResponseSpread | None = None  # against which r2 is taken

    @classmethod
    def of(cls, loss: Loss, times: Any) -> Scoring:
        """Every measure of the family, for rows like those that the loss is bound to."""
        spread = None
        if not loss.classes and "mse" in loss.measures:
            mean = (loss.y @ loss.normalised_weights)[:, None]
            variance = float(((loss.y - mean) ** 2 @ loss.normalised_weights).sum())
            spread = ResponseSpread(mean, variance) if variance else None
        return cls(loss.measures, Horizons.of(loss, times), spread)

    def trial(self, model: Model, problem: Problem, rows: Array, test: Array, train: Array | None = None) -> Trial:
        """`rows` name those of `problem`, among which `test` and `train` are positions."""
        path, loss, scores = model.path, problem.loss.rows(test), {}
        for name, measure in self.measures.items():
            if train is not None and measure.marginal:
                scores[name] = score_held_out(problem, path, measure, train, test)
            else:
                scores[name] = _per_unit_weight(score_rows(problem, path, measure, test, with_variance=True), measure)
        if self.spread is not None:
            mse = scores["mse"]
            scores["r2"] = replace(mse, mean=1 - mse.mean / self.spread.variance, variance=0.0)
        risks = None
        if self.horizons is not None:
            eta = path.predict(problem, test)[0]
            risks = 1 - survival_at(baseline(model, path), eta[0], loss.need(Cox, "times").strata, self.horizons.times)
            for name, (value, _) in self.horizons.scores(loss, risks).items():
                scores[name] = Score(np.array([value]), 0.0, loss.total, len(test))
        eta = path.predict_comparably(problem, test)[0]
        own = eta[0] if problem.offset is None else eta[0] - problem.offset[0, test]
        return Trial(rows[test], scores, eta, varies(own), risks)

    def on_all(self, model: Model, problem: Problem, rows: Array | None = None) -> Trial:
        everything = np.arange(problem.n)
        return self.trial(model, problem, everything if rows is None else rows, everything)


def _per_unit_weight(score: Score, measure: Measure) -> Score:
    return Score(score.mean / score.weight, 0.0, score.weight, score.count) if measure.marginal else score
