"""The ways in: a formula and a table, or a matrix and a response."""

from __future__ import annotations

import inspect
import textwrap
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from penreg import modelfile
from penreg.design.evaluate import Context, Evaluator, caller_scope
from penreg.design.frame import ExpandedFormula, check_rows
from penreg.design.matrix import design_matrix
from penreg.design.syntax import parse_formula
from penreg.design.tables import as_table
from penreg.errors import PenregError, one_of, warn
from penreg.fitting.run import run, with_arguments
from penreg.keywords import checked
from penreg.model.arguments import Arguments, own_defaults
from penreg.model.coefficients import INTERCEPT
from penreg.model.spec import Spec
from penreg.results.fit import CV, Fit

F = TypeVar("F", bound=Callable[..., Any])

_OWN = own_defaults()

_SHARED = """\
penalty : {"auto", "ridge", "lasso", "elasticnet", "group", "sparsegroup", "mcp", "scad", "none", "firth"}
    "auto" is what `alpha` implies, or else the lasso. "group" selects whole terms, and "sparsegroup" also
    columns within them. "mcp" and "scad" leave large coefficients unshrunk. "firth" is Firth's bias reduction, for
    logistic and Poisson models: one model, which is finite under separation.
alpha : float, optional
    The L1 share of the penalty, as in glmnet: 0 is ridge and 1 the lasso.
lambda_ : float or array, optional
    By default, glmnet's grid, which `Fit.cv` carries on if need be. Given values are sorted, and solved in full.
nlambda, lambda_min_ratio, dfmax : optional
    The grid's length, its last lambda as a share of its first, and the most non-zero slopes allowed.
lambda_scale : {"glmnet", "mean", "sum"}
    Whose lambda: glmnet's; scikit-learn's ElasticNet's; or that of MASS::lm.ridge and the textbooks.
lambda1, lambda2 : float, optional
    Instead of `lambda_` and `alpha`: minimise ``RSS + lambda1 * L1 + lambda2 * L2sq``.
weights, offset : array or str, optional
    A value for each row, or the name of a column. With several responses, an offset has a column for each.
standardize : bool
    Penalise columns scaled to unit variance. Coefficients come back on the data's scale.
penalty_factor : array or dict
    By column, or by the name of a term or column. 0 never penalises, and inf excludes.
lower_limits, upper_limits : float, array or dict, optional
    Bounds on the coefficients.
contrasts : {"treatment", "sum", "onehot"}
    How factors are coded. "onehot" keeps a column for every level, and the intercept.
na_action : {"omit", "fail", "impute"}
    What to do with rows that have missing values. "impute" keeps those that lack only predictors, here and in
    prediction: a number gets its median and a term ``is.na(x)``, and a factor the level "(Missing)".
solver : str
    "auto", "cd", "svd", "lars", "lar", "stagewise", "gd" or "sgd" for a penalised path.
    "forward", "backward" and "exhaustive" give subsets, as leaps does. "pcr" and "pls" give principal components
    regression and partial least squares. Their paths go by size, up to `dfmax`.
control : dict, optional
    A solver's own settings: "eps" for stagewise; "backward" for forward; "rate" and "epochs" for gd; and
    for sgd also "decay", "batch_size", "shuffle", "seed" and "variance_reduction".
tol : float
    The largest violation of the optimality conditions allowed, as a share of lambda.
concavity : float, optional
    For "mcp" and "scad": at how many times lambda the shrinkage ends. By default 3 and 3.7, or four times that for
    a classifier.
asparse : float
    For "sparsegroup": the share of the penalty that falls on single columns.
hierarchy : bool
    For "group": an interaction enters only with the terms that it contains.
exclude : list or function, optional
    Terms or columns to leave out; or a function of ``(x, y, weights)`` that returns positions of columns, from 0.
    A fourth parameter, `names`, is given the columns' names. Every fold and resample calls it afresh."""


def _entry_point(function: F) -> F:
    """Fill in the shared documentation. The arguments of a loss or penalty registered later pass as `registered`."""
    before, marker, after = (function.__doc__ or "").partition("{shared}")
    indent = before[before.rfind("\n") + 1 :]
    if marker:  # python -OO strips docstrings
        function.__doc__ = before + textwrap.indent(_SHARED, indent).lstrip() + after
    signature = inspect.signature(function)
    vars(function)["__signature__"] = signature.replace(parameters=list(signature.parameters.values())[:-1])
    return checked(function, also=lambda: own_defaults().keys() - _OWN.keys())


def _fit(entry: str, registered: dict[str, Any], **given: Any) -> Fit:
    if entry == "fit_matrix":
        spec = Spec(entry, None, given.pop("x"))
    else:
        parse_formula(given["formula"])
        spec = Spec(entry, given.pop("formula"), given.pop("data"), scope=caller_scope())
    return Fit(run(with_arguments(spec, Arguments(tuple(given)).changed(given | registered))))


@_entry_point
def penlm(
    formula: str,
    data: Any,
    penalty: str = Arguments.penalty,
    *,
    loss: str = Arguments.loss,
    huber_c: float | None = None,
    tau: float = _OWN["tau"],
    alpha: float | None = None,
    lambda_: Any = None,
    nlambda: int | None = None,
    lambda_min_ratio: float | None = None,
    dfmax: int | None = None,
    lambda_scale: str = Arguments.lambda_scale,
    lambda1: float | None = None,
    lambda2: float | None = None,
    weights: Any = None,
    offset: Any = None,
    standardize: bool = Arguments.standardize,
    penalty_factor: Any = Arguments.penalty_factor,
    lower_limits: Any = None,
    upper_limits: Any = None,
    contrasts: str = Arguments.contrasts,
    na_action: str = Arguments.na_action,
    solver: str = Arguments.solver,
    control: Mapping[str, Any] | None = None,
    tol: float = Arguments.tol,
    concavity: float | None = None,
    asparse: float = _OWN["asparse"],
    hierarchy: bool = _OWN["hierarchy"],
    exclude: Any = None,
    select: bool = Arguments.select,
    REML: bool = Arguments.REML,
    subset: Any = None,
    **registered: Any,
) -> Fit:
    """Fit a penalised linear model along a path of lambdas.

    Parameters
    ----------
    formula : str
        An R formula, such as "y ~ log(x) + group * z" or "y ~ .". It may hold smooths such as ``s(x)``, random effects
        such as ``(1 | g)``, and after a bar, fixed effects to absorb.
    data : table
        A pandas, Polars, Arrow or Dask table, or a dict of columns.
    loss : {"squared", "huber", "quantile"}
        Huber's loss resists outliers in the response. "quantile" fits its `tau`-th quantile.
    huber_c : float, optional
        Where Huber's loss turns linear, in the response's units. By default, 1.345 times the MAD of
        held-out residuals.
    tau : float
    {shared}
    REML : bool
        False fits least squares with random effects by maximum likelihood. GLMs with a likelihood always are.
    select : bool
        Give each smooth's straight part a penalty too, so that a whole term can vanish.
    subset : str or array, optional
        The rows to fit: an R expression such as "year > 1990", or a logical value for each row.

    Returns
    -------
    Fit

    Examples
    --------
    >>> from penreg import load_data, penlm
    >>> fit = penlm("CONSO ~ CYLINDREE + PUISSANCE + POIDS", load_data("cars"), penalty="ridge")
    >>> list(fit.coef(s="lambda.1se").index)
    ['(Intercept)', 'CYLINDREE', 'PUISSANCE', 'POIDS']
    """
    return _fit("penlm", **locals())


@_entry_point
def penglm(
    formula: str,
    data: Any,
    family: Any = Arguments.family,
    penalty: str = Arguments.penalty,
    *,
    cox_ties: str = _OWN["cox_ties"],
    theta: float | None = None,
    type_multinomial: str = _OWN["type_multinomial"],
    alpha: float | None = None,
    lambda_: Any = None,
    nlambda: int | None = None,
    lambda_min_ratio: float | None = None,
    dfmax: int | None = None,
    lambda_scale: str = Arguments.lambda_scale,
    lambda1: float | None = None,
    lambda2: float | None = None,
    weights: Any = None,
    offset: Any = None,
    standardize: bool = Arguments.standardize,
    penalty_factor: Any = Arguments.penalty_factor,
    lower_limits: Any = None,
    upper_limits: Any = None,
    contrasts: str = Arguments.contrasts,
    na_action: str = Arguments.na_action,
    solver: str = Arguments.solver,
    control: Mapping[str, Any] | None = None,
    tol: float = Arguments.tol,
    concavity: float | None = None,
    asparse: float = _OWN["asparse"],
    hierarchy: bool = _OWN["hierarchy"],
    exclude: Any = None,
    select: bool = Arguments.select,
    REML: bool = Arguments.REML,
    subset: Any = None,
    link: str | None = None,
    var_power: float = _OWN["var_power"],
    cause: Any = None,
    **registered: Any,
) -> Fit:
    """Fit a penalised generalised linear model, Cox model or linear classifier along a path of lambdas.

    Parameters
    ----------
    formula : str
        An R formula. The response may be ``cbind(successes, failures)``, ``cbind(y1, y2)`` or
        ``Surv(time, status)`` or ``Surv(start, stop, event)``, and the right side may hold ``offset()``,
        ``strata()`` and ``cluster()``, and the smooths and groupings of `penlm`.
    data : table
        A pandas, Polars, Arrow or Dask table, or a dict of columns.
    family : str or statsmodels family
        "gaussian", "binomial", "poisson", "multinomial", "mgaussian", "cox", "finegray", "negbin", "ordinal",
        "quasipoisson", "quasibinomial", "Gamma", "inverse.gaussian", "tweedie", "hinge" or "perceptron".
    cox_ties : {"efron", "breslow"}
    theta : float, optional
        For "negbin". By default it is estimated at each lambda.
    type_multinomial : {"ungrouped", "grouped"}
        With "grouped", a column enters for all classes at once.
    {shared}
    select, REML, subset
        As in `penlm`.
    link : str, optional
        R's name for another link than the family's own, such as "probit", "cloglog", "log" or "identity".
    var_power : float
        For "tweedie": the variance is proportional to this power of the mean, from 1 to 2.
    cause : str or int, optional
        For "finegray", the event whose risk is modelled. The status is a factor whose first level is censoring, or
        whole numbers with 0 for it.

    Returns
    -------
    Fit

    Examples
    --------
    >>> from penreg import load_data, penglm
    >>> cancer = load_data("breast_cancer")
    >>> penglm("class ~ .", cancer, "binomial").predict(cancer.head(2), s=0.01, type="class").tolist()
    ['benign', 'malignant']
    """
    return _fit("penglm", **locals())


@_entry_point
def fit_matrix(
    x: Any,
    y: Any,
    family: Any = Arguments.family,
    penalty: str = Arguments.penalty,
    *,
    intercept: bool = Arguments.intercept,
    terms: Any = None,
    loss: str = Arguments.loss,
    huber_c: float | None = None,
    tau: float = _OWN["tau"],
    cox_ties: str = _OWN["cox_ties"],
    theta: float | None = None,
    type_multinomial: str = _OWN["type_multinomial"],
    alpha: float | None = None,
    lambda_: Any = None,
    nlambda: int | None = None,
    lambda_min_ratio: float | None = None,
    dfmax: int | None = None,
    lambda_scale: str = Arguments.lambda_scale,
    lambda1: float | None = None,
    lambda2: float | None = None,
    weights: Any = None,
    offset: Any = None,
    standardize: bool = Arguments.standardize,
    penalty_factor: Any = Arguments.penalty_factor,
    lower_limits: Any = None,
    upper_limits: Any = None,
    contrasts: str = Arguments.contrasts,
    na_action: str = Arguments.na_action,
    solver: str = Arguments.solver,
    control: Mapping[str, Any] | None = None,
    tol: float = Arguments.tol,
    concavity: float | None = None,
    asparse: float = _OWN["asparse"],
    hierarchy: bool = _OWN["hierarchy"],
    exclude: Any = None,
    link: str | None = None,
    var_power: float = _OWN["var_power"],
    cause: Any = None,
    names: Any = None,
    **registered: Any,
) -> Fit:
    """Fit a penalised model to a matrix, as glmnet does.

    Parameters
    ----------
    x : array, table or SciPy sparse matrix
        A pandas table of sparse columns stays sparse.
    y : array or str
        For Cox, time and status, or start, stop and status. For grouped binomial data, proportions, with the trials as
        `weights`. A column of `x` that is named here, or as `weights` or `offset`, is not a predictor.
    family, link, cox_ties, theta, type_multinomial, var_power, cause
        As in `penglm`.
    intercept : bool
    terms : list, optional
        A label for each column. Columns that share one form a term.
    names : list, optional
        A name for each column of an array or a sparse matrix. By default, V1, V2, and so on.
    loss, huber_c, tau
        As in `penlm`.
    {shared}

    Returns
    -------
    Fit

    Examples
    --------
    >>> import numpy as np
    >>> from penreg import fit_matrix
    >>> x = np.random.default_rng(0).standard_normal((50, 200))
    >>> fit_matrix(x, x[:, 0] - x[:, 4]).selected(s=0.1)
    ['V1', 'V5']
    """
    return _fit("fit_matrix", **locals())


@checked
def model_matrix(formula: str, data: Any, contrasts: str = Arguments.contrasts) -> pd.DataFrame:
    """R's model.matrix: the design of a formula, with R's column names in R's order.

    Rows with missing values are dropped, with a warning. As in R, an unused category keeps its column here,
    whereas a fit drops it.

    Parameters
    ----------
    formula : str
        The response may be left out, as in "~ a * b".
    data : table
    contrasts : {"treatment", "sum", "onehot"}

    Examples
    --------
    >>> from penreg import load_data, model_matrix
    >>> list(model_matrix("bwt ~ race + I(age^2)", load_data("birthwt")))
    ['(Intercept)', 'raceother', 'racewhite', 'I(age^2)']
    """
    table, context = as_table(data), Context()
    specification = ExpandedFormula(
        formula,
        table,
        one_of("contrasts", contrasts, ("treatment", "sum", "onehot")),
        lambda name: callable(caller_scope().get(name)),
    )
    evaluator = Evaluator(table, context, "learn", caller_scope())
    frame = specification.frame(evaluator, {})
    check_rows(len(frame.rows), frame.gaps, "omit")
    if frame.gaps:
        warn(f"{len(table) - len(frame.rows):,} of the {len(table):,} rows are dropped for missing values.")
    recipe = specification.recipe(frame, evaluator, drop_levels=False)
    transposed, intercept = design_matrix(recipe, frame, allow_sparse=False), recipe.intercept
    values = np.vstack([np.ones((int(intercept), len(frame.rows))), transposed]).T
    names = [INTERCEPT, *recipe.names] if intercept else recipe.names
    return pd.DataFrame(values, table.index[frame.rows], names, copy=False)


def scale(data: Any) -> Any:
    """R's scale() on the numeric columns: subtract each one's mean, and divide by its standard deviation.

    Parameters
    ----------
    data : table, Series or array
        Text, categorical and logical columns stay as they are. Missing values are skipped.

    Examples
    --------
    >>> from penreg import load_data, scale
    >>> float(scale(load_data("cars"))["POIDS"].std().round(9))
    1.0
    """
    if isinstance(data, pd.Series):
        return scale(data.to_frame()).iloc[:, 0].rename(data.name)
    if isinstance(data, np.ndarray):
        return scale(pd.DataFrame(data)).to_numpy().reshape(data.shape)
    table = data if isinstance(data, pd.DataFrame) else as_table(data)
    places = [at for at, dtype in enumerate(table.dtypes) if dtype.kind in "iuf"]
    numbers = table.iloc[:, places].astype(float)
    if len(constant := numbers.columns[numbers.min() == numbers.max()]):
        raise PenregError(f"{constant[0]!r} is constant, so it cannot be scaled. Drop it first.")
    result = table.copy(deep=False)
    result.isetitem(places, (numbers - numbers.mean()) / numbers.std())
    return result


@checked
def load(path: Any, functions: Mapping[str, Any] | None = None) -> Any:
    """The `Fit` or `CV` that `save` wrote. Loading runs no code from the file.

    Parameters
    ----------
    path : str or path
    functions : dict, optional
        By name, those of your own functions that the formula calls.

    Examples
    --------
    >>> import tempfile
    >>> from penreg import load, load_data, penlm
    >>> fit = penlm("CONSO ~ POIDS", load_data("cars"))
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     fit.save(f"{folder}/cars.penreg")
    ...     load(f"{folder}/cars.penreg").lambda_min == fit.lambda_min
    True
    """
    if not isinstance(functions, Mapping | None):
        raise PenregError('functions must be a dict by name, such as {"f": f}.')
    model, cv = modelfile.load(path, functions or {})
    return Fit(model) if cv is None else CV(Fit(model), cv)
