"""Summarise the threads that have changed. Any number of processes may do so at once."""

from collections.abc import Collection
from typing import Any

from sqlalchemy import ColumnElement, Insert, Select, exists, func, or_, select, true, union, update
from sqlalchemy.orm import aliased

from protege.db.indexes import Unindexed, without_jit
from protege.db.queues import local_worker
from protege.db.statements import Upsert, execute, table_of, upsert
from protege.db.transactions import lock, session, set_idle_timeout, transaction
from protege.models import Approval, Delivery, Message, Run, Thread
from protege.models.cascade import among
from protege.models.report import LOCK, NONE, ReportedOperator, Summary
from protege.reports import facts, prices, totals
from protege.reports.summarising import summarise

TICK_SECONDS = 30
BATCH = 250  # changed rows of each table

_PAUSE_SECONDS = 0.05  # between batches, so that other writers get a turn
_WATCHED = (Thread, Message, Run, Approval, Delivery, Summary)

_Watched = type[Thread | Message | Run | Approval | Delivery | Summary]


def catch_up() -> None:
    """Bring every summary up to date. This commits, so call it outside a transaction."""
    while refresh_and_commit():
        pass


def tick() -> None:
    """Catch up as a worker does, which leaves room for mail and stops when it is told to."""
    stopping = local_worker.get().stopping
    while refresh_and_commit() and not stopping.wait(_PAUSE_SECONDS):
        pass


def refresh_and_commit() -> bool:
    """Summarise one batch of changed threads, newest first. Return whether more may be waiting."""
    waiting = [exists().where(table.is_unreported == true()) for table in _WATCHED]
    if not session().scalar(select(or_(*waiting, exists().where(_may_have_a_price_now())))):
        return False
    with transaction():
        lock(LOCK)
        set_idle_timeout()
        without_jit()
        # The flags are cleared before the facts are read, so a later change sets one again.
        taken = {table: _take_changed(table) for table in _WATCHED}
        repriced = _take_unpriced()
        threads = {*_threads_of(taken), *repriced}
        threads |= _threads_of(_take_other_changes(threads))
        _store(facts.load(threads))
    return any(len(ids) == BATCH for ids in (*taken.values(), repriced))


def threads_waiting() -> int:
    """Count the threads whose own row has changed, which after an upgrade is all of them."""
    return session().scalar(select(func.count()).where(Thread.is_unreported == true())) or 0


def _take_changed(table: _Watched) -> list[int]:
    changed = select(table.id).where(table.is_unreported == true())
    return _take(table, changed.order_by(table.id.desc()).limit(BATCH))


def _take_other_changes(threads: Collection[int]) -> dict[Any, list[int]]:
    """Take the threads' other changed rows too, so that no later batch summarises them again."""
    messages = select(Message.id).where(among(Message.thread_id, threads))
    theirs: dict[_Watched, ColumnElement[bool]] = {
        Thread: among(Thread.id, threads),
        Message: among(Message.thread_id, threads),
        Run: among(Run.thread_id, threads),
        Approval: among(Approval.thread_id, threads),
        Delivery: Delivery.message_id.in_(messages),
        Summary: among(Summary.id, threads),
    }
    return {
        table: _take(table, select(table.id).where(where, Unindexed(table.is_unreported)))
        for table, where in theirs.items()
    }


def _take(table: _Watched, changed: Select[int]) -> list[int]:
    """Clear the rows' flags, and return their ids. A row that is being written keeps its flag."""
    ids = list(execute(changed.with_for_update(skip_locked=True, key_share=True)).scalars())
    if ids:
        execute(update(table).where(among(table.id, ids)).values(is_unreported=False))
    return ids


def _may_have_a_price_now() -> ColumnElement[bool]:
    version = prices.library_version()
    return (Summary.unpriced_by < version) | (Summary.unpriced_by > version)  # != uses no index


def _take_unpriced() -> list[int]:
    ids = list(execute(select(Summary.id).where(_may_have_a_price_now()).limit(BATCH)).scalars())
    execute(update(Summary).where(among(Summary.id, ids)).values(unpriced_by=None))
    return ids


def _threads_of(taken: dict[Any, list[int]]) -> set[int]:
    deliveries, mail = among(Delivery.id, taken[Delivery]), aliased(Message)
    # An answer may be sent on another thread than the mail that it answers.
    is_answered = (mail.correspondent == Delivery.address) & (
        Unindexed(mail.answer_id) == Delivery.message_id
    )
    on_threads: tuple[Any, ...] = (Message, Run, Approval)
    each = [
        *(select(one.thread_id).where(among(one.id, taken[one])) for one in on_threads),
        select(Message.thread_id).join(Delivery).where(deliveries),
        select(mail.thread_id).select_from(Delivery).join(mail, is_answered).where(deliveries),
    ]
    return {*taken[Thread], *taken[Summary], *execute(union(*each)).scalars()}


def _store(threads: list[facts.Facts]) -> None:
    summaries = list(map(summarise, threads))
    operator_ids = _operator_ids({one["operator"] for one in summaries} - {None})
    for one in summaries:
        one["operator_id"] = operator_ids.get(one.pop("operator"), NONE)
    stored = select(table_of(Summary)).where(among(Summary.id, [one["id"] for one in summaries]))
    before = {row.id: row._asdict() for row in execute(stored)}
    if changed := [one for one in summaries if one != before.get(one["id"])]:
        totals.replace([before[one["id"]] for one in changed if one["id"] in before], changed)
        upsert(Summary, _replacing, changed)


def _operator_ids(emails: Collection[str]) -> dict[str, int]:
    known = select(ReportedOperator.email, ReportedOperator.id)
    ids = {row.email: row.id for row in execute(known.where(ReportedOperator.email.in_(emails)))}
    for email in sorted(set(emails) - ids.keys()):
        added: Any = execute(table_of(ReportedOperator).insert(), email=email)
        ids[email] = added.inserted_primary_key[0]
    return ids


def _replacing(insert: Upsert) -> Insert:
    return insert.on_conflict_do_update(index_elements=["id"], set_=dict(insert.excluded))
