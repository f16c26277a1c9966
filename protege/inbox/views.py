"""The views and filters of the thread list, as SQL conditions on `Thread` that an index can answer.

Every thread is in at least one of Needs a person, Waiting for the customer, With a persona, Snoozed
and Closed. The other views cut across those five.
"""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from sqlalchemy import ColumnElement, Select, exists, literal_column, select, true, union_all

from protege.db.base import Row
from protege.db.indexes import Unindexed, in_few, size_of
from protege.db.transactions import session
from protege.inbox import needs_you, team
from protege.models import Approval, Arrival, Delivery, Message, Run, RunState
from protege.models.thread import Priority, Thread, ThreadTag

Condition = ColumnElement[bool]

MAX_COUNTED = 999
# For a tag on more threads than this, reading the list in order is faster than sorting them all.
_COMMON_TAG = 5000


class View(StrEnum):
    NEEDS_A_PERSON = "needs-a-person"
    MINE = "mine"
    UNASSIGNED = "unassigned"
    WAITING = "waiting"
    WITH_A_PERSONA = "with-a-persona"
    SNOOZED = "snoozed"
    CLOSED = "closed"
    SPAM = "spam"
    ALL = "all"


# These views are people's work. Each has a count, and lists the most urgent threads first.
WORK = (View.NEEDS_A_PERSON, View.MINE, View.UNASSIGNED)
_LARGE = (View.WAITING, View.CLOSED, View.ALL)


@dataclass(frozen=True, kw_only=True)
class Filters:
    persona_id: int | None = None
    tag_id: int | None = None
    priority: Priority | None = None
    assignee: str | None = None


def _any_of(*each: Select[Any]) -> Select[Any]:
    return select(union_all(*(one.correlate(None) for one in each)).subquery())


# Items of other tables, such as a failing mailbox, are on no thread.
_THREAD_OF: dict[type[Row], Select[Any]] = {
    Thread: select(Thread.id),
    Approval: select(Approval.thread_id),
    Run: select(Run.thread_id),
    Message: select(Message.thread_id),
    Delivery: select(Message.thread_id).join(Delivery),
    Arrival: select(Message.thread_id).join(Arrival),
}
_IN_NEEDS_YOU = _any_of(
    *(
        _THREAD_OF[one.table].where(*one.where)
        for one in needs_you.GROUPS
        if one.table in _THREAD_OF
    )
)
# Open mail that is not in Needs you has a persona working on it, perhaps on another thread.
_WITH_WORK = _any_of(
    select(Run.thread_id).where(Run.state.in_([RunState.QUEUED, RunState.RUNNING])),
    select(Message.thread_id).where(Message.is_open == true()),
    select(Thread.id).where(Thread.follow_up_at.is_not(None), Thread.taken_at.is_(None)),
)
_SNOOZED = _any_of(select(Thread.id).where(Thread.snoozed_at.is_not(None)))


def conditions(view: View, filters: Filters, *, operator: str) -> list[Condition]:
    """Return the conditions for the threads that are in the view and pass the filters."""
    found = _of_view(view, operator)
    is_large = view in _LARGE
    if filters.assignee is not None:
        found.append(_column(Thread.taken_by, indexed=is_large) == filters.assignee)
        is_large = False
    if filters.priority is not None:
        found.append(Thread.priority == filters.priority)
        if is_large and filters.priority is not Priority.NORMAL:
            # A database uses a partial index only if the query repeats the index's condition.
            found.append(Thread.priority != literal_column("'normal'"))
            is_large = False
    if filters.tag_id is not None:
        tagged = select(ThreadTag.thread_id).filter_by(tag_id=filters.tag_id)
        if is_large and session().scalar(tagged.offset(_COMMON_TAG).limit(1)) is None:
            found.append(in_few(Thread.id, tagged))
            is_large = False
        else:
            found.append(exists(tagged.filter_by(thread_id=Thread.id)))
    if filters.persona_id is not None:
        found.append(_column(Thread.persona_id, indexed=is_large) == filters.persona_id)
    return found


def counts(filters: Filters, *, operator: str) -> dict[View, int]:
    """Count the threads in each view of `WORK`. A count stops at one over `MAX_COUNTED`."""
    each = (select(Thread.id).where(*conditions(one, filters, operator=operator)) for one in WORK)
    sizes = select(*(size_of(one.limit(MAX_COUNTED + 1)) for one in each))
    return dict(zip(WORK, session().execute(sizes).one(), strict=True))


def _of_view(view: View, operator: str) -> list[Condition]:
    is_awake = Thread.snoozed_at.is_(None)
    match view:
        case View.NEEDS_A_PERSON:
            return [in_few(Thread.id, _IN_NEEDS_YOU)]
        case View.MINE:
            return [Thread.taken_by == operator, is_awake]
        case View.UNASSIGNED:
            return [in_few(Thread.id, _IN_NEEDS_YOU), team.is_unassigned()]
        case View.WAITING:
            is_idle = Thread.id.not_in(_IN_NEEDS_YOU), Thread.id.not_in(_WITH_WORK)
            return [Thread.closed_at.is_(None), is_awake, *is_idle]
        case View.WITH_A_PERSONA:
            return [in_few(Thread.id, _WITH_WORK), is_awake, Thread.id.not_in(_IN_NEEDS_YOU)]
        case View.SNOOZED:
            return [in_few(Thread.id, _SNOOZED)]
        case View.CLOSED:
            return [Thread.closed_at.is_not(None)]
        case View.SPAM:
            return [Thread.spam_at.is_not(None)]
        case View.ALL:
            return []


def _column(column: Any, *, indexed: bool) -> Any:
    """Return the column, and hide its index if an earlier condition finds fewer threads."""
    return column if indexed else Unindexed(column)
