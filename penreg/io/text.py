"""The cells of a delimited text file."""

from __future__ import annotations

import contextlib
import csv
import io
import itertools
import math
import re
import unicodedata
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

from penreg.errors import PenregError
from penreg.io.cells import Sheet
from penreg.io.columns import is_number

_SEPARATORS = ("\t", ";", ",", "|", " ")  # the rarer first, since commas and spaces also occur inside cells
_END = "\ue000"  # a private character, which marks the end of the text
SURVEYED_ROWS, SURVEYED_CHARACTERS = 200, 2**21
LEAST_REGULAR, NEARLY_BEST = 0.4, 0.7  # as a share of the rows, and of the best separator's score
_DATE_AND_TIME = re.compile(r"(?<!\S)(\d{4}-\d\d-\d\d) (\d\d:\d\d(?::\d\d(?:\.\d+)?)?)(?!\S)")


class Text(NamedTuple):
    content: str
    sep: str
    name: str  # of its file

    @classmethod
    def of(cls, file: Path, sep: str | None, encoding: str | None, skip: int) -> Text:
        text = _with_doubled_quotes(unicodedata.normalize("NFC", _decoded(file, encoding)))
        if sep in (None, " "):
            text = _with_whole_times(text, sep, skip)
        return cls(text, sep or _separator(_first_lines(text, skip), skip), file.name)

    def sheet(self) -> Sheet:
        rows = [list(map(str.strip, row)) for row in _whole_rows(self.content, self.sep, self.name)]
        return Sheet(rows, {",": ".", ";": ","}.get(self.sep))


def _decoded(file: Path, encoding: str | None) -> str:
    from charset_normalizer import from_bytes

    raw = file.read_bytes()
    # Sampling one character leaves the choice to what decodes: judged by its look, short UTF-8 passes for Windows text.
    usual = ["utf_8", "utf_16", "cp1252"]
    decoded = raw.decode(encoding) if encoding else from_bytes(raw, 1, 1, math.inf, cp_isolation=usual).best()
    if decoded is None or "\0" in (text := str(decoded).removeprefix("\ufeff")):
        raise PenregError(
            f"{file.name!r} is not text in UTF-8, UTF-16 or Windows-1252, so its format is unsupported. Export it "
            "as CSV; or correct its extension; or, if it is text, pass encoding=."
        )
    return text


def _first_lines(text: str, skip: int) -> str:
    """Enough of them for a survey, even if some cells run over several lines."""
    return "\n".join(text[:SURVEYED_CHARACTERS].split("\n", skip + 5 * SURVEYED_ROWS)[: skip + 5 * SURVEYED_ROWS])


def _with_doubled_quotes(text: str) -> str:
    r"""write.table escapes a quote as \", which shows in the other quotes of its line pairing up."""
    lines = [line for line in text.splitlines() if '\\"' in line] if '\\"' in text else []
    if lines and all((count := line.replace('\\"', "").count('"')) and count % 2 == 0 for line in lines):
        return text.replace('\\"', '""')
    return text


def _with_whole_times(text: str, sep: str | None, skip: int) -> str:
    """write.table leaves a date and its time unquoted. They are one cell if the header has no name for a second."""
    head = _first_lines(text, skip)
    if not (_DATE_AND_TIME.search(head) or (sep or _separator(head, skip)) == " "):
        return text

    def joined(line: str) -> str:
        outside_quotes = line.split('"')
        outside_quotes[::2] = [_DATE_AND_TIME.sub(r"\1T\2", part) for part in outside_quotes[::2]]
        return '"'.join(outside_quotes)

    if (sep or _separator("\n".join(map(joined, head.splitlines())), skip)) != " ":
        return text
    widths = _widths(head, " ", skip)
    return "\n".join(map(joined, text.splitlines())) if max(widths) > widths[0] else text


def _whole_rows(text: str, sep: str, name: str) -> list[list[str]]:
    """A quote that is never closed takes in the rest of the file, or every line up to the next quote."""
    reader, rows, line = _rows(f"{text}\n{_END}", sep), list[list[str]](), 1
    with contextlib.suppress(csv.Error):  # the cell outgrew the reader's limit
        for row in reader:
            if row == [_END]:
                return rows
            if reader.line_num > line and (_END in row[-1] or _swallows_rows(row, sep, len(rows[-1]) if rows else 0)):
                break
            rows.append(row)
            line = reader.line_num + 1
    raise PenregError(
        f"Line {line:,} of {name!r} opens a quote that is never closed, so the rows after it would be lost. Close or "
        "remove that quote."
    )


def _swallows_rows(row: list[str], sep: str, width: int) -> bool:
    """Whether a cell of several lines holds what look like whole rows of the table."""
    inner = [line for cell in row for line in cell.split("\n")[1:-1]]
    return (
        sep != " "
        and width > 1
        and bool(inner)
        and all(line.count(sep) == width - 1 and any(map(is_number, line.split(sep))) for line in inner)
    )


def _rows(text: str, sep: str) -> Any:
    lines: Any = io.StringIO(text, newline=None)
    if sep == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    return csv.reader(lines, delimiter=sep, skipinitialspace=True)


def _top_rows(text: str, sep: str, skip: int) -> list[list[str]]:
    rows = []
    with contextlib.suppress(csv.Error):  # a quote that is never closed ends the survey, and is refused later
        for row in itertools.islice(_rows(text, sep), skip, skip + SURVEYED_ROWS):
            rows.append(row)
    return [row for row in rows if any(row)]


def _widths(text: str, sep: str, skip: int) -> list[int]:
    return [len(row) for row in _top_rows(text, sep, skip)] or [0]


def _regularity(text: str, sep: str, skip: int) -> float:
    """The share of the first rows that split into the commonest number of fields."""
    rows = _top_rows(text, sep, skip)
    counts = Counter(map(len, rows))
    width = max(counts, key=lambda each: (counts[each], each), default=0)
    if width < 2:
        return 0
    if sep == "," and width == 2 and len(rows[0]) == 1 and not is_number(rows[0][0]):
        # Decimal commas split one column into two regular fields, but not its header.
        first = next(row for row in rows if len(row) == 2)
        if all(cell.strip().lstrip("-").isdigit() for cell in first):
            return 0
    lacks_row_names_heading = width > 2 and counts[width - 1] > 0
    return (counts[width] + (0.5 if lacks_row_names_heading else 0)) / len(rows)


def _separator(text: str, skip: int) -> str:
    scores = {each: _regularity(text, each, skip) for each in _SEPARATORS}
    if scores[" "] > scores["\t"] > 0 and _mixes_tabs_and_spaces(text, skip):
        return " "
    good = max(LEAST_REGULAR, NEARLY_BEST * max(scores.values()))
    return next((each for each, score in scores.items() if score > LEAST_REGULAR and score >= good), "\t")


def _mixes_tabs_and_spaces(text: str, skip: int) -> bool:
    """Whether spaces too set off numbers, in rows that have tabs."""
    words = (cell.split() for row in _top_rows(text, "\t", skip) if len(row) > 1 for cell in row)
    return any(len(each) > 1 and any(map(is_number, each)) for each in words)
