"""Columns that are copies of each other, among which a method that selects can only pick by position."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from penreg.errors import counted
from penreg.model.model import Model
from penreg.model.sentences import listed
from penreg.model.stored import stored
from penreg.model.strongest import strongest_columns
from penreg.path.models import Path

SAME = 1e-10  # a difference between two standardised columns' products with a random vector of length 1
MOST_TOLD, MOST_NAMED = 3, 4  # columns with copies; and the copies of each


@stored("rows", "for summaries")
def identical_columns(model: Model) -> list[list[str]] | None:
    """The sets of columns that differ only in their units or sign."""
    penalty = model.penalty
    if not (model.in_memory and penalty.selects and penalty.alpha == 1 and model.path.components is None):
        return None
    x, count = model.problem().x, model.layout.n_ordinary
    columns, noise = np.flatnonzero(x.variance[:count] > 0), np.random.default_rng(0).normal(size=(2, model.info.nobs))
    z = x.scaled(x.mean, np.sqrt(np.where(x.variance > 0, x.variance, 1)))
    products, sets = z.correlate_all(noise / np.sqrt(z.n))[:, columns], np.zeros(len(columns), int)
    for own in products * np.sign(products[0]):
        order = np.lexsort((own, sets))
        sets[order[1:]], sets[order[:1]] = np.cumsum((np.diff(own[order]) > SAME) | (np.diff(sets[order]) > 0)), 0
    found: dict[int, list[str]] = {}
    for at in np.flatnonzero(np.bincount(sets)[sets] > 1).tolist():
        found.setdefault(sets[at], []).append(model.layout.names[columns[at]])
    return list(found.values()) or None


def copy_lines(model: Model, names: Sequence[str]) -> list[str]:
    """What must be said of some selected columns, the most important first."""
    sets, told = {name: each for each in identical_columns(model) or () for name in each}, dict[str, list[str]]()
    for name in filter(sets.__contains__, names):
        told.setdefault(sets[name][0], [name, *(each for each in sets[name] if each != name)])
    lines = [
        f"{name} has {counted(len(others), 'identical column')} ({listed(others, MOST_NAMED)})"
        for name, *others in list(told.values())[:MOST_TOLD]
    ]
    if len(told) > MOST_TOLD:
        lines.append(f"{len(told) - MOST_TOLD:,} more have some")
    return [f"{'; '.join(lines)}. The data cannot tell these apart, so the pick among them is arbitrary."] * bool(told)


def selected_copy_lines(model: Model, path: Path) -> list[str]:
    if identical_columns(model) is None:
        return []
    return copy_lines(model, [model.layout.names[at] for at in strongest_columns(model, path)])
