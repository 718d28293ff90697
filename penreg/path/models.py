"""The models that a method returns."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np

from penreg.arrays import UNSAVED, Array, pieces
from penreg.errors import PenregError
from penreg.losses.protocols import NuisanceParameters
from penreg.problem.data import Data
from penreg.problem.groups import Groups
from penreg.problem.rows import Problem

PREDICTIONS = 2**22  # held at once: a few tens of megabytes


@dataclass(frozen=True)
class Path:
    """Models on the data's scale. Only the columns in `support` are stored; the rest are zero throughout."""

    lambdas: Annotated[Array, "models"]
    intercepts: Annotated[Array, "models responses"]
    support: Annotated[Array, "columns: support"]
    slopes: Annotated[Array, "models responses support"]
    scale: Annotated[Array, "support"]
    deviance: Annotated[Array, "models"]
    null_deviance: float
    kkt: Annotated[Array, "models"]
    nuisance: Annotated[Array, "models nuisance"] | None = None  # the loss's own parameters, such as cut points
    effects: Annotated[Array, "models effects"] | None = None  # the random or absorbed ones
    within_deviance: float | None = None  # of the null model with its effects
    n_ordinary: Annotated[int | None, UNSAVED] = None  # the first columns, if only they count towards a model's size
    sizes: Annotated[Array, "int: models"] | None = None  # where models were picked by size
    components: Annotated[Array, "int: models"] | None = None  # each model's count, where the solver makes them
    traces: tuple[Array, ...] = ()  # each model's objective by epoch
    actions: tuple[int, ...] = ()  # j + 1 as column j enters, and its negative as it leaves
    aliased: tuple[int, ...] = ()
    cut_short: bool = False  # the automatic grid ran out while the fit was still changing
    diverging: bool = False  # unpenalised coefficients were running off to infinity
    separated: bool = False  # it stopped before coefficients that a concave penalty let run off
    unfinished: bool = False  # the method's own budget ran out

    def __len__(self) -> int:
        return len(self.lambdas)

    @property
    def df(self) -> Array:
        """Each model's count of ordinary columns, or of components."""
        if self.components is not None:
            return self.components.copy()
        return self.slopes[..., : np.count_nonzero(self.is_ordinary)].any(axis=1).sum(axis=1)

    @property
    def is_ordinary(self) -> Array:
        """A mask of the columns in `support` that count towards a model's size."""
        return self.support < (np.inf if self.n_ordinary is None else self.n_ordinary)

    @property
    def dev_ratio(self) -> Array:
        if self.null_deviance == 0:
            return np.full(len(self), np.nan)
        return 1 - self.deviance / self.null_deviance

    def take(self, index: Array | Sequence[Any]) -> Path:
        slopes = self.slopes[index]
        used = np.flatnonzero(slopes.any(axis=(0, 1)))
        return replace(
            self,
            lambdas=self.lambdas[index],
            intercepts=self.intercepts[index],
            support=self.support[used],
            slopes=slopes[:, :, used],
            scale=self.scale[used],
            deviance=self.deviance[index],
            kkt=self.kkt[index],
            nuisance=None if self.nuisance is None else self.nuisance[index],
            effects=None if self.effects is None else self.effects[index],
            sizes=None if self.sizes is None else self.sizes[index],
            components=None if self.components is None else self.components[index],
            traces=tuple(self.traces[i] for i in index) if self.traces else (),
        )

    def predict(self, problem: Problem, rows: Array | slice = slice(None)) -> Array:
        """Linear predictors of shape (models, responses, rows), and after them any nuisance parameters."""
        models, responses, _ = self.slopes.shape
        eta = problem.x.product(self.support, self.slopes.reshape(models * responses, len(self.support)), rows)
        eta += self.intercepts.reshape(-1, 1)
        eta = eta.reshape(models, responses, -1)
        if problem.offset is not None:
            eta += problem.offset[:, rows]
        if problem.groups is not None and self.effects is not None:
            eta += (groups := problem.groups.rows(rows)).spread(self.known_effects(groups))[:, None]
        return self.with_nuisance(eta)

    def known_effects(self, groups: Groups | None = None) -> Array:
        """The effects, unless a model file left out any of them, or any that the rows of `groups` need."""
        assert self.effects is not None
        if np.isnan(self.effects).any() and (groups is None or np.isnan(groups.spread(self.effects)).any()):
            raise PenregError(
                'A model file holds its groups\' effects only at "lambda.min" and "lambda.1se", since more would give '
                "back each group's data. For another s, save that one model, as in fit.at(s).save(path)."
            )
        return self.effects

    def predict_comparably(self, problem: Problem, rows: Array) -> Array:
        """As `predict`, but a Cox model's are relative to the mean row: each fit would have an origin of its own."""
        at_means = (self.slopes @ problem.mean[self.support])[..., None]
        return problem.loss.relative_to(self.predict(problem, rows), at_means)

    def each_prediction(self, problem: Problem) -> Iterator[Array]:
        """Each model's linear predictors on all the rows, with few held at once."""
        return (eta for part in self.chunks(problem.n) for eta in part.predict(problem))

    def with_deviance(self, problem: Problem) -> Path:
        values = [problem.loss.value(eta) for eta in self.each_prediction(problem)]
        return replace(self, deviance=2 * problem.total * np.array(values))

    def with_best_nuisance(self, data: Data) -> Path:
        """The path with the nuisance parameters, such as cut points, that suit each model best."""
        if not (isinstance(loss := data.loss, NuisanceParameters) and loss.n_nuisance):
            return self
        assert isinstance(data, Problem)
        etas = replace(self, nuisance=None).each_prediction(data)
        return replace(self, nuisance=np.array([loss.best_nuisance(eta) for eta in etas]))

    def with_nuisance(self, eta: Array) -> Array:
        if self.nuisance is None:
            return eta
        return np.concatenate(
            [eta, np.broadcast_to(self.nuisance[..., None], (*self.nuisance.shape, eta.shape[-1]))], axis=1
        )

    @property
    def depth(self) -> int:
        """How many numbers `predict` gives for one model and row."""
        return self.slopes.shape[1] + (0 if self.nuisance is None else self.nuisance.shape[1])

    def leading(self, intercept: bool, cuts: int) -> Array:
        """What stands before the slopes: the intercept, or the cut points, or nothing."""
        if cuts and self.nuisance is not None:
            return self.nuisance[:, None, :cuts]
        return self.intercepts[..., None][..., : int(intercept)]

    def chunks(self, n: int) -> Iterator[Path]:
        """The path in parts whose predictions on n rows are of a bounded size."""
        step = PREDICTIONS // (n * self.depth)
        if step >= len(self):
            return iter([self])
        return (self.take(np.arange(part.start, part.stop)) for part in pieces(len(self), step))

    def slopes_on(self, columns: Array) -> Array:
        """Slopes on a rising set of columns."""
        if np.array_equal(columns, self.support):
            return self.slopes.copy()
        out, present = np.zeros((*self.slopes.shape[:2], len(columns))), np.isin(self.support, columns)
        out[:, :, np.searchsorted(columns, self.support[present])] = self.slopes[..., present]
        return out


def join(paths: Sequence[Path]) -> Path:
    """Models of one problem, end to end."""
    if len(paths) == 1:
        return paths[0]
    support, first = np.unique(np.concatenate([path.support for path in paths]), return_index=True)
    sizes = [path.sizes for path in paths if path.sizes is not None]
    effects = [path.effects for path in paths if path.effects is not None]
    components = [path.components for path in paths if path.components is not None]
    nuisance = [path.nuisance for path in paths if path.nuisance is not None]
    return replace(
        paths[0],
        nuisance=np.concatenate(nuisance) if nuisance else None,
        effects=np.concatenate(effects) if effects else None,
        components=np.concatenate(components) if components else None,
        support=support,
        scale=np.concatenate([path.scale for path in paths])[first],
        slopes=np.concatenate([path.slopes_on(support) for path in paths]),
        sizes=np.concatenate(sizes) if len(sizes) == len(paths) else None,
        traces=tuple(trace for path in paths for trace in path.traces),
        diverging=any(path.diverging for path in paths),
        separated=any(path.separated for path in paths),
        unfinished=any(path.unfinished for path in paths),
        lambdas=np.concatenate([path.lambdas for path in paths]),
        intercepts=np.concatenate([path.intercepts for path in paths]),
        deviance=np.concatenate([path.deviance for path in paths]),
        kkt=np.concatenate([path.kkt for path in paths]),
    )
