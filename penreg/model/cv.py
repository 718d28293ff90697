"""Cross-validating a model's path."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from penreg.errors import PenregError, one_of, warn, whole
from penreg.model.fit_warnings import unresolved_terms, warn_of_fits
from penreg.model.model import CvResult, Model
from penreg.model.sentences import ends_too_soon, scored_levels
from penreg.model.sizes import size_path
from penreg.model.stored import for_one_model, stored
from penreg.path.models import Path
from penreg.path.sizes import Sizes
from penreg.problem.partitioned import Partitioned
from penreg.resampling import partition_folds
from penreg.resampling.cross_validation import Curve, cross_validate, eased
from penreg.resampling.folds import Folds
from penreg.resampling.longer_grid import carried_on
from penreg.resampling.new_groups import held_out_whole
from penreg.resampling.partitioned import cross_validate_partitions
from penreg.resampling.plan import CvPlan, with_pairs
from penreg.resampling.request import FoldRequest

MANY_UNSEEN = 0.1  # of the held-out rows
DEFAULT_CV = "default_cv", ""  # its key among the stored answers


@stored("path", 'for "lambda.min" and "lambda.1se"')
def default_cv(model: Model) -> CvResult:
    return follow_plan(model, CvPlan())


def requested_cv(model: Model, folds: FoldRequest, measure: str | None, by: str, n_jobs: int | None) -> CvResult:
    if not folds.stated and (measure, by, n_jobs) == (None, "lambda", None):
        return default_cv(model)
    training, by = model.trained("cv()"), one_of("by", by, ("lambda", "size"))
    if training.data.in_memory:
        plan, labels = folds.plan(training.rows)
        found = follow_plan(model, replace(plan, measure=measure, by=by), n_jobs)
        return replace(found, fold_labels=labels, request=folds)
    if set(folds.stated) - {"nfolds", "foldid", "repeats", "seed"} or not isinstance(folds.foldid, str | None):
        raise PenregError("With a Dask table, cv() takes random folds, or foldid as the name of a column.")
    repeats = whole("repeats", folds.repeats, 1)
    if folds.foldid and repeats > 1:
        raise PenregError("foldid fixes the folds, so leave out repeats.")
    plan = CvPlan(folds.nfolds, repeats=repeats, seed=folds.seed, measure=measure, by=by)
    return follow_plan(model, plan, fold_column=folds.foldid)


def follow_plan(model: Model, plan: CvPlan, n_jobs: int | None = None, fold_column: str | None = None) -> CvResult:
    training, loss = model.trained("cv()"), model.loss
    name = one_of("type_measure", loss.default_measure if plan.measure is None else plan.measure, loss.measures)
    path, method = size_path(model) if plan.by == "size" else model.path, training.method
    if isinstance(training.data, Partitioned):
        with unresolved_terms(model.layout):
            result = _on_partitions(model, training.data, plan, name, fold_column)
    else:
        problem, measure = model.problem("cv()"), loss.measures[name]
        plan = plan.settled(problem, training.random_factor)
        plan.advise(problem, training.random_factor)
        drawn = plan.draw(problem, training.random_factor)
        if measure.pairwise:
            drawn = with_pairs(drawn, problem.loss, measure)
        _warn_of_unseen_levels(training.factors, drawn.repeats)
        cross_validated = partial(
            cross_validate, problem, method, repeats=drawn.repeats, measure=measure, n_jobs=n_jobs
        )
        path, curve = _scored_path(model, path, cross_validated)
        how = drawn.description + scored_levels(model, held_out_whole(problem.groups, drawn.repeats), within=True)
        result = CvResult(curve, path, name, how, drawn.seed, plan, drawn.repeats)
        method = eased(problem, method)
    warn_of_fits((each for repeat in result.curve.paths for each in repeat), method, " in some folds")
    if ends_too_soon(model, result):
        warn(
            "lambda.min is the last lambda of a grid that ended while the fit was still changing, so a smaller "
            "one may be better. Extend the grid with a smaller lambda_min_ratio, or a larger dfmax if you set one."
        )
    return result


def _scored_path(model: Model, path: Path, cross_validated: Callable[[Any], Curve]) -> tuple[Path, Curve]:
    """The models that the curve runs along, which may go past the end of an automatic grid; and the curve."""
    if path.sizes is not None:
        return path, cross_validated(Sizes(path.sizes, model.floor))
    if not model.info.automatic:
        return path, cross_validated(path.lambdas)
    return carried_on(model.trained().data, model.trained().method, path, cross_validated)


def along_curve(model: Model, cv: CvResult) -> Model:
    """The model with the longer path, if the cross-validation carried its grid on. Otherwise the model itself."""
    if cv.path.sizes is not None or len(cv.path) <= len(model.path):
        return model
    kept = for_one_model(model.stored)
    default = model.stored.get(DEFAULT_CV)
    if isinstance(default, CvResult) and default.path is cv.path:
        kept[DEFAULT_CV] = default
    return replace(model, path=cv.path, stored=kept)


def _warn_of_unseen_levels(factors: Mapping[str, Any], repeats: Sequence[Folds]) -> None:
    if not factors:
        return
    share, worst = max(folds.unseen_share(list(factors.values())) for folds in repeats)
    if share > MANY_UNSEEN:
        label = list(factors)[worst]
        warn(
            f"{share:.0%} of the held-out rows have a level, most often of {label}, that their training rows lack. "
            f"Such a level's effect cannot be predicted, so the curve says little of it. Leave {label} out of the "
            "formula, merge its rare levels, or use folds that split its levels."
        )


def _on_partitions(model: Model, data: Partitioned, plan: CvPlan, name: str, fold_column: str | None) -> CvResult:
    training = model.trained()
    partitions = training.rows.partitions

    def result(repeats: list[list[Any]], seed: int | None) -> CvResult:
        path, curve = _scored_path(
            model,
            model.path,
            lambda lambdas: cross_validate_partitions(
                data, training.method, lambdas, repeats, data.loss.measures[name]
            ),
        )
        count = len(curve.paths[0])
        text = f"cross-validation on {count} given folds" if fold_column else f"{count}-fold cross-validation"
        if len(repeats) > 1:
            text += f", repeated {len(repeats)} times"
        return CvResult(curve, path, name, text, seed)

    if fold_column:
        return result([partitions.column(fold_column)], None)
    seed = int(np.random.default_rng().integers(2**62)) if plan.seed is None else whole("seed", plan.seed)
    dealing = plan.fold_count(data.n, "rows"), plan.repeats, seed
    if partitions.keep_their_order:
        try:
            return result(partition_folds.folds_by_position(data, *dealing), plan.seed)
        except partition_folds.OrderChanged:
            pass  # the shuffle was hidden from us, as behind from_delayed
    return result(partition_folds.folds_by_content(data, partitions.hashes(), *dealing), plan.seed)
