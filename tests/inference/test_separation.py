"""Separation: when it is said, and which estimates it leaves without an interval."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import null_space
from scipy.optimize import linprog

import penreg
from penreg import fit_matrix, penglm
from penreg.problem.groups import Groups
from penreg.solvers import separation
from tests.support import REFERENCE, close, refuses, sentences, warns

R = json.loads((REFERENCE / "separation.json").read_text())
DATA = pd.DataFrame(R["data"])
RESPONSES = {"binomial": "event", "poisson": "count", "negbin": "count", "cox": "Surv(time, event)"}
Z = 1.959963984540054


def separated(formula, data, family, **arguments):
    with warns("Separation"):
        return penglm(formula, data, family, "none", **arguments)


def row(found, term):
    return found.tidy().query("term == @term")[["estimate", "std_error"]].iloc[0]


def test_large_counts_with_a_random_effect_are_not_separated(by_reml):
    fit = penglm("deaths ~ x + (1 | g)", DATA, "poisson", "none")
    close(row(fit.infer(), "x"), R["deaths"]["slope"], 1e-4)
    close(fit.smooths()["sd"], R["deaths"]["sd"], 1e-3)


def test_the_empty_tails_of_a_histogram_are_not_separated(known_strengths):
    bins = pd.DataFrame(R["bins"])
    fit, _, upper = penglm("y ~ s(x)", bins, "poisson", "none").predict(bins, interval="confidence").iloc[30]
    close([fit, (upper - fit) / Z], R["peak"], 1e-2)


@pytest.mark.parametrize("family", R["slopes"])
def test_a_singleton_level_costs_only_its_own_interval(family, tmp_path):
    fit = separated(f"{RESPONSES.get(family, 'grade')} ~ x + f", DATA, family)
    fit.save(tmp_path / "fit.penreg")
    for each in (fit, penreg.load(tmp_path / "fit.penreg")):
        close(row(each.infer("x"), "x"), R["slopes"][family], 1e-4)
        table, summary = each.infer().tidy(), each.summary().coefficients
        rare = (table["term"] == "frare").to_numpy()
        assert (table["conf_low"].isna() == rare).all()
        assert (np.isnan(np.diag(each.vcov())) == rare).all()
        assert (summary[["Std. Error"]].isna().any(axis=1) == (summary.index == "frare")).all()
        assert each.infer().anova()["p_value"].isna().tolist() == [False, True]
        assert "Separation leaves no finite estimate" in " ".join(str(each.infer()).split())
        assert f"({R['slopes'][family][1]:.4g})" in str(penreg.modelsummary(each))
    assert (fit.confint().isna().any(axis=1) == rare).all()


def test_profiles_robust_errors_and_predictions_beside_a_singleton(tmp_path):
    fit = separated("event ~ x + f", DATA, "binomial")
    close(fit.confint().loc["x"], R["profile"], 1e-4)
    close(row(fit.infer("x", vcov="HC3"), "x"), R["robust"], 1e-6)
    fit.save(tmp_path / "fit.penreg")
    for each in (fit, penreg.load(tmp_path / "fit.penreg")):
        with warns("limits are NaN: the data are separated"):
            limits = each.predict(DATA[:2], interval="confidence")
        assert limits.iloc[0].isna().tolist() == [False, True, True]
        close(limits.iloc[1], R["second_row"][0] + Z * R["second_row"][1] * np.array([0, -1, 1]), 1e-6)


def test_a_singleton_baseline_takes_the_intercept_and_every_level():
    fit = separated("event ~ x + f", DATA.replace({"f": {"rare": "Baseline", "a": "c", "b": "d"}}), "binomial")
    assert fit.confint().isna().any(axis=1).tolist() == [True, False, True, True]
    close(fit.confint().loc["x"], R["profile"], 1e-4)


@pytest.mark.filterwarnings("ignore:.*variances did not converge")
def test_a_smooth_that_fits_every_row_is_separation():
    band = DATA.assign(y=DATA["x"].abs() < 0.5)
    with refuses("separated"):
        separated("y ~ s(x)", band, "binomial").infer()
    assert penglm("y ~ ns(x, 4)", band, "binomial", "firth").infer().tidy()["std_error"].notna().all()
    # With both outcomes inside the band, the ridge holds the curve.
    mixed = penglm("y ~ s(x)", band.assign(y=band["y"] & (DATA["event"] == 1)), "binomial", "none")
    assert mixed.smooths()["p_value"].notna().all()


@pytest.mark.parametrize("rows", [400, 320, 240])
def test_a_cell_of_zeros_beside_a_random_effect_has_a_summary(rows):
    summary = separated("visits ~ a * post + (1 | g)", DATA[:rows], "poisson").summary()
    assert "Separation" in str(summary)
    assert summary.coefficients["Std. Error"].isna().tolist() == [False, False, False, True]
    if rows == len(DATA):
        close(summary.coefficients.loc["post"][:2], R["visits"]["slope"], 1e-4)


@pytest.mark.parametrize(
    ("family", "response"), [("poisson", "visits"), ("binomial", "I(visits > 2)"), ("cox", "Surv(time, visits > 2)")]
)
def test_separated_rows_leave_the_variance_of_a_random_effect_alone(family, response):
    whole = separated(f"{response} ~ a * post + (1 | g)", DATA, family)
    rest = penglm(f"{response} ~ a + post + (1 | g)", DATA[DATA["a"] * DATA["post"] == 0], family, "none")
    close(whole.smooths()["sd"], rest.smooths()["sd"], 1e-3)


@pytest.mark.parametrize(("family", "response"), [("binomial", "cbind(yes, no)"), ("poisson", "yes")])
def test_a_table_of_two_rows_has_errors_where_the_dispersion_is_known(family, response):
    table = pd.DataFrame({"t": [0, 1], "yes": [12, 30], "no": [28, 15]})
    fit = penglm(f"{response} ~ t", table, family, "none")
    close([*row(fit.infer(), "t"), *fit.confint().loc["t"]], R["two"][family], 1e-3)
    close(fit.summary().coefficients.loc["t"][:2], R["two"][family][:2], 1e-6)
    # Firth's fit of a saturated table adds a half to each count.
    firth, counts = penglm(f"{response} ~ t", table, family, "firth"), table[["yes", "no"]].to_numpy() + 0.5
    means, variance = counts[:, 0], (1 / counts[:, 0]).sum()
    if family == "binomial":
        trials = counts.sum(axis=1)
        means, variance = means / counts[:, 1], (trials**2 / counts.prod(axis=1) / (trials - 1)).sum()
    close(row(firth.infer(), "t"), [np.log(means[1] / means[0]), np.sqrt(variance)], 1e-6)
    assert firth.confint().notna().all(axis=None)
    for request in (lambda: fit.infer(vcov="HC1"), lambda: fit.update(family=f"quasi{family}").infer()):
        with refuses("as many coefficients as rows"):
            request()


@pytest.mark.filterwarnings("ignore:The groups of")
@pytest.mark.parametrize("absorbed", ["g", "g + post"])
def test_a_separated_absorbed_logit_stops_soon(absorbed, monkeypatch):
    systems, system = [], Groups.system
    monkeypatch.setattr(Groups, "system", lambda *given, **named: systems.append(1) or system(*given, **named))
    data = DATA[:300].assign(z=np.random.default_rng(0).standard_normal(300))
    fit = separated(f"I(z > 0) ~ z + x | {absorbed}", data, "binomial")
    assert len(systems) < 600  # each is one Newton step in the effects
    assert fit.dev_ratio[0] > 1 - 1e-5


def test_a_slope_keeps_its_interval_beside_absorbed_effects_and_a_separating_column():
    data = DATA.assign(none=(DATA["count"] == 0) & (DATA["x"] > 0.5))
    found = separated("count ~ x + none | g", data, "poisson").infer(vcov="classical")
    rest = penglm("count ~ x | g", data[~data["none"]], "poisson", "none").infer(vcov="classical")
    close(row(found, "x"), row(rest, "x"), 1e-6)
    assert found.tidy()["std_error"].isna().tolist() == [False, True]


def test_only_free_columns_separate():
    x, y = np.column_stack([DATA["x"], DATA["f"] == "rare"]), DATA["event"]
    assert fit_matrix(x, y, "binomial", penalty_factor=[0, 1], lambda_=1e-9).kkt.max() <= 1e-6
    assert fit_matrix(x, y, "binomial", "none", lower_limits=[-np.inf, -20]).coef().iloc[2] == -20
    for arguments in ({"penalty_factor": [1, 0]}, {"lambda_": [0.1, 0]}, {"penalty": "none", "upper_limits": [9, 0]}):
        with warns("Separation"):
            fit_matrix(x, y, "binomial", **arguments)


def test_a_design_too_large_for_the_exact_search_still_names_what_diverges(monkeypatch):
    monkeypatch.setattr(separation, "MOST_VALUES", 0)
    found = separated("event ~ x + f", DATA, "binomial").infer()
    assert found.tidy()["std_error"].isna().tolist() == [False, False, False, True]


def every_gap(family, x, y, random):
    """A response, and a row for each of its likelihood's inequalities, with none left out as implied."""
    n, each, full = len(y), np.eye(3), np.column_stack([np.ones(len(y)), x])
    if family == "binomial":
        return y > 0, np.where(y > 0, 1, -1)[:, None] * full
    if family in ("poisson", "negbin", "tweedie"):
        return y, np.vstack([-full, full[y > 0]])
    if family == "multinomial":
        return y, np.array([np.kron((each[y[i]] - other)[1:], full[i]) for i in range(n) for other in each])
    if family == "ordinal":
        below = np.hstack([each[y, :2], -x])[y < 2]
        return y, np.vstack([below, np.hstack([-each[y - 1, :2], x])[y > 0]])
    stop = 10.0 - 3 * y + random.integers(3, size=n)
    start, event = random.integers(4, size=n) * (stop // 4), (y > 0) & (random.random(n) < 0.7)
    pairs = [x[i] - x[j] for i in np.flatnonzero(event) for j in range(n) if start[j] < stop[i] <= stop[j]]
    return np.column_stack([start, stop, event]), np.array(pairs)


@pytest.mark.filterwarnings("ignore::penreg.PenregWarning")
@pytest.mark.parametrize("family", ["binomial", "poisson", "negbin", "tweedie", "multinomial", "ordinal", "cox"])
def test_what_diverges_is_what_a_linear_programme_finds(family):
    outcomes = set()
    for seed in range(12):
        random = np.random.default_rng(seed)
        rare = np.arange(40) < random.integers(2, 7)
        x = np.column_stack([random.standard_normal(40), rare, random.random(40) < 0.3])
        y, gaps = every_gap(family, x, np.digitize(x @ [1, -1, 1] + 2 * random.logistic(size=40), [0, 2]), random)
        count, width = gaps.shape
        bounds = [(None, None)] * width + [(0, 1)] * count
        costs = np.append(np.zeros(width), -np.ones(count))
        grows = linprog(costs, np.hstack([-gaps, np.eye(count)]), np.zeros(count), bounds=bounds).x[width:] > 0.5
        expected = np.linalg.norm(null_space(gaps[~grows]), axis=1) > 1e-7
        fit = fit_matrix(x, y, family, "none")
        assert ("Separation" in str(fit)) == grows.any()
        assert fit.infer().tidy()["std_error"].isna().tolist() == expected.tolist()
        outcomes.add(grows.any())
    assert len(outcomes) == 2


def test_averages_and_effects_lack_limits_only_on_separated_rows():
    fit, rest = separated("event ~ x + f", DATA, "binomial"), penglm("event ~ x + f", DATA[1:], "binomial", "none")
    assert fit.avg_comparisons("f").tidy()["std_error"].isna().tolist() == [False, True]
    assert fit.avg_predictions(by="f").tidy()["std_error"].isna().tolist() == [False, False, True]
    close(fit.avg_slopes("x").tidy()["statistic"], rest.avg_slopes("x").tidy()["statistic"], 1e-5)
    assert fit.effect("x").notna().all(axis=None) and fit.effect("x").shape == rest.effect("x").shape
    with warns("limits are NaN"):
        assert fit.effect("f").isna().any(axis=1).tolist() == [False, False, True]
    assert len(separated("I(x > 0) ~ x", DATA, "binomial").effect("x"))


@pytest.mark.filterwarnings("ignore:Separation")
def test_a_separated_mixed_model_has_a_likelihood_and_says_so_in_a_table():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"f": np.arange(120) % 3 == 0, "g": np.arange(120) // 10, "x": random.standard_normal(120)})
    table["y"] = random.poisson(np.exp(1 + random.normal(0, 0.5, 12)[table["g"]])) * ~table["f"]
    fit = penglm("y ~ x + f + (1 | g)", table, "poisson", "none")
    close(fit.logLik(), penglm("y ~ x + (1 | g)", table[~table["f"]], "poisson", "none").logLik(), 1e-3)
    assert "Separation yes" in sentences(penreg.modelsummary([fit]))


def test_an_ordinal_fit_with_a_few_extreme_rows_converges(birthwt):
    """The log-likelihood is polr's."""
    close(penglm("ordered(ftv) ~ ht * bs(lwt, df = 4)", birthwt, "ordinal", "none").logLik(), -215.18, 1e-4)
