"""What a file leaves out, since the training rows could be read back from it."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from penreg.arrays import TINY, Array
from penreg.design.evaluate import Context
from penreg.design.imputation import uses
from penreg.design.profiles import Profile
from penreg.design.recipe import Recipe
from penreg.design.syntax import Node, parse, walk
from penreg.design.values import label
from penreg.model.choice import CV_RULES
from penreg.model.cv import DEFAULT_CV
from penreg.model.diagnostics import Outliers
from penreg.model.model import CvResult, Model
from penreg.model.posterior import posterior
from penreg.model.stored import key_of
from penreg.modelfile.codec import Hooks
from penreg.path.models import Path
from penreg.posterior.normal import Posterior
from penreg.prediction.baseline import MOST_SAVED_ERRORS, BaselineErrors, baseline
from penreg.resampling.residual_ranks import ResidualRanks

OTHER = "(other)"  # stands for the values of a text column that the formula does not tell apart
POOLED_TIMES = 10  # event times, over which a file averages the risk sets' means
MOST_SHIFT = 0.01  # in the width of an interval, past which the file holds none at that time
MOST_ROBUST_SHIFT = 0.05  # a robust error is itself less certain than that
_PROFILES = ("known_profiles", "")


def cuts(model: Model, cv: CvResult | None) -> Hooks:
    """By class, how a part of the model is cut down as it is written. One from an older file is cut in the same way."""
    return {
        Path: partial(_with_effects_only_at, _models_with_effects(model, cv), model),
        # The covariance of an effect with the coefficients is a multiple of its group's mean of each column.
        Posterior: lambda found: replace(
            found, random=None, saved_effect_errors=found.effect_errors, df_bound=found.bound_on_df
        ),
        BaselineErrors: lambda errors: _pooled(errors, baseline(model, model.path), posterior(model)),
        ResidualRanks: ResidualRanks.thinned,
        Outliers: lambda found: found._replace(which=""),
        Context: lambda context: replace(context, functions=dict.fromkeys(context.functions)),
    }


def without_private_answers(model: Model) -> Model:
    def is_too_large(answer: Any) -> bool:
        return isinstance(answer, BaselineErrors) and answer.means.size > MOST_SAVED_ERRORS

    stored = {key: answer for key, answer in model.stored.items() if not is_too_large(answer)}
    return _without_unused_text(replace(model, stored=stored))


def _models_with_effects(model: Model, cv: CvResult | None) -> set[str]:
    """A group's effect is linear in its means, so its effects along a path would give back each of those means."""
    if len(model.path) <= len(CV_RULES):
        return {key_of(model.path, at) for at in range(len(model.path))}
    cv = cv or model.stored.get(DEFAULT_CV)
    return {key_of(cv.path, cv.position(rule)) for rule in CV_RULES} if isinstance(cv, CvResult) else set()


def _with_effects_only_at(chosen: Collection[str], model: Model, path: Path) -> Path:
    """The other models keep only the effect of an unseen level."""
    if path.effects is None:
        return path
    effects, others = path.effects.copy(), [key_of(path, at) not in chosen for at in range(len(path))]
    for place in model.layout.special:
        effects[others, place.levels] = np.nan
    return replace(path, effects=effects)


def _pooled(errors: BaselineErrors, hazards: Array, found: Posterior) -> BaselineErrors:
    """The step in a risk set's mean from one event time to the next is the row of the subject who left it."""
    if np.isnan(errors.means).any():  # it comes from a file, and is pooled already
        return errors
    strata, _, log_hazard = hazards[:, errors.places]
    means = np.empty(errors.means.shape)
    for own in (np.flatnonzero(strata == stratum) for stratum in np.unique(strata)):
        hazard = np.exp(log_hazard[own] - log_hazard[own[-1]])
        ends = np.arange(len(own) - 1, -1, -POOLED_TIMES)[::-1]
        ends = ends[(ends >= POOLED_TIMES - 1) | (ends == ends[-1])]
        for mean, column in zip(means.T, errors.means[own].T):
            sums = np.interp(hazard, np.append(0, hazard[ends]), np.append(0, (hazard * column)[ends]))
            mean[own] = np.divide(sums, hazard, out=np.full(len(own), column[ends[0]]), where=hazard > 0)
    # For no row can a standard error move by more than this share.
    shift = np.linalg.norm((means - errors.means) @ found.root, axis=1) / (2 * np.sqrt(errors.variances) + TINY)
    return errors._replace(
        means=np.where((shift > (MOST_ROBUST_SHIFT if found.is_robust else MOST_SHIFT))[:, None], np.nan, means)
    )


def _without_unused_text(model: Model) -> Model:
    """The model without those values of a text column that no prediction needs, such as e-mail addresses."""
    recipe, profiles = model.layout, dict(model.stored.get(_PROFILES, {}))
    if not isinstance(recipe, Recipe):
        return model
    nodes = [parse(source) for source in (*(each.label for each in recipe.variables), *recipe.offsets)]
    usage, fills, needed = uses(nodes), dict(recipe.context.fills), set(map(label, _text_in(recipe, nodes)))
    for name, profile in list(profiles.items()):
        hidden = {level for level in profile.levels if isinstance(level, str) and level not in needed}
        if not hidden or usage.get(name, set()) - {"expression"}:  # a factor needs all its levels
            continue
        if not all(_only_matches(node, name) for node in nodes) or profile.kind == "ordered":
            del profiles[name]
            continue
        levels = list(dict.fromkeys(OTHER if level in hidden else level for level in profile.levels))
        profiles[name] = Profile(profile.kind, OTHER if profile.typical in hidden else profile.typical, levels)
        if name in fills and fills[name].value in hidden:
            fills[name] = fills[name]._replace(value=OTHER)
    stored = model.stored | ({_PROFILES: profiles} if _PROFILES in model.stored else {})
    return replace(model, layout=replace(recipe, context=replace(recipe.context, fills=fills)), stored=stored)


def _text_in(recipe: Recipe, nodes: list[Node]) -> Iterator[Any]:
    """The values that a recipe holds anyway: those typed in its formula, its constants, and the levels it learned."""
    yield from (each.value for node in nodes for each in walk(node) if each.kind == "text")
    yield from (value for values in recipe.context.constants.values() for value in values)
    yield from (level for (_, what), levels in recipe.context.state.items() if what == "levels" for level in levels)
    yield from (level for each in recipe.variables for level in each.levels or ())
    yield from (level for each in recipe.groupings for level in each.levels)


def _only_matches(node: Node, name: str) -> bool:
    """Whether an expression asks of a column only whether it is missing, or equal to some typed values."""
    if node.kind == "name":
        return node.value != name
    if node.value in ("==", "!=", "%in%", "is.na") and Node("name", name) in node.parts:
        others = [each for part in node.parts if part != Node("name", name) for each in walk(part)]
        return all(each.kind != "name" for each in others) or node.value == "%in%"
    return all(_only_matches(part, name) for part in node.parts)
