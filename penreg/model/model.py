"""What a fit holds."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from penreg.arrays import Array
from penreg.design.recipe import MatrixLayout, Recipe
from penreg.design.rows_used import RowsUsed
from penreg.errors import PenregError
from penreg.losses.base import Loss
from penreg.model.answers import Answers
from penreg.model.facts import Facts
from penreg.model.spec import Spec, Step
from penreg.path.method import Method
from penreg.path.models import Path
from penreg.path.sizes import Sizes
from penreg.penalties.base import Penalty
from penreg.problem.data import Data
from penreg.problem.rows import Problem
from penreg.resampling.criteria import Criteria


@dataclass(frozen=True)
class Training:
    data: Data
    method: Method
    rows: RowsUsed
    spec: Spec
    factors: Mapping[str, Array] = field(default_factory=dict)  # each one's codes

    @cached_property
    def criteria(self) -> Criteria:
        return Criteria(self.data, self.method.settled(self.data))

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
    facts: Facts
    mean: Array  # of each column
    sd: Array
    training: Training | None
    answers: Answers = field(default_factory=Answers)

    @property
    def intercept(self) -> bool:
        return self.layout.intercept and self.loss.has_intercept

    @property
    def in_memory(self) -> bool:
        return self.training is not None and self.training.data.in_memory

    @property
    def is_unpenalised(self) -> bool:
        """Whether it is the formula's full model, as R's own functions would fit it."""
        return not self.penalty.has_lambda and self.path.sizes is None

    @property
    def where(self) -> Array | Sizes:
        """Where a resample must be solved to match this path."""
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

    def groups(self, argument: str, given: Any) -> Array | None:
        """Codes for the rows used. By default they are those of the formula's cluster(), if it has one."""
        return self.problem().clusters if given is None else self.trained().rows.groups(argument, given)

    def derived(self, path: Path, method: Method | None, step: Step | None, **facts: Any) -> Model:
        """Another model of the same rows."""
        training = self.training
        if training is not None:
            spec = training.spec if step is None else replace(training.spec, steps=(*training.spec.steps, step))
            training = replace(training, method=method or training.method, spec=spec)
        penalty = self.penalty if method is None else method.penalty
        changed = replace(self.facts, **facts)
        return replace(self, path=path, penalty=penalty, training=training, facts=changed, answers=Answers())
