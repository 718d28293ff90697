"""One model, tried on some rows."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from penreg.arrays import Array
from penreg.losses.base import Loss, Measure
from penreg.losses.cox import Cox
from penreg.model.model import Model
from penreg.prediction.survival import baseline, survival_at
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


@dataclass(frozen=True)
class Scoring:
    measures: Mapping[str, Measure]
    horizons: Horizons | None = None
    variance: float | None = None  # of the response, against which r2 is taken

    def trial(self, model: Model, problem: Problem, rows: Array, test: Array, train: Array | None = None) -> Trial:
        """`rows` name those of `problem`, among which `test` and `train` are positions."""
        path, loss, scores = model.path, problem.loss.rows(test), {}
        for name, measure in self.measures.items():
            if train is not None and measure.marginal:
                scores[name] = score_held_out(problem, path, measure, train, test)
            else:
                scores[name] = _per_unit_weight(score_rows(problem, path, measure, test, with_variance=True), measure)
        if self.variance:
            mse = scores["mse"]
            scores["r2"] = Score(1 - mse.mean / self.variance, mse.variance / self.variance**2, mse.weight, mse.count)
        eta, risks = path.predict(problem, test)[0], None
        if self.horizons is not None:
            assert isinstance(loss, Cox)
            risks = 1 - survival_at(baseline(model, path), eta[0], loss.strata, self.horizons.times)
            for name, value in self.horizons.scores(loss, risks).items():
                scores[name] = Score(np.array([value]), 0.0, loss.total, len(test))
        if loss.is_relative:  # each model would otherwise add a constant of its own
            eta -= path.slopes[0] @ problem.mean[path.support]
        own = eta[0] if problem.offset is None else eta[0] - problem.offset[0, test]
        return Trial(rows[test], scores, eta, varies(own), risks)

    def on_all(self, model: Model, problem: Problem, rows: Array | None = None) -> Trial:
        everything = np.arange(problem.n)
        return self.trial(model, problem, everything if rows is None else rows, everything)


def _per_unit_weight(score: Score, measure: Measure) -> Score:
    return Score(score.mean / score.weight, 0.0, score.weight, score.count) if measure.marginal else score


def response_variance(loss: Loss) -> float | None:
    if loss.classes or "mse" not in loss.measures:
        return None
    return float(((loss.y - (loss.y @ loss.share)[:, None]) ** 2 @ loss.share).sum())
