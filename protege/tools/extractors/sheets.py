"""Writes a workbook of any format as text, with each sheet as CSV, or gives its rows."""

import csv
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, time
from io import StringIO

from protege.base.text import counted
from protege.core.extraction.messages import Contents
from protege.tools.extractors.refusals import Unreadable, check_unpacked

MAX_CELLS = 5_000_000  # counted up to each row's last cell; an empty row counts as one

_CURRENCY = re.compile(r"\[\$([^\]-]+)|(?<!\[)([$€£¥₹])")
_LITERAL = re.compile(r'"[^"]*"|[\\_*].')


@dataclass(frozen=True)
class Sheet:
    name: str
    is_hidden: bool
    rows: Iterable[Sequence[str]]


def contents(sheets: Sequence[Sheet], *, as_document: bool = False) -> Contents:
    return _document(sheets) if as_document else Contents(_text(sheets))


def _document(sheets: Sequence[Sheet]) -> Contents:
    shown, cells, size = dict[str, list[list[str]]](), 0, 0
    for sheet in (one for one in sheets if not one.is_hidden):
        rows = shown.setdefault(sheet.name, [])
        for row in sheet.rows:
            check_cells(cells := cells + (len(row) or 1))
            check_unpacked(size := size + sum(map(len, row)))
            rows.append(list(row))
    hidden = [f"The hidden sheet “{one.name}” was left out." for one in sheets if one.is_hidden]
    return Contents(sheets=shown, left_out=hidden)


def _text(sheets: Sequence[Sheet]) -> str:
    out, cells, size = StringIO(), 0, 0
    writer = csv.writer(out, lineterminator="\n")
    for number, sheet in enumerate(sheets, start=1):
        hidden = ", hidden" if sheet.is_hidden else ""
        out.write(f"\n[Sheet {number} of {len(sheets)}{hidden}: {sheet.name}]\n")
        gap, has_values = 0, False
        for row in sheet.rows:
            check_cells(cells := cells + (len(row) or 1))
            if not any(row):
                gap += 1
                continue
            check_unpacked(size := size + sum(map(len, row)))  # cells can share one long text
            out.write(f"[{counted(gap, 'empty row')}]\n" if gap else "")
            writer.writerow(row[: max(index for index, field in enumerate(row) if field) + 1])
            gap, has_values = 0, True
        out.write("" if has_values else "[It is empty.]\n")
    return out.getvalue().strip("\n")


def check_cells(count: int) -> None:
    if count > MAX_CELLS:
        raise Unreadable(f"it spans more than {MAX_CELLS:,} cells. Ask for a part of it.")


def cell_text(value: object, style: str = "") -> str:
    """Return a cell's value as text. `style` is its number format, as Excel writes those."""
    match value:
        case bool():
            return str(value).upper()
        case datetime():
            return str(value.date() if value.time() == time() else value)
        case int() | float():
            return _number(value, style)
    return str(value)


def _number(value: float, style: str) -> str:
    """Format a number without rounding, keeping its percent sign, currency or leading zeros."""
    if "%" in _LITERAL.sub("", style):
        return f"{value * 100:.15g}%"
    digits = str(value) if isinstance(value, int) else f"{value:.15g}"
    if set(style) == {"0"}:  # a format such as 00000, for a postcode
        return digits.zfill(len(style))
    currency = _CURRENCY.search(style)
    return f"{digits} {currency[1] or currency[2]}" if currency else digits
