"""The methods by name, and what each needs of a problem. A new method is a file and a line in `SOLVERS`."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from penreg.errors import PenregError, flag, number, one_of, suggest, whole
from penreg.solvers.forward import Forward
from penreg.solvers.gradient import GradientDescent
from penreg.solvers.lars import Lar, Lars, Stagewise
from penreg.solvers.method import Decomposition, Descent, Exact, Method
from penreg.solvers.problem import Data, Problem
from penreg.solvers.space import Options
from penreg.solvers.stochastic import StochasticDescent
from penreg.solvers.unpenalised import Unpenalised

SOLVERS: dict[str, type[Method]] = {
    "auto": Exact,
    "cd": Descent,
    "svd": Decomposition,
    "lars": Lars,
    "lar": Lar,
    "stagewise": Stagewise,
    "forward": Forward,
    "gd": GradientDescent,
    "sgd": StochasticDescent,
}

NEEDS: dict[str, tuple[Callable[[Data, Options], Any], str]] = {
    "smooth": (lambda d, o: d.loss.smooth, "a smooth loss"),
    "separable": (lambda d, o: d.loss.separable, "a loss that is a sum over rows"),
    "squared": (lambda d, o: d.loss.quadratic, "the squared loss"),
    "squared or Huber": (lambda d, o: d.loss.zone, "the squared or Huber loss"),
    "one response": (lambda d, o: d.loss.n_responses == 1, "a single response"),
    "lasso": (lambda d, o: o.alpha == 1, 'penalty="lasso"'),
    "ridge": (lambda d, o: o.alpha == 0, 'penalty="ridge"'),
    "no limits": (lambda d, o: not o.limited, "coefficients without limits"),
    "no groups": (lambda d, o: o.terms is None, 'another penalty than "group"'),
    "all penalised": (lambda d, o: o.factors is None or o.factors.all(), "penalty factors above 0"),
    "in memory": (lambda d, o: isinstance(d, Problem), "rows in memory, not a Dask table"),
}

_CONTROLS: dict[str, Callable[[str, Any], Any]] = {
    "eps": partial(number, strict=True),
    "rate": partial(number, strict=True),
    "decay": number,
    "epochs": partial(whole, low=1),
    "batch_size": partial(whole, low=1),
    "seed": whole,
    "shuffle": flag,
    "backward": flag,
    "variance_reduction": flag,
}


def check_needs(kind: type[Method], solver: str, data: Data, options: Options) -> None:
    for need in kind.needs:
        holds, what = NEEDS[need]
        if not holds(data, options):
            raise PenregError(f'solver="{solver}" needs {what}. Change that, or use solver="auto".')


def make_method(solver: str, control: Any, data: Data, options: Options, penalised: bool) -> Method:
    kind = SOLVERS[one_of("solver", solver, SOLVERS)]
    if solver == "auto" and not data.loss.smooth:
        kind = StochasticDescent
    if not penalised and issubclass(kind, Exact):
        kind = Unpenalised
    check_needs(kind, solver, data, options)
    control = {} if control is None else control
    if not isinstance(control, Mapping):
        raise PenregError(f'control must be a dict, such as {{"epochs": 20}}, not {control!r}.')
    for key in control:
        if key not in kind.controls:
            hint = suggest(key, kind.controls) if kind.controls else "It has no settings besides tol."
            raise PenregError(f'{key!r} is not a control of solver="{solver}". {hint}')
    return kind(options, {key: _CONTROLS[key](f"control[{key!r}]", control[key]) for key in control})
