"""Errors for keyword arguments that are misspelt, or are another tool's word for one of ours."""

import functools
import inspect
from collections.abc import Callable, Collection, Iterable
from typing import Any, TypeVar

from penreg.errors import PenregError, suggest

F = TypeVar("F", bound=Callable[..., Any])

_OURS = {
    "alpha": "l1_ratio L1_wt",
    "lambda_": "lambda lam lambdas alphas lmbda lambda_path",
    "nlambda": "n_alphas n_lambda n_lambdas",
    "lambda_min_ratio": "eps min_lambda_ratio",
    "newdata": "newx X x data new_data exog",
    "offset": "newoffset",
    "y": "newy",
    "weights": "sample_weight weight var_weights",
    "seed": "random_state",
    "nfolds": "cv n_splits n_folds k K",
    "type_measure": "scoring measure metric",
    "standardize": "normalize standardise scale",
    "tol": "thresh",
    "intercept": "fit_intercept",
    "n_jobs": "parallel",
    "s": "lambda lambda_",
    "dfmax": "pmax",
    "concavity": "gamma",
    "tau": "q quantile",
}
_ADVICE = {
    "keep": "Held-out predictions are always available, from cv.predict_held_out().",
    "exact": "Every s is solved exactly.",
    "relax": "Call fit.relax(gamma).",
    "C": "Give lambda_, which is 1 / (n * C).",
    "subset": "Pick the rows of the data first.",
    "family": "Use penglm for a family.",
    "loss": 'Use penlm for loss="huber" or "quantile".',
    **dict.fromkeys(["intercept", "fit_intercept"], 'Write "- 1" in the formula for no intercept.'),
    **dict.fromkeys(["maxit", "max_iter"], "Solvers run until they meet tol."),
}


def check_keywords(function: str, given: Iterable[str], known: Collection[str]) -> None:
    for word in given:
        if word not in known:
            ours = [name for name, theirs in _OURS.items() if name in known and word in theirs.split()]
            advice = f"Ours is {ours[0]}=." if ours else _ADVICE.get(word) or suggest(word, known)
            raise PenregError(f"{function}() has no argument {word!r}. {advice}")


def checked(function: F, also: Callable[[], Iterable[str]] = tuple) -> F:
    """Give a public function these errors in place of Python's bare TypeError. It may take `also` some other names."""
    known = [name for name in inspect.signature(function).parameters if name != "self"]

    @functools.wraps(function)
    def wrapper(*arguments: Any, **keywords: Any) -> Any:
        check_keywords(function.__name__, keywords, [*known, *also()])
        return function(*arguments, **keywords)

    return wrapper  # type: ignore[return-value]
