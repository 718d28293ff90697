"""Each row's prediction from the folds that left it out."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from penreg.arrays import Array
from penreg.errors import PenregError
from penreg.model.model import CvResult, Model
from penreg.path.models import Path
from penreg.resampling.cross_validation import held_out_predictions, refit
from penreg.resampling.folds import Folds


def held_out(model: Model, cv: CvResult, path: Path, repeats: int | None = None) -> tuple[Array, Array]:
    """Linear predictors, averaged over the first `repeats`, and the rows that were ever held out."""
    if not cv.repeats:
        raise PenregError("predict_held_out() needs the training rows in memory, and this model lacks them.")
    problem, method, places = model.problem(), model.trained().method, cv.places(path)

    def of_folds(paths: Sequence[Path], folds: Folds) -> list[Path]:
        if min(places) >= 0:
            return [each.take(places) for each in paths]
        negated, back = np.unique(-path.lambdas, return_inverse=True)
        return [refit(problem, method, -negated, folds.train(fold)).take(back) for fold in range(len(folds))]

    rounds = zip(cv.curve.paths, cv.repeats[:repeats])
    totals, counts = zip(*(held_out_predictions(problem, of_folds(paths, folds), folds) for paths, folds in rounds))
    count = np.sum(counts, axis=0)
    used = np.flatnonzero(count)
    return np.sum(totals, axis=0)[..., used] / count[used], used
