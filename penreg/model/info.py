"""What a summary says about a fit, as plain data."""

from __future__ import annotations

from dataclasses import dataclass, field


@dataclass(frozen=True)
class FitInfo:
    call: str
    response: str
    nobs: int
    dropped: int  # rows with missing values
    gaps: dict[str, int]  # missing values, by variable
    weightless: int
    weighted: bool
    offset: str | bool  # the offset argument: a column's name, or whether there was one
    lambda_scale: str
    standardize: bool
    automatic: bool  # the lambdas were not given
    as_glm: bool
    solver: str
    tol: float
    has_lambda: bool = True
    notes: tuple[str, ...] = ()
    filled: dict[str, int] = field(default_factory=dict)  # imputed values, by column
    events: int | None = None
    clusters: int | None = None
    limited: bool = False
    weights_column: str | None = None
    perfect: int = 0  # rows dropped since an absorbed effect fits them perfectly
    perfect_groups: int = 0
    perfect_levels: tuple[dict[str, float], ...] = ()  # for each absorbed factor, those levels with their pulls
    outside_subset: int = 0
    random_sd: tuple[float, ...] = ()  # of each random term
    unpenalised_terms: tuple[str, ...] = ()  # those with a penalty factor of 0
    promises_tol: bool = True  # its solver does, so a larger violation means that it did not converge
