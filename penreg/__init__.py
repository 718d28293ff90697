"""Penalised regression with R's formulas and glmnet's answers.

The names in `__all__`, with `penreg.simulate` and `penreg.sklearn`, are public. Every other module is private.

Examples
--------
>>> import penreg
>>> cars = penreg.load_data("cars")
>>> fit = penreg.penlm("CONSO ~ CYLINDREE + PUISSANCE + POIDS", cars, penalty="ridge")
>>> fit.coef(s="lambda.1se").shape
(4,)
"""

import importlib
from typing import Any

from penreg import keywords
from penreg._version import __version__ as __version__
from penreg.api import fit_matrix, load, model_matrix, penglm, penlm, scale
from penreg.errors import ConvergenceWarning, PenregError, PenregWarning
from penreg.io.bundled import load_data
from penreg.io.read import read_data
from penreg.results.comparison import compare
from penreg.results.fit import CV, Fit
from penreg.results.inference import pool
from penreg.results.members.questions import anova
from penreg.results.model_table import modelsummary

__all__ = [
    "CV",
    "ConvergenceWarning",
    "Fit",
    "PenregError",
    "PenregWarning",
    "anova",
    "compare",
    "fit_matrix",
    "load",
    "load_data",
    "model_matrix",
    "modelsummary",
    "penglm",
    "penlm",
    "pool",
    "read_data",
    "scale",
]
_ON_DEMAND = ("simulate", "sklearn")


def __getattr__(name: str) -> Any:
    if name not in _ON_DEMAND:
        raise AttributeError(f"module 'penreg' has no attribute {name!r}. {keywords.our_function(name)}".strip())
    return importlib.import_module(f"penreg.{name}")


def __dir__() -> list[str]:
    return [*__all__, *_ON_DEMAND, "__version__"]
