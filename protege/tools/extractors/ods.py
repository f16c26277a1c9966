"""Extracts the values of the cells in an OpenDocument spreadsheet."""

import re
from collections.abc import Iterator
from itertools import repeat
from xml.etree.ElementTree import Element, fromstring

from protege.tools.extractors import sheets
from protege.tools.extractors.refusals import check_unpacked

_OFFICE, _STYLE, _TABLE, _TEXT = (
    f"{{urn:oasis:names:tc:opendocument:xmlns:{name}:1.0}}"
    for name in ("office", "style", "table", "text")
)
_CELLS = (f"{_TABLE}table-cell", f"{_TABLE}covered-table-cell")
_SPACES = {f"{_TEXT}s": " ", f"{_TEXT}tab": "\t", f"{_TEXT}line-break": "\n"}
_ERROR = re.compile(r"#[A-Z]|Err:")  # but not ###, which is a number in too narrow a column
_DURATION = re.compile(r"PT(\d+)H(\d+)M(\d+)(?:\.\d+)?S")


def read(xml: bytes) -> list[sheets.Sheet]:
    root = fromstring(xml)
    hidden = {
        style.get(f"{_STYLE}name")
        for style in root.iter(f"{_STYLE}style")
        if any(one.get(f"{_TABLE}display") == "false" for one in style)
    }
    return [
        sheets.Sheet(
            one.get(f"{_TABLE}name", ""), one.get(f"{_TABLE}style-name") in hidden, _rows(one)
        )
        for one in root.iterfind(f".//{_OFFICE}spreadsheet/{_TABLE}table")
    ]


def _rows(table: Element) -> Iterator[list[str]]:
    gap = 0  # programs fill a sheet to its last row and column with repeated empty ones
    for row in table.iter(f"{_TABLE}table-row"):
        count = int(row.get(f"{_TABLE}number-rows-repeated", 1))
        if fields := _fields(row):
            yield from repeat([], gap)
            yield from repeat(fields, count)
        gap = 0 if fields else gap + count


def _fields(row: Element) -> list[str]:
    fields, column = list[str](), 0
    for cell in (one for one in row if one.tag in _CELLS):
        count = int(cell.get(f"{_TABLE}number-columns-repeated", 1))
        if value := _cell_text(cell):
            sheets.check_cells(column + count)
            fields += [""] * (column - len(fields)) + [value] * count
        column += count
    return fields


def _cell_text(cell: Element) -> str:
    shown = "\n".join(map(_words, cell.iterfind(f"{_TEXT}p")))
    kind = cell.get(f"{_OFFICE}value-type")
    if kind in ("float", "percentage", "currency") and (number := cell.get(f"{_OFFICE}value")):
        if _ERROR.match(shown) or (kind == "float" and re.fullmatch(r"0\d+", shown)):
            return shown  # an error, or a postcode with its leading zeros
        digits = sheets.cell_text(float(number), "%" if kind == "percentage" else "")
        return f"{digits} {cell.get(f'{_OFFICE}currency', '')}".strip()
    value = cell.get(f"{_OFFICE}{kind}-value", "")
    if kind == "date" and value:
        return value.removesuffix("T00:00:00").replace("T", " ")
    if kind == "time" and (duration := _DURATION.fullmatch(value)):
        return ":".join(part.zfill(2) for part in duration.groups())
    if kind == "boolean" and value:
        return value.upper()
    return shown or value or cell.get(f"{_TABLE}formula", "") * (kind is None)


def _words(element: Element) -> str:
    if element.tag in _SPACES:
        check_unpacked(count := int(element.get(f"{_TEXT}c", 1)))
        return _SPACES[element.tag] * count
    return (element.text or "") + "".join(_words(one) + (one.tail or "") for one in element)
