"""The model file. docs/data.md describes it.

The keys are the names of the saved classes' fields, so renaming one changes the format, and the frozen files in
tests/released then fail. An older version is rewritten into the next as plain data, and only the newest is read.
"""

from __future__ import annotations

import zipfile
import zlib
from collections.abc import Mapping
from typing import Any

from penreg.errors import PenregError
from penreg.model.model import CvResult, Model
from penreg.modelfile import archive, version1, version2, version3
from penreg.modelfile.reader import read_model
from penreg.modelfile.writer import VERSION, model_content

_DAMAGE: tuple[type[Exception], ...] = (zipfile.BadZipFile, zlib.error, OSError, EOFError)
_DAMAGE += (LookupError, ValueError, TypeError, AttributeError, RuntimeError)


def save(model: Model, cv: CvResult | None, path: Any) -> None:
    archive.write(path, model_content(model, cv))


def load(path: Any, functions: Mapping[str, Any]) -> tuple[Model, CvResult | None]:
    try:
        with archive.opened(path) as (content, read_array):
            if content["format"] != "penreg" or content["version"] < 1:
                raise ValueError("its format is unknown")
            if content["version"] > VERSION:
                raise PenregError(
                    f"{str(path)!r} is in a newer format, version {content['version']}, than this penreg reads "
                    f"({VERSION}). Upgrade penreg."
                )
            version = content["version"]
            content = (
                version1.to_version2(content, read_array) if version == 1 else archive.decoded(content, read_array)
            )
            if version <= 2:
                content = version2.to_version3(content)
            if version <= 3:
                content = version3.to_version4(content)
        return read_model(content, functions)
    except PenregError:
        raise
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise PenregError(f"Cannot open {str(path)!r}: {error.strerror}.") from None
    except _DAMAGE as error:
        raise PenregError(
            f"{str(path)!r} is damaged, or is not a penreg model file ({error}). Save the model again."
        ) from None
