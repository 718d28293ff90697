"""Version 3, rewritten as version 4. Both sides are literal, so this file never needs to change."""

from __future__ import annotations

from typing import Any

import numpy as np

_UNKNOWN = (
    "The release that saved this model miscounted the deviance beside a smooth, so its deviance, R-squared and "
    "criteria are unknown. Its coefficients and predictions hold. Fit it again."
)


def to_version4(old: dict[str, Any]) -> dict[str, Any]:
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
        "criteria": criteria,
        "sizes": answers["sizes"] and _unknown(answers["sizes"]),
    }
    facts = old["facts"] | {"notes": [*old["facts"]["notes"], _UNKNOWN]}
    return old | {"facts": facts, "path": _unknown(old["path"]), "cv": _in_path(old["cv"]), "answers": answers}


def _unknown(path: dict[str, Any]) -> dict[str, Any]:
    return path | {"deviance": np.full(len(path["lambdas"]), np.nan)}


def _in_path(owner: dict[str, Any] | None) -> dict[str, Any] | None:
    return owner and owner | {"path": _unknown(owner["path"])}
