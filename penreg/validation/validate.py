"""From the arguments of validate() to its table."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from penreg.design.syntax import as_typed, names_in
from penreg.design.tables import as_table, is_table
from penreg.errors import PenregError, counted, one_of, warn, whole
from penreg.model.model import Model
from penreg.model.sentences import scored_levels
from penreg.posterior.estimand import Estimates
from penreg.prediction.baseline import snapped
from penreg.prediction.new_rows import Given
from penreg.prediction.scores import scored_problem
from penreg.prediction.survival import read_times
from penreg.problem.rows import Problem
from penreg.resampling.folds import GivenFolds
from penreg.resampling.new_groups import as_new_groups, drawn_whole, held_out_whole
from penreg.resampling.plan import MOST_FITS, TEN_FOLDS, CvPlan, with_pairs
from penreg.resampling.request import FoldRequest
from penreg.validation import methods
from penreg.validation.censoring import Horizons
from penreg.validation.limits import BETWEEN_FOLDS, limits
from penreg.validation.procedure import Procedure
from penreg.validation.trial import Scoring

ROWS_PER_COLUMN = 10  # or events. With fewer, the bootstrap begins to flatter.
FEW_EVENTS = 10  # or rows, or clusters. With fewer, no interval for a score on new rows holds.
OF_ONE_SPLIT = (
    "Standard errors are from the held-out rows, widened by Nadeau and Bengio's factor for the training rows."
)
OF_OPTIMISM = "The standard errors are the spread of the optimism, widened by as much as the fit flatters itself."
AS_NEW = "The apparent scores take the levels for new too, so that the two columns compare."
Scored = tuple[str, methods.Validated, dict[str, float]]  # how it was validated, the result, and the apparent scores


@dataclass(frozen=True)
class Verdict:
    table: pd.DataFrame
    how: str
    notes: Sequence[str]
    held_out: methods.HeldOut | None
    horizons: Horizons | None
    index: pd.Index  # of the rows that were scored
    folds: pd.DataFrame | None
    on_new_rows: bool


def validate(
    model: Model, given: Given, method: str, folds: FoldRequest, resamples: int, times: Any, n_jobs: int | None
) -> Verdict:
    """`model` holds one model."""
    newdata = given.newdata
    if one_of("method", method, ("cv", "boot")) == "boot" and newdata is not None:
        raise PenregError("method has no effect with newdata. Leave it out.")
    if newdata is not None:
        _refuse_folds(folds, "newdata")
        problem, index, absent = _new_problem(model, given)
        scoring, apparent = Scoring.of(problem.loss, times), _apparent(model, times)
        how, found = _on_new_rows(model, problem, scoring, absent)
    else:
        problem, index = model.problem("validate() without newdata"), model.trained().rows.labels
        scoring = Scoring.of(problem.loss, times)
        if method == "cv":
            how, found, apparent = _nested(model, scoring, folds, n_jobs)
        else:
            how, found, apparent = _bootstrapped(model, scoring, folds, whole("n", resamples, 2, MOST_FITS), n_jobs)
    notes = [*found.notes, *_unscored(found.held_out)]
    if any(measure.marginal for measure in scoring.measures.values()) and method == "cv":
        notes.append(
            "A partial likelihood's deviance grows with the size of the risk sets, so its apparent and validated "
            "values are on different scales. Use it to compare models, and read optimism from the concordance."
        )
    rows = {name: (apparent.get(name, np.nan), *pair) for name, pair in found.estimates.items()}
    table = pd.DataFrame(rows, ["apparent", "validated", "std_error", "df"]).T.rename_axis("measure")
    df, are_skewed = table.pop("df"), newdata is not None or method == "boot"
    each = zip(table.index, table["validated"], table["std_error"], df)
    table[["conf_low", "conf_high"]] = [limits(name, Estimates(*own), are_skewed) for name, *own in each]
    return Verdict(table, how, notes, found.held_out, scoring.horizons, index, found.folds, newdata is not None)


def _refuse_folds(folds: FoldRequest, beside: str) -> None:
    if stated := [name for name in folds.stated if name != "seed" and (name != "nfolds" or folds.nfolds != TEN_FOLDS)]:
        raise PenregError(f"{stated[0]} has no effect with {beside}. Leave it out.")


def _apparent(model: Model, times: Any) -> dict[str, float]:
    """The scores on the training rows, where those are at hand, and at the times that they reach."""
    if not model.in_memory:
        return {}
    loss = model.problem().loss
    reached = np.empty(0) if times is None else read_times(times)
    reached = reached[snapped(reached, loss.y[0]) <= loss.y[0].max()]
    return methods.point_estimates(Scoring.of(loss, reached if len(reached) else None), model, model.problem())


def _new_problem(model: Model, given: Given) -> tuple[Problem, pd.Index, set[str]]:
    """New rows, with the weights and clusters that the fit had; and any columns of those clusters that they lack."""
    groups = model.folds.groups
    columns = set(as_table(given.newdata, "newdata").columns) if is_table(given.newdata) else set()
    cluster = model.layout.cluster
    if absent := set() if cluster is None else names_in(cluster) - columns - model.constants:
        cluster = None
    if cluster is None and isinstance(groups, str) and groups in columns:
        cluster = f"cluster({as_typed(groups)})"
    return *scored_problem(model, replace(given, cluster=cluster), "validate()", model.path), absent


def _on_new_rows(model: Model, problem: Problem, scoring: Scoring, absent: set[str]) -> tuple[str, methods.Validated]:
    how, events, evidence = f"Validated on {problem.n:,} new rows", problem.loss.count_events(), [problem.n]
    if problem.clusters is not None:
        evidence.append(int(problem.clusters.max()) + 1)
        how += f" in {counted(evidence[-1], 'cluster')}"
    if events is not None:
        evidence.append(events)
        how += f", with {counted(events, 'event')}"
    found = methods.on_new_rows(model, problem, scoring)
    if absent:
        note = (
            f"There are no standard errors: the fit has {model.layout.cluster}, but newdata has no column "
            f"{min(absent)!r}. Add that column."
        )
        warn(note)
    elif min(evidence) < FEW_EVENTS:
        note = f"There are no standard errors, which need {FEW_EVENTS} rows, events and clusters. Validate on more."
    else:
        return how + ".", found
    bare = {name: (own[0], np.nan, np.nan) for name, own in found.estimates.items()}
    return how + ".", replace(found, estimates=bare, notes=[note])


def _unscored(held_out: methods.HeldOut | None) -> list[str]:
    """A warning of the rows that have no predicted risk."""
    if held_out is None or held_out.risks is None or not (count := int(np.isnan(held_out.risks).any(axis=0).sum())):
        return []
    message = (
        f"{count:,} of the {len(held_out.rows):,} rows are in a stratum that their training rows lacked. It has no "
        "baseline hazard, so the Brier score, the AUC and the calibration plot leave them out."
    )
    warn(message)
    return [message]


def _nested(model: Model, scoring: Scoring, folds: FoldRequest, n_jobs: int | None) -> Scored:
    problem, procedure = model.problem(), Procedure.of(model, "validate()")
    plan = folds.around(model.folds).plan(model.trained().rows)[0]
    plan = plan.settled(problem, random_factor := model.trained().random_factor)
    plan.advise(problem, random_factor)
    drawn = plan.draw(problem, random_factor)
    if plan.holdout is not None and plan.repeats > 1:  # the splits are then the units of one standard error
        pairs = [(each.train(0), each.test(0)) for each in drawn.repeats]
        drawn = replace(drawn, repeats=[GivenFolds.of(pairs, problem.n)])
    for measure in scoring.measures.values():
        if measure.pairwise:
            drawn = with_pairs(drawn, problem.loss, measure)
    seed = "" if drawn.seed is None else f", seed {drawn.seed}"
    levels = scored_levels(model, new_terms := held_out_whole(problem.groups, drawn.repeats))
    apparent = methods.point_estimates(scoring, model, as_new_groups(problem, new_terms))
    how = f"Validated by {drawn.description}{levels}{seed}. "
    how += "Each training set repeats every step, with any choice of lambda."
    if (units := plan.units(problem, random_factor)) is not None:  # the errors of calibration must heed them too
        problem = copy.copy(problem)
        problem.clusters = units
    found = methods.nested(procedure, problem, scoring, drawn.repeats, n_jobs)
    errors = BETWEEN_FOLDS if len(drawn.repeats[0]) > 1 else OF_ONE_SPLIT
    return how, replace(found, notes=[*found.notes, *[AS_NEW] * bool(new_terms), errors]), apparent


def _bootstrapped(model: Model, scoring: Scoring, folds: FoldRequest, count: int, n_jobs: int | None) -> Scored:
    _refuse_folds(replace(folds, groups=None), 'method="boot"')
    problem, info, groups = model.problem(), model.info, model.resampled_units(folds.groups)
    CvPlan(groups=groups).advise(problem)
    new_terms = drawn_whole(problem.groups, groups)  # the effects of such groups predict none but their own rows
    apparent = methods.point_estimates(scoring, model, as_new_groups(problem, new_terms))
    procedure = Procedure.of(model, "validate()", new_terms)
    found = methods.optimism_corrected(procedure, problem, scoring, apparent, count, groups, folds.seed, n_jobs)
    found = replace(found, notes=[*found.notes, *[AS_NEW] * bool(new_terms), OF_OPTIMISM])
    evidence, noun = (info.nobs, "rows") if info.events is None else (info.events, "events")
    if evidence < ROWS_PER_COLUMN * len(model.mean):
        caution = (
            f"Warning: with {len(model.mean):,} columns for {evidence:,} {noun}, the bootstrap flatters the model, "
            'above all when columns outnumber rows. Prefer method="cv".'
        )
        found = replace(found, notes=[caution, *found.notes])
    levels = scored_levels(model, new_terms)
    return (
        f"Corrected for optimism over {count:,} bootstrap resamples{levels}. Each repeats every step.",
        found,
        apparent,
    )
