"""What inference asks of a loss: its estimating equations at a fit."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from penreg.arrays import CHUNK, Array, pieces

CR2 = "CR2"  # the default with clusters
WITH_LEVERAGE = ("classical", "HC0", "HC1", "HC2", "HC3", CR2)
WITHOUT_LEVERAGE = ("classical", "HC0", "HC1", CR2)


@dataclass(frozen=True)
class Equations:
    """The parameters are any cut points, and then each response's coefficients in turn.

    `x` and `working_weights` give each row's leverage. Where the scores are `residuals` times `x`, as in a
    GLM, that leverage is exact.
    """

    x: Array  # (rows, columns)
    working_weights: Array
    information: Array
    residuals: Array | None = None  # (responses, rows), weighted
    own_scores: Array | None = None  # (rows, parameters), weighted
    own_classical: Array | None = None  # the classical covariance, if it is no multiple of the inverse information
    on_baseline: Array | None = None  # each row's score for the constant that a baseline hazard takes up
    dispersion: float = 1.0
    apart: bool = False  # each response is fitted on its own
    extra_df: float = 0.0  # what absorbed effects take from the rows; or, if negative, what a penalty gives back
    ridge: Array | None = None  # the part of the information that is a smooth's penalty
    in_response_units: bool = False  # CR2 then takes the rows to have one variance, whatever their weights

    @property
    def spent(self) -> float:
        """The degrees of freedom that the fit takes from its rows."""
        return self.extra_df + (self.x.shape[1] if self.apart else len(self.information))

    def total_score(self) -> Array:
        return self.scores().sum(axis=0) if self.residuals is None else (self.residuals @ self.x).ravel()

    def scores(self, residuals: Array | None = None) -> Array:
        if self.own_scores is not None:
            return self.own_scores
        residuals = self.residuals if residuals is None else residuals
        assert residuals is not None
        if len(residuals) == 1:
            return residuals.T * self.x
        return np.hstack([each[:, None] * self.x for each in residuals])


def cross_products(x: Array, weights: Array) -> Array:
    if len(weights) and weights.min() == weights.max():
        return weights[0] * (x.T @ x)
    root, total = np.sqrt(weights)[:, None], np.zeros(2 * x.shape[1:])
    for rows in pieces(len(x), max(CHUNK / (4 * x.shape[1] + 1), 4 * x.shape[1])):
        rooted = x[rows] * root[rows]
        total += rooted.T @ rooted
    return total
