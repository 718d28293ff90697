"""The models whose files and answers are frozen, and the questions put to each. Public calls only."""

import inspect
import re
import warnings

import numpy as np
import pandas as pd
import scipy.sparse as sp
import statsmodels.api as sm

import penreg
from penreg import fit_matrix, load_data, penglm, penlm

RULES = ["lambda.min", "lambda.1se", "gcv", "loo", "hkb", "lw", "aic", "bic"]
CARS = "CONSO ~ CYLINDREE + PUISSANCE + POIDS"
BIRTHS = "bwt ~ age + lwt + race + smoke"
LOW = "low ~ lwt + race + smoke"
CLAIMS = "Claims ~ District + Age + offset(log(Holders))"
LUNG = "Surv(time, status) ~ age + ph.ecog + wt.loss"
SHORT = {"nlambda": 8}
LINKS = sm.families.links
POWER = 1.5  # a formula takes this from its caller


def half(x):
    return x / 2


def matrix_rows():
    """Eighty rows of six columns, from the diabetes data, and their response."""
    table = load_data("diabetes")[:80]
    return table.iloc[:, :6].to_numpy(float), table["progression"].to_numpy(float)


def lm(formula, data, *positional, then=None, **arguments):
    return _case(penlm, formula, data, positional, arguments, then)


def glm(formula, data, *positional, then=None, **arguments):
    return _case(penglm, formula, data, positional, arguments, then)


def _case(fitter, formula, data, positional, arguments, then):
    def make():
        fit = fitter(formula, load_data(data), *positional, **arguments)
        return fit if then is None else then(fit)

    return make, lambda: load_data(data).iloc[[0, 3, 5, 13, 20]]


def matrix(form, **arguments):
    def make():
        x, y = matrix_rows()
        return fit_matrix(form(x), y, **arguments)

    return make, lambda: form(matrix_rows()[0][:5])


def named(x):
    return pd.DataFrame(x, columns=list("abcdef"))


def cv(fit):
    return fit.cv(4, seed=3)


def cv_of_rows(fit):
    """The folds that `cv` drew before version 4, which keeps a random effect's groups together."""
    return fit.cv(4, seed=3, groups=False)


# For each name: how to make the model, and some new rows for it.
CASES = {
    "fit": lm(BIRTHS, "birthwt", **SHORT),
    "cv": lm(BIRTHS, "birthwt", then=cv, **SHORT),
    "cv-repeated-mae": lm(BIRTHS, "birthwt", then=lambda fit: fit.cv(3, repeats=2, type_measure="mae"), **SHORT),
    "cv-holdout": glm(LOW, "birthwt", "binomial", then=lambda fit: fit.cv(holdout=0.3, type_measure="auc"), **SHORT),
    "cv-grouped": lm(BIRTHS, "birthwt", then=lambda fit: fit.cv(4, groups="age"), **SHORT),
    "cv-by-size": lm(BIRTHS, "birthwt", then=lambda fit: fit.cv(4, by="size"), **SHORT),
    "at-rule": lm(BIRTHS, "birthwt", then=lambda fit: fit.at("bic"), **SHORT),
    "at-size": lm(BIRTHS, "birthwt", then=lambda fit: fit.at(size=2), **SHORT),
    "at-edf": lm(CARS, "cars", "ridge", then=lambda fit: fit.at(edf=2), **SHORT),
    "at-bound": lm(CARS, "cars", then=lambda fit: fit.at(bound=1.5), **SHORT),
    "relaxed": lm(BIRTHS, "birthwt", then=lambda fit: fit.relax(0.25), **SHORT),
    "adaptive": lm(BIRTHS, "birthwt", then=lambda fit: fit.adaptive(), **SHORT),
    "adaptive-group": lm(BIRTHS, "birthwt", "group", then=lambda fit: cv(fit.adaptive(pilot="lasso")), **SHORT),
    "penalty-ridge": lm(CARS, "cars", "ridge", **SHORT),
    "penalty-elasticnet": lm(CARS, "cars", alpha=0.3, lambda_scale="mean", **SHORT),
    "penalty-group": lm("bwt ~ ns(age, 2) + race + smoke", "birthwt", "group", alpha=0.8, **SHORT),
    "penalty-group-logistic": glm(LOW, "birthwt", "binomial", "group", then=cv, **SHORT),
    "lambda1-lambda2": lm(CARS, "cars", lambda1=3, lambda2=5, lambda_scale="sum"),
    "factors-limits": lm(BIRTHS, "birthwt", penalty_factor={"age": 0, "race": 2}, lower_limits=-150, **SHORT),
    "weights-offset": lm("bwt ~ age + race", "birthwt", weights="ftv", offset="lwt", standardize=False, **SHORT),
    "none-lm": lm("bwt ~ age + I(2 * age) + race", "birthwt", "none", weights="lwt"),
    "none-binomial": glm(LOW, "birthwt", "binomial", "none"),
    "none-poisson": glm(CLAIMS, "insurance", "poisson", "none"),
    "none-gamma": glm(BIRTHS, "birthwt", sm.families.Gamma(LINKS.Log()), "none"),
    "none-cox": glm(LUNG, "lung", "cox", "none"),
    "none-multinomial": glm("race ~ age + lwt", "birthwt", "multinomial", "none"),
    "none-huber": lm("stack.loss ~ .", "stackloss", "none", loss="huber", huber_c=2),
    "family-gaussian": glm(BIRTHS, "birthwt", weights="lwt", **SHORT),
    "family-binomial": glm("class ~ .", "breast_cancer", "binomial", **SHORT),
    "family-trials": glm("cbind(Claims, Holders - Claims) ~ District + Age", "insurance", "binomial", **SHORT),
    "family-poisson": glm(CLAIMS, "insurance", "poisson", **SHORT),
    "family-multinomial": glm("race ~ age + lwt + smoke", "birthwt", "multinomial", alpha=0.5, **SHORT),
    "family-mgaussian": glm("cbind(CONSO, PUISSANCE) ~ CYLINDREE + POIDS", "cars", "mgaussian", **SHORT),
    "family-cox": glm(f"{LUNG} + strata(sex)", "lung", "cox", **SHORT),
    "family-cox-breslow": glm(LUNG, "lung", "cox", cox_ties="breslow", then=cv, **SHORT),
    "family-huber": lm("stack.loss ~ .", "stackloss", loss="huber", **SHORT),
    "family-hinge": glm(LOW, "birthwt", "hinge", lambda_=[0.1, 0.01]),
    "family-perceptron": glm(LOW, "birthwt", "perceptron", lambda_=[0.01, 0.001]),
    "family-probit": glm(LOW, "birthwt", sm.families.Binomial(LINKS.Probit()), **SHORT),
    "family-tweedie": glm(BIRTHS, "birthwt", sm.families.Tweedie(var_power=1.5), **SHORT),
    "family-negative-binomial": glm(CLAIMS, "insurance", sm.families.NegativeBinomial(alpha=0.2), **SHORT),
    "solver-cd": lm(CARS, "cars", "ridge", solver="cd", **SHORT),
    "solver-svd": lm(CARS, "cars", "ridge", solver="svd", **SHORT),
    "solver-lars": lm(BIRTHS, "birthwt", solver="lars"),
    "solver-lar": lm(BIRTHS, "birthwt", solver="lar"),
    "solver-stagewise": lm(BIRTHS, "birthwt", solver="stagewise", **SHORT),
    "solver-forward": lm(BIRTHS, "birthwt", solver="forward", control={"backward": True}),
    "solver-gd": lm(BIRTHS, "birthwt", solver="gd", lambda_=[50, 5]),
    "solver-sgd": lm(BIRTHS, "birthwt", solver="sgd", lambda_=[50, 5], control={"epochs": 6}),
    "matrix-dense": matrix(np.asarray, **SHORT),
    "matrix-sparse": matrix(sp.csr_array, intercept=False, **SHORT),
    "matrix-named-terms": matrix(named, penalty="group", terms=list("uuvvww"), **SHORT),
    "basis-polynomials": lm("bwt ~ poly(age, 3) + poly(lwt, 2, raw = TRUE)", "birthwt", **SHORT),
    "basis-splines": lm("bwt ~ ns(age, 3) + bs(lwt, df = 5, degree = 2) + ns(ftv, knots = 2)", "birthwt", **SHORT),
    "basis-statistics": lm("log(bwt) ~ scale(age) + I(lwt > median(lwt)) + cut(lwt, 3)", "birthwt", **SHORT),
    "basis-factors": lm(
        "bwt ~ relevel(factor(race), 3) + factor(ht, labels = c('no', 'yes')) + as.numeric(factor(ftv))",
        "birthwt",
        **SHORT,
    ),
    "basis-callers": lm("CONSO ~ half(POIDS) + I(PUISSANCE^POWER)", "cars", **SHORT),
    "contrasts-treatment": lm("bwt ~ race * age + race:factor(smoke)", "birthwt", **SHORT),
    "contrasts-sum": lm("bwt ~ race * factor(smoke)", "birthwt", contrasts="sum", **SHORT),
    "contrasts-onehot": lm("bwt ~ race + I(ui == 1)", "birthwt", contrasts="onehot", **SHORT),
    "contrasts-polynomial": lm("bwt ~ ordered(pmin(ftv, 3)) + age", "birthwt", **SHORT),
    "no-intercept": lm("bwt ~ 0 + race + age", "birthwt", "none"),
}

HEART = "Surv(start, stop, event) ~ age + surgery + transplant + cluster(id)"
V2_CASES = {
    **{name: CASES[name] for name in ("cv", "none-lm", "none-cox", "basis-splines", "basis-callers", "matrix-sparse")},
    "penalty-mcp": lm(BIRTHS, "birthwt", "mcp", concavity=4, then=cv, **SHORT),
    "penalty-scad": glm(LOW, "birthwt", "binomial", "scad", **SHORT),
    "penalty-sparsegroup": lm("bwt ~ ns(age, 2) + race + smoke", "birthwt", "sparsegroup", asparse=0.3, **SHORT),
    "penalty-hierarchy": lm("bwt ~ (age + race + smoke)^2", "birthwt", "group", hierarchy=True, **SHORT),
    "excluded": lm(BIRTHS, "birthwt", exclude=["race"], **SHORT),
    "imputed": glm(LUNG, "lung", "cox", na_action="impute", **SHORT),
    "family-start-stop": glm(HEART, "heart", "cox", then=cv, **SHORT),
    "family-grouped": glm("race ~ age + lwt + smoke", "birthwt", "multinomial", type_multinomial="grouped", **SHORT),
    "family-quantile": lm(BIRTHS, "birthwt", loss="quantile", tau=0.3, **SHORT),
    "family-negbin": glm("ftv ~ age + race + smoke", "birthwt", "negbin", **SHORT),
    "family-ordinal": glm("pmin(ftv, 2) ~ age + race + smoke", "birthwt", "ordinal", **SHORT),
    "family-quasipoisson": glm(CLAIMS, "insurance", "quasipoisson", "none"),
    "family-quasibinomial": glm(LOW, "birthwt", "quasibinomial", **SHORT),
    "family-gamma": glm(BIRTHS, "birthwt", "Gamma", **SHORT),
}
USE = "use ~ s(age) + urban + (1 | district)"
V3_CASES = {
    **{name: V2_CASES[name] for name in ("cv", "none-lm", "none-cox", "imputed")},
    "factors-limits": CASES["factors-limits"],
    "smooth-random": glm(USE, "contraception", "binomial", "none"),
    "smooth-lasso": lm("bwt ~ s(age, k = 5) + lwt + race + smoke + (1 | ftv)", "birthwt", then=cv_of_rows, **SHORT),
    "smooth-bases": lm(
        "bwt ~ race + s(age, bs = 'cr', k = 4, by = race) + s(lwt, bs = 'cc', knots = c(0, 260))",
        "birthwt",
        "none",
        select=True,
    ),
    "smooth-surfaces": lm("log(violent) ~ te(income, male, k = 3) + s(afam, density, k = 8)", "guns", "none"),
    "random-slopes": lm("log(violent) ~ law + male + (male || state)", "guns", "none"),
    "absorbed": lm("log(violent) ~ law + male + cluster(state, year) | state + year", "guns", "none"),
    "absorbed-lasso": glm("prisoners ~ law + male + afam | state", "guns", "poisson", **SHORT),
    "family-finegray": glm("Surv(time, status) ~ age + log(bili)", "pbc", "finegray", "none", cause=2),
    "family-link": glm(LOW, "birthwt", "binomial", "none", link="cloglog", subset="age < 35"),
    "family-var-power": glm("ftv ~ age + race", "birthwt", "tweedie", var_power=1.3, **SHORT),
    "family-inverse-gaussian": glm(BIRTHS, "birthwt", "inverse.gaussian", link="log", **SHORT),
    "penalty-firth": glm(LOW, "birthwt", "binomial", "firth"),
    "solver-exhaustive": lm(BIRTHS, "birthwt", solver="exhaustive", then=cv),
    "solver-backward": lm(BIRTHS, "birthwt", solver="backward"),
    "solver-pcr": lm(BIRTHS, "birthwt", solver="pcr"),
    "solver-pls": lm(BIRTHS, "birthwt", solver="pls", then=cv),
}
SLEEP = "Reaction ~ Days + (Days | Subject)"
V4_CASES = {
    **{name: CASES[name] for name in ("basis-polynomials", "basis-callers", "matrix-named-terms", "solver-lars")},
    **{name: V2_CASES[name] for name in ("family-negbin", "penalty-hierarchy")},
    **{name: V3_CASES[name] for name in ("cv", "none-lm", "none-cox", "imputed", "smooth-random", "smooth-bases")},
    **{name: V3_CASES[name] for name in ("smooth-lasso", "random-slopes", "absorbed", "solver-exhaustive")},
    "correlated": lm(SLEEP, "sleepstudy", "none"),
    "correlated-lasso": lm("bdi ~ baseline + treatment + drug + month + (month | patient)", "blues", **SHORT),
    "correlated-gamma": glm(SLEEP, "sleepstudy", "Gamma", "none", link="log"),
    "random-factor": lm("log(violent) ~ law + (law || state)", "guns", "none", REML=False),
    "none-multinomial": glm("race ~ age + lwt", "birthwt", "multinomial", "none"),
    "none-huber": lm("stack.loss ~ .", "stackloss", "none", loss="huber"),
    "aliased": lm("bwt ~ age + I(2 * age) + offset(lwt)", "birthwt", "none"),
    "clustered": lm("log(violent) ~ law + ns(density, 2) + cluster(state)", "guns", "none"),
    "conditional-logit": glm("use ~ age + urban | district", "contraception", "binomial", "none"),
    "firth-profiles": glm(LOW, "birthwt", "binomial", "firth"),
    "smooth-tensors": lm("bwt ~ s(age, bs = 'ps') + s(lwt, bs = 'ts') + ti(age, lwt, k = 3)", "birthwt", "none"),
    "smooth-curves": lm("Reaction ~ s(Days, k = 4) + s(Days, Subject, bs = 'fs', k = 4)", "sleepstudy", "none"),
    "smooth-tweedie": glm("ftv ~ s(age, bs = 'cs', k = 4) + race", "birthwt", "tw", "none"),
    "smooth-counts": glm("ftv ~ s(age, k = 4) + race", "birthwt", "poisson", "none"),
    "identical-columns": lm("bwt ~ lwt + I(lwt / 2) + smoke + ht", "birthwt", **SHORT),
    "smooth-absorbed": lm("log(violent) ~ law + s(male, k = 5) | state", "guns", "none"),
}
BY_VERSION = {"v1": CASES, "v2": V2_CASES, "v3": V3_CASES, "v4": V4_CASES}

# Files of which only the answers are frozen, with the data for their new rows.
FILES_ALONE = {
    "v1-gaussian": "birthwt",
    "v1-ridge": "cars",
    "v1-group": "birthwt",
    "v1-huber": "stackloss",
    "v1-multinomial": "birthwt",
    "v1-cox": "lung",
    "v1-probit": "birthwt",
}


def new_rows(name):
    return (
        load_data(FILES_ALONE[name])[:5] if name in FILES_ALONE else (CASES | V2_CASES | V3_CASES | V4_CASES)[name][1]()
    )


def load(file):
    return penreg.load(file, {"half": half})


def literal(answer):
    """An answer as plain JSON."""
    if isinstance(answer, pd.Series):
        answer = answer.to_frame("value")
    if isinstance(answer, pd.DataFrame):
        names = [[_label(each) for each in axis] for axis in answer.axes]
        return {"index": names[0], "columns": names[1], "values": literal(answer.to_numpy())}
    if isinstance(answer, np.ndarray | np.generic):
        return answer.tolist()
    return answer


def _label(name):
    return name if isinstance(name, str) else [_label(each) for each in name] if isinstance(name, tuple) else "#"


def figures_in(shown):
    """The numbers that a display prints, apart from the solver's violation."""
    text = re.sub(r"violation\s+\S+", "", str(shown))
    return re.findall(r"(?<![\w.])-?\d[\d,]*\.?\d*(?:e[-+]\d+)?", text)


def _curves(ax):
    return [np.asarray(line.get_ydata(), float).tolist() for line in ax.lines if len(line.get_ydata()) > 2]


def _questions(model, rows):
    fit = model.fit if isinstance(model, penreg.CV) else model
    s = "lambda.min" if len(fit.lambdas) > 1 else None
    yield from {
        "lambdas": lambda: fit.lambdas,
        "df": lambda: fit.df,
        "dev_ratio": lambda: fit.dev_ratio,
        "facts": lambda: [type(model).__name__, fit.nobs, fit.formula, fit.alpha],
        "coef": fit.coef,
        "standardized": lambda: model.coef(s, standardized=True),
        "selected": lambda: model.selected(s),
        "link": lambda: model.predict(rows, s),
        "response": lambda: model.predict(rows, s, type="response"),
        "class": lambda: model.predict(rows, s, type="class"),
        "survival": lambda: model.survival(rows, s, times=[100, 365, 700]),
        "summary": lambda: figures_in(model.summary()),
        "estimates": lambda: model.summary().coefficients.iloc[:, :1],
        "repr": lambda: figures_in(model),
        "criteria": fit.criteria,
        "confint": fit.confint,
        "trace": lambda: model.trace(s),
        "path plot": lambda: sorted(_curves(model.plot_path())),
    }.items()
    if hasattr(model, "effect"):  # version 1 came before these
        yield "theta", lambda: fit.theta
        yield "effect", lambda: model.effect("age", s).select_dtypes("number").iloc[::10]
        for kind in ("confidence", "prediction"):
            yield f"{kind} interval", lambda kind=kind: model.predict(rows, s, interval=kind)
    if hasattr(model, "smooths"):  # new in version 3
        for name in ("smooths", "ranef", "absorbed", "logLik", "AIC", "BIC"):
            yield name, lambda name=name: getattr(model, name)(s)
        yield "vcov", model.vcov
        yield "cp", lambda: model.coef("cp")
        yield "risk", lambda: model.risk(rows, s, times=[100, 365, 700])
        yield "limits", lambda: model.survival(rows, s, times=[365], interval="confidence").select_dtypes("number")
        yield "average", lambda: model.avg_predictions(s=s, newdata=rows).tidy().select_dtypes("number")
    if hasattr(model, "VarCorr"):  # new in version 4
        yield "VarCorr", lambda: model.VarCorr().select_dtypes("number")
        yield "type 3", lambda: model.infer().anova(type=3)
    for rule in RULES:
        yield rule, lambda rule=rule: model.coef(rule)
        yield f"summary at {rule}", lambda rule=rule: figures_in(model.summary(rule))
    if isinstance(model, penreg.CV):
        yield "curve", model.tidy
        yield "choices", lambda: [model.type_measure, model.size_min, model.size_1se]


def answers(model, rows, only=None):
    """All that a model answers without a refusal; or its answers to some questions, which it must not refuse."""
    found = {}
    with warnings.catch_warnings(action="ignore", category=penreg.PenregWarning):
        for question, ask in _questions(model, rows):
            if only is not None and question not in only:
                continue
            try:
                found[question] = literal(ask())
            except penreg.PenregError:
                if only is not None:
                    raise
    return found


def seeded():
    """Whatever depends on a seed."""
    births, lung = load_data("birthwt"), load_data("lung")
    linear, logistic = penlm(BIRTHS, births, **SHORT), penglm(LOW, births, "binomial", **SHORT)
    cox = penglm(LUNG, lung, "cox", **SHORT)
    found = {}
    with warnings.catch_warnings(action="ignore", category=penreg.PenregWarning):
        for name, fit in {"linear": linear, "logistic": logistic, "cox": cox}.items():
            found[f"{name} folds"] = fit.cv().foldid
            found[f"{name} repeated folds"] = fit.cv(3, repeats=2, seed=7).foldid
            found[f"{name} grouped folds"] = fit.cv(4, groups="age", seed=2).foldid
            found[f"{name} hold-out"] = fit.cv(holdout=0.25, seed=5).foldid
            found[f"{name} bootstrap"] = fit.bootstrap(fit.lambdas[2], n=4, seed=1).draws
            found[f"{name} stability"] = fit.stability(n=10, size=1, seed=1).frequency
            found[f"{name} agghoo"] = fit.agghoo(3, by="lambda", seed=1).coef()
    return {name: literal(each) for name, each in found.items()}


def signatures():
    """Each public callable's parameters, as [name, kind, default]; and None for each public attribute."""
    fit = penlm(CARS, load_data("cars"), **SHORT)
    results = {
        "Summary": fit.summary(0.1),
        "Agghoo": fit.agghoo(2),
        "AlphaSearch": fit.cv_alpha([1], nfolds=3),
        "Bootstrap": fit.bootstrap(0.1, n=2),
        "Stability": fit.stability(n=2),
        "Fit": fit,
        "CV": fit.cv(3),
    }
    if hasattr(fit, "infer"):  # version 1 came before these
        results |= {"Inference": fit.infer("POIDS"), "Validation": fit.validate(s=0.1, nfolds=3)}
    if hasattr(fit, "avg_slopes"):  # new in version 3
        results["Averages"] = fit.avg_slopes(s=0.1)
    found = {}
    for module in (penreg, penreg.simulate, penreg.sklearn):
        for name in set(module.__all__) - {"Fit", "CV"}:
            thing = getattr(module, name)
            is_error = isinstance(thing, type) and issubclass(thing, Exception)
            found[f"{module.__name__}.{name}"] = None if is_error else _parameters(thing)
    for owner, result in results.items():
        for name in object.__dir__(result):  # with those that do not apply to this fit
            if not name.startswith("_"):
                is_method = inspect.isfunction(inspect.getattr_static(result, name))
                found[f"{owner}.{name}"] = _parameters(getattr(result, name)) if is_method else None
    return dict(sorted(found.items()))


def _parameters(function):
    return [[p.name, p.kind.name, repr(p.default)] for p in inspect.signature(function).parameters.values()]
