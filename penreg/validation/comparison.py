"""Several procedures on the same outer folds of the rows that they share."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce

import numpy as np

from penreg.arrays import Array
from penreg.errors import PenregError, listing, one_of
from penreg.losses.base import Loss, Measure
from penreg.model.model import Model
from penreg.resampling.folds import Folds
from penreg.resampling.scoring import Score, pooled
from penreg.validation.outer import fold_tasks, outer_fold, run_outer
from penreg.validation.procedure import Procedure
from penreg.validation.trial import Scoring


def shared_rows(models: Sequence[Model]) -> list[Array]:
    """For each model, where the rows that all of them used lie among its own."""
    rows = [model.trained().rows for model in models]
    first = rows[0]
    same_table = all(
        each.given == first.given and (each.index is None or first.index is None or each.index.equals(first.index))
        for each in rows
    )
    if same_table:
        shared = reduce(np.intersect1d, [each.used for each in rows])
        places = [np.searchsorted(each.used, shared) for each in rows]
    elif all(each.index is not None and each.labels.is_unique for each in rows):
        labels = reduce(lambda left, right: left[left.isin(right)], [each.labels for each in rows])
        places = [each.labels.get_indexer(labels) for each in rows]
    else:
        raise PenregError(
            "The models were fitted to different rows, with no unique index to match them by. Use one table."
        )
    if len(places[0]) < 4:
        raise PenregError(f"The models share only {len(places[0])} rows. Fit them to one table.")
    return places


def check_responses(losses: Mapping[str, Loss]) -> None:
    (first_name, first), *others = losses.items()
    for name, loss in others:
        if loss.y.shape != first.y.shape or not np.allclose(loss.y, first.y, rtol=1e-9, atol=0):
            raise PenregError(
                f"{name} and {first_name} have different responses on the rows that they share, so their scores do not "
                "compare. Give them the same left side, and the same table."
            )
        if not np.allclose(loss.share, first.share, rtol=1e-9, atol=0):
            raise PenregError(f"{name} and {first_name} weight their rows differently. Give them the same weights.")


def common_measure(losses: Sequence[Loss], asked: str | None) -> tuple[str, list[Measure]]:
    def agrees(name: str) -> bool:
        return all(name in loss.measures for loss in losses) and len({loss.definition(name) for loss in losses}) == 1

    name = losses[0].default_measure if asked is None else asked
    one_of("type_measure", name, list(dict.fromkeys(each for loss in losses for each in loss.measures)))
    if not agrees(name):
        usable = list(filter(agrees, losses[0].measures))
        remedy = f"Pass one of {listing(usable)} as type_measure." if usable else "They have no measure in common."
        raise PenregError(f"The measure {name!r} does not mean the same for all these models. {remedy}")
    return name, [loss.compared_by(name) for loss in losses]


@dataclass(frozen=True)
class Contender:
    name: str
    procedure: Procedure
    measure: Measure
    places: Array


def _fold(contenders: Sequence[Contender], repeats: Sequence[Folds], task: tuple[int, int]) -> list[Score]:
    folds, fold = repeats[task[0]], task[1]
    scores = []
    for each in contenders:
        train, test = each.places[folds.train(fold)], each.places[folds.test(fold)]
        try:
            scores.append(outer_fold(each.procedure, Scoring({"": each.measure}), train, test).scores[""])
        except PenregError as error:
            raise PenregError(f"{each.name}: {error}") from None
    return scores


def compare_on(
    contenders: Sequence[Contender], repeats: Sequence[Folds], n_jobs: int | None, heavy: bool
) -> tuple[Array, list[str]]:
    """Each one's score and difference from the best, with their errors. A fold that fails for one is lost to all."""
    tasks = fold_tasks(repeats)
    results, notes = run_outer(partial(_fold, contenders, repeats), tasks, "outer folds", n_jobs, heavy)
    rounds = [[each for task, each in zip(tasks, results) if task[0] == turn and each] for turn in range(len(repeats))]
    rounds = [each for each in rounds if each]

    def averaged(best: int | None) -> Array:
        def over_folds(folds: list[list[Score]]) -> Array:
            means = np.array([[score.mean[0] for score in fold] for fold in folds])
            values = means if best is None else means - means[:, [best]]
            mean, error = pooled([replace(fold[0], mean=own) for fold, own in zip(folds, values)], by_row=False)
            return np.array([mean, error if len(folds) > 1 else np.full(len(mean), np.nan)])

        return np.mean([over_folds(folds) for folds in rounds], axis=0)

    scores = averaged(None)
    best = int(np.nanargmax(scores[0]) if contenders[0].measure.larger_is_better else np.nanargmin(scores[0]))
    return np.vstack([scores, averaged(best)]), notes
