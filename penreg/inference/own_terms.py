"""Tables of smooths, random effects and absorbed effects."""

from __future__ import annotations

import contextlib

import numpy as np
import pandas as pd

from penreg.arrays import Array
from penreg.covariance.estimates import Estimates
from penreg.errors import PenregError
from penreg.inference import uncertainty
from penreg.model.diagnostics import edf_of_own_terms
from penreg.model.model import Model
from penreg.path.models import Path


def _estimates(model: Model) -> Estimates | None:
    """The fit's estimates, or None where it has no standard errors. Its summary says why."""
    with contextlib.suppress(PenregError):
        return uncertainty.estimates(model, "A standard error")
    return None


def smooths(model: Model, path: Path) -> pd.DataFrame:
    layout = model.layout
    if not layout.has_own_penalties:
        raise PenregError("smooths() is for a formula with smooths or random effects, such as y ~ s(x) + (1 | g).")
    labels = pd.Index([each.label for each in layout.smooths] + [each.label for each in layout.groupings], name="term")
    sd = np.append(np.full(len(layout.smooths), np.nan), model.info.random_sd)
    table = pd.DataFrame({"edf": np.where(sd == 0, 0, edf_of_own_terms(model, path)), "sd": sd}, labels)
    if not model.is_unpenalised:
        return table
    tests = np.full((len(labels), 3), np.nan)
    if (found := _estimates(model)) is not None:
        tests[: len(layout.smooths)] = found.smooth_tests
    return table.assign(statistic=tests[:, 1], p_value=tests[:, 2])


def _by_level(model: Model, path: Path) -> tuple[pd.DataFrame, Array]:
    """The table of effects, and their positions among the path's."""
    groupings, places = model.layout.groupings, np.r_[tuple(model.layout.level_spans)]
    terms = [each.label for each in groupings for _ in each.levels]
    levels = [level for each in groupings for level in each.levels]
    return pd.DataFrame({"term": terms, "level": levels, "estimate": path.known_effects()[0, places]}), places


def ranef(model: Model, path: Path) -> pd.DataFrame:
    layout = model.layout
    if not layout.random_terms:
        remedy = "Use absorbed()." if layout.absorbs else "Write them as in y ~ x + (1 | g)."
        raise PenregError(f"ranef() is for a formula with random effects. {remedy}")
    (table, places), counts = _by_level(model, path), [len(each.levels) for each in layout.groupings]
    varies = np.repeat(model.info.random_sd, counts) > 0
    table["estimate"] = np.where(varies, table["estimate"], 0)
    if model.is_unpenalised:
        table["std_error"] = np.nan
        if (found := _estimates(model)) is not None and (errors := found.effect_errors) is not None:
            table["std_error"] = np.where(varies, errors[places], 0)
    return table


def absorbed(model: Model, path: Path) -> pd.DataFrame:
    if not model.layout.absorbs:
        remedy = "Use ranef()." if model.layout.groupings else "Write them after a bar, as in y ~ x | id."
        raise PenregError(f"absorbed() is for a formula with absorbed effects. {remedy}")
    return _by_level(model, path)[0]
