"""Whether a Cox model's hazard ratios stay the same over time (Grambsch and Therneau, 1994)."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from penreg.arrays import Array
from penreg.losses.cox import Cox
from penreg.losses.kaplan_meier import KaplanMeier

NO_INFORMATION = 1e-10  # what is left of a column's, as a share of the whole


def schoenfeld_residuals(loss: Cox, x: Array, eta: Array) -> tuple[Array, Array]:
    """The rows of the events, by stratum and time, and their residuals."""
    risks, x = loss.risk_sets().at(eta), x - x.mean(axis=0)
    return risks.sets.events, risks.schoenfeld(x, risks.means(x))


def trend_tests(loss: Cox, x: Array, eta: Array, groups: Sequence[Array]) -> list[float]:
    """For each group of columns, the score test for adding their products with time, on the Kaplan-Meier scale."""
    risks = loss.risk_sets().at(eta)
    events, x = risks.sets.events, loss.absorbed(x, loss.weights)
    x = x / np.sqrt(loss.share @ x**2)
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
