"""Differences that have a reason. "Coming from R" lists each once."""

import re

R_IS_UNSURE = (
    "not converge|iteration limit|alternation limit|may be infinite|numerically 0|step size|boundary|convergence"
)


def reason(case, question, ours, theirs, fit):
    """`ours` is the difference with penreg's warnings, and `theirs` R's warnings."""
    if "R fails" in ours:
        return "R finds no fit"
    if re.search("Separation|separated", ours):
        return "separated data have no finite estimates"
    if re.search(R_IS_UNSURE, theirs):
        return "R warns that its own fit is unsure"
    if "rests on one" in ours:
        return "no robust error rests on one row or cluster"
    return None
