"""What every display says of a model: its name, its rows, its method, and how lambda was chosen."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Mapping

import numpy as np

from penreg.design.groupings import RandomEffect
from penreg.design.smooths.term import Smooth
from penreg.errors import counted
from penreg.model.fit_warnings import UNCONVERGED
from penreg.model.model import MARGINAL, REML, CvResult, Model
from penreg.path.models import Path

MOST_VARIABLES, MOST_STEPS = 4, 25  # that a sentence lists


def title(model: Model) -> str:
    if model.path.sizes is not None and not model.info.has_lambda:
        return f"{model.info.solver.capitalize()} for {model.loss.title}"
    name = f"{model.penalty.title} {model.loss.title}"
    if model.estimator in (REML, MARGINAL):
        name = model.loss.title[0].upper() + model.loss.title[1:]
    kinds = " and ".join(dict.fromkeys(place.term.kind for place in model.layout.by_reml))
    return f"{name} with {kinds}" if kinds else name


def method_name(model: Model) -> str:
    """The method in a word, for a table."""
    if model.estimator.is_full_model:
        return model.estimator.name
    return model.penalty.name if model.info.has_lambda else model.info.solver


def size_name(path: Path) -> str:
    return "Non-zero slopes" if path.components is None else "Components"


def listed(items: list[str], most: int) -> str:
    return ", ".join(items if len(items) <= most else [*items[:most], "..."])


def _largest(counts: Mapping[str, int]) -> str:
    return listed([f"{name}: {counts[name]:,}" for name in sorted(counts, key=lambda n: -counts[n])], MOST_VARIABLES)


def row_lines(model: Model) -> list[str]:
    info = model.info
    rows = f"Rows: {info.nobs:,} used"
    if info.weighted:
        rows += ", with weights"
    if info.clusters is not None:
        rows += f", in {info.clusters:,} clusters"
    if info.dropped:
        rows += f"; {info.dropped:,} dropped for missing values ({_largest(info.gaps)})"
    if info.weightless:
        rows += f"; {info.weightless:,} dropped for zero weight"
    if info.outside_subset:
        rows += f"; {info.outside_subset:,} outside the subset"
    if info.perfect:
        rows += (
            f"; {info.perfect:,} dropped, in {counted(info.perfect_groups, 'group')} that an absorbed effect fits "
            "perfectly"
        )
    events = "" if info.events is None else f" Events: {info.events:,}."
    layout = model.layout
    smooths = f", and {counted(count, 'smooth')}" if (count := len(layout.of_kind(Smooth))) else ""
    lines = [f"{rows}. Columns: {layout.n_ordinary:,}{smooths}.{events}"]
    for kind, terms in itertools.groupby(layout.groupings, lambda term: term.kind):
        counts = dict.fromkeys(f"{term.label}, {counted(len(term.levels), 'level')}" for term in terms)
        lines.append(f"{kind.capitalize()}: {'; '.join(counts)}.")
    if info.filled:
        lines.append(f"Filled in: {sum(info.filled.values()):,} missing values ({_largest(info.filled)}).")
    return lines


def data_lines(model: Model) -> list[str]:
    return [f"Call: {model.info.call}", *row_lines(model), *model.loss.describe()]


def likelihood_lines(model: Model) -> list[str]:
    if model.info.conditioned_on:
        return [f"Fitted as in clogit, conditional on the events in each {model.info.conditioned_on}."]
    if model.info.incidental:
        return ["The slopes are corrected for the bias that absorbed effects give them (Fernández-Val, 2009)."]
    if not (model.layout.of_kind(RandomEffect) and model.estimator.is_full_model):
        return []
    how = model.info.integration
    return [f"Fitted by {f'maximum likelihood, with the effects integrated out {how}' if how else 'REML'}."]


def convergence_lines(model: Model) -> list[str]:
    if model.path.diverging:
        return ["Separation: some unpenalised coefficients run off to infinity."]
    if model.path.separated:
        return ["Separation: the path stops where coefficients would run off to infinity."]
    return [] if model.converged else [UNCONVERGED]


def method_lines(model: Model) -> list[str]:
    info, path, lines = model.info, model.path, []
    if info.has_lambda and model.penalty.has_lambda:
        lines.append(f"Penalty: {model.penalty.describe(info.standardize)}, lambda on the {info.lambda_scale} scale.")
    if info.has_lambda or path.sizes is not None:
        measure = model.loss.wording.violation
        reached = "" if np.isnan(path.kkt).all() else f"; worst {measure} {np.nanmax(path.kkt):.1e}"
        lines.append(f"Solver: {info.solver}{reached}.")
    lines += likelihood_lines(model) + convergence_lines(model)
    if path.actions:
        steps = [("" if j > 0 else "drop ") + model.layout.names[abs(j) - 1] for j in path.actions]
        lines.append(f"Order of entry: {listed(steps, MOST_STEPS)}")
    return [*lines, *info.notes]


def ends_too_soon(model: Model, cv: CvResult) -> bool:
    """Whether the best model is the last of a grid that some limit ended."""
    grid = cv.path if cv.path.sizes is None else model.path
    return grid.cut_short and cv.curve.best == len(cv.path) - 1


def cv_line(model: Model, cv: CvResult) -> str:
    how = f"{cv.description} ({cv.measure}{'' if cv.seed is None else f', seed {cv.seed}'})."
    if len(cv.path) == 1:
        return f"Scored by {how} There is one model, so nothing was chosen."
    line = f"{'Lambda' if cv.path.sizes is None else 'Size'} chosen by {how}"
    if cv.curve.paired_sd is not None:
        line += " Since the groups' variance swamps cvsd, lambda.1se goes by each fold's difference from lambda.min."
    if not model.info.has_lambda:
        return f"{line} As for a lambda, lambda.min names the best, and lambda.1se the simplest within one error of it."
    if cv.curve.best < len(cv.path) - 1:
        return line
    if ends_too_soon(model, cv):
        return f"{line} lambda.min is at the end of a grid that was cut short: lower lambda_min_ratio."
    if model.info.automatic:
        return f"{line} lambda.min is at the end of the path: little or no penalty is best."
    return line


def scored_levels(model: Model, new_terms: Collection[int], within: bool = False) -> str:
    """A clause that names the factors whose levels are new to each training set, and the random ones that are not.

    Cross-validation scores an absorbed factor's new levels `within` each group.
    """
    names = [each.factor_label for each in model.layout.groupings]
    new = list(dict.fromkeys(names[at] for at in new_terms))
    if model.layout.absorbs:
        how = ", within groups of {}, whose own levels count as error" if within else ", for new levels of {}"
        return how.format(" and ".join(new)) if new else ""
    known = list(dict.fromkeys(name for name in names if name not in new))
    parts = [f"{kind} levels of {' and '.join(own)}" for kind, own in (("new", new), ("known", known)) if own]
    return f", for {', and '.join(parts)}" if parts else ""
