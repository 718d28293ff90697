"""Sums over risk sets.

Rows are sorted by stratum, then by falling time. A tie is a run of rows with one stratum and time:
tie g covers the positions `ties[g]` to `ties[g + 1]`, and `fresh[g]` says that it opens a stratum.
"""

import math

import numpy as np

from penreg.compiler import Index, Matrix, OutMatrix, OutVector, Vector, allocating_kernel, helper, kernel

PURPOSE = "sums over risk sets"

PEAK, HAZARD, OWN_HAZARD, RISK_TERM, CROSS_TERM, EVENT_TERM = range(TABLE_WIDTH := 6)
EMPTY = 1e-9  # what rounding can leave of a risk set once all its rows have gone


@kernel
def risk_sums(
    eta: Vector, weights: Vector, status: Vector, order: Index, ties: Index, fresh: Index,
    efron: bool, want_value: bool, table: OutMatrix, risk: OutVector, expected: OutVector,
) -> float:  # fmt: skip
    """The log partial likelihood, with each row's expected count of events.

    Risks are kept relative to the running peak of eta, so nothing overflows. `table` gets, for each
    tie, that peak, the jump in hazard, Efron's discount for the tie's own events, and the Cholesky
    factor of the tie's 2 by 2 share of the Hessian.
    """
    value, peak, total = 0.0, -np.inf, 0.0
    for g in range(len(fresh)):
        if fresh[g]:
            peak, total = -np.inf, 0.0
        for at in range(ties[g], ties[g + 1]):
            if eta[order[at]] > peak:
                total *= math.exp(peak - eta[order[at]])
                peak = eta[order[at]]
        count, event_weight, event_risk = 0, 0.0, 0.0
        for at in range(ties[g], ties[g + 1]):
            i = order[at]
            risk[at] = math.exp(eta[i] - peak)
            total += weights[i] * risk[at]
            if status[i]:
                count += 1
                event_weight += weights[i]
                event_risk += weights[i] * risk[at]
                value += weights[i] * (eta[i] - peak)
        steps = count if efron else min(count, 1)
        hazard = own = q0 = q1 = q2 = 0.0
        for step in range(steps):
            fraction = step / steps
            inverse = 1 / (total - fraction * event_risk)
            jump = event_weight / steps * inverse
            if want_value:
                value += event_weight / steps * math.log(inverse)
            hazard += jump
            own += fraction * jump
            q0 += jump * inverse
            q1 += fraction * jump * inverse
            q2 += fraction * fraction * jump * inverse
        table[g, PEAK], table[g, HAZARD], table[g, OWN_HAZARD] = peak, hazard, own
        table[g, RISK_TERM] = math.sqrt(q0)
        table[g, CROSS_TERM] = q1 / math.sqrt(q0) if steps > 1 else 0.0
        table[g, EVENT_TERM] = math.sqrt(max(q2 - q1 * q1 / q0, 0.0)) if steps > 1 else 0.0
    cumulative = 0.0
    for g in range(len(fresh) - 1, -1, -1):
        if g + 1 == len(fresh) or fresh[g + 1]:
            cumulative = 0.0
        elif table[g, PEAK] != table[g + 1, PEAK]:
            cumulative *= math.exp(table[g, PEAK] - table[g + 1, PEAK])
        cumulative += table[g, HAZARD]
        for at in range(ties[g], ties[g + 1]):
            expected[order[at]] = risk[at] * (cumulative - status[order[at]] * table[g, OWN_HAZARD])
    return value


@helper
def _add_row(block: Matrix, data: Vector, columns: Index, starts: Index, i: int, weight: float, out: OutVector) -> None:
    if len(starts):
        for at in range(starts[i], starts[i + 1]):
            out[columns[at]] += weight * data[at]
    else:
        for j in range(len(block)):
            out[j] += weight * block[j, i]


@allocating_kernel
def risk_means(
    block: Matrix, data: Vector, columns: Index, starts: Index, weights: Vector, status: Vector, order: Index,
    ties: Index, fresh: Index, table: Matrix, risk: Vector, out: OutMatrix,
) -> None:  # fmt: skip
    """Fill A, for which A A' is the part of the Hessian that couples rows. `out` has a row per event term.

    The columns are the rows of `block`; or if there are any `starts`, those of a sparse matrix, which is by rows.
    """
    total, events = np.zeros(out.shape[1]), np.zeros(out.shape[1])
    filled = 0
    for g in range(len(fresh)):
        if g > 0 and (fresh[g] or table[g, PEAK] != table[g - 1, PEAK]):
            decay = 0.0 if fresh[g] else math.exp(table[g - 1, PEAK] - table[g, PEAK])
            for j in range(len(total)):
                total[j] *= decay
        tied = table[g, EVENT_TERM] > 0
        for at in range(ties[g], ties[g + 1]):
            i = order[at]
            weight = weights[i] * risk[at]
            _add_row(block, data, columns, starts, i, weight, total)
            if tied and status[i]:
                _add_row(block, data, columns, starts, i, weight, events)
        if table[g, RISK_TERM] > 0 and filled < len(out):
            for j in range(len(total)):
                out[filled, j] = table[g, RISK_TERM] * total[j] - table[g, CROSS_TERM] * events[j]
            filled += 1
        if tied and filled < len(out):
            for j in range(len(total)):
                out[filled, j] = table[g, EVENT_TERM] * events[j]
                events[j] = 0.0
            filled += 1


@helper
def _add(tree: OutVector, at_rank: OutVector, rank: int, weight: float) -> None:
    at_rank[rank] += weight
    node = rank + 1
    while node < len(tree):
        tree[node] += weight
        node += node & -node


@helper
def _clear(tree: OutVector, at_rank: OutVector, rank: int) -> None:
    at_rank[rank] = 0.0
    node = rank + 1
    while node < len(tree):
        tree[node] = 0.0
        node += node & -node


@helper
def _weight_below(tree: Vector, rank: int) -> float:
    total, node = 0.0, rank
    while node > 0:
        total += tree[node]
        node -= node & -node
    return total


@allocating_kernel
def concordance(
    rank: Index,
    weights: Vector,
    status: Vector,
    order: Index,
    ties: Index,
    fresh: Index,
    time: Vector,
    start: Vector,
    by_start: Index,
) -> float:
    """Harrell's C within strata, from a Fenwick tree of the weight still at risk by rank of the score.

    `by_start` sorts the rows by stratum, then by falling start: the order in which they leave the tree.
    """
    tree = np.zeros(len(rank) + 1)
    at_rank = np.zeros(len(rank))
    at_risk = agreeing = pairs = 0.0
    stratum_start = gone = 0
    for g in range(len(fresh)):
        if fresh[g]:
            for at in range(stratum_start, ties[g]):
                _clear(tree, at_rank, rank[order[at]])
            stratum_start, at_risk = ties[g], 0.0
            gone = stratum_start
        while gone < ties[g] and start[by_start[gone]] >= time[order[ties[g]]]:
            _add(tree, at_rank, rank[by_start[gone]], -weights[by_start[gone]])
            at_risk -= weights[by_start[gone]]
            gone += 1
        # A row censored at an event's time outlives it; two events at one time are no pair.
        for at in range(ties[g], ties[g + 1]):
            i = order[at]
            if not status[i]:
                _add(tree, at_rank, rank[i], weights[i])
                at_risk += weights[i]
        for at in range(ties[g], ties[g + 1]):
            i = order[at]
            if status[i] and at_risk > EMPTY * weights[i]:
                agreeing += weights[i] * (_weight_below(tree, rank[i]) + at_rank[rank[i]] / 2)
                pairs += weights[i] * at_risk
        for at in range(ties[g], ties[g + 1]):
            i = order[at]
            if status[i]:
                _add(tree, at_rank, rank[i], weights[i])
                at_risk += weights[i]
    return agreeing / pairs


@allocating_kernel
def weight_up_to(
    keys: Index, by_key: Index, weights: Vector, limits: Index, by_limit: Index, rank: Index, out: OutMatrix
) -> None:
    """For each row, the weight of those whose key is at most its limit: of lower rank, with ties as half; and all."""
    tree = np.zeros(len(rank) + 1)
    at_rank = np.zeros(len(rank))
    total, added = 0.0, 0
    for i in by_limit:
        while added < len(keys) and keys[by_key[added]] <= limits[i]:
            _add(tree, at_rank, rank[by_key[added]], weights[by_key[added]])
            total += weights[by_key[added]]
            added += 1
        out[0, i], out[1, i] = _weight_below(tree, rank[i]) + at_rank[rank[i]] / 2, total
