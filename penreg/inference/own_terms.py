"""Tables of smooths, random effects and absorbed effects."""

from __future__ import annotations

import contextlib
import itertools
from collections import Counter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from penreg.arrays import Array
from penreg.design.groupings import RandomCurve, RandomEffect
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
    if model.estimator.is_full_model:
        found = _posterior(model)
        tests = np.full((len(labels), 3), np.nan) if found is None or found.tests is None else found.tests
        table = table.assign(statistic=tests[:, 1], p_value=tests[:, 2])
    table["sd"] = table["sd"].mask(labels.duplicated(keep=False))  # a term of several columns has one row
    return table.groupby("term", sort=False).sum(min_count=1)


class RandomTerm(NamedTuple):
    """A random term of the formula, whose columns may be correlated."""

    parts: list[RandomEffect]
    axes: Array  # a column for each part, with its weights on the term's columns

    @classmethod
    def all_of(cls, model: Model, purpose: str = "") -> list[RandomTerm]:
        if not (terms := model.layout.of_kind(RandomEffect)) and purpose:
            remedy = "Use absorbed()." if model.layout.absorbs else "Write them as in y ~ x + (1 | g)."
            raise PenregError(f"{purpose} is for a formula with random effects. {remedy}")
        blocks = [[terms[at] for at in block] for block in model.layout.blocks if terms]
        return [
            cls(own, np.transpose([each.slope.weights if each.slope and len(own) > 1 else [1.0] for each in own]))
            for own in blocks
        ]

    @property
    def is_curve(self) -> bool:
        """A random curve's columns, but for its constant and its line, are independent and share a variance."""
        return isinstance(self.parts[0], RandomCurve)

    @property
    def with_own_variance(self) -> list[RandomEffect]:
        return self.parts[:3] if self.is_curve else self.parts

    @property
    def covariance(self) -> Array:
        root = self.axes * [each.sd for each in self.parts]
        return root @ root.T

    @property
    def correlations(self) -> Array:
        sd = np.sqrt(self.covariance.diagonal())
        return np.clip(self.covariance / np.outer(*2 * [np.where(sd > 0, sd, np.nan)]), -1, 1)


def variances(model: Model) -> pd.DataFrame:
    """lme4 lists the terms from that with most levels, and tells a repeated factor's apart by a suffix."""
    terms, rows, seen = RandomTerm.all_of(model, "VarCorr()"), list[tuple[Any, ...]](), Counter[str]()
    if (np.diff(levels := [len(each.parts[0].levels) for each in terms]) > 0).any():
        terms = [terms[at] for at in np.argsort(levels, kind="stable")[::-1]]
    for term in terms:
        factor, names, covariance = (
            term.parts[0].factor_label,
            [each.column_name for each in term.with_own_variance],
            term.covariance,
        )
        group = f"{factor}.{seen[factor]}" if seen[factor] else factor
        seen[factor] += 1
        rows += [(group, name, None, own, np.sqrt(own)) for name, own in zip(names, covariance.diagonal())]
        pairs = itertools.combinations(range(2 if term.is_curve else len(names)), 2)
        rows += [(group, names[j], names[k], covariance[j, k], term.correlations[j, k]) for j, k in pairs]
    if model.loss.free_dispersion:
        dispersion = np.nan if model.info.dispersion is None else model.info.dispersion  # an earlier file may lack it
        rows.append(("Residual", None, None, dispersion, np.sqrt(dispersion)))
    return pd.DataFrame(rows, columns=["grp", "var1", "var2", "vcov", "sdcor"])


def _by_level(model: Model, path: Path) -> tuple[pd.DataFrame, Array]:
    """The table of effects, and their positions among the path's."""
    groupings, places = model.layout.groupings, np.r_[tuple(place.levels for place in model.layout.special)]
    terms = [each.label for each in groupings for _ in each.levels]
    levels = [level for each in groupings for level in each.levels]
    return pd.DataFrame({"term": terms, "level": levels, "estimate": path.known_effects()[0, places]}), places


def ranef(model: Model, path: Path) -> pd.DataFrame:
    terms, (table, places) = RandomTerm.all_of(model, "ranef()"), _by_level(model, path)
    ends = np.cumsum([len(each.parts) * len(each.parts[0].levels) for each in terms])
    by_term = (
        own.reshape(len(term.parts), -1) for term, own in zip(terms, np.split(table["estimate"].to_numpy(), ends))
    )
    on_columns = [term.axes * [each.sd > 0 for each in term.parts] @ own for term, own in zip(terms, by_term)]
    table["estimate"], parts = np.concatenate(on_columns, axis=None), [each for term in terms for each in term.parts]
    counts = [len(each.levels) for each in parts]
    if model.estimator.is_full_model:
        table["std_error"] = np.nan
        if (found := _posterior(model)) is not None and (errors := found.effect_errors) is not None:
            table["std_error"] = errors[places]
    names = [
        f"{each.column_name}{at - 1}" if term.is_curve and at > 1 else each.column_name
        for term in terms
        for at, each in enumerate(term.parts)
    ]
    return table.assign(column=np.repeat(names, counts))


def absorbed(model: Model, path: Path) -> pd.DataFrame:
    if not model.layout.absorbs:
        remedy = "Use ranef()." if model.layout.groupings else "Write them after a bar, as in y ~ x | id."
        raise PenregError(f"absorbed() is for a formula with absorbed effects. {remedy}")
    return _by_level(model, path)[0]
