"""R's way of matching a call's arguments to a function's parameters."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from penreg.design.call_site import CallSite
from penreg.errors import PenregError


class _Parameters(NamedTuple):
    wants_call: bool
    by_position: list[str]
    by_name: list[str]
    takes_more: bool


@functools.cache
def _parameters(function: Callable[..., Any]) -> _Parameters:
    found = inspect.signature(function).parameters
    named = [each for name, each in found.items() if name != "call" and each.kind != each.VAR_POSITIONAL]
    by_position = [each.name for each in named if each.kind != each.KEYWORD_ONLY]
    takes_more = any(each.kind == each.VAR_POSITIONAL for each in found.values())
    return _Parameters("call" in found, by_position, [each.name for each in named], takes_more)


def call_as_r(function: Callable[..., Any], call: CallSite, values: Sequence[Any]) -> Any:
    """Named arguments first, in full or by their start. The others fill what is left, in their written order."""
    parameters, named, rest = _parameters(function), {}, []
    for keyword, value in zip(call.keywords, values):
        name = {"from": "start"}.get(keyword, keyword.replace(".", "_"))
        if name and name not in parameters.by_name and not parameters.takes_more:
            fuller = [each for each in parameters.by_name if each.startswith(name)]
            if len(fuller) != 1:
                raise PenregError(f"it has no argument {keyword!r}")
            name = fuller[0]
        if name in named:
            raise PenregError(f"it is given {keyword!r} twice")
        if name in parameters.by_name:
            named[name] = value
        else:
            rest.append(value)
    leading = [call] if parameters.wants_call else []
    if parameters.takes_more:
        return function(*leading, *rest, **named)
    free = [name for name in parameters.by_position if name not in named]
    if len(rest) > len(free):
        raise PenregError("it is given too many arguments")
    return function(*leading, **dict(zip(free, rest)), **named)
