"""infer() after a penalty. benchmarks.calibration measures its coverage."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

from penreg import fit_matrix, load_data, penglm, penlm
from tests.support import close, refuses, sentences, simulate, untidy_births

BIRTHS = untidy_births()
FAMILIES = ["gaussian", "binomial", "poisson", "cox"]


def numbers(found):
    return found.tidy()[["estimate", "std_error"]]


def test_savings():
    fit = penlm("nettfa ~ e401k + (ns(inc, 4) + ns(age, 3) + fsize + marr + male)^2", load_data("savings"))
    close(numbers(fit.infer("e401k")), [[9.1, 1.35]], 0.03)


@pytest.mark.parametrize("cluster", [None, "g"])
def test_least_squares_is_the_refit_on_its_controls(cluster):
    fit = penlm("bwt ~ race + ns(age, 3) + lwt + smoke + ht + ui + ptl", BIRTHS, weights="w", offset="ftv")
    for term in ("race", "ns(age, 3)"):
        found, x = fit.infer(term, cluster=cluster), fit.model_matrix()
        names, rows = list(found.tidy()["term"]), BIRTHS.loc[x.index]
        refit = fit_matrix(
            x[names + found.controls(term)], rows["bwt"], penalty="none", weights=rows["w"], offset=rows["ftv"]
        )
        pd.testing.assert_frame_equal(
            found.tidy(), refit.infer(names, vcov="CR2" if cluster else "HC3", cluster=cluster and rows["g"]).tidy()
        )


@pytest.mark.parametrize("family", FAMILIES)
def test_with_every_control_unpenalised_it_is_the_unpenalised_fit(family):
    x, y = simulate(200, 5, family)
    extras = {"weights": np.arange(200) % 3, "offset": np.sin(np.arange(200))}
    found = fit_matrix(x, y, family, penalty_factor=[1, 0, 0, 0, 0], **extras).infer("V1", vcov="HC1")
    close(numbers(found), numbers(fit_matrix(x, y, family, "none", **extras).infer("V1", vcov="HC1")), 1e-3)


@pytest.mark.parametrize("family", FAMILIES)
def test_nothing_depends_on_lambda_origin_units_storage_or_the_other_terms(family):
    x, y = simulate(150, 200, family, seed=1, rho=0.2)
    x[:, 4:] *= np.random.default_rng(0).random((150, 196)) < 0.3
    expected = numbers(fit_matrix(x, y, family, lambda_=0.1).infer("V1"))
    moved = np.column_stack([x[:, 0] + 1000, 50 * x[:, 1:] + 7])
    close(numbers(fit_matrix(moved, y, family, "ridge", lambda_=1).infer("V1")), expected, 1e-4)
    close(
        numbers(fit_matrix(sp.csc_array(x), y, family, lambda_=0.2).infer(["V7", "V1"], n_jobs=2))[1:], expected, 1e-4
    )


def test_a_confounder_that_the_lasso_drops_is_adjusted_for():
    random = np.random.default_rng(0)
    x = random.standard_normal((400, 50))
    x[:, 0] = x[:, 1] + 0.3 * x[:, 0]
    fit = fit_matrix(x, x[:, 0] + 0.2 * x[:, 1] + random.standard_normal(400), lambda_=0.5)
    assert "V2" not in fit.selected() and "V2" in fit.infer("V1").controls("V1")


def test_cox_with_strata_and_clusters_is_near_coxph(pbc):
    fit = penglm("Surv(time, status == 2) ~ log(bili) + age + albumin + protime + edema + strata(stage)", pbc, "cox")
    full = numbers(fit.update(penalty="none").infer("log(bili)", vcov="HC0"))
    close(numbers(fit.infer("log(bili)")), full, 0.12)
    close(numbers(fit.infer("log(bili)", cluster="id")), numbers(fit.infer("log(bili)")), 0.05)


def test_interactions_are_tested_with_their_main_effects():
    found = penlm("bwt ~ race * smoke + lwt + age", BIRTHS).infer(["smoke", "race:smoke"])
    assert found.anova()["df"].tolist() == [3, 2]
    assert {"raceother", "racewhite", "smokeTRUE"} <= set(found.controls("race:smoke"))
    assert "adjusted p-values" in sentences(found)


def test_bad_targets():
    with refuses("determine lwt exactly"):
        penlm("bwt ~ lwt + twice + age", BIRTHS).infer("lwt")
    with refuses("rests on one cluster"):
        penlm("bwt ~ I(g == 1) + age + cluster(g)", BIRTHS).infer("I(g == 1)")
    with refuses("Separation"):
        penglm("low ~ I(bwt < 2000) + age", BIRTHS, "binomial").infer("I(bwt < 2000)")
    x, y = simulate(30, 60)
    with refuses("can bear"):
        fit_matrix(x, y, penalty_factor=np.arange(60) > 25).infer("V40")
    with refuses("not offered after double selection"):
        fit_matrix(x, y).infer("V1").vcov()
    wide = np.column_stack([x[:, 1] - x[:, 2], x[:, 1:]])
    with refuses("determine V1 exactly"):
        fit_matrix(np.vstack([wide, wide[:20] ** 1]), np.append(y, y[:20])).infer("V1")


@pytest.mark.parametrize(("left", "family"), [("bwt", "gaussian"), ("low", "binomial")])
def test_beside_a_smooth_it_is_selection_beside_an_unpenalised_basis(left, family):
    right = "race + lwt + smoke + ht + ui + ptl"
    found = penglm(f"{left} ~ {right} + s(age, k = 4)", BIRTHS, family, nlambda=2).infer("smoke")
    expected = penglm(f"{left} ~ {right} + s(age, k = 4, fx = TRUE)", BIRTHS, family, nlambda=2).infer("smoke")
    pd.testing.assert_frame_equal(found.tidy(), expected.tidy(), rtol=1e-4)
    assert "unpenalised" in str(found) and not any(name.startswith("s(") for name in found.controls("smoke"))


@pytest.mark.parametrize(
    ("family", "term"), [("gaussian", "(1 | g)"), ("gaussian", "(x0 | g)"), ("poisson", "(1 | g)")]
)
def test_beside_random_effects_it_is_the_mixed_model_on_its_controls(family, term):
    """x1 is kept because it predicts the target. Between groups, few others are."""
    random, g = np.random.default_rng(0), np.arange(300) // 10
    x = np.hstack([random.normal(size=(300, 6)), random.normal(size=(30, 10))[g]])
    table = pd.DataFrame(x).add_prefix("x").assign(g=g, d=x[:, 1] + random.normal(size=300))
    eta = (table["d"] + 2 * x[:, 0] + x[:, 6] + 2 * random.normal(size=30)[g] * (1 + x[:, 0] / 2)) / 4
    table["y"] = random.normal(eta) if family == "gaussian" else random.poisson(np.exp(eta))
    fit = penglm(f"y ~ . + {term}", table, family, nlambda=2)
    for target in ("d", "x6"):
        controls = (found := fit.infer(target)).controls(target)
        refit = penglm(f"y ~ {' + '.join([*controls, target])} + {term}", table, family, "none")
        pd.testing.assert_frame_equal(found.tidy(), refit.infer(target).tidy(), rtol=5e-3)
    assert "x1" in fit.infer("d").controls("d") and len(controls) < 10
