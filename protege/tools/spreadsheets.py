"""Keeps formulas out of the files that a spreadsheet program opens.

A cell that starts like a formula gets an apostrophe, which makes it text. The reader's program
chooses the separator, so the cells are looked for under every separator that it might choose.
"""

import re
from collections.abc import Iterator

from protege.errors import ToolError

_TABLES = ("csv", "tsv", "tab")
_MARKUP = ("xml", "htm", "html", "xhtml", "mht", "mhtml")
# These can be written as text, but keep their formulas or queries in a syntax of their own.
_WORKBOOKS = (
    *("slk", "sylk", "dif", "prn", "fods", "gnumeric", "iqy", "dqy", "oqy", "rqy"),
    *("xls", "xlt", "xlm", "xla", "xlw"),
)
_WORKBOOK_MARKUP = re.compile(
    r"<\?mso-application|urn:schemas-microsoft-com:office:(?:spreadsheet|excel)"
    r"|vnd\.oasis\.opendocument\.spreadsheet",
    re.IGNORECASE,
)
_SYLK_RECORD = re.compile(r"[\r\n](?:C|NN);")
_TABBED_HEADING = re.compile(r"\s*+[^\t\r\n]++\t")
_SEPARATOR_LINE = re.compile(r'\ufeff*+"?sep=([^\r\n])', re.IGNORECASE)

_SIGNS = "+\\-\uff0b\uff0d"
_OPERATORS = f"{_SIGNS}=*/^&<>\uff1d\uff0a\uff0f\uff3e\uff06\uff1c\uff1e"
_CURRENCY = "$\xa2-\xa5\u20a0-\u20c0\uffe5"
# What a program may drop from the start of a cell: quotes, spaces and unseen characters.
_PADDING = re.compile(r'["\s\x00-\x1f\u200b-\u200f\u2060\ufeff]*+')
_FORMULA_START = re.compile(f"[{_SIGNS}=@\uff1d\uff20]")
_NUMBER = re.compile(
    rf"""[{_SIGNS}] (?:[{_CURRENCY}]\ ?)?
    \.?\d++ (?:[.,]\d++ | ['\u2019\ \xa0\u202f]\d{{3}}){{0,8}} \.? (?:[eE][+-]?\d++)?
    (?:[\ \xa0]?[%{_CURRENCY}])? \ *+
    (?P<quote>"?) (?=[,;\t|\r\n]|\Z)""",
    re.VERBOSE,
)
# Sums of plain numbers, with a decimal comma, as a program reads "-5,2024-01-31" in one cell.
# A group that repeats possessively is atomic too, or Python before 3.11.5 matches too much.
_ARITHMETIC = re.compile(
    rf"""(?>[{_OPERATORS}][{_OPERATORS}\s]*+ [{_CURRENCY}]? (?=[.,]?\d)
    [\d.]*+ (?>\ *+"?,[\d.]*+)?+ (?>[eE][+-]?\d++)?+ (?!\s*+:) [%{_CURRENCY}"\s]*+)*+""",
    re.VERBOSE,
)
_OPERATOR = re.compile(f"[{_OPERATORS}]")
# A formula needs one of these characters to call a function, a program or another file.
_CALL_OR_LINE_END = re.compile(r"(?P<call>[(|!\[\uff08\uff5c\uff01])|[\r\n]|\Z")


def without_formulas(filename: str, text: str) -> str:
    """Return the text of a file, changed so that no cell of it is a formula.

    Numbers stay numbers, and a file that is not a table is returned as it is. Raises `ToolError`
    for a spreadsheet format that cannot be made safe.
    """
    ending = filename.rstrip(". ").rpartition(".")[2].lower()
    is_table = ending in _TABLES or (ending == "txt" and bool(_TABBED_HEADING.match(text)))
    if ending in _WORKBOOKS or ((is_table or ending in _MARKUP) and _WORKBOOK_MARKUP.search(text)):
        raise ToolError("This spreadsheet format can hold formulas. Make a plain .csv instead.")
    if not is_table:
        return text
    if text.startswith("ID;") and _SYLK_RECORD.search(text):
        text = f'"ID"{text[2:]}'  # Excel reads a file that starts with a bare ID as SYLK
    places = {
        place
        for separator in _separators(text)
        for place in _apostrophe_places(text, _cell_starts(text, separator))
    }
    cuts = sorted(places)
    return "'".join(text[a:b] for a, b in zip([0, *cuts], [*cuts, len(text)], strict=True))


def _separators(text: str) -> str:
    """List the separators that a program might split on, including one that `sep=` names."""
    named = _SEPARATOR_LINE.match(text)
    if named is None or named[1] in ",;\t":
        return ",;\t"
    if named[1] != "|":
        raise ToolError("A sep= line can name only a comma, a semicolon, a tab or |.")
    return ",;\t|"


def _cell_starts(text: str, separator: str) -> Iterator[int]:
    """Yield the index at which each cell starts under one separator.

    Programs disagree about misplaced quotes. If there are any, quotes are ignored, so that every
    separator and line break starts a cell.
    """
    end = rf"[{separator}\r\n]"
    cell = rf'(?:"(?>[^"]++|"")*+"|[^"{separator}\r\n]*+)'
    first = 1 if text.startswith("\ufeff") else 0
    is_well_quoted = re.compile(rf"{cell}(?>{end}{cell})*+").fullmatch(text, first)
    yield first
    for found in re.finditer(rf'"[^"]*+"|({end})' if is_well_quoted else f"({end})", text):
        if found[1]:
            yield found.end()


def _apostrophe_places(text: str, cell_starts: Iterator[int]) -> Iterator[int]:
    """Yield the indexes before which an apostrophe must go.

    A number is never changed. But under another separator it shares a cell with its neighbour, and
    `-5,2+HYPERLINK(...)` is then a formula. There the apostrophe goes before the neighbour's
    operator, which leaves a cell that no program can parse as a formula.
    """
    # These three only move forward, which keeps the time linear.
    first = after_sum = call_or_end = -1
    has_call = False
    for start in cell_starts:
        if start <= first:
            continue
        first = _end_of(_PADDING, text, start)
        if not _FORMULA_START.match(text, first):
            continue
        padding, number = text[start:first], _NUMBER.match(text, first)
        if number is None or (padding.rstrip(" ").endswith('"') and not number["quote"]):
            yield first
            continue
        if after_sum <= first:
            after_sum = _end_of(_ARITHMETIC, text, first)
        if not _OPERATOR.match(text, after_sum) or after_sum == first:
            continue
        if call_or_end < after_sum:
            found = next(_CALL_OR_LINE_END.finditer(text, after_sum))
            call_or_end, has_call = found.start(), bool(found["call"])
        may_span_lines = '"' in padding and not number["quote"]
        if has_call or may_span_lines:
            yield after_sum


def _end_of(pattern: re.Pattern[str], text: str, start: int) -> int:
    found = pattern.match(text, start)
    return found.end() if found else start
