"""Writes averages.json. Run it from the root of the project, with marginaleffects 0.6.0 and firthmodels 0.8.2."""

import json
from pathlib import Path

import marginaleffects
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf
from firthmodels import FirthLogisticRegression

births = pd.read_csv("data/birthwt.csv").astype({"race": "category"}).assign(lwt=lambda t: t["lwt"] / 100)
fit = smf.glm("low ~ lwt * race + age", births, family=sm.families.Binomial()).fit(tol=1e-13)


def numbers(table):
    return table.select("estimate", "std_error").to_numpy().tolist()


found = {
    "comparison": numbers(marginaleffects.avg_comparisons(fit, variables={"lwt": [1.0, 1.5]})),
    "levels": numbers(marginaleffects.avg_comparisons(fit, variables="race")),
    "ratio": numbers(marginaleffects.avg_comparisons(fit, variables={"lwt": [1.0, 1.5]}, comparison="ratioavg")),
    "slope": numbers(marginaleffects.avg_slopes(fit, variables="lwt", by="race")),
    "predictions": numbers(marginaleffects.avg_predictions(fit, by="race")),
}
x = births[["lwt", "age", "ht"]].assign(separating=births["bwt"] < 1500).astype(float)
firth = FirthLogisticRegression(xtol=1e-7, gtol=1e-6, max_iter=500).fit(x, births["low"])
found["firth"] = [*firth.coef_, firth.intercept_]
found["firth_limits"] = firth.conf_int(method="pl", tol=1e-9, max_iter=200).tolist()
Path("tests/reference/averages.json").write_text(json.dumps(found))
