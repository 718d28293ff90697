"""Inputs that have tripped other tools, and the right result for each."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import penreg
from penreg import fit_matrix, penglm, penlm
from tests.support import CARS, close, data_set, refuses, simulate, warns

PENALTIES = ["ridge", "lasso", "elasticnet", "group", "none"]
FOLDS = np.arange(27) % 5


def at(penalty):
    return None if penalty == "none" else 0.1


@pytest.mark.parametrize("penalty", PENALTIES)
def test_one_predictor(cars, penalty):
    fit = penlm("CONSO ~ POIDS", cars, penalty)
    assert np.isfinite(fit.cv().cvm).all()
    assert "POIDS" in [text.get_text() for text in fit.cv().plot_path().texts]
    assert fit.cv().plot().containers


def test_one_predictor_is_a_soft_threshold(cars):
    slope = np.corrcoef(cars["POIDS"], cars["CONSO"])[0, 1] * cars["CONSO"].std(ddof=0)
    close(penlm("CONSO ~ POIDS", cars).coef([0.5, 3], standardized=True).loc["POIDS"], [slope - 0.5, 0])


@pytest.mark.parametrize("penalty", PENALTIES)
def test_no_predictor_gives_the_mean(cars, penalty):
    fit = penlm("CONSO ~ 1", cars, penalty)
    close(fit.predict(cars), np.full(27, cars["CONSO"].mean()))
    assert "NaN" not in str(fit.summary()) + str(fit.cv())


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("penalty", PENALTIES[:4])
def test_constant_column(cars, penalty, standardize):
    arguments = {"penalty": penalty, "standardize": standardize, "lambda_": 0.1}
    found = penlm(CARS + " + k", cars.assign(k=0.1), **arguments).coef()
    assert found["k"] == 0
    close(found.drop("k"), penlm(CARS, cars, **arguments).coef(), 1e-6)
    alone = penlm("CONSO ~ k - 1", cars.assign(k=0.1), "lasso", standardize=standardize, lambda_=0.1)
    close(alone.coef(), (0.1 * cars["CONSO"].mean() - 0.1) / 0.01)


@pytest.mark.parametrize("penalty", ["lasso", "ridge"])
@pytest.mark.parametrize("measure", ["mse", "mae"])
@pytest.mark.parametrize("row", [0, 6])
def test_a_fold_is_fitted_as_if_alone(cars, penalty, measure, row):
    data = cars.assign(k=np.where(FOLDS == 1, 7.0, 0.1), POIDS=np.where(cars.index == row, 1e9, cars["POIDS"]))
    fit = penlm(CARS + " + k", data, penalty, lambda_=[0.5, 0.01])
    held_out = fit.cv(foldid=FOLDS, type_measure=measure).predict_held_out(0.01)
    for fold in range(5):
        close(held_out[fold == FOLDS], fit.update(data=data[fold != FOLDS]).predict(data[fold == FOLDS], 0.01), 1e-6)


@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("measure", ["mse", "mae"])
def test_constant_response(cars, penalty, measure):
    with refuses("'CONSO' is constant"):
        penlm(CARS, cars.assign(CONSO=0.1), penalty)
    cv = penlm(
        CARS, cars.assign(CONSO=np.where(FOLDS == 0, cars["CONSO"], 0.1)), penalty, nlambda=100, lambda_min_ratio=1e-9
    ).cv(foldid=FOLDS, type_measure=measure)
    close(cv.predict_held_out("min")[FOLDS == 0], np.full(6, 0.1))


def test_duplicated_column(cars):
    plain, doubled = penlm(CARS, cars), penlm(CARS + " + again", cars.assign(again=cars["POIDS"]))
    assert list(doubled.df) == list(plain.df)
    close(doubled.predict(s=0.01), plain.predict(s=0.01))
    ridge = doubled.update(penalty="ridge").coef(0.01)
    close(ridge["again"], ridge["POIDS"])


@pytest.mark.parametrize("penalty", PENALTIES)
def test_exactly_linear_response(cars, penalty):
    fit = penlm(CARS, cars.assign(CONSO=1 + cars["POIDS"] - 2 * cars["PUISSANCE"]), penalty)
    assert fit.dev_ratio[-1] > 0.998
    assert fit.criteria().notna().all(axis=None)


@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("loss", [{}, {"loss": "huber", "huber_c": 0.5}])
@pytest.mark.parametrize(
    ("column", "times", "plus"), [("POIDS", 1e12, 0), ("POIDS", 1e-12, 0), ("POIDS", 1, 1e9), ("CONSO", 1, 1e9)]
)
def test_units_do_not_matter(cars, penalty, loss, column, times, plus):
    changed = cars.assign(**{column: cars[column] * times + plus})
    found = penlm(CARS, changed, penalty, **loss).predict(changed, at(penalty)) - plus * (column == "CONSO")
    close(found, penlm(CARS, cars, penalty, **loss).predict(cars, at(penalty)), 1e-6)


def test_extreme_scales_give_no_false_warning(cars):
    tiny = penlm(CARS, cars.assign(CONSO=cars["CONSO"] * 1e-9), "ridge")
    close(tiny.coef(), penlm(CARS, cars, "ridge").coef() * 1e-9)
    x, y = simulate(40, 2)
    x *= [1e-6, 1e6]
    centred = x - x.mean(axis=0)
    for lambda_ in (1e-12, 1e-3):
        fit = fit_matrix(x, y, penalty="ridge", standardize=False, lambda_=lambda_, lambda_scale="sum")
        close(fit.coef().iloc[1:], np.linalg.solve(centred.T @ centred + lambda_ * np.eye(2), centred.T @ y), 1e-6)
    assert fit_matrix(x, y, standardize=False, lambda_=1e-9).df[0] == 2


def test_column_types(cars):
    typed = cars.astype(
        {"CYLINDREE": "int16", "PUISSANCE": "Int8" if cars["PUISSANCE"].max() < 128 else "UInt8", "POIDS": "float32"}
    )
    formula = "CONSO ~ CYLINDREE:PUISSANCE + I(CYLINDREE^2) + POIDS + heavy"
    heavy = cars["POIDS"] > 1200
    close(
        penlm(formula, typed.assign(heavy=heavy.astype("boolean"))).coef(0.01),
        penlm(formula, cars.assign(heavy=heavy)).coef(0.01),
    )


def test_lambda_zero(cars):
    expected = np.linalg.lstsq(penreg.model_matrix(CARS, cars), cars["CONSO"])[0]
    close(penlm(CARS, cars, lambda_=0).coef(), expected)
    close(penlm(CARS, cars, penalty_factor=0).coef(), expected)
    wide = penlm("y ~ .", data_set("wide"), lambda_=0)
    close(wide.coef(), penlm("y ~ .", data_set("wide"), solver="lars").coef(0), 1e-4, 1e-6)


def test_lambdas_in_any_order_and_off_the_grid(cars):
    fit = penlm(CARS, cars, lambda_=[0.1, 1, 0.1])
    assert list(fit.lambdas) == [1, 0.1]
    close(penlm(CARS, cars, lambda_=1e-3).coef(), penlm(CARS, cars, solver="lars").coef(1e-3))
    assert list(fit.coef([1e-3, 1.5, "min"])) == [1e-3, 1.5, "min"]
    close(fit.coef([1.5, 1e-3]), penlm(CARS, cars, lambda_=[1.5, 1e-3]).coef())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"lambda_": -1}, "lambda_"),
        ({"lambda_": np.nan}, "lambda_"),
        ({"penalty": "rigde"}, "Did you mean 'ridge'"),
        ({"penalty": None}, '"none"'),
        ({"alpha": 10}, "scikit-learn's alpha is our lambda_"),
        ({"alpha": 0.5, "penalty": "ridge"}, "contradicts"),
        ({"l1_ratio": 0.5}, "Ours is alpha="),
        ({"weights": -np.ones(27)}, "negative"),
        ({"weights": np.zeros(27)}, "weights is zero"),
        ({"weights": np.ones(5)}, "27 rows"),
        ({"weights": pd.Series(np.arange(27.0) + 1)[::-1]}, "index of weights"),
        ({"penalty_factor": {"POID": 0}}, "Did you mean 'POIDS'"),
        ({"lower_limits": 1}, "0 or less"),
        ({"standardize": "no"}, "True or False"),
        ({"huber_c": 1}, 'loss="huber"'),
    ],
)
def test_bad_arguments(cars, arguments, message):
    with refuses(message):
        penlm(CARS, cars, **arguments)


def test_bad_requests(cars):
    fit = penlm(CARS, cars)
    for request, message in [
        (lambda: fit.cv(nfolds=1), "nfolds"),
        (lambda: fit.cv(nfolds=28), "more than the 27 rows"),
        (lambda: fit.cv(keep=True), "predict_held_out"),
        (lambda: fit.predict(newx=cars), "Ours is newdata="),
        (lambda: fit.predict(cars, 0.1, newoffset=1), "Ours is offset="),
        (lambda: fit.predict(cars), "lambda.min.*lambda.1se"),
        (lambda: fit.coef("lamda.min"), "Did you mean 'lambda.min'"),
        (lambda: fit.confint(), 'penalty="none"'),
        (lambda: penlm("CONSO ~ POID", cars), "Did you mean 'POIDS'"),
        (lambda: penlm("MODELE ~ POIDS", cars), "penglm"),
        (lambda: penlm("CONSO ~ log(POIDS - 650)", cars), r"log\(POIDS - 650\) is infinite"),
        (lambda: penlm(CARS, cars.assign(POIDS=np.inf)), "POIDS is infinite"),
        (lambda: penlm(CARS, cars[:0]), "no rows"),
        (lambda: penlm(CARS, cars.assign(POIDS=np.nan)), r"missing in POIDS \(27\)"),
        (lambda: fit_matrix(cars[["POIDS"]], cars["CONSO"][::-1]), "index of y"),
        (lambda: fit_matrix(cars, "CONSO"), "'MODELE' holds categories"),
        (lambda: fit_matrix(np.array([[1, np.inf], [2, 3]]), [1, 2]), "V2 holds infinite"),
    ]:
        with refuses(message):
            request()


def test_a_fit_never_changes(cars):
    expected, weights = penlm(CARS, cars.copy()), np.ones(27)
    fit = penlm(CARS, cars, weights=weights)
    fit.cv(type_measure="mae", nfolds=3)
    cars.loc[:, "POIDS"], cars.loc[:, "CONSO"], weights[:9], fit.lambdas[:] = 0, 1.0, 5, 0
    assert fit.lambda_min == expected.lambda_min
    close(fit.predict(s=0.123), expected.predict(s=0.123))
    close(fit.update().coef(0.1), expected.coef(0.1))
    x, y = simulate(30, 3)
    x = np.asfortranarray(x + 1000)
    before, matrix_fit = x.copy(), fit_matrix(x, y)
    assert (x == before).all()
    x[:] = 0
    close(matrix_fit.update(penalty="ridge").coef(0.1), fit_matrix(before, y, penalty="ridge").coef(0.1))


def test_formulas_that_deserve_a_warning(cars, birthwt):
    with warns('contrasts="onehot"'):
        assert "(Intercept)" not in penlm("bwt ~ race + lwt - 1", birthwt).coef(1)
    with warns(r"MODELE has a level for every row.*\. - MODELE"):
        penlm("CONSO ~ .", cars)


def test_missing_values_take_the_same_rows_from_everything(cars):
    data, w = (cars.assign(unused=np.nan, POIDS=cars["POIDS"].mask(cars.index.isin([2, 9]))), np.arange(27.0) + 1)
    kept = data["POIDS"].notna().to_numpy()
    clean = penlm(CARS, data[kept], weights=w[kept], offset=w[kept] / 50)
    for fit in (
        penlm(CARS, data, weights=w, offset=w / 50),
        fit_matrix(data.iloc[:, 1:4], data["CONSO"], weights=w, offset=w / 50),
    ):
        assert "2 dropped for missing values (POIDS: 2)" in str(fit.summary(0.1))
        close(fit.cv(foldid=FOLDS).cvm, clean.cv(foldid=FOLDS[kept]).cvm)
        close(fit.cv(3, groups=FOLDS).cvm, clean.cv(3, groups=FOLDS[kept]).cvm)
        assert list(fit.predict(data, 0.1, offset=w).notna()) == list(kept)
        assert fit.update(nlambda=5).nobs == 25
        with refuses("POIDS"):
            fit.update(na_action="fail")


@pytest.mark.parametrize("penalty", PENALTIES)
def test_weights_drop_or_repeat_rows(cars, penalty):
    w = np.arange(27) % 4
    fit = penlm(CARS, cars, penalty, weights=w)
    assert fit.nobs == 20
    close(fit.cv().cvm, penlm(CARS, cars[w > 0], penalty, weights=w[w > 0]).cv().cvm)
    close(fit.coef(at(penalty)), penlm(CARS, cars.loc[cars.index.repeat(w)], penalty).coef(at(penalty)), 1e-5)


def test_an_infinite_penalty_factor_excludes(cars):
    fit = penlm(CARS, cars, penalty_factor={"POIDS": np.inf})
    close(fit.coef(0.1), [*penlm(CARS + " - POIDS", cars).coef(0.1), 0])


def test_an_excluded_column_takes_no_part_in_inference(cars):
    table = penlm(CARS, cars, "none", penalty_factor={"POIDS": np.inf}).summary().coefficients
    close(table.drop("POIDS"), penlm(CARS + " - POIDS", cars, "none").summary().coefficients)


def test_a_saturated_cox_model_names_separation():
    with warns("Separation"):
        fit_matrix(*simulate(25, 40, "cox", seed=35), "cox", "none", weights=np.arange(25) % 4 * 1.5)


def test_rows_stay_aligned(cars):
    shuffled = cars.sample(frac=1, random_state=0).set_axis(np.arange(27) // 2)
    fit = penlm(CARS, shuffled, lambda_=0.1)
    found = fit.predict(shuffled[["POIDS", "PUISSANCE", "CYLINDREE"]])
    assert found.index.equals(shuffled.index)
    close(found, penlm(CARS, cars).predict(shuffled, 0.1))
    close(found + fit.residuals(), shuffled["CONSO"])


def test_lambda_min_at_the_end_of_the_grid(cars):
    with warns("lambda_min_ratio"):
        penlm(CARS, cars, "ridge", lambda_min_ratio=1e-4).cv()
    x, y = simulate(2000, 4, rho=0)
    assert "little or no penalty is best" in " ".join(str(fit_matrix(x, y).summary()).split())


def test_separated_classes(iris):
    data = iris[:100]
    fit = penglm("Species ~ .", data, "binomial", lambda_=[0.1, 1e-4, 1e-9])
    assert np.isfinite(fit.coef()).all(axis=None)
    with warns("Separation"):
        unpenalised = penglm("Species ~ .", data, "binomial", "none")
    with refuses("separated"):
        unpenalised.confint()
    with warns("Separation"):
        penglm("Species ~ .", data, "binomial", penalty_factor={"Petal.Length": 0})
    with warns("Separation"):
        penglm("I(Species == 'virginica') ~ I(Petal.Length > 5.5) + Sepal.Width", iris, "binomial", "none")


@pytest.mark.filterwarnings("ignore:lambda.min is the last")
def test_rare_classes():
    x, _ = simulate(66, 3)
    fit = fit_matrix(x, np.arange(66) < 2, "binomial")
    for seed in range(3):
        assert len(set(fit.cv(seed=seed).foldid[:2])) == 2
    with warns("merged into 2"):
        cv = fit.cv(type_measure="auc")
    scores = cv.predict_held_out(cv.lambdas[20]).to_numpy()
    event, folds = np.arange(66) < 2, cv.foldid
    areas = [roc_auc_score(event[folds == fold], scores[folds == fold]) for fold in (1, 2)]
    close(cv.cvm[20], np.average(areas, weights=np.bincount(folds)[1:]))
    lone = fit_matrix(x, np.arange(66) < 1, "binomial")
    with refuses("class True"):
        lone.cv()


def test_responses_that_do_not_suit_the_family(iris, insurance, lung):
    with refuses("one class"):
        penglm("Species ~ .", iris[:50], "binomial")
    with refuses("multinomial"):
        penglm("Species ~ .", iris, "binomial")
    with refuses("negative"):
        penglm("I(Claims - 5) ~ Age", insurance, "poisson")
    with refuses("no events"):
        penglm("Surv(time, 0 * status) ~ age", lung, "cox")
    with refuses("negative time"):
        penglm("Surv(time - 100, status) ~ age", lung, "cox")
    with refuses("opposite orders"):
        fit_matrix(insurance[["Holders"]], insurance[["Claims", "Holders"]], "binomial")
    with refuses("strata"):
        penlm("time ~ age + strata(sex)", lung)


def test_unused_categories_are_dropped(iris):
    data = iris.astype({"Species": "category"})[50:]
    assert "The event is 'virginica'" in repr(penglm("Species ~ .", data, "binomial"))
    assert list(penlm("Sepal.Width ~ Species", data).coef(0.01).index) == ["(Intercept)", "Speciesvirginica"]


def test_awkward_counts(insurance):
    formula = "Claims ~ District + Age + offset(log(Holders))"
    for claims in (insurance["Claims"] * 10**4, insurance["Claims"] * (insurance["District"] != "d3")):
        fit = penglm(formula, insurance.assign(Claims=claims), "poisson")
        close(fit.fitted(fit.lambdas[-1]).sum(), claims.sum(), 1e-6)
    with refuses("no column 'Holders'"):
        fit.predict(insurance.drop(columns="Holders"), 0.1)
    with refuses("Pass offset="):
        penglm("Claims ~ Age", insurance, "poisson", offset=np.log(insurance["Holders"])).predict(insurance, 0.1)
