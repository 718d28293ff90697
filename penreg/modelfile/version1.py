"""Version 1, rewritten as version 2. Both sides are literal, so this file never needs to change."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

_FACTS = (
    *("call", "response", "nobs", "dropped", "weightless", "weighted", "offset", "lambda_scale", "standardize"),
    *("automatic", "as_glm", "solver", "tol", "has_lambda", "notes"),
)
_PATH = (
    *("lambdas", "intercepts", "support", "slopes", "scale", "deviance", "null_deviance", "kkt", "sizes", "traces"),
    *("actions", "aliased", "cut_short", "diverging", "unfinished"),
)


def _decoded(thing: Any, read_array: Callable[[int], Any]) -> Any:
    if isinstance(thing, list):
        return [_decoded(each, read_array) for each in thing]
    if not isinstance(thing, dict):
        return thing
    tag, value = thing["$"], thing["value"]
    if tag == "array":
        return read_array(value)
    if tag == "float":
        return float(value)
    pairs = value if tag == "map" else value.items()
    return {key: _decoded(each, read_array) for key, each in pairs}


def to_version2(content: dict[str, Any], read_array: Callable[[int], Any]) -> dict[str, Any]:
    old = {key: _decoded(value, read_array) for key, value in content.items()}
    facts = old["facts"]
    return {
        "loss": {"name": old["family"], "settings": old["family_settings"]},
        "penalty": {
            "name": facts["penalty"],
            "alpha": facts["alpha"],
            "settings": {"across_responses": old["family"] == "mgaussian"},
        },
        "recipe": _recipe(old["recipe"]) if "recipe" in old else None,
        "matrix": _matrix(old["columns"]) if "columns" in old else None,
        "facts": {key: facts[key] for key in _FACTS} | {"gaps": _pairs(facts["gaps"]), "limited": False},
        "path": _path(old["path"]),
        "mean": old["mean"],
        "sd": old["sd"],
        "cv": _cv(old["cv"]),
        "answers": _answers(old["results"]),
    }


def _pairs(mapping: dict[str, Any]) -> list[list[Any]]:
    return [list(pair) for pair in mapping.items()]


def _variable(old: list[Any]) -> dict[str, Any]:
    label, levels, ordered, suffixes = old
    return {"label": label, "levels": levels, "ordered": ordered, "suffixes": suffixes}


def _recipe(old: dict[str, Any]) -> dict[str, Any]:
    learned = [(*key.rsplit(": ", 1), value) for key, value in old["state"].items()]
    return {key: old[key] for key in ("formula", "response", "terms", "intercept", "offsets", "functions")} | {
        "variables": [_variable(each) for each in old["variables"]],
        "strata": old["strata"] and _variable(old["strata"]),
        "learned": [{"call": call, "what": what, "value": value} for call, what, value in learned],
        "constants": _pairs(old["constants"]),
    }


def _matrix(old: dict[str, Any]) -> dict[str, Any]:
    return {
        "width": old["width"],
        "names": old["given_names"],
        "terms": old["given_terms"],
        "intercept": old["intercept"],
    }


def _path(old: dict[str, Any]) -> dict[str, Any]:
    return {key: old[key] for key in _PATH}


def _cv(old: dict[str, Any] | None) -> dict[str, Any] | None:
    if old is None:
        return None
    curve = {key: old["curve"][key] for key in ("cvm", "cvsd", "larger_is_better")}
    return curve | {"path": _path(old["path"])} | {key: old[key] for key in ("measure", "description", "seed")}


def _by_model(results: dict[str, Any], kind: str) -> list[dict[str, Any]]:
    """Answers by model, from keys such as "edf 0.25 3": the kind, lambda, and the count of non-zero slopes."""
    found = [(key.split(), value) for key, value in results.items() if key.startswith(kind + " ")]
    return [{"lambda": words[1], "size": int(words[2]), "value": value} for words, value in found]


def _classical(old: dict[str, Any] | None) -> dict[str, Any] | None:
    if old is None:
        return None
    arrays = {"kept": np.array(old["kept"], int), "table": np.array(old["table"], float)}
    return old | arrays | {"quartiles": np.array(old["quartiles"], float)}


def _answers(results: dict[str, Any]) -> dict[str, Any]:
    rules = {key.removeprefix("rule "): value for key, value in results.items() if key.startswith("rule ")}
    refusals = {rule: reason for rule, reason in rules.items() if isinstance(reason, str)}
    if "cv failure" in results:
        refusals["lambda.min"] = refusals["lambda.1se"] = results["cv failure"]
    return {
        "cv": _cv(results.get("cv")),
        "rules": [{"rule": rule, "path": _path(path)} for rule, path in rules.items() if rule not in refusals],
        "refusals": _pairs(refusals),
        "criteria": _pairs(results["criteria"]) if "criteria" in results else None,
        "term_norms": results.get("term norms"),
        "sizes": _path(results["sizes"]) if "sizes" in results else None,
        "classical": _classical(results.get("inference")),
        "edf": _by_model(results, "edf"),
        "baselines": _by_model(results, "baseline"),
        "outliers": [each | {"value": each["value"][0]} for each in _by_model(results, "outliers")],
    }
