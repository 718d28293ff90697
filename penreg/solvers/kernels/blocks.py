"""Block coordinate descent on a quadratic with a penalty l1 ||b_g|| + l2 ||b_g||^2 / 2 on each group."""

import math

import numpy as np

from penreg.compiled import Index, Matrix, OutMatrix, Vector, kernel


@kernel
def sweep(
    gram: Matrix, edges: Index, bound: Vector, l1: Vector, l2: Vector, slack: Vector, sweeps: int,
    coef: OutMatrix, score: OutMatrix,
) -> float:  # fmt: skip
    """Up to `sweeps` passes, keeping score = c - Gb. Returns the last one's worst violation over `slack`.

    Group g is the columns `edges[g]` to `edges[g + 1]` of every response, and `bound[g]` is at least the
    largest eigenvalue of its block of G.
    """
    target = np.empty(coef.shape)
    worst = 0.0
    for _ in range(sweeps):
        worst = 0.0
        for g in range(len(bound)):
            norm = moved = 0.0
            for k in range(len(coef)):
                for j in range(edges[g], edges[g + 1]):
                    target[k, j] = score[k, j] + bound[g] * coef[k, j]
                    norm += target[k, j] * target[k, j]
            norm = math.sqrt(norm)
            shrink = (1 - l1[g] / norm) / (bound[g] + l2[g]) if norm > l1[g] * (1 + 1e-12) else 0.0
            for k in range(len(coef)):
                for j in range(edges[g], edges[g + 1]):
                    change = shrink * target[k, j] - coef[k, j]
                    if change != 0:
                        coef[k, j] = shrink * target[k, j]
                        moved += change * change
                        for i in range(len(gram)):
                            score[k, i] -= change * gram[j, i]
            worst = max(worst, math.sqrt(moved) * (bound[g] + l2[g]) / slack[g])
        if worst <= 1:
            break
    return worst
