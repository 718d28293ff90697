"""Warnings about fits that are not what was asked for."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator

import numpy as np

from penreg.design.recipe import Layout
from penreg.errors import ConvergenceWarning, PenregError, warn
from penreg.model.model import Model
from penreg.path.method import Method
from penreg.path.models import Path
from penreg.penalties.orthonormal import NearlyCollinear
from penreg.problem.data import Data
from penreg.problem.rows import Problem

UNCONVERGED = "The fit did not converge, so its estimates, standard errors and tests are not to be trusted."
OF_SMOOTHS = " A smooth that separates counts as unpenalised; for Firth's fit, write it as ns(x, 4)."


def warn_of_fits(paths: Iterable[Path], method: Method, where: str = "", problem: Data | None = None) -> None:
    """Warn once for all the paths. With the `problem` that they were fitted to, the advice can name the cause."""
    paths, tol = list(paths), method.settings.tol
    has_epochs = "epochs" in method.solver.controls
    missed = [kkt for path in paths for kkt in path.kkt[path.kkt > tol]] if method.promises_tol else []
    if any(path.diverging for path in paths):
        warn(
            f"Separation{where}: unpenalised columns fit some rows perfectly, so their coefficients run off to "
            "infinity and mean little. Penalise every column, or drop those that separate. For a logistic or Poisson "
            'model with intervals, use penalty="firth"'
            + (", with any absorbed or random factor as a term." if problem and problem.groups else ".")
            + (OF_SMOOTHS if method.penalty.fixed_ridge is not None and method.penalty.fixed_ridge.any() else "")
        )
    elif any(path.separated for path in paths):
        warn(
            f"Separation{where}: this penalty leaves large coefficients free, and at small lambdas they run off to "
            "infinity. The path stops there, and smaller lambdas get its last model. To go on, set alpha below 1."
        )
    if missed and not any(path.diverging for path in paths):
        lambdas = f" at {len(missed):,} of {sum(map(len, paths)):,} lambdas" if method.solver.has_lambda else ""
        warn(
            f"The solver did not converge{where}{lambdas}: the violation reached {max(missed):.2g}, against "
            f"tol={tol:g}. {_remedy(paths[0], method, problem)}",
            ConvergenceWarning,
        )
    elif any(path.unfinished for path in paths):
        remedy = "Give more epochs in control" if has_epochs else 'Try solver="auto"'
        message = f"The solver ({method.solver.title}) did not converge{where} within its budget. {remedy}."
        warn(message, ConvergenceWarning)


def _remedy(path: Path, method: Method, problem: Data | None) -> str:
    if isinstance(problem, Problem):
        worst = path.take([np.nanargmax(path.kkt)])
        if advice := problem.loss.boundary_advice(worst.predict(problem)[0]):
            return advice
    if "epochs" in method.solver.controls:
        return "Raise tol or the smallest lambda, or give more epochs in control."
    if method.solver.has_lambda:
        return "Raise tol or the smallest lambda."
    return "Look for nearly collinear columns with vif(), and for extreme rows; or add a small ridge penalty."


def warn_if_unconverged(model: Model) -> None:
    if not model.converged:
        warn(UNCONVERGED, ConvergenceWarning)


@contextlib.contextmanager
def unresolved_terms(layout: Layout) -> Iterator[None]:
    """Name the term that a Dask table's cross-products cannot resolve."""
    try:
        yield
    except NearlyCollinear as error:
        raise PenregError(
            f"The columns of {layout.term_labels[layout.term_of[error.column]]} are so nearly collinear that a Dask "
            "table's cross-products cannot resolve them. Centre the variable first, or fit the rows in memory."
        ) from None
