"""Typed objects as plain data, and back. Their annotations say what is written, and what is checked on reading.

A record is a dataclass or a named tuple, and is written as its fields. An array's annotation names its axes, as in
`Annotated[Array, "int: models"]`, and within one record each name must have one length.
"""

from __future__ import annotations

import dataclasses
import functools
import types
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, NamedTuple, Union, get_args, get_origin, get_type_hints

import numpy as np

from penreg.arrays import UNSAVED, Array
from penreg.design.groupings import AbsorbedEffect, RandomCurve, RandomEffect
from penreg.design.ordinary import Ordinary
from penreg.design.smooths.basis import SmoothBasis
from penreg.design.smooths.options import BASES
from penreg.design.smooths.tensor import Tensor
from penreg.design.smooths.term import Smooth
from penreg.design.terms import Term

Hooks = Mapping[type, Callable[[Any], Any]]


class CubicMargins(NamedTuple):
    """How a te() was written while its two margins could only be cubic."""

    first_knots: Array
    second_knots: Array


# Where a field may hold any of several classes, the file says which it "is".
KINDS: dict[Any, dict[str, type]] = {
    Term: {
        "ordinary": Ordinary,
        "smooth": Smooth,
        "random": RandomEffect,
        "curve": RandomCurve,
        "absorbed": AbsorbedEffect,
    },
    SmoothBasis: BASES | {Tensor.name: Tensor, "te": CubicMargins},
}
_TAGS = {kind: tag for kinds in KINDS.values() for tag, kind in kinds.items()}
_DTYPES = {"": "f", "int": "i", "bool": "b", "columns": "i"}  # "columns" are rising positions in the design
_PLAIN = (str, int, float, bool)


@functools.cache
def _shape_of(hint: Any) -> tuple[Any, tuple[Any, ...]]:
    origin = get_origin(hint) or hint
    return Union if origin is types.UnionType else origin, get_args(hint)


@functools.cache
def _fields(kind: Any) -> dict[str, Any] | None:
    """The annotation of each saved field, or None for a class that is no record."""
    if not (dataclasses.is_dataclass(kind) or hasattr(kind, "_fields")):
        return None
    names: Any = getattr(kind, "_fields", None) or [each.name for each in dataclasses.fields(kind)]
    hints = get_type_hints(kind, include_extras=True)
    return {name: hints[name] for name in names if UNSAVED not in getattr(hints[name], "__metadata__", ())}


def encoded(value: Any, before: Hooks) -> Any:
    """`before` has, by class, what to do to a record before it is written."""
    if type(value) in _PLAIN:
        return value
    if (fields := _fields(kind := type(value))) is not None:  # type: ignore[arg-type]
        value = before[kind](value) if kind in before else value
        record = {name: encoded(getattr(value, name), before) for name in fields}
        return {"is": _TAGS[kind], **record} if kind in _TAGS else record
    if isinstance(value, dict):  # as pairs, since users' names must not pass for ours
        value = list(value.items())
    return [encoded(each, before) for each in value] if isinstance(value, list | tuple) else value


def decoded(saved: Any, hint: Any, lengths: dict[str, int], after: Hooks, name: str = "") -> Any:
    """`lengths` has those of the axes known so far. `after` has, by class, what to do to a record once it is read."""
    origin, parts = _shape_of(hint)

    def read(each: Any, own: Any) -> Any:
        return each if type(each) is own else decoded(each, own, lengths, after, name)

    if origin is Any or (origin is Union and type(saved) in parts):
        return saved
    if origin is Union:
        return read(saved, parts[0])
    if origin is float and type(saved) is int:
        return float(saved)
    if origin is Annotated and isinstance(saved, np.ndarray):
        return _checked_array(saved, parts[1], lengths, name)
    if origin in (Sequence, list, tuple, dict) and type(saved) is list:
        if origin is dict:
            return {read(key, parts[0]): read(value, parts[1]) for key, value in saved}
        hints = parts if len(parts) > 1 and ... not in parts else parts[:1] * len(saved)
        return (tuple if origin is tuple else list)(read(*pair) for pair in zip(saved, hints, strict=True))
    kind = KINDS[origin][saved["is"]] if origin in KINDS else origin
    if (fields := _fields(kind)) is not None and type(saved) is dict:
        own = dict(lengths)  # a field that an earlier release lacked takes its default
        found = kind(**{key: decoded(saved[key], fields[key], own, after, key) for key in fields if key in saved})
        return after[kind](found) if kind in after else found
    if type(saved) is not origin:
        raise ValueError(f"{name!r} has the wrong type")
    return saved


def _checked_array(array: np.ndarray, annotation: str, lengths: dict[str, int], name: str) -> np.ndarray:
    prefix, _, axes = annotation.rpartition(": ")
    wanted = [
        int(axis) if axis.isdigit() else lengths.setdefault(axis, n) for axis, n in zip(axes.split(), array.shape)
    ]
    if array.ndim != len(axes.split()) or list(array.shape) != wanted or array.dtype.kind != _DTYPES[prefix]:
        raise ValueError(f"{name!r} has the wrong shape or type")
    if prefix == "columns" and (np.diff(array, prepend=-1, append=lengths["width"]) <= 0).any():
        raise ValueError(f"{name!r} is out of range")
    return array
