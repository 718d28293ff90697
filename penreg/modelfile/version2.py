"""Version 2, rewritten as version 3. Both sides are literal, so this file never needs to change."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

_INEXACT_SOLVERS = (
    "proximal stochastic gradient descent",
    "forward stagewise",
    "forward selection",
    "least angle regression",
)


def to_version3(old: dict[str, Any]) -> dict[str, Any]:
    facts = old["facts"]
    weights = re.search(r', weights="(.*?)"(?:, \w+=|\)$)', facts["call"])
    added: dict[str, Any] = {
        "weights_column": weights and weights[1],
        "promises_tol": facts["solver"] not in _INEXACT_SOLVERS,
    }
    added |= {"perfect": 0, "perfect_groups": 0, "outside_subset": 0, "random_sd": [], "unpenalised_terms": []}
    baselines = [
        each | {"value": each["value"][:, np.lexsort(each["value"][1::-1])]} for each in old["answers"]["baselines"]
    ]
    return old | {"facts": facts | added, "answers": old["answers"] | {"baselines": baselines}}
