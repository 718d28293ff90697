"""What must be true of any fit. Each law is tried on each kind of model in kinds.py, through public calls alone."""

import contextlib
import functools
import html
import re
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import penreg
from tests.laws.kinds import FAMILIES, GROUPS, KINDS, MARK, PLANTED, simulated
from tests.support import close, members, refuses

TABLE, NEW_ROWS = simulated(), simulated(seed=1)[::3]
TIME = 0.7  # by which a survival model's risks are taken
NUMBER = r"-?\d[\d,]*\.?\d*(?:e[-+]\d+)?"
EXPLAINED = "R-squared|explained"

# Advice on these small tables is beside the point, but a fit must converge, and none is separated.
pytestmark = [
    pytest.mark.filterwarnings("ignore::penreg.PenregWarning"),
    pytest.mark.filterwarnings("error::penreg.ConvergenceWarning", "error:Separation"),
]


class Case:
    """One kind of model, fitted. `s` is a rule that a file keeps, or None for a fit of one model."""

    def __init__(self, kind):
        self.kind, self.table = kind, TABLE.copy()
        self.fit = kind.fit(self.table)
        self.is_path = len(self.fit.lambdas) > 1
        self.s = "lambda.min" if self.is_path else None
        self.model = self.fit.cv(3) if self.is_path else self.fit
        self.used = TABLE.loc[self.fit.fitted(self.fit.lambdas[0] if self.has_lambda else self.s).index]
        self.weights = self.used["wt"] if "weights" in kind.extras else pd.Series(1.0, self.used.index)
        self.new_rows = NEW_ROWS[NEW_ROWS["g"].isin(self.used["g"])]
        self.times = {"times": TIME} if kind.is_survival else {}

    @property
    def has_lambda(self):
        return self.is_path and np.isfinite(self.fit.lambdas).all() and self.fit.lambdas[0] > 0

    def at(self, step):
        """One model of the path, as a fit."""
        if not self.is_path:
            return self.fit
        return self.fit.at(self.fit.lambdas[step]) if self.has_lambda else self.fit.at(size=self.fit.df[step])

    def response(self, rows):
        """What the avg_ members average, with a column for each response."""
        if self.kind.is_survival:
            return self.model.risk(rows, self.s, times=[TIME]).T
        return pd.DataFrame(self.model.predict(rows, self.s, type="response"))

    def over_groups(self, rows, g_is_known):
        """The same, integrated over the random effects."""
        model, s, variance = self.model, self.s, np.zeros(len(rows))
        if self.kind.terms == "curves":  # under least squares, the effects average to zero
            return self.response(rows if g_is_known else rows.assign(g=-1)).to_numpy()
        columns = {"(Intercept)": 1, "x": rows["x"], **{f"f{level}": rows["f"] == level for level in "abc"}}
        for group, first, second, value, _ in model.VarCorr().itertuples(index=False):
            if group != "Residual" and not (g_is_known and group.startswith("g")):
                variance += value * columns[first] * (columns[first] if pd.isna(second) else 2 * columns[second])
        nodes, masses = np.polynomial.hermite_e.hermegauss(31)
        stacked = pd.concat([rows] * len(nodes), ignore_index=True).assign(**{} if g_is_known else {"g": -1})
        stacked = stacked.assign(t=-1) if self.kind.terms == "crossed" else stacked
        shifts = np.outer(nodes, np.sqrt(np.maximum(variance, 0))).ravel()
        if self.kind.is_survival:
            each = 1 - (1 - self.response(stacked).to_numpy().ravel()) ** np.exp(shifts)
        else:
            each = self.fit._model.loss.mean((model.predict(stacked, s).to_numpy() + shifts)[None])
        return (masses @ each.reshape(len(nodes), -1) / masses.sum())[:, None]

    def written(self, write):
        with tempfile.TemporaryDirectory() as folder:
            write(Path(folder) / "file")
            return (Path(folder) / "file").read_bytes()

    @functools.cached_property
    def saved(self):
        return self.written(self.model.save)

    @functools.cached_property
    def report(self):
        """The text of the report on the model at `s`, without its pictures."""
        page = self.written((self.model.at(self.s) if self.is_path else self.fit).report).decode()
        return html.unescape(re.sub(r"<style>.*?</style>|<[^>]*>", " ", page, flags=re.S))


@pytest.fixture(scope="module", params=KINDS, ids=str)
def case(request):
    return Case(request.param)


def printed(label, text):
    """The first figure after a label, and half of its last digit."""
    figure = re.search(rf"(?:{label})\s+({NUMBER})", str(text))[1].replace(",", "")
    digits, _, exponent = figure.partition("e")
    return float(figure), 0.5001 * 10.0 ** (int(exponent or 0) - len(digits.partition(".")[2]))


def is_printed(value, label, text):
    figure, rounding = printed(label, text)
    return abs(value - figure) <= rounding


def partial_deviance(case, eta):
    """Minus twice Cox's partial likelihood, less its saturated value. No times of events are tied."""
    table, w, risk = case.used, case.weights.to_numpy(), (case.weights * np.exp(eta)).to_numpy()
    strata = (table["t"] < 5).to_numpy() if case.kind.terms == "strata" else np.zeros(len(table))
    time, ended = table["time"].to_numpy(), (table["cause"] > 0).to_numpy()
    at_risk = ((time >= time[:, None]) & (strata == strata[:, None])) @ risk
    return -2 * w[ended] @ np.log(risk / at_risk)[ended]


def own_deviance(case, one):
    """That of a model's own fitted values."""
    if (of_rows := FAMILIES[case.kind.family].deviance) is not None:
        return float(case.weights @ of_rows(case.used, one.fitted()))
    if case.kind.family == "cox":
        return partial_deviance(case, one.predict())
    if case.kind.family == "finegray":
        return float(one.assess()["deviance"].iloc[0])
    return float((one.residuals(type="deviance") ** 2).sum())


def test_the_deviance_is_that_of_its_own_residuals(case):
    fit = case.fit
    for at in {len(fit.lambdas) // 2, len(fit.lambdas) - 1}:
        one = case.at(at)
        summary = one.summary(one.lambdas[0] if np.isfinite(one.lambdas[0]) else None)
        assert is_printed(own_deviance(case, one), "Residual sum of squares|Deviance|loss", summary)
        assert 0 < fit.dev_ratio[at] < 1
        if case.kind.family != "negbin":  # whose summary has R's share, at the model's own theta
            assert is_printed(fit.dev_ratio[at], EXPLAINED, summary)


def test_predicting_the_training_rows_gives_the_fitted_values(case):
    fitted, shuffled = case.model.fitted(case.s), case.used.sample(frac=1, random_state=0)
    close(case.model.predict(shuffled, case.s, type="response").loc[case.used.index], fitted, 1e-8, 1e-10)
    close(case.model.predict(case.used[:1], case.s, type="response"), fitted[:1], 1e-8, 1e-10)
    parts, eta = case.model.predict(case.used, case.s, type="terms"), case.model.predict(s=case.s)
    if eta.ndim == 1:
        offset = case.used["off"] * ("offset" in case.kind.extras)
        close(parts.sum(axis=1) + parts.attrs["constant"] + offset, eta, 1e-8, 1e-9)


def test_a_number_is_the_same_wherever_it_is_shown(case):
    model, s = case.model, case.s
    slopes = np.ravel(model.coef(s).loc["x"])
    summary, table = model.summary(s), penreg.modelsummary([model], s)
    close(np.ravel(summary.coefficients.loc["x"])[: len(slopes)], slopes)
    tidy = (model.at(s) if case.is_path else model).tidy()
    close(tidy.loc[tidy["term"] == "x", "estimate"], slopes[slopes != 0])
    if len(slopes) > 1 or slopes[0] == 0:
        return
    assert is_printed(slopes[0], r"\nx", summary) and is_printed(slopes[0], r"\nx", table)
    assert any(is_printed(each, r"\sx", case.report) for each in (slopes[0], np.exp(slopes[0])))  # or as a ratio
    if "SD " in str(table):  # it has a mixed model's variances, in place of a share that would count the effects
        assert is_printed(model.VarCorr()["sdcor"][0], r"\nSD [^\n]*?", table)
    elif case.is_path:
        close(printed(EXPLAINED, table)[0], printed(EXPLAINED, summary)[0], atol=6e-4)
    elif case.kind.family != "negbin":
        assert is_printed(model.dev_ratio[0], EXPLAINED, table)
    if not case.is_path:
        found = model.infer().tidy().set_index("term").loc["x"]
        close(summary.coefficients.loc["x"][:4], found[["estimate", "std_error", "statistic", "p_value"]], 1e-5)
        close(model.vcov().loc["x", "x"], found["std_error"] ** 2)
        assert is_printed(found["std_error"], rf"\nx +{NUMBER}", str(table).replace("(", " "))
        with contextlib.suppress(penreg.PenregError):
            assert np.isnan(model.AIC()) or is_printed(model.AIC(), "AIC", table)


def test_a_loaded_model_gives_the_same_answers(case, tmp_path):
    (tmp_path / "model").write_bytes(case.saved)
    model, loaded, s = case.model, penreg.load(tmp_path / "model"), case.s
    questions = [
        lambda each: each.coef(s),
        lambda each: each.predict(case.new_rows, s, type="response"),
        lambda each: each.assess(case.new_rows, s),
        lambda each: each.effect("x", s)["fit"],
        lambda each: each.avg_comparisons("f", s, newdata=case.new_rows, **case.times).tidy()["estimate"],
        lambda each: each.emmeans("f", s).pairs().tidy()[["estimate", "std_error"]],
        lambda each: each.smooths(s),
        lambda each: each.ranef(s),
        lambda each: each.predict(case.new_rows, s, interval="confidence", random=False),
        lambda each: each.predict(case.new_rows, s, interval="prediction", random=False),
        lambda each: each.vcov(),
        lambda each: each.infer().anova() if len(each.lambdas) == 1 and "vcov" in dir(each) else [],
        lambda each: [each.AIC(s)],
    ]
    for question in questions:
        try:
            expected = pd.DataFrame(question(model))
        except penreg.PenregError:
            continue
        found = pd.DataFrame(question(loaded))
        if "lwr" in expected and "CR2" in str(model.summary()):  # a file has only a bound on their degrees of freedom
            for side, sign in (("lwr", 1), ("upr", -1)):
                assert not (sign * (found.pop(side) - expected.pop(side)) > 1e-10).any()
        pd.testing.assert_frame_equal(found, expected, rtol=1e-10)
    assert str(penreg.modelsummary([loaded], s)) == str(penreg.modelsummary([model], s))
    assert str(loaded.summary()).split("down-weighted")[0] == str(model.summary()).split("down-weighted")[0]


def test_an_average_effect_is_what_predict_gives(case):
    model, rows = case.model, case.used
    weights = case.weights

    def mean(**changes):
        changed = rows.assign(**changes)
        each = (
            case.response(changed).to_numpy()
            if case.kind.absorbs or not case.kind.has_groups
            else case.over_groups(changed, "g" in changes)
        )
        return weights.to_numpy() @ each / weights.sum()

    def estimates(member, *variables):
        return member(*variables, s=case.s, **case.times).tidy()["estimate"]

    close(estimates(model.avg_predictions), mean(), 1e-8, 1e-10)
    close(estimates(model.avg_comparisons, "f"), np.ravel([mean(f=each) - mean(f="a") for each in "bc"]), 1e-7, 1e-10)
    close(estimates(model.avg_comparisons, "z"), mean(z=rows["z"] + 1) - mean(), 1e-7, 1e-10)
    close(estimates(model.avg_slopes, "x"), (mean(x=rows["x"] + 1e-5) - mean(x=rows["x"] - 1e-5)) / 2e-5, 1e-5, 1e-8)
    if case.kind.has_groups:
        levels = rows["g"].unique()[:2].tolist()
        close(estimates(model.avg_predictions, {"g": levels}), np.ravel([mean(g=each) for each in levels]), 1e-8)


def test_adjusted_means_differ_as_predictions_do(case):
    if np.ndim(case.model.predict(s=case.s)) > 1:
        with refuses("several"):
            case.model.emmeans("f", case.s)
        return
    rows = pd.concat([case.used[:1].assign(f=level, z=0.5, x=1.0) for level in "abc"])
    eta = case.model.predict(
        rows, case.s, **{"random": False} if case.kind.has_groups and not case.kind.absorbs else {}
    )
    found = case.model.emmeans("f", case.s, at={"z": 0.5, "x": 1}).pairs(ref="a").tidy()
    close(found["estimate"], eta.to_numpy()[1:] - eta.iloc[0], 1e-7, 1e-10)
    if not case.is_path and case.kind.terms not in ("splines", "by") and case.kind.penalty != "firth":
        close(found[["std_error", "df"]], case.model.infer("f").tidy()[["std_error", "df"]], 1e-6)


def test_assess_and_validate_agree(case):
    model, s = case.model, case.s
    table = model.validate(case.new_rows, s).table
    for column, rows in (("apparent", None), ("validated", case.new_rows)):
        scores = model.assess(rows, s).iloc[0].drop("lambda_")
        if case.kind.is_survival:  # assess has glmnet's deviance, which is not divided by the rows
            scores = scores.drop("deviance")
        close(table.loc[scores.index, column], scores, 1e-8)


def test_validate_repeats_the_fit_on_each_fold(case):
    """So nothing of a held-out row, its group's effect included, reaches its prediction."""
    one = case.at(3)
    fold = case.used["g"] % 2
    found = one.validate(foldid=fold.to_numpy()).predictions
    test = case.used[fold == 0]
    by_hand = one.update(data=case.used[fold == 1]).predict(test, unseen="average")
    difference = (found.loc[test.index] - by_hand).to_numpy()
    close(difference, difference.flat[0] * case.kind.is_survival, atol=1e-6)  # Cox's are from the mean row


def test_noise_validates_as_noise(case):
    """Only the groups differ, so a model that has none of them, or is tried on new ones, knows nothing."""
    noise = simulated(signal=0, seed=2).assign(off=0.0)
    if case.kind.absorbs and "cluster" not in case.kind.extras:  # its folds split rows, and its groups are known
        noise = noise.assign(g=np.random.default_rng(0).permutation(noise["g"]))
    fit = case.kind.fit(noise)
    scores = (fit.cv(3) if len(fit.lambdas) > 1 else fit).validate(nfolds=3).table["validated"]
    for name, (lowest, highest) in {"r2": (-0.7, 0.03), "auc": (0.38, 0.58), "C": (0.4, 0.57)}.items():
        assert lowest < scores.get(name, (lowest + highest) / 2) < highest, name
    if "class" in scores:
        assert scores["class"] > 0.4


def test_no_planted_value_reaches_a_file_or_a_report(case):
    text, arrays = members(case.saved)
    assert MARK not in text and MARK not in case.report
    if case.kind.terms != "text":  # effect() needs the quartiles of a number that the formula uses
        assert str(PLANTED) not in text + case.report
    assert not any((abs(array - PLANTED * 1000) < len(TABLE)).any() for array in arrays)


def test_a_file_does_not_give_back_the_rows(case):
    """No column, nor its means by group, is a linear combination of what the file holds for each row or group."""
    arrays = members(case.saved)[1]
    for known, width in ((case.used, len(case.used)), (case.used.groupby("g").mean(numeric_only=True), GROUPS + 1)):
        held = [each.reshape(-1, each.shape[-1]) for each in arrays if each.ndim and each.shape[-1] >= len(known)]
        held = [each[:, : len(known)] for each in held if each.shape[-1] - width in (0, 11, GROUPS + 1)]
        held = np.nan_to_num(np.vstack([np.ones(len(known)), *held])).T
        left = known[["x", "u", "w"]] - held @ np.linalg.lstsq(held, known[["x", "u", "w"]], rcond=1e-9)[0]
        assert (left.std() > 0.05 * known[["x", "u", "w"]].std()).all()


def test_the_order_of_the_rows_does_not_matter(case):
    if case.is_path and case.kind.terms not in ("plain", "splines", "text", "strata", "absorbed", "twoway"):
        shuffled = TABLE  # REML's pilot draws folds by position, so only a second fit of the same rows must agree
    else:
        shuffled = TABLE.sample(frac=1, random_state=0)
    again = case.kind.fit(shuffled)
    close(again.dev_ratio, case.fit.dev_ratio, 1e-4, 1e-6)


def test_the_callers_table_is_unchanged(case):
    pd.testing.assert_frame_equal(case.table, TABLE)
    assert not (case.fit.kkt > (1e-4 if case.fit._model.info.integration else 1e-6)).any()  # docs/terms.md says why
