"""Type III hypotheses: a term's differences, averaged with equal weights over the factors that it interacts with."""

from __future__ import annotations

from functools import reduce

import numpy as np

from penreg.arrays import Array
from penreg.design.ordinary import Ordinary, coding_matrix
from penreg.design.recipe import Layout, Recipe


def type3_hypothesis(layout: Layout, term: int) -> Array:
    """The combinations of coefficients that are zero under it, whatever the contrasts. Other numbers are at 0."""
    if not isinstance(layout, Recipe):
        return 1.0 * (np.flatnonzero(layout.term_of == term)[:, None] == np.arange(len(layout.term_of)))
    variables, terms = layout.variables, layout.of_kind(Ordinary)
    own = dict(terms[term].parts)

    def compared(variable: int) -> Array:
        """Levels are set against the first, unless no simpler term takes up their mean."""
        each = np.eye(len(variables[variable].levels or variables[variable].suffixes))
        return each if own[variable] in ("numbers", "indicators") else each[1:] - each[0]

    def block(other: Ordinary) -> Array:
        codings, factors = {part.variable: coding_matrix(variables, part) for part in other.parts}, []
        for variable in sorted(own.keys() | codings.keys()):
            levels = variables[variable].levels
            if variable not in own:
                factors.append(codings[variable].mean(axis=0, keepdims=True) * bool(levels))
            elif variable not in codings:
                factors.append(compared(variable).sum(axis=1, keepdims=True) * bool(levels))
            else:
                factors.append(compared(variable) @ codings[variable])
        return np.asarray(reduce(lambda fast, slow: np.kron(slow, fast), factors))

    found = np.hstack([block(other) for other in terms])
    found[np.abs(found) < 1e-12] = 0  # polynomial contrasts sum to rounding
    return np.pad(found, ((0, 0), (0, len(layout.term_of) - found.shape[1])))
