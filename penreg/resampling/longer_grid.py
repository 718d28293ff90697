"""Carrying an automatic grid on, while the cross-validated error or a criterion is still falling at its end."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from penreg.arrays import Array
from penreg.path.method import Method
from penreg.path.models import Path, join
from penreg.problem.data import Data
from penreg.resampling.cross_validation import Curve
from penreg.solvers.grid import meets_stop_rule

FLAT = 0.002  # A curve is flat if the last halving of lambda took less than this share off the error.
STRETCH = 10  # Each round divides the last lambda by this.
MOST_ROUNDS = 8
JAGGED = 2  # the factor in lambda over which a jagged curve must stay above its best


def carried_on(data: Data, method: Method, path: Path, cross_validated: Callable[[Array], Curve]) -> tuple[Path, Curve]:
    """An automatic path and its curve, down to where the curve turns or flattens, or the fit saturates.

    The path is still `cut_short` only if something else ended it: `dfmax`, or a solver that could go no further.
    """
    curve = cross_validated(path.lambdas)
    if not _may_go_on(method, path):
        return path, curve
    for _ in range(MOST_ROUNDS):
        if _has_turned(curve, path.lambdas, method):
            return path, curve
        if _is_flat(curve, path.lambdas) or _has_settled(data, method, path)[-1]:
            return replace(path, cut_short=path.cut_short and method.settings.dfmax is not None), curve
        longer = _lengthened(data, method, path)
        if len(longer) == len(path):
            break
        path, curve = longer, cross_validated(longer.lambdas)
    return replace(path, cut_short=True), curve


def least_along(data: Data, method: Method, path: Path, best_of: Callable[[Path], int]) -> Path:
    """The model that a criterion picks, on an automatic grid that is carried on while that model is near its end."""
    best = best_of(path)
    for _ in range(MOST_ROUNDS if _may_go_on(method, path) else 0):
        halved = int((path.lambdas > JAGGED * path.lambdas[-1]).sum()) - 1
        if best <= halved or path.deviance[-1] > (1 - FLAT) * path.deviance[max(halved, 0)]:
            break
        if _has_settled(data, method, path)[-1] or len(longer := _lengthened(data, method, path)) == len(path):
            break
        path, best = longer, best_of(longer)
    return path.take([best])


def _may_go_on(method: Method, path: Path) -> bool:
    """A stated `lambda_min_ratio` is a limit. A solver that does not promise `tol` gives no curve to follow."""
    has_grid = len(path) > 1 and path.lambdas[-1] > 0 and not (path.actions or path.separated or path.diverging)
    return has_grid and method.solver.promises_tol and method.settings.lambda_min_ratio is None


def _has_turned(curve: Curve, lambdas: Array, method: Method) -> bool:
    """A relaxed or concave fit's curve is jagged, so there a few worse models after the best prove nothing."""
    is_jagged = method.is_relaxed or not method.penalty.is_convex
    return bool(lambdas[curve.best] > (JAGGED if is_jagged else 1) * lambdas[-1])


def _is_flat(curve: Curve, lambdas: Array) -> bool:
    errors = 1 - curve.cvm if curve.larger_is_better else curve.cvm  # AUC and C are at best 1
    before = max(int((lambdas >= 2 * lambdas[curve.best]).sum()) - 1, 0)
    return bool(errors[before] - errors[curve.best] <= FLAT * abs(errors[curve.best]))


def _has_settled(data: Data, method: Method, path: Path) -> Array:
    """For each model, whether the fit is saturated there, or has stopped changing."""
    penalty = method.penalty
    can_pause = not (data.loss.smooth and penalty.is_convex and method.on_penalised_path) or penalty.limited
    return meets_stop_rule(data.loss.stop_rule, path.dev_ratio, can_pause)


def _lengthened(data: Data, method: Method, path: Path) -> Path:
    """The path with one more stretch of lambdas at the same spacing, less any that are unusable or needless."""
    step = path.lambdas[-1] / path.lambdas[-2]
    count = max(round(np.log(STRETCH) / -np.log(step)), 1)
    lambdas = np.append(path.lambdas, path.lambdas[-1] * step ** np.arange(1, count + 1))
    # The whole grid is solved, since under a concave penalty each model depends on the way to it.
    more = method.path(data, lambdas).take(np.arange(len(path), len(lambdas)))
    if more.diverging:
        return path
    longer = join([path, replace(more, separated=False, unfinished=False)])
    is_usable = np.full(len(longer), not more.unfinished)
    if method.promises_tol:
        is_usable = longer.kkt <= method.settings.tol
    if method.settings.dfmax is not None:
        is_usable &= longer.df <= method.settings.dfmax
    is_usable[1:] &= ~_has_settled(data, method, longer)[:-1]
    added = int(np.cumprod(is_usable[len(path) :]).sum())
    return longer.take(np.arange(len(path) + added))
