"""Extracts a Word file's text, with its tracked changes accepted.

python-docx's own `text` leaves out form fields, text boxes and tracked insertions, which is where
people put their answers. So this walks the XML.
"""

import re
from dataclasses import dataclass
from io import BytesIO
from typing import Any

from docx.oxml import parse_xml
from docx.oxml.ns import qn
from docx.package import Package

from protege.core.extraction.messages import Contents
from protege.tools.extractors.refusals import check_unpacked

_EXTRA_PARTS = ("header", "footer", "footnotes", "endnotes", "comments")
_SYMBOLS = {"tab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-", "pic": "[A picture]"}
_SKIPPED = ("del", "moveFrom", "Fallback", "pPr")  # a Fallback duplicates its sibling
_HEADING_STYLE = re.compile(r"heading ([1-9])|title", re.IGNORECASE)


@dataclass(frozen=True)
class _Part:
    links: dict[str, str]
    headings: dict[str, int] | None  # each heading style's level. None writes no Markdown.


def text(content: bytes) -> str:
    main = Package.open(BytesIO(content)).main_document_part
    pieces = [_text_of(main) or "[The document has no text.]"]
    inside = (link for link in main.rels.values() if not link.is_external)
    kinds = {link.target_part: link.reltype.rpartition("/")[2] for link in inside}
    for part, kind in kinds.items():
        if kind in _EXTRA_PARTS and (words := _text_of(part)):
            pieces.append(f"[{kind.capitalize()}]\n{words}")
    return "\n\n".join(dict.fromkeys(pieces))


def document(content: bytes) -> Contents:
    """Return the body and its footnotes as Markdown. Comments are not meant for readers."""
    main = Package.open(BytesIO(content)).main_document_part
    inside = (link for link in main.rels.values() if not link.is_external)
    parts = {link.reltype.rpartition("/")[2]: link.target_part for link in inside}
    headings = _heading_levels(parse_xml(parts["styles"].blob)) if "styles" in parts else {}
    wanted = [main, *(parts[kind] for kind in ("footnotes", "endnotes") if kind in parts)]
    markdown = "\n\n".join(_text_of(part, headings) for part in wanted)
    has_comments = "comments" in parts and _text_of(parts["comments"])
    left_out = ["Its comments were left out."] if has_comments else []
    return Contents(re.sub(r"\n{3,}", "\n\n", markdown), left_out=left_out)


def _heading_levels(styles: Any) -> dict[str, int]:
    """Return the level of each heading style by its id. Word translates ids, but not names."""
    levels, parents = {}, {}
    for style in styles.iter(qn("w:style")):
        key, outline = style.get(qn("w:styleId")), _value(style, "w:pPr", "w:outlineLvl")
        if named := _HEADING_STYLE.fullmatch(_value(style, "w:name")):
            levels[key] = int(named[1] or 0) + 1  # the title is the only heading of level 1
        elif not outline:
            parents[key] = _value(style, "w:basedOn")
        elif outline in "012345678":
            levels[key] = int(outline) + 2
    inherited = {key: levels[base] for key, base in parents.items() if levels.get(base, 0) > 1}
    return {key: min(level, 6) for key, level in (levels | inherited).items()}


def _text_of(part: Any, headings: dict[str, int] | None = None) -> str:
    links = {key: link.target_ref for key, link in part.rels.items() if link.is_external}
    root = parse_xml(part.blob)
    # Many links can share one long URL, which would multiply the size of the text.
    used = (links.get(one.get(qn("r:id")), "") for one in root.iter(qn("w:hyperlink")))
    check_unpacked(sum(map(len, used)))
    return _text_inside(root, _Part(links, headings)).strip()


def _text_inside(element: Any, part: _Part) -> str:
    return "".join(_text_of_element(one, part) for one in element.iterchildren("*"))


def _text_of_element(element: Any, part: _Part) -> str:
    name = element.tag.rpartition("}")[2]
    if name in _SKIPPED or (name == "r" and _is_on(element, "w:rPr", "w:vanish")):
        return ""
    if name == "t":
        return element.text or ""
    if name in _SYMBOLS:
        return "" if name == "pic" and part.headings is not None else _SYMBOLS[name]
    if name == "checkBox":
        is_set = element.find(qn("w:checked")) is not None
        return "☒" if _is_on(element, "w:checked" if is_set else "w:default") else "☐"
    inside = _text_inside(element, part)
    if part.headings is not None and name in ("p", "tbl"):
        return _markdown_block(element, inside, part.headings)
    if name == "p":
        return f"- {inside}\n" if _is_on(element, "w:pPr", "w:numPr") else f"{inside}\n"
    if name == "tr":
        return f"|{inside}\n"
    if name == "tc":
        span = element.find(f"{qn('w:tcPr')}/{qn('w:gridSpan')}")
        columns = 1 if span is None else min(int(span.get(qn("w:val"))), 63)  # Word's limit
        return f" {' '.join(inside.split())}{' |' * columns}"
    if name == "hyperlink" and (address := part.links.get(element.get(qn("r:id")))):
        return f"{inside} <{address}>"
    return inside


def _markdown_block(element: Any, inside: str, headings: dict[str, int]) -> str:
    if not inside.strip():
        return ""
    if next(element.iterancestors(qn("w:tc")), None) is not None:
        return f"{inside}\n"
    if element.tag == qn("w:tbl"):
        first, _, rest = inside.partition("\n")
        return f"\n{first}\n|{' --- |' * (first.count('|') - 1)}\n{rest}\n"
    style = _value(element, "w:pPr", "w:pStyle")
    if level := headings.get(style):
        return f"\n{'#' * level} {' '.join(inside.split())}\n\n"
    is_item = element.find(f"{qn('w:pPr')}/{qn('w:numPr')}") is not None
    is_item = is_item or style.startswith(("ListBullet", "ListNumber"))
    return f"- {inside}\n" if is_item else f"\n{inside}\n\n"


def _value(element: Any, *path: str) -> str:
    setting = element.find("/".join(map(qn, path)))
    return "" if setting is None else setting.get(qn("w:val"), "")


def _is_on(element: Any, *path: str) -> bool:
    setting = element.find("/".join(map(qn, path)))
    return setting is not None and setting.get(qn("w:val")) not in ("0", "false", "off")
