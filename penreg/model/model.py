"""What a fit holds."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Annotated, Any, NamedTuple

import numpy as np

from penreg.arrays import UNSAVED, Array
from penreg.design.functions import CONSTANTS, LITERALS
from penreg.design.recipe import MatrixLayout, Recipe
from penreg.design.rows_used import RowsUsed
from penreg.losses.base import Loss
from penreg.model.perfect_levels import PerfectRows
from penreg.model.spec import Spec, Step
from penreg.model.stored import NeedsRows, Store, key_of
from penreg.path.method import Method
from penreg.path.models import Path
from penreg.path.sizes import Sizes
from penreg.penalties.base import Penalty
from penreg.posterior.laplace import Laplace
from penreg.posterior.reml import Smoothness
from penreg.problem.data import Data
from penreg.problem.rows import Problem
from penreg.resampling.criteria import Criteria
from penreg.resampling.cross_validation import Curve
from penreg.resampling.folds import Folds
from penreg.resampling.new_groups import outermost_random_factor
from penreg.resampling.plan import CvPlan
from penreg.resampling.request import FoldRequest
from penreg.resampling.residual_ranks import ResidualRanks

QUICK_EDF = 1000  # non-zero slopes


@dataclass(frozen=True)
class Training:
    data: Data
    method: Method
    rows: RowsUsed
    spec: Spec
    layout: Recipe | MatrixLayout
    factors: Mapping[str, Array]  # the codes of each factor in the formula
    smoothness: Smoothness | None = None
    perfect: PerfectRows | None = None

    @cached_property
    def criteria(self) -> Criteria:
        return Criteria(self.data, self.method.settled(self.data))

    @cached_property
    def laplace(self) -> Laplace:
        """The normal approximation at REML's result."""
        assert self.smoothness is not None and isinstance(self.data, Problem)
        return self.smoothness.laplace(self.data)

    @cached_property
    def random_factor(self) -> Array | None:
        """The codes of the random factor that folds keep together. A refit keeps the choice made on all the rows."""
        if self.spec.source_rows is None:
            return outermost_random_factor(self.data.groups)
        return None if self.spec.random_factor is None else self.spec.random_factor[self.rows.used]

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}


@dataclass(frozen=True)
class FitInfo:
    """What a summary says about a fit, as plain data."""

    call: str
    response: str
    nobs: int
    dropped: int  # rows with missing values
    gaps: dict[str, int]  # missing values, by variable
    weightless: int
    weighted: bool
    offset: str | bool  # the offset argument: a column's name, or whether there was one
    lambda_scale: str
    standardize: bool
    automatic: bool  # the lambdas were not given
    as_glm: bool
    solver: str
    tol: float
    has_lambda: bool = True
    notes: tuple[str, ...] = ()
    filled: dict[str, int] = field(default_factory=dict)  # imputed values, by column
    events: int | None = None
    clusters: int | None = None
    limited: bool = False
    weights_column: str | None = None
    perfect: int = 0  # rows dropped since an absorbed effect fits them perfectly
    perfect_groups: int = 0
    perfect_levels: tuple[dict[str, float], ...] = ()  # for each absorbed factor, those levels with their pulls
    outside_subset: int = 0
    unpenalised_terms: tuple[str, ...] = ()  # those with a penalty factor of 0
    promises_tol: bool = True  # its solver does, so a larger violation means that it did not converge
    integration: str = ""  # how maximum likelihood integrated the random effects out, if it did
    dispersion: float | None = None  # that was estimated with any variances of random effects
    incidental: bool = False  # the fit is rid of the bias that absorbed effects give a binomial model
    conditioned_on: str = ""  # the absorbed factor, if it did that by conditioning


@dataclass(frozen=True)
class CvResult:
    curve: Curve
    path: Path  # the models that the curve runs along
    measure: str
    description: str
    seed: int | None
    plan: Annotated[CvPlan | None, UNSAVED] = None
    repeats: Annotated[Sequence[Folds], UNSAVED] = ()
    fold_labels: Annotated[Array | None, UNSAVED] = None
    request: Annotated[FoldRequest, UNSAVED] = field(default_factory=FoldRequest)
    residuals: dict[str, ResidualRanks] = field(default_factory=dict)  # held out, by model
    rule: str = "lambda.1se"  # which stands for an `s` that is not given

    @property
    def nzero(self) -> Array:
        return self.path.df if self.path.sizes is None else self.path.sizes.copy()

    def position(self, rule: str) -> int:
        return self.curve.best if rule == "lambda.min" else self.curve.within_one_se

    def places(self, path: Path) -> list[int]:
        """Where each of a path's models lies on the curve, or -1 for one that is not on it."""
        keys = {key_of(self.path, at): at for at in range(len(self.path))}
        return [keys.get(key_of(path, at), -1) for at in range(len(path))]


class Estimator(NamedTuple):
    name: str  # for a table of models
    whose: str  # as in "Estimates are REML's"
    is_full_model: bool = True  # every column of the formula is in, and lambda shrinks none


MAXIMUM_LIKELIHOOD = Estimator("unpenalised", "the unpenalised model's")  # or Huber's, or a quantile's, equations
FIRTH = Estimator("Firth", "Firth's")
REML = Estimator("REML", "REML's")
MARGINAL = Estimator("ML", "those of maximum likelihood")  # with the random effects integrated out
CONDITIONAL = Estimator("conditional", "those of the conditional likelihood")  # of a logit with absorbed effects
CORRECTED = Estimator("bias-corrected", "bias-corrected")  # likewise, of any binomial model
SELECTION = Estimator("penalised", "penalised", is_full_model=False)  # by a lambda, or by size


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
    stored: Store = field(default_factory=dict)
    picked_by: CvResult | None = None  # the cross-validation that took this one model from its path

    @property
    def intercept(self) -> bool:
        return self.layout.intercept and self.loss.has_intercept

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
    def estimator(self) -> Estimator:
        if self.penalty.has_lambda or self.path.sizes is not None:
            return SELECTION
        if self.info.integration:
            return MARGINAL
        if self.info.incidental:
            return CONDITIONAL if self.info.conditioned_on else CORRECTED
        return REML if self.layout.by_reml else FIRTH if self.penalty.reduces_bias else MAXIMUM_LIKELIHOOD

    @property
    def has_quick_edf(self) -> bool:
        """Whether a file can afford the degrees of freedom of every model. An elastic net's take a large inverse."""
        return self.penalty.alpha in (0, 1) or bool(self.path.df.max() <= QUICK_EDF)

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
        model = replace(self, path=path, info=replace(self.info, **info), stored={}, picked_by=None)
        if method is None:
            return model
        return replace(model, penalty=method.penalty, training=replace(self.trained(), method=method))
