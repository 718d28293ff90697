"""Each row's leverage and influence, as R's influence.measures has them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd

from penreg.arrays import Array
from penreg.factoring import sound_triangle, triangle_inverse
from penreg.inference.nested import check_maximum_likelihood
from penreg.losses.protocols import Glm
from penreg.model.model import Model
from penreg.model.posterior import kept_columns
from penreg.posterior.columns import Conditioned
from penreg.posterior.leverage import WHOLE


class RowDiagnostics(NamedTuple):
    hat: Array
    rstandard: Array  # from deviance residuals
    rstudent: Array
    cooks_distance: Array
    standardised_pearson: Array


def row_diagnostics(model: Model, purpose: str) -> RowDiagnostics:
    check_maximum_likelihood(model, purpose, groups_too=False)
    problem = model.problem(purpose)
    loss, eta = problem.loss.need(Glm, purpose), model.path.predict(problem)
    x = Conditioned.of(problem, kept_columns(model)).x * np.sqrt(loss.working_weights(eta[0]))[:, None]
    triangle = sound_triangle(x.T @ x) if x.size else None
    basis = np.linalg.qr(x)[0] if triangle is None else x @ triangle_inverse(triangle)
    hat, spare_rows = np.vecdot(basis, basis), problem.n - x.shape[1]
    hat[hat > WHOLE] = 1
    left = np.where(hat < 1, 1 - hat, np.nan)  # a row that decides its own fit has no residual to judge
    deviance, pearson = (loss.residuals(eta, kind)[0, 0] for kind in ("deviance", "pearson"))
    with np.errstate(divide="ignore", invalid="ignore"):
        dispersion = loss.dispersion(eta, spare_rows)
        studentised = np.sign(deviance) * np.sqrt(deviance**2 + hat * pearson**2 / left)
        if not loss.known_dispersion or loss.n_nuisance:  # R scales all but the binomial's and Poisson's
            studentised /= np.sqrt((deviance @ deviance - deviance**2 / left) / (spare_rows - 1))
        error = np.sqrt(dispersion * left)
        cooks = (pearson / error) ** 2 * hat / (left * x.shape[1])
        return RowDiagnostics(hat, deviance / error, studentised, cooks, pearson / error)


def influence(model: Model) -> pd.DataFrame:
    columns = row_diagnostics(model, "influence()")._asdict()
    return pd.DataFrame(columns, model.trained().rows.labels).drop(columns="standardised_pearson")
