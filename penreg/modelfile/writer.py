"""A model as the content of a version 4 file."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from penreg._version import __version__
from penreg.covariance.classical import Classical
from penreg.covariance.estimates import Estimates
from penreg.design.groupings import Grouping
from penreg.design.profiles import Profile
from penreg.design.recipe import MatrixLayout, Recipe, Variable
from penreg.design.smooths.term import Smooth
from penreg.model.info import FitInfo
from penreg.model.model import Model
from penreg.model.stored import CvResult, ModelKey, StoredResults
from penreg.path.models import Path
from penreg.resampling.residual_ranks import ResidualRanks

VERSION = 4

Content = dict[str, Any]


def model_content(model: Model, cv: CvResult | None) -> Content:
    layout, penalty = model.layout, model.penalty
    return {
        "format": "penreg",
        "version": VERSION,
        "written_by": __version__,
        "loss": {"name": model.loss.name, "settings": model.loss.settings()},
        "penalty": {"name": penalty.name, "alpha": penalty.alpha, "settings": penalty.settings()},
        "recipe": _recipe(layout) if isinstance(layout, Recipe) else None,
        "matrix": _matrix(layout) if isinstance(layout, MatrixLayout) else None,
        "facts": _info(model.info),
        "path": _path(model.path),
        "mean": model.mean,
        "sd": model.sd,
        "cv": cv and _cv(cv),
        "answers": _stored(model.stored),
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
        "smooths": [_smooth(each) for each in recipe.smooths],
        "groupings": [_grouping(each) for each in recipe.groupings],
    }


def _smooth(smooth: Smooth) -> Content:
    return {
        "label": smooth.label,
        "source": smooth.source,
        "inputs": smooth.inputs,
        "by": smooth.by,
        "by_level": smooth.by_level,
        "basis": smooth.basis.name,
        "arrays": vars(smooth.basis),
        "combinations": smooth.combinations,
        "ridges": smooth.ridges,
    }


def _grouping(grouping: Grouping) -> Content:
    return {
        "label": grouping.label,
        "factors": grouping.factors,
        "slope": grouping.slope,
        "levels": grouping.levels,
        "absorbed": grouping.is_absorbed,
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


def _info(info: FitInfo) -> Content:
    return {
        "call": info.call,
        "response": info.response,
        "nobs": info.nobs,
        "dropped": info.dropped,
        "gaps": _pairs(info.gaps),
        "weightless": info.weightless,
        "weighted": info.weighted,
        "offset": info.offset,
        "lambda_scale": info.lambda_scale,
        "standardize": info.standardize,
        "automatic": info.automatic,
        "as_glm": info.as_glm,
        "solver": info.solver,
        "tol": info.tol,
        "has_lambda": info.has_lambda,
        "notes": info.notes,
        "filled": _pairs(info.filled),
        "events": info.events,
        "clusters": info.clusters,
        "limited": info.limited,
        "weights_column": info.weights_column,
        "promises_tol": info.promises_tol,
        "perfect": info.perfect,
        "perfect_groups": info.perfect_groups,
        "perfect_levels": [{"pulls": _pairs(each)} for each in info.perfect_levels],
        "outside_subset": info.outside_subset,
        "unpenalised_terms": info.unpenalised_terms,
        "random_sd": info.random_sd,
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
        "own": path.nuisance,
        "effects": path.effects,
        "within_deviance": path.within_deviance,
        "sizes": path.sizes,
        "components": path.components,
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
        "paired_sd": cv.curve.paired_sd,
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
        "lone": found.lone,
        "effect_errors": found.saved_effect_errors,
        "runaway": found.runaway,
        "smooth_tests": found.smooth_tests,
    }


def _profile(column: str, profile: Profile) -> Content:
    return {
        "column": column,
        "kind": profile.kind,
        "typical": profile.typical,
        "levels": profile.levels,
        "quartiles": profile.quartiles,
    }


def _stored(stored: StoredResults) -> Content:
    return {
        "cv": stored.cv and _cv(stored.cv),
        "rules": [{"rule": rule, "path": _path(path)} for rule, path in stored.rules.items()],
        "refusals": _pairs(stored.refusals),
        "criteria": stored.criteria and _pairs(stored.criteria),
        "term_norms": stored.term_norms,
        "sizes": stored.sizes and _path(stored.sizes),
        "classical": stored.classical and _classical(stored.classical),
        "edf": _by_model(stored.edf),
        "own_edf": _by_model(stored.own_edf),
        "likelihoods": _by_model(
            {key: [each.value, each.df, each.sample_size] for key, each in stored.likelihoods.items()}
        ),
        "baselines": _by_model(stored.baselines),
        "baseline_errors": stored.baseline_errors
        and dict(zip(("places", "variances", "means"), stored.baseline_errors)),
        "outliers": _by_model(stored.outliers),
        "residuals": _residuals(stored.residuals | (stored.picked_by.residuals if stored.picked_by else {})),
        "estimates": stored.estimates and _estimates(stored.estimates),
        "profiles": None if stored.profiles is None else [_profile(*each) for each in stored.profiles.items()],
        "typical_offset": stored.typical_offset,
        "centres": stored.centres,
        "aliasing": stored.aliasing,
        "unconnected": stored.unconnected,
        "screened": stored.screened,
        "explained": _by_model(stored.explained),
        "deviances": _by_model(stored.deviances),
    }
