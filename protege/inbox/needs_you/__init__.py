"""List what needs a person. Each kind of problem is one `Group`, whose rows a query finds.

The list itself is not stored, so an item disappears as soon as its row is fixed.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cache
from typing import Any

from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Select,
    SQLColumnExpression,
    bindparam,
    cast,
    false,
    func,
    literal,
    select,
    true,
    union_all,
)

from protege.base import state
from protege.core import triage, unanswered
from protege.db.base import AnyText, Row
from protege.db.indexes import Unindexed, size_of
from protege.db.statements import ago
from protege.db.transactions import session
from protege.errors import InvalidInput
from protege.inbox.needs_you import items, waiting
from protege.models import Arrival, Notice, PersonaRecord, Run, RunState, Spending, Thread, alert
from protege.models.approval import Approval, ApprovalKind, ApprovalState
from protege.models.mailbox import MailboxRecord
from protege.models.message import Delivery, DeliveryState, Message, OutboxEntry
from protege.models.source import Source

OVERDUE = timedelta(hours=1)  # Protege waits out a shorter outage by itself
MAILBOX_OVERDUE = timedelta(minutes=10)  # shorter, because nobody sees the mailbox's mail

_ITEMS_OF: dict[type[Row], Callable[[Sequence[Any]], list[items.Item]]] = {
    Approval: waiting.of_approvals,
    Arrival: items.of_arrivals,
    Delivery: items.of_deliveries,
    MailboxRecord: items.of_mailboxes,
    Message: waiting.of_open_mail,
    Notice: items.of_alerts,
    PersonaRecord: waiting.of_budgets,
    Run: items.of_runs,
    Source: items.of_sources,
    Thread: waiting.of_threads,
}


@dataclass(frozen=True, eq=False)
class Group:
    name: str
    title: str
    advice: str
    table: type[Row]
    where: Sequence[ColumnElement[bool]]  # built once, so the clock and settings are parameters
    since: SQLColumnExpression[Any]  # moves forward when a row goes wrong again
    is_folded: bool = False  # its rows share one cause, so they count as one item
    is_a_queue: bool = False  # people are waiting, so the oldest comes first
    gains_old_rows: bool = False  # a row can join the group although its `since` is old
    rank: Sequence[ColumnElement[int]] = ()  # sorts a queue before age does, lowest first

    def rows(self) -> Select[Any]:
        return select(self.table).where(*self.where)

    def describe(self, rows: Sequence[Any]) -> list[items.Item]:
        return _ITEMS_OF[self.table](rows)

    def first(self, limit: int) -> list[items.Item]:
        order = self.table.id.asc() if self.is_a_queue else self.table.id.desc()
        rows = self.rows().order_by(*self.rank, order).limit(limit)
        return self.describe(session().scalars(rows).all())

    def seen(self, *, highest_id: int, latest: datetime, id_sum: int) -> Select[Any]:
        """Select the rows that a `Tally` counted and that have not changed since, oldest first.

        A bulk action uses this, so that it touches only the rows that the operator saw.
        """
        counted = self.rows().where(self.table.id <= highest_id, self.since <= latest)
        checksum = counted.with_only_columns(func.sum(self.table.id))
        if self.gains_old_rows and session().scalar(checksum) != id_sum:
            raise InvalidInput(
                "Nothing was done, because this list has changed. Read it, and press again.",
                field="",
            )
        return counted.order_by(self.table.id)


@dataclass(frozen=True)
class Tally:
    """The size of a group, and the marks by which `Group.seen` finds the same rows later."""

    group: Group
    size: int
    highest_id: int
    latest: datetime
    id_sum: int


def _runs(*states: RunState) -> list[ColumnElement[bool]]:
    return [Run.state.in_(states), Run.dismissed == false()]


def _deliveries(state: DeliveryState) -> list[ColumnElement[bool]]:
    return [Delivery.state == state, Delivery.dismissed == false()]


def _approvals(*kinds: ApprovalKind) -> list[ColumnElement[bool]]:
    return [Approval.state == ApprovalState.PENDING, Approval.kind.in_(kinds)]


_QUEUED_SINCE = (
    select(func.min(Unindexed(Run.created_at)))
    .where(Unindexed(Run.persona_id) == PersonaRecord.id, Run.state == RunState.QUEUED)
    .scalar_subquery()
)

_DELAYED_SINCE = (
    select(OutboxEntry.failing_since)
    .where(OutboxEntry.message_id == Delivery.message_id)
    .scalar_subquery()
)

_FAILING_SINCE = func.coalesce(
    MailboxRecord.failing_since,
    MailboxRecord.filing_fails_since,
    MailboxRecord.watching_fails_since,
)
_ALERT_TO = bindparam(None, callable_=lambda: state.current().settings.alert_to, type_=AnyText)

# The most urgent group comes first.
GROUPS = (
    Group(
        "approvals",
        "Actions waiting for approval",
        "Check the details, then approve, edit or reject each action. "
        "The persona continues once you decide.",
        Approval,
        _approvals(ApprovalKind.CALL),
        Approval.created_at,
        is_a_queue=True,
    ),
    Group(
        "drafts",
        "Drafts and held mail",
        "This mail is not sent until you press Send. You can edit it first.",
        Approval,
        _approvals(ApprovalKind.DRAFT, ApprovalKind.RECIPIENT),
        Approval.created_at,
        is_a_queue=True,
    ),
    Group(
        "with-people",
        "Threads waiting for a person",
        "Reply on the thread, give it back to its persona, or close it.",
        Thread,
        [Thread.awaits_person == true()],
        Thread.updated_at,
        is_a_queue=True,
        rank=[max(triage.URGENCY_OF.values()) - triage.URGENCY],
    ),
    Group(
        "budgets",
        "Personas that have reached their budget",
        "They cannot answer mail until 00:00 UTC, or until you raise the budget.",
        PersonaRecord,
        [Spending.has_reached_budget(PersonaRecord.id), _QUEUED_SINCE.is_not(None)],
        _QUEUED_SINCE,
    ),
    Group(
        "mailboxes",
        "Mailboxes that keep failing",
        "Fix the problem shown below. Protege keeps trying, and will continue where it stopped.",
        MailboxRecord,
        [MailboxRecord.is_configured(), ago(MAILBOX_OVERDUE) > _FAILING_SINCE],
        _FAILING_SINCE,
    ),
    Group(
        "cut-off",
        "Actions that were interrupted",
        "Protege cannot tell whether these actions happened. "
        "Check in your app, then press the button that fits.",
        Run,
        _runs(RunState.WAITING),
        Run.created_at,
    ),
    Group(
        "approved-and-failed",
        "Approved actions that failed",
        "What you approved did not happen. Read why, do it another way, and then dismiss it.",
        Approval,
        [Approval.needs_person == true()],
        Approval.decided_at,
    ),
    Group(
        "failed",
        "Failed runs",
        "The persona could not finish. Fix the problem shown below, then press Retry to continue "
        "from the last step.",
        Run,
        _runs(RunState.FAILED),
        Run.finished_at,
    ),
    Group(
        "unanswered",
        "Unanswered mail",
        "The persona finished without replying. Press Retry, or reply on the thread yourself.",
        Run,
        _runs(RunState.UNANSWERED),
        Run.finished_at,
    ),
    Group(
        "waiting",
        "Customers who are still waiting",
        "They have had no answer, and nobody is working on one. "
        "Reply, tell the persona what to do, or dismiss the mail.",
        Message,
        unanswered.is_left_waiting(),
        Message.created_at,
        is_a_queue=True,
        gains_old_rows=True,
    ),
    Group(
        "model-away",
        "Runs waiting for the AI model",
        "The model has been unavailable for over an hour. Each run keeps trying for a day.",
        Run,
        [*_runs(RunState.QUEUED, RunState.RUNNING), Run.failing_since < ago(OVERDUE)],
        Run.failing_since,
    ),
    Group(
        "turned-away",
        "Incoming mail that was stopped",
        "No persona has answered this mail, and its sender has not been told. "
        "Read why, then let it through, answer it yourself, or dismiss it.",
        Arrival,
        [Arrival.needs_person == true(), Arrival.dismissed == false()],
        Arrival.created_at,
    ),
    Group(
        "not-delivered",
        "Mail that was not delivered",
        "Protege has stopped trying to send this mail. Read why, then send it again or dismiss it.",
        Delivery,
        _deliveries(DeliveryState.FAILED),
        Delivery.attempted_at,
    ),
    Group(
        "delayed",
        "Delayed mail",
        "This mail has been waiting to go out for over an hour. "
        "Protege keeps trying for three days.",
        Delivery,
        [*_deliveries(DeliveryState.RETRYING), ago(OVERDUE) > _DELAYED_SINCE],
        _DELAYED_SINCE,
    ),
    Group(
        "not-sent",
        "Mail that was never sent",
        "This mail was written while sending was turned off, and is still in the outbox.",
        Delivery,
        _deliveries(DeliveryState.NOT_SENT),
        Delivery.attempted_at,
        is_folded=True,
    ),
    Group(
        "sources",
        "Help centres that could not be imported",
        "Personas still use any articles from earlier imports. "
        "Fix the problem shown below, then press Refresh now.",
        Source,
        [Source.failing_since.is_not(None)],
        Source.failing_since,
    ),
    Group(
        "alerts",
        "Alerts that were not delivered",
        "Fix the problem shown below. The item disappears once an alert reaches that address.",
        Notice,
        [alert.is_undelivered(), Notice.address.in_(_ALERT_TO)],
        Notice.created_at,
    ),
)

_TALLIES = union_all(
    *(
        select(
            literal(place),
            func.count(),
            func.max(group.table.id),
            func.max(group.since),
            cast(func.sum(group.table.id), BigInteger),
        ).where(*group.where)
        for place, group in enumerate(GROUPS)
    )
)


def find(name: str) -> Group | None:
    return next((group for group in GROUPS if group.name == name), None)


def tallies() -> list[Tally]:
    """Return a tally of each group that is not empty."""
    found = sorted(session().execute(_TALLIES), key=lambda row: row[0])
    return [Tally(GROUPS[place], size, *marks) for place, size, *marks in found if size]


def count(*, at_most: int, without: frozenset[str] = frozenset()) -> int:
    """Count the items, and stop at `at_most` so that a flood does not slow every page.

    `without` names the groups to leave out.
    """
    return min(sum(session().execute(_sizes(at_most, without)).one()), at_most)


@cache  # every page runs this, and it takes longer to build than to run
def _sizes(at_most: int, without: frozenset[str]) -> Select[*tuple[Any, ...]]:
    each = (
        select(group.table.id).where(*group.where).limit(1 if group.is_folded else at_most)
        for group in GROUPS
        if group.name not in without
    )
    return select(*map(size_of, each))
