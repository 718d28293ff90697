"""Which levels of some factors meet. That is the pattern of their dummies' cross-products, whatever the weights."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache, cached_property
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from penreg.arrays import Array


class Crossing:
    """The products of every term's dummies with those of the `others`, a list of some terms."""

    def __init__(self, codes: Sequence[Array], sizes: Sequence[int], factor_of: Sequence[int], others: list[int]):
        self.codes, self.sizes, self.factor_of, self.others = codes, sizes, factor_of, others

    @cached_property
    def _pattern(self) -> tuple[list[tuple[int, int, Array, int]], Any]:
        """For each pair of terms, each row's cell and the count of cells. Then a matrix of each cell's position."""
        sizes, pairs, places = self.sizes, [], []
        tops, lefts = np.cumsum([0, *sizes]), np.cumsum([0, *(sizes[at] for at in self.others)])

        @cache
        def cells(first: int, second: int) -> tuple[Array, Array, Array]:
            if first == second:
                return self.codes[first], np.arange(sizes[first]), np.arange(sizes[first])
            of_rows, found = pd.factorize(self.codes[first].astype(np.int64) * sizes[second] + self.codes[second])
            return of_rows, *np.divmod(found, sizes[second])

        for term, top in enumerate(tops[:-1]):
            for other, left in zip(self.others, lefts):
                of_rows, rows, columns = cells(self.factor_of[term], self.factor_of[other])
                pairs.append((term, other, of_rows, len(rows)))
                places.append((rows + top, columns + left))
        rows, columns = map(np.concatenate, zip(*places))
        return pairs, sp.csr_array((np.arange(len(rows)), (rows, columns)), (tops[-1], lefts[-1]))

    def products(self, weights: Array, slopes: Sequence[Array | None]) -> Any:
        pairs, positions = self._pattern
        sums = []
        for term, other, of_rows, count in pairs:
            values = weights if slopes[term] is None else weights * slopes[term]
            sums.append(np.bincount(of_rows, values if slopes[other] is None else values * slopes[other], count))
        return sp.csr_array(
            (np.concatenate(sums)[positions.data], positions.indices, positions.indptr), positions.shape
        )
