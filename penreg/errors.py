"""The error and warning classes, and the checks that word their messages."""

import contextlib
import difflib
import importlib
import math
import numbers
import os
import sys
import warnings
from collections.abc import Collection, Iterable, Iterator
from contextvars import ContextVar
from types import FrameType, ModuleType
from typing import Any


class PenregError(ValueError):
    """Bad input. The message names the column, term or argument, and the remedy.

    Examples
    --------
    >>> import penreg
    >>> try:
    ...     penreg.penlm("CONSO ~ POID", penreg.load_data("cars"))
    ... except penreg.PenregError as error:
    ...     print(error)
    'POID' is not a column of the data. Did you mean 'POIDS'?
    """


class PenregWarning(UserWarning):
    """A result that deserves a second look.

    Examples
    --------
    >>> import warnings, penreg
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("ignore", penreg.PenregWarning)
    ...     fit = penreg.penlm("CONSO ~ .", penreg.load_data("cars"))
    """


class ConvergenceWarning(PenregWarning):
    """A solver stopped before it met `tol`. `Fit.kkt` holds the violation that it reached.

    Examples
    --------
    >>> import penreg
    >>> issubclass(penreg.ConvergenceWarning, penreg.PenregWarning)
    True
    """


CLOSE = 0.76  # difflib's ratio: one wrong letter in five passes, and one in four does not
LONGEST_QUOTE = 60  # characters
_PACKAGE = os.path.dirname(__file__) + os.sep
_collector: ContextVar[list[tuple[str, type[Warning]]] | None] = ContextVar("collector", default=None)


def outside_frame() -> tuple[FrameType | None, int]:
    """The nearest frame outside this package, and its level counted from the caller's."""
    frame: FrameType | None = sys._getframe(1)
    level = 1
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    return frame, level


def warn(message: str, category: type[Warning] = PenregWarning) -> None:
    if (collector := _collector.get()) is None:
        warnings.warn(message, category, stacklevel=outside_frame()[1])
    else:
        collector.append((message, category))


@contextlib.contextmanager
def collected_warnings() -> Iterator[list[tuple[str, type[Warning]]]]:
    """Hold back our own warnings. Unlike `warnings.catch_warnings`, this is safe among threads."""
    caught: list[tuple[str, type[Warning]]] = []
    token = _collector.set(caught)
    try:
        yield caught
    finally:
        _collector.reset(token)


def shortened(text: str) -> str:
    """A value of the data, which may be a whole document, cut short for a message."""
    return text if len(text) <= LONGEST_QUOTE else f"{text[: LONGEST_QUOTE - 18]}...{text[-15:]}"


def quoted(value: Any) -> str:
    return shortened(repr(value))


def listing(names: Iterable[Any], most: int = 8) -> str:
    shown = [quoted(name) for name in names]
    rest = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def suggest(word: Any, choices: Collection[Any]) -> str:
    """A sentence that offers the nearest choice, or else lists them."""
    folded = {str(choice).casefold(): choice for choice in choices}
    close = difflib.get_close_matches(str(word).casefold(), folded, n=1, cutoff=CLOSE)
    return f"Did you mean {quoted(folded[close[0]])}?" if close else f"The choices are {listing(choices, 12)}."


def one_of(argument: str, value: Any, choices: Collection[str], remedy: str = "") -> str:
    if not isinstance(value, str) or value not in choices:
        raise PenregError(f"{argument}={quoted(value)} is not available. {suggest(value, choices)} {remedy}".rstrip())
    return value


def number(argument: str, value: Any, low: float = 0, high: float = math.inf, strict: bool = False) -> float:
    """A finite number between two bounds, which `strict` leaves out."""
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        found = float(value)
        if math.isfinite(found) and (low < found < high if strict else low <= found <= high):
            return found
    if high == math.inf:
        wanted = f"above {low:g}" if strict else f"of {low:g} or more"
    else:
        wanted = f"{'strictly ' if strict else ''}between {low:g} and {high:g}"
    raise PenregError(f"{argument} must be a number {wanted}, not {quoted(value)}.")


def whole(argument: str, value: Any, low: int = 0, high: float = math.inf) -> int:
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        found = float(value)
        if found.is_integer() and low <= found <= high:
            return int(value)  # type: ignore[call-overload]
    wanted = f"of {low} or more" if high == math.inf else f"from {low} to {int(high):,}"
    raise PenregError(f"{argument} must be a whole number {wanted}, not {quoted(value)}.")


def flag(argument: str, value: Any) -> bool:
    if not (isinstance(value, int) or getattr(value, "shape", None) == ()) or value not in (True, False):
        raise PenregError(f"{argument} must be True or False, not {quoted(value)}.")
    return bool(value)


def differs(value: Any, default: Any) -> bool:
    """Whether an argument was given. The value may be an array, which `!=` would compare item by item."""
    return not (value is default or (isinstance(value, str | numbers.Real) and value == default))


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"This needs {module}, which penreg's '{extra}' extra installs. "
            f'In a clone of penreg, run: pip install ".[{extra}]"'
        ) from error
