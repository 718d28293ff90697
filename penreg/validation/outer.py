"""Running the outer folds or resamples, and saying once what went wrong in them."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from penreg.design.replay import UnseenWarning
from penreg.errors import PenregError, collected_warnings, warn
from penreg.resampling.folds import Folds
from penreg.resampling.parallel import run_all
from penreg.validation.procedure import Procedure
from penreg.validation.trial import Scoring, Trial

MOST_KINDS = 3  # of warning, that one message quotes
OPENING = 30  # letters, by which two messages count as of one kind


@dataclass(frozen=True)
class Outcome:
    result: Any  # None if it failed
    failure: str | None
    warnings: Sequence[str]
    met_unseen: bool


def _attempt(work: Callable[[Any], Any], task: Any) -> Outcome:
    result = failure = None
    with collected_warnings() as caught:
        try:
            result = work(task)
        except (ValueError, ArithmeticError) as error:  # PenregError and LinAlgError among them
            failure = str(error)
    messages = [message for message, kind in caught if kind is not UnseenWarning]
    return Outcome(result, failure, messages, len(messages) < len(caught))


def run_outer(
    work: Callable[[Any], Any], tasks: Sequence[Any], noun: str, n_jobs: int | None, heavy: bool
) -> tuple[list[Any], list[str]]:
    """Each result, or None where it failed; and sentences for the summary."""
    outcomes = run_all(partial(_attempt, work), tasks, len(tasks), noun, n_jobs, heavy)
    failures, sentences = [each.failure for each in outcomes if each.failure is not None], []
    if len(failures) == len(tasks):
        raise PenregError(f"All {len(tasks):,} {noun} failed. The first: {failures[0]}")
    if failures:
        sentences.append(
            f"{len(failures):,} of the {len(tasks):,} {noun} failed, and are left out. The first: {failures[0]}"
        )
    kinds = [{_kind(message): message for message in each.warnings} for each in outcomes]
    for kind, count in Counter(kind for each in kinds for kind in each).most_common(MOST_KINDS):
        example = next(each[kind] for each in kinds if kind in each)
        sentences.append(f"{count:,} of the {len(tasks):,} {noun} warned: {example}")
    if sentences:
        warn(" ".join(sentences))
    if unseen := sum(each.met_unseen for each in outcomes):
        sentences.append(f"In {unseen:,} of the {len(tasks):,} {noun}, some rows had a new level, and got the average.")
    return [each.result for each in outcomes], sentences


def _kind(message: str) -> str:
    return re.sub(r"[\W\d]", "", message)[:OPENING]


def outer_fold(procedure: Procedure, scoring: Scoring, train: np.ndarray, test: np.ndarray) -> Trial:
    refit = procedure.fitted_on(train)
    if not procedure.needs_training_rows:
        return scoring.on_all(refit, *procedure.tried_on(refit, test))
    problem, rows = procedure.tried_on(refit, np.arange(len(procedure.used)))
    return scoring.trial(
        refit, problem, rows, np.flatnonzero(np.isin(rows, test)), np.flatnonzero(np.isin(rows, train))
    )


def fold_tasks(repeats: Sequence[Folds]) -> list[tuple[int, int]]:
    return [(turn, fold) for turn, folds in enumerate(repeats) for fold in range(len(folds))]
