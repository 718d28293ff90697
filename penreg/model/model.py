"""What a fit holds."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from penreg.arrays import Array
from penreg.design.functions import CONSTANTS, LITERALS
from penreg.design.recipe import Layout, MatrixLayout, Recipe
from penreg.design.rows_used import RowsUsed
from penreg.errors import PenregError
from penreg.losses.base import Loss
from penreg.model.info import FitInfo
from penreg.model.spec import Spec, Step
from penreg.model.stored import StoredResults
from penreg.path.method import Method
from penreg.path.models import Path
from penreg.path.sizes import Sizes
from penreg.penalties.base import Penalty
from penreg.problem.data import Data
from penreg.problem.rows import Problem
from penreg.resampling.criteria import Criteria
from penreg.resampling.new_groups import outermost_random_factor
from penreg.resampling.request import FoldRequest
from penreg.smoothing.reml import Smoothness


@dataclass(frozen=True)
class Training:
    data: Data
    method: Method
    rows: RowsUsed
    spec: Spec
    factors: Mapping[str, Array] = field(default_factory=dict)  # each one's codes
    layout: Layout | None = None
    smoothness: Smoothness | None = None

    @cached_property
    def criteria(self) -> Criteria:
        return Criteria(self.data, self.method.settled(self.data))

    @cached_property
    def random_factor(self) -> Array | None:
        """The codes of the random factor that folds keep together. A refit keeps the choice made on all the rows."""
        if self.spec.source_rows is None:
            return outermost_random_factor(self.data.groups)
        return None if self.spec.random_factor is None else self.spec.random_factor[self.rows.used]

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}


class NeedsRows(PenregError):
    """Asked of a model that lacks its training rows."""


@dataclass(frozen=True)
class Model:
    layout: Recipe | MatrixLayout
    loss: Loss  # without its rows
    penalty: Penalty
    path: Path
    info: FitInfo
    mean: Array  # of each column
    sd: Array
    training: Training | None
    stored: StoredResults = field(default_factory=StoredResults)

    @property
    def intercept(self) -> bool:
        return self.layout.intercept and self.loss.has_intercept

    @property
    def n_ordinary(self) -> int:
        """The count of its columns outside smooths."""
        return len(self.layout.ordinary.term_of)

    @property
    def formula(self) -> str | None:
        return self.layout.formula if isinstance(self.layout, Recipe) else None

    @property
    def constants(self) -> set[str]:
        """The names in its formula that are no columns of the data."""
        return {*self.layout.context.constants, *LITERALS, *CONSTANTS} if isinstance(self.layout, Recipe) else set()

    @property
    def in_memory(self) -> bool:
        return self.training is not None and self.training.data.in_memory

    @property
    def is_unpenalised(self) -> bool:
        """Whether it is the formula's full model, as R's own functions would fit it."""
        return not self.penalty.has_lambda and self.path.sizes is None

    @property
    def is_screened(self) -> bool:
        """Whether a step looked at the response to leave columns out."""
        if self.stored.screened is None and self.in_memory:
            steps = self.trained().spec.steps
            ordinary = self.problem().columns(np.arange(self.n_ordinary)) if self.layout.smooths else self.problem()
            self.stored.screened = any(step.response_chose_columns(ordinary, self.layout) for step in steps)
        return bool(self.stored.screened)

    @property
    def has_standard_errors(self) -> bool:
        """Whether the usual theory holds for it: no penalty, limits, imputed values or choice of columns."""
        plain = self.is_unpenalised and not (self.info.filled or self.info.limited)
        return plain and bool(self.loss.vcovs) and not self.is_screened

    @property
    def converged(self) -> bool:
        missed = self.info.promises_tol and not self.path.diverging and (self.path.kkt > self.info.tol).any()
        return not (missed or self.path.unfinished)

    @property
    def where(self) -> Array | Sizes:
        """The lambdas or sizes at which a resample must be solved to match this path."""
        return self.path.lambdas if self.path.sizes is None else Sizes(self.path.sizes, self.floor)

    @property
    def floor(self) -> float:
        return float(np.nan_to_num(self.path.lambdas[-1]))

    def trained(self, purpose: str = "This") -> Training:
        if self.training is None:
            raise NeedsRows(f"{purpose} needs the training rows, which a loaded model does not hold. Fit it again.")
        return self.training

    def problem(self, purpose: str = "This") -> Problem:
        data = self.trained(purpose).data
        if not isinstance(data, Problem):
            raise NeedsRows(f"{purpose} needs the rows in memory, not in a Dask table. Fit a sample of them.")
        return data

    @property
    def folds(self) -> FoldRequest:
        """The folds of any cross-validation that chose it. A loaded model does not know them."""
        return FoldRequest() if self.training is None else self.training.spec.folds

    def resampled_units(self, groups: Any, cv_folds: FoldRequest | None = None) -> Array | None:
        """Codes of the rows that resamples draw together: the `groups` given, or the folds', or else the formula's."""
        folds, training = cv_folds if cv_folds and cv_folds.says_how_to_split else self.folds, self.trained()
        return folds.for_resamples(training.rows, groups).units(self.problem(), training.random_factor)

    def with_step(self, step: Step, folds: FoldRequest | None = None) -> Model:
        """The same model, with a record of the step that led to it."""
        if self.training is None:
            return self
        return replace(self, training=replace(self.training, spec=self.training.spec.then(step, folds)))

    def derived(self, path: Path, method: Method | None = None, **info: Any) -> Model:
        """Another model of the same rows."""
        model = replace(self, path=path, info=replace(self.info, **info), stored=StoredResults())
        if method is None:
            return model
        return replace(model, penalty=method.penalty, training=replace(self.trained(), method=method))
