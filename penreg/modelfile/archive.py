"""The container: a ZIP archive of model.json and NumPy arrays."""

from __future__ import annotations

import contextlib
import io
import json
import math
import zipfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from penreg.arrays import Array
from penreg.errors import PenregError
from penreg.files import written

LARGEST_FILE = 2**32  # bytes, unpacked

ReadArray = Callable[[int], Array]


def _encoded(thing: Any, arrays: list[Array]) -> Any:
    """Keys are always ours: whatever a user named is stored as pairs, and so cannot pass for a mark."""
    if isinstance(thing, np.ndarray):
        arrays.append(thing)
        return {"$array": len(arrays) - 1}
    if isinstance(thing, Mapping):
        return {key: _encoded(value, arrays) for key, value in thing.items()}
    if isinstance(thing, list | tuple):
        return [_encoded(each, arrays) for each in thing]
    thing = thing.item() if isinstance(thing, np.generic) else thing
    return {"$float": repr(thing)} if isinstance(thing, float) and not math.isfinite(thing) else thing


def decoded(thing: Any, read_array: ReadArray) -> Any:
    if isinstance(thing, list):
        return [decoded(each, read_array) for each in thing]
    if not isinstance(thing, dict):
        return thing
    if "$array" in thing:
        return read_array(thing["$array"])
    if "$float" in thing:
        return float(thing["$float"])
    return {key: decoded(value, read_array) for key, value in thing.items()}


def write(path: Any, content: Mapping[str, Any]) -> None:
    arrays: list[Array] = []
    text = json.dumps(_encoded(content, arrays), allow_nan=False)
    with written(path) as file, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("model.json", text)
        for at, array in enumerate(arrays):
            with archive.open(f"arrays/{at}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


@contextlib.contextmanager
def opened(path: Any) -> Iterator[tuple[dict[str, Any], ReadArray]]:
    """The JSON as it stands, and a function that reads an array by its number."""
    with zipfile.ZipFile(Path(path).expanduser()) as archive:
        if sum(member.file_size for member in archive.infolist()) > LARGEST_FILE:
            raise PenregError(f"{str(path)!r} unpacks to more than {LARGEST_FILE / 2**30:g} GB, the limit for a model.")

        def read_array(number: int) -> Array:
            return np.load(io.BytesIO(archive.read(f"arrays/{number}.npy")), allow_pickle=False)

        yield json.loads(archive.read("model.json")), read_array
