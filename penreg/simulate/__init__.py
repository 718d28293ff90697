"""Simulations with a known truth.

Examples
--------
>>> import penreg
>>> data, beta = penreg.simulate.confounded_blocks(n=50, d=20, r=2, s=3, seed=0)
>>> data.shape
(50, 21)
"""

from penreg.simulate.blocks import agghoo_study, confounded_blocks
from penreg.simulate.decomposition import bias_variance

__all__ = ["agghoo_study", "bias_variance", "confounded_blocks"]


def __dir__() -> list[str]:
    return __all__
