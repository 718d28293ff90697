"""Reading a user's file."""

from __future__ import annotations

import csv
import datetime
import io
import itertools
import unicodedata
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from penreg.errors import PenregError, listing, one_of, require, suggest, whole
from penreg.io.cells import Sheet, table_from_cells
from penreg.keywords import checked

LARGEST_TEXT = 500 * 2**20
_SEPARATORS = ("\t", ";", ",", "|", " ")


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
    na_values: Sequence[str] | str = (),
) -> pd.DataFrame:
    """Read a CSV, TSV or whitespace table, an Excel sheet, a Parquet file, or an .rds or .RData file.

    The separator, decimal mark, encoding and header row are found from the file. Where it is ambiguous, the
    error names the argument that settles it. R's row names become the index.

    Parameters
    ----------
    path : str or path
    sheet : str or int, optional
        The sheet of a workbook that has several, by name or by position from 0.
    name : str, optional
        The data frame of an .RData file that has several.
    sep, decimal, encoding : str, optional
        ``sep=" "`` stands for any run of spaces.
    skip : int, optional
        The number of rows above the header.
    na_values : list of str
        What else, besides NA and an empty cell, means a missing value.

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
    source, kind = repr(file.name), file.suffix.lower()
    if not file.is_file() and not (kind == ".parquet" and file.is_dir()):
        raise PenregError(f"There is no file {str(path)!r}. Check its name and folder.")
    decimal = decimal and one_of("decimal", decimal, (".", ","))
    skip = None if skip is None else whole("skip", skip)
    missing = [na_values] if isinstance(na_values, str) else list(map(str, na_values))
    try:
        if kind in (".parquet", ".pq"):
            require("pyarrow", "io")
            return pd.read_parquet(file)
        if kind in (".rds", ".rdata", ".rda"):
            return _read_r(file, name)
        if file.stat().st_size > LARGEST_TEXT:
            raise PenregError(
                f"{source} is larger than the limit of 500 MB. Read it with pandas or Dask, or use Parquet."
            )
        if kind in (".xlsx", ".xlsm", ".xls", ".ods"):
            grid = Sheet(_sheet_cells(file, sheet, decimal or "."), one_mark=False)
        else:
            grid = _text_cells(file, sep, encoding, skip or 0)
    except (PenregError, ImportError):
        raise
    except Exception as error:  # each reader has errors of its own
        raise PenregError(f"{source} cannot be read as {kind or 'text'}: {error}. Check its format.") from error
    return table_from_cells(grid, source, skip, decimal, missing)


def _rows(text: str, sep: str) -> Iterator[list[str]]:
    lines: Any = io.StringIO(text, newline=None)
    if sep == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    return csv.reader(lines, delimiter=sep, skipinitialspace=True)


def _regularity(text: str, sep: str, skip: int) -> float:
    """The share of the first rows that split into the commonest number of fields, if the header does too."""
    try:
        widths = [len(row) for row in itertools.islice(_rows(text, sep), skip, skip + 200) if any(row)]
    except csv.Error:
        return 0
    counts = Counter(widths)
    width = max(counts, key=lambda each: (counts[each], each), default=0)
    # Decimal commas split a one-column file into two regular fields, but not its header.
    if width < 2 or (
        sep == ","
        and width == 2
        and all(
            cell.strip().lstrip("-").isdigit()
            for cell in next(row for row in itertools.islice(_rows(text, sep), skip, None) if len(row) == 2)
        )
    ):
        return 0
    return (counts[width] + (width > 2) * min(counts[width - 1], 1) / 2) / len(widths)


def _text_cells(file: Path, sep: str | None, encoding: str | None, skip: int) -> Sheet:
    from charset_normalizer import from_bytes

    raw = file.read_bytes()
    # Sampling one character leaves the choice to what decodes: judged by its look, short UTF-8 passes for Windows text.
    usual = ["utf_8", "utf_16", "cp1252"]
    decoded = raw.decode(encoding) if encoding else from_bytes(raw, 1, 1, threshold=1, cp_isolation=usual).best()
    if decoded is None or "\0" in (text := str(decoded).removeprefix("\ufeff")):
        raise PenregError(
            f"{file.name!r} is not text in UTF-8, UTF-16 or Windows-1252. Pass encoding=, or check its extension."
        )
    if sep is None:
        scores = {each: _regularity(text[: 2**21], each, skip) for each in _SEPARATORS}
        # A rarer separator that fits wins, since commas and spaces also occur inside cells.
        sep = next(
            (each for each, score in scores.items() if score > 0.4 and score >= 0.7 * max(scores.values())), "\t"
        )
    rows = [[cell.strip() for cell in row] for row in _rows(unicodedata.normalize("NFC", text), sep)]
    return Sheet(rows, {",": ".", ";": ","}.get(sep))


def _cell_text(cell: Any, decimal: str) -> str:
    if isinstance(cell, float):  # a final exponent keeps 1.234 from looking like thousands
        text = str(int(cell)) if cell.is_integer() and abs(cell) < 1e15 else repr(cell)
        return (text + "e0" * (text[-4:-3] == "." and "e" not in text)).replace(".", decimal)
    return cell.isoformat() if isinstance(cell, datetime.date) else unicodedata.normalize("NFC", str(cell).strip())


def _sheet_cells(file: Path, sheet: str | int | None, decimal: str) -> list[list[str]]:
    calamine = require("python_calamine", "io")
    with calamine.CalamineWorkbook.from_path(file) as book:
        names = book.sheet_names
        if sheet is None:
            shown = [each.name for each in book.sheets_metadata if each.visible == calamine.SheetVisibleEnum.Visible]
            sheets = {name: book.get_sheet_by_name(name) for name in shown}
            tables = [name for name in shown if min(sheets[name].height, sheets[name].width) > 1] or names[:1]
            if len(tables) > 1:
                raise PenregError(f"{file.name!r} has the sheets {listing(tables)}. Say which with sheet=.")
            sheet = tables[0]
        chosen = sheet if isinstance(sheet, str) else names[whole("sheet", sheet, 0, len(names) - 1)]
        if chosen not in names:
            raise PenregError(f"{file.name!r} has no sheet {chosen!r}. {suggest(chosen, names)}")
        return [
            [_cell_text(cell, decimal) for cell in row]
            for row in book.get_sheet_by_name(chosen).to_python(skip_empty_area=False)
        ]


def _read_r(file: Path, name: str | None) -> pd.DataFrame:
    rdata = require("rdata", "io")
    times = {"Date": "D", "POSIXct": "s"}
    classes = {
        kind: lambda values, _, unit=unit: pd.to_datetime(
            pd.array(values, "Float64").to_numpy(float, na_value=float("nan")), unit=unit
        )
        for kind, unit in times.items()
    }
    with warnings.catch_warnings(action="ignore"):  # it warns of each R class that it passes over, such as tibbles
        reader = rdata.read_rds if file.suffix.lower() == ".rds" else rdata.read_rda
        content = reader(file, constructor_dict={**rdata.conversion.DEFAULT_CLASS_MAP, **classes})
    objects = content if isinstance(content, dict) else {file.stem: content}
    tables = {str(key): each for key, each in objects.items() if isinstance(each, pd.DataFrame)}
    if not tables:
        raise PenregError(f"{file.name!r} holds no data frame. In R, save one with saveRDS().")
    if name is None and len(tables) > 1:
        raise PenregError(f"{file.name!r} holds the data frames {listing(tables)}. Say which with name=.")
    table = tables[next(iter(tables)) if name is None else one_of("name", name, tables)].rename(columns=str)
    return table.reset_index(drop=True) if table.index.equals(pd.RangeIndex(1, len(table) + 1)) else table
