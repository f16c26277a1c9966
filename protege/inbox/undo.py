"""Undo an operator's action on threads, by comparing each thread before and after it.

The browser holds only a random token. It works once, for the operator who acted, and for an hour.
Each function writes in the caller's transaction.
"""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from secrets import token_urlsafe
from typing import Self

from pydantic import BaseModel
from sqlalchemy import ColumnElement, delete, func, select, update

from protege.core import assignees, thread_states, triage, unanswered
from protege.db.indexes import Unindexed
from protege.db.transactions import lock, session
from protege.errors import InvalidInput
from protege.inbox import linked, recovery, team
from protege.models import Approval, Arrival, Delivery, MemberAlert, Run, RunState, UndoRecord, now
from protege.models.message import Direction, Message
from protege.models.thread import Priority, Tag, Thread, ThreadTag

LIFETIME = timedelta(hours=1)

_DISMISSIBLE = {table.__name__: table for table in (Run, Arrival, Delivery)}
_CHANGED = "Left as it is, because new mail has come or someone has changed it since"
_WITHDRAWN = "Withdrawn drafts and actions cannot be brought back, so a person must answer"
_STOPPED = "The persona's work could not be restarted, so a person must answer"
_LEFT = "The assignee has left the team, so it is waiting in Unassigned"
_ALERTED = "The assignee may have had an alert already"


@dataclass
class Outcome:
    """What an action or its undoing did to each thread."""

    done: list[Thread] = field(default_factory=list)
    # The threads that were skipped, or not fully restored, by the reason.
    problems: dict[str, list[Thread]] = field(default_factory=lambda: defaultdict(list))


class Snapshot(BaseModel):
    """All that an action can change on one thread. The sets hold ids."""

    standing: thread_states.Standing
    priority: tuple[Priority, bool]  # and whether a person chose it
    newest_mail: int  # here or on a linked thread
    is_with_a_teammate: bool
    tags: set[int]
    open_mail: set[int]
    active_runs: set[int]
    proposals: set[int]
    alerts: set[int]
    dismissible: set[tuple[str, int]]  # with the name of each row's table

    @classmethod
    def of(cls, thread: Thread) -> Self:
        """Lock the thread, and describe it."""
        thread.lock_for_update()
        its, ids = {"thread_id": thread.id}, session().scalars
        newest = select(func.max(Message.id)).filter_by(**its)
        newest = newest.where(Message.direction != Direction.NOTE)
        is_active = Unindexed(Run.state).in_([RunState.QUEUED, RunState.RUNNING])
        return cls(
            standing=thread_states.Standing.of(thread),
            priority=(thread.priority, thread.has_manual_priority),
            newest_mail=max(session().scalar(newest) or 0, linked.newest_mail_of(thread)),
            is_with_a_teammate=bool(thread.taken_by and team.find(thread.taken_by)),
            tags=set(ids(select(ThreadTag.tag_id).filter_by(**its))),
            open_mail={mail.id for mail in unanswered.open_on(thread)},
            active_runs=set(ids(select(Run.id).filter_by(**its).where(is_active))),
            proposals={approval.id for approval in Approval.pending_on(thread)},
            alerts=set(ids(select(MemberAlert.id).filter_by(**its))),
            dismissible={(type(one).__name__, one.id) for one in recovery.dismissible_on(thread)},
        )


def new_token() -> str:
    return token_urlsafe(16)


@contextmanager
def recording(thread: Thread, *, token: str, by: str) -> Iterator[None]:
    """Record what the block changes on the thread, so that `apply` can undo it."""
    before = Snapshot.of(thread)
    yield
    if (after := Snapshot.of(thread)) == before:
        raise InvalidInput("It was like that already.")
    snapshots = {"before": before.model_dump(mode="json"), "after": after.model_dump(mode="json")}
    session().add(UndoRecord(token=token, operator=by, thread_id=thread.id, **snapshots))


def apply(token: str, *, by: str) -> Outcome:
    """Undo the action with this token, except on threads that have changed since."""
    lock("bulk action")
    its = UndoRecord.token == token, UndoRecord.operator == by, ~has_expired()
    records = session().scalars(select(UndoRecord).where(*its).order_by(UndoRecord.thread_id)).all()
    if not records:
        raise InvalidInput(
            "Nothing was undone. Undo works once, and only for an hour. "
            "You can still change each thread on its own page."
        )
    outcome = Outcome()
    for record in records:
        thread = session().get_one(Thread, record.thread_id)
        before, after = map(Snapshot.model_validate, (record.before, record.after))
        if _has_changed_since(Snapshot.of(thread), before, after):
            outcome.problems[_CHANGED].append(thread)
            continue
        outcome.done.append(thread)
        for problem in _restore(thread, before, after, by=by):
            outcome.problems[problem].append(thread)
    session().execute(delete(UndoRecord).filter_by(token=token))
    return outcome


def has_expired() -> ColumnElement[bool]:
    return UndoRecord.created_at < now() - LIFETIME


def _has_changed_since(current: Snapshot, before: Snapshot, after: Snapshot) -> bool:
    """Return whether anything that the action changed has been changed again."""
    if before.priority != after.priority and current.priority != after.priority:
        return True
    has_moved = (current.standing, current.newest_mail) != (after.standing, after.newest_mail)
    return before.standing != after.standing and has_moved


def _restore(thread: Thread, before: Snapshot, after: Snapshot, *, by: str) -> set[str]:
    """Put back what the action changed, and return what could not be put back."""
    if before.priority != after.priority:
        triage.restore_priority(thread, *before.priority)
    for tag in session().scalars(select(Tag).where(Tag.id.in_(after.tags - before.tags))).all():
        triage.remove_tag(thread, tag)
    if before.standing == after.standing:
        return set()

    thread_states.restore(thread, before.standing)
    closed = select(Message).where(Message.id.in_(before.open_mail - after.open_mail))
    unanswered.reopen(session().scalars(closed).all())
    for table, row_id in sorted(before.dismissible - after.dismissible):
        its = update(_DISMISSIBLE[table]).filter_by(id=row_id)
        session().execute(its.values(dismissed=False))

    problems = {_WITHDRAWN} if before.proposals - after.proposals else set()
    if before.is_with_a_teammate and not assignees.lock_member(thread.taken_by or ""):
        thread_states.unassign(thread)
        problems.add(_LEFT)
    stopped = select(Run).where(Run.id.in_(before.active_runs), Run.state == RunState.STOPPED)
    for run in session().scalars(stopped.order_by(Run.id)).all():
        # A run that outlived the action may have been stopped by a colleague.
        if run.id in after.active_runs or recovery.why_no_retry(run):
            problems.add(_STOPPED)
        else:
            recovery.resume(run, by=by, only_from=[RunState.STOPPED])
    alerts = select(MemberAlert).where(MemberAlert.id.in_(after.alerts - before.alerts))
    for alert in session().scalars(alerts).all():
        if alert.read_at or not alert.awaits_mail:
            problems.add(_ALERTED)
        session().delete(alert)
    return problems
