"""The one place that turns an `s` into models."""

from __future__ import annotations

import numbers
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from penreg.arrays import Array
from penreg.errors import PenregError, number, suggest, whole
from penreg.model.cv import DEFAULT_CV, default_cv
from penreg.model.fit_warnings import warn_of_fits
from penreg.model.model import CvResult, Model
from penreg.model.sizes import by_size
from penreg.model.stored import stored
from penreg.path.models import Path, join
from penreg.resampling import criteria
from penreg.resampling.constraint import penalty_norm, solve_for

ONLY_MODEL = "Estimate"  # the label of a fit's one model
SAME_LAMBDA = 1e-13  # a lambda this close to a known one went through text and back
EDF_ROUNDING = 1e-6
CV_RULES = ("lambda.min", "lambda.1se")
RULES = (*CV_RULES, *criteria.RULES)
_SPELLINGS = {rule: rule for rule in RULES}
_SPELLINGS |= {
    spelling: rule for rule in CV_RULES for spelling in (rule.replace(".", "_"), rule.removeprefix("lambda."))
}


@dataclass(frozen=True)
class Choice:
    path: Path
    labels: list[Any]
    single: bool  # one s, rather than a list

    @property
    def rules(self) -> list[str]:
        return [_SPELLINGS[label.lower()] for label in self.labels if isinstance(label, str) and label != ONLY_MODEL]

    def frame(self, values: Array, index: pd.Index, responses: tuple[Any, ...] = ()) -> Any:
        """Name an array of shape (models, responses, rows)."""
        if self.single and not responses:
            return pd.Series(values[0, 0], index, name=self.labels[0])
        columns = pd.Index(responses if self.single else self.labels, tupleize_cols=False)
        if responses and not self.single:
            columns = pd.MultiIndex.from_tuples([(label, each) for label in self.labels for each in responses])
        return pd.DataFrame(values.reshape(len(columns), -1).T, index, columns)


def rules_that_apply(model: Model) -> list[str]:
    """A loaded model has those that its file holds."""
    if model.estimator.is_full_model:
        return list(CV_RULES)
    if model.training is None:
        return [
            *CV_RULES,
            *(rule for rule in criteria.RULES if isinstance(model.stored.get(("model_of_rule", rule)), Path)),
        ]
    return [*CV_RULES, *(rule for rule in criteria.RULES if not model.training.criteria.objection(rule))]


def rule_name(model: Model, text: Any) -> str:
    if not isinstance(text, str) or text.lower() not in _SPELLINGS:
        raise PenregError(f"{text!r} is not a rule for lambda. {suggest(text, rules_that_apply(model))}")
    return _SPELLINGS[text.lower()]


def default_rule(text: Any) -> str:
    """The `s` of `Fit.cv`."""
    rule = _SPELLINGS.get(text.lower()) if isinstance(text, str) else None
    if rule not in CV_RULES:
        raise PenregError(
            f'The s of cv() must be "lambda.min" or "lambda.1se", not {text!r:.60}. Pick any other model with at(s).'
        )
    return rule


def by_rule(model: Model, cv: CvResult | None, rule: str) -> Path:
    if rule in CV_RULES:
        result = cv or default_cv(model)
        return result.path.take([result.position(rule)])
    found = model_of_rule(model, rule)
    if rule in criteria.OF_LIKELIHOOD and model.training is not None:
        model.training.criteria.warn_of_counts()
    return found


@stored("rule", "for s")
def model_of_rule(model: Model, rule: str) -> Path:
    is_automatic = model.info.automatic and model.path.sizes is None
    found = model.trained(f"The rule {rule!r}").criteria.choose(rule, model.path, is_automatic)
    return found if isinstance(found, Path) else _solved(model, np.array([found]))


def _solved(model: Model, lambdas: Array) -> Path:
    if not model.info.has_lambda:
        remedy = "Leave s out." if model.path.sizes is None else "Pick a model with at(size=k)."
        raise PenregError(f"This fit has no lambda. {remedy}")
    training = model.trained(f"s={lambdas[0]:g}, which is off the grid,")
    path = training.method.beside(training.data, model.path.lambdas, lambdas)
    warn_of_fits([path], training.method)
    return path


def _known(model: Model, cv: CvResult | None, value: float) -> Path | None:
    of_rules = [each for (name, _), each in model.stored.items() if name == "model_of_rule" and isinstance(each, Path)]
    of_curves = [each.path for each in (cv, model.stored.get(DEFAULT_CV)) if isinstance(each, CvResult)]
    for path in [model.path, *of_rules, *of_curves]:
        found = np.flatnonzero(np.abs(path.lambdas - value) <= SAME_LAMBDA * value)
        if len(found):
            return path.take(found[-1:])
    return None


def choose(model: Model, cv: CvResult | None, s: Any, whole_path: bool = False) -> Choice:
    """`cv` is the cross-validation that answers for its two rules; without it, the default one does."""
    if s is None and cv is not None:
        s = cv.rule
    if s is None:
        path = model.path
        if len(path) == 1:
            return Choice(path, [ONLY_MODEL], True)
        if whole_path:
            return Choice(path, (path.lambdas if path.sizes is None else path.sizes).tolist(), False)
        other = "a lambda" if model.info.has_lambda else "pick one with at(size=k)"
        rules = "".join(f'"{rule}", ' for rule in rules_that_apply(model))
        raise PenregError(f"This fit holds {len(path)} models, so say which with s: {rules}or {other}.")
    single = isinstance(s, str) or not np.iterable(s)
    labels = [each.item() if isinstance(each, np.generic | np.ndarray) else each for each in ([s] if single else s)]
    if not labels or not all(isinstance(each, str | numbers.Real) for each in labels):
        raise PenregError(f's must be a lambda, a rule such as "lambda.min", or a list of them, not {s!r:.60}.')
    paths = {
        each: by_rule(model, cv, rule_name(model, each))
        if isinstance(each, str)
        else _known(model, cv, number("s", each))
        for each in labels
    }
    if unsolved := sorted((each for each, path in paths.items() if path is None), reverse=True):
        solved = _solved(model, np.array(unsolved, float))
        paths |= {each: solved.take([at]) for at, each in enumerate(unsolved)}
    return Choice(join([paths[each] for each in labels]), labels, single)  # type: ignore[misc]


def choose_one(model: Model, cv: CvResult | None, s: Any, purpose: str) -> Choice:
    choice = choose(model, cv, s)
    if len(choice.path) > 1:
        raise PenregError(f"{purpose} takes one s, not a list.")
    return Choice(choice.path, choice.labels, True)


def by_constraint(model: Model, argument: str, target: Any) -> Path:
    training, target = model.trained(f"at({argument}=...)"), number(argument, target)
    known = training.criteria
    if not (model.info.has_lambda and known.method.on_penalised_path):
        raise PenregError(f"at({argument}=...) is for a penalised path. Use at(size=k).")
    if argument == "bound" and not model.penalty.has_norm:
        raise PenregError(f'at(bound=...) is not offered for this penalty="{model.penalty.name}" fit. Use at(size=k).')
    if argument == "edf" and model.penalty.counts_slopes:
        return by_size(
            model, whole(f"For the {model.penalty.name} penalty, edf, which counts non-zero slopes,", target)
        )
    size_of = known.edf if argument == "edf" else lambda path: penalty_norm(known.standardisation, path)
    path, reached = solve_for(training.data, known.method, size_of, target)
    if not reached and argument == "edf" and (most := size_of(path)[0]) < target - EDF_ROUNDING:
        raise PenregError(f"edf={target:g} is more than this model can have. The most is {most:.4g}.")
    warn_of_fits([path], known.method)
    return path
