"""Version 3, rewritten as version 4. Both sides are literal, so this file never needs to change."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp

_UNKNOWN = (
    "The release that saved this model miscounted the deviance beside a smooth, so its deviance, R-squared and "
    "criteria are unknown. Its coefficients and predictions hold. Fit it again."
)


# The answers that were kept by model, and those of which there was one, with their names in version 4.
_BY_MODEL = {"edf": "edf", "own_edf": "edf_by_term", "baselines": "baseline"}
_SINGLE = {"criteria": "criteria", "term_norms": "term_norms", "baseline_errors": "baseline_errors"}
_SINGLE |= {"typical_offset": "typical_offset", "centres": "column_centres", "screened": "screened"}


def to_version4(old: dict[str, Any]) -> dict[str, Any]:
    old = _without_wrong_deviance(old)
    recipe, matrix, facts = old["recipe"], old["matrix"], old["facts"]
    new = {key: old[key] for key in ("loss", "penalty", "mean", "sd")}
    if recipe:
        new["recipe"] = _recipe(recipe, facts["random_sd"])
    else:
        new["matrix"] = matrix | {"given_names": matrix["names"], "given_terms": matrix["terms"]}
        new["matrix"]["marked"] = matrix.get("marked") or []
    new["facts"] = {key: value for key, value in facts.items() if value is not None}
    if random := (old["answers"].get("estimates") or {}).get("random"):
        new["facts"]["dispersion"] = None if random["dispersion"] == 1 else random["dispersion"]
    answers = [{"name": name, "key": key, "value": value} for name, key, value in _answers(old) if value is not None]
    for rule, reason in old["answers"]["refusals"]:
        name, key = ("default_cv", "") if rule.startswith("lambda.") else ("model_of_rule", rule)
        answers.append({"name": name, "key": key, "refusal": {"reason": reason}})
    return new | {"path": _path(old["path"]), "cv": _cv(old["cv"]), "answers": answers}


def _recipe(old: dict[str, Any], random_sd: list[float]) -> dict[str, Any]:
    def ordinary(parts: list[Any]) -> dict[str, Any]:
        label = ":".join(old["variables"][at]["label"] for at, _ in parts)
        return {"is": "ordinary", "label": label, "parts": [{"variable": at, "coding": coding} for at, coding in parts]}

    terms, sd = [ordinary(parts) for parts in old["terms"]], iter(random_sd)
    for each in old.get("smooths") or ():
        terms.append(each | {"is": "smooth", "basis": {"is": each["basis"], **each["arrays"]}})
    for each in old.get("groupings") or ():
        if (at := each["slope"]) is not None:
            slope = {"terms": [ordinary([[at, "numbers"]])], "intercept": False, "weights": np.ones(1)}
            each = each | {"slope": slope, "column_name": old["variables"][at]["label"]}
        terms.append(each | ({"is": "absorbed"} if each["absorbed"] else {"is": "random", "sd": next(sd)}))
    learned = [(each["call"], each["what"], each["value"]) for each in old["learned"]]
    context = {
        "state": [
            [[*key], [*map(list, value.items())] if isinstance(value, dict) else value] for *key, value in learned
        ],
        "constants": old["constants"],
        "functions": [[name, None] for name in old["functions"]],
        "fills": [[each["column"], each] for each in old.get("fills") or ()],
    }
    return old | {"terms": terms, "context": context, "added": old.get("added") or []}


def _path(old: dict[str, Any] | None) -> dict[str, Any] | None:
    return old and old | {"nuisance": old.get("own")}


def _by_model(owner: dict[str, Any], name: str) -> list[list[Any]]:
    return [[f"{each['lambda']} {each['size']}", each["value"]] for each in owner.get(name) or ()]


def _cv(old: dict[str, Any] | None) -> dict[str, Any] | None:
    return old and old | {"curve": old, "path": _path(old["path"]), "residuals": _by_model(old, "residuals")}


def _answers(old: dict[str, Any]) -> Iterator[tuple[str, str, Any]]:
    saved = old["answers"]
    yield from ((name, "", saved.get(key)) for key, name in _SINGLE.items())
    yield from ((name, at, value) for key, name in _BY_MODEL.items() for at, value in _by_model(saved, key))
    yield from (("model_of_rule", each["rule"], _path(each["path"])) for each in saved["rules"])
    yield from [("default_cv", "", _cv(saved["cv"])), ("models_by_size", "", _path(saved["sizes"]))]
    yield "held_out_residuals", "", _by_model(saved, "residuals")
    for key, numbers in _by_model(saved, "likelihoods"):
        yield "log_likelihood", key, dict(zip(("value", "df", "sample_size"), numbers))
    for key, sentence in _by_model(saved, "outliers"):
        how_many, mark, which = sentence.removesuffix(".").partition(";")
        yield "outliers", key, {"how_many": how_many, "which": mark + which}
    paths = [old["path"], *(each["path"] for each in (*saved["rules"], saved["cv"], old["cv"]) if each)]
    deviances = {repr(at): value for path in paths for at, value in zip(path["lambdas"].tolist(), path["deviance"])}
    for key, share in _by_model(saved, "explained"):
        value = float(deviances.get(key.split()[0], np.nan))
        yield "deviance_at_own_theta", key, {"value": value, "of_null": value / (1 - share) if share < 1 else np.inf}
    if saved.get("profiles") is not None:
        yield "known_profiles", "", [[each["column"], each] for each in saved["profiles"]]
    if saved.get("aliasing") is not None:
        yield "aliasing", "", {"combinations": saved["aliasing"]}
    if saved.get("unconnected") is not None and len(saved["unconnected"]):
        yield "unconnected", "", saved["unconnected"]
    if summary := saved["classical"]:
        t_df = summary["df"] if "t value" in summary["columns"] else np.inf
        yield (
            "classical",
            "",
            summary | {"values": summary["table"][:, 0], "errors": summary["table"][:, 1], "t_df": t_df},
        )
    if found := saved.get("estimates"):
        yield "posterior", "", _posterior(found, len(old["facts"]["random_sd"]))


def _posterior(old: dict[str, Any], random_terms: int) -> dict[str, Any]:
    new, random = old | {"dispersion": old["noise"]}, old.get("random")
    if old.get("smooth_tests") is not None:
        new["tests"] = np.vstack([old["smooth_tests"], np.full((random_terms, 3), np.nan)])
    if not random:
        return new

    def sparse(own: dict[str, Any], width: int) -> Any:
        return sp.csr_array((own["values"], (own["rows"], own["columns"])), (levels, width))

    levels, rest = random["displacement"].shape[1], random["rest"]
    inverse = {
        "local": sparse(random["local"], levels),
        "loadings": sparse(random["loadings"], len(rest)),
        "rest": rest,
    }
    return new | {"dispersion": random["dispersion"], "random": random | {"inverse": inverse}}


def _without_wrong_deviance(old: dict[str, Any]) -> dict[str, Any]:
    """Beside a smooth and no random effect, version 3 held a wrong deviance, and nothing that would mend it."""
    recipe = old["recipe"]
    if not recipe or not recipe.get("smooths") or recipe.get("groupings"):
        return old
    answers = old["answers"]
    criteria = [[name, values if name == "edf" else values * np.nan] for name, values in answers["criteria"] or ()]
    chose = ("aic", "bic", "gcv") if len(old["path"]["lambdas"]) > 1 else ()
    wrong_rules = [each["rule"] for each in answers["rules"] if each["rule"] in chose]
    answers = answers | {
        "cv": _in_path(answers["cv"]),
        "rules": [_in_path(each) for each in answers["rules"] if each["rule"] not in wrong_rules],
        "refusals": [*answers["refusals"], *([rule, _UNKNOWN] for rule in wrong_rules)],
        "criteria": criteria or None,
        "sizes": answers["sizes"] and _unknown(answers["sizes"]),
    }
    facts = old["facts"] | {"notes": [*old["facts"]["notes"], _UNKNOWN]}
    return old | {"facts": facts, "path": _unknown(old["path"]), "cv": _in_path(old["cv"]), "answers": answers}


def _unknown(path: dict[str, Any]) -> dict[str, Any]:
    return path | {"deviance": np.full(len(path["lambdas"]), np.nan)}


def _in_path(owner: dict[str, Any] | None) -> dict[str, Any] | None:
    return owner and owner | {"path": _unknown(owner["path"])}
