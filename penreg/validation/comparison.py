"""Several procedures on the same outer folds of the rows that they share."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import NamedTuple

import numpy as np
import pandas as pd

from penreg.arrays import Array
from penreg.errors import PenregError, listing, one_of
from penreg.losses.base import Loss, Measure
from penreg.model.model import Model
from penreg.model.sentences import scored_levels
from penreg.posterior.estimand import Estimates
from penreg.resampling.cross_validation import is_heavy
from penreg.resampling.folds import Folds
from penreg.resampling.new_groups import held_out_whole
from penreg.resampling.plan import AtMost, Drawn, with_pairs
from penreg.resampling.request import FoldRequest
from penreg.resampling.scoring import Score, between_folds
from penreg.validation.limits import LEVEL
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
        if not np.allclose(loss.normalised_weights, first.normalised_weights, rtol=1e-9, atol=0):
            raise PenregError(f"{name} and {first_name} weight their rows differently. Give them the same weights.")


def common_measure(losses: Sequence[Loss], asked: str | None) -> tuple[str, list[Measure]]:
    def shared(loss: Loss, name: str) -> Measure:
        return loss.measures[name].across_families or loss.measures[name]

    def agrees(name: str) -> bool:
        return (
            all(name in loss.measures for loss in losses)
            and len({shared(loss, name).meaning(loss) for loss in losses}) == 1
        )

    name = losses[0].default_measure if asked is None else asked
    one_of("type_measure", name, list(dict.fromkeys(each for loss in losses for each in loss.measures)))
    if not agrees(name):
        usable = list(filter(agrees, losses[0].measures))
        remedy = f"Pass one of {listing(usable)} as type_measure." if usable else "They have no measure in common."
        raise PenregError(f"The measure {name!r} does not mean the same for all these models. {remedy}")
    return name, [shared(loss, name) for loss in losses]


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
    """Each one's score and difference from the best, with their errors, and the difference's limits.

    A fold that fails for one is lost to all.
    """
    tasks = fold_tasks(repeats)
    results, notes = run_outer(partial(_fold, contenders, repeats), tasks, "outer folds", n_jobs, heavy)
    rounds = [
        (folds, {task[1]: each for task, each in zip(tasks, results) if task[0] == turn and each})
        for turn, folds in enumerate(repeats)
    ]

    def over_folds(folds: Folds, found: Mapping[int, list[Score]], best: int | None) -> Array:
        scores = {}
        for fold, each in found.items():
            means = np.array([score.mean[0] for score in each])
            scores[fold] = replace(each[0], mean=means if best is None else means - means[best])
        return np.array(np.broadcast_arrays(*between_folds(folds, scores, by_row=False)))

    def averaged(best: int | None) -> Array:
        return np.mean([over_folds(folds, found, best) for folds, found in rounds if found], axis=0)

    scores = averaged(None)
    best = int(np.nanargmax(scores[0]) if contenders[0].measure.larger_is_better else np.nanargmin(scores[0]))
    differences = Estimates(*averaged(best))
    return np.vstack([scores[:2], differences[:2], differences.limits(LEVEL)]), notes


class Compared(NamedTuple):
    table: pd.DataFrame
    label: str  # of the measure
    how: str
    notes: Sequence[str]


def compare(models: Mapping[str, Model], measure: str | None, folds: FoldRequest, n_jobs: int | None) -> Compared:
    places = dict(zip(models, shared_rows(list(models.values()))))
    losses = {name: model.problem().loss.rows(places[name]) for name, model in models.items()}
    check_responses(losses)
    _, measures = common_measure(list(losses.values()), measure)
    drawn = _shared_folds(models, places, measures[0], folds)
    levels = max((_scored_levels(each, drawn, places[name]) for name, each in models.items()), key=len)
    contenders = [
        Contender(name, Procedure.of(each, "compare()"), own, places[name])
        for (name, each), own in zip(models.items(), measures)
    ]
    heavy = any(is_heavy(each.problem()) for each in models.values())
    values, notes = compare_on(contenders, drawn.repeats, n_jobs, heavy)
    table = pd.DataFrame(
        values.T, list(models), ["score", "std_error", "difference", "difference_se", "conf_low", "conf_high"]
    )
    table.insert(4, "nzero", [int(each.path.df[0]) for each in models.values()])
    count = len(contenders[0].places)
    how = (
        f"By {drawn.description} of the {count:,} rows that the models share{levels}. Each training set "
        "repeats every step."
    )
    return Compared(table, measures[0].label, how, notes)


def _scored_levels(model: Model, drawn: Drawn, rows: Array) -> str:
    groups = model.problem().groups
    return scored_levels(model, held_out_whole(groups and groups.rows(rows), drawn.repeats))


def _shared_folds(
    models: Mapping[str, Model], places: Mapping[str, Array], measure: Measure, folds: FoldRequest
) -> Drawn:
    """Folds follow the caller's arguments, or else the first model whose cross-validation kept rows together."""
    leader = next(iter(models))
    if not folds.says_how_to_split:
        leader = max(models, key=lambda name: models[name].folds.says_how_to_split)
    model, nfolds = models[leader], folds.nfolds
    plan = folds.around(model.folds).plan(model.trained().rows)[0]
    plan = replace(plan.on_rows(places[leader]), nfolds=nfolds if nfolds != model.info.nobs else AtMost(nfolds))
    shared = model.problem().columns(np.empty(0, int)).rows(places[leader])
    random_factor = None
    for name, other in reversed(list(models.items())):
        if (clusters := other.problem().clusters) is not None:
            shared.clusters = clusters[places[name]]
        if (codes := other.trained().random_factor) is not None:
            random_factor = codes[places[name]]
    plan = plan.settled(shared, random_factor)
    plan.advise(shared, random_factor)
    drawn = plan.draw(shared, random_factor)
    return with_pairs(drawn, shared.loss, measure) if measure.pairwise else drawn
