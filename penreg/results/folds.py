"""From the arguments of cv() to folds, and on to a cross-validated curve."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from penreg.arrays import Array
from penreg.design.tables import per_row
from penreg.errors import PenregError, number, one_of, warn, whole
from penreg.results.model import Model, model_key, say_trouble
from penreg.selection import splits
from penreg.selection.cross_validation import Curve, cross_validate
from penreg.selection.partitioned import cross_validate_partitions, dealt_folds
from penreg.solvers.path import Path, Sizes
from penreg.solvers.streamed import Partitioned


class _Unstated(int):
    """The default count of folds, which shrinks to fit small data, whereas a stated one is an error."""


TEN_FOLDS: int = _Unstated(10)


@dataclass(frozen=True)
class Validation:
    curve: Curve
    path: Path  # the models that the curve runs along
    measure: str
    description: str
    seed: int | None
    foldid: Array | None = None  # (repeats, rows), numbered from 0
    fold_labels: Array | None = None

    def position(self, rule: str) -> int:
        return self.curve.best if rule == "lambda.min" else self.curve.within_one_se

    def places(self, path: Path) -> list[int]:
        """Where each of a path's models lies on the curve, or -1 for one that is not on it."""
        keys = {model_key(self.path, at): at for at in range(len(self.path))}
        return [keys.get(model_key(path, at), -1) for at in range(len(path))]


def check_sizes_vary(model: Model) -> None:
    if model.path.sizes is None and (model.facts.penalty == "none" or model.facts.alpha == 0):
        raise PenregError(
            f'With penalty="{model.facts.penalty}" every model has every column, so size picks nothing. '
            'Go by lambda (by="lambda", or s=), or use the lasso or solver="forward".'
        )


def size_path(model: Model) -> Path:
    """The last model of each size."""
    if model.path.sizes is not None:
        return model.path

    def solve() -> Path:
        problem, method = model.problem("Choosing by size"), model.trained("").method
        check_sizes_vary(model)
        path = method.solve(problem, Sizes(None, model.floor))
        say_trouble([path], method)
        return path

    return model.remembered("sizes", solve)


def _codes(model: Model, argument: str, given: Any) -> tuple[Array, Array]:
    """Labels for the rows used, as codes with a row for each column given, and the labels themselves."""
    rows = model.trained("cv()").rows
    fits_used = not isinstance(given, str) and np.ndim(given) and len(given) == len(rows.used)
    if fits_used:
        values = np.asarray(per_row(argument, given, None, None if rows.index is None else rows.labels, len(given)))
    else:
        values = np.asarray(per_row(argument, given, rows.table, rows.index, rows.given))[rows.used]
    codes, labels = pd.factorize(values.T.ravel(), sort=True)
    if (codes < 0).any():
        raise PenregError(f"{argument} has missing values. Give every row one.")
    codes = codes.reshape(-1, len(values))
    if len(labels) < 2 or any(len(np.unique(each)) < len(labels) for each in codes):
        raise PenregError(f"{argument} must have at least two distinct values, and the same ones in each column.")
    return codes, labels


def _fold_count(nfolds: int, units: int, noun: str) -> int:
    count = min(nfolds, units) if isinstance(nfolds, _Unstated) else whole("nfolds", nfolds, 2)
    if count > units:
        raise PenregError(f"nfolds={count} is more than the {units:,} {noun}. Use nfolds={units} or fewer.")
    return count


def _draw_folds(model: Model, nfolds: int, groups: Any, repeats: int, holdout: Any, seed: Any) -> tuple[Array, str]:
    problem, random = model.problem("cv()"), splits.generator(seed)
    n, strata = problem.n, problem.loss.strata()
    group = None if groups is None else _codes(model, "groups", groups)[0][0]
    units, noun = (n, "rows") if group is None else (int(group.max()) + 1, "groups")
    kind = "" if group is None else "grouped "
    if holdout is not None:
        size = units - round(number("holdout", holdout, 0, 1, strict=True) * units)
        masks = [splits.training_mask(units, size, strata if group is None else None, random) for _ in range(repeats)]
        return -np.array(masks, int)[:, slice(None) if group is None else group], f"{kind}hold-out of {holdout:.0%}"
    count = _fold_count(nfolds, units, noun)
    if group is not None:
        folds = [splits.grouped_folds(group, count, strata, random) for _ in range(repeats)]
    else:
        folds = [np.arange(n) if count == n else splits.random_folds(n, count, strata, random) for _ in range(repeats)]
        kind = "" if strata is None else "stratified "
    return np.array(folds), "leave-one-out cross-validation" if count == n else f"{kind}{count}-fold cross-validation"


def validate(
    model: Model, nfolds: int = TEN_FOLDS, foldid: Any = None, groups: Any = None, type_measure: str | None = None,
    repeats: int = 1, holdout: float | None = None, by: str = "lambda", seed: int | None = 0,
    n_jobs: int | None = None,
) -> Validation:  # fmt: skip
    training, measures = model.trained("cv()"), model.loss.measures
    name = one_of("type_measure", next(iter(measures)) if type_measure is None else type_measure, measures)
    repeats, data, method = whole("repeats", repeats, 1), training.data, training.method
    if foldid is not None and (groups is not None or holdout is not None or repeats > 1):
        raise PenregError("foldid fixes the folds, so leave out groups, holdout and repeats.")
    path, at, folds, labels = model.path, model.at, None, None
    if one_of("by", by, ("lambda", "size")) == "size":
        path = size_path(model)
        at = Sizes(path.sizes, model.floor)
    if isinstance(data, Partitioned):
        if groups is not None or holdout is not None or not isinstance(foldid, str | None):
            raise PenregError("With a Dask table, cv() takes random folds, or foldid as the name of a column.")
        assert training.rows.column is not None
        count, random = _fold_count(nfolds, data.n, "rows"), splits.generator(seed)
        each = [training.rows.column(foldid)] if foldid else [dealt_folds(data, count, random) for _ in range(repeats)]
        curve = cross_validate_partitions(data, method, path.lambdas, each, measures[name])
        text = f"{count}-fold cross-validation"
    else:
        if foldid is None:
            folds, text = _draw_folds(model, nfolds, groups, repeats, holdout, seed)
        else:
            folds, labels = _codes(model, "foldid", foldid)
        curve = cross_validate(model.problem("cv()"), method, at, folds, measures[name], n_jobs)
    if foldid is not None:
        text, seed = f"cross-validation on {len(curve.paths[0])} given folds", None
    text += f", repeated {len(curve.paths)} times" * (len(curve.paths) > 1)
    say_trouble((each for repeat in curve.paths for each in repeat), method, " in some folds")
    if curve.pooled:
        warn(f"{name!r} is undefined in some folds, so it is computed on the pooled held-out predictions.")
        text += ", with held-out predictions pooled"
    if model.path.cut_short and curve.best == len(path) - 1:
        warn(
            "lambda.min is the last lambda of a grid that ended while the fit was still changing, so a smaller "
            "one may be better. Extend the grid with a smaller lambda_min_ratio, or a larger dfmax if you set one."
        )
    return Validation(curve, path, name, text, seed, folds, labels)


def default_validation(model: Model) -> Validation:
    if "cv" not in model.memo and model.training is None and "cv failure" in model.memo:
        raise PenregError(model.memo["cv failure"])
    return model.remembered("cv", lambda: validate(model))
