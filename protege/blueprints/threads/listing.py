"""The list of threads, with its views and filters, and a label for each thread's status."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass
from datetime import datetime
from urllib.parse import urlencode

from flask import request, url_for
from sqlalchemy import ColumnElement, Select, func, select
from sqlalchemy.orm import selectinload

from protege.base.text import one_line
from protege.blueprints.common import roles, roster
from protege.blueprints.common.display import Label, label
from protege.blueprints.common.guard import operator_name
from protege.blueprints.common.pagination import Page, as_id, as_page, cursor, in_order, page_of
from protege.core import triage
from protege.db.indexes import expect_few_rows
from protege.db.search import SearchFilter
from protege.db.transactions import session
from protege.inbox import bulk, customer_name, linked
from protege.inbox import status as thread_status
from protege.inbox.views import MAX_COUNTED, WORK, Filters, View, conditions, counts
from protege.models import Message, NoRunReason, PersonaRecord, Priority, RunState, Tag, Thread, now

# Each view's name, and the threads that it holds.
VIEWS = {
    View.NEEDS_A_PERSON: ("Needs a person", "Threads that have an item in Needs you"),
    View.MINE: ("Mine", "Threads that are assigned to you, and are not snoozed"),
    View.UNASSIGNED: ("Unassigned", "Threads that need a person, and that no teammate has"),
    View.WAITING: ("Waiting for the customer", "Open threads on which we have nothing left to do"),
    View.WITH_A_PERSONA: (
        "With a persona",
        "Threads that a persona is answering or will follow up",
    ),
    View.SNOOZED: ("Snoozed", "Threads that are set aside until a time or the next mail"),
    View.CLOSED: ("Closed", "Threads that someone has closed"),
    View.SPAM: ("Spam", "Threads that someone has marked as spam"),
    View.ALL: ("All", "Every thread"),
}
_FILTERS = ("persona", "tag", "priority", "assignee")
_STATUSES = {
    "needs_approval": Label("Needs approval", "wait"),
    "follow_up": Label("Follow-up"),
    "closed": Label("Closed"),
    "marked_as_spam": Label("Spam"),
    "paused": Label("Paused", "wait"),
    "over_budget": Label("Over budget", "wait"),
    **{one.value: label(one) for one in (*RunState, *NoRunReason)},
    **{name: label(problem) for name, problem in thread_status.DELIVERY_PROBLEMS.items()},
    "handed_off": Label("Handed off", "wait"),
    "customer_waiting": Label("Customer waiting", "wait"),
    "given_back": Label("Given back"),
    "awaiting_answer": Label("Awaiting an answer"),
}
_MAX_NAME_LENGTH = 24


def url_of(thread_id: int, *, mode: str | None = None, at: int | None = None) -> str:
    """Return a thread's URL with this page's filters, but not its composer mode or position."""
    wanted = {**request.args, "mode": mode, "at": at}
    args = {name: value for name, value in wanted.items() if value}
    url = url_for(".thread", thread_id=thread_id)
    return f"{url}?{urlencode(args)}" if args else url


@dataclass(frozen=True)
class Listing:
    view: View
    counts: dict[View, int]
    page: Page[Thread]
    # These four are by thread id.
    contact_names: dict[int, str]  # each sender chose theirs, so show it with the address
    status: dict[int, Label]
    tags: dict[int, list[Tag]]
    marks: dict[int, str]  # what its checkbox posts: its id, and a `bulk.Seen`
    names: dict[str, str]  # of the team, by email
    personas: Sequence[tuple[int, str]]
    all_tags: Sequence[tuple[int, str]]
    first_address: str | None  # suggested as a recipient while there are no threads
    filter_count: int
    is_filtered: bool

    views = VIEWS
    max_counted = MAX_COUNTED
    priorities = tuple((one.value, one.capitalize()) for one in reversed(Priority))
    url_of = staticmethod(url_of)

    @staticmethod
    def url_of_view(view: View) -> str:
        """Return a view's URL with this page's filters, which the counts follow, and no search."""
        kept = {name: request.args.get(name) or None for name in _FILTERS}
        return url_for(".threads", view=view.value, **kept)  # type: ignore[arg-type]

    @staticmethod
    def assignee_of(thread: Thread) -> str | None:
        if thread.taken_by in thread.persona.addresses:  # it would read as the persona
            return "staff"
        return thread.taken_by and one_line(roster.name_of(thread.taken_by), _MAX_NAME_LENGTH)


def find() -> Listing:
    """Return the list that the URL asks for."""
    expect_few_rows()
    args, me = request.args, operator_name()
    view, text = args.get("view", View.ALL, type=View), args.get("q", "").strip()
    filters = Filters(
        persona_id=args.get("persona", type=as_id),
        tag_id=args.get("tag", type=as_id),
        priority=args.get("priority", type=Priority),
        assignee=args.get("assignee") or None,
    )
    where = conditions(view, filters, operator=me) + (_matching(text) if text else [])
    page = _page(select(Thread).where(*where).options(selectinload(Thread.persona)), view)
    ids = [row.id for row in page.rows]
    personas = session().scalars(select(PersonaRecord).order_by(PersonaRecord.id)).all()
    filter_count = sum(value is not None for value in astuple(filters))
    return Listing(
        view=view,
        counts=counts(filters, operator=me),
        page=page,
        contact_names=customer_name.of_each(page.rows),
        status=status_of(page.rows),
        tags=triage.tags_of(ids),
        marks=_marks(page.rows),
        names={member.email: member.label for member in roster.members()},
        personas=[(persona.id, persona.name) for persona in personas],
        all_tags=[(tag.id, tag.name) for tag in triage.all_tags()],
        first_address=next((persona.address for persona in personas if persona.active), None),
        filter_count=filter_count,
        is_filtered=bool(filter_count or text),
    )


def status_of(threads: Sequence[Thread]) -> dict[int, Label]:
    """Return the label of each thread's status, by the thread's id."""
    rows = {row.id: row for row in threads}
    return {one: _label(rows[one], status) for one, status in thread_status.of(rows).items()}


def _matching(text: str) -> list[ColumnElement[bool]]:
    found = [SearchFilter.of(Message, text).through(Thread.id, Message.thread_id).condition]
    if not roles.is_admin():
        hidden = select(Message.id).where(~roles.readable_messages())
        found.append(~hidden.where(Message.thread_id == Thread.id).exists())
    return found


def _page(query: Select[Thread], view: View) -> Page[Thread]:
    if view not in WORK:
        return page_of(query, Thread.updated_at, Thread.id)
    keys = triage.URGENCY, Thread.updated_at, Thread.id
    found = session().scalars(in_order(query, keys, cursor(*keys))).all()
    return as_page(found, lambda row: [triage.URGENCY_OF[row.priority], row.updated_at, row.id])


def _marks(threads: Sequence[Thread]) -> dict[int, str]:
    rows = {row.id: row for row in threads}
    newest = select(func.max(Message.id)).where(Message.thread_id == Thread.id).scalar_subquery()
    found = session().execute(select(Thread.id, newest).where(Thread.id.in_(rows)))
    elsewhere = linked.newest_mail(list(rows))
    seen = {one: max(here or 0, elsewhere.get(one, 0)) for one, here in found}
    return {one: f"{one}-{seen[one]}-{bulk.checksum(rows[one])}" for one in seen}


def _label(thread: Thread, name: str) -> Label:
    if name == "taken" and thread.snoozed_at:
        return Label("Snoozed")
    if name == "taken":
        return Label(f"With {Listing.assignee_of(thread)}", "wait" if thread.awaits_person else "")
    if name == "follow_up" and thread.follow_up_at:
        return Label(f"Follow-up {_day(thread.follow_up_at)}")
    return _STATUSES[name]


def _day(time: datetime) -> str:
    days = (time.date() - now().date()).days
    if days < 2:
        return "tomorrow" if days == 1 else "today"
    return f"on {time:%A}" if days < 7 else f"on {time.day} {time:%b}"
