"""What R's own functions say of a fit with no penalty."""

from __future__ import annotations

import numpy as np
import pandas as pd
import scipy.sparse as sp

from penreg.arrays import Array
from penreg.design.groupings import RandomEffect
from penreg.display.document import Block, Table, figure, p_value
from penreg.display.r_style import coefficient_table, dispersion_line
from penreg.inference.findings import FIRTHS_TESTS
from penreg.inference.firth import FirthProfile, profiled_so_far
from penreg.inference.profile import profile_intervals
from penreg.inference.wording import error_lines
from penreg.losses.protocols import Glm, Inferable
from penreg.model import diagnostics
from penreg.model.coefficients import coefficient_array, leading_names, positions_of, row_names
from penreg.model.fit_warnings import warn_if_unconverged
from penreg.model.model import FIRTH, Model
from penreg.model.posterior import IntervalRequest
from penreg.posterior.estimand import Estimates, as_ratio
from penreg.posterior.normal import Posterior
from penreg.results.own_terms import ordinary_rows

SEPARATED_ERRORS = (
    "An error is NaN where separation leaves no finite estimate: that number is only where the solver stopped."
)


def r_columns(found: Estimates) -> tuple[list[str], Array]:
    """The headers and columns of R's table of coefficients."""
    headers = ["Estimate", "Std. Error", f"{found.letter} value", f"Pr(>|{found.letter}|)"]
    return headers, np.array([found.value, found.error, found.statistic, found.p_value])


def with_aliased(model: Model, kept: Array, rows: Array, columns: list[str]) -> pd.DataFrame:
    table = np.full((len(row_names(model)), len(columns)), np.nan)
    table[positions_of(model, kept)] = rows
    return ordinary_rows(model, pd.DataFrame(table, row_names(model), columns))


def _own_coefficients(model: Model, found: Posterior, count: int) -> Estimates:
    """The first coefficients as the fit reports them, rather than as contrasts, with a row for each response."""
    values, places = coefficient_array(model, model.path)[0], positions_of(model, found.kept)
    on_contrasts = model.loss.need(Inferable, "Inference").from_contrasts()
    images = sp.kron(on_contrasts, sp.eye_array(len(places))) @ found.with_lone
    own = np.where(found.diverges(images), np.nan, np.linalg.norm(images[:, : len(found.root)], axis=1))
    errors = np.full(values.shape, np.nan)
    errors[:, places] = np.where(
        (found.unsupported & ~found.diverging)[: len(places)], np.nan, own.reshape(len(values), len(places))
    )
    df = np.full(values.shape, found.df, float)
    if found.has_own_df:  # from the contrasts' own, which a model file holds too
        each = np.reshape(found.coefficients.df, (on_contrasts.shape[1], len(places)))
        df[:, places] = each if len(each) == len(values) else each.min(axis=0)
    return Estimates(values[:, :count], errors[:, :count], df[:, :count] if found.has_own_df else found.df)


def wald_summary(model: Model, found: Posterior) -> tuple[list[Block], pd.DataFrame]:
    """The tables of a fit that summary.lm and summary.glm do not cover."""
    names, loss = leading_names(model) + model.layout.ordinary.names, model.loss
    own = _own_coefficients(model, found, len(names))
    (headers, numbers), profile = r_columns(own), FirthProfile.of(model, found, IntervalRequest())
    if profile is not None:
        numbers[2:] = profile.tested(own, positions_of(model, found.kept))
    df = np.asarray(own.df) if found.has_own_df and own.letter == "t" else None
    blocks: list[Block] = []
    for at, label in enumerate(loss.labels or (None,) if names else ()):
        caption = "Coefficients" if label is None else f"Coefficients of {label}"
        blocks += [*coefficient_table(names, numbers[:, at].T, headers, caption, None if df is None else df[at]), ""]
    if found.concordance is not None:
        blocks += _survival_blocks(model, found, own)
    if model.layout.of_kind(RandomEffect) and loss.in_response_units:
        blocks.append(f"Residual standard deviation: {figure(np.sqrt(found.dispersion))}.")
    if (scatter := diagnostics.scatter_about_smooths(model)) is not None:
        blocks += _scatter_lines(model, scatter, found.is_robust)
    if (shares := diagnostics.variance_shares(model)) is not None:
        blocks.append(
            f"Intraclass correlation: {shares.intraclass:.3f}. Nakagawa's R-squared: {shares.marginal:.3f} marginal, "
            f"{shares.conditional:.3f} conditional."
        )
    blocks += [*[FIRTHS_TESTS] * bool(profile), *error_lines(model, found)]
    if (found.unsupported & ~found.diverging).any():
        blocks.append("An error is NaN where the estimate rests on one row or cluster.")
    if found.diverging.any():
        blocks.append(SEPARATED_ERRORS)
    columns = pd.MultiIndex.from_product([headers, loss.labels]) if loss.labels else headers
    table = pd.DataFrame(numbers.reshape(len(columns), len(names)).T, names, columns)
    return blocks, table if df is None or loss.labels else table.assign(df=df[0])


def _scatter_lines(model: Model, scatter: diagnostics.Scatter, is_robust: bool) -> list[str]:
    """What summary.gam prints of a Gaussian fit; and for counts, whether they vary too much."""
    if model.loss.quadratic and model.intercept:
        adjusted = 1 - (1 - model.path.dev_ratio[0]) * (model.info.nobs - 1) / scatter.df
        return [
            f"Residual standard deviation: {figure(np.sqrt(scatter.pearson_dispersion))}, on {scatter.df:,.1f} degrees "
            f"of freedom. Adjusted R-squared: {adjusted:.3f}."
        ]
    is_poisson = model.loss.need(Glm, "A dispersion").family_name.lower() == "poisson"
    return [dispersion_line(scatter.pearson_dispersion, scatter.df)] if is_poisson and not is_robust else []


def _survival_blocks(model: Model, found: Posterior, own: Estimates) -> list[Block]:
    from scipy.special import chdtrc

    ratios = as_ratio(np.vstack([own.value, *own.limits(0.95)]))
    rows = [[name, *map(figure, each)] for name, each in zip(row_names(model), ratios.T)]
    blocks: list[Block] = [Table(["", str(model.loss.ratio), "2.5 %", "97.5 %"], rows), ""] if rows else []
    blocks.append(f"Concordance: {found.concordance:.3f}.")
    if model.layout.by_reml or "classical" not in model.loss.vcovs:
        return blocks  # such a likelihood ratio has no chi-squared distribution
    gain, df = model.path.null_deviance - model.path.deviance[0], len(found.kept)
    p = p_value(chdtrc(df, max(gain, 0)))
    test = f"Likelihood ratio test: {figure(gain)} on {df} df, p {p.replace('<', '< ') if '<' in p else f'= {p}'}."
    if found.vcov != "classical":
        test += " Unlike the errors above, it assumes independent rows."
    return [*blocks, test]


def confint(model: Model, asked: IntervalRequest) -> pd.DataFrame:
    """Profile limits where R gives those, and otherwise Wald's."""
    level, facts = asked.level, None if asked.names_errors else diagnostics.classical(model)
    headers = [f"{100 * tail:.6g} %" for tail in ((1 - level) / 2, (1 + level) / 2)]
    if facts is not None and not facts.as_glm:
        warn_if_unconverged(model)
        return with_aliased(model, facts.kept, facts.estimates.limits(level).T, headers)
    found, loss = asked.posterior(model, "confint()"), model.loss.need(Inferable, "confint()")
    is_robust = found.clusters is not None or asked.vcov not in (None, "classical")
    if model.estimator is FIRTH and not is_robust:
        profile = FirthProfile(model, found, profiled_so_far(model) or {})
        limits = np.array([profile.limits(at, level) for at in range(len(found.values))])
    elif loss.is_profiled and not (is_robust or model.layout.special):
        limits = profile_intervals(model.problem("A profile likelihood"), model.path, found, level)
    else:
        limits = found.coefficients.limits(level).T
    responses = loss.contrasts()[0]
    tables = [with_aliased(model, found.kept, own, headers) for own in np.split(limits, len(responses) or 1)]
    return pd.concat(tables, keys=responses, names=["response", "term"]) if responses else tables[0]
