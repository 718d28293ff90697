"""The same call with some arguments changed."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from penreg.design.algebra import expand
from penreg.design.evaluate import caller_scope
from penreg.design.recipe import Recipe
from penreg.design.special_terms import absorbed_terms, split_at_bar
from penreg.design.syntax import DOT, Node, deparse, parse, parse_formula, substitute_dot
from penreg.design.tables import is_table
from penreg.errors import PenregError
from penreg.fitting.run import with_arguments
from penreg.keywords import check_keywords
from penreg.losses import LOSSES
from penreg.model.arguments import Arguments
from penreg.model.model import Model
from penreg.model.spec import Spec
from penreg.penalties import PENALTIES
from penreg.resampling.request import FoldRequest

IMPLIED_BY_ALPHA = ("ridge", "lasso", "elasticnet", "none")  # penalties that a new alpha displaces


def updated_spec(model: Model, formula: str | None, changes: dict[str, Any]) -> Spec:
    spec, layout = model.trained("update()").spec, model.layout
    source = "x" if spec.formula is None else "data"
    check_keywords("update", changes, [source, *spec.arguments.accepted, *spec.arguments.own])
    if formula is not None:
        if not isinstance(layout, Recipe):
            raise PenregError("This fit has no formula to update. Pass x= or y= instead.")
        spec = replace(spec, formula=_updated_formula(layout, formula))
    folds = FoldRequest() if source in changes else spec.folds
    if is_table(changes.get("x")):  # which has names of its own
        changes = {"names": None, **changes}
    data = changes.pop(source) if source in changes else spec.with_data_at_hand().data
    spec = replace(
        spec,
        data=data,
        folds=folds,
        scope=caller_scope().new_child(dict(spec.variables)),
        vectors={},
        steps=tuple(each for step in spec.steps for each in step.after_update()),
    )
    return with_arguments(spec, spec.arguments.changed(_displaced(spec.arguments, changes) | changes))


def _updated_formula(old: Recipe, formula: str) -> str:
    """A dot is the old part before the bar. Absorbed effects stay, unless a new bar is given."""
    left, right = parse_formula(formula)
    assert old.response is not None
    response, (right, after_bar) = substitute_dot(left or DOT, parse(old.response)), split_at_bar(right)
    right, factors = (
        substitute_dot(right, Node("group", None, (parse(old.right_side()),))),
        {each.label for each in old.variables if each.levels},
    )
    terms = expand(response, right, [], old.context.functions, lambda name: name not in factors)
    absorbed = " + ".join(each.label for each in old.terms if each.absorbs)
    if after_bar is not None:
        absorbed = " + ".join(
            each.label for each in absorbed_terms(parse(deparse(substitute_dot(after_bar, parse(absorbed or "0")))))
        )
    if not absorbed:
        return f"{deparse(response)} ~ {terms.text()}"
    before_bar = replace(terms, intercept=True).text()
    return f"{deparse(response)} ~ {'0' if before_bar == '1' else before_bar} | {absorbed}"


def _displaced(old: Arguments, changes: dict[str, Any]) -> dict[str, Any]:
    """Defaults for the old arguments that would contradict a new one."""
    changed, reset = changes.keys(), dict[str, Any]()
    if changed & {"penalty", "lambda1", "lambda2"}:
        reset["alpha"] = None
    if changed & {"alpha", "lambda1", "lambda2"} and old.penalty in IMPLIED_BY_ALPHA:
        reset["penalty"] = "auto"
    if changed & {"lambda_", "alpha", "penalty"}:
        reset |= {"lambda1": None, "lambda2": None}
    if changes.get("penalty") in ("none", "firth") or changed & {"lambda1", "lambda2", "nlambda", "lambda_min_ratio"}:
        reset["lambda_"] = None
    if changed & {"family", "loss"}:
        reset["link"] = None
    if "solver" in changed:
        reset["control"] = None
    for argument, table in (("penalty", PENALTIES), ("loss", LOSSES), ("family", LOSSES)):
        if isinstance(before := getattr(old, argument), str) and before in table and argument in changed:
            kept = table[changes[argument]].own_arguments if changes[argument] in table else ()
            reset |= {name: default for name, default in table[before].own_arguments.items() if name not in kept}
    return reset
