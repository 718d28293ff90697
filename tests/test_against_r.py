"""The check against R catches planted errors. R's answers are stood in for by closed forms, so this needs no R."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import penreg
from benchmarks.against_r import known, printed, separation
from benchmarks.against_r.differences import Answer, paired
from penreg.display.document import Table
from penreg.results.summary import Summary

CASE = {"id": "binomial-0", "kind": "binomial", "family": "binomial", "alpha": 1}
# The last level has no events, so its coefficient is infinite and the other two are not.
LEVEL = np.repeat([0, 1, 2], 4)
X = np.column_stack([np.ones(12), LEVEL == 1, LEVEL == 2])
SEPARATED = np.array([1, 0, 0, 0, 1, 1, 1, 0, 0, 0, 0, 0])
MIXED = np.r_[SEPARATED[:-1], 1]


def logit(y):
    """glm's answers, which stop at about -20 on the way to infinity."""
    means = np.clip(y.reshape(3, 4).mean(axis=1), 1e-9, None)
    link = np.log(means / (1 - means))
    evidence = {"x": X.tolist(), "y": y.tolist(), "strata": [0] * 12, "G": list(range(12))}
    coef = [link[0], *(link[1:] - link[0])]
    return {"coef": coef, "errors": [1.15, 1.63, 5e3], "fitted": means[LEVEL], "criterion": [9], "evidence": evidence}


def passes(answer):
    return answer.agrees or known.rule_for(answer) is not None


def test_separation_excuses_only_the_infinite_coefficient():
    r = logit(SEPARATED)
    assert passes(Answer(CASE, "coef", np.multiply(r["coef"], [1, 1, 1.9]), r))
    assert not passes(Answer(CASE, "coef", np.multiply(r["coef"], [1, 1.9, 1]), r))
    assert not passes(Answer(CASE, "coef", np.full(3, np.nan), r))
    assert not passes(Answer(CASE, "fitted", r["fitted"] * 1.9, r))
    assert not passes(Answer(CASE, "fitted", np.full(12, np.nan), r))


def test_our_word_for_separation_is_no_evidence():
    refusal = penreg.PenregError("Separation: the data are separated.")
    assert passes(Answer(CASE, "errors", refusal, logit(SEPARATED)))
    assert not passes(Answer(CASE, "errors", refusal, logit(MIXED)))
    assert not passes(Answer(CASE, "errors", np.linalg.LinAlgError(), logit(SEPARATED)))


@pytest.mark.parametrize(("criterion", "is_excused"), [(8, True), (10, False)])
def test_a_refit_counts_only_if_r_scores_it_no_worse(criterion, is_excused):
    r = logit(MIXED)
    ours = np.multiply(r["coef"], 1.01)
    r["evidence"]["refit"] = {"coef": ours, "criterion": [criterion]}
    assert passes(Answer(CASE, "coef", ours, r)) == is_excused
    assert not passes(Answer(CASE, "coef", ours * 1.9, r))


@pytest.mark.parametrize("factor", [1.9, 0.1, np.nan])
@pytest.mark.parametrize("kind", sorted({kind for rule in known.EXCUSED + known.OPEN for kind in rule.kinds.split()}))
def test_no_rule_passes_a_planted_error(kind, factor):
    """Every kind of evidence is at hand, and all of it bears R out."""
    quantities = {name for rule in known.EXCUSED + known.OPEN for name in rule.quantities.split()} - {"fit"}
    right = {name: [50.0] for name in [*quantities, "link", "mean_statistic", "rows", "criterion"]}
    right |= {"AIC_range": [0, 1000], "dispersion_gain": [0]}
    evidence = dict.fromkeys(["refit", "restart", "precision", "mgcv", "poisson"], right) | {
        "overdispersion": [-1],
        "lost_rank": [1],
    }
    r = right | {"wald": right, "evidence": evidence}
    case = CASE | {"kind": kind}
    assert not [name for name in [*quantities, "link"] if passes(Answer(case, name, np.array([50 * factor]), r))]


@pytest.mark.parametrize(
    ("kind", "x", "y", "infinite"),
    [
        ("binomial", X, SEPARATED, [2]),
        ("binomial", X, MIXED, []),
        ("poisson", X, 3 * SEPARATED, [2]),
        ("poisson", X, 3 * MIXED, []),
        ("polr", X, np.array([1, 2, 3, 2, 3, 1, 2, 3, 1, 1, 1, 1]), [3]),
        ("polr", X, np.array([1, 2, 3, 2, 3, 1, 2, 3, 1, 1, 1, 2]), []),
        ("coxph", X[:, 1:], np.column_stack([np.tile([1, 2, 3, 4], 3), SEPARATED]), [1]),
        ("coxph", X[:, 1:], np.column_stack([np.tile([1, 2, 3, 4], 3), MIXED]), []),
    ],
)
def test_the_linear_programme_finds_the_infinite_coefficients(kind, x, y, infinite):
    assert np.flatnonzero(separation.diverging(kind, x, y, np.zeros(12))[0]).tolist() == infinite


@pytest.fixture(scope="module")
def line():
    """The summary of a straight line, and summary.lm's figures."""
    x, y = np.random.default_rng(0).normal(size=(2, 30))
    fit = stats.linregress(x, y)
    residuals, r2 = y - fit.intercept - fit.slope * x, fit.rvalue**2
    estimate, error = np.array([[fit.intercept, fit.slope], [fit.intercept_stderr, fit.stderr]])
    t = estimate / error
    r = {"estimate": estimate, "error": error, "statistic": t, "p": 2 * stats.t.sf(abs(t), 28), "rows": 30}
    r |= {"quartiles": np.quantile(residuals, [0, 0.25, 0.5, 0.75, 1]), "sigma": residuals.std(ddof=2), "columns": 1}
    r |= {"explained": r2, "adjusted": 1 - (1 - r2) * 29 / 28, "F": t[1] ** 2, "F_p": fit.pvalue}
    r |= {"model_df": 1, "residual_df": 28}
    summary = penreg.penlm("y ~ x", pd.DataFrame({"x": x, "y": y}), "none").summary()
    return summary, {name: np.atleast_1d(values).tolist() for name, values in r.items()}


def failures(summary, r):
    return {each.quantity for each in paired({"kind": "lm"}, printed.figures(summary), {}, r) if not passes(each)}


def test_every_printed_figure_is_compared(line):
    summary, r = line
    assert not failures(summary, r)
    for name, values in r.items():
        assert name in failures(summary, r | {name: [1.01 * each for each in values]})
        assert name in failures(summary, {other: r[other] for other in r if other != name})


@pytest.mark.parametrize("block", ["Its skewness is 0.25.", Table(["", "Skewness"], [["y", "0.25"]])])
def test_a_new_figure_fails_until_it_is_compared(line, block):
    summary, r = line
    title, blocks = summary._document()
    (failure,) = failures(Summary(title, [*blocks, block], summary.coefficients), r)
    assert failure.startswith("unread")


def test_a_missing_table_fails(line):
    summary, r = line
    title, blocks = summary._document()
    sentences = [block for block in blocks if isinstance(block, str)]
    assert failures(Summary(title, sentences, summary.coefficients), r) == {"estimate", "error", "p"}
