"""Proximal stochastic gradient steps on dense rows."""

import numpy as np

from penreg.compiler import Index, Matrix, OutVector, RowScore, Vector, allocating_kernel

PURPOSE = "stochastic descent"

FETCHED = 64  # rows. Fetching many before using any lets their cache misses overlap.


@allocating_kernel
def steps(
    score_of: RowScore, parameter: float, z: Matrix, facts: Matrix, order: Index, batch: int, rate: float,
    l1: Vector, l2: Vector, lower: Vector, upper: Vector, remember: bool,
    coef: OutVector, memory: OutVector, average: OutVector,
) -> None:  # fmt: skip
    """Visit the rows `order` in batches. A row of `facts` holds y, the offset, and the weight (mean 1).

    With `remember` this is SAGA: `memory` keeps each row's last score and `average` their mean gradient.
    """
    n, p = z.shape
    change = np.zeros(p)
    threshold, shrink = rate * l1, 1 / (1 + rate * l2)
    keep = 1 / n if remember else 0.0
    block, block_facts = np.empty((FETCHED, p)), np.empty((FETCHED, 4))
    filled = 0
    for first in range(0, len(order), FETCHED):
        count = min(FETCHED, len(order) - first)
        for at in range(count):
            i = order[first + at]
            for j in range(p):
                block[at, j] = z[i, j]
            for j in range(3):
                block_facts[at, j] = facts[i, j]
            block_facts[at, 3] = memory[i]
        for at in range(count):
            eta = block_facts[at, 1]
            for j in range(p):
                eta += block[at, j] * coef[j]
            score = block_facts[at, 2] * score_of(eta, block_facts[at, 0], parameter)
            news = score - block_facts[at, 3]
            if remember:
                memory[order[first + at]] = score
            filled += 1
            if filled < batch and first + at + 1 < len(order):
                for j in range(p):
                    change[j] += news * block[at, j]
                continue
            each = 1 / filled
            for j in range(p):
                total = change[j] + news * block[at, j]
                moved = coef[j] + rate * (total * each + average[j])
                moved = (moved - min(max(moved, -threshold[j]), threshold[j])) * shrink[j]
                coef[j] = min(max(moved, lower[j]), upper[j])
                average[j] += total * keep
                change[j] = 0.0
            filled = 0
