"""What R's own functions say of a fit with no penalty."""

from __future__ import annotations

import numpy as np
import pandas as pd

from penreg.arrays import LARGEST_EXPONENT, Array
from penreg.covariance.estimates import Estimates
from penreg.covariance.wald import critical_value, two_sided
from penreg.display.document import Block, Table, figure, p_value
from penreg.display.r_style import coefficient_table
from penreg.errors import number
from penreg.inference import uncertainty
from penreg.inference.profile import firth_intervals, profile_intervals
from penreg.inference.wording import errors_sentence
from penreg.losses.protocols import Inferable
from penreg.model import diagnostics
from penreg.model.coefficients import coefficient_array, leading_names, positions_of, row_names
from penreg.model.fit_warnings import warn_if_unconverged
from penreg.model.model import Model
from penreg.results.own_terms import ordinary_rows

SEPARATED_ERRORS = (
    "An error is NaN where separation leaves no finite estimate: that number is only where the solver stopped."
)


def with_aliased(model: Model, kept: Array, rows: Array, columns: list[str]) -> pd.DataFrame:
    table = np.full((len(row_names(model)), len(columns)), np.nan)
    table[positions_of(model, kept)] = rows
    return ordinary_rows(model, pd.DataFrame(table, row_names(model), columns))


def _wald_table(model: Model, found: Estimates) -> tuple[Array, Array]:
    """Estimates and errors on the fit's own scale, with a row for each response."""
    values, errors = (
        coefficient_array(model, model.path)[0],
        np.full((model.loss.n_responses, len(row_names(model))), np.nan),
    )
    places = positions_of(model, found.kept)
    images = uncertainty.on_own_scale(model, found.with_lone)
    errors[:, places] = np.where(
        found.diverges(images), np.nan, np.linalg.norm(images[..., : len(found.root)], axis=-1)
    )
    errors[:, places[(found.unsupported & ~found.diverging)[: len(places)]]] = np.nan
    return values, errors


def wald_summary(model: Model, found: Estimates) -> tuple[list[Block], pd.DataFrame]:
    """The tables of a fit that summary.lm and summary.glm do not cover."""
    uncertainty.warn_of_few_clusters(found.clusters)
    names, loss = leading_names(model) + model.layout.ordinary.names, model.loss
    values, errors = (each[:, : len(names)] for each in _wald_table(model, found))
    letter = "z" if np.isinf(found.df) else "t"
    headers = ["Estimate", "Std. Error", f"{letter} value", f"Pr(>|{letter}|)"]
    with np.errstate(divide="ignore", invalid="ignore"):
        numbers = np.array([values, errors, values / errors, two_sided(values / errors, found.df)])
    blocks: list[Block] = []
    for at, label in enumerate(loss.labels or (None,) if names else ()):
        caption = "Coefficients" if label is None else f"Coefficients of {label}"
        blocks += [*coefficient_table(names, numbers[:, at].T, headers, caption), ""]
    if found.concordance is not None:
        blocks += _survival_blocks(model, found, values[0], errors[0])
    if model.layout.random_terms and loss.in_response_units:
        blocks.append(f"Residual standard deviation: {figure(np.sqrt(found.noise))}.")
    blocks.append(errors_sentence(model, found.vcov, found.clusters))
    if (found.unsupported & ~found.diverging).any():
        blocks.append("An error is NaN where the estimate rests on one row or cluster.")
    if found.diverging.any():
        blocks.append(SEPARATED_ERRORS)
    columns = pd.MultiIndex.from_product([headers, loss.labels]) if loss.labels else headers
    return blocks, pd.DataFrame(numbers.reshape(len(columns), len(names)).T, names, columns)


def _survival_blocks(model: Model, found: Estimates, values: Array, errors: Array) -> list[Block]:
    from scipy.special import chdtrc

    half_width = critical_value(0.95, found.df) * errors
    ratios = np.exp(np.minimum([values, values - half_width, values + half_width], LARGEST_EXPONENT))
    rows = [[name, *map(figure, own)] for name, own in zip(row_names(model), ratios.T)]
    blocks: list[Block] = [Table(["", str(model.loss.ratio), "2.5 %", "97.5 %"], rows), ""] if rows else []
    blocks.append(f"Concordance: {found.concordance:.3f}.")
    if model.layout.has_own_penalties or "classical" not in model.loss.vcovs:
        return blocks  # such a likelihood ratio has no chi-squared distribution
    gain, df = model.path.null_deviance - model.path.deviance[0], len(found.kept)
    p = p_value(chdtrc(df, max(gain, 0)))
    test = f"Likelihood ratio test: {figure(gain)} on {df} df, p {p.replace('<', '< ') if '<' in p else f'= {p}'}."
    if found.vcov != "classical":
        test += " Unlike the errors above, it assumes independent rows."
    return [*blocks, test]


def confint(model: Model, level: float) -> pd.DataFrame:
    level, facts = number("level", level, 0, 1, strict=True), diagnostics.classical(model)
    warn_if_unconverged(model)
    headers = [f"{100 * tail:.6g} %" for tail in ((1 - level) / 2, (1 + level) / 2)]
    if facts is not None and not facts.as_glm:
        half_width = critical_value(level, facts.df) * facts.table[:, 1:2]
        return with_aliased(model, facts.kept, facts.table[:, :1] + half_width * np.array([-1, 1]), headers)
    found, loss = uncertainty.estimates(model, "confint()"), model.loss.need(Inferable, "confint()")
    uncertainty.warn_of_few_clusters(found.clusters)
    if loss.is_profiled and found.clusters is None and not (model.layout.smooths or model.layout.groupings):
        profiled = firth_intervals if model.penalty.reduces_bias else profile_intervals
        limits = profiled(model.problem("A profile likelihood"), model.path, found, level)
    else:
        limits = found.values[:, None] + (critical_value(level, found.df) * found.errors)[:, None] * np.array([-1, 1])
    responses = loss.contrasts()[0]
    tables = [with_aliased(model, found.kept, own, headers) for own in np.split(limits, len(responses) or 1)]
    return pd.concat(tables, keys=responses, names=["response", "term"]) if responses else tables[0]
