"""Tables of smooths, random effects and absorbed effects."""

from __future__ import annotations

import contextlib

import numpy as np
import pandas as pd

from penreg.arrays import Array
from penreg.design.groupings import RandomEffect
from penreg.errors import PenregError
from penreg.model.likelihood import edf_by_term
from penreg.model.model import Model
from penreg.model.posterior import has_standard_errors, posterior
from penreg.path.models import Path
from penreg.posterior.normal import Posterior


def _posterior(model: Model) -> Posterior | None:
    """None where a fit has no standard errors. Its summary says why."""
    with contextlib.suppress(PenregError):
        return posterior(model) if has_standard_errors(model) else None
    return None


def smooths(model: Model, path: Path) -> pd.DataFrame:
    if not (terms := [place.term for place in model.layout.by_reml]):
        raise PenregError("smooths() is for a formula with smooths or random effects, such as y ~ s(x) + (1 | g).")
    labels, sd = pd.Index([each.label for each in terms], name="term"), np.array([each.random_sd for each in terms])
    table = pd.DataFrame({"edf": np.where(sd == 0, 0, edf_by_term(model, path)), "sd": sd}, labels)
    if not model.estimator.is_full_model:
        return table
    found = _posterior(model)
    tests = np.full((len(labels), 3), np.nan) if found is None or found.tests is None else found.tests
    return table.assign(statistic=tests[:, 1], p_value=tests[:, 2])


def _by_level(model: Model, path: Path) -> tuple[pd.DataFrame, Array]:
    """The table of effects, and their positions among the path's."""
    groupings, places = model.layout.groupings, np.r_[tuple(place.levels for place in model.layout.special)]
    terms = [each.label for each in groupings for _ in each.levels]
    levels = [level for each in groupings for level in each.levels]
    return pd.DataFrame({"term": terms, "level": levels, "estimate": path.known_effects()[0, places]}), places


def ranef(model: Model, path: Path) -> pd.DataFrame:
    if not (terms := model.layout.of_kind(RandomEffect)):
        remedy = "Use absorbed()." if model.layout.absorbs else "Write them as in y ~ x + (1 | g)."
        raise PenregError(f"ranef() is for a formula with random effects. {remedy}")
    table, places = _by_level(model, path)
    varies = np.repeat([each.sd > 0 for each in terms], [len(each.levels) for each in terms])
    table["estimate"] = np.where(varies, table["estimate"], 0)
    if model.estimator.is_full_model:
        table["std_error"] = np.nan
        if (found := _posterior(model)) is not None and (errors := found.effect_errors) is not None:
            table["std_error"] = np.where(varies, errors[places], 0)
    return table


def absorbed(model: Model, path: Path) -> pd.DataFrame:
    if not model.layout.absorbs:
        remedy = "Use ranef()." if model.layout.groupings else "Write them after a bar, as in y ~ x | id."
        raise PenregError(f"absorbed() is for a formula with absorbed effects. {remedy}")
    return _by_level(model, path)[0]
