"""The cells of a spreadsheet."""

from __future__ import annotations

import datetime
import unicodedata
import warnings
from pathlib import Path
from typing import Any

from penreg.errors import PenregError, listing, require, suggest, whole
from penreg.io.cells import Sheet
from penreg.io.columns import TypedCell


def _cell(value: Any) -> str:
    if isinstance(value, datetime.time):  # a sheet shows a duration of under a day as a time
        value = datetime.datetime.combine(datetime.date.min, value) - datetime.datetime.min
    if isinstance(value, datetime.timedelta):
        return TypedCell.of(value)
    if isinstance(value, int | float) and not isinstance(value, bool):
        return TypedCell.of(float(value))
    return value.isoformat() if isinstance(value, datetime.date) else unicodedata.normalize("NFC", str(value).strip())


def sheet_cells(file: Path, sheet: str | int | None) -> Sheet:
    calamine = require("python_calamine", "io")
    # Newer releases warn that merged cells, which are never asked for, will no longer be loaded by default.
    with (
        warnings.catch_warnings(action="ignore", category=DeprecationWarning),
        calamine.CalamineWorkbook.from_path(file) as book,
    ):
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
        rows = book.get_sheet_by_name(chosen).to_python(skip_empty_area=False)
        return Sheet([list(map(_cell, row)) for row in rows], knows_types=True)
