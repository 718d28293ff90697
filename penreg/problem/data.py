"""What every kind of problem knows."""

from __future__ import annotations

from typing import ClassVar

from penreg.arrays import Array
from penreg.losses.base import Loss
from penreg.problem.groups import Groups
from penreg.problem.objective import Objective

WHOLE_GRAM = 2500  # up to this many columns, one product forms every cross-product
FEW_COLUMNS = 100  # their cross-products cost less than the Python around any other way


class Data:
    """Means and variances are weighted, with divisor n."""

    in_memory: ClassVar[bool] = False  # its rows are

    clusters: Array | None = None  # codes of rows that are not independent, and so are never split
    second_clusters: Array | None = None  # those of a second way, which only standard errors heed
    groups: Groups | None = None  # random or absorbed effects
    dense = False  # its rows are stored in full

    loss: Loss
    intercept: bool
    n: int
    total: float  # sum of the weights
    mean: Array
    variance: Array

    @property
    def p(self) -> int:
        return len(self.mean)

    @property
    def centring(self) -> bool:
        """Whether the model absorbs a constant, through its intercept or as Cox's does."""
        return self.intercept or not self.loss.has_intercept

    @property
    def absorbs(self) -> bool:
        return self.groups is not None and self.groups.are_absorbed

    @property
    def n_absorbed(self) -> int:
        """The count of absorbed effects that the rows determine."""
        return 0

    @property
    def solves_for_intercept(self) -> bool:
        """Whether the solver finds the intercept. Under squared loss the response is centred instead."""
        return self.intercept and not self.loss.quadratic

    @property
    def hides_rows(self) -> bool:
        """Whether its objective is more than a loss on the rows, so that no solver can work on those directly."""
        return False

    def with_best_effects(self, objective: Objective) -> Objective:
        """An objective on its columns, with any random or absorbed effects minimised out."""
        return objective

    @property
    def suits_moments(self) -> bool:
        """Whether cross-products can stand for the rows, and cost less."""
        raise NotImplementedError

    def check_response(self, name: str) -> None:
        self.loss.check(name)

    def objective(self, scale: Array) -> Objective:
        """The loss on columns divided by `scale`."""
        raise NotImplementedError

    def moments(self) -> Data:
        raise NotImplementedError
