"""Load what is stored about a batch of threads, in a fixed number of queries."""

import json
from collections import defaultdict, namedtuple
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Select, select
from sqlalchemy.orm import aliased

from protege.core import staff
from protege.db.statements import execute
from protege.models import Approval, Delivery, DeliveryState, Message, Run, Thread, ThreadTag
from protege.models.cascade import among
from protege.models.gap import Proposal
from protege.models.run import RunState, Step, StepKind, StepState

Record = Any  # a named tuple of the columns that its query selects

_HAND_OFF_TOOL = "hand_off"


@dataclass
class Facts:
    """One thread's rows, oldest first."""

    thread: Record
    tag_ids: list[int] = field(default_factory=list)
    messages: list[Record] = field(default_factory=list)
    runs: list[Record] = field(default_factory=list)
    approvals: list[Record] = field(default_factory=list)
    proposals: list[Record] = field(default_factory=list)
    # By the message's id. An answer is here even if it was sent on another thread.
    delivered: dict[int, list[Record]] = field(default_factory=dict)
    turns: dict[int, list[Record]] = field(default_factory=dict)  # by the run's id
    runs_that_wrote: Collection[int] = ()  # of those that ended with no reply
    approved_runs: Collection[int] = ()  # of those that sent an answer
    staff: Collection[str] = ()  # of those who wrote from outside
    hand_off: dict[str, Any] | None = None  # the arguments of the latest one


def load(thread_ids: Collection[int]) -> list[Facts]:
    """Return the facts of each thread that still exists."""
    parent = aliased(Thread)
    threads = (
        select(Thread.id, Thread.created_at, Thread.persona_id, Thread.spam_at, Thread.snoozed_at)
        .add_columns(Thread.awaits_person, Thread.taken_at, Thread.taken_by, Thread.was_taken)
        .add_columns(Thread.last_taken_by, parent.correspondent.label("opened_for"))
        .outerjoin(parent, parent.id == Thread.parent_id)
        .where(among(Thread.id, thread_ids))
    )
    found = {one.id: Facts(one) for one in _records(threads)}
    for tag in _of(found, ThreadTag, "tag_id"):
        found[tag.thread_id].tag_ids.append(tag.tag_id)
    columns = "id created_at direction origin operator correspondent kept is_open answer_id"
    messages = _of(found, Message, f"{columns} sent_by_run_id has_reopened")
    for message in messages:
        found[message.thread_id].messages.append(message)
    columns = "id created_at message_id state dismissed merged_into_id has_handed_off usage"
    runs = _of(found, Run, f"{columns} input_tokens cached_tokens output_tokens")
    for run in runs:
        found[run.thread_id].runs.append(run)
    columns = "id run_id kind state decided_by decided_at edited_arguments needs_person"
    for approval in _of(found, Approval, columns):
        found[approval.thread_id].approvals.append(approval)
    for proposal in _of(found, Proposal, "id created_at usage"):
        found[proposal.thread_id].proposals.append(proposal)

    sent = {one.id for one in messages if one.direction == "outbound"}
    delivered = _delivered(sent | {one.answer_id for one in messages if one.answer_id})
    senders = {each[0].sent_by_run_id for each in delivered.values()} - {None}
    decided = among(Approval.run_id, senders), Approval.decided_by.is_not(None)
    approved_runs = set(execute(select(Approval.run_id).where(*decided)).scalars())
    silent = among(Message.sent_by_run_id, [r.id for r in runs if r.state is RunState.NO_REPLY])
    runs_that_wrote = set(execute(select(Message.sent_by_run_id).where(silent)).scalars())
    turns, handed_off = _turns(runs), hand_offs(found)
    our_people = staff.among(one.correspondent for one in messages if one.correspondent)
    for thread_id, facts in found.items():
        facts.delivered, facts.turns = delivered, turns
        facts.runs_that_wrote, facts.approved_runs = runs_that_wrote, approved_runs
        facts.staff, facts.hand_off = our_people, handed_off.get(thread_id)
    return list(found.values())


def hand_offs(thread_ids: Collection[int]) -> dict[int, dict[str, Any]]:
    """Return the arguments of each thread's latest hand-off, which outlast giving it back."""
    calls = (
        select(Run.thread_id, Step.arguments)
        .join(Step, Step.run_id == Run.id)
        .where(among(Run.thread_id, thread_ids))
        .where(Step.tool == _HAND_OFF_TOOL, Step.state == StepState.DONE)
        .order_by(Step.id)
    )
    return {call.thread_id: _as_dict(call.arguments) for call in execute(calls)}


def _as_dict(arguments: str) -> dict[str, Any]:
    try:
        parsed = json.loads(arguments)
    except (ValueError, RecursionError):
        return {}
    return parsed if isinstance(parsed, dict) else {}


def _delivered(message_ids: Collection[int]) -> dict[int, list[Record]]:
    query = (
        select(Delivery.message_id, Delivery.address, Delivery.attempted_at, Delivery.state)
        .add_columns(Message.created_at, Message.origin, Message.sent_by_run_id)
        .join(Message, Message.id == Delivery.message_id)
        .where(among(Delivery.message_id, message_ids))
    )
    found = defaultdict(list)
    for delivery in _records(query):
        if delivery.state is DeliveryState.SENT:  # in SQL, this would tempt SQLite to a bad index
            found[delivery.message_id].append(delivery)
    return dict(found)


def _turns(runs: list[Record]) -> dict[int, list[Record]]:
    """Return the turns of the runs that have tokens which their `usage` does not account for."""
    older = [run.id for run in runs if run.input_tokens > sum(u["input"] for u in run.usage or ())]
    query = select(Step.run_id, Step.provider, Step.model).order_by(Step.run_id, Step.id)
    found = defaultdict(list)
    for turn in _records(query.where(among(Step.run_id, older), Step.kind == StepKind.TURN)):
        found[turn.run_id].append(turn)
    return dict(found)


def _of(thread_ids: Collection[int], table: Any, columns: str) -> list[Record]:
    """Return the threads' rows of a table, in the order of the first column."""
    query = select(*(getattr(table, name) for name in columns.split()), table.thread_id)
    return sorted(_records(query.where(among(table.thread_id, thread_ids))))


def _records(query: Select[*tuple[Any, ...]]) -> Iterator[Record]:
    """Run the query. A named tuple's attributes are several times quicker than a row's."""
    result = execute(query)
    record: Any = namedtuple("record", list(result.keys()))  # type: ignore[misc]
    return map(record._make, result.all())
