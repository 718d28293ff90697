"""What to write instead of another package's formula."""

from __future__ import annotations

_SPLINE = "For a smooth curve, write ns(x, 4): a natural spline with four degrees of freedom."
_SHIFT = "Compute it as a column first, as with data.groupby(id)[x].shift() or .diff(), once the rows are sorted."
FIXED_EFFECTS = (
    "For fixed effects, add the factor as a term, with a penalty_factor of 0. For errors that respect its groups, "
    "add cluster(). Random effects and instruments are not available."
)

ALTERNATIVES = {
    **dict.fromkeys(["rcs", "pspline", "s", "te", "ti", "lo", "cr", "cc", "fp", "lsp", "nsk", "pb"], _SPLINE),
    **dict.fromkeys(["lag", "lead", "diff", "shift", "L", "d", "cumsum"], _SHIFT),
    **dict.fromkeys(["frailty", "Error", "absorb", "re"], FIXED_EFFECTS),
    **dict.fromkeys(["pol", "polym"], "Write poly(x, 2), and cross two of them with *."),
    **dict.fromkeys(["catg", "i"], "Write factor(x)."),
    **dict.fromkeys(["center", "standardize"], "Write scale(x), or scale(x, scale = FALSE)."),
    "strat": "Write strata(x).",
    "interaction": "Write a:b.",
    "ridge": 'Pass penalty="ridge", with a penalty_factor of 0 for the other terms.',
    "tt": "Split each subject's time into Surv(start, stop, event) rows, and compute the term as a column.",
    "Q": "Put the name between backticks.",
    "as.Date": 'Compare a date with text, as in day > "2020-01-31", or convert the column with pandas.to_datetime.',
}
