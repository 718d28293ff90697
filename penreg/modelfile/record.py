"""A part of a model file, whose fields are checked as they are read."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from penreg.arrays import Array

T = TypeVar("T")


def _of_kind(name: str, value: Any, *kinds: type) -> Any:
    if type(value) not in kinds:
        raise ValueError(f"{name!r} has the wrong type")
    return value


class Record:
    def __init__(self, fields: Any) -> None:
        self.fields = _of_kind("a record", fields, dict)

    def has(self, key: str) -> bool:
        return self.fields.get(key) is not None

    def get(self, key: str, *kinds: type) -> Any:
        return _of_kind(key, self.fields[key], *kinds)

    def optional(self, key: str, read: Callable[[str], T]) -> T | None:
        return read(key) if self.has(key) else None

    def text(self, key: str) -> str:
        return self.get(key, str)

    def flag(self, key: str) -> bool:
        return self.get(key, bool)

    def whole(self, key: str) -> int:
        return self.get(key, int)

    def number(self, key: str) -> float:
        return float(self.get(key, float, int))

    def list_of(self, key: str, *kinds: type) -> list[Any]:
        return [_of_kind(key, each, *kinds) for each in self.get(key, list)]

    def texts(self, key: str) -> list[str]:
        return self.list_of(key, str)

    def record(self, key: str) -> Record:
        return Record(self.fields[key])

    def records(self, key: str) -> list[Record]:
        """None, where a file of an earlier release lacks them."""
        return [Record(each) for each in self.get(key, list)] if self.has(key) else []

    def pairs(self, key: str, *kinds: type) -> dict[str, Any]:
        pairs = self.list_of(key, list) if self.has(key) else []
        return {_of_kind(key, name, str): _of_kind(key, value, *kinds) for name, value in pairs}

    def array(self, key: str, *shape: int | None, kind: str = "f") -> Array:
        """An array of numbers. None in `shape` allows any length."""
        found = self.get(key, np.ndarray)
        fits = found.ndim == len(shape) and all(wanted in (None, size) for wanted, size in zip(shape, found.shape))
        if not fits or found.dtype.kind != kind:
            raise ValueError(f"{key!r} has the wrong shape or type")
        return found

    def positions(self, key: str, width: int) -> Array:
        found = self.array(key, None, kind="i")
        if ((found < 0) | (found >= width)).any() or (np.diff(found) <= 0).any():
            raise ValueError(f"{key!r} is out of range")
        return found
