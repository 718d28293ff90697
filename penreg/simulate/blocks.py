"""Agghoo against cross-validation, where true variables have correlated decoys (after Maillard, arXiv 2002.11553)."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from penreg.api import fit_matrix
from penreg.arrays import Array
from penreg.display import plots
from penreg.display.document import Block, Shown, Table, figure
from penreg.errors import PenregError, number, whole
from penreg.keywords import checked
from penreg.model.sizes import size_path
from penreg.path.sizes import Sizes
from penreg.resampling.agghoo import hold_out_families
from penreg.resampling.parallel import run_all
from penreg.resampling.splits import generator, training_mask

SHARED, SIGNAL, NOISE, HUBER_C = 0.8, 3.0, 0.3, 2.0


def _check_blocks(d: int, r: int, s: int) -> None:
    if whole("r", r, 1) * whole("s", s, 1) > whole("d", d, 1):
        raise PenregError(f"r={r} blocks of s={s} variables need d of at least {r * s}, not {d}.")


def _draw(n: int, d: int, r: int, s: int, random: np.random.Generator) -> tuple[Array, Array, Array]:
    x, beta = random.standard_normal((n, d)), np.zeros(d)
    x[:, : r * s] = (
        np.sqrt(SHARED) * random.standard_normal((n, r)).repeat(s, axis=1) + np.sqrt(1 - SHARED) * x[:, : r * s]
    )
    beta[: r * s : s] = SIGNAL / np.sqrt(r)
    return x, x @ beta + NOISE * random.standard_cauchy(n), beta


@checked
def confounded_blocks(
    n: int = 100, d: int = 1000, r: int = 10, s: int = 5, seed: int | None = 0
) -> tuple[pd.DataFrame, pd.Series]:
    """Data in which each predictive variable has decoys correlated 0.8 with it, under Cauchy noise of scale 0.3.

    Parameters
    ----------
    n, d : int
        Rows and variables.
    r, s : int
        The number of blocks, and the variables in each. Only a block's first is predictive; together they
        give a signal of standard deviation 3. The other ``d - r * s`` variables are independent normals.
    seed : int

    Returns
    -------
    data : DataFrame
        Columns y, x1, x2, and so on.
    beta : Series
        The true slopes.

    Examples
    --------
    >>> import penreg
    >>> data, beta = penreg.simulate.confounded_blocks(n=50, d=20, r=2, s=3, seed=0)
    >>> list(beta[beta != 0].index)
    ['x1', 'x4']
    """
    _check_blocks(d, r, s)
    x, y, beta = _draw(whole("n", n, 1), d, r, s, generator(seed))
    names = [f"x{j + 1}" for j in range(d)]
    return pd.DataFrame(np.column_stack([y, x]), columns=["y", *names]), pd.Series(beta, names, name="beta")


def _excess_at(shift: Array) -> Array:
    """E[phi(e - shift) - phi(e)] for Cauchy noise e, in closed form. Its second derivative is P(|e - shift| < c)."""

    def twice_integrated(u: Array | float) -> Array:
        u = np.asarray(u) / NOISE
        return NOISE**2 / np.pi * ((u * u - 1) * np.arctan(u) + u - u * np.log1p(u * u)) / 2

    return twice_integrated(shift + HUBER_C) - twice_integrated(shift - HUBER_C) - 2 * twice_integrated(HUBER_C)


def excess_risk(intercepts: Array, slopes: Array, beta: Array, r: int, s: int) -> Array:
    """A predictor's error on a new row is normal, so one Gauss-Hermite quadrature gives its excess Huber risk."""
    error = slopes - beta
    blocks = error[:, : r * s].reshape(len(error), r, s)
    variance = (error**2).sum(axis=1) + SHARED * ((blocks.sum(axis=2) ** 2).sum(axis=1) - (blocks**2).sum(axis=(1, 2)))
    nodes, weights = _quadrature()
    return _excess_at(intercepts[:, None] + np.sqrt(variance)[:, None] * nodes) @ weights


@functools.cache
def _quadrature() -> tuple[Array, Array]:
    nodes, weights = np.polynomial.hermite_e.hermegauss(200)
    return nodes, weights / weights.sum()


def _repetition(n: int, d: int, n_splits: int, size: int, task: tuple[int, int, int]) -> tuple[float, float, float]:
    """The excess risks of Agghoo, of cross-validation on the same splits, and of the best size in hindsight."""
    r, s, seed = task
    random = np.random.default_rng(seed)
    x, y, beta = _draw(n, d, r, s, random)
    model = fit_matrix(x, y, loss="huber", huber_c=HUBER_C)._model
    full, columns = size_path(model), np.arange(d)
    trains = [np.flatnonzero(training_mask(n, size, None, random)) for _ in range(n_splits)]
    families = hold_out_families(model.problem(), model.trained().method, Sizes(full.sizes, model.floor), trains, 1)
    members = [path.take([losses.argmin()]) for path, losses in families]
    intercept = np.mean([member.intercepts[:, 0] for member in members], axis=0)
    agghoo = excess_risk(
        intercept, np.mean([member.slopes_on(columns)[:, 0] for member in members], axis=0), beta, r, s
    )
    by_size = excess_risk(full.intercepts[:, 0], full.slopes_on(columns)[:, 0], beta, r, s)
    return agghoo[0], by_size[np.mean([losses for _, losses in families], axis=0).argmin()], by_size.min()


class AgghooStudy(Shown):
    """Mean excess risks, each divided by the mean of the best size in hindsight.

    Attributes
    ----------
    table : DataFrame
        For each `r` and `s`: `agghoo` and `cv`, their `difference`, a standard error for each of the three
        that respects the pairing, and the `oracle` risk that they are divided by.

    Examples
    --------
    >>> import penreg
    >>> len(penreg.simulate.agghoo_study(r=[2], s=[2], n=30, d=10, repetitions=2, n_splits=2, n_jobs=1).table)
    1
    """

    def __init__(self, table: pd.DataFrame, repetitions: int) -> None:
        self.table, self._repetitions = table, repetitions

    def plot(self, *, ax: Any = None) -> Any:
        """Plot Agghoo's risk less cross-validation's, with two standard errors, and return the Axes.

        Examples
        --------
        >>> import penreg
        >>> ax = penreg.simulate.agghoo_study(r=[2], s=[2], n=30, d=10, repetitions=2, n_splits=2, n_jobs=1).plot()
        """
        series = {
            f"s = {s}": (each["r"], each["difference"], 2 * each["difference_se"])
            for s, each in self.table.groupby("s")
        }
        return plots.draw_intervals(ax, series, "r, the number of blocks", "Agghoo less CV, relative excess risk")

    def _document(self) -> tuple[str, Sequence[Block]]:
        rows = [
            [
                f"{row.r}",
                f"{row.s}",
                *(f"{value:.3f}" for value in (row.agghoo, row.cv, row.difference, row.difference_se)),
                figure(row.oracle, 3),
            ]
            for row in self.table.itertuples()
        ]
        text = f"Excess Huber risk over that of the best size in hindsight, from {self._repetitions:,} repetitions."
        return "Agghoo against cross-validation", [
            text,
            "",
            Table(["r", "s", "Agghoo", "CV", "Difference", "SE", "Oracle risk"], rows),
        ]


@checked
def agghoo_study(
    r: Any = (3, 10, 30, 60),
    s: Any = (2, 5, 15),
    *,
    n: int = 100,
    d: int = 1000,
    n_splits: int = 10,
    train_fraction: float = 0.8,
    repetitions: int = 20,
    seed: int | None = 0,
    n_jobs: int | None = None,
) -> AgghooStudy:
    """Compare Agghoo with cross-validation by size, for the Huber lasso (c = 2) on `confounded_blocks`.

    Parameters
    ----------
    r, s : int or list of int
        The grid of designs.
    n, d : int
        Rows and variables.
    n_splits, train_fraction
        The splits, which the two methods share.
    repetitions : int
        Data sets for each design.
    seed : int
    n_jobs : int, optional
        Worker processes. By default, a long study uses the cores.

    Returns
    -------
    AgghooStudy
        With `table` and `plot()`.

    Examples
    --------
    >>> import penreg
    >>> study = penreg.simulate.agghoo_study(r=[2], s=[2, 3], n=30, d=10, repetitions=2, n_splits=2)
    >>> bool((study.table["cv"] >= 1).all())
    True
    """
    designs = list(itertools.product(np.atleast_1d(r).tolist(), np.atleast_1d(s).tolist()))
    for design in designs:
        _check_blocks(d, *design)
    size = whole("n", n, 4) - round((1 - number("train_fraction", train_fraction, 0, 1, strict=True)) * n)
    seeds = generator(seed).integers(2**62, size=whole("repetitions", repetitions, 2)).tolist()
    tasks = [(*design, each) for design in designs for each in seeds]
    work = functools.partial(_repetition, n, d, whole("n_splits", n_splits, 1), size)
    risks = np.array(
        run_all(work, tasks, len(tasks), "data sets", n_jobs, len(tasks) * n_splits * n > 30_000, "processes")
    )
    agghoo, cv, oracle = risks.reshape(len(designs), repetitions, 3).transpose(2, 0, 1)
    table = pd.DataFrame(designs, columns=["r", "s"])
    for name, risk in (("agghoo", agghoo), ("cv", cv), ("difference", agghoo - cv)):
        ratio = risk.mean(axis=1) / oracle.mean(axis=1)
        error = (risk - ratio[:, None] * oracle).std(axis=1, ddof=1) / np.sqrt(repetitions) / oracle.mean(axis=1)
        table[name], table[f"{name}_se"] = ratio, error
    return AgghooStudy(table.assign(oracle=oracle.mean(axis=1)), repetitions)
