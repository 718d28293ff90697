"""Results that need the training rows. They are worked out on first use, and a model file keeps them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from penreg.arrays import Array
from penreg.covariance.classical import Classical
from penreg.covariance.estimates import Estimates
from penreg.design.profiles import Profile
from penreg.path.models import Path
from penreg.resampling.cross_validation import Curve
from penreg.resampling.folds import Folds
from penreg.resampling.plan import CvPlan
from penreg.resampling.request import FoldRequest
from penreg.resampling.residual_ranks import ResidualRanks


class ModelKey(NamedTuple):
    """Tells one model of a fit from its others."""

    lambda_: str  # in full; as text, so that NaN equals itself
    size: int


def key_of(path: Path, at: int = 0) -> ModelKey:
    size = path.slopes[at].any(axis=0).sum() if path.components is None else path.components[at]
    return ModelKey(repr(float(path.lambdas[at])), int(size))


class LogLikelihood(NamedTuple):
    value: float
    df: float
    sample_size: float

    @property
    def aic(self) -> float:
        return 2 * (self.df - self.value)

    @property
    def bic(self) -> float:
        return float(np.log(self.sample_size)) * self.df - 2 * self.value


class BaselineErrors(NamedTuple):
    """What the limits of a Cox curve need, at each event time."""

    places: Array  # among the baseline's columns
    variances: Array  # of the log cumulative hazard, given the coefficients
    means: Array  # of the columns over the risk sets so far, weighted by the hazard


@dataclass(frozen=True)
class CvResult:
    curve: Curve
    path: Path  # the models that the curve runs along
    measure: str
    description: str
    seed: int | None
    plan: CvPlan | None = None  # this and the rest need the rows in memory
    repeats: Sequence[Folds] = ()
    fold_labels: Array | None = None
    request: FoldRequest = field(default_factory=FoldRequest)
    residuals: dict[ModelKey, ResidualRanks] = field(default_factory=dict)

    @property
    def nzero(self) -> Array:
        return self.path.df if self.path.sizes is None else self.path.sizes.copy()

    def position(self, rule: str) -> int:
        return self.curve.best if rule == "lambda.min" else self.curve.within_one_se

    def places(self, path: Path) -> list[int]:
        """Where each of a path's models lies on the curve, or -1 for one that is not on it."""
        keys = {key_of(self.path, at): at for at in range(len(self.path))}
        return [keys.get(key_of(path, at), -1) for at in range(len(path))]


@dataclass
class StoredResults:
    cv: CvResult | None = None  # the default one
    rules: dict[str, Path] = field(default_factory=dict)
    refusals: dict[str, str] = field(default_factory=dict)  # by rule: why it could not be saved
    criteria: dict[str, Array] | None = None
    term_norms: Array | None = None
    sizes: Path | None = None
    classical: Classical | None = None
    edf: dict[ModelKey, float] = field(default_factory=dict)
    own_edf: dict[ModelKey, Array] = field(default_factory=dict)  # of each smooth, and then each random term
    likelihoods: dict[ModelKey, LogLikelihood] = field(default_factory=dict)
    baselines: dict[ModelKey, Array] = field(default_factory=dict)
    baseline_errors: BaselineErrors | None = None
    outliers: dict[ModelKey, str] = field(default_factory=dict)
    residuals: dict[ModelKey, ResidualRanks] = field(default_factory=dict)  # of the default cross-validation
    picked_by: CvResult | None = None  # whose folds then give the residuals instead
    estimates: Estimates | None = None
    profiles: dict[str, Profile] | None = None
    typical_offset: Array | None = None  # of the offset argument
    centres: Array | None = None
    aliasing: Array | None = None  # for each aliased column, the combination of 1 and the columns that is zero
    aliasing_by_level: Array | None = None  # its constants that differ by absorbed level or stratum; never saved
    unconnected: Array | None = None  # a change in the absorbed effects that no training row sees
    screened: bool | None = None  # the response chose its columns
    explained: dict[ModelKey, float] = field(default_factory=dict)  # where R's share of deviance is not dev_ratio
    deviances: dict[ModelKey, float] = field(default_factory=dict)  # nor R's deviance the path's

    def of_one_model(self, is_whole_path: bool, cv: CvResult | None) -> StoredResults:
        """The stored results that still hold for one model of the path, which `cv` may have picked."""
        kept = replace(self, cv=None, rules={}, refusals={}, criteria=None, term_norms=None, sizes=None)
        kept.picked_by = cv or self.picked_by
        return kept if is_whole_path else replace(kept, classical=None, estimates=None)
