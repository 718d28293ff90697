"""Checks of a Cox model's assumption."""

from __future__ import annotations

import numpy as np
import pandas as pd

from penreg.arrays import Array
from penreg.errors import PenregError, listing, warn
from penreg.inference.columns import raw_columns
from penreg.inference.proportional_hazards import schoenfeld_residuals, trend_tests
from penreg.losses.cox import Cox
from penreg.model import diagnostics
from penreg.model.model import Model


def zph(model: Model) -> pd.DataFrame:
    from scipy.special import chdtrc

    loss, kept, x, eta = _cox_fit(model, "zph()")
    if model.path.diverging or not len(kept):
        raise PenregError("zph() needs at least one coefficient, and all of them finite. Drop the terms that separate.")
    terms = model.layout.term_of[kept]
    groups = {model.layout.term_labels[term]: np.flatnonzero(terms == term) for term in np.unique(terms)}
    members = [*groups.values(), np.arange(len(kept))]
    chisq, df = np.array(trend_tests(loss, x, eta, members)), np.array(list(map(len, members)))
    table = pd.DataFrame({"chisq": chisq, "df": df, "p": chdtrc(df, chisq)}, [*groups, "GLOBAL"])
    if np.isnan(chisq).any():
        warn(f"No test for {listing(table.index[np.isnan(chisq)])}: it varies at too few event times.")
    return table


def schoenfeld(model: Model) -> pd.DataFrame:
    loss, kept, x, eta = _cox_fit(model, 'type="schoenfeld"')
    events, residuals = schoenfeld_residuals(loss, x, eta)
    names = [model.layout.names[j] for j in kept]
    return pd.DataFrame(residuals, pd.Index(loss.y[0, events], name="time"), names)


def _cox_fit(model: Model, purpose: str) -> tuple[Cox, Array, Array, Array]:
    if not isinstance(model.loss, Cox):
        raise PenregError(f'{purpose} is for family="cox", not {model.loss.title}.')
    if not model.is_unpenalised:
        raise PenregError(f'{purpose} needs penalty="none". Refit the terms of selected(terms=True) with that.')
    problem, kept = model.problem(purpose), diagnostics.kept_columns(model)
    assert isinstance(problem.loss, Cox)
    return problem.loss, kept, raw_columns(problem, kept), model.path.predict(problem)[0, 0]
