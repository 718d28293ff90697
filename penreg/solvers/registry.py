"""The values of `solver=`. A new one is a file and a line in `SOLVERS`."""

from collections.abc import Mapping
from typing import Any

from penreg.errors import PenregError, one_of, suggest
from penreg.penalties.base import Penalty
from penreg.problem.data import Data
from penreg.solvers.exact import Decomposition, Exact, Iterative
from penreg.solvers.firth import BiasReduced
from penreg.solvers.gradient.full_batch import GradientDescent
from penreg.solvers.gradient.stochastic import StochasticDescent
from penreg.solvers.sized.backward import Backward
from penreg.solvers.sized.exhaustive import Exhaustive
from penreg.solvers.sized.forward import Forward
from penreg.solvers.sized.pcr import PrincipalComponents
from penreg.solvers.sized.pls import PartialLeastSquares
from penreg.solvers.solver import Solver
from penreg.solvers.stepwise.lars import Lar, Lars
from penreg.solvers.stepwise.stagewise import Stagewise
from penreg.solvers.unpenalised import Unpenalised

SOLVERS: dict[str, type[Solver]] = {
    "auto": Exact,
    "cd": Iterative,
    "svd": Decomposition,
    "lars": Lars,
    "lar": Lar,
    "stagewise": Stagewise,
    "forward": Forward,
    "backward": Backward,
    "exhaustive": Exhaustive,
    "pcr": PrincipalComponents,
    "pls": PartialLeastSquares,
    "gd": GradientDescent,
    "sgd": StochasticDescent,
}


def read_solver(name: str, control: Any, data: Data, penalty: Penalty) -> Solver:
    kind = SOLVERS[one_of("solver", name, SOLVERS)]
    if penalty.reduces_bias:
        one_of("solver", name, ["auto"], 'penalty="firth" has a solver of its own.')
        kind = BiasReduced
    elif name == "auto" and not data.loss.exactly_solvable:
        kind = StochasticDescent
    elif not penalty.has_lambda and issubclass(kind, Exact) and data.loss.exactly_solvable:
        kind = Unpenalised
    kind().check(data, penalty)
    control = {} if control is None else control
    if not isinstance(control, Mapping):
        raise PenregError(f'control must be a dict, such as {{"epochs": 20}}, not {control!r}.')
    for key in control:
        if key not in kind.controls:
            hint = suggest(key, kind.controls) if kind.controls else "It has no settings besides tol."
            raise PenregError(f'{key!r} is not a control of solver="{name}". {hint}')
    return kind({key: kind.controls[key](f"control[{key!r}]", value) for key, value in control.items()})
