"""Chooses the item that opens after an operator has sent a mail."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import Label, Select, SQLColumnExpression, case, exists, false, select, union_all

from protege.core import triage
from protege.db.indexes import Unindexed
from protege.db.transactions import session
from protege.inbox import needs_you, team
from protege.models import Approval, ApprovalState, Message, Run, RunState, Thread

# The groups of Needs you that an operator can settle on a thread.
_GROUPS = ("approvals", "drafts", "with-people", "waiting", "cut-off", "failed", "unanswered")
_THREAD_IDS: dict[type, SQLColumnExpression[int]] = {
    Approval: Approval.thread_id,
    Message: Message.thread_id,
    Run: Run.thread_id,
    Thread: Thread.id,
}
# A thread still awaits a person between Send and the moment when a worker sends the draft.
_IS_BEING_ANSWERED = exists().where(
    Run.thread_id == Thread.id,
    Unindexed(Run.state).in_([RunState.QUEUED, RunState.RUNNING]),
    Run.has_handed_off == false(),
)


@dataclass(frozen=True)
class NextItem:
    thread_id: int
    approval_id: int | None  # the oldest that waits on the thread


def after(thread_id: int, *, operator: str, without: frozenset[str]) -> NextItem | None:
    """Return the same thread if something still waits on it, or else the most urgent and oldest.

    Snoozed threads and those that a colleague has are skipped, and so are the groups in `without`.
    """
    groups = [one for one in needs_you.GROUPS if one.name in _GROUPS and one.name not in without]
    items = union_all(*map(_items, groups)).subquery()
    is_same = Thread.id == thread_id
    is_free = team.is_unassigned() | (Thread.taken_by == operator)
    found = session().scalar(
        select(Thread.id)
        .join_from(items, Thread, Thread.id == items.c.thread_id)
        .where(is_same | (is_free & Thread.snoozed_at.is_(None)))
        .order_by(case((is_same, 0), else_=1), triage.URGENCY.desc(), items.c.since, Thread.id)
        .limit(1)
    )
    if found is None:
        return None
    pending = select(Approval.id).filter_by(thread_id=found, state=ApprovalState.PENDING)
    return NextItem(found, session().scalar(pending.order_by(Approval.id).limit(1)))


def _items(group: needs_you.Group) -> Select[Any, Any]:
    thread_id: Label[Any] = _THREAD_IDS[group.table].label("thread_id")
    since: Label[Any] = group.since.label("since")
    also = [~_IS_BEING_ANSWERED] if group.table is Thread else []
    return select(thread_id, since).where(*group.where, *also)
