"""The one way in which inner loops are compiled.

A kernel's signature comes from its annotations, so it has exactly one compiled version. It is reached through
`compiled.kernels`, and compiled on first use, when its file's PURPOSE is named. A kernel calls those of another file
only as arguments, because numba's cache does not notice an edit there. numba checks no bounds, so an index may never
rest on a comparison of floats alone: a kernel checks its own capacity.
"""

import contextlib
import gc
import sys
from collections.abc import Callable
from typing import Annotated, Any, ClassVar, TypeVar, cast, get_type_hints

import numba
from numba import types
from numba.core import caching, event

from penreg.arrays import Array

Vector = Annotated[Array, types.Array(types.float64, 1, "C", readonly=True)]
Matrix = Annotated[Array, types.Array(types.float64, 2, "C", readonly=True)]
Index = Annotated[Array, types.Array(types.int64, 1, "C", readonly=True)]
IndexMatrix = Annotated[Array, types.Array(types.int64, 2, "C", readonly=True)]
RowIndex = Annotated[Array, types.Array(types.uint32, 1, "C", readonly=True)]
OutVector = Annotated[Array, types.float64[::1]]
OutMatrix = Annotated[Array, types.float64[:, ::1]]
OutMatrices = Annotated[Array, types.float64[:, :, ::1]]
OutIndex = Annotated[Array, types.int64[::1]]

_SCORE = types.float64(types.float64, types.float64, types.float64)
RowScore = Annotated[Callable[[float, float, float], float], types.FunctionType(_SCORE)]

_SCALARS = {float: types.float64, int: types.int64, bool: types.boolean, type(None): types.void}
# Sums may be reordered, so that they vectorise. Infinity and NaN keep their meaning.
_OPTIONS: dict[str, Any] = {"fastmath": {"reassoc", "contract", "nsz"}, "error_model": "numpy"}

F = TypeVar("F", bound=Callable[..., Any])


class _Notice(event.Listener):
    """Says what is being compiled, once for each purpose. Loading from the cache fires no event."""

    said: ClassVar[set[str]] = set()

    def __init__(self, purpose: str) -> None:
        self.purpose = purpose

    def on_start(self, _: Any) -> None:
        if self.purpose not in self.said:
            note = "" if self.said else " Each part takes up to 5 seconds, and is kept for later sessions."
            self.said.add(self.purpose)
            print(f"penreg: compiling {self.purpose}.{note}", file=sys.stderr)

    def on_end(self, _: Any) -> None:
        pass


def _compile(compiler: Any, signature: Any, function: Any, purpose: str, **options: Any) -> Any:
    def attempt(cache: bool) -> Any:
        return compiler(signature, cache=cache, **_OPTIONS, **options)(function)

    with event.install_listener("numba:compile", _Notice(purpose)), contextlib.ExitStack() as stack:
        if gc.isenabled():  # numba makes so many objects that collecting them would add a fifth
            gc.disable()
            stack.callback(gc.enable)
        # A damaged cache can raise anything as it is unpickled. A fault in the kernel is raised by the last attempt.
        with contextlib.suppress(Exception):
            return attempt(cache=True)
        with contextlib.suppress(Exception):
            caching.FunctionCache(function).flush()
            return attempt(cache=True)
        return attempt(cache=False)  # the disk is full, or no folder is writable


def compile_kernel(function: Any, purpose: str) -> Any:
    return _compile(numba.njit, _signature(function), function, purpose, nogil=True, _nrt=function.allocates)


def compile_score(function: Callable[[float, float, float], float]) -> Any:
    return _compile(numba.cfunc, _SCORE, function, "the families' scores")


def _numba_type(hint: Any) -> Any:
    """A named tuple groups a kernel's arguments. It arrives as a plain one, since numba converts no other."""
    if hint in _SCALARS:
        return _SCALARS[hint]
    if hasattr(hint, "_fields"):
        fields = get_type_hints(hint, include_extras=True).values()
        return types.Tuple([_numba_type(field) for field in fields])
    return hint.__metadata__[0]


def _signature(function: Callable[..., Any]) -> Any:
    kinds = {name: _numba_type(hint) for name, hint in get_type_hints(function, include_extras=True).items()}
    return kinds.pop("return")(*kinds.values())


def type_of(function: Callable[..., Any]) -> Any:
    """The type of a kernel, as an argument of another."""
    return types.FunctionType(_signature(function))


def as_argument(compiled: Any) -> Any:
    argument: Any = types.CompileResultWAP(compiled.overloads[compiled.signatures[0]])
    argument._numba_type_ = type_of(compiled.py_func)
    return argument


def kernel(function: F, allocates: bool = False) -> F:
    """Without reference counts, which only new arrays need, a loop compiles sooner and slices cost nothing."""
    vars(function)["allocates"] = allocates
    return function


def allocating_kernel(function: F) -> F:
    return kernel(function, allocates=True)


def helper(function: F) -> F:
    """A function that only kernels call. It is compiled into them."""
    options: dict[str, Any] = _OPTIONS | {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    return cast(F, numba.njit(**options)(function))


def inlined(function: F) -> F:
    """A large helper with one caller, which would otherwise be optimised twice and lengthen the first fit."""
    return cast(F, numba.njit(inline="always")(function))
