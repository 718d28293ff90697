"""What every display says of a model: its name, its rows, its method, and how lambda was chosen."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from penreg.model.fit_warnings import UNCONVERGED
from penreg.model.model import Model
from penreg.model.stored import CvResult

MOST_VARIABLES, MOST_STEPS = 4, 25  # that a sentence lists
ROUGH = "Its standard errors are rough."  # as are cv.glmnet's, since folds share training rows


def title(model: Model) -> str:
    if model.path.sizes is not None and not model.info.has_lambda:
        return f"Forward selection for {model.loss.title}"
    return f"{model.penalty.title} {model.loss.title}"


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
    events = "" if info.events is None else f" Events: {info.events:,}."
    lines = [f"{rows}. Columns: {len(model.mean):,}.{events}"]
    if info.filled:
        lines.append(f"Filled in: {sum(info.filled.values()):,} missing values ({_largest(info.filled)}).")
    return lines


def data_lines(model: Model) -> list[str]:
    return [f"Call: {model.info.call}", *row_lines(model), *model.loss.describe()]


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
    lines += convergence_lines(model)
    if path.actions:
        steps = [("" if j > 0 else "drop ") + model.layout.names[abs(j) - 1] for j in path.actions]
        lines.append(f"Order of entry: {listed(steps, MOST_STEPS)}")
    return [*lines, *info.notes]


def cv_line(model: Model, cv: CvResult) -> str:
    how = f"{cv.description} ({cv.measure}{'' if cv.seed is None else f', seed {cv.seed}'})."
    if len(cv.path) == 1:
        return f"Scored by {how} {ROUGH} There is one model, so nothing was chosen."
    line = f"{'Lambda' if cv.path.sizes is None else 'Size'} chosen by {how} {ROUGH}"
    if cv.curve.best < len(cv.path) - 1:
        return line
    if model.path.cut_short:
        return f"{line} lambda.min is at the end of a grid that was cut short: lower lambda_min_ratio."
    if model.info.automatic:
        return f"{line} lambda.min is at the end of the path: little or no penalty is best."
    return line
