"""Working out, before a model is saved, all that it must answer without its rows."""

from __future__ import annotations

import contextlib
import warnings
from dataclasses import replace

from penreg.errors import PenregError, PenregWarning
from penreg.inference import uncertainty
from penreg.model import diagnostics
from penreg.model.choice import CV_RULES, RULES, by_rule
from penreg.model.likelihood import log_likelihood
from penreg.model.model import Model
from penreg.model.stored import CvResult, StoredResults, key_of
from penreg.model.typical import column_centres, column_profiles
from penreg.path.models import Path, join
from penreg.prediction.estimability import aliasing, unconnected
from penreg.prediction.intervals import needs_held_out, residual_ranks
from penreg.prediction.survival import MOST_SAVED_ERRORS, baseline, baseline_errors, check_limits

LARGEST_COVARIANCE = 2000  # coefficients: 32 MB
QUICK_EDF = 1000  # a path with larger models keeps its degrees of freedom only at the rules


def gathered(model: Model, cv: CvResult | None) -> StoredResults:
    if model.training is None:
        return model.stored
    path = model.path
    quick = path.df.max() <= QUICK_EDF or model.penalty.alpha in (0, 1)
    chosen, refusals = _at_rules(model, RULES if quick else CV_RULES)
    if len(path) == 1:
        chosen.append(path)
    if cv is not None:
        chosen += [by_rule(model, cv, rule) for rule in CV_RULES]
    for each in chosen:
        diagnostics.effective_df(model, each)
        if model.loss.strata is not None:
            baseline(model, each)
    if quick:
        diagnostics.effective_df(model, path)
        with contextlib.suppress(PenregError):
            diagnostics.criteria(model)
    answerable = [*chosen, *(path.take([at]) for at in range(len(path) if quick else 0))]
    for each in answerable:
        diagnostics.deviances(model, each)
    with contextlib.suppress(PenregError):
        for each in answerable if model.layout.has_own_penalties else ():
            diagnostics.edf_of_own_terms(model, each)
    with contextlib.suppress(PenregError):
        for each in answerable:
            log_likelihood(model, each, "")
    if diagnostics.down_weighted(model, path):
        for each in [*chosen, *(path.take([at]) for at in range(len(path)))]:
            diagnostics.down_weighted(model, each)
    if model.penalty.by_term:
        diagnostics.norms_of_terms(model)
    diagnostics.classical(model)
    if not model.in_memory:
        return replace(model.stored, refusals=refusals)
    column_centres(model, "")
    unconnected(model)
    column_profiles(model, "", {model.layout.names[j] for each in chosen for j in each.support})
    if model.is_unpenalised and len(model.mean) * model.loss.n_responses <= LARGEST_COVARIANCE:
        aliasing(model)
        with contextlib.suppress(PenregError):
            found = uncertainty.estimates(model, "")
            check_limits(model)
            baseline_errors(model, found)
    if needs_held_out(model) and chosen:
        with contextlib.suppress(PenregError), warnings.catch_warnings(action="ignore", category=PenregWarning):
            if cv is not None:
                residual_ranks(model, cv, join(chosen))
            ranks = residual_ranks(model, None, join(chosen))
            model.stored.residuals.update((key_of(each), own) for each, own in zip(chosen, ranks))
    errors = model.stored.baseline_errors
    too_large = errors is not None and errors.means.size > MOST_SAVED_ERRORS
    return replace(model.stored, refusals=refusals, baseline_errors=None if too_large else errors)


def _at_rules(model: Model, rules: tuple[str, ...]) -> tuple[list[Path], dict[str, str]]:
    chosen, refusals = [], {}
    for rule in rules:
        try:
            with warnings.catch_warnings():
                if rule not in CV_RULES or len(model.path) == 1:  # advice on a rule that nobody asked for
                    warnings.simplefilter("ignore", PenregWarning)
                chosen.append(by_rule(model, None, rule))
        except PenregError as error:
            refusals[rule] = str(error)
    return chosen, refusals
