"""The model file: a ZIP archive of JSON and NumPy arrays. docs/data.md describes it."""

from __future__ import annotations

import contextlib
import dataclasses
import io
import json
import math
import warnings
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path as FilePath
from typing import Any

import numpy as np

from penreg._version import __version__
from penreg.design.recipe import MatrixLayout, Recipe
from penreg.errors import PenregError, PenregWarning
from penreg.losses import SAVED
from penreg.losses.cox import Cox
from penreg.results import coefficients, figures, predict, summary
from penreg.results.choice import CV_RULES, RULES, by_rule
from penreg.results.files import written
from penreg.results.folds import Validation
from penreg.results.model import Facts, Model
from penreg.selection.cross_validation import Curve
from penreg.solvers.path import Path

FORMAT_VERSION = 1
LARGEST_FILE = 2**32  # bytes, unpacked
QUICK_EDF = 1000  # a path with larger models keeps its degrees of freedom only at the rules
_RECORDS = {"path": Path, "curve": Curve, "validation": Validation, "facts": Facts}
_DAMAGE: tuple[type[Exception], ...] = (zipfile.BadZipFile, zlib.error, OSError, EOFError)
_DAMAGE += (LookupError, ValueError, TypeError, AttributeError, RuntimeError)
_OF_ROWS = {"paths", "foldid", "fold_labels"}  # fields that describe single training rows, or need them


def _work_out(model: Model, own: Validation | None) -> dict[str, Any]:
    """Compute all that a loaded model must answer without its rows. Returns its memo."""
    refusals, chosen = {}, [model.path] * (len(model.path) == 1)
    chosen += [by_rule(model, own, rule) for rule in CV_RULES if own]
    quick = model.path.df.max() <= QUICK_EDF or model.facts.alpha in (0, 1)
    for rule in RULES if quick else CV_RULES:
        try:
            with warnings.catch_warnings():
                if rule not in CV_RULES or len(model.path) == 1:  # advice on a rule that nobody asked for
                    warnings.simplefilter("ignore", PenregWarning)
                chosen.append(by_rule(model, None, rule))
        except PenregError as error:
            refusals["cv failure" if rule in CV_RULES else f"rule {rule}"] = str(error)
    for path in chosen:
        summary.effective_df(model, path)
        summary.down_weighted(model, path)
        if isinstance(model.loss, Cox):
            predict.baseline(model, path)
    if quick:
        summary.effective_df(model, model.path)
        with contextlib.suppress(PenregError):
            figures.criteria(model)
    for at in range(len(model.path) * model.loss.kinked):
        summary.down_weighted(model, model.path.take([at]))
    if model.facts.penalty == "group":
        figures.term_norms(model)
    coefficients.inference(model)
    return model.memo | refusals


def _encode(thing: Any, arrays: list[Any]) -> Any:
    if isinstance(thing, np.ndarray):
        arrays.append(thing)
        return {"$": "array", "value": len(arrays) - 1}
    for tag, kind in _RECORDS.items():
        if isinstance(thing, kind):
            names = (field.name for field in dataclasses.fields(kind) if field.name not in _OF_ROWS)
            return {"$": tag, "value": {name: _encode(getattr(thing, name), arrays) for name in names}}
    if isinstance(thing, Mapping):  # pairs, so that no name of the user's can pass for a tag
        return {"$": "map", "value": [[key, _encode(value, arrays)] for key, value in thing.items()]}
    if isinstance(thing, list | tuple):
        return [_encode(each, arrays) for each in thing]
    thing = thing.item() if isinstance(thing, np.generic) else thing
    return {"$": "float", "value": repr(thing)} if isinstance(thing, float) and not math.isfinite(thing) else thing


def _decode(thing: Any, archive: zipfile.ZipFile) -> Any:
    if isinstance(thing, list):
        return [_decode(each, archive) for each in thing]
    if not isinstance(thing, dict):
        return thing
    tag, value = thing["$"], thing["value"]
    if tag == "array":
        return np.load(io.BytesIO(archive.read(f"arrays/{value}.npy")), allow_pickle=False)
    if tag == "map":
        return {key: _decode(each, archive) for key, each in value}
    return float(value) if tag == "float" else _RECORDS[tag](**{k: _decode(v, archive) for k, v in value.items()})


def save(model: Model, own: Validation | None, path: Any) -> None:
    parts = {
        "family": model.loss.name,
        "family_settings": model.loss.settings(),
        "recipe" if isinstance(model.layout, Recipe) else "columns": model.layout.to_json(),
        "facts": model.facts,
        "path": model.path,
        "mean": model.mean,
        "sd": model.sd,
        "cv": own,
        "results": model.memo if model.training is None else _work_out(model, own),
    }
    arrays: list[Any] = []
    content = {"format": "penreg", "version": FORMAT_VERSION, "written_by": __version__}
    content |= {name: _encode(part, arrays) for name, part in parts.items()}
    with written(path) as file, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("model.json", json.dumps(content, allow_nan=False))
        for at, array in enumerate(arrays):
            with archive.open(f"arrays/{at}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def load(path: Any, functions: Mapping[str, Any]) -> tuple[Model, Validation | None]:
    try:
        with zipfile.ZipFile(FilePath(path).expanduser()) as archive:
            if sum(member.file_size for member in archive.infolist()) > LARGEST_FILE:
                raise PenregError(
                    f"{str(path)!r} unpacks to more than {LARGEST_FILE / 2**30:g} GB, the limit for a model."
                )
            content = json.loads(archive.read("model.json"))
            if content["version"] > FORMAT_VERSION:
                raise PenregError(
                    f"{str(path)!r} is in a newer format, version {content['version']}, than this penreg reads "
                    f"({FORMAT_VERSION}). Upgrade penreg."
                )
            parts = {name: _decode(part, archive) for name, part in content.items()}
        layout = Recipe.from_json(parts["recipe"], functions) if "recipe" in parts else MatrixLayout(**parts["columns"])
        loss = SAVED[parts["family"]](**parts["family_settings"])
        model = Model(layout, loss, parts["path"], parts["facts"], parts["mean"], parts["sd"], None, parts["results"])
        shape = coefficients.coefficient_array(model, model.path.take([-1])).shape
        if shape[1:] != (loss.n_responses, len(coefficients.row_names(model))):
            raise ValueError("its coefficients do not match its names")
        return model, parts["cv"]
    except PenregError:
        raise
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise PenregError(f"Cannot open {str(path)!r}: {error.strerror}.") from None
    except _DAMAGE as error:
        raise PenregError(
            f"{str(path)!r} is damaged, or is not a penreg model file ({error}). Save the model again."
        ) from None
