"""A model as the content of a version 2 file."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from penreg._version import __version__
from penreg.covariance.classical import Classical
from penreg.covariance.estimates import Estimates
from penreg.design.profiles import Profile
from penreg.design.recipe import MatrixLayout, Recipe, Variable
from penreg.model.answers import Answers, CvResult, ModelKey
from penreg.model.facts import Facts
from penreg.model.model import Model
from penreg.path.models import Path
from penreg.resampling.residual_ranks import ResidualRanks

VERSION = 2

Content = dict[str, Any]


def model_content(model: Model, answers: Answers, cv: CvResult | None) -> Content:
    layout, penalty = model.layout, model.penalty
    return {
        "format": "penreg",
        "version": VERSION,
        "written_by": __version__,
        "loss": {"name": model.loss.name, "settings": model.loss.settings()},
        "penalty": {"name": penalty.name, "alpha": penalty.alpha, "settings": penalty.settings()},
        "recipe": _recipe(layout) if isinstance(layout, Recipe) else None,
        "matrix": _matrix(layout) if isinstance(layout, MatrixLayout) else None,
        "facts": _facts(model.facts),
        "path": _path(model.path),
        "mean": model.mean,
        "sd": model.sd,
        "cv": cv and _cv(cv),
        "answers": _answers(answers),
    }


def _pairs(mapping: Mapping[str, Any]) -> list[Any]:
    return list(mapping.items())


def _variable(variable: Variable) -> Content:
    return {
        "label": variable.label,
        "levels": variable.levels,
        "ordered": variable.ordered,
        "suffixes": variable.suffixes,
        "counts": variable.counts,
    }


def _recipe(recipe: Recipe) -> Content:
    context = recipe.context
    return {
        "formula": recipe.formula,
        "response": recipe.response,
        "variables": [_variable(each) for each in recipe.variables],
        "terms": [[[part.variable, part.coding] for part in term] for term in recipe.terms],
        "intercept": recipe.intercept,
        "offsets": recipe.offsets,
        "strata": recipe.strata and _variable(recipe.strata),
        "learned": [{"call": call, "what": what, "value": value} for (call, what), value in context.state.items()],
        "constants": _pairs(context.constants),
        "functions": list(context.functions),
        "cluster": recipe.cluster,
        "fills": [
            {"column": name, "value": fill.value, "as_level": fill.as_level} for name, fill in context.fills.items()
        ],
        "added": recipe.added,
    }


def _matrix(layout: MatrixLayout) -> Content:
    return {
        "width": layout.width,
        "names": layout.given_names,
        "terms": layout.given_terms,
        "intercept": layout.intercept,
        "medians": layout.medians,
        "marked": layout.marked,
    }


def _facts(facts: Facts) -> Content:
    return {
        "call": facts.call,
        "response": facts.response,
        "nobs": facts.nobs,
        "dropped": facts.dropped,
        "gaps": _pairs(facts.gaps),
        "weightless": facts.weightless,
        "weighted": facts.weighted,
        "offset": facts.offset,
        "lambda_scale": facts.lambda_scale,
        "standardize": facts.standardize,
        "automatic": facts.automatic,
        "as_glm": facts.as_glm,
        "solver": facts.solver,
        "tol": facts.tol,
        "has_lambda": facts.has_lambda,
        "notes": facts.notes,
        "filled": _pairs(facts.filled),
        "events": facts.events,
        "clusters": facts.clusters,
        "limited": facts.limited,
    }


def _path(path: Path) -> Content:
    return {
        "lambdas": path.lambdas,
        "intercepts": path.intercepts,
        "support": path.support,
        "slopes": path.slopes,
        "scale": path.scale,
        "deviance": path.deviance,
        "null_deviance": path.null_deviance,
        "kkt": path.kkt,
        "own": path.own,
        "sizes": path.sizes,
        "traces": path.traces,
        "actions": path.actions,
        "aliased": path.aliased,
        "cut_short": path.cut_short,
        "diverging": path.diverging,
        "separated": path.separated,
        "unfinished": path.unfinished,
    }


def _cv(cv: CvResult) -> Content:
    return {
        "cvm": cv.curve.cvm,
        "cvsd": cv.curve.cvsd,
        "larger_is_better": cv.curve.larger_is_better,
        "path": _path(cv.path),
        "measure": cv.measure,
        "description": cv.description,
        "seed": cv.seed,
        "residuals": _residuals(cv.residuals),
    }


def _classical(summary: Classical) -> Content:
    return {
        "as_glm": summary.as_glm,
        "family": summary.family,
        "kept": summary.kept,
        "columns": summary.columns,
        "table": summary.table,
        "quartiles": summary.quartiles,
        "weighted": summary.weighted,
        "dispersion": summary.dispersion,
        "df": summary.df,
        "null_df": summary.null_df,
        "deviance": summary.deviance,
        "null_deviance": summary.null_deviance,
        "aic": summary.aic,
        "iterations": summary.iterations,
    }


def _by_model(values: Mapping[ModelKey, Any]) -> list[Content]:
    return [{"lambda": key.lambda_, "size": key.size, "value": value} for key, value in values.items()]


def _residuals(by_model: Mapping[ModelKey, ResidualRanks]) -> list[Content]:
    def content(kept: ResidualRanks) -> Content:
        return {"total": kept.total, "ranks": kept.ranks, "lower": kept.lower, "upper": kept.upper}

    return _by_model({key: content(ranks.thinned()) for key, ranks in by_model.items()})


def _estimates(found: Estimates) -> Content:
    return {
        "kept": found.kept,
        "values": found.values,
        "root": found.root,
        "unsupported": found.unsupported,
        "df": found.df,
        "vcov": found.vcov,
        "clusters": found.clusters,
        "noise": found.noise,
        "concordance": found.concordance,
    }


def _profile(column: str, profile: Profile) -> Content:
    return {
        "column": column,
        "kind": profile.kind,
        "typical": profile.typical,
        "levels": profile.levels,
        "quartiles": profile.quartiles,
    }


def _answers(answers: Answers) -> Content:
    return {
        "cv": answers.cv and _cv(answers.cv),
        "rules": [{"rule": rule, "path": _path(path)} for rule, path in answers.rules.items()],
        "refusals": _pairs(answers.refusals),
        "criteria": answers.criteria and _pairs(answers.criteria),
        "term_norms": answers.term_norms,
        "sizes": answers.sizes and _path(answers.sizes),
        "classical": answers.classical and _classical(answers.classical),
        "edf": _by_model(answers.edf),
        "baselines": _by_model(answers.baselines),
        "outliers": _by_model(answers.outliers),
        "residuals": _residuals(answers.residuals | (answers.picked_by.residuals if answers.picked_by else {})),
        "estimates": answers.estimates and _estimates(answers.estimates),
        "profiles": None if answers.profiles is None else [_profile(*each) for each in answers.profiles.items()],
        "typical_offset": answers.typical_offset,
        "centres": answers.centres,
    }
