"""What to write instead of another package's formula."""

from __future__ import annotations

_SPLINE = "For a smooth curve, write s(x), which chooses its own smoothness, or ns(x, 4) for four degrees of freedom."
_SHIFT = "Compute it as a column first, as with data.groupby(id)[x].shift() or .diff(), once the rows are sorted."
_GROUPS = (
    "Write (1 | g) for random effects, y ~ x | g to absorb fixed ones, or cluster(g) for errors that respect groups."
)

ALTERNATIVES = {
    **dict.fromkeys(["rcs", "pspline", "lo", "cr", "cc", "fp", "lsp", "nsk", "pb"], _SPLINE),
    **dict.fromkeys(["lag", "lead", "diff", "shift", "L", "d", "cumsum"], _SHIFT),
    **dict.fromkeys(["frailty", "Error", "absorb", "re"], _GROUPS),
    **dict.fromkeys(["pol", "polym"], "Write poly(x, 2), and cross two of them with *."),
    **dict.fromkeys(["catg", "i"], "Write factor(x)."),
    **dict.fromkeys(["center", "standardize"], "Write scale(x), or scale(x, scale = FALSE)."),
    **dict.fromkeys(["ti", "t2"], "Write te(x, z), which holds the main effects too."),
    **dict.fromkeys(["s", "te"], "A smooth is a term of its own, and cannot stand inside another call."),
    "strat": "Write strata(x).",
    "interaction": "Write a:b.",
    "ridge": 'Pass penalty="ridge", with a penalty_factor of 0 for the other terms.',
    "tt": "Split each subject's time into Surv(start, stop, event) rows, and compute the term as a column.",
    "Q": "Put the name between backticks.",
    "as.Date": 'Compare a date with text, as in day > "2020-01-31", or convert the column with pandas.to_datetime.',
}
