"""Turns tables into articles: one for each question and answer, and one for any other tables."""

import csv
import re
from collections import Counter
from contextlib import suppress
from hashlib import sha256
from io import StringIO
from itertools import islice, zip_longest
from statistics import multimode
from unicodedata import normalize

from protege.base.text import one_line
from protege.errors import InvalidInput
from protege.knowledge.articles import MAX_TEXT_LENGTH, MAX_TITLE_LENGTH
from protege.knowledge.files import marks
from protege.knowledge.files.document import Document, listed, row_key
from protege.models import ArticleContent

MAX_QUESTIONS = 20_000  # in one file
_HEADER_WITHIN = 20  # rows that are not empty

Rows = list[list[str]]
_Numbered = list[tuple[int, list[str]]]

_SEPARATORS = "\t;,|"
_NAMED_SEPARATOR = re.compile(r'"?sep=(.)"?\n', re.IGNORECASE)  # a first line that Excel obeys
# The names that a column may have, best first, without spaces, punctuation or a final "s".
_COLUMNS = {
    "question": "question customerquestion questiontext frage pregunta pergunta domanda vraag "
    "質問 问题 вопрос q faq title articletitle titel titre título subject topic",
    "answer": "answer answertext antwort réponse reponse respuesta resposta risposta antwoord "
    "回答 答案 ответ a response reply solution text body articlebody content",
    "url": "url link articleurl sourceurl",
    **{name: name.removesuffix("s") for name in marks.NAMES},
}
_KEPT_COLUMNS = ("category", "section", "topic", "product", "tag", "keyword", "title", "subject")
_HTML = re.compile(r"\s*<(p|div|h[1-6]|ul|ol)[\s>]", re.IGNORECASE)


def csv_rows(text: str) -> Rows:
    """Split CSV into rows, with the separator that suits it best."""
    if named := _NAMED_SEPARATOR.match(text):
        text, separator = text[named.end() :], named[1]
    else:
        separator = max(_SEPARATORS, key=lambda one: _fit(text, one))
    rows = Rows()
    try:
        for row in csv.reader(StringIO(text), delimiter=separator, strict=True):
            rows.append(row)
    except csv.Error as error:
        if "field limit" in str(error):
            limit = f"{csv.field_size_limit():,} characters"
            fault = f"has a cell of over {limit}. Close its quote, or save the file as .xlsx."
        else:
            fault = "has a quote that is misplaced or never closed. Correct it."
        raise InvalidInput(f"Row {len(rows) + 1} {fault}") from None
    filled = _filled(rows)
    if found := _question_header(filled):
        width = len(rows[filled[found[0]][0] - 1])
        if spilt := [number for number, row in filled[found[0] :] if any(row[width:])]:
            raise InvalidInput(
                f"These rows have more cells than the header: {listed(spilt)}. "
                f"Put quotes around any text that holds “{separator}”."
            )
    return rows


def _fit(text: str, separator: str) -> tuple[bool, int]:
    """Score a separator by whether it gives a known header, then by its rows of equal width."""
    rows = Rows()
    with suppress(csv.Error):
        rows += islice(filter(any, csv.reader(StringIO(text[:200_000]), delimiter=separator)), 100)
    widths = Counter(len(row) for row in rows if len(row) > 1)
    return bool(_question_header(_filled(rows))), max(widths.values(), default=0)


def read(key: str, title: str, sheets: dict[str, Rows]) -> Document:
    """Return the articles in a file's sheets. `title` is for the one that holds other tables."""
    notes, questions, others, is_internal = list[str](), list[dict[str, str]](), {}, False
    for name, rows in sheets.items():
        filled = _filled(rows)
        if found := _question_header(filled):
            where = f" in the sheet “{name}”" if len(sheets) > 1 else ""
            questions += _questions(filled[found[0] :], found[1], where, notes)
        elif filled:
            others[name] = _as_text(cells := [row for _, row in filled])
            is_internal = is_internal or _has_internal_rows(cells)
    if len(questions) > MAX_QUESTIONS:
        cause = f"It has {len(questions):,} questions, and the limit is {MAX_QUESTIONS:,}."
        raise InvalidInput(f"{cause} Split it into several files.")
    published = [one for one in questions if not one["draft"]]
    articles = _articles(key, published)
    if others:
        parts = [
            f"## {name}\n\n{text}" if others.keys() - {name} else text
            for name, text in others.items()
        ]
        text = "\n\n".join(parts)
        articles.append(ArticleContent(key=key, title=title, text=text, internal=is_internal))
    return Document(articles, notes, is_table=True, has_drafts=len(published) < len(questions))


def _has_internal_rows(rows: Rows) -> bool:
    start = _header_position(rows[:_HEADER_WITHIN])
    names = [_name(cell) for cell in rows[start]]
    cells = (pair for row in rows[start + 1 :] for pair in zip(names, row, strict=False))
    return any(marks.says_internal(name, cell) for name, cell in cells)


def _filled(rows: Rows) -> _Numbered:
    stripped = ([cell.strip() for cell in row] for row in rows)
    return [(number, row) for number, row in enumerate(stripped, start=1) if any(row)]


def _name(heading: str) -> str:
    return "".join(filter(str.isalnum, normalize("NFKC", heading).casefold())).removesuffix("s")


def _question_header(rows: _Numbered) -> tuple[int, dict[str, int]] | None:
    """Return the position of a header of questions and answers, and of each known column."""
    for position, (_, row) in enumerate(rows[:_HEADER_WITHIN]):
        names, columns = [_name(cell) for cell in row], {}
        for role, known in _COLUMNS.items():
            if name := next((one for one in known.split() if one in names), None):
                columns[role] = names.index(name)
        if "question" in columns and "answer" in columns:
            return position, columns
    return None


def _questions(
    rows: _Numbered, columns: dict[str, int], where: str, notes: list[str]
) -> list[dict[str, str]]:
    """Return each row below the header by its columns' roles, and note what is left out."""
    header = rows[0][1]
    extra = [index for index in range(len(header)) if index not in columns.values()]
    kept = [index for index in extra if _name(header[index]) in _KEPT_COLUMNS]
    questions, incomplete, drafts, used = [], [], [], set[int]()
    for number, row in rows[1:]:
        if row == header:
            continue
        cells = {index: cell for index, cell in enumerate(row) if cell}
        values = {role: cells.get(index, "") for role, index in columns.items()}
        if not (values["question"] and values["answer"]):
            incomplete.append(number)
            continue
        used.update(cells)
        values["internal"] = "yes" * marks.is_internal(values, where=f"Row {number}{where}")
        values["draft"] = "yes" * marks.is_draft(values, where=f"Row {number}{where}")
        if values["draft"]:
            drafts.append(number)
        values["about"] = "\n\n".join(
            f"{header[one]}: {cells[one]}" for one in kept if one in cells
        )
        questions.append(values)
    if drafts:
        notes.append(f"These rows{where} are not published, and were left out: {listed(drafts)}.")
    if incomplete:
        notes.append(
            f"These rows{where} lack a question or an answer, and were left out: "
            f"{listed(incomplete)}."
        )
    # Another column may hold an author or a remark, which a customer should not be told.
    known = {index for role, index in columns.items() if drafts or role not in ("status", "state")}
    if unused := sorted(used - {*known, *kept}):
        names = ["".join(header[one : one + 1]) or f"column {one + 1}" for one in unused]
        notes.append(f"These columns{where} were left out: {listed(names)}.")
    return questions


def _articles(key: str, questions: list[dict[str, str]]) -> list[ArticleContent]:
    """Return an article for each row. Its key comes from its question, so rows may move."""
    asked = [one_line(normalize("NFC", one["question"]), MAX_TEXT_LENGTH) for one in questions]
    times, articles = Counter(one.casefold() for one in asked), dict[str, ArticleContent]()
    for question, values in zip(asked, questions, strict=True):
        title, identity = one_line(question, MAX_TITLE_LENGTH), question.casefold()
        parts = [question if title != question else "", _answer(values["answer"]), values["about"]]
        text = "\n\n".join(filter(None, parts))
        words = "-".join(re.findall(r"\w+", identity))[:60].rstrip("-")
        if times[identity] > 1:
            identity += f"\n{text}\n{values['internal']}"
        own = row_key(key, f"{words}-{sha256(identity.encode()).hexdigest()[:8]}".lstrip("-"))
        articles[own] = ArticleContent(
            key=own,
            title=title,
            text=text,
            url=values.get("url"),
            internal=bool(values["internal"]),
        )
    return list(articles.values())


def _answer(cell: str) -> str:
    """Return an answer as Markdown. Help desks export theirs as HTML."""
    if not _HTML.match(cell):
        return cell
    from protege.knowledge import html

    page = html.read(f"<title></title><main>{cell}</main>".encode(), charset="utf-8")
    return "\n\n".join(filter(None, [page.title and f"# {page.title}", page.text])) or cell


def _header_position(rows: Rows) -> int:
    """Return the first row that names the usual number of columns, which a title does not."""
    sizes = [sum(map(bool, row)) for row in rows]
    wide = [index for index, size in enumerate(sizes) if 2 * size > max(sizes)]
    usual = max(multimode(sizes[index] for index in wide))
    # The corner above the rows' own names is often empty.
    return next(index for index in wide if sizes[index] + (not rows[index][0]) >= usual)


def _as_text(rows: Rows) -> str:
    """Write each row as a paragraph that names its columns, so that it makes sense alone."""
    start = _header_position(rows[:_HEADER_WITHIN])
    header, body = rows[start], rows[start + 1 :]
    if sum(map(bool, header)) == 1 or not body:
        return "\n\n".join("; ".join(filter(None, row)) for row in rows)
    lines, size = [" ".join(filter(None, row)).lstrip("# ") for row in rows[:start]], 0
    for row in body:
        pairs = zip_longest(header[: len(row)], row, fillvalue="")
        cells = (f"{name}: {cell}" if name else cell for name, cell in pairs if cell)
        lines.append(" ".join("; ".join(cells).split()))
        if (size := size + len(lines[-1])) > MAX_TEXT_LENGTH:
            cause = f"Its table makes over {MAX_TEXT_LENGTH:,} characters of text."
            raise InvalidInput(f"{cause} Split it into several files.")
    return "\n\n".join(lines)
