"""What a value of `solver=` offers, and what it may need of a problem."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

from penreg.errors import PenregError
from penreg.penalties.base import Penalty
from penreg.problem.data import Data
from penreg.solvers.grid import Grid
from penreg.solvers.task import Run, Task


class Need(NamedTuple):
    holds: Callable[[Data, Penalty], Any]
    what: str


SMOOTH = Need(lambda data, _: data.loss.smooth, "a smooth loss")
SOLVABLE = Need(lambda data, _: data.loss.exactly_solvable, "a smooth loss")
NOT_QUANTILE = Need(
    lambda data, _: data.loss.quantile is None, "another loss than the quantile's, which it stops short on"
)
RIDGE_IS_SOLVABLE = Need(
    lambda data, penalty: penalty.fixed_ridge is None or (data.loss.smooth and data.in_memory),
    "a smooth loss and rows in memory, beside a fixed ridge",
)
CONVEX = Need(lambda _, penalty: penalty.is_convex, "a convex penalty, such as the lasso")
NO_NUISANCE = Need(lambda data, _: not data.loss.n_nuisance, "a loss with no parameters of its own")
SEPARABLE = Need(lambda data, _: data.loss.separable, "a loss that is a sum over rows")
SQUARED = Need(lambda data, _: data.loss.quadratic, "the squared loss")
SQUARED_OR_HUBER = Need(lambda data, _: data.loss.huber_threshold, "the squared or Huber loss")
ONE_RESPONSE = Need(lambda data, _: data.loss.n_responses == 1, "a single response")
IN_MEMORY = Need(lambda data, _: data.in_memory, "rows in memory, not a Dask table")
LASSO = Need(lambda _, penalty: penalty.is_lasso, 'penalty="lasso"')
RIDGE = Need(lambda _, penalty: penalty.is_ridge, 'penalty="ridge"')
NO_LIMITS = Need(lambda _, penalty: not penalty.limited, "coefficients without limits")
NO_FIXED_RIDGE = Need(
    lambda data, penalty: penalty.fixed_ridge is None and not data.hides_rows,
    "a formula without smooths, random effects, or a GLM's absorbed effects",
)
ALL_PENALISED = Need(lambda _, penalty: penalty.factors is None or penalty.factors.all(), "penalty factors above 0")


@dataclass(frozen=True)
class Solver:
    control: Mapping[str, Any] = field(default_factory=dict)

    name: ClassVar[str] = "auto"
    title: ClassVar[str]
    controls: ClassVar[Mapping[str, Callable[[str, Any], Any]]] = {}  # each with its check
    needs: ClassVar[tuple[Need, ...]] = (SOLVABLE, RIDGE_IS_SOLVABLE)
    promises_tol: ClassVar[bool] = True
    uses_moments: ClassVar[bool] = False  # under squared loss, moments can stand for the rows
    has_lambda: ClassVar[bool] = True
    by_size_alone: ClassVar[bool] = False  # its path is `by_size`
    on_penalised_path: ClassVar[bool] = True  # its models minimise the penalised objective

    def check(self, data: Data, penalty: Penalty) -> None:
        for need in self.needs:
            if not need.holds(data, penalty):
                raise PenregError(f'solver="{self.name}" needs {need.what}. Change that, or use solver="auto".')

    def runs(self, task: Task, grid: Grid) -> Iterable[Run]:
        """Solutions at the grid's strengths, in order. The grid may stop drawing them at any time."""
        raise NotImplementedError

    def own_path(self, task: Task, floor: float) -> Run | None:
        """Solutions down to `floor` at strengths of the solver's own choice, if it has any."""
        return None

    def by_size(self, task: Task, floor: float, dfmax: int | None) -> Sequence[Run] | None:
        """The last solution of each size down to `floor`, if the solver can find them without a search."""
        return None
