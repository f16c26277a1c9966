"""Load the facts of a batch of threads, in a fixed number of queries."""

from collections.abc import Collection, Iterable
from operator import attrgetter

from sqlalchemy import func, select
from sqlalchemy.orm import aliased

from protege.core import staff
from protege.db.statements import execute
from protege.models import Approval, Delivery, DeliveryState, Direction, Message, Thread, ThreadTag
from protege.models.cascade import among
from protege.models.gap import Proposal
from protege.models.run import Run, RunState, Step, StepKind
from protege.reports import hand_offs
from protege.reports.facts import (
    ApprovalFacts,
    DeliveryFacts,
    Facts,
    MessageFacts,
    ProposalFacts,
    RunFacts,
    TagFacts,
    ThreadFacts,
    TurnFacts,
)
from protege.reports.records import R, fetch, grouped

_OnAThread = type[ThreadTag | Message | Run | Approval | Proposal]


def load(thread_ids: Collection[int]) -> list[Facts]:
    """Return the facts of each thread that still exists."""
    threads = _threads(thread_ids)
    tags = _by_thread(TagFacts, ThreadTag, thread_ids)
    messages = _by_thread(MessageFacts, Message, thread_ids)
    runs = _by_thread(RunFacts, Run, thread_ids)
    approvals = _by_thread(ApprovalFacts, Approval, thread_ids)
    proposals = _by_thread(ProposalFacts, Proposal, thread_ids)
    handed_off = hand_offs.latest(thread_ids)

    all_messages = [one for each in messages.values() for one in each]
    all_runs = [one for each in runs.values() for one in each]
    delivered = _delivered(all_messages)
    approved_runs = _approved_runs(each[0] for each in delivered.values())
    turns, runs_that_wrote = _turns(all_runs), _runs_that_wrote(all_runs)
    our_people = staff.among(one.correspondent for one in all_messages if one.correspondent)
    return [
        Facts(
            thread=thread,
            tags=tags.get(thread.id, ()),
            messages=messages.get(thread.id, ()),
            runs=runs.get(thread.id, ()),
            approvals=approvals.get(thread.id, ()),
            proposals=proposals.get(thread.id, ()),
            hand_off=handed_off.get(thread.id),
            delivered=delivered,
            turns=turns,
            runs_that_wrote=runs_that_wrote,
            approved_runs=approved_runs,
            staff=our_people,
        )
        for thread in threads
    ]


def _threads(thread_ids: Collection[int]) -> list[ThreadFacts]:
    parent = aliased(Thread)
    query = (
        select(Thread, parent.correspondent.label("opened_for"))
        .outerjoin_from(Thread, parent, parent.id == Thread.parent_id)
        .where(among(Thread.id, thread_ids))
    )
    return fetch(ThreadFacts, query)


def _by_thread(record: type[R], table: _OnAThread, ids: Collection[int]) -> dict[int, list[R]]:
    """Return each thread's rows of a table, in the order of the record's first field."""
    rows = fetch(record, select(table).where(among(table.thread_id, ids)))
    return grouped(sorted(rows), attrgetter("thread_id"))


def _delivered(messages: Collection[MessageFacts]) -> dict[int, list[DeliveryFacts]]:
    """Return the successful deliveries of the outbound messages, and of the others' answers."""
    sent = {one.id for one in messages if one.direction is Direction.OUTBOUND}
    answers = {one.answer_id for one in messages if one.answer_id}
    sent_at = func.coalesce(Delivery.attempted_at, Message.created_at).label("sent_at")
    query = (
        select(Delivery, sent_at, Message.origin, Message.sent_by_run_id)
        .join_from(Delivery, Message)
        .where(among(Delivery.message_id, sent | answers))
    )
    # In SQL, this condition would make SQLite choose the wrong index.
    successful = (one for one in fetch(DeliveryFacts, query) if one.state is DeliveryState.SENT)
    return grouped(successful, lambda one: one.message_id)


def _approved_runs(deliveries: Iterable[DeliveryFacts]) -> set[int]:
    senders = {one.sent_by_run_id for one in deliveries if one.sent_by_run_id}
    decided = among(Approval.run_id, senders), Approval.decided_by.is_not(None)
    return set(execute(select(Approval.run_id).where(*decided)).scalars())


def _runs_that_wrote(runs: Iterable[RunFacts]) -> set[int]:
    silent = [run.id for run in runs if run.state is RunState.NO_REPLY]
    writers = select(Message.sent_by_run_id).where(among(Message.sent_by_run_id, silent))
    return set(execute(writers).scalars())


def _turns(runs: Iterable[RunFacts]) -> dict[int, list[TurnFacts]]:
    older = [run.id for run in runs if run.unrecorded_input > 0]
    query = select(Step).where(among(Step.run_id, older), Step.kind == StepKind.TURN)
    return grouped(fetch(TurnFacts, query.order_by(Step.run_id, Step.id)), lambda one: one.run_id)
