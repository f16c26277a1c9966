"""Shows an article's text and its changes, at a bounded cost however long the article is."""

import re
from itertools import takewhile
from operator import eq
from typing import NamedTuple

from protege.blueprints.common import safe_html
from protege.blueprints.personas import diff

PART_LENGTH = 30_000  # in characters
_MAX_COMPARED_LINES = 2000
_MAX_COMPARED_LENGTH = 200_000
_CONTEXT = 2  # unchanged lines kept before the first change and after the last
_FENCE = re.compile(r"^```", re.MULTILINE)


class Part(NamedTuple):
    html: str  # sanitised
    number: int  # from 1
    total: int


def part_of(text: str, number: int = 1) -> Part:
    """Render one part of the Markdown. A number out of range gives the nearest part."""
    cuts = [0]
    while (end := cuts[-1] + PART_LENGTH) < len(text):
        places = (text.rfind(gap, end - PART_LENGTH // 2, end) + 1 for gap in ("\n\n", "\n", " "))
        cuts.append(next(filter(None, places), end))
    number = min(max(number, 1), len(cuts))
    start, end = [*cuts, len(text)][number - 1 : number + 1]
    open_fence = "```\n" * (len(_FENCE.findall(text, 0, start)) % 2)
    return Part(safe_html.document(open_fence + text[start:end]), number, len(cuts))


def difference(old: str, new: str) -> list[diff.Piece] | None:
    """Return what changed between two texts, or None if too much did to compare them quickly."""
    sides = [text.splitlines(keepends=True) for text in (old, new)]
    for _ in ("start", "end"):
        same = max(sum(takewhile(bool, map(eq, *sides))) - _CONTEXT, 0)
        sides = [lines[same:][::-1] for lines in sides]
    old, new = map("".join, sides)
    if max(map(len, sides)) > _MAX_COMPARED_LINES or len(old + new) > _MAX_COMPARED_LENGTH:
        return None
    return diff.between(old, new)
