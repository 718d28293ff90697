"""Whether a Cox model's hazard ratios stay the same over time (Grambsch and Therneau, 1994)."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from penreg.arrays import Array, centred_within
from penreg.errors import PenregError, listing, warn
from penreg.losses.cox import Cox
from penreg.losses.kaplan_meier import KaplanMeier
from penreg.model.model import Model
from penreg.model.posterior import check_plain, kept_columns
from penreg.posterior.columns import raw_columns

NO_INFORMATION = 1e-10  # what is left of a column's, as a share of the whole


def schoenfeld_residuals(loss: Cox, x: Array, eta: Array) -> tuple[Array, Array]:
    """The rows of the events, by stratum and time, and their residuals."""
    risks, x = loss.risk_sets().at(eta), x - x.mean(axis=0)
    return risks.sets.events, risks.schoenfeld(x, risks.means(x))


def trend_tests(loss: Cox, x: Array, eta: Array, groups: Sequence[Array]) -> list[float]:
    """For each group of columns, the score test for adding their products with time, on the Kaplan-Meier scale."""
    risks = loss.risk_sets().at(eta)
    events, x = risks.sets.events, centred_within(x, loss.strata, loss.weights)
    x = x / np.sqrt(loss.normalised_weights @ x**2)
    time = 1 - KaplanMeier.of(loss.y[0], loss.y[1], start=loss.start_times).before(loss.y[0, events])
    time, means = time - time.mean(), risks.means(x)
    score = (loss.weights[events] * time) @ risks.schoenfeld(x, means)
    plain, cross, own = (risks.information(x, means, time**power) for power in range(3))
    left_over = own - cross @ np.linalg.solve(plain, cross)
    statistics = []
    for group in groups:
        variance = left_over[np.ix_(group, group)]
        defined = np.linalg.eigvalsh(variance)[0] > NO_INFORMATION * np.linalg.eigvalsh(plain[np.ix_(group, group)])[0]
        statistics.append(float(score[group] @ np.linalg.solve(variance, score[group])) if defined else np.nan)
    return statistics


def zph(model: Model) -> pd.DataFrame:
    from scipy.special import chdtrc

    loss, kept, x, eta = _cox_fit(model, "zph()")
    if model.path.diverging or not len(kept):
        raise PenregError("zph() needs at least one coefficient, and all of them finite. Drop the terms that separate.")
    terms = model.layout.term_of[kept]
    groups = {model.layout.term_labels[term]: np.flatnonzero(terms == term) for term in np.unique(terms)}
    members = [*groups.values(), np.arange(len(kept))]
    chisq, df = np.array(trend_tests(loss, x, eta, members)), np.array(list(map(len, members)))
    table = pd.DataFrame({"chisq": chisq, "df": df, "p": chdtrc(df, chisq)}, [*groups, "GLOBAL"])
    if np.isnan(chisq).any():
        warn(f"No test for {listing(table.index[np.isnan(chisq)])}: it varies at too few event times.")
    return table


def schoenfeld(model: Model) -> pd.DataFrame:
    loss, kept, x, eta = _cox_fit(model, 'type="schoenfeld"')
    events, residuals = schoenfeld_residuals(loss, x, eta)
    names = [model.layout.names[j] for j in kept]
    return pd.DataFrame(residuals, pd.Index(loss.y[0, events], name="time"), names)


def _cox_fit(model: Model, purpose: str) -> tuple[Cox, Array, Array, Array]:
    model.loss.need(Cox, purpose).check_likelihood(purpose, 'Check each cause with family="cox".')
    check_plain(model, purpose, "Write each curve as ns(x, 4), and a grouping as strata(g).")
    if not model.estimator.is_full_model:
        raise PenregError(f'{purpose} needs penalty="none". Refit the terms of selected(terms=True) with that.')
    problem, kept = model.problem(purpose), kept_columns(model)
    return problem.loss.need(Cox, purpose), kept, raw_columns(problem, kept), model.path.predict(problem)[0, 0]
