"""The log: who changed what in the console, and when."""

from collections.abc import Sequence
from typing import Any

from flask import request, url_for
from flask.typing import ResponseReturnValue
from sqlalchemy import literal, select, union_all

from protege.base.text import one_line
from protege.blueprints.common.area import Area
from protege.blueprints.common.pages import render
from protege.blueprints.common.pagination import page_of
from protege.db.base import Row
from protege.db.search import containing
from protege.db.transactions import session
from protege.models import Arrival, Change, Domain, Memory, Message, Run, Thread, Trace
from protege.models.persona import PersonaRecord, Responsibility
from protege.models.saved_reply import SavedReply

area = Area("Log", section="Review")

# The rows that have a page, by its endpoint.
_PAGES: dict[str, type[Row]] = {
    "arrival": Arrival,
    "domain": Domain,
    "memory": Memory,
    "message": Message,
    "persona": PersonaRecord,
    "responsibility": Responsibility,
    "run": Run,
    "saved_reply": SavedReply,
    "thread": Thread,
    "trace": Trace,
}


@area.get("/log")
def log() -> ResponseReturnValue:
    filters = []
    if text := request.args.get("q", "").strip():
        filters.append(containing(text, Change.text, Change.operator))
    if operator := request.args.get("operator"):
        filters.append(Change.operator == one_line(operator))
    page = page_of(select(Change).where(*filters), Change.id)
    operators = select(Change.operator).distinct().order_by(Change.operator)
    return render(
        "log.html",
        page=page,
        is_filtered=bool(filters),
        operators=[(name, name) for name in session().scalars(operators)],
        links=_links(page.rows),
    )


def _links(changes: Sequence[Change]) -> dict[tuple[str, int], tuple[str, str]]:
    """Return a label and a URL for each changed row that still exists, by its table and id."""
    still_there = (
        select(literal(name), table.id).where(
            table.id.in_({one.row_id for one in changes if one.table == table.__tablename__})
        )
        for name, table in _PAGES.items()
    )
    links = {}
    for name, row_id in session().execute(union_all(*still_there)):
        values: dict[str, Any] = {f"{name}_id": row_id}
        link = f"{name.replace('_', ' ').capitalize()} {row_id}", url_for(f".{name}", **values)
        links[_PAGES[name].__tablename__, row_id] = link
    return links
