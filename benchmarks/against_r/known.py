"""Differences that have a reason. "Coming from R" lists each once."""

import re

import numpy as np

R_IS_UNSURE = (
    "not converge|iteration limit|alternation limit|may be infinite|numerically 0|step size|boundary|convergence"
)


def reason(case, question, ours, theirs, fit=None, table=None):
    """`ours` is the difference with penreg's warnings, and `theirs` R's warnings."""
    if "R fails" in ours:
        return "R finds no fit"
    if re.search("Separation|separated", ours):
        return "separated data have no finite estimates"
    if re.search(R_IS_UNSURE, theirs):
        return "R warns that its own fit is unsure"
    if "rests on one" in ours:
        return "no robust error rests on one row or cluster"
    if fit is not None:
        return _from_the_fit(case, question, ours, fit, table)
    return None


def _is_aliased_in_a_fold(fit, table):
    x = fit.model_matrix()
    folds = table.loc[x.index, "G"] % 4
    return any(np.linalg.matrix_rank(x[folds != fold]) < np.linalg.matrix_rank(x) for fold in range(4))


def _from_the_fit(case, question, ours, fit, table):
    gap = float(found[1]) if (found := re.match(r"off by (\S+)", ours)) else np.inf
    if case["kind"] == "negbin" and np.isinf(fit.theta):
        return "theta is infinite, where glm.nb stops at a large value"
    if question == "survival" and "strata(S)" in case["formula"] and "against 1 of 3" in ours:
        return "R's curve underflows to 0, with no limits"
    if question == "link" and "values against" in ours:
        return "R finds no fit"  # at the smaller lambdas
    if question in ("cvm", "cvsd") and case["alpha"] == 1 and _is_aliased_in_a_fold(fit, table):
        return "a fold's lasso has no unique solution"
    if question in ("C", "C_error") and gap < 1e-3:
        return "rounding splits tied risks"
    if case["kind"] != "glmnet" and fit.dev_ratio[0] > 1 - 1e-8:
        return "the fit is exact, so its errors are rounding"
    if case["kind"] != "glmnet" and fit.vif().max() > 1e5:
        return "the columns are all but aliased"
    return None
