"""A model from the content of a file. What is wrong with a file is found here, not on first use."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Any, TypeVar

import numpy as np

from penreg.arrays import Array
from penreg.design.functions import FUNCTIONS
from penreg.design.groupings import RandomCurve
from penreg.design.ordinary import Ordinary
from penreg.design.profiles import KINDS, Profile
from penreg.design.recipe import Layout, MatrixLayout, Recipe
from penreg.design.smooths.cubic import Cubic
from penreg.design.smooths.tensor import Tensor
from penreg.design.smooths.term import Smooth
from penreg.design.syntax import parse, walk
from penreg.errors import PenregError, listing
from penreg.losses import LOSSES
from penreg.losses.base import Loss
from penreg.losses.protocols import Inferable
from penreg.model.choice import CV_RULES
from penreg.model.diagnostics import Classical
from penreg.model.model import CvResult, FitInfo, Model
from penreg.model.stored import ANSWERS, Refusal
from penreg.modelfile.codec import CubicMargins, Hooks, decoded
from penreg.path.models import Path
from penreg.penalties import PENALTIES
from penreg.posterior.normal import Posterior

T = TypeVar("T")

FACTOR_CODINGS = ("indicators", "treatment", "sum", "polynomial")


def read_model(saved: dict[str, Any], functions: Mapping[str, Any]) -> tuple[Model, CvResult | None]:
    if "recipe" in saved:
        after: Hooks = {Recipe: _recipe, CubicMargins: lambda knots: Tensor([Cubic(each) for each in knots])}
        layout: Any = _with_functions(decoded(saved["recipe"], Recipe, {}, after), functions)
    else:
        layout = decoded(saved["matrix"], MatrixLayout, {}, {MatrixLayout: _matrix})
    loss = _known(LOSSES, saved["loss"]["name"]).from_settings(saved["loss"]["settings"])
    kind, alpha = _known(PENALTIES, saved["penalty"]["name"]), decoded(saved["penalty"]["alpha"], float, {}, {})
    width, hooks = len(layout.term_of), _checks(layout, loss)
    lengths = {"width": width, "constant_and_columns": width + 1, "terms": len(layout.term_labels)}
    lengths |= {"effects": sum(term.n_effects for term in layout.terms), "reml_terms": len(layout.by_reml)}
    lengths |= {"responses": loss.n_responses, "nuisance": loss.n_nuisance, "steps": len(saved["path"]["lambdas"])}

    def read(owner: dict[str, Any], key: str, hint: Any) -> Any:
        return decoded(owner[key], hint, dict(lengths), hooks, key)

    answers = {
        (each["name"], read(each, "key", str)): read(each, "refusal", Refusal)
        if "refusal" in each
        else read(each, "value", ANSWERS[each["name"]].result)
        for each in saved["answers"]
    }
    mean, sd = (read(saved, key, Annotated[Array, "width"]) for key in ("mean", "sd"))
    path, info = read(saved, "path", Path), read(saved, "facts", FitInfo)
    model = Model(
        layout, loss, kind.from_settings(alpha, saved["penalty"]["settings"]), path, info, mean, sd, None, answers
    )
    return model, read(saved, "cv", CvResult | None)


def _known(table: Mapping[str, T], name: str) -> T:
    if name not in table:
        raise PenregError(f"The model file uses {name!r}, which this penreg does not know. Upgrade penreg.")
    return table[name]


def _require(holds: Any, otherwise: str) -> None:
    if not holds:
        raise ValueError(otherwise)


def _checks(layout: Layout, loss: Loss) -> Hooks:
    """What the annotations cannot say: how the parts of a model must agree with its design and its loss."""
    width, leading = len(layout.term_of), int(layout.intercept and loss.has_intercept)

    def path(found: Path) -> Path:
        columns = [*found.aliased, *(abs(j) - 1 for j in found.actions)]
        _require(len(found) and len(found.traces) in (0, len(found)), "its path is cut short")
        _require(all(0 <= j < width for j in columns), "its path has columns that its design lacks")
        _require((found.effects is None) != bool(layout.groupings), "its effects do not match its formula")
        _require((found.nuisance is None) != bool(loss.n_nuisance), "its parameters do not match its family")
        return replace(found, n_ordinary=layout.n_ordinary if layout.n_ordinary < width else None)

    def cv(found: CvResult) -> CvResult:
        _known(loss.measures, found.measure)
        _require(len(found.curve.cvm) == len(found.path), "its curve of errors does not match its path")
        _require(found.rule in CV_RULES, "its rule for lambda is unknown")
        return found

    def classical(found: Classical) -> Classical:
        _require(len(found.values) == leading + len(found.kept), "its summary does not match its columns")
        return found

    def posterior(found: Posterior) -> Posterior:
        each = leading + len(loss.cut_labels) + len(found.kept)
        count = len(loss.need(Inferable, "A covariance").contrasts()[1]) * each
        _require(len(found.values) == count, "its covariance does not match its columns")
        return found

    return {Path: path, CvResult: cv, Classical: classical, Posterior: posterior, Profile: _profile}


def _profile(found: Profile) -> Profile:
    is_whole = len(found.quartiles) == 5 * found.is_number and found.kind in KINDS
    are_numbers = all(type(each) is float for each in (found.typical, *found.levels))
    _require(is_whole and (are_numbers or not found.is_number), "a column's typical values are cut short")
    return found


def _matrix(found: MatrixLayout) -> MatrixLayout:
    by_column = found.given_names, found.given_terms, found.medians
    _require(all(each is None or len(each) == found.width for each in by_column), "its names do not match its columns")
    return found


def _recipe(found: Recipe) -> Recipe:
    variables, context = found.variables, found.context
    for each in variables:
        _require(each.counts is None or len(each.counts) == len(each.levels or ()), "a factor's counts are cut short")
    _require(found.strata is None or found.strata.levels, "its strata have no levels")
    terms = [*found.terms, *(own for each in found.groupings if each.slope for own in each.slope.terms)]
    for each_curve in found.of_kind(RandomCurve):
        _require(each_curve.slope and isinstance(each_curve.slope.terms[0], Smooth), "a random curve has no basis")
    for term in (each for each in terms if isinstance(each, Ordinary)):
        for at, coding in term.parts:
            codings = ("numbers",) if variables[at].levels is None else FACTOR_CODINGS
            _require(at >= 0 and coding in codings, "a term does not match its variables")
        _require(term == Ordinary.of(term.parts, variables), "a term does not match its variables")
    for smooth in (each for each in terms if isinstance(each, Smooth)):
        by_levels = () if smooth.by is None else variables[smooth.by].levels or ()
        fits = len(smooth.basis.functions(np.zeros((len(smooth.inputs), 1)))) == len(smooth.combinations)
        fits &= smooth.basis.ranges.shape == (len(smooth.inputs), 2)
        fits &= smooth.by_level in (range(len(by_levels)) or [None])
        _require(
            fits and all(variables[at].levels is None for at in smooth.inputs), "a smooth does not match its basis"
        )
    for block in found.blocks:
        for own in (found.groupings[at] for at in block):
            width = (
                1 if own.slope is None else own.slope.intercept + sum(each.width(variables) for each in own.slope.terms)
            )
            fits = len(block) in (1, width) and (own.slope is None or len(own.slope.weights) == width)
            _require(own.factors and fits, "a grouping does not match its variables")
    _require(all(each.as_level or not isinstance(each.value, str) for each in context.fills.values()), "a fill is text")
    state = {(call, what): _learned(what, value) for (call, what), value in context.state.items()}
    return replace(found, context=replace(context, state=state))


def _learned(what: str, value: Any) -> Any:
    """What a function in the formula took from the training rows, such as its knots."""
    if what in ("levels", "reference", "kind"):
        one = str | int | float | bool
        return decoded(value, list[one] if what == "levels" else one, {}, {}, what)
    if what == "coefficients":
        found = decoded(value, dict[str, list[float]], {}, {}, what)
        _require(len(found["norms2"]) == len(found["alpha"]) + 1, "a polynomial's coefficients are cut short")
        return found
    _require(np.asarray(value).dtype.kind in "if", f"its {what} are not numbers")
    return value


def _with_functions(recipe: Recipe, given: Mapping[str, Any]) -> Recipe:
    """A file holds no code, so the caller must supply any function of their own that the formula calls."""
    sources = [
        recipe.response or "",
        *recipe.offsets,
        *(each.label for each in [*recipe.variables, recipe.strata] if each),
    ]
    sources += [factor for each in recipe.groupings for factor in each.factors]
    called = {node.value for source in sources if "(" in source for node in walk(parse(source)) if node.kind == "call"}
    own = sorted(name for name in called if name in recipe.context.functions or name not in FUNCTIONS)
    if absent := [name for name in own if not callable(given.get(name))]:
        raise PenregError(
            f"The saved formula calls {listing(absent)}, which penreg does not define. A model file holds no "
            f"code: if you trust it, pass your own, as in penreg.load(path, functions={{{absent[0]!r}: ...}})."
        )
    return replace(recipe, context=replace(recipe.context, functions={name: given[name] for name in own}))
