"""A model's path, indexed by the count of non-zero slopes."""

from __future__ import annotations

from typing import Any

from penreg.errors import PenregError, warn, whole
from penreg.model.fit_warnings import warn_of_fits
from penreg.model.model import Model
from penreg.model.sentences import size_name
from penreg.model.stored import stored
from penreg.path.models import Path
from penreg.path.sizes import Sizes


def check_sizes_vary(model: Model) -> None:
    if model.path.sizes is None and not model.penalty.selects:
        raise PenregError(
            f'With penalty="{model.penalty.name}" every model has every column, so size picks nothing. '
            'Go by lambda (by="lambda", or s=), or use the lasso or solver="forward".'
        )


def size_path(model: Model) -> Path:
    """The last model of each size."""
    return model.path if model.path.sizes is not None else models_by_size(model)


@stored("path", "for at(size=)", when=lambda _: False)
def models_by_size(model: Model) -> Path:
    problem, method = model.problem("Choosing by size"), model.trained().method
    check_sizes_vary(model)
    warn_of_fits([path := method.solve(problem, Sizes(None, model.floor))], method)
    return path


def by_size(model: Model, size: Any) -> Path:
    path, count = size_path(model), whole("size", size)
    assert path.sizes is not None
    if not path.sizes[0] <= count <= path.sizes[-1]:
        remedy = " For larger ones, extend it with a smaller lambda_min_ratio." if model.info.has_lambda else ""
        raise PenregError(
            f"size={count} is not on this path, whose models have {path.sizes[0]} to {path.sizes[-1]} "
            f"{size_name(path).lower()}.{remedy}"
        )
    found = path.take([count - path.sizes[0]])
    if found.df[0] != count:
        warn(f"The path skips size {count}, as columns enter together. This is its last model of size {found.df[0]}.")
    return found
