"""Summarise the threads that have changed. Any number of processes may do so at once."""

from collections.abc import Collection, Mapping

from sqlalchemy import ColumnElement, Insert, Select, exists, func, or_, select, true, union, update
from sqlalchemy.orm import aliased

from protege.db.indexes import Unindexed, expect_few_rows
from protege.db.queues import local_worker
from protege.db.statements import Upsert, execute, fast_insert, upsert
from protege.db.transactions import lock, session, set_idle_timeout, transaction
from protege.models import Approval, Delivery, Message, Run, Thread
from protege.models.cascade import among
from protege.models.report import LOCK, NONE, ReportedOperator, Summary
from protege.reports import loading, prices, totals
from protege.reports.facts import Facts
from protege.reports.records import fetch
from protege.reports.summarising import SummaryValues, operator_of, summarise

TICK_SECONDS = 30
BATCH = 250  # changed rows of each table

_PAUSE_SECONDS = 0.05  # between batches, so that other writers get a turn

_Watched = type[Thread | Message | Run | Approval | Delivery | Summary]
_WATCHED: tuple[_Watched, ...] = (Thread, Message, Run, Approval, Delivery, Summary)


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
        expect_few_rows()
        # The flags are cleared before the facts are read, so a later change sets one again.
        taken = {table: _take_changed(table) for table in _WATCHED}
        repriced = _take_unpriced()
        threads = {*_threads_of(taken), *repriced}
        threads |= _threads_of(_take_other_changes(threads))
        _store(loading.load(threads))
    return any(len(ids) == BATCH for ids in (*taken.values(), repriced))


def threads_waiting() -> int:
    """Count the threads whose own row has changed, which after an upgrade is all of them."""
    return session().scalar(select(func.count()).where(Thread.is_unreported == true())) or 0


def _take_changed(table: _Watched) -> list[int]:
    changed = select(table.id).where(table.is_unreported == true())
    return _take(table, changed.order_by(table.id.desc()).limit(BATCH))


def _take_other_changes(threads: Collection[int]) -> dict[_Watched, list[int]]:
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


def _threads_of(taken: Mapping[_Watched, list[int]]) -> set[int]:
    deliveries, mail = among(Delivery.id, taken[Delivery]), aliased(Message)
    # An answer may be sent on another thread than the mail that it answers.
    is_answered = (mail.correspondent == Delivery.address) & (
        Unindexed(mail.answer_id) == Delivery.message_id
    )
    each = [
        select(Message.thread_id).where(among(Message.id, taken[Message])),
        select(Run.thread_id).where(among(Run.id, taken[Run])),
        select(Approval.thread_id).where(among(Approval.id, taken[Approval])),
        select(Message.thread_id).join(Delivery).where(deliveries),
        select(mail.thread_id).select_from(Delivery).join(mail, is_answered).where(deliveries),
    ]
    return {*taken[Thread], *taken[Summary], *execute(union(*each)).scalars()}


def _store(threads: list[Facts]) -> None:
    """Store the summaries that differ from the stored ones, and update the totals to match."""
    emails = [operator_of(one) for one in threads]
    operator_ids = _find_or_add_operators({email for email in emails if email})
    summaries = [
        summarise(facts, operator_ids[email] if email else NONE)
        for facts, email in zip(threads, emails, strict=True)
    ]
    stored = select(Summary).where(among(Summary.id, [one.id for one in summaries]))
    before = {one.id: one for one in fetch(SummaryValues, stored)}
    if changed := [one for one in summaries if one != before.get(one.id)]:
        totals.replace([before[one.id] for one in changed if one.id in before], changed)
        upsert(Summary, _replacing, [one._asdict() for one in changed])


def _find_or_add_operators(emails: set[str]) -> dict[str, int]:
    """Return the id that stands for each address in the reports."""
    known = select(ReportedOperator.email, ReportedOperator.id)
    ids = {row.email: row.id for row in execute(known.where(ReportedOperator.email.in_(emails)))}
    for email in sorted(emails - ids.keys()):
        fast_insert(added := ReportedOperator(email=email))
        ids[email] = added.id
    return ids


def _replacing(insert: Upsert) -> Insert:
    return insert.on_conflict_do_update(index_elements=["id"], set_=dict(insert.excluded))
