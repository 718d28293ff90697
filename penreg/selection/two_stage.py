"""Methods that wrap another one. A fold repeats both of their stages."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from penreg.arrays import Array
from penreg.errors import PenregError
from penreg.selection.cross_validation import cross_validate
from penreg.selection.scoring import model_chunks
from penreg.selection.splits import generator, random_folds
from penreg.solvers.method import Exact, Method
from penreg.solvers.path import Path, join
from penreg.solvers.problem import Data, Problem
from penreg.solvers.space import Space
from penreg.solvers.unpenalised import Unpenalised


@dataclass(frozen=True)
class Relaxed(Method):
    """gamma times the penalised fit, plus 1 - gamma times the unpenalised fit on its non-zero columns."""

    inner: Method = field(kw_only=True)
    gamma: float = field(kw_only=True)

    title = "relaxed fit"
    promises_tol = False
    on_penalised_path = False

    def path(self, data: Data, lambdas: Array | None) -> Path:
        return self._blend(data, self.inner.path(data, lambdas))

    def sized(self, data: Data, floor: float) -> Path:
        return self._blend(data, self.inner.sized(data, floor))

    def _blend(self, data: Data, path: Path) -> Path:
        assert isinstance(data, Problem)
        refits: dict[bytes, Path] = {}
        each = []
        for at, slopes in enumerate(path.slopes):
            active = path.support[slopes.any(axis=0)]
            if len(active) + data.intercept >= data.n:  # nothing but the penalty pins such a model down
                each.append(path.take([at]))
                continue
            if active.tobytes() not in refits:
                options = replace(self.options.columns(active), factors=None, terms=None)
                refit = Unpenalised(options).path(data.columns(active), None)
                refits[active.tobytes()] = replace(refit, support=active[refit.support])
            each.append(refits[active.tobytes()])
        free, gamma = join(each), self.gamma
        blend = replace(
            path,
            intercepts=gamma * path.intercepts + (1 - gamma) * free.intercepts,
            slopes=gamma * path.slopes + (1 - gamma) * free.slopes_on(path.support),
            kkt=path.kkt if gamma == 1 else np.full(len(path), np.nan),
            traces=(),
            diverging=path.diverging or (gamma < 1 and free.diverging),
            unfinished=path.unfinished or (self.inner.promises_tol and path.kkt.max() > self.options.tol),
        )
        values = [data.loss.value(eta) for part in model_chunks(blend, data.n) for eta in data.predict(part)]
        return replace(blend, deviance=2 * data.total * np.array(values))

    def with_options(self, **changes: object) -> Relaxed:
        return replace(super().with_options(**changes), inner=self.inner.with_options(**changes))

    def describe(self) -> list[str]:
        blend = f"{self.gamma:g} of the penalised fit and {1 - self.gamma:g} of the unpenalised fit on its columns"
        return [*self.inner.describe(), f"Relaxed with gamma = {self.gamma:g}: {blend}."]


PILOTS = {"ridge": 0.0, "lasso": 1.0, "none": 1.0}


@dataclass(frozen=True)
class Adaptive(Method):
    """Each penalty factor is divided by the size of its standardised pilot coefficient, to a power.

    The factors are not rescaled afterwards: their sum is ruled by the smallest pilot coefficient, and
    would give lambda another meaning in every fold.
    """

    inner: Method = field(kw_only=True)
    pilot: str = field(kw_only=True)
    power: float = field(kw_only=True)

    title = "adaptive fit"

    def settled(self, data: Data) -> Method:
        assert isinstance(data, Problem)
        options = replace(self.options, alpha=PILOTS[self.pilot], nlambda=None, lambda_min_ratio=None, dfmax=None)
        if self.pilot == "none":
            if data.p + data.intercept >= data.n:
                raise PenregError('An unpenalised pilot needs more rows than columns. Use pilot="ridge".')
            pilot = Unpenalised(replace(options, terms=None)).path(data, None)
        else:
            path = Exact(options).path(data, None)
            folds = random_folds(data.n, min(10, data.n), data.loss.strata(), generator(0))
            measure = next(iter(data.loss.measures.values()))
            pilot = path.take([cross_validate(data, Exact(options), path.lambdas, folds[None], measure).best])
        sizes = np.zeros(data.p)
        if options.terms is None:
            sizes[pilot.support] = np.linalg.norm(pilot.slopes[0] * pilot.scale, axis=0)
        else:
            objective = Space(data, replace(options, terms=None, standardize=True)).objective
            for term in np.unique(options.terms[pilot.support]):
                own = options.terms[pilot.support] == term
                coef = (pilot.slopes[0, 0] * np.sqrt(data.variance[pilot.support]))[own]
                sizes[options.terms == term] = np.sqrt(coef @ objective.gram(pilot.support[own]) @ coef)
        base = np.ones(data.p) if options.factors is None else options.factors
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.inner.with_options(factors=np.where(base == 0, 0, base / sizes**self.power))

    def path(self, data: Data, lambdas: Array | None) -> Path:
        return self.settled(data).path(data, lambdas)

    def sized(self, data: Data, floor: float) -> Path:
        return self.settled(data).sized(data, floor)

    def with_options(self, **changes: object) -> Adaptive:
        return replace(super().with_options(**changes), inner=self.inner.with_options(**changes))

    def describe(self) -> list[str]:
        pilot = "the unpenalised fit" if self.pilot == "none" else f"a {self.pilot} fit at its lambda.min"
        return [f"Adaptive: each penalty is divided by |coefficient|^{self.power:g} from {pilot}."]
