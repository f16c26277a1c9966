"""Extracts the values of the cells in an .xlsx file."""

import re
from collections.abc import Iterator
from io import BytesIO
from itertools import repeat
from typing import Any

from openpyxl import load_workbook

from protege.tools.extractors import sheets

# Excel saves each formula's result beside it. Other programs may not.
_WITHOUT_RESULT = re.compile(rb"</f>\s*(<v\s*/>|<v></v>|</c>)")


def read(content: bytes) -> list[sheets.Sheet]:
    values = _sheets(content, data_only=True)
    has_gaps = _WITHOUT_RESULT.search(content)
    formulas = _sheets(content, data_only=False) if has_gaps else [None] * len(values)
    return [
        sheets.Sheet(sheet.title, sheet.sheet_state != "visible", _rows(sheet, with_formulas))
        for sheet, with_formulas in zip(values, formulas, strict=True)
    ]


def _sheets(content: bytes, *, data_only: bool) -> list[Any]:
    book = load_workbook(BytesIO(content), read_only=True, data_only=data_only, keep_links=False)
    found: list[Any] = list(book.worksheets)
    for sheet in found:
        sheet.reset_dimensions()  # what a sheet declares can be far too large, or too small
    return found


def _rows(sheet: Any, with_formulas: Any) -> Iterator[list[str]]:
    formula_rows = with_formulas.rows if with_formulas else repeat(())
    for row, formula_row in zip(sheet.rows, formula_rows, strict=False):
        fields = [
            "" if cell.value is None else sheets.cell_text(cell.value, cell.number_format or "")
            for cell in row
        ]
        for index, (cell, formula) in enumerate(zip(row, formula_row, strict=False)):
            # A type other than "n" means a result of "".
            if formula.data_type == "f" and cell.data_type == "n" and not fields[index]:
                fields[index] = str(getattr(formula.value, "text", formula.value))
        yield fields
