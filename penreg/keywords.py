"""Errors for arguments and members that are misspelt, or are another tool's word for one of ours."""

import functools
import inspect
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, TypeVar

from penreg.errors import PenregError, one_of, suggest

F = TypeVar("F", bound=Callable[..., Any])

_OURS = {
    "alpha": "l1_ratio L1_wt",
    "lambda_": "lambda lam lambdas alphas lmbda lambda_path",
    "nlambda": "n_alphas n_lambda n_lambdas",
    "lambda_min_ratio": "eps min_lambda_ratio",
    "newdata": "newx X x data new_data exog",
    "offset": "newoffset",
    "y": "newy",
    "weights": "sample_weight weight var_weights",
    "seed": "random_state",
    "nfolds": "cv n_splits n_folds k K",
    "type_measure": "scoring measure metric",
    "standardize": "normalize standardise scale",
    "tol": "thresh",
    "intercept": "fit_intercept",
    "n_jobs": "parallel",
    "s": "lambda lambda_",
    "dfmax": "pmax",
    "tau": "q quantile",
    "cox_ties": "ties",
    "var_power": "power p",
    "cause": "failcode etype",
    "level": "conf_level conf_int",
    "na_action": "na_rm missing",
    "variables": "variable",
    "penalty_factor": "penalty_weights",
}
_ADVICE = {
    "keep": "Held-out predictions are always available, from cv.predict_held_out().",
    "exact": "Every s is solved exactly.",
    "relax": "Call fit.relax(gamma).",
    "C": "Give lambda_, which is 1 / (n * C).",
    "subset": "Pass subset= to penlm or penglm, or pick the rows first.",
    "family": "Use penglm for a family.",
    "link": "Use penglm for a link.",
    "method": "Smooths use REML. With random effects, REML=False asks for ML. For an algorithm, pass solver=.",
    "nAGQ": "One random intercept always gets quadrature on 25 nodes, and other terms Laplace's approximation.",
    **dict.fromkeys(["se_fit", "se"], 'Pass interval="confidence".'),
    **dict.fromkeys(["re_form", "allow_new_levels"], "A new group has effect 0, and random=False sets all to 0."),
    **dict.fromkeys(
        ["cluster", "vcov", "robust", "id"], "Write cluster(g) in the formula, or call infer(vcov=, cluster=)."
    ),
    "random": "Write a random effect in the formula, as in y ~ x + (1 | g).",
    **dict.fromkeys(
        ["groups", "group", "index"],
        'For groups of columns, penalty="group" takes each term whole: write y ~ cbind(a, b) + cbind(c, d), or give '
        "fit_matrix terms=. For groups of rows, write (1 | g) or cluster(g) in the formula, or call cv(groups=).",
    ),
    **dict.fromkeys(["sp", "k"], "Write a smooth's options inside it, as in s(x, k = 20). REML chooses sp."),
    "knots": 'Write a period inside its smooth, as in s(x, bs = "cc", knots = c(0, 24)). Otherwise k places the knots.',
    "gamma": "For MCP and SCAD, ours is concavity=. To relax a lasso, call relax(). To stiffen a smooth, lower its k.",
    "exclude": 'Use type="terms" for each term\'s part, or random=False to leave out the random effects.',
    "min_sp": "REML chooses the smoothness. To bound a curve's wiggles, lower its k, as in s(x, k = 5).",
    "paraPen": 'For a ridge on the levels of a factor, write (1 | g). For one on other columns, use penalty="ridge".',
    **dict.fromkeys(["in_out", "optimizer"], "REML finds its own start, and scans for other minima. Leave it out."),
    **dict.fromkeys(["fit", "G"], "A model is set up and fitted in one call. For its design, use model_matrix()."),
    "discrete": "Smooths are fitted on the exact values, however many rows there are. Leave it out.",
    **dict.fromkeys(["ncomp", "nvmax"], "Pass dfmax= for the largest size, and pick one with at(size=)."),
    "strata": "Write strata(g) in the formula.",
    "fixef": "Write the effects to absorb after a bar, as in y ~ x | id + year.",
    "test": "The test is F where the dispersion is estimated, and otherwise the likelihood ratio.",
    "loss": 'Use penlm for loss="huber" or "quantile".',
    **dict.fromkeys(["intercept", "fit_intercept"], 'Write "- 1" in the formula for no intercept.'),
    **dict.fromkeys(["maxit", "max_iter"], "Solvers run until they meet tol."),
}

# Ours, and other tools' names for it. Letter case, dots and underscores do not count.
_VALUES = {
    'family="negbin"': "nb negativebinomial nbinom nbinom2 negbinomial",
    'family="binomial"': "logistic logit binary bernoulli",
    'family="binomial" with link="probit"': "probit",
    'family="gaussian"': "normal linear ols",
    'family="gaussian", made robust by penlm(loss="huber")': "scat",
    'family="tw"': "tw",
    'family="cox"': "coxph survival",
    'family="finegray"': "crr competingrisks",
    'family="ordinal"': "polr ocat cumulative",
    'family="multinomial"': "multinom",
    'penalty="lasso"': "l1",
    'penalty="ridge"': "l2",
    'penalty="elasticnet"': "enet",
    'penalty="group"': "grplasso grlasso grouplasso gglasso",
    'penalty="firth"': "logistf brglm jeffreys",
    'penalty="none"': "ols reml",
}
_MEMBERS = {
    'predict(interval="confidence")': "sefit getprediction",
    'infer().tidy()["std_error"]': "se bse stderr",
    "infer().tidy()": "pvalues tvalues coeftest",
    "influence()": "hatvalues hat leverage rstandard rstudent cooksdistance getinfluence influencemeasures",
    "confusion()": "confusionmatrix confusionglmnet",
    "coef()": "coefficients params fixef beta coef intercept",
    "residuals()": "resid",
    "fitted()": "fittedvalues",
    "logLik()": "llf loglikelihood",
    "AIC()": "extractaic",
    "vcov()": "covparams",
    "infer(vcov=, cluster=)": "vcovhc vcovcl getrobustcovresults",
    "confint()": "confint",
    "drop1() or infer().anova(), or penreg.anova(smaller, larger)": "anova lrtest waldtest",
    "avg_slopes()": "margins marginaleffects slopes getmargeff",
    "avg_comparisons()": "comparisons",
    "avg_predictions()": "predictions",
    "emmeans()": "lsmeans emmip",
    "emmeans().pairs()": "pairs tukeyhsd contrast glht",
    "VarCorr()": "varcorr",
    "smooths()": "edf gamvcomp",
    "plot_diagnostics()": "qqplot",
    "k_check() and plot_diagnostics()": "gamcheck",
    "k_check()": "kcheck",
    "plot_smooths()": "plotgam draw",
    "plot_effect()": "termplot",
    'plot_effect(["x", "z"])': "visgam",
    "plot_roc()": "roc rocglmnet",
    "assess()": "auc score concordance deviance rmse",
    "dev_ratio, or summary()": "rsquared r2 adjrsquared sigma dfresidual glance",
    "survival()": "survfit basehaz",
    "risk()": "cuminc",
    "zph()": "coxzph",
    'predict(type="response")': "predictproba",
    'update(solver="backward") or "exhaustive"': "step stepaic regsubsets",
}
_FUNCTIONS = {
    'penlm(..., penalty="none")': "lm lmer feols ols",
    'penglm(..., penalty="none")': "glm glmer gam bam coxph polr glmnb fepois feglm",
    "fit_matrix()": "glmnet",
    "fit_matrix().cv()": "cvglmnet",
    "a fit's member of that name": "summary coef predict aic bic loglik drop1 vcov confint ranef update emmeans",
}


def _ours(table: Mapping[str, str], word: Any) -> list[str]:
    key = re.sub(r"[\W_]", "", str(word)).casefold()
    return [ours for ours, theirs in table.items() if key in theirs.split()]


def one_of_ours(argument: str, value: Any, choices: Collection[str], remedy: str = "") -> str:
    """As `one_of`, but another tool's word is answered with ours."""
    try:
        return one_of(argument, value, choices, remedy)
    except PenregError:
        for ours in _ours(_VALUES, value):
            if ours.startswith(argument):
                raise PenregError(f"{argument}={value!r} is not available. Ours is {ours}.") from None
        raise


def our_member(name: str) -> str:
    return "".join(f"Use {ours}." for ours in _ours(_MEMBERS, name))


def our_function(name: str) -> str:
    return "".join(f"Use {ours}." for ours in _ours(_FUNCTIONS, name))


def check_keywords(function: str, given: Iterable[str], known: Collection[str]) -> None:
    for word in given:
        if word not in known:
            spelt = word.replace(".", "_")
            ours = [name for name in known if spelt == name or spelt in _OURS.get(name, "").split()]
            advice = f"Ours is {ours[0]}=." if ours else _ADVICE.get(spelt) or suggest(word, known)
            raise PenregError(f"{function}() has no argument {word!r}. {advice}")


def checked(function: F, also: Callable[[], Iterable[str]] = tuple) -> F:
    """Give a public function these errors in place of Python's bare TypeError. It may take `also` some other names."""
    known = [name for name in inspect.signature(function).parameters if name != "self"]

    @functools.wraps(function)
    def wrapper(*arguments: Any, **keywords: Any) -> Any:
        if keywords.keys() - known:
            check_keywords(function.__name__, keywords, [*known, *also()])
        return function(*arguments, **keywords)

    return wrapper  # type: ignore[return-value]
