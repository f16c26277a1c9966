"""Extracts the cells of an XML Spreadsheet 2003, which many web apps export under the name .xls."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from itertools import repeat
from xml.etree.ElementTree import Element, ParseError, fromstring

from protege.tools.extractors import sheets

_NAMESPACE = "urn:schemas-microsoft-com:office:spreadsheet"
_SS = f"{{{_NAMESPACE}}}"
_NAMED_FORMATS = {"Percent": "%", "Euro Currency": "€"}


def is_one(content: bytes) -> bool:
    start = content[:4096].replace(b"\0", b"")  # which makes UTF-16 searchable too
    return _NAMESPACE.encode() in start and b"Workbook" in start and b"<html" not in start.lower()


def read(content: bytes) -> list[sheets.Sheet] | None:
    """Return the sheets, or None if its XML is broken and is better read as it stands."""
    from protege.mail.parsing import charsets

    try:
        root = fromstring(charsets.decoded(content, None).lstrip("\ufeff \t\r\n"))
    except ParseError:
        return None
    styles = {
        _get(style, "ID"): _NAMED_FORMATS.get(_get(one, "Format"), _get(one, "Format"))
        for style in root.iter(f"{_SS}Style")
        for one in style.iter(f"{_SS}NumberFormat")
    }
    found = [
        sheets.Sheet(_get(one, "Name"), _is_hidden(one), _rows(one, styles))
        for one in root.iter(f"{_SS}Worksheet")
    ]
    return found or None


def _is_hidden(sheet: Element) -> bool:
    return "Hidden" in sheet.findtext("{*}WorksheetOptions/{*}Visible", "")


def _rows(sheet: Element, styles: dict[str, str]) -> Iterator[list[str]]:
    number = 0
    for row in sheet.iter(f"{_SS}Row"):
        previous, number = number, int(_get(row, "Index") or number + 1)
        yield from repeat([], number - previous - 1)
        fields, column = list[str](), 0
        for cell in row.iter(f"{_SS}Cell"):
            sheets.check_cells(column := int(_get(cell, "Index") or column + 1))
            fields += [""] * (column - len(fields) - 1)
            fields.append(_cell_text(cell, styles.get(_get(cell, "StyleID"), "")))
            column += int(_get(cell, "MergeAcross") or 0)
        yield fields


def _cell_text(cell: Element, style: str) -> str:
    if (data := cell.find(f"{_SS}Data")) is None:
        return _get(cell, "Formula")
    words, kind = "".join(data.itertext()), _get(data, "Type")
    with suppress(ValueError):
        if kind == "Number":
            return sheets.cell_text(int(words) if words.isdigit() else float(words), style)
        if kind == "DateTime":
            moment = datetime.fromisoformat(words)
            return sheets.cell_text(moment.time() if moment.year < 1900 else moment)
    return sheets.cell_text(words == "1") if kind == "Boolean" else words


def _get(element: Element, name: str) -> str:
    return element.get(_SS + name) or element.get(name, "")
