"""Reading a user's file."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from penreg.design.arrow import table_to_pandas
from penreg.errors import PenregError, one_of, require, whole
from penreg.io import labelled, unpack
from penreg.io.bulk import bulk_table
from penreg.io.cells import table_from_cells
from penreg.io.missing import NaValues
from penreg.io.r_files import read_r
from penreg.io.text import Text
from penreg.io.workbooks import sheet_cells
from penreg.keywords import checked

PARQUET, FEATHER = (".parquet", ".pq"), (".feather", ".arrow", ".ipc")
R_FILES = (".rds", ".rdata", ".rda")
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
UNSUPPORTED = (
    *(".json", ".jsonl", ".ndjson", ".xml", ".html", ".htm", ".pdf", ".doc", ".docx", ".rtf", ".numbers", ".arff"),
    *(".mat", ".h5", ".hdf5", ".nc", ".pkl", ".pickle", ".npy", ".npz", ".orc", ".avro", ".fst", ".qs", ".dbf"),
    *(".sqlite", ".db", ".mdb", ".accdb", ".tar", ".tgz", ".7z", ".rar", ".zst", ".jmp", ".mtw", ".penreg"),
)


@checked
def read_data(
    path: Any,
    *,
    sheet: str | int | None = None,
    name: str | None = None,
    sep: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    skip: int | None = None,
    na_values: Sequence[Any] | Mapping[str, Any] | str = (),
    header: bool | str = "auto",
) -> pd.DataFrame:
    """Read delimited text, or an Excel, Parquet, Feather, R, Stata, SPSS or SAS file, compressed or not.

    The separator, decimal mark, encoding and header row are found from the file. Where it is ambiguous, the
    error names the argument that settles it. R's row names become the index. A column whose value labels cover
    its values becomes a factor.

    Parameters
    ----------
    path : str or path
    sheet : str or int, optional
        The sheet of a workbook that has several, by name or by position from 0.
    name : str, optional
        The data frame, matrix or vector to read from an R file that has several. Each comes as a table.
    sep, decimal, encoding : str, optional
        ``sep=" "`` stands for any run of spaces.
    skip : int, optional
        The number of rows above the table.
    na_values : list or dict
        What else, besides NA and an empty cell, means a missing value: in every column, or by column. Of labelled
        values, give the code or the label.
    header : bool or "auto"
        Whether the first row holds names. Without them, the columns are V1, V2 and so on.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from penreg import read_data
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     file = pathlib.Path(folder, "essai.csv")
    ...     _ = file.write_text("Essai 2024\\n\\nPOIDS;CONSO\\n650;5,7\\n790;5,8\\n")
    ...     read_data(file)["CONSO"].tolist()
    [5.7, 5.8]
    """
    file = Path(path).expanduser()
    if not file.is_file() and not (file.suffix.lower() in PARQUET and file.is_dir()):
        raise PenregError(f"There is no file {str(path)!r}. Check its name and folder.")
    decimal = decimal and one_of("decimal", decimal, (".", ","))
    skip, has_names = None if skip is None else whole("skip", skip), _read_header(header)
    missing = NaValues.read(na_values)
    source, kind = repr(file.name), file.suffix.lower()
    try:
        with unpack.unpacked(file) as plain:
            kind = plain.suffix.lower()
            if (table := _typed_table(plain, name, encoding, missing)) is not None:
                return missing.applied(table)
            if plain.stat().st_size > unpack.LARGEST:
                raise unpack.too_large(file)
            if kind in WORKBOOKS:
                cells = sheet_cells(plain, sheet)
            else:
                text = Text.of(plain, sep, encoding, skip or 0)
                if (table := bulk_table(text, source, skip, has_names, decimal, missing)) is not None:
                    return missing.applied(table)
                cells = text.sheet()
    except (PenregError, ImportError, Warning):
        raise
    except Exception as error:  # each reader has errors of its own
        raise PenregError(
            f"{source} cannot be read as {kind or 'text'}: {str(error) or type(error).__name__}. Check its format."
        ) from error
    return missing.applied(table_from_cells(cells, source, skip, has_names, decimal, missing))


def _read_header(header: Any) -> bool | None:
    if isinstance(header, bool | np.bool_):
        return bool(header)
    if header is None:
        raise PenregError("header=None is pandas' word. Ours is header=False.")
    if isinstance(header, int | np.integer):
        raise PenregError(f"header={header} is pandas' word. Ours is header=True, with skip={header}.")
    one_of("header", header, ["auto"], "Or pass True or False.")
    return None


def _typed_table(file: Path, name: str | None, encoding: str | None, missing: NaValues) -> pd.DataFrame | None:
    """The table of a format that knows its own names and types."""
    kind = file.suffix.lower()
    if kind in UNSUPPORTED:
        raise PenregError(
            f"{file.name!r} is in an unsupported format, {kind}. read_data opens delimited text and Excel, Parquet, "
            "Feather, R, Stata, SPSS and SAS files. Export it as one of those, or read it with pandas."
        )
    if kind in PARQUET:
        return _read_parquet(file)
    if kind in FEATHER:
        return table_to_pandas(require("pyarrow.feather", "io").read_table(file))
    if kind in R_FILES:
        return read_r(file, name, missing)
    return labelled.read_labelled(file, encoding, missing) if kind in labelled.READERS else None


def _read_parquet(file: Path) -> pd.DataFrame:
    """Parquet gives back only categories of text, but its notes say which other columns were categorical."""
    stored = require("pyarrow.parquet", "io").read_table(file)
    table = table_to_pandas(stored)
    for note in (stored.schema.pandas_metadata or {}).get("columns", []):
        name = note["name"]
        if note["pandas_type"] == "categorical" and name in table and table[name].dtype != "category":
            values = (
                table[name].convert_dtypes()
                if "int" in str(stored.schema.field(note["field_name"]).type)
                else table[name]
            )
            table[name] = pd.Categorical(values, sorted(values.dropna().unique()), note["metadata"]["ordered"])
    return table
