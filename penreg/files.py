"""Writing a file whole or not at all."""

import contextlib
import os
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from penreg.errors import PenregError


@contextlib.contextmanager
def written(path: Any) -> Iterator[BinaryIO]:
    target = Path(path).expanduser().resolve()
    draft = target.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with draft.open("xb") as file:
            with contextlib.suppress(FileNotFoundError):  # before any content, which may be private
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise PenregError(f"Cannot write {str(path)!r}: {error.strerror}. Check the folder and the name.") from error
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()
