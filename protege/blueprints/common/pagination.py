"""Find one row by its id, or one page of rows by a cursor in the URL."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, Generic, TypeVar
from urllib.parse import urlencode

from flask import abort, request, url_for
from sqlalchemy import ColumnElement, Select, literal, tuple_
from sqlalchemy.orm import InstrumentedAttribute

from protege.db.base import Row, UtcDateTime
from protege.db.transactions import session

R = TypeVar("R", bound=Row)
Key = InstrumentedAttribute[Any] | ColumnElement[Any]
Position = Sequence[Any]  # a row's place in a list: the value of each key, a time or a number

PAGE_SIZE = 50
_CURSORS = ("before", "after")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_TICK = timedelta(microseconds=1)


@dataclass(frozen=True)
class Page(Generic[R]):
    rows: Sequence[R]
    newer: str | None  # a URL
    older: str | None


def as_id(text: str | int) -> int:
    """Parse a number that fits in an id column. Raise `ValueError` for anything else."""
    if not 0 <= (number := int(text)) < 2**63:
        raise ValueError(text)
    return number


def as_run_id(text: str) -> int:
    """Parse a run's id as people write it: 12, #12 or Run 12."""
    return as_id(text.strip().lower().removeprefix("run").strip().removeprefix("#"))


def get_or_404(table: type[R], row_id: int, noun: str) -> R:
    row = session().get(table, row_id) if row_id < 2**63 else None
    return row or abort(404, f"There is no such {noun}. Check the address, or use the list.")


def page_of(query: Select[R], *keys: InstrumentedAttribute[Any]) -> Page[R]:
    """Return the page that the URL asks for, newest first. The last key must be the id."""
    found = session().scalars(in_order(query, keys, cursor(*keys))).all()
    return as_page(found, lambda row: [getattr(row, key.key) for key in keys])


def cursor(*keys: Key) -> Position | None:
    """Return the values of the keys in the URL's cursor, or None on the first page."""
    if not (text := request.args.get("after") or request.args.get("before")):
        return None
    try:
        return [
            _EPOCH + number * _TICK if isinstance(key.type, UtcDateTime) else number
            for key, number in zip(keys, map(as_id, text.split("-")), strict=True)
        ]
    except (ValueError, OverflowError):
        abort(400, "This link to a page of the list is damaged. Open the list again.")


def goes_to_newer() -> bool:
    return bool(request.args.get("after"))


def in_order(
    query: Select[R], keys: Sequence[Key], start: Position | None, end: Position | None = None
) -> Select[R]:
    """Limit the query to a page and one more row, from `start` towards `end` as the URL asks."""
    to_newer = goes_to_newer()
    oldest, newest = (start, end) if to_newer else (end, start)
    for compare, position in ((operator.gt, oldest), (operator.lt, newest)):
        if position:
            values = (literal(value, key.type) for key, value in zip(keys, position, strict=True))
            query = query.where(compare(tuple_(*keys), tuple_(*values)))
    query = query.order_by(*(key.asc() if to_newer else key.desc() for key in keys))
    return query.limit(PAGE_SIZE + 1)


def as_page(found: Sequence[R], position_of: Callable[[R], Position]) -> Page[R]:
    """Make a page from the rows of `in_order`, with links to the pages on either side."""
    after, before = request.args.get("after"), request.args.get("before")
    rows, more = list(found[:PAGE_SIZE]), len(found) > PAGE_SIZE
    if not rows:
        return Page(rows, newer=url_with(before=None) if after or before else None, older=None)
    if after:
        rows.reverse()
    has_newer, has_older = (more, True) if after else (bool(before), more)
    return Page(
        rows,
        newer=url_with(after=_as_cursor(position_of(rows[0]))) if has_newer else None,
        older=url_with(before=_as_cursor(position_of(rows[-1]))) if has_older else None,
    )


def url_with(base: str | None = None, /, **changes: object) -> str:
    """Return a URL (by default this page's) with this page's query. A change resets the cursor."""
    args: dict[str, object] = {
        name: value for name, value in request.args.items() if not (changes and name in _CURSORS)
    }
    query = urlencode({name: value for name, value in (args | changes).items() if value})
    base = base or url_for(request.endpoint or "", **request.view_args or {})
    return f"{base}?{query}" if query else base


def _as_cursor(position: Position) -> str:
    return "-".join(str((v - _EPOCH) // _TICK if isinstance(v, datetime) else v) for v in position)
