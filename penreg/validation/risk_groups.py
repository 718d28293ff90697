"""Rows in groups by their predicted risk: what became of each group, and the log-rank test between them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from penreg.arrays import TINY, Array
from penreg.losses.cox import Cox
from penreg.losses.kaplan_meier import cumulative_incidence
from penreg.resampling.splits import dense_codes

SINGULAR = 1e-10  # an eigenvalue of the scores' covariance, beside the largest


class LogRank(NamedTuple):
    statistic: float
    df: int
    is_robust: bool

    def p_value(self, is_pooled: bool) -> float:
        """Across folds each of two rows helps to predict the other, which can double the statistic's variance."""
        from scipy.special import chdtrc

        return float(chdtrc(self.df, self.statistic / (2 if is_pooled else 1))) if self.df else np.nan


def risk_groups(eta: Array, count: int) -> Array:
    """Each row's group, from 0 for the lowest risk. Tied rows stay together, so there may be fewer groups."""
    return dense_codes(np.searchsorted(np.quantile(eta, np.arange(1, count) / count), eta))


def observed_risk(loss: Cox, rows: Array, times: Array) -> Array:
    """The cumulative incidence among some rows. It is NaN after their last follow-up."""
    time, status = loss.y[:2, rows]
    risk = cumulative_incidence(time, status, loss.competing[rows], loss.weights[rows], loss.start_times[rows], times)
    return np.where(times <= time.max(), risk, np.nan)


def count_at_risk(loss: Cox, rows: Array, times: Array) -> Array:
    """As survfit counts them. A row that starts at time 0 is at risk then."""
    start, stop, at = loss.start_times[rows], loss.y[0, rows], times[:, None]
    return (((start < at) | (start == 0) & (at == 0)) & (at <= stop)).sum(axis=1)


def log_rank(loss: Cox, groups: Array, clusters: Array | None) -> LogRank:
    """survdiff's test, within any strata. With weights or clusters it is coxph's robust score test.

    A competing event counts as censoring, so the test is then of the cause's own hazard.
    """
    members = np.eye(groups.max() + 1)[groups]
    parts = np.zeros(members.shape)
    covariance: Array = np.zeros((members.shape[1], members.shape[1]))
    for stratum in np.unique(loss.strata):
        rows = np.flatnonzero(loss.strata == stratum)
        parts[rows], own = _in_stratum(loss, rows, members[rows])
        covariance += own
    if is_robust := clusters is not None or bool((loss.weights != 1).any()):
        sums = parts if clusters is None else np.column_stack([np.bincount(clusters, each) for each in parts.T])
        covariance = sums.T @ sums
    values, vectors = np.linalg.eigh(covariance)
    kept = values > SINGULAR * values.max()
    statistic = ((parts.sum(axis=0) @ vectors[:, kept]) ** 2 / values[kept]).sum()
    return LogRank(float(statistic), int(kept.sum()), is_robust)


def _in_stratum(loss: Cox, rows: Array, members: Array) -> tuple[Array, Array]:
    """Each row's part in the groups' observed less expected events; and their hypergeometric covariance."""
    (stop, status), weights = loss.y[:2, rows], loss.weights[rows]
    times, last = np.unique(stop, return_inverse=True)
    first = np.searchsorted(times, loss.start_times[rows], side="right")  # a row is at risk from `first` to `last`
    changes = np.zeros((len(times) + 1, members.shape[1]))
    np.add.at(changes, first, weights[:, None] * members)
    np.add.at(changes, last + 1, -weights[:, None] * members)
    by_group, events = np.cumsum(changes, axis=0)[:-1], np.bincount(last, weights * status)
    at_risk = np.maximum(by_group.sum(axis=1), TINY)
    shares, hazard = by_group / at_risk[:, None], events / at_risk

    def while_at_risk(values: Array) -> Array:
        sums = np.vstack([np.zeros(values.shape[1]), np.cumsum(values, axis=0)])
        return sums[last + 1] - sums[first]

    expected = members * while_at_risk(hazard[:, None]) - while_at_risk(hazard[:, None] * shares)
    parts = weights[:, None] * (status[:, None] * (members - shares[last]) - expected)
    spread = events * (at_risk - events) / np.maximum(at_risk - 1, 1)
    return parts, np.diag(spread @ shares) - shares.T @ (spread[:, None] * shares)
