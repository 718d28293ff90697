"""penreg's answers to the questions of answers.R, in R's shapes."""

import numpy as np

import penreg


def fitted(case, table):
    arguments = {"weights": "W"} if case["weighted"] else {}
    if case["family"] == "cox":  # cv.glmnet scores with Breslow's ties
        arguments["cox_ties"] = "breslow" if case["kind"] == "glmnet" else case["ties"]
    if case["kind"] == "lm":
        return penreg.penlm(case["formula"], table, "none", **arguments)
    if case["kind"] != "glmnet":
        arguments["link"] = case["link"]
        return penreg.penglm(case["formula"], table, case["family"].replace("polr", "ordinal"), "none", **arguments)
    arguments |= {"alpha": case["alpha"], "standardize": case["standardize"]}
    lambdas = penreg.penglm(case["formula"], table, case["family"], **arguments).lambdas[0] * np.array([0.5, 0.1, 0.02])
    return penreg.penglm(
        case["formula"], table, case["family"], lambda_=lambdas / (100 if case["alpha"] == 0 else 1), **arguments
    )


def questions(case, fit, table):
    s = fit.lambdas if case["kind"] == "glmnet" else None
    used = table.loc[fit.predict(s=s).index]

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

    return {
        "names": lambda: list(fit.coef().index),
        "coef": fit.coef,
        "errors": errors,
        "p": lambda: fit.summary().coefficients.iloc[:, 3].dropna(),
        "fitted": fit.fitted,
        "pearson": lambda: fit.residuals(type="pearson"),
        "deviance_residuals": lambda: fit.residuals(type="deviance"),
        "martingale": fit.residuals,
        "lower": lambda: fit.predict(used[:10], interval="confidence")["lwr"],
        "terms": lambda: fit.predict(used[:10], type="terms"),
        "robust": lambda: errors(vcov=case["vcov"]),
        "clustered": lambda: errors(cluster="G"),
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
        "influence": fit.influence,
        "link": lambda: fit.predict(s=s),
        "cvm": lambda: curve().cvm[2],
        "cvsd": lambda: curve().cvsd[2],
    }
