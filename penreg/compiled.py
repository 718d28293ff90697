"""How the rest of the package reaches its compiled loops. Until one is needed, numba is not even imported."""

import functools
import importlib
from collections.abc import Callable
from typing import Any


def _compiler() -> Any:
    return importlib.import_module("penreg.compiler")


class _Kernels:
    """A module's names, with each kernel compiled when it is first asked for."""

    def __init__(self, module: str) -> None:
        self.module = importlib.import_module(f"penreg.{module}")

    def __getattr__(self, name: str) -> Any:
        value = getattr(self.module, name)
        if hasattr(value, "allocates"):
            value = _compiler().compile_kernel(value, self.module.PURPOSE)
        setattr(self, name, value)
        return value


@functools.cache
def kernels(module: str) -> Any:
    """The kernels of a module such as "solvers.kernels.blocks"."""
    return _Kernels(module)


@functools.cache
def passed(compiled: Any) -> Any:
    """A kernel as an argument of another. Given the kernel itself, numba would look up its address at each call."""
    return _compiler().as_argument(compiled)


@functools.cache
def callback(function: Callable[[float, float, float], float]) -> Any:
    """A loss's score for one row, in the form that a cached kernel can take as an argument."""
    return _compiler().compile_score(function)
