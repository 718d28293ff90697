"""What separation takes from a covariance. Only the combinations that move with its directions lose their errors."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from penreg.arrays import Array
from penreg.path.models import Path
from penreg.path.runaway import directions_of
from penreg.penalties.base import Penalty
from penreg.posterior.columns import from_standard_units
from penreg.problem.rows import Problem

ROUNDING = 1e-6  # a parameter's move along the directions, beside the sum of the terms that make it up


@dataclass(frozen=True)
class Runaway:
    """The parameters are those of `Posterior`."""

    directions: Array  # orthonormal columns, in standard units
    back: Array  # from those units to the data's

    @classmethod
    def of(cls, problem: Problem, penalty: Penalty, path: Path, columns: Array) -> Runaway | None:
        if (directions := directions_of(problem, penalty, path, columns)) is None:
            return None
        return cls(directions, np.kron(np.eye(problem.loss.n_free_responses), from_standard_units(problem, columns)))

    @property
    def diverging(self) -> Array:
        """A mask of the parameters that move."""
        return np.linalg.norm(self.back @ self.directions, axis=1) > ROUNDING * np.linalg.norm(self.back, axis=1)

    @property
    def pivots(self) -> Array:
        """One parameter for each direction. With these held still, nothing can run off."""
        from scipy.linalg import qr

        return np.asarray(qr(self.directions.T, mode="r", pivoting=True)[-1])[: self.directions.shape[1]]

    def holding(self, back: Array) -> Array:
        """The projection on the directions, in coordinates that `back` takes to one response's on the data's scale."""
        each_response = np.kron(np.eye(len(self.back) // len(back)), back)
        basis = np.linalg.qr(np.linalg.solve(each_response, self.back @ self.directions))[0]
        return basis @ basis.T

    def comparable_to(self, root: Array) -> Array:
        """The directions on the data's scale, each about as long as the errors that a covariance's root gives."""
        return self.back @ self.directions * (np.linalg.norm(np.linalg.solve(self.back, root)) or 1)
