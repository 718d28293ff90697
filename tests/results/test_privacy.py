"""A model file gives back no rows, and a loaded model says so where it would need them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import penreg
from penreg import load_data, penglm, penlm
from penreg.prediction.baseline import baseline, baseline_errors
from tests.support import close, members, refuses, reloaded, sentences, warns

RELEASED = Path(__file__).parents[1] / "released/v3"


@pytest.fixture
def people():
    random, person = np.random.default_rng(0), np.arange(180) // 3
    table = pd.DataFrame({"id": person, "age": random.integers(20, 70, 60)[person], "dose": random.random(180)})
    table = table.assign(email=[f"p{at}@{'example.org' if at % 3 else 'example.com'}" for at in range(180)])
    table = table.assign(ward=np.array(["east", "west", "secure"])[person % 3], noise=random.standard_normal(180))
    return table.assign(
        y=table["age"] / 20 + table["dose"] + random.standard_normal(60)[person] + table["noise"].shift(1, fill_value=0)
    )


def saved_text(model, folder):
    model.save(folder / "model")
    return members((folder / "model").read_bytes())[0]


def test_a_loaded_mixed_model_has_limits_only_where_no_group_is_known(people, tmp_path):
    fit = penlm("y ~ age + dose + (1 | id)", people, "none")
    loaded, new = reloaded(fit, tmp_path), people[:4].assign(id=999)
    pd.testing.assert_frame_equal(loaded.ranef(), fit.ranef())
    close(loaded.predict(people), fit.predict())
    for interval in ("confidence", "prediction"):
        close(loaded.predict(new, interval=interval), fit.predict(new, interval=interval))
        with refuses("known group.*random=False"):
            loaded.predict(people, interval=interval)
    with warns("known group"):
        assert list(loaded.effect("id")) == ["id", "fit"]


def test_saving_an_old_file_again_drops_the_means_of_its_groups(tmp_path):
    old, rows = penreg.load(RELEASED / "smooth-random.penreg"), load_data("contraception")[:3]
    assert old.predict(rows, interval="confidence").notna().all(axis=None)
    assert "displacement" in members((RELEASED / "smooth-random.penreg").read_bytes())[0]
    assert "displacement" not in saved_text(old, tmp_path)
    pd.testing.assert_frame_equal(reloaded(old, tmp_path).ranef(), old.ranef())


@pytest.mark.parametrize("groups", ["+ (1 | id)", "| id"])
def test_a_path_keeps_its_groups_effects_at_two_rules(people, groups, tmp_path):
    fit = penlm(f"y ~ dose + noise {groups}", people, nlambda=20)
    loaded, others = reloaded(fit, tmp_path), np.setdiff1d(fit.lambdas, [fit.lambda_min, fit.lambda_1se])
    close(loaded.predict(people, ["lambda.min", "lambda.1se"]), fit.predict(s=["lambda.min", "lambda.1se"]))
    close(loaded.coef(), fit.coef())
    for ask in (loaded.predict, loaded.assess, lambda rows, s: loaded.predict(rows, s, type="terms")):
        with refuses(r"only at \"lambda.min\".*fit.at\(s\).save"):
            ask(people, others[3])
    close(reloaded(fit.at(others[3]), tmp_path).predict(people), fit.predict(s=others[3]))
    if "(" in groups:
        close(loaded.predict(people, others[3], random=False), fit.predict(s=others[3], random=False))


def test_text_inside_an_expression_is_kept_only_if_the_formula_names_it(people, tmp_path):
    fit = penlm("y ~ dose * I(ward == 'west')", people, "none", na_action="impute")
    text, loaded = saved_text(fit, tmp_path), reloaded(fit, tmp_path)
    assert "secure" not in text and "east" not in text
    close(loaded.predict(people.assign(ward=None)), fit.predict(people.assign(ward=None)))
    close(loaded.effect("dose")["fit"], fit.effect("dose")["fit"])
    assert loaded.effect("ward")["ward"].tolist() == ["(other)", "west"]
    close(loaded.effect("ward")["fit"], fit.effect("ward")["fit"].iloc[[0, 2]])


def test_text_that_a_function_reads_is_not_kept(people, tmp_path):
    def is_commercial(email):
        return email.astype(str).str.endswith(".com")

    fit = penlm("y ~ dose + is_commercial(email)", people, "none")
    assert "@" not in saved_text(fit, tmp_path)
    loaded = penreg.load(tmp_path / "model", {"is_commercial": is_commercial})
    close(loaded.predict(people), fit.predict())
    with refuses('no values of email.*at={"email"'):
        loaded.effect("dose")
    close(
        loaded.effect("dose", at={"email": "a@b.com"})["fit"],
        fit.effect("dose", at={"email": people["email"][0]})["fit"],
    )


def test_only_the_summary_at_hand_names_down_weighted_rows(people, tmp_path):
    fit = penlm("y ~ dose", people.set_index("email"), "none", loss="huber", huber_c=1.0)
    fit.report(tmp_path / "report")
    assert "@example" in sentences(fit.summary()) and "rows down-weighted." in sentences(
        reloaded(fit, tmp_path).summary()
    )
    assert "@example" not in saved_text(fit, tmp_path) + (tmp_path / "report").read_text("utf-8")


def test_a_cox_file_does_not_hold_the_steps_between_risk_sets(lung, tmp_path):
    """Each step in the sum of the weighted ages is the age of the patient who died, if nobody else left."""
    table = lung.assign(time=lung["time"] + np.arange(len(lung)) / 1000, status=1)
    fit = penglm("Surv(time, status) ~ age", table, "cox", "none")
    loaded, rows = reloaded(fit, tmp_path), {"age": [45, 75]}

    def error_in_ages(model):
        hazard = np.exp(baseline(model._model, model._model.path)[2])
        jumps = np.diff(hazard, prepend=0)
        sums = np.diff(hazard * baseline_errors(model._model).means[:, 0], prepend=0) / jumps**2
        return np.nanmedian(
            np.abs(np.diff(sums) / np.diff(1 / jumps) - table.sort_values("time")["age"].to_numpy()[:-1])
        )

    found, expected = (each.survival(rows, times=[30, 365, 700], interval="confidence") for each in (loaded, fit))
    close(found[["fit", "lwr", "upr"]], expected[["fit", "lwr", "upr"]], atol=5e-4)
    assert error_in_ages(fit) < 1e-3 and error_in_ages(loaded) > 0.5 * table["age"].std()


@pytest.mark.parametrize("name", ["smooth-bases", "smooth-surfaces"])
def test_an_old_files_wrong_deviance_is_shown_nowhere(name, tmp_path):
    old = penreg.load(RELEASED / f"{name}.penreg")
    for model in (old, reloaded(old, tmp_path)):
        model.report(tmp_path / "report")
        for text in (sentences(model.summary()), sentences(penreg.modelsummary([model]))):
            assert "nan" not in text and not any(f"R-squared {digit}" in text for digit in "-0123456789")
        assert "are unknown" in (tmp_path / "report").read_text("utf-8")


def test_a_loaded_cox_model_has_the_fits_limits_or_none(lung, tmp_path):
    """With few events, pooling the risk sets moves some limits far."""
    fit = penglm("Surv(time, status) ~ age + wt.loss", lung[:30], "cox", "none")
    expected = fit.survival(lung[1:20], interval="confidence")
    with warns("few rows are at risk"):
        found = reloaded(fit, tmp_path).survival(lung[1:20], interval="confidence")
    known = found["lwr"].notna() & (found["fit"] < 1)
    assert 0.1 < known.mean() < 0.9
    close(*(np.log(each["lwr"] / each["fit"])[known] for each in (found, expected)), 0.01)
