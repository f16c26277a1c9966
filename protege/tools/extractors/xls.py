"""Extracts the values of the cells in an .xls file.

python-calamine is not used, because it drops number formats, so that 15% would read as 0.15.
"""

from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta
from io import StringIO
from typing import Any

import xlrd

from protege.tools.extractors import sheets
from protege.tools.extractors.refusals import LOCKED, Unreadable


def read(content: bytes) -> list[sheets.Sheet]:
    try:
        book = xlrd.open_workbook(
            file_contents=content, formatting_info=True, ragged_rows=True, logfile=StringIO()
        )
    except xlrd.XLRDError as error:
        if "encrypted" in str(error):
            raise Unreadable(LOCKED) from None
        raise
    return [sheets.Sheet(one.name, bool(one.visibility), _rows(book, one)) for one in book.sheets()]


def _rows(book: Any, sheet: Any) -> Iterator[list[str]]:
    for row in sheet.get_rows():
        yield [_cell_text(book, cell) for cell in row]


def _cell_text(book: Any, cell: Any) -> str:
    value, style = cell.value, ""
    with suppress(LookupError):
        style = book.format_map[book.xf_list[cell.xf_index].format_key].format_str or ""
    if cell.ctype == xlrd.XL_CELL_BOOLEAN:
        value = bool(value)
    elif cell.ctype == xlrd.XL_CELL_ERROR:
        value = xlrd.error_text_from_code.get(value, "#ERROR")
    elif cell.ctype == xlrd.XL_CELL_DATE:
        with suppress(OverflowError, ValueError):  # a number that is no date stays a number
            if "[h" in style.lower():
                value = timedelta(seconds=round(value * 86400))
            else:
                moment = xlrd.xldate_as_datetime(value, book.datemode)
                value = moment.time() if 0 <= value < 1 else moment
    return sheets.cell_text(value, style)
