"""A short document of sentences and tables, as text, HTML, Markdown or LaTeX. Users' text stays text."""

from __future__ import annotations

import html
import math
import re
import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal

import pandas as pd

SCREEN = 42  # lines
WIDTH = 100
_WRAPPER = textwrap.TextWrapper(
    WIDTH, subsequent_indent="  ", expand_tabs=False, replace_whitespace=False, break_on_hyphens=False,
    break_long_words=False,
)  # fmt: skip

RULE = "---"  # R's, above its legend of stars. A ruled table needs none.


@dataclass(frozen=True)
class Table:
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    caption: str = ""
    tight: bool = False  # one space between columns, as R prints

    def shortened(self, most: int) -> Table:
        if len(self.rows) <= most:
            return self
        rest = [f"... {len(self.rows) - most + 1:,} more", *[""] * (len(self.headers) - 1)]
        return replace(self, rows=[*self.rows[: most - 1], rest])


Block = str | Table  # an empty string ends a paragraph


def _tabulate(table: Table, style: str, escape: Callable[[str], str]) -> str:
    from tabulate import tabulate

    cells = [[escape(cell) for cell in row] for row in table.rows]
    alignment = ["left"] + ["right"] * (len(table.headers) - 1)
    headers = [escape(header) for header in table.headers]
    return tabulate(cells, headers, style, disable_numparse=True, colalign=alignment if cells else None)


def _one_line(text: str) -> str:
    return re.sub(r"[\x00-\x08\x0a-\x1f\x7f]", lambda match: repr(match[0])[1:-1], text)


def _text_table(table: Table) -> list[str]:
    rows = [[_one_line(cell) for cell in row] for row in [table.headers, *table.rows]]
    widths = [max(map(len, column)) for column in zip(*rows)]
    gap, start = " " * (1 if table.tight else 2), 0 if widths[0] else 1
    aligned = ([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])][start:] for row in rows)
    lines = [gap.join(row).rstrip() for row in aligned]
    return [table.caption, *lines] if table.caption else lines


def as_text(title: str, blocks: Sequence[Block], fit_screen: bool = False) -> str:
    lines = [title]
    for block in blocks:
        if isinstance(block, Table):
            lines += _text_table(block)
        else:
            lines += _WRAPPER.wrap(_one_line(block)) or [""]
    if fit_screen and len(lines) > SCREEN:
        longest = max((block for block in blocks if isinstance(block, Table)), key=lambda table: len(table.rows))
        most = max(len(longest.rows) - (len(lines) + 1 - SCREEN), 8)
        shown = [block.shortened(most) if isinstance(block, Table) else block for block in blocks]
        if shown != list(blocks):
            return as_text(title, [*shown, "print() shows every row."])
    return "\n".join(lines)


def _html(text: str) -> str:
    return html.escape(text).replace("$", "&#36;")


def _html_table(table: Table) -> str:
    def row(cells: Sequence[str], tag: str, rule: str) -> str:
        styles = (f"padding:2px 10px;text-align:{'right' if at else 'left'};{rule}" for at in range(len(cells)))
        return "<tr>" + "".join(f'<{tag} style="{s}">{_html(c)}</{tag}>' for s, c in zip(styles, cells)) + "</tr>"

    caption = f'<p style="margin:10px 0 2px"><b>{_html(table.caption.rstrip(":"))}</b></p>' if table.caption else ""
    return (
        f'{caption}<div class="penreg-table" style="max-height:26em;overflow:auto;margin:4px 0 10px">'
        '<table style="border-collapse:collapse;margin:0;color:inherit;font-variant-numeric:tabular-nums">'
        f"<thead>{row(table.headers, 'th', 'border-bottom:1px solid #8888')}</thead>"
        f"<tbody>{''.join(row(cells, 'td', '') for cells in table.rows)}</tbody></table></div>"
    )


def as_html(title: str, blocks: Sequence[Block]) -> str:
    """It sets no colours of its own, so it suits light and dark themes."""
    parts = [f'<p style="margin:0 0 6px"><strong>{_html(title)}</strong></p>'] if title else []
    for block in blocks:
        if isinstance(block, Table):
            parts.append(_html_table(block.shortened(2000)))
        else:
            parts.append(f"<div>{_html(block)}</div>" if block else '<div style="height:0.5em"></div>')
    return f'<div class="penreg tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _markdown(text: str) -> str:
    return re.sub(r"([\\`*_|<>$\[\]&~#])", r"\\\1", _one_line(text))


def as_markdown(title: str, blocks: Sequence[Block]) -> str:
    parts = [f"**{_markdown(title)}**"]
    for block in (each for each in blocks if each and each != RULE):
        if isinstance(block, Table):
            if block.caption:
                parts.append(_markdown(block.caption))
            parts.append(_tabulate(block, "pipe", _markdown))
        else:
            parts.append(_markdown(block))
    return "\n\n".join(parts) + "\n"


_NAMED = {"\\": "backslash", "~": "asciitilde", "^": "asciicircum", "<": "less", ">": "greater", "|": "bar"}
_NAMED |= {"`": "asciigrave"}
_LATEX = str.maketrans(
    {mark: f"\\text{name}{{}}" for mark, name in _NAMED.items()}
    | {mark: "\\" + mark for mark in "&%$#_{}"}
    | {"[": "{[}", "]": "{]}"}  # after a line break, a bracket would be read as a length
)


def _latex(text: str) -> str:
    return _one_line(text).translate(_LATEX)


def as_latex(title: str, blocks: Sequence[Block]) -> str:
    parts = [f"\\noindent\\textbf{{{_latex(title)}}}"]
    for block in (each for each in blocks if each and each != RULE):
        if isinstance(block, Table):
            if block.caption:
                parts.append(f"\\noindent {_latex(block.caption)}")
            parts.append(_tabulate(block, "latex_raw", _latex))
        else:
            parts.append(f"\\noindent {_latex(block)}")
    return "\n\n".join(parts) + "\n"


def as_journal_latex(table: Table, foot: int, notes: Sequence[str]) -> str:
    """A table of models with true minus signs, raised stars, and a rule above its last `foot` rows."""

    def number(cell: str) -> str:
        text = re.sub(r"-(?=\d)", "$-$", _latex(cell))
        return re.sub(r"(?<=\d)([*+]+)$", r"$^{\1}$", text)

    def line(label: str, cells: Iterable[str]) -> str:
        return " & ".join([re.sub(r"^\*", "{*}", _latex(label)), *cells]) + r" \\"

    rows = [line(label, map(number, cells)) for label, *cells in table.rows]
    body, rule = len(rows) - foot, r"\hline"
    lines = [f"\\begin{{tabular}}{{l{'c' * (len(table.headers) - 1)}}}", rule, line("", map(_latex, table.headers[1:]))]
    lines += [rule, *rows[:body], rule, *rows[body:], rule, r"\end{tabular}"]
    if notes:
        lines += ["", f"{{\\footnotesize {_latex(' '.join(notes))}\\par}}"]
    return "\n".join(lines) + "\n"


def figure(value: float, digits: int = 4) -> str:
    if math.isnan(value):
        return "NA"
    return f"{value:,.0f}" if 10**digits <= abs(value) < 1e9 else f"{value + 0.0:.{digits}g}"


def plain_figure(value: float, decimals: int | None = None) -> str:
    """As `figure`, but never with an exponent; or to some decimals."""
    if not math.isfinite(value):
        return figure(value)
    if decimals is not None:
        return f"{round(value, decimals) + 0.0:,.{decimals}f}"
    text = figure(value)
    return f"{Decimal(text):,f}" if "e" in text else text


def p_value(value: float) -> str:
    return "<0.0001" if value < 1e-4 else figure(value, 2)


def coefficient(value: float) -> str:
    return "." if value == 0 else figure(value, 5).replace(",", "")


class Shown:
    """A result that displays as a short document, in a terminal and in a notebook."""

    def _document(self) -> tuple[str, Sequence[Block]]:
        raise NotImplementedError

    def __repr__(self) -> str:
        return as_text(*self._document(), fit_screen=True)

    def __str__(self) -> str:
        return as_text(*self._document())

    def _repr_html_(self) -> str:
        return as_html(*self._document())


def df_text(df: float) -> str:
    return "Inf" if math.isinf(df) else "NA" if math.isnan(df) else f"{df:.1f}".removesuffix(".0")


def interval_text(low: float, high: float, digits: int = 4) -> str:
    return "NA" if math.isnan(low) and math.isnan(high) else f"{figure(low, digits)} to {figure(high, digits)}"


def estimates_table(labels: Sequence[str], tidy: pd.DataFrame, level: float, headings: Mapping[str, str]) -> Table:
    """broom's columns as text. `headings` renames some, and names "statistic" if it is to be shown."""
    columns: dict[str, Iterable[str]] = {
        headings.get("estimate", "Estimate"): map(figure, tidy["estimate"]),
        f"{100 * level:g}% interval": map(interval_text, tidy["conf_low"], tidy["conf_high"]),
        headings.get("std_error", "Std. Error"): map(figure, tidy["std_error"]),
    }
    if tidy["df"].round(1).nunique() > 1 or (tidy["df"].round(6) % 1 > 0).any():
        columns["df"] = map(df_text, tidy["df"])
    if "statistic" in headings:
        columns[headings["statistic"]] = ("NA" if math.isnan(each) else f"{each:.2f}" for each in tidy["statistic"])
    columns["p"] = map(p_value, tidy["p_value"])
    if "p_adjusted" in tidy and not tidy["p_adjusted"].equals(tidy["p_value"]):
        columns["Adjusted p"] = map(p_value, tidy["p_adjusted"])
    return Table(["", *columns], [*map(list, zip(labels, *columns.values()))])
