"""penreg's answers to the questions of the scripts in R/, in R's shapes."""

from dataclasses import replace

import numpy as np
from scipy import stats

import penreg
from penreg.model.posterior import posterior

REFITTED = ["binomial", "poisson", "Gamma", "quasipoisson", "negbin", "polr", "coxph", "margins"]


def is_conditional(case):
    return case["kind"] == "fixest" and case["family"] == "binomial"


def fitted(case, table):
    kind, arguments = case["kind"], {"weights": "W"} if case["weighted"] else {}
    if case["family"] == "cox":  # cv.glmnet and mgcv have only Breslow's ties
        arguments["cox_ties"] = case["ties"] if kind == "coxph" else "breslow"
    if kind == "glmnet":
        arguments |= {"alpha": case["alpha"], "standardize": case["standardize"]}
        largest = penreg.penglm(case["formula"], table, case["family"], nlambda=2, **arguments).lambdas[0]
        shares = np.array([0.5, 0.1, 0.02]) / (100 if case["alpha"] == 0 else 1)
        lambdas = [float(f"{each:.3g}") for each in largest * shares]
        return penreg.penglm(case["formula"], table, case["family"], lambda_=lambdas, **arguments)
    if "solver" in case:
        arguments |= {"solver": case["solver"], "standardize": case["standardize"]}
    if case.get("select"):
        arguments["select"] = True
    if "REML" in case:
        arguments["REML"] = case["REML"]
    if case["family"] == "gaussian":
        return penreg.penlm(case["formula"], table, "none", **arguments)
    arguments |= {"var_power": 1.5} if case["family"] == "tweedie" else {"link": case["link"]}
    family, penalty = case["family"].replace("polr", "ordinal"), "firth" if kind == "firth" else "none"
    return penreg.penglm(case["formula"], table, family, penalty, **arguments)


def settings(case, fit, table):
    """What R must be told of our fit, in order to answer the same questions."""
    if case["kind"] == "glmnet":
        return {"lambdas": fit.lambdas.tolist()}
    if case["kind"] == "coxph":
        return {"time": float(np.median(fit.survival(table[:1], unseen="na").index)) + 1e-3}
    if case["kind"] == "fixest" and not case["clusters"]:
        return {"clustered_on": posterior(fit._model).clustered_on}
    return {}


def start(case, fit):
    """Our estimates, from which R can be asked to go on to an optimum of its own."""
    if case["kind"] not in REFITTED or "theirs" in case:
        return {}
    coef = fit.coef()
    if case["kind"] == "polr":  # it drops aliased columns, and has the cut points last
        coef = np.roll(coef.dropna(), -coef.index.str.contains("|", regex=False).sum())
    found = {"start": [float(f"{each:.12g}") for each in np.nan_to_num(coef)]}
    return found | {"theta": float(f"{min(np.max(fit.theta), 1e6):.6g}")} if case["kind"] == "negbin" else found


def chosen(case, fit, table):
    """The result whose summary is read, and its `s`."""
    if case["kind"] == "glmnet" or case.get("rule") == "cv":
        return fit.cv(foldid=table["G"] % 4), ["lambda.min", "lambda.1se"]
    if case.get("rule") == "size":
        return fit.at(size=case["size"]), None
    return fit, case.get("rule")


def with_known_smoothness(fit):
    """mgcv takes the smoothness as known, so what our errors add for its uncertainty is left out."""
    return penreg.Fit(replace(fit._model, stored={("posterior", ""): replace(posterior(fit._model), smoothing=None)}))


def summary(case, fit, table):
    if case["kind"] != "margins":
        result, s = chosen(case, fit, table)
        return result.summary(s)
    fit = with_known_smoothness(fit) if "~ s(" in case["formula"] else fit
    if case["average"] == "ratio":
        return fit.avg_comparisons(case["variable"], by=case["by"], comparison="ratio").summary()
    return getattr(fit, f"avg_{case['average']}")(case["variable"], by=case["by"]).summary()


def questions(case, fit, table):
    """What is compared beside the summary, at full precision. Each is asked if R has answered it."""
    used = table.loc[fit.model_matrix().index]

    def errors(**arguments):
        found = fit.infer(**arguments).tidy()
        return found["std_error"][found["estimate"].notna()]

    def nested():
        # As in R, knots come from the whole table, so the smaller fit loses its rows through the response.
        blanked = table.copy()
        blanked.loc[table.index.difference(used.index), case["response"]] = np.nan
        return penreg.anova(fit.update(case["smaller"], data=blanked), fit)["p_value"].iloc[1]

    def curve():
        return fit.cv(foldid=table["G"] % 4)

    def fitted_values():
        result, s = chosen(case, fit, table)
        return result.fitted(s)

    def link_error():
        """From the width of a band, which is t's on the residual degrees of freedom where the dispersion is free."""
        band = with_known_smoothness(fit).predict(used[:10], type="link", interval="confidence")
        return (band["upr"] - band["fit"]) / stats.t.isf(0.025, posterior(fit._model).df)

    return {
        "names": lambda: list(fit.coef().index),
        "coef": fit.coef,
        "errors": errors,
        "p_values": lambda: fit.summary().coefficients.dropna(subset="Estimate").iloc[:, 3],
        "fitted": fitted_values,
        "link_error": link_error,
        "ranef": lambda: np.concatenate(
            [np.sort(own) for _, own in fit.ranef().groupby("term", sort=False)["estimate"]]
        ),
        "pearson": lambda: fit.residuals(type="pearson"),
        "deviance_residuals": lambda: fit.residuals(type="deviance"),
        "martingale": fit.residuals,
        "lower": lambda: fit.predict(used[:10], interval="confidence")["lwr"],
        "terms": lambda: fit.predict(used[:10], type="terms"),
        "robust": lambda: errors(vcov=case["vcov"]),
        "clustered": lambda: errors(cluster="G", vcov="coxph" if case["kind"] == "coxph" else "HC1"),
        "named_errors": lambda: errors(vcov="HC1" if case["clusters"] and not is_conditional(case) else "classical"),
        "confint": fit.confint,
        "theta": lambda: fit.theta,
        "C": lambda: fit.assess()["C"],
        "C_error": lambda: fit.validate(used).table.loc["C", "std_error"],
        "zph": lambda: fit.zph()["chisq"],
        "survival": lambda: fit.survival(used[:1], times=[case["time"]], interval="confidence").iloc[0, 2:],
        "logLik": fit.logLik,
        "AIC": fit.AIC,
        "BIC": fit.BIC,
        "drop1": lambda: fit.drop1()["p_value"][1:],
        "anova": nested,
        "type3": lambda: fit.infer().anova(type=3)["p_value"],
        "influence": fit.influence,
        "link": lambda: fit.predict(s=fit.lambdas),
        "cvm": lambda: curve().cvm[2],
        "cvsd": lambda: curve().cvsd[2],
    }
