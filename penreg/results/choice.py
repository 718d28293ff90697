"""The one place that turns an `s` into models."""

from __future__ import annotations

import numbers
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from penreg.arrays import Array
from penreg.errors import PenregError, number, suggest, warn, whole
from penreg.results.folds import Validation, default_validation, size_path
from penreg.results.model import Model, say_trouble
from penreg.selection import criteria
from penreg.selection.constraint import penalty_norm, solve_for
from penreg.solvers.path import Path, join

CV_RULES = ("lambda.min", "lambda.1se")
RULES = (*CV_RULES, *criteria.RULES)
_SPELLINGS = {rule: rule for rule in RULES}
_SPELLINGS |= {spelling: rule for rule in CV_RULES for spelling in (rule.replace(".", "_"), rule[7:])}


@dataclass(frozen=True)
class Choice:
    path: Path
    labels: list[Any]
    single: bool  # one s, rather than a list

    def frame(self, values: Array, index: pd.Index, responses: tuple[Any, ...] = ()) -> Any:
        """Name an array of shape (models, responses, rows)."""
        if self.single and not responses:
            return pd.Series(values[0, 0], index, name=self.labels[0])
        columns = pd.Index(responses if self.single else self.labels, tupleize_cols=False)
        if responses and not self.single:
            columns = pd.MultiIndex.from_tuples([(label, each) for label in self.labels for each in responses])
        return pd.DataFrame(values.reshape(len(columns), -1).T, index, columns)


def rule_name(text: Any) -> str:
    if not isinstance(text, str) or text.lower() not in _SPELLINGS:
        raise PenregError(f"{text!r} is not a rule for lambda. {suggest(text, RULES)}")
    return _SPELLINGS[text.lower()]


def by_rule(model: Model, own: Validation | None, rule: str) -> Path:
    if rule in CV_RULES:
        validation = own or default_validation(model)
        return validation.path.take([validation.position(rule)])

    def solve() -> Path:
        found = model.trained(f"The rule {rule!r}").criteria.choose(rule, model.path)
        return model.path.take([found]) if isinstance(found, int) else _solved(model, np.array([found]))

    known = model.remembered(f"rule {rule}", solve)
    if isinstance(known, str):  # a saved model keeps the reason why a rule refused
        raise PenregError(known)
    return known


def _solved(model: Model, lambdas: Array) -> Path:
    if not model.facts.has_lambda:
        remedy = "Leave s out." if model.path.sizes is None else "Pick a model with at(size=k)."
        raise PenregError(f"This fit has no lambda. {remedy}")
    training = model.trained(f"s={lambdas[0]:g}, which is off the grid,")
    path = training.method.path(training.data, lambdas)
    say_trouble([path], training.method)
    return path


def _known(model: Model, own: Validation | None, value: float) -> Path | None:
    kept = [each for key, each in model.memo.items() if key.startswith("rule ") and isinstance(each, Path)]
    for path in [model.path, *kept, *([own.path] if own else [])]:
        found = np.flatnonzero(np.abs(path.lambdas - value) <= 1e-13 * value)
        if len(found):
            return path.take(found[-1:])
    return None


def choose(model: Model, own: Validation | None, s: Any, whole_path: bool = False) -> Choice:
    """`own` is the cross-validation that answers for its two rules; without it, the default one does."""
    if s is None and own is not None:
        s = "lambda.1se"
    if s is None:
        path = model.path
        if len(path) == 1:
            return Choice(path, ["Estimate"], True)
        if whole_path:
            return Choice(path, (path.lambdas if path.sizes is None else path.sizes).tolist(), False)
        other = "a lambda" if model.facts.has_lambda else "pick one with at(size=k)"
        raise PenregError(
            f"This fit holds {len(path)} models, so say which with s: "
            f'"lambda.min", "lambda.1se", "gcv", "loo", "hkb", "lw", "aic", "bic", or {other}.'
        )
    single = isinstance(s, str) or not np.iterable(s)
    labels = [each.item() if isinstance(each, np.generic | np.ndarray) else each for each in ([s] if single else s)]
    if not labels or not all(isinstance(each, str | numbers.Real) for each in labels):
        raise PenregError(f's must be a lambda, a rule such as "lambda.min", or a list of them, not {s!r:.60}.')
    paths = {
        each: by_rule(model, own, rule_name(each)) if isinstance(each, str) else _known(model, own, number("s", each))
        for each in labels
    }
    if unsolved := sorted((each for each, path in paths.items() if path is None), reverse=True):
        solved = _solved(model, np.array(unsolved, float))
        paths |= {each: solved.take([at]) for at, each in enumerate(unsolved)}
    return Choice(join([paths[each] for each in labels]), labels, single)  # type: ignore[misc]


def choose_one(model: Model, own: Validation | None, s: Any, purpose: str) -> Choice:
    choice = choose(model, own, s)
    if len(choice.path) > 1:
        raise PenregError(f"{purpose} takes one s, not a list.")
    return Choice(choice.path, choice.labels, True)


def by_size(model: Model, size: Any) -> Path:
    path, count = size_path(model), whole("size", size)
    assert path.sizes is not None
    if not path.sizes[0] <= count <= path.sizes[-1]:
        raise PenregError(
            f"size={count} is not on this path, whose models have {path.sizes[0]} to {path.sizes[-1]} non-zero "
            "slopes. For larger ones, extend it with a smaller lambda_min_ratio."
        )
    found = path.take([count - path.sizes[0]])
    if found.df[0] != count:
        warn(f"The path skips size {count}, as columns enter together. This is its last model of size {found.df[0]}.")
    return found


def by_constraint(model: Model, argument: str, target: Any) -> Path:
    training, target = model.trained(f"at({argument}=...)"), number(argument, target)
    known = training.criteria
    if not (model.facts.has_lambda and known.method.on_penalised_path):
        raise PenregError(f"at({argument}=...) is for a penalised path. Use at(size=k).")
    if argument == "edf" and model.facts.alpha == 1 and not known.space.penalty.grouped:
        return by_size(model, whole("The lasso's edf, which is its count of non-zero slopes,", target))
    size_of = known.edf if argument == "edf" else lambda path: penalty_norm(known.space, path)
    path, reached = solve_for(training.data, known.method, size_of, target)
    if not reached and argument == "edf" and (most := size_of(path)[0]) < target - 1e-6:
        raise PenregError(f"edf={target:g} is more than this model can have. The most is {most:.4g}.")
    say_trouble([path], known.method)
    return path
