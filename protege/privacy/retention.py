"""Delete data that is older than the retention settings allow, unless it is still in use.

Each small batch is its own transaction, and any number of processes may prune at once.
"""

from collections import Counter
from collections.abc import Callable
from datetime import datetime, timedelta
from functools import partial
from typing import Any

from sqlalchemy import ColumnElement, Select, exists, func, or_, select, true, union
from sqlalchemy.exc import OperationalError
from sqlalchemy.orm import aliased

from protege.base import state
from protege.db import search
from protege.db.base import Row
from protege.db.queues import local_worker
from protege.db.row_locks import set_lock_timeout
from protege.db.transactions import session, transaction
from protege.inbox import needs_you, undo
from protege.models import Approval, Arrival, Notice, Run, Thread, Trace, file_deletion, now, vacuum
from protege.models.cascade import among, erase_all, lock_rows
from protege.models.mailbox import MailboxRecord, SentCopy
from protege.models.message import Delivery, DeliveryState, Message, OutboxEntry, Route
from protege.models.rehearsal import Rehearsal, RehearsalCase
from protege.models.run import UNFINISHED
from protege.models.team import MemberAlert
from protege.models.undo import UndoRecord
from protege.privacy import orphaned_files, raw_mail
from protege.privacy.inventory import is_on_no_thread

BATCH = 50
_PAUSE_SECONDS = 0.05  # between full batches, so that other writers get a turn
_KEEP_ALERTS_DAYS = 90
_MAX_DAYS = 365_000  # a date cannot go much further back
_SENT_LEEWAY = timedelta(hours=1)

Conditions = list[ColumnElement[bool]]


def prune() -> Counter[str]:
    """Delete what is past its retention, and return how many rows of each kind were deleted."""
    settings, deleted = state.current().settings, Counter[str]()
    rules: list[tuple[str, int | None, type[Row], Callable[[datetime], Conditions], Any]] = [
        ("thread", settings.keep_threads_days, Thread, _threads, erase_all),
        ("notice", settings.keep_threads_days, Notice, _notices, erase_all),
        ("arrival", settings.keep_threads_days, Arrival, _arrivals_on_no_thread, erase_all),
        ("alert", _KEEP_ALERTS_DAYS, MemberAlert, _member_alerts, erase_all),
        ("trace", settings.keep_traces_days, Trace, _traces, erase_all),
        ("rehearsal", settings.keep_traces_days, Rehearsal, _rehearsals, erase_all),
        ("raw mail", settings.keep_raw_mail_days, Arrival, _raw_arrivals, raw_mail.drop),
        ("raw mail", settings.keep_raw_mail_days, OutboxEntry, _raw_outbox, raw_mail.drop),
        ("raw mail", settings.keep_raw_mail_days, Notice, _raw_notices, raw_mail.drop),
    ]
    for noun, days, table, old, remove in rules:
        if days is not None:
            cutoff = now() - timedelta(days=min(days, _MAX_DAYS))
            deleted[noun] += _in_batches(table, partial(old, cutoff), remove)
    _in_batches(UndoRecord, lambda: [undo.has_expired()], erase_all)
    with transaction(read_first=True):
        search.purge(at_once=False)
    orphaned_files.mark_for_deletion()
    file_deletion.sweep_and_commit()
    vacuum.run_and_commit()
    return +deleted


def _in_batches(
    table: type[Row], old: Callable[[], Conditions], remove: Callable[[Any, list[int]], None]
) -> int:
    """Remove the old rows and count them. Go newest first, so linked threads precede parents."""
    deleted, stopping = 0, local_worker.get().stopping
    below: Conditions = []  # each batch starts where the last one ended
    while not stopping.is_set():
        looking = select(table.id).where(*old(), *below).order_by(table.id.desc()).limit(BATCH)
        if not (candidates := session().scalars(looking).all()):
            if not below:
                break
            below = []  # start again, since a deleted row may have been keeping another
            continue
        try:
            with transaction(read_first=True):
                ids = _lock_if_still_old(table, among(table.id, candidates), old)
                remove(table, ids)
        except OperationalError as error:
            if "55P03" not in (getattr(error.orig, name, "") for name in ("sqlstate", "pgcode")):
                raise
            break  # a worker has locked one of the rows, so leave the rest to the next pruning
        deleted, below = deleted + len(ids), [table.id < candidates[-1]]
        if len(candidates) == BATCH:
            stopping.wait(_PAUSE_SECONDS)
    return deleted


def _lock_if_still_old(
    table: type[Row], candidates: ColumnElement[bool], old: Callable[[], Conditions]
) -> list[int]:
    """Lock the rows, and return those that new mail, a retry or a resend has not revived."""
    set_lock_timeout()
    lock_rows(table, candidates)
    if table is Thread:
        threads = select(Thread.id).where(candidates)
        lock_rows(Run, Run.thread_id.in_(threads))
        lock_rows(OutboxEntry, OutboxEntry.thread_id.in_(threads))
    return list(session().scalars(select(table.id).where(candidates, *old())))


def _threads(cutoff: datetime) -> Conditions:
    linked = aliased(Thread)
    return [
        Thread.updated_at < cutoff,
        Thread.id.not_in(_threads_in_use()),
        ~exists().where(Message.thread_id == Thread.id, Message.created_at >= cutoff),  # a note
        ~exists().where(linked.parent_id == Thread.id),  # linked threads read their parent
    ]


def _traces(cutoff: datetime) -> Conditions:
    in_use = select(Run.id).where(Run.thread_id.in_(_threads_in_use()))
    return [Trace.created_at < cutoff, Trace.run_id.not_in(in_use)]


def _rehearsals(cutoff: datetime) -> Conditions:
    unfinished = select(RehearsalCase.rehearsal_id).where(RehearsalCase.due_at.is_not(None))
    return [Rehearsal.created_at < cutoff, Rehearsal.id.not_in(unfinished)]


def _member_alerts(cutoff: datetime) -> Conditions:
    return [MemberAlert.created_at < cutoff]


def _notices(cutoff: datetime) -> Conditions:
    explains_an_item = exists().where(Arrival.id == Notice.arrival_id, _needs_you(Arrival))
    return [Notice.created_at < cutoff, Notice.due_at.is_(None), ~explains_an_item]


def _arrivals(cutoff: datetime) -> Conditions:
    # Keep an arrival until its bounce is sent, because it needs a person if that fails.
    is_being_bounced = exists().where(Notice.arrival_id == Arrival.id, Notice.due_at.is_not(None))
    return [Arrival.created_at < cutoff, ~_needs_you(Arrival), ~is_being_bounced]


def _arrivals_on_no_thread(cutoff: datetime) -> Conditions:
    return [*_arrivals(cutoff), is_on_no_thread()]


def _raw_arrivals(cutoff: datetime) -> Conditions:
    in_use = Message.arrival_id == Arrival.id, Message.thread_id.in_(_threads_in_use())
    return [*_arrivals(cutoff), Arrival.raw.is_not(None), ~exists().where(*in_use)]


def _raw_outbox(cutoff: datetime) -> Conditions:
    return [
        OutboxEntry.created_at < cutoff,
        OutboxEntry.raw.is_not(None),
        OutboxEntry.thread_id.not_in(_threads_in_use()),
    ]


def _raw_notices(cutoff: datetime) -> Conditions:
    return [*_notices(cutoff), Notice.raw.is_not(None)]


def _threads_in_use() -> Select[Any]:
    """Select the threads with unfinished work, unsent mail, a snooze or an item in Needs you."""
    of_messages = select(Message.thread_id)
    configured = select(MailboxRecord.id).where(MailboxRecord.is_configured())
    unfiled = select(SentCopy.message_id).where(
        ~SentCopy.is_filed, SentCopy.mailbox_id.in_(configured)
    )
    each = [
        select(Thread.id).where(Thread.awaits_person),
        select(Thread.id).where(Thread.snoozed_at.is_not(None)),
        of_messages.where(Message.is_open == true()),
        select(Approval.thread_id).where(_needs_you(Approval)),
        select(Thread.id).where(Thread.follow_up_at.is_not(None)),
        select(Run.thread_id).where(Run.state.in_(UNFINISHED)),
        select(OutboxEntry.thread_id).where(OutboxEntry.due_at.is_not(None)),
        of_messages.where(Message.id.in_(unfiled)),
        select(Run.thread_id).where(_needs_you(Run)),
        of_messages.join(Delivery).where(_needs_you(Delivery)),
        of_messages.join(Arrival).where(_needs_you(Arrival)),
    ]
    # A reply is queued for an IMAP Sent folder only when its mailbox is next checked.
    looks = select(func.min(MailboxRecord.replies_until)).where(MailboxRecord.is_configured())
    if last_look := session().scalar(looks):
        left = Delivery.route == Route.RELAY, Delivery.state == DeliveryState.SENT
        unseen = Delivery.attempted_at >= last_look - _SENT_LEEWAY
        each.append(of_messages.join(Delivery).where(*left, unseen))
    return select(union(*(one.correlate(None) for one in each)).subquery())


def _needs_you(table: type[Row]) -> ColumnElement[bool]:
    groups = (group for group in needs_you.GROUPS if group.table is table)
    return or_(*(table.id.in_(select(table.id).where(*g.where).correlate(None)) for g in groups))
