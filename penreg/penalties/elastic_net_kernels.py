"""The elastic net's violations in one pass, since every Newton step measures them."""

import math

from penreg.compiler import Matrix, OutMatrix, Vector, kernel

PURPOSE = "the lasso's solver"


@kernel
def violations(coef: Matrix, score: Matrix, table: Matrix, strength: float, scale: Vector, out: OutMatrix) -> float:
    """`PenaltyFunction.scaled_violation`."""
    threshold, ridge, lower, upper = table[0], table[1], table[2], table[3]
    worst = 0.0
    for k in range(len(coef)):
        for j in range(len(scale)):
            b, held = coef[k, j], strength * threshold[j]
            unmet = score[k, j] - strength * ridge[j] * b
            if b != 0:
                unmet, held = unmet - math.copysign(held, b), 0.0
            if math.isnan(unmet):
                out[k, j] = math.inf
            elif (unmet > 0 and b >= upper[j]) or (unmet < 0 and b <= lower[j]):
                out[k, j] = 0.0
            else:
                out[k, j] = max(abs(unmet) - held, 0.0) / scale[j]
            worst = max(worst, out[k, j])
    return worst
