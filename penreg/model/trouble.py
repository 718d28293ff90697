"""Warnings about fits that are not what was asked for."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator

from penreg.design.recipe import Layout
from penreg.errors import ConvergenceWarning, PenregError, warn
from penreg.path.method import Method
from penreg.path.models import Path
from penreg.penalties.orthonormal import NearlyCollinear


def say_trouble(paths: Iterable[Path], method: Method, where: str = "") -> None:
    """Warn once for all the paths."""
    paths, tol = list(paths), method.settings.tol
    has_epochs = "epochs" in method.solver.controls
    missed = [kkt for path in paths for kkt in path.kkt[path.kkt > tol]] if method.promises_tol else []
    if any(path.diverging for path in paths):
        warn(
            f"Separation{where}: unpenalised columns fit some rows perfectly, so their coefficients run off to "
            "infinity and mean little. Penalise every column, or drop those that separate."
        )
    elif any(path.separated for path in paths):
        warn(
            f"Separation{where}: this penalty leaves large coefficients free, and at small lambdas they run off to "
            "infinity. The path stops there, and smaller lambdas get its last model. To go on, set alpha below 1."
        )
    if missed and not any(path.diverging for path in paths):
        warn(
            f"The solver did not converge{where} at {len(missed):,} of {sum(map(len, paths)):,} lambdas: the "
            f"violation reached {max(missed):.2g}, against tol={tol:g}. Raise tol or the smallest lambda"
            f"{', or give more epochs in control' if has_epochs else ''}.",
            ConvergenceWarning,
        )
    elif any(path.unfinished for path in paths):
        remedy = "Give more epochs in control" if has_epochs else 'Try solver="auto"'
        message = f"The solver ({method.solver.title}) did not converge{where} within its budget. {remedy}."
        warn(message, ConvergenceWarning)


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
