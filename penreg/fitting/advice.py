"""Checks of a formula against its data and penalty."""

from __future__ import annotations

import numpy as np

from penreg.design.groupings import RandomCurve
from penreg.design.ordinary import Ordinary
from penreg.design.recipe import Layout, Recipe
from penreg.errors import PenregError, listing, warn
from penreg.losses.base import Loss
from penreg.losses.classes import Binary
from penreg.losses.fine_gray import FineGray
from penreg.losses.protocols import Glm, WorkingWeights
from penreg.penalties.base import Penalty
from penreg.problem.data import Data
from penreg.problem.grouped import GroupedProblem
from penreg.problem.groups import fitted_perfectly
from penreg.problem.incidental import sampling_weights
from penreg.problem.objective import ALIASED

FEW_PER_GROUP = 10  # rows. The bias of a logit's slopes is about one over their count.


def advise_on_coding(recipe: Layout, penalty: Penalty, contrasts: str) -> None:
    if not isinstance(recipe, Recipe):
        return
    has_factor = any(variable.levels for variable in recipe.variables)
    if not (recipe.intercept or recipe.absorbs) and penalty.has_lambda and contrasts != "onehot" and has_factor:
        warn(
            "This formula removes the intercept, so the penalty shrinks every level towards zero. To keep a column "
            'for every level and the intercept too, drop the "- 1" and pass contrasts="onehot".'
        )
    if penalty.needs_centred_contrasts:
        uncentred = ("treatment", "indicators") if contrasts == "onehot" else ("treatment",)
        crossed = [
            len(term.parts) > 1 and any(part.coding in uncentred for part in term.parts)
            for term in recipe.of_kind(Ordinary)
        ]
        if any(crossed):
            warn(
                f"{recipe.term_labels[crossed.index(True)]} has a factor in an interaction, so the group penalty's fit "
                'depends on how its levels are coded. With contrasts="sum" it does not.'
            )


def check_censoring(loss: Loss, response: str) -> None:
    """A status of 1, 2, 3 most often has censoring among those codes, which would pass for a competing event."""
    if isinstance(loss, FineGray) and loss.lacks_zero:
        codes = ", ".join(map(str, sorted([loss.cause, *loss.others])))
        raise PenregError(
            f"The status in {response!r} holds {codes} and no 0, which marks censoring. Recode the censored rows as 0. "
            f"If no row is censored, say so with an empty level, as in factor(status, levels = c(0, {codes}))."
        )


def _is_all_or_none(data: Data, term: int) -> bool:
    """Whether a term's groups, not all of which are single rows, each have responses at one end of their range."""
    if not isinstance(data, GroupedProblem) or (codes := data.groups.codes[term]).max() + 1 == data.n:
        return False
    return bool(fitted_perfectly(data.loss, np.arange(data.n), codes).all())


def check_groupings(layout: Layout, data: Data, in_refit: bool) -> None:
    for block in () if in_refit else layout.blocks:
        term = layout.groupings[block[0]]
        has_residuals, effects = (
            not data.loss.need(WorkingWeights, term.label).known_dispersion,
            len(block) * len(term.levels),
        )
        term.check_levels(data.n, has_residuals)
        if _is_all_or_none(data, block[0]) and not term.absorbs:
            raise PenregError(
                f"The response is constant within every group of {term.factor_label}, so the variance of "
                f"{term.label} is infinite. Keep one row for each group, and drop its random effect."
            )
        if len(block) > 1 and not isinstance(term, RandomCurve) and effects > data.n - has_residuals:
            raise PenregError(
                f"{term.label} has {effects:,} effects for {data.n:,} rows, so their variances cannot be told from "
                f"each other or the residuals. Give it fewer columns, as in (1 | {term.factor_label})."
            )
    if not isinstance(data, GroupedProblem) or not layout.absorbs:
        return
    if len(lost := np.flatnonzero((data.variance == 0) & (data.plain.variance > 0))):
        warn(
            f"The absorbed effects explain {listing([layout.names[j] for j in lost])} wholly, so it is aliased and "
            "has no estimate. To estimate it, absorb fewer effects, or make them random."
        )
    if (
        not data.hides_rows
        and np.abs(data.within.loss.y).max() <= ALIASED * np.abs(data.plain.centred_response()[0]).max()
    ):
        raise PenregError("The absorbed effects explain the response wholly, so nothing is left to fit. Absorb fewer.")


def advise_on_absorbed_classes(layout: Layout, data: Data, penalty: Penalty) -> None:
    if not (isinstance(data, GroupedProblem) and layout.absorbs and isinstance(loss := data.loss, Binary)):
        return
    largest, counts = max(layout.groupings, key=lambda each: len(each.levels)), loss.counts().sum()
    if (penalty.has_lambda or penalty.limited) and (size := counts / len(largest.levels)) < FEW_PER_GROUP:
        warn(
            f"The groups of {largest.label} average {size:.1f} rows, so absorbing them biases this fit's slopes away "
            f'from zero. Use infer(), or penalty="none"; or to predict, (1 | {largest.factor_label}).'
        )
    elif counts == data.n and sampling_weights(loss.need(Glm, "Absorbed effects"), data.groups) is None:
        warn(
            "The weights are whole numbers, so the correction for absorbed effects takes them as counts. If they "
            "are sampling weights, divide them by their mean."
        )
