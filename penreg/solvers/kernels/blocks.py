"""Block coordinate descent on a quadratic with a penalty l1 ||b_g|| + l2 ||b_g||^2 / 2 + own |b| on each group."""

import math

from penreg.compiler import Index, Matrix, OutMatrix, OutVector, Vector, helper, kernel

PURPOSE = "the group lasso's solver"

ROUNDING = 1e-12  # a score this close to its threshold leaves the group at zero
SMALL_STEP = 0.1  # as a share of the group's norm
TINY = 1e-290


@kernel
def gershgorin(gram: Matrix, edges: Index, out: OutVector) -> None:
    """A bound on the eigenvalues of each group's block, which is tight for orthonormal groups."""
    for g in range(len(out)):
        out[g] = TINY
        for i in range(edges[g], edges[g + 1]):
            total = 0.0
            for j in range(edges[g], edges[g + 1]):
                total += abs(gram[i, j])
            out[g] = max(out[g], total)


@helper
def _subtract_rows(gram: Matrix, first: int, last: int, change: Vector, score: OutVector) -> None:
    j = first
    while j + 4 <= last:  # four rows at a time quarter the traffic to `score`
        a, b, c, d = change[j], change[j + 1], change[j + 2], change[j + 3]
        for i in range(len(score)):
            score[i] -= a * gram[j, i] + b * gram[j + 1, i] + c * gram[j + 2, i] + d * gram[j + 3, i]
        j += 4
    for rest in range(j, last):
        a = change[rest]
        for i in range(len(score)):
            score[i] -= a * gram[rest, i]


@kernel
def sweep(
    gram: Matrix, edges: Index, bound: Vector, l1: Vector, l2: Vector, dead_zone: Matrix, slack: Vector,
    relaxation: float, sweeps: int, coef: OutMatrix, score: OutMatrix, change: OutMatrix,
) -> float:  # fmt: skip
    """Up to `sweeps` passes, keeping score = c - Gb. Returns the last one's worst violation over `slack`.

    Group g is the columns `edges[g]` to `edges[g + 1]` of every response, and `bound[g]` is at least the
    largest eigenvalue of its block of G. A score between the two rows of `dead_zone` leaves its coefficient at zero.
    Steps that change a group little are lengthened by `relaxation`.
    """
    worst = 0.0
    for _ in range(sweeps):
        worst = 0.0
        for g in range(len(bound)):
            first, last = edges[g], edges[g + 1]
            norm = moved = 0.0
            for k in range(len(coef)):
                for j in range(first, last):
                    net_score = score[k, j] + bound[g] * coef[k, j]
                    change[k, j] = net_score - min(max(net_score, dead_zone[0, j]), dead_zone[1, j])
                    norm += change[k, j] * change[k, j]
            norm = math.sqrt(norm)
            shrink = (1 - l1[g] / norm) / (bound[g] + l2[g]) if norm > l1[g] * (1 + ROUNDING) else 0.0
            for k in range(len(coef)):
                for j in range(first, last):
                    change[k, j] = shrink * change[k, j] - coef[k, j]
                    moved += change[k, j] * change[k, j]
            moved = math.sqrt(moved)
            if moved == 0:
                continue
            worst = max(worst, moved * (bound[g] + l2[g]) / slack[g])
            length = relaxation if moved < SMALL_STEP * shrink * norm else 1.0
            for k in range(len(coef)):
                for j in range(first, last):
                    change[k, j] *= length
                    coef[k, j] += change[k, j]
                _subtract_rows(gram, first, last, change[k], score[k])
        if worst <= 1:
            break
    return worst
