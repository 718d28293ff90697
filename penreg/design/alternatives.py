"""What to write instead of another package's formula."""

from __future__ import annotations

from penreg.design.syntax import Node, deparse

_SPLINE = "For a smooth curve, write s(x), which chooses its own smoothness, or ns(x, 4) for four degrees of freedom."
_SHIFT = "Compute it as a column first, as with data.groupby(id)[x].shift() or .diff(), once the rows are sorted."
_GROUPS = (
    "Write (1 | g) for random effects, y ~ x | g to absorb fixed ones, or cluster(g) for errors that respect groups."
)

_ALTERNATIVES = {
    **dict.fromkeys(["rcs", "pspline", "lo", "cr", "cc", "fp", "lsp", "nsk", "pb"], _SPLINE),
    **dict.fromkeys(["lag", "lead", "diff", "shift", "L", "d", "cumsum"], _SHIFT),
    **dict.fromkeys(["frailty", "Error", "absorb", "re"], _GROUPS),
    **dict.fromkeys(["pol", "polym"], "Write poly(x, 2), and cross two of them with *."),
    "catg": "Write factor(x).",
    "sunab": "Sun and Abraham's estimator for staggered adoption is not offered.",
    **dict.fromkeys(["sw", "sw0", "csw", "csw0", "mvsw"], "Fit each model in turn, with update()."),
    **dict.fromkeys(["center", "standardize"], "Write scale(x), or scale(x, scale = FALSE)."),
    "t2": "Write te(x, z), or with the main effects apart, ti(x) + ti(z) + ti(x, z).",
    **dict.fromkeys(["s", "te", "ti"], "A smooth is a term of its own, and cannot stand inside another call."),
    "strat": "Write strata(x).",
    **dict.fromkeys(["interaction", "paste", "paste0"], "For each combination, write a:b, or in strata(), a, b."),
    "ridge": 'Pass penalty="ridge", with a penalty_factor of 0 for the other terms.',
    "tt": "Split each subject's time into Surv(start, stop, event) rows, and compute the term as a column.",
    "Q": "Put the name between backticks.",
    "as.Date": 'Compare a date with text, as in day > "2020-01-31", or convert the column with pandas.to_datetime.',
}


def alternative(call: Node) -> str | None:
    return _instead_of_i(call) if call.value == "i" else _ALTERNATIVES.get(call.value)


def _instead_of_i(call: Node) -> str:
    """fixest's i(factor_var, var, ref) has a column for each level but ref, which holds var there."""
    given = {tag: part for tag, part in zip(call.tags, call.parts) if tag}
    unnamed = (part for tag, part in zip(call.tags, call.parts) if not tag)
    given |= zip([name for name in ("factor_var", "var", "ref", "keep") if name not in given], unnamed)
    if "var" in given and "ref" not in given and given["var"].kind in ("number", "text", "unary"):
        given["ref"] = given.pop("var")
    if "factor_var" not in given or given.keys() - {"factor_var", "var", "ref"}:
        return (
            "Its options are not offered. Recode the levels, and write factor(f), or factor(f):x for a slope in each."
        )
    levels, slope, ref = (deparse(given[name]) if name in given else None for name in ("factor_var", "var", "ref"))
    others = f"{levels} != {ref}" if ref is None or given["ref"].kind != "call" else f"!{levels} %in% {ref}"
    if slope is None and ref is None:
        return f"Write factor({levels})."
    if slope is None and ref is not None and given["ref"].kind != "call":
        return f'Write relevel(factor({levels}), "{ref.strip(chr(34))}").'
    if ref is None:
        return f"Write factor({levels}):{slope}. If {slope} is logical, put it inside as.numeric()."
    return f"Write factor({levels}):I({slope or 1} * ({others})). The reference has no estimate."
