"""Warnings about a formula whose coding the penalty is sensitive to."""

from __future__ import annotations

from penreg.design.recipe import Layout, Recipe
from penreg.errors import warn
from penreg.penalties.base import Penalty


def advise_on_coding(recipe: Layout, penalty: Penalty, contrasts: str) -> None:
    if not isinstance(recipe, Recipe):
        return
    has_factor = any(variable.levels for variable in recipe.variables)
    if not recipe.intercept and penalty.has_lambda and contrasts != "onehot" and has_factor:
        warn(
            "This formula removes the intercept, so the penalty shrinks every level towards zero. To keep a column "
            'for every level and the intercept too, drop the "- 1" and pass contrasts="onehot".'
        )
    if penalty.needs_centred_contrasts:
        uncentred = ("treatment", "indicators") if contrasts == "onehot" else ("treatment",)
        crossed = [len(term) > 1 and any(part.coding in uncentred for part in term) for term in recipe.terms]
        if any(crossed):
            warn(
                f"{recipe.term_labels[crossed.index(True)]} has a factor in an interaction, so the group penalty's fit "
                'depends on how its levels are coded. With contrasts="sum" it does not.'
            )
