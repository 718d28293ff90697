"""Each smooth's own part of the linear predictor, on a grid of its variables."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from penreg.arrays import TINY, Array
from penreg.design.groupings import RandomCurve
from penreg.design.recipe import Recipe
from penreg.design.smooths.term import Smooth
from penreg.errors import PenregError
from penreg.losses.protocols import WorkingWeights
from penreg.model.likelihood import edf_by_term
from penreg.model.model import Model
from penreg.model.posterior import IntervalRequest, has_standard_errors
from penreg.model.typical import input_names, observed_variables
from penreg.path.models import Path
from penreg.posterior.estimand import Estimand
from penreg.posterior.normal import Posterior
from penreg.prediction.surfaces import SURFACE_POINTS, grid_of, too_far

CURVE_POINTS = 200
SLICES = 3  # of a third variable's range. Each is drawn at its middle, over the rows within it.


class FittedSmooth(NamedTuple):
    """A smooth, or a random curve, with its estimates."""

    smooth: Smooth
    columns: slice  # of the design. A random curve has none.
    coefficients: Array  # a random curve has a row for each level
    edf: float

    @property
    def is_random(self) -> bool:
        return self.coefficients.ndim == 2


def has_smooths(model: Model) -> bool:
    return any(isinstance(term, Smooth | RandomCurve) for term in model.layout.terms)


def fitted_smooths(model: Model, path: Path, purpose: str) -> list[FittedSmooth]:
    places, found = model.layout.by_reml, []
    if not has_smooths(model):
        raise PenregError(
            f"{purpose} is for a formula with smooths, such as y ~ s(x). For any other term, use plot_effect()."
        )
    try:
        edf = edf_by_term(model, path)
    except PenregError:  # a loaded model holds them only at some s
        edf = np.full(len(places), np.nan)
    for label in dict.fromkeys(place.term.label for place in places):
        own = [at for at, place in enumerate(places) if place.term.label == label]
        term, columns, _ = places[own[0]]
        if isinstance(term, Smooth):
            slopes = path.slopes_on(np.arange(columns.start, columns.stop))[0, 0]
            found.append(FittedSmooth(term, columns, slopes, float(edf[own[0]])))
        elif isinstance(term, RandomCurve):
            effects = np.column_stack([path.known_effects()[0, places[at].levels] for at in own])
            found.append(FittedSmooth(term.smooth, columns, effects, float(edf[own].sum())))
    return found


@dataclass(frozen=True)
class SmoothPart:
    """A curve or a surface."""

    label: str
    edf: float
    names: Sequence[str]  # of its one or two variables
    grids: Sequence[Array]
    values: Array  # a surface's have an axis for each variable, and random curves a row for each level
    observed: Array | None  # the variables on the rows that it covers, if those are at hand
    limits: Array | None = None
    residuals: Array | None = None  # partial ones, on those rows
    slope_of: str = ""  # the number that it multiplies
    held: str = ""  # where its third variable is


def smooth_parts(
    model: Model, path: Path, with_residuals: bool, request: IntervalRequest
) -> tuple[list[SmoothPart], str]:
    """The parts, and the reason if an unpenalised fit's have no bands."""
    smooths = fitted_smooths(model, path, "plot_smooths()")
    residuals = _working_residuals(model, path) if with_residuals else None
    found = request.posterior_or_reason(model, "A band") if has_standard_errors(model) or request.names_errors else ""
    parts = []
    for each in smooths:
        x, rows = _own_rows(model, each.smooth)
        if len(each.smooth.inputs) > 1:
            parts += _surfaces(model, each, x)
        else:
            own = None if residuals is None else residuals[rows]
            parts.append(_curve(model, each, x, own, None if isinstance(found, str) else found, request.level))
    return parts, found if isinstance(found, str) else ""


def _working_residuals(model: Model, path: Path) -> Array:
    """As plot.gam's, they are scaled by the roots of their weights, so that all have about one variance."""
    problem = model.problem("residuals=True")
    loss, eta = problem.loss.need(WorkingWeights, "residuals=True"), path.predict(problem)[0]
    unit = 1 if loss.known_dispersion else loss.weights.mean()  # there, the weights' own unit means nothing
    return loss.weights * loss.score(eta)[0] / np.sqrt(unit * np.maximum(loss.working_weights(eta), TINY))


def _own_rows(model: Model, smooth: Smooth) -> tuple[Array | None, Array | slice]:
    """Its variables on the rows of its level of `by`, and those rows."""
    x = observed_variables(model, smooth.inputs)
    if x is None or smooth.by is None or smooth.by_level is None:
        return x, slice(None)
    by = observed_variables(model, [smooth.by])
    assert by is not None
    rows = np.flatnonzero(by[0] == smooth.by_level)
    return x[:, rows], rows


def _slope_of(model: Model, smooth: Smooth) -> str:
    assert isinstance(model.layout, Recipe)
    return model.layout.variables[smooth.by].label if smooth.by is not None and smooth.by_level is None else ""


def _across(ends: Array, count: int) -> Array:
    return np.linspace(ends[0], ends[1], count)


def _curve(
    model: Model, fitted: FittedSmooth, x: Array | None, residuals: Array | None, found: Posterior | None, level: float
) -> SmoothPart:
    smooth, limits, partial = fitted.smooth, None, None
    grid, slope_of = _across(smooth.basis.ranges[0], CURVE_POINTS), _slope_of(model, smooth)
    columns = smooth.at(grid[None])
    values = fitted.coefficients @ columns
    if found is not None and not fitted.is_random:
        own = np.flatnonzero((fitted.columns.start <= found.kept) & (found.kept < fitted.columns.stop))
        gradient = np.zeros((len(grid), len(found.values)))
        gradient[:, own + model.intercept] = columns[found.kept[own] - fitted.columns.start].T
        limits = found.estimates(Estimand(values, gradient)).limits(level)
    if residuals is not None and x is not None and not (fitted.is_random or slope_of):
        partial = fitted.coefficients @ smooth.at(x) + residuals
    names = input_names(model, smooth)
    return SmoothPart(smooth.label, fitted.edf, names, [grid], values, x, limits, partial, slope_of)


def _surfaces(model: Model, fitted: FittedSmooth, x: Array | None) -> list[SmoothPart]:
    smooth, names = fitted.smooth, input_names(model, fitted.smooth)
    ranges, slope_of = smooth.basis.ranges, _slope_of(model, smooth)
    grids = [_across(ends, SURFACE_POINTS) for ends in ranges[:2]]

    def surface(third: Sequence[float], near: Array | None, held: str) -> SmoothPart:
        points = grid_of([*grids, *np.reshape(third, (-1, 1))])
        values = (fitted.coefficients @ smooth.at(points)).reshape(SURFACE_POINTS, SURFACE_POINTS)
        if near is not None:
            values[too_far(grids, near)] = np.nan
        return SmoothPart(smooth.label, fitted.edf, names[:2], grids, values, near, slope_of=slope_of, held=held)

    if len(names) == 2:
        return [surface([], x, "")]
    edges = _across(ranges[2], SLICES + 1)
    slices = None if x is None else np.digitize(x[2], edges[1:-1])
    return [
        surface([middle], None if x is None else x[:2, slices == at], f"{names[2]} = {middle:.4g}")
        for at, middle in enumerate((edges[1:] + edges[:-1]) / 2)
    ]
