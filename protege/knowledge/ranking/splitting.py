"""Splits an article's Markdown into passages."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from protege.base.text import one_line

SIZE = 1000  # characters
_MAX_HEADING_LENGTH = 200

_HEADING = re.compile(r" {0,3}(#{1,6})[ \t]+(\S.*)")
_UNDERLINE = re.compile(r" {0,3}(={3,}|-{3,})\s*")
_FENCE = re.compile(r"\s*(`{3,}+(?!.*`)|~{3,})")
_TABLE_HEAD = re.compile(r"^.{0,300}\|.{0,100}\n[ |:]*-[ |:-]{2,200}\n", re.MULTILINE)
# The places to cut a long text, best first.
_BREAKS = [re.compile(one) for one in (r"\n\s*\n", r"\n", r"[.!?]\s|[。\uff01\uff1f]", r"\s")]


class Piece(NamedTuple):
    heading: str  # such as "Returns > Abroad"
    text: str


def split(title: str, text: str) -> list[Piece]:
    """Return the passages of an article, in order and each once. There is at least one."""
    pieces = []
    for headings, body in _sections(text):
        heading = " > ".join(one for one in headings if one.casefold() != title.casefold())
        pieces += [Piece(heading, part) for part in _parts(body)]
    return list(dict.fromkeys(pieces)) or [Piece("", text[:SIZE])]


def _sections(text: str) -> Iterator[tuple[list[str], str]]:
    """Yield each section's text, with the headings that it is under."""
    path: dict[int, str] = {}
    lines: list[str] = []
    fence = ""
    for line in [*text.split("\n"), None]:
        level, words = 0, ""
        if line is None:
            level = 1
        elif fence:
            fence = "" if line.strip().startswith(fence) else fence
        elif opening := _FENCE.match(line):
            fence = opening[1]
        elif heading := _HEADING.match(line):
            level, words = len(heading[1]), re.sub(r" #+$", "", heading[2].rstrip())
        elif _UNDERLINE.fullmatch(line) and lines and lines[-1] and not "".join(lines[-2:-1]):
            level, words = 1 if "=" in line else 2, lines.pop()
        if not level:
            lines.append(line or "")
            continue
        body = "\n".join(lines).strip("\n")
        if not body.strip() and path and max(path) >= level:
            body = path.pop(max(path))  # a heading with nothing under it is text like any other
        yield list(path.values()), body
        lines = []
        if len(words) > _MAX_HEADING_LENGTH:
            lines.append(words)
        path = {above: one for above, one in path.items() if above < level}
        path[level] = one_line(words, _MAX_HEADING_LENGTH)


def _parts(text: str) -> Iterator[str]:
    """Cut a section into parts of similar size. Each part of a table gets its header row."""
    start, header = 0, ""
    while start < len(text):
        left = len(text) - start
        end = len(text) if left <= SIZE else _cut(text, start, left // -(-left // SIZE))
        part = header + text[start:end]
        if part.strip():
            yield part.strip("\n").rstrip()
        table = _TABLE_HEAD.search(part.rpartition("\n\n")[2])
        header = table[0] if table and text.startswith("|", end) else ""
        start = end


def _cut(text: str, start: int, ideal: int) -> int:
    for pattern in _BREAKS:
        ends = [one.end() for one in pattern.finditer(text, start + ideal // 2, start + SIZE)]
        if ends:
            return min(ends, key=lambda end: abs(end - start - ideal))
    return start + ideal
