"""The bias and variance of predictions along lambda."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from penreg.api import fit_matrix
from penreg.arrays import Array
from penreg.display import plots
from penreg.display.document import Block, Shown, Table, figure
from penreg.errors import PenregError, number, whole
from penreg.resampling.parallel import run_all
from penreg.resampling.splits import generator


class BiasVariance(Shown):
    """The expected squared error of predictions, in its three parts.

    Attributes
    ----------
    table : DataFrame
        Columns `lambda_`, `bias2`, `variance`, `noise`, and their sum `total`.

    Examples
    --------
    >>> import numpy as np, penreg
    >>> list(penreg.simulate.bias_variance(np.eye(9, 2), [1, 2], n=20).table)
    ['lambda_', 'bias2', 'variance', 'noise', 'total']
    """

    def __init__(self, table: pd.DataFrame) -> None:
        self.table = table

    def plot(self, *, ax: Any = None) -> Any:
        """Plot each part along lambda, with the least total marked, and return the Axes.

        Examples
        --------
        >>> import numpy as np, penreg
        >>> ax = penreg.simulate.bias_variance(np.eye(9, 2), [1, 2], n=20).plot()
        """
        names = {"total": "Total", "bias2": "Squared bias", "variance": "Variance", "noise": "Noise"}
        lambdas = self.table["lambda_"].to_numpy()
        curves = {label: (lambdas, self.table[name].to_numpy()) for name, label in names.items()}
        best = {"least total": lambdas[self.table["total"].argmin()]}
        return plots.draw_curves(ax, curves, "lambda", "Expected squared error", best)

    def _document(self) -> tuple[str, Sequence[Block]]:
        best = int(self.table["total"].argmin())
        shown = np.union1d(np.linspace(0, len(self.table) - 1, 8).astype(int), [best])
        rows = [["least" * int(at == best), *map(figure, self.table.iloc[at])] for at in shown]
        return "Bias and variance of predictions", [Table(["", *self.table], rows)]


def _slopes(x: Any, mean: Array, sigma: float, arguments: dict[str, Any], seed: int) -> Array:
    y = mean + sigma * np.random.default_rng(seed).standard_normal(len(mean))
    return fit_matrix(x, y, **arguments).coef(list(arguments["lambda_"])).to_numpy()


def bias_variance(
    x: Any,
    beta: Any,
    sigma: float = 1.0,
    *,
    penalty: str = "ridge",
    n: int = 200,
    seed: int | None = 0,
    n_jobs: int | None = None,
    **arguments: Any,
) -> BiasVariance:
    """Squared bias, variance and noise along lambda, for the model ``y = x @ beta + sigma * noise``.

    The rows of `x` stay fixed, the normal noise is drawn `n` times, and errors are averaged over those rows.

    Parameters
    ----------
    x : array or table of numbers
    beta : array
        The true slopes, one for each column. A Series is matched to a table's columns by name.
    sigma : float
        The noise's standard deviation.
    penalty : str
    n : int
        How many responses to draw.
    seed, n_jobs
        As in `Fit.cv`.
    **arguments
        Passed to `fit_matrix`, such as `lambda_`, `alpha` and `lambda_scale`.

    Returns
    -------
    BiasVariance
        With `table` and `plot()`.

    Examples
    --------
    >>> import penreg
    >>> x = penreg.scale(penreg.load_data("cars"))[["CYLINDREE", "PUISSANCE", "POIDS"]]
    >>> table = penreg.simulate.bias_variance(x, [0.8, 0.1, 1.4], sigma=0.65, n=50).table
    >>> bool(table["variance"].iloc[0] < table["variance"].iloc[-1])
    True
    """
    if isinstance(x, pd.DataFrame) and isinstance(beta, pd.Series):
        beta = beta.reindex(x.columns)
    x, beta = np.asarray(x, float), np.asarray(beta, float)
    if x.ndim != 2 or beta.shape != x.shape[1:] or not np.isfinite(x @ beta).all():
        raise PenregError("x must be a matrix without missing values, and beta must have a slope for each column.")
    mean, sigma, random = x @ beta, number("sigma", sigma, strict=True), generator(seed)
    first = fit_matrix(x, mean + sigma * random.standard_normal(len(x)), penalty=penalty, **arguments)
    arguments |= {"penalty": penalty, "lambda_": first.lambdas, "dfmax": None}
    seeds = random.integers(2**62, size=whole("n", n, 2)).tolist()
    draws = np.array(
        run_all(partial(_slopes, x, mean, sigma, arguments), seeds, n, "responses", n_jobs, x.size > 10**5)
    )
    design = np.column_stack([np.ones(len(x)), x])[:, x.shape[1] + 1 - draws.shape[1] :]
    centre = draws.mean(axis=0)
    variance = sum(((design @ (draw - centre)) ** 2).mean(axis=0) for draw in draws) / (n - 1)
    # The mean of n draws has a variance of its own, which is not bias.
    bias2 = np.maximum(((design @ centre - mean[:, None]) ** 2).mean(axis=0) - variance / n, 0)
    parts = {"bias2": bias2, "variance": variance, "noise": sigma**2}
    return BiasVariance(pd.DataFrame({"lambda_": first.lambdas, **parts, "total": bias2 + variance + sigma**2}))
