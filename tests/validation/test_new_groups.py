"""Folds and resamples keep a random effect's groups together, and no score uses a held-out response."""

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GroupKFold, TimeSeriesSplit

from penreg import compare, penglm, penlm
from tests.support import close, refuses, reloaded, sentences


def patients(groups=30, size=10, columns=3, slopes=(), sd=2.0, seed=0):
    """`w` varies only between groups, which nest in `site` and cross `visit`."""
    random, n = np.random.default_rng(seed), groups * size
    x, g = random.standard_normal((n, columns)), np.arange(n) // size
    y = x[:, : len(slopes)] @ np.array(slopes) + sd * random.standard_normal(groups)[g] + random.standard_normal(n)
    table = pd.DataFrame(x).add_prefix("x").assign(y=y, event=y > 0, g=g, w=random.standard_normal(groups)[g])
    return table.assign(site=g % 6, arm=g % 3, visit=np.arange(n) % size)


def is_kept_together(labels, folds):
    return (pd.Series(folds).groupby(labels.to_numpy()).nunique() == 1).all()


@pytest.mark.parametrize(
    ("terms", "whole", "said"),
    [
        ("(1 | g)", "g", "for new levels of g ("),
        ("(0 + x1 | g)", "g", "for new levels of g ("),
        ("(1 | g) + (1 | site)", "site", "for new levels of g and site ("),
        ("(1 | arm/g)", "g", "and known levels of arm ("),
        ("(1 | visit) + (1 | g)", "visit", "for new levels of visit, and known levels of g ("),
        ("(1 | g) + (1 | visit)", "g", "for new levels of g, and known levels of visit ("),
        ("(1 | g) + cluster(visit)", "visit", "for known levels of g ("),
    ],
)
def test_folds_keep_the_outermost_random_factor_together(terms, whole, said):
    table = patients()
    cv = penlm(f"y ~ x0 + {terms}", table, "none").cv()
    assert is_kept_together(table[whole], cv.foldid) and said in sentences(cv)
    assert len(set(cv.foldid)) == min(table[whole].nunique(), 10)


def test_the_caller_can_override_the_random_factor():
    table = patients(groups=8)
    fit, plain = penlm("y ~ x0 + (1 | g)", table, "none"), penlm("y ~ x0", table, "none")
    close(fit.cv(groups=False).foldid, plain.cv().foldid)
    close(fit.cv(9).foldid, plain.cv(9).foldid)
    close(fit.cv(groups="visit").foldid, plain.cv(groups="visit").foldid)
    close(fit.cv(8).foldid, plain.cv(8, groups="g").foldid)
    close(fit.update(". ~ . + cluster(g)").cv(groups=False).foldid, plain.cv().foldid)
    close(penlm("y ~ x0 + (1 | arm)", table, "none").cv().foldid, plain.cv().foldid)
    close(fit.cv(holdout=0.25).foldid, plain.cv(holdout=0.25, groups="g").foldid)
    known = fit.cv(groups=False).validate(nfolds=4)
    assert "for known levels of g" in sentences(known) and known.table.loc["r2", "validated"] > 0.4
    assert "for new levels of g" in sentences(compare([plain, fit], nfolds=4))


def test_refits_keep_the_factor_that_all_the_rows_chose():
    """A training set has only four of the five levels."""
    table = patients(groups=5, size=20, slopes=[1, 0.3])
    fit = penlm("y ~ x0 + x1 + x2 + (1 | g)", table, nlambda=15)
    by_hand = [
        fit.update(data=table[table["g"] != level]).cv(groups="g").predict(test) for level, test in table.groupby("g")
    ]
    close(fit.cv().validate().predictions, pd.concat(by_hand), 1e-5)


@pytest.mark.parametrize("terms", ["(1 | g)", "(1 | g) + cluster(g)"])
def test_lambda_1se_is_paired_and_keeps_the_true_slopes(terms, tmp_path):
    table = patients(columns=30, slopes=[0.4] * 5)
    cv = penlm(f"y ~ . - event - w - site - arm - visit + {terms}", table).cv()
    by_fold = (cv.predict_held_out(cv.lambdas).sub(table["y"], axis=0) ** 2).groupby(cv.foldid).mean().to_numpy()
    excess = by_fold - by_fold[:, [cv.cvm.argmin()]]
    within = excess.mean(axis=0) <= excess.std(axis=0, ddof=1) / np.sqrt(10)
    assert cv.lambda_1se == cv.lambdas[within.argmax()] == reloaded(cv, tmp_path).lambda_1se
    assert {f"x{j}" for j in range(5)} <= set(cv.selected()) and len(cv.selected()) < 12
    close(cv.cvsd, by_fold.std(axis=0, ddof=1) / np.sqrt(10))
    assert cv.cvm[0] < cv.cvm.min() + cv.cvsd[cv.cvm.argmin()]  # so glmnet's rule would keep nothing


def test_one_split_is_paired_too():
    cv = penlm("y ~ x0 + x1 + x2 + (1 | g)", patients(100, slopes=[0.6, 0.6], sd=3)).cv(holdout=0.4)
    assert cv.cvm[0] < cv.cvm.min() + 3 * cv.cvsd[cv.cvm.argmin()] and {"x0", "x1"} <= set(cv.selected())


def test_noise_beside_a_random_effect_validates_as_noise():
    fit = penglm("event ~ x0 + (1 | g)", patients(100, 6), "binomial", "none")
    assert abs(fit.validate(nfolds=5).table.loc["auc", "validated"] - 0.5) < 0.06
    assert fit.validate(nfolds=5, groups=False).table.loc["auc", "validated"] > 0.75


@pytest.mark.parametrize("terms", ["+ (1 | g)", "+ (1 | g) + cluster(g)", "+ cluster(g) | g"])
def test_the_optimism_bootstrap_scores_fresh_groups(terms):
    r2 = penlm(f"y ~ x0 {terms}", patients(100, 3), "none").validate(method="boot", n=12).table.loc["r2"]
    assert abs(r2["apparent"]) < 0.1 and abs(r2["validated"]) < 0.1


def test_the_optimism_of_columns_that_vary_between_groups_is_that_of_their_means():
    """A group that is drawn twice must count twice, as a row of means does."""
    table = patients(40, 5, columns=8, sd=5)
    names = [f"x{j}" for j in range(8)]
    table[names] = table.groupby("g")[names].transform("first")

    mixed = penlm(f"y ~ {' + '.join(names)} + (1 | g)", table, "none")
    of_means = penlm(f"y ~ {' + '.join(names)}", table.groupby("g").mean(), "none")
    found, expected = (fit.validate(method="boot", n=10).table.loc["mse"] for fit in (mixed, of_means))
    as_new_groups = ((table["y"] - mixed.predict(random=False)) ** 2).mean()
    close(found["validated"] - as_new_groups, expected["validated"] - expected["apparent"], 0.02)


def test_the_bootstrap_draws_groups_and_counts_each_copy():
    table = patients()
    draws = penlm("y ~ w + (1 | g)", table, "none").bootstrap(n=40).draws
    close(draws, penlm("y ~ w", table.groupby("g").mean(), "none").bootstrap(n=40).draws, 1e-5, 1e-7)


def test_stability_and_agghoo_split_groups():
    table = patients(columns=5, slopes=[0.5])
    fit = penlm("y ~ x0 + x1 + x2 + x3 + x4 + w + (1 | g)", table, nlambda=12)
    close(fit.stability(n=10, size=2).frequency, fit.stability(n=10, size=2, groups="g").frequency)
    average = fit.agghoo(3, by="lambda")
    assert "240 training rows" in sentences(average) and average.members["loss"].min() > 1.5
    slopes, by_group = average.coef()[1:], table.assign(predicted=average.predict()).groupby("g").mean()
    effects = by_group["predicted"] - average.coef().iloc[0] - by_group[slopes.index] @ slopes
    shrinkage = (by_group["y"] - by_group["predicted"]) / effects
    close(shrinkage, shrinkage.mean(), 1e-6)  # the same for every group, though a member held some out


@pytest.mark.filterwarnings("ignore:.*The groups of g average")
def test_no_absorbed_effect_is_taken_from_held_out_responses():
    table = patients(200, 3, sd=0)
    fit = penlm("y ~ x0 + cluster(g) | g", table, "none")
    assert abs(fit.validate().table.loc["r2", "validated"]) < 0.03
    close(fit.cv().cvm, table["y"].var(), 0.02)
    tables = [patients(200, 3, sd=0, seed=seed) for seed in range(8)]  # one table's AUC has a deviation of 0.05
    logits = [penglm("event ~ x0 + cluster(g) | g", each, "binomial", "none") for each in tables]
    areas = [[each.validate().table.loc["auc", "validated"], each.cv(type_measure="auc").cvm[0]] for each in logits]
    close(np.mean(areas, axis=0), 0.5, atol=0.05)


def test_validate_predicts_new_absorbed_groups_as_predict_does():
    table = patients(slopes=[1]).assign(fold=lambda rows: rows["g"] % 3)
    fit = penlm("y ~ x0 + x1 | g", table, "none")
    with pytest.warns(match="got the average"):
        by_hand = [
            fit.update(data=table.drop(test.index)).predict(test, unseen="average") for _, test in table.groupby("fold")
        ]
    close(fit.validate(foldid="fold").predictions, pd.concat(by_hand).sort_index())
    scores = compare([fit, penlm("y ~ x0 + x1", table, "none")], foldid="fold").table["score"]
    close(scores.iloc[0], ((pd.concat(by_hand) - table["y"]) ** 2).mean())


def test_cv_chooses_by_what_varies_within_absorbed_groups():
    """Between groups, x0 goes against its own slope, so predictions for new groups would be better without it."""
    table = patients(slopes=[0.5], sd=3)
    table["x0"] -= table.groupby("g")["y"].transform("mean")
    table = pd.concat([table, table[:1].assign(g=99)], ignore_index=True)
    cv = penlm("y ~ x0 + x1 + x2 + cluster(g) | g", table, nlambda=20).cv()
    assert "x0" in cv.selected() and "within groups of g" in sentences(cv)
    errors = cv.predict_held_out(cv.lambdas).sub(table["y"], axis=0)
    assert errors.iloc[-1].isna().all()
    within = ((errors - errors.groupby(table["g"]).transform("mean")) ** 2).mean().to_numpy()
    close(cv.cvm - cv.cvm[0], within - within[0], atol=1e-9)


def test_validate_and_compare_inherit_given_folds():
    table = patients(slopes=[0.5, 0.2]).assign(fold=lambda rows: rows["g"] % 4)
    fit = penlm("y ~ x0 + x1 + x2 + w", table, nlambda=15)
    by_hand = pd.concat(
        fit.update(data=table.drop(test.index)).cv(foldid="fold").predict(test, "lambda.min")
        for _, test in table.groupby("fold")
    )
    for cv in (fit.cv(foldid="fold"), fit.cv(foldid=table["fold"].to_numpy())):
        close(cv.validate(s="lambda.min").predictions, by_hand.sort_index(), 1e-6)
    close(compare([fit.at(0.1), cv], "lambda.min").table["score"].iloc[1], ((by_hand - table["y"]) ** 2).mean(), 1e-6)
    assert "on 2 given folds" in sentences(fit.update(penalty="none").cv(foldid=table["g"] % 2).validate())
    with refuses("at least three folds"):
        fit.cv(foldid=table["g"] % 2).validate()


@pytest.mark.parametrize("arguments", [{"splits": TimeSeriesSplit(3)}, {"splits": GroupKFold(3), "groups": "g"}])
def test_a_splitter_is_used_again_outside_and_inside(arguments):
    table = patients(slopes=[0.5, 0.2])
    fit = penlm("y ~ x0 + x1 + x2 + w", table, nlambda=15)
    pairs = list(arguments["splits"].split(table, groups=table["g"] if "groups" in arguments else None))
    by_hand = pd.concat(
        fit.update(data=table.iloc[train]).cv(**arguments).predict(table.iloc[test], "lambda.min")
        for train, test in pairs
    )
    close(fit.cv(**arguments).validate(s="lambda.min").predictions.dropna(), by_hand.sort_index(), 1e-6)
    with refuses("pairs of positions.*Give the outer folds"):
        fit.cv(splits=pairs).validate()


@pytest.mark.parametrize(
    "terms", ["(1 | g) + (1 | visit)", "(1 | visit) + (1 | g)", "(1 | arm) + (1 | g)", "(1 | arm)"]
)
def test_the_bootstrap_allows_for_a_factor_that_it_does_not_draw(terms):
    table, level = patients(sd=0.5), "arm" if "arm" in terms else "visit"
    random = np.random.default_rng(1)
    table["y"] += 3 * random.standard_normal(10)[table[level]]
    table["noise"] = random.standard_normal(10)[table[level]]
    fit = penlm(f"y ~ x0 + noise + {terms}", table, "none")
    errors = fit.infer().tidy()["std_error"]
    ratios = fit.bootstrap(n=100).draws.std().to_numpy() / errors
    assert ratios[[0, 2]].between(0.75, 1.3).all() and ratios[1] < 1.3  # x0 varies within groups, and is not widened
    assert fit.bootstrap(n=20, groups=False).draws["noise"].std() < errors[2] / 4
