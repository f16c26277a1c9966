"""Describe rows that need a person as `Item`s, with a fixed number of queries for each list."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import Enum

from sqlalchemy import select
from sqlalchemy.orm import joinedload, load_only

from protege.db.base import Row
from protege.db.transactions import session
from protege.mail import routing
from protege.models import Arrival, Delivery, Gate, MailboxRecord, Message, Notice, Origin
from protege.models.run import Run, RunState, Step, StepState
from protege.models.source import ImportOutcome, Source

_WRITERS = {
    Origin.BRIEF: "The app",
    Origin.OPERATOR: "An operator",
    Origin.RESPONSIBILITY: "A responsibility",
    Origin.FOLLOW_UP: "A follow-up",
}


@dataclass(frozen=True, kw_only=True)
class Item:
    row: Row
    state: Enum
    who: str
    persona: str
    subject: str
    cause: str
    at: datetime
    thread_id: int | None = None
    calls: Sequence[Step] = ()  # interrupted calls, which a person must resolve
    detail: str = ""
    message: Message | None = None  # the message that needs an answer
    is_open: bool = False  # a customer is waiting, and dismissing the item closes their mail

    @staticmethod
    def writer_of(message: Message) -> str:
        return message.operator or _WRITERS.get(message.origin, message.sender)


def of_runs(runs: Sequence[Run]) -> list[Item]:
    messages = _messages(run.message_id for run in runs)
    calls = _interrupted_calls([run.id for run in runs if run.state is RunState.WAITING])
    return [
        Item(
            row=run,
            state=run.state,
            who=Item.writer_of(message),
            persona=message.persona.name,
            subject=message.subject,
            cause=run.reason or "It is trying again now.",
            at=run.finished_at or run.failing_since or run.created_at,
            thread_id=run.thread_id,
            calls=calls[run.id],
            is_open=message.is_open,
        )
        for run in runs
        for message in [messages[run.message_id]]
    ]


def of_deliveries(deliveries: Sequence[Delivery]) -> list[Item]:
    messages = _messages(delivery.message_id for delivery in deliveries)
    return [
        Item(
            row=delivery,
            state=delivery.state,
            who=f"To {delivery.address}",
            persona=message.persona.name,
            subject=message.subject,
            cause=delivery.detail,
            at=delivery.created_at,
            thread_id=message.thread_id,
        )
        for delivery in deliveries
        for message in [messages[delivery.message_id]]
    ]


def of_arrivals(arrivals: Sequence[Arrival]) -> list[Item]:
    owners = routing.owners([to for arrival in arrivals for to in _recipients(arrival)])
    return [
        Item(
            row=arrival,
            state=arrival.outcome,
            who=arrival.from_address or arrival.envelope_from or "An unknown sender",
            persona=", ".join(names) or "No persona",
            subject=arrival.subject,
            cause=_why_stopped(arrival),
            at=arrival.created_at,
        )
        for arrival in arrivals
        for names in [sorted({owners[to].name for to in _recipients(arrival) if to in owners})]
    ]


def of_mailboxes(records: Sequence[MailboxRecord]) -> list[Item]:
    return [
        Item(
            row=record,
            state=record.state,
            who=record.name,
            persona="IMAP",
            subject=_mailbox_problem(record),
            cause=record.error or record.filing_error or record.watching_error or "",
            at=record.failing_since
            or record.filing_fails_since
            or record.watching_fails_since
            or record.created_at,
        )
        for record in records
    ]


def _mailbox_problem(record: MailboxRecord) -> str:
    if record.error:
        return "cannot be read"
    return "cannot save replies in Sent" if record.filing_error else "cannot see staff's answers"


def of_sources(sources: Sequence[Source]) -> list[Item]:
    return [
        Item(
            row=source,
            state=ImportOutcome.FAILED,
            who=source.location,
            persona="Knowledge",
            subject="could not be imported",
            cause=source.summary,
            at=source.finished_at or source.created_at,
        )
        for source in sources
    ]


def of_alerts(alerts: Sequence[Notice]) -> list[Item]:
    return [
        Item(
            row=alert,
            state=alert.state,
            who=f"To {alert.address}",
            persona="Protege",
            subject="An alert",
            cause=alert.detail,
            at=alert.created_at,
        )
        for alert in alerts
    ]


def _recipients(arrival: Arrival) -> list[str]:
    return [one.address for one in arrival.decisions if one.address] or arrival.envelope_to


def _why_stopped(arrival: Arrival) -> str:
    """Return the reason that the sender was given, plus the rule that only operators see."""
    rules = (
        one.reason
        for one in arrival.decisions
        if not one.passed and one.address and one.gate in (Gate.ROUTING, Gate.ACCESS)
    )
    return " ".join(dict.fromkeys([arrival.reason, *rules]))


def _messages(ids: Iterable[int]) -> dict[int, Message]:
    headings = load_only(
        Message.thread_id,
        Message.origin,
        Message.operator,
        Message.from_address,
        Message.reply_to,
        Message.is_open,
        Message.subject,
    )
    query = select(Message).where(Message.id.in_(set(ids)))
    found = session().scalars(query.options(headings, joinedload(Message.persona)))
    return {message.id: message for message in found}


def _interrupted_calls(run_ids: Sequence[int]) -> dict[int, list[Step]]:
    calls: dict[int, list[Step]] = defaultdict(list)
    if run_ids:
        started = select(Step).where(Step.run_id.in_(run_ids), Step.state == StepState.STARTED)
        for call in session().scalars(started.order_by(Step.id)):
            calls[call.run_id].append(call)
    return calls
