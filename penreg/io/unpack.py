"""Compressed files."""

from __future__ import annotations

import bz2
import contextlib
import gzip
import lzma
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from penreg.errors import PenregError, listing

LARGEST = 500 * 2**20  # bytes of a file that is parsed in Python
BLOCK = 2**22
_OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


def too_large(file: Path) -> PenregError:
    return PenregError(
        f"{file.name!r} is over the limit of {LARGEST / 2**20:g} MB. Read it with pandas or Dask, or use Parquet."
    )


@contextlib.contextmanager
def _stream(file: Path) -> Iterator[tuple[str, IO[bytes]]]:
    if file.suffix.lower() in _OPENERS:
        with _OPENERS[file.suffix.lower()](file) as stream:
            yield file.stem, stream
        return
    with zipfile.ZipFile(file) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/") and not Path(name).name.startswith(".")]
        if len(names) != 1:
            raise PenregError(f"{file.name!r} holds {len(names)} files ({listing(names)}). Unpack it, and name one.")
        with archive.open(names[0]) as stream:
            yield Path(names[0]).name, stream


@contextlib.contextmanager
def unpacked(file: Path) -> Iterator[Path]:
    """The file itself, or a temporary copy of what it packs, under that one's name."""
    if file.suffix.lower() not in (*_OPENERS, ".zip"):
        yield file
        return
    with tempfile.TemporaryDirectory() as folder, _stream(file) as (name, stream):
        with (inner := Path(folder, name)).open("wb") as out:
            while block := stream.read(BLOCK):
                out.write(block)
                if out.tell() > LARGEST:
                    raise too_large(file)
        yield inner
