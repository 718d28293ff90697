"""What an inference says of its method, its assumptions, and any number that is missing."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from penreg.design.groupings import RandomEffect
from penreg.design.smooths.term import Smooth
from penreg.errors import listing
from penreg.inference.findings import FIRTHS_TESTS, Findings
from penreg.losses.cox import Cox
from penreg.losses.equations import CR2
from penreg.losses.protocols import Inferable
from penreg.model.fit_warnings import UNCONVERGED
from penreg.model.model import Model
from penreg.posterior.normal import BAYESIAN, MODEL_BASED, Posterior
from penreg.posterior.sandwich import TWO_WAY

INFLATED = 100  # a standard error this many times that of an uncorrelated column comes from near collinearity
HUGE_LOG_RATIO = 10  # a standard error on a log scale, for a change of one standard deviation


def title(model: Model) -> str:
    how = "" if model.estimator.is_full_model else " by double selection"
    return f"Inference{how} for {model.loss.title}"


def _classical_errors(model: Model) -> str:
    return model.loss.need(Inferable, "Inference").classical_errors


def error_kind(model: Model, kind: str, clusters: int | None, factor: str = "") -> str:
    if kind == "classical":
        return _classical_errors(model)
    name = "robust" if kind == "coxph" else kind
    return name if clusters is None else f"{name}, by {factor}" if factor else f"{name}, {clusters:,} clusters"


def errors_sentence(model: Model, kind: str, clusters: int | None, factor: str = "") -> str:
    name = {"coxph": "as in coxph", CR2: "CR2, with Satterthwaite's degrees of freedom"}.get(kind, kind)
    if kind == "classical":
        return f"Standard errors are {_classical_errors(model)}: they assume independent rows and a right model."
    if kind == BAYESIAN:
        return (
            "Standard errors are Bayesian, as in mgcv: they assume a right model. Those that involve a curve also "
            "allow for the uncertainty of its smoothness."
        )
    if kind == MODEL_BASED:
        return "Standard errors are model-based: they assume a right model, with normal random effects."
    if kind == TWO_WAY:
        return f"Standard errors are clustered two ways (HC1), the smaller of which has {clusters:,} clusters."
    if clusters is None:
        return f"Standard errors are robust ({name}): they assume independent rows, whatever their variances."
    where, units = (
        (f" on {factor}", f"its {clusters:,} levels of several rows") if factor else ("", f"the {clusters:,} clusters")
    )
    return f"Standard errors are clustered{where} ({name}): they assume that {units} are independent."


def separation_sentence(names: Sequence[str]) -> str:
    return (
        f"Separation leaves no finite estimate or standard error for {listing(dict.fromkeys(names))}: the number shown "
        "is only where the solver stopped."
    )


def error_lines(model: Model, found: Posterior) -> list[str]:
    lines = [errors_sentence(model, found.vcov, found.clusters, found.clustered_on)]
    if found.is_inflated:
        lines.append("With correlated effects on so few groups, they have Kenward and Roger's inflation.")
    if found.vcov == CR2:
        return lines
    if found.vcov == TWO_WAY and found.most_df is not None and not model.layout.of_kind(RandomEffect):
        return [*lines, "With so few, the degrees of freedom are Satterthwaite's for those clusters."]
    if found.most_df is not None and found.clusters is not None:
        return [*lines, "Degrees of freedom are the clusters less 1, or fewer for a term that the groups alone inform."]
    if found.sensitivities is not None:
        lines.append("Degrees of freedom are Satterthwaite's, as in lmerTest.")
    if found.most_df is not None and np.isfinite(found.most_df).any():
        lines.append(
            "A term that is constant within groups, or has a random slope, gets t on "
            f"{'at most ' * np.isfinite(found.df).item()}the count of groups less such coefficients."
        )
    return lines


def of_the_fit(model: Model, found: Posterior, is_profiled: bool) -> list[str]:
    if is_profiled:
        return [FIRTHS_TESTS, *error_lines(model, found)]
    law = "the normal distribution" if np.isinf(found.df) else f"t on {found.df:,.0f} degrees of freedom"
    if found.sensitivities is not None or (found.most_df is not None and np.isfinite(found.most_df).any()):
        law = "t on each one's own degrees of freedom"
    lines = [
        f"Estimates are {model.estimator.whose}, and intervals are Wald's, from {law}.",
        *error_lines(model, found),
    ]
    if model.loss.symmetric:
        lines.append(f"Each class is contrasted with {model.loss.classes[0]!r}.")
    return lines


def of_double_selection(model: Model, errors: Sequence[str], controls: Mapping[str, list[str]]) -> list[str]:
    counts = [len(each) for each in controls.values()] or [0]
    chosen = f"{min(counts):,}" if min(counts) == max(counts) else f"{min(counts):,} to {max(counts):,}"
    lines = [
        f"Each term is estimated without a penalty, adjusted for the columns that predict it or the response: {chosen} "
        f"of the formula's {model.layout.n_ordinary:,}. Lambda plays no part."
    ]
    if model.layout.absorbs and model.loss.classes:
        lines.append("That fit is conditional on the absorbed effects, or corrected for their bias.")
    if model.layout.of_kind(Smooth):
        lines.append("The smooths are always in, and unpenalised.")
    if isinstance(model.loss, Cox) and any("clustered" in line for line in errors):
        lines.append("With clusters, a survival model's 95% intervals from this method cover about 90%.")
    if model.layout.of_kind(RandomEffect):
        lines.append("The random effects are always in, and their variances are estimated again beside those columns.")
    return [
        *lines,
        "This assumes that few controls matter, beside the number of rows. A causal reading also needs every "
        "confounder in the formula, and no consequence of the term.",
        *dict.fromkeys(errors),
        "The intervals hold for a term chosen in advance. For one picked after seeing the fit, call infer() with all "
        "terms, and read the adjusted p-values.",
    ]


def notes(model: Model, questions: Sequence[Any], found: Findings) -> list[str]:
    rows, lines = found.coefficients, []
    if model.estimator.is_full_model and not model.converged:
        lines.append(UNCONVERGED)
    if joint := [each.label for each in questions if len(each.tested) > len(each.shown)]:
        lines.append(
            f"Tested jointly with the interactions that contain them: {listing(joint)}. Their own coefficients hold "
            "only where the other variables of those interactions are zero, or at their baseline."
        )
    if aliased := [row.name for row in rows if np.isnan(row.estimate)]:
        lines.append(
            f"No estimate for {listing(dict.fromkeys(aliased))}: constant, excluded, or spanned by other columns."
        )
    if diverging := [row.name for row in rows if row.diverges]:
        lines.append(separation_sentence(diverging))
    if lone := [row.name for row in rows if np.isnan(row.error) and not (np.isnan(row.estimate) or row.diverges)]:
        lines.append(f"No standard error for {listing(dict.fromkeys(lone))}, which rests on one row or cluster.")
    if untested := [test.label for test in found.tests if test.df and np.isnan(test.statistic)]:
        reason = "too few rows or clusters bear on all its columns at once"
        if model.path.diverging and model.estimator.is_full_model:
            reason = "Wald's test fails under separation"
        lines.append(f"No test of {listing(untested)}: {reason}.")
    if huge := _huge_errors(model, found):
        lines.append(
            f"The standard error of {listing(huge)} is very large, since other columns nearly determine it, or it "
            "nearly separates the rows. See vif(), and centre the variables in interactions and powers."
        )
    return lines


def _huge_errors(model: Model, found: Findings) -> list[str]:
    sd = dict(zip(model.layout.names, model.sd))
    typical = np.sqrt(model.path.null_deviance / model.info.nobs**2) if model.loss.in_response_units else np.inf
    limit = min(INFLATED * typical, np.inf if model.loss.ratio is None else HUGE_LOG_RATIO)
    return list(dict.fromkeys(row.name for row in found.coefficients if row.term and row.error * sd[row.name] > limit))
