"""Differences from R that have a reason, and those that are still to be mended. "Coming from R" lists each.

A rule names its quantities, and measures the gap that is left once its evidence is taken into account. That gap must
be within its bound. The evidence is R's, or is worked out from R's design: no rule reads a message of ours or of R's.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from benchmarks.against_r import separation
from benchmarks.against_r.differences import Answer
from penreg import PenregError

NO_EVIDENCE = np.inf
COEFFICIENTS = "estimate coef ratio"
ERRORS = "error errors statistic p p_values ratio_low ratio_high robust clustered confint"
OF_THE_FIT = "fitted deviance explained logLik AIC printed_AIC BIC"
OF_ROWS = "pearson deviance_residuals lower terms influence"
OF_SMOOTHS = "estimate error statistic p edf smooth_edf smooth_p sd random_edf sigma theta link_error"
OF_SMOOTHS += " residual_edf adjusted pearson_dispersion understated"


class Rule(NamedTuple):
    words: str
    kinds: str
    quantities: str
    bound: float
    gap: Callable[[Answer], float]

    def covers(self, answer):
        if answer.case["kind"] not in self.kinds.split() or answer.quantity not in self.quantities.split():
            return False
        is_crash = answer.is_refused and not isinstance(answer.ours, PenregError)
        return not is_crash and self.gap(answer) <= self.bound

    def __str__(self):
        return f"{self.words}.\n       Within {self.bound:g}: {', '.join(self.quantities.split())}"


def evidence(answer, name):
    return answer.r.get("evidence", {}).get(name, {})


def against(name):
    return lambda answer: answer.gap(evidence(answer, name))


def better(answer, name):
    """R's second fit, if R's own criterion finds it no worse than the first."""
    second = evidence(answer, name)
    is_no_worse = second and float(second["criterion"][0]) <= float(answer.r["criterion"][0]) + 1e-7
    return second if is_no_worse else {}


def against_better(name):
    return lambda answer: answer.gap(better(answer, name))


def mean_statistic(answer):
    fits = [each for each in (answer.r, better(answer, "restart"), evidence(answer, "precision")) if each]
    fits += filter(None, [evidence(answer, "last_line")])
    return min(answer.gap({"smooth_statistic": each["mean_statistic"]}) for each in fits)


def is_same_fit(answer, r):
    name = "fitted" if "fitted" in r else "deviance"  # a Cox fit has no fitted values
    return Answer(answer.case, name, answer.peers.get(name, []), r).agrees


def at_glms_dispersion(answer):
    return answer.gap({"logLik": np.add(answer.r.get("logLik", np.nan), answer.r["dispersion_gain"])})


def corrected_aic(answer, mgcv):
    """In units of AIC. The fit must be mgcv's, and our AIC between those on its two counts of degrees of freedom."""
    if "AIC_range" not in mgcv or answer.is_refused or not is_same_fit(answer, mgcv):
        return NO_EVIDENCE
    has_its_dispersion = Answer(answer.case, "logLik", answer.peers.get("logLik", []), mgcv).agrees
    ours = answer.ours + (0 if has_its_dispersion else 2 * mgcv["dispersion_gain"][0])
    low, high = sorted(mgcv["AIC_range"])
    return abs(ours - mgcv["AIC"][0]) if low - 0.05 <= ours <= high + 0.05 else NO_EVIDENCE


def tweedie(answer):
    return 0 if answer.case["family"] == "tweedie" and is_withheld(answer) else NO_EVIDENCE


def walds(answer):
    return min(answer.gap(each.get("wald", {})) for each in (answer.r, better(answer, "refit")))


def diverging(answer):
    found = answer.r.get("evidence", {})
    if "x" not in found:
        return np.zeros(0, bool), np.zeros(0, bool)
    if "diverging" not in found:
        design = (np.array(found[name], float) for name in ("x", "y", "strata"))
        found["diverging"] = separation.diverging(answer.case["kind"], *design)
    return found["diverging"]


def is_withheld(answer):
    return answer.is_refused or not np.isfinite(answer.limits()).any()


def but_for_diverging(answer):
    """The gap of the coefficients that are finite."""
    infinite, _ = diverging(answer)
    if not infinite.any():
        return NO_EVIDENCE
    if is_withheld(answer):
        return 0 if answer.quantity in ERRORS.split() else NO_EVIDENCE
    gaps, known = answer.gaps(), ~np.isnan(np.array(answer.r["coef"], float))
    for own in (infinite, infinite[known]):  # some answers leave out aliased columns
        if len(gaps) == len(own) * (2 if answer.quantity == "confint" else 1):
            return gaps[~np.resize(own, len(gaps))].max(initial=0)
    return NO_EVIDENCE


def withheld_if_separated(answer):
    return 0 if diverging(answer)[0].any() and is_withheld(answer) else NO_EVIDENCE


def but_for_separated(answer):
    """The gap of the rows, or of the terms, that no infinite coefficient touches."""
    (infinite, rows), gaps = diverging(answer), answer.gaps()
    if not infinite.any() or is_withheld(answer) or len(gaps) != len(answer.r[answer.quantity]):
        return NO_EVIDENCE
    if answer.quantity == "terms":
        term = np.array(evidence(answer, "term"))
        return gaps[~np.isin(np.arange(len(gaps)) // 10 + 1, term[infinite])].max(initial=0)
    return gaps[~np.resize(rows, len(gaps))].max(initial=0)


def short_of_the_limit(answer):
    """In the quantity's own units, since the limit may be 0."""
    if not diverging(answer)[0].any() or not np.isfinite(answer.gap()):
        return NO_EVIDENCE
    return np.abs(answer.limits() - answer.r[answer.quantity]).max()


def r_fails_if_separated(answer):
    return 0 if "failure" in answer.r and diverging(answer)[0].any() else NO_EVIDENCE


def poisson_limit(answer):
    if not evidence(answer, "overdispersion") or evidence(answer, "overdispersion")[0] > 0:
        return NO_EVIDENCE
    return answer.gap(evidence(answer, "poisson"))


def underflow(answer):
    """Where R's curve is 0, with no limits, ours must be that of its coefficients, and lie within its own limits."""
    if answer.r["survival"][0] != 0 or is_withheld(answer) or not evidence(answer, "survival"):
        return NO_EVIDENCE
    survival, lower, upper = answer.limits()[0]
    return abs(survival - evidence(answer, "survival")[0]) if lower <= survival <= upper else NO_EVIDENCE


def rests_on_one(answer):
    """A robust error may be withheld if R's design loses rank without some one row, or some one cluster."""
    if not answer.is_refused or not evidence(answer, "x"):
        return NO_EVIDENCE
    x = np.array(evidence(answer, "x"), float)
    x /= np.maximum(np.abs(x).max(axis=0), 1e-300)
    units = np.array(evidence(answer, "G")) if answer.quantity == "clustered" else np.arange(len(x))
    rank = np.linalg.matrix_rank(x)
    return 0 if any(np.linalg.matrix_rank(x[units != unit]) < rank for unit in set(units)) else NO_EVIDENCE


def all_but_singular(answer):
    exact = answer.r.get("exact") or {}
    gaps, is_huge = answer.gaps(exact), np.array(exact.get("error", []), float) > 1e4
    return gaps.max() if len(gaps) == len(is_huge) and (gaps[~is_huge] <= answer.tolerance).all() else NO_EVIDENCE


def tied_risks(answer):
    x = np.array(evidence(answer, "x") or [[]], float)
    return answer.gap() if len(np.unique(x, axis=0)) < len(x) else NO_EVIDENCE


def aliased_in_a_fold(answer):
    is_aliased = answer.case["alpha"] == 1 and any(evidence(answer, "lost_rank"))
    return answer.gap() if is_aliased else NO_EVIDENCE


def both_refuse(answer):
    return 0 if answer.is_refused and "failure" in answer.r else NO_EVIDENCE


SEPARABLE = "binomial poisson quasipoisson negbin polr coxph"
UNPENALISED = f"lm Gamma {SEPARABLE}"
EXCUSED = [
    Rule(
        "A smooth's statistic is the mean of the two whose p-values mgcv averages; mgcv prints one",
        "gam",
        "smooth_statistic",
        3e-3,
        mean_statistic,
    ),
    Rule(
        "From another start, mgcv finds our minimum of REML, and scores it lower",
        "gam",
        f"{OF_SMOOTHS} {OF_THE_FIT}",
        3e-3,
        against_better("restart"),
    ),
    Rule(
        "Beside s(x), the last curve of s(x, by = f) gives up its line; mgcv agrees when it must pick that one",
        "gam",
        "smooth_edf smooth_statistic smooth_p",
        0.01,
        against("last_line"),
    ),
    Rule(
        "lmer stops at a boundary: from another start it finds our fit, and scores it lower",
        "lmer",
        f"{OF_SMOOTHS} {OF_THE_FIT} df correlation intraclass nakagawa ranef type3",
        5e-3,
        against_better("restart"),
    ),
    Rule(
        "glmer's Hessian is rough, and our errors are glmmTMB's", "glmer", "error statistic p", 3e-3, against("glmmTMB")
    ),
    Rule(
        "A weight divides a Tweedie row's dispersion, and mgcv agrees when its likelihood does the same",
        "gam",
        f"{OF_SMOOTHS} fitted deviance explained",
        3e-3,
        against("precision"),
    ),
    Rule(
        "AIC's correction for smoothing depends on the basis, and stays within mgcv's limits",
        "gam",
        "AIC",
        1,
        lambda answer: corrected_aic(answer, answer.r),
    ),
    Rule(
        "The likelihood takes its dispersion from the deviance, as glm's does; mgcv's takes REML's",
        "gam",
        "logLik",
        3e-3,
        at_glms_dispersion,
    ),
    Rule("Firth's errors are those of the ordinary information at logistf's estimates", "firth", "error", 2e-4, walds),
    Rule(
        "R stops early: carried on to its optimum, it agrees, and its criterion is no worse",
        f"{UNPENALISED} firth",
        f"{COEFFICIENTS} {ERRORS} {OF_THE_FIT}",
        2e-4,
        against_better("refit"),
    ),
    Rule(
        "A linear programme proves that some coefficients are infinite; the others agree, or have no errors",
        SEPARABLE,
        f"{COEFFICIENTS} {ERRORS}",
        1e-2,
        but_for_diverging,
    ),
    Rule(
        "A linear programme proves separation, and the two fits stop at different distances from its limit",
        SEPARABLE,
        "deviance pearson deviance_residuals",
        1e-2,
        short_of_the_limit,
    ),
    Rule(
        "A linear programme proves separation, and we withhold what needs finite estimates",
        SEPARABLE,
        "lower influence anova drop1 zph survival",
        0,
        withheld_if_separated,
    ),
    Rule(
        "A linear programme proves separation, and the rows and terms that it leaves alone agree",
        SEPARABLE,
        "lower terms influence",
        3e-3,
        but_for_separated,
    ),
    Rule("A linear programme proves separation, and R finds no fit", SEPARABLE, "fit", 0, r_fails_if_separated),
    Rule(
        "The likelihood still rises at an infinite theta, and we agree with R's Poisson fit",
        "negbin",
        f"theta null_deviance {OF_ROWS} anova {COEFFICIENTS} {ERRORS} {OF_THE_FIT}",
        2e-4,
        poisson_limit,
    ),
    Rule(
        "A coefficient rests on one row or cluster, and we withhold its robust error",
        UNPENALISED,
        "robust clustered",
        0,
        rests_on_one,
    ),
    Rule(
        "The design has equal rows, whose tied risks R's rounding splits",
        "coxph",
        "C C_error concordance",
        1e-3,
        tied_risks,
    ),
    Rule(
        "A fold's columns are aliased, so its lasso has many solutions",
        "glmnet",
        "cvm cvsd cv_error cv_se",
        0.05,
        aliased_in_a_fold,
    ),
    Rule(
        "polr's finite differences fail, and our errors are those of the exact information at its estimates",
        "polr",
        "error errors statistic p",
        1e-2,
        lambda answer: answer.gap(answer.r.get("exact") or {}),
    ),
    Rule(
        "polr's exact information is singular but for rounding, and only errors above 10,000 differ",
        "polr",
        "error errors statistic p",
        0.25,
        all_but_singular,
    ),
    Rule(
        "glm stops early: carried on, its averages agree as far as finite differences allow",
        "margins",
        "estimate error interval p",
        2e-3,
        against_better("refit"),
    ),
    Rule("survfit underflows to 0, and our curve is that of R's coefficients", "coxph", "survival", 2e-5, underflow),
    Rule("R fails too", f"{UNPENALISED} glmnet subsets components firth margins", "fit", 0, both_refuse),
]
# Until each is mended, it is bounded by the method that we do follow.
OPEN = [
    Rule("A Tweedie fit has no likelihood, where mgcv's has", "gam", "logLik AIC", 0, tweedie),
]


def rule_for(answer):
    return next((rule for rule in EXCUSED + OPEN if rule.covers(answer)), None)
