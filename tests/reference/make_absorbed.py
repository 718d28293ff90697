"""Writes absorbed.json. Run it from the root of the project, with pyfixest 0.60.0."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyfixest

guns = pd.read_csv("data/guns.csv")
guns["w"] = 1 + np.arange(1, len(guns) + 1) % 3
guns["region"] = pd.factorize(guns["state"])[0] // 2
guns = guns[(np.arange(len(guns)) % 7 != 0) & ((guns["state"] != "Ohio") | (guns["year"] == 1990))]  # with a singleton
CASES = [
    ("violent ~ law + male | state", "gaussian", ["state"], False),
    ("violent ~ law + male | state + year", "gaussian", ["state"], True),
    ("violent ~ law + male | state + year", "gaussian", ["region"], False),
    ("violent ~ law + male | year", "gaussian", ["state"], False),
    ("violent ~ law + male | state + year", "gaussian", ["state", "year"], False),
    ("violent ~ afam + male | state + law^year", "gaussian", ["year"], False),
    ("prisoners ~ law + male | state + year", "poisson", ["state"], False),
]
found = []
for formula, family, clusters, weighted in CASES:
    fit = (pyfixest.feols if family == "gaussian" else pyfixest.fepois)(
        formula,
        guns,
        vcov={"CRV1": " + ".join(clusters)},
        ssc=pyfixest.ssc(G_df="conventional"),
        **({"weights": "w"} if weighted else {}),
    )
    case = {"data": "guns", "formula": formula, "family": family, "clusters": clusters, "weights": weighted}
    found.append(case | {"coef": fit.coef().tolist(), "errors": fit.se().tolist(), "p": fit.pvalue().tolist()})
Path("tests/reference/absorbed.json").write_text(json.dumps(found))
