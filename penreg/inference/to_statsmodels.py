"""The unpenalised model on the selected columns, from statsmodels."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from penreg.arrays import Array
from penreg.errors import PenregError, warn
from penreg.losses.protocols import Inferable
from penreg.model.choice import Choice
from penreg.model.coefficients import coefficient_array, positions_of, row_names
from penreg.model.model import Model
from penreg.model.posterior import check_plain, screened
from penreg.path.method import unpenalised
from penreg.path.models import Path
from penreg.posterior.columns import raw_columns


def to_statsmodels(model: Model, choice: Choice) -> Any:
    check_plain(model, "to_statsmodels()", "Use infer() and plot_diagnostics().")
    problem, labels = model.problem("to_statsmodels()"), model.trained().rows.labels
    columns = choice.path.support[choice.path.slopes[0].any(axis=0)]
    places = positions_of(model, columns)
    if not 0 < len(places) < problem.n:
        raise PenregError(
            f"With {len(columns):,} columns for {problem.n:,} rows, this model cannot be refitted. Choose another s."
        )
    loss = problem.loss.need(Inferable, "to_statsmodels()")
    names = np.array(row_names(model), object)[places[len(loss.cut_labels) :]]
    exog = pd.DataFrame(raw_columns(problem, columns), labels, names)
    response = pd.Series(problem.loss.y[0], labels, name=model.info.response)
    start = coefficient_array(model, _refit(model, columns))[0][:, places]
    try:
        results = loss.statsmodels_fit(response, exog, problem.offset, np.nan_to_num(start))
    except np.linalg.LinAlgError:
        raise PenregError("The selected columns have no unique unpenalised fit. Choose a larger s.") from None
    except PenregError:
        raise
    except ValueError:
        raise PenregError(
            "statsmodels' own steps leave the range that this link allows. Use infer(), or a log or logit link."
        ) from None
    if not model.estimator.is_full_model or screened(model):
        warn("These p-values and intervals ignore the selection of the columns, so they overstate the evidence.")
    return results


def _refit(model: Model, columns: Array) -> Path:
    """Our own unpenalised fit, from which statsmodels' undamped steps cannot go astray."""
    refit = unpenalised().path(model.problem().columns(columns), None)
    return replace(refit, support=columns[refit.support], aliased=())
