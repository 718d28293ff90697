"""A model as the content of a file, with all that it must answer without its rows."""

from __future__ import annotations

import contextlib
import warnings
from typing import Any

from penreg._version import __version__
from penreg.design.recipe import Recipe
from penreg.errors import PenregError, PenregWarning
from penreg.inference.infer import find
from penreg.model.choice import CV_RULES, RULES, by_rule
from penreg.model.model import FIRTH, CvResult, Model
from penreg.model.posterior import IntervalRequest
from penreg.model.stored import ANSWERS, Refusal
from penreg.model.typical import column_profiles
from penreg.modelfile import private
from penreg.modelfile.codec import encoded
from penreg.path.models import Path, join
from penreg.prediction.intervals import needs_held_out, residual_ranks

VERSION = 4


def model_content(model: Model, cv: CvResult | None) -> dict[str, Any]:
    if model.training is not None:
        _work_out_answers(model, cv)
    model, cuts = private.without_private_answers(model), private.cuts(model, cv)
    layout, penalty = model.layout, model.penalty
    parts: dict[str, Any] = {"recipe" if isinstance(layout, Recipe) else "matrix": layout, "facts": model.info}
    parts |= {"path": model.path, "mean": model.mean, "sd": model.sd, "cv": cv}
    return {
        "format": "penreg",
        "version": VERSION,
        "written_by": __version__,
        "loss": {"name": model.loss.name, "settings": model.loss.settings()},
        "penalty": {"name": penalty.name, "alpha": penalty.alpha, "settings": penalty.settings()},
        **{name: encoded(part, cuts) for name, part in parts.items()},
        "answers": [
            {"name": name, "key": key, "refusal" if isinstance(value, Refusal) else "value": encoded(value, cuts)}
            for (name, key), value in model.stored.items()
            if value is not None
        ],
    }


def _work_out_answers(model: Model, cv: CvResult | None) -> None:
    path, chosen = model.path, _at_rules(model, RULES if model.has_quick_edf else CV_RULES)
    chosen += [path] * (len(path) == 1) + [by_rule(model, cv, rule) for rule in (CV_RULES if cv else ())]
    grid = [path.take([at]) for at in range(len(path) if model.has_quick_edf else 0)]
    for answer in ANSWERS.values():
        models = [(each,) for each in chosen + grid * answer.whole_grid]
        for arguments in {"model": models, "rule": []}.get(answer.of, [()]) if answer.when(model) else ():
            with contextlib.suppress(PenregError):
                answer.ask(model, *arguments)
    if not model.in_memory:
        return
    if model.estimator is FIRTH:
        with contextlib.suppress(PenregError):
            find(model, None, IntervalRequest(), None, strict=False)
    column_profiles(model, "", {model.layout.names[j] for each in chosen for j in each.support})
    if needs_held_out(model) and chosen:
        with contextlib.suppress(PenregError), warnings.catch_warnings(action="ignore", category=PenregWarning):
            if cv is not None:
                residual_ranks(model, cv, join(chosen))
            residual_ranks(model, None, join(chosen))


def _at_rules(model: Model, rules: tuple[str, ...]) -> list[Path]:
    chosen = []
    for rule in rules:
        with contextlib.suppress(PenregError), warnings.catch_warnings():
            if rule not in CV_RULES or len(model.path) == 1:  # advice on a rule that nobody asked for
                warnings.simplefilter("ignore", PenregWarning)
            chosen.append(by_rule(model, None, rule))
    return chosen
