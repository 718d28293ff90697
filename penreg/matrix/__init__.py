"""The design matrix, dense or sparse, and its standardised view."""

from typing import Any

import scipy.sparse as sp

from penreg.arrays import Array
from penreg.matrix.dense import Dense
from penreg.matrix.sparse import Sparse
from penreg.matrix.storage import Storage


def store(transposed: Any, normalised_weights: Array, own: bool = False) -> Storage:
    """A matrix with a row for each column of the design. It is copied, unless it is our `own`."""
    if sp.issparse(transposed):
        return Sparse.of(transposed, normalised_weights, own)
    return Dense.of(transposed, normalised_weights, own)
