"""What every display says of a model: its name, its rows, its method, and how lambda was chosen."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from penreg.model.answers import CvResult
from penreg.model.model import Model

MOST_VARIABLES, MOST_STEPS = 4, 25  # that a sentence lists


def title(model: Model) -> str:
    if model.path.sizes is not None and not model.facts.has_lambda:
        return f"Forward selection for {model.loss.title}"
    return f"{model.penalty.title} {model.loss.title}"


def listed(items: list[str], most: int) -> str:
    return ", ".join(items if len(items) <= most else [*items[:most], "..."])


def _largest(counts: Mapping[str, int]) -> str:
    return listed([f"{name}: {counts[name]:,}" for name in sorted(counts, key=lambda n: -counts[n])], MOST_VARIABLES)


def row_lines(model: Model) -> list[str]:
    facts = model.facts
    rows = f"Rows: {facts.nobs:,} used"
    if facts.weighted:
        rows += ", with weights"
    if facts.clusters is not None:
        rows += f", in {facts.clusters:,} clusters"
    if facts.dropped:
        rows += f"; {facts.dropped:,} dropped for missing values ({_largest(facts.gaps)})"
    if facts.weightless:
        rows += f"; {facts.weightless:,} dropped for zero weight"
    events = "" if facts.events is None else f" Events: {facts.events:,}."
    lines = [f"{rows}. Columns: {len(model.mean):,}.{events}"]
    if facts.filled:
        lines.append(f"Filled in: {sum(facts.filled.values()):,} missing values ({_largest(facts.filled)}).")
    return lines


def data_lines(model: Model) -> list[str]:
    return [f"Call: {model.facts.call}", *row_lines(model), *model.loss.describe()]


def trouble_lines(model: Model) -> list[str]:
    if model.path.diverging:
        return ["Separation: some unpenalised coefficients run off to infinity."]
    if model.path.separated:
        return ["Separation: the path stops where coefficients would run off to infinity."]
    return ["The solver did not converge."] if model.path.unfinished else []


def method_lines(model: Model) -> list[str]:
    facts, path, lines = model.facts, model.path, []
    if facts.has_lambda and model.penalty.has_lambda:
        lines.append(f"Penalty: {model.penalty.describe(facts.standardize)}, lambda on the {facts.lambda_scale} scale.")
    if facts.has_lambda or path.sizes is not None:
        measure = "KKT violation" if model.loss.quantile is None else "relative duality gap"
        reached = "" if np.isnan(path.kkt).all() else f"; worst {measure} {np.nanmax(path.kkt):.1e}"
        lines.append(f"Solver: {facts.solver}{reached}.")
    lines += trouble_lines(model)
    if path.actions:
        steps = [("" if j > 0 else "drop ") + model.layout.names[abs(j) - 1] for j in path.actions]
        lines.append(f"Order of entry: {listed(steps, MOST_STEPS)}")
    return [*lines, *facts.notes]


def cv_line(model: Model, cv: CvResult) -> str:
    how = f"{cv.description} ({cv.measure}{'' if cv.seed is None else f', seed {cv.seed}'})."
    if len(cv.path) == 1:
        return f"Scored by {how} There is one model, so nothing was chosen."
    line = f"{'Lambda' if cv.path.sizes is None else 'Size'} chosen by {how}"
    if cv.curve.best < len(cv.path) - 1:
        return line
    if model.path.cut_short:
        return f"{line} lambda.min is at the end of a grid that was cut short: lower lambda_min_ratio."
    if model.facts.automatic:
        return f"{line} lambda.min is at the end of the path: little or no penalty is best."
    return line
