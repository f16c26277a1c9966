"""A thread's status, such as "needs_approval" or "replied", as SQL expressions on `Thread`.

The status is not stored. It is worked out from the thread's runs, messages and deliveries.
"""

from collections.abc import Iterable
from functools import cache
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Select,
    String,
    bindparam,
    case,
    cast,
    exists,
    false,
    func,
    select,
    true,
)
from sqlalchemy.orm import aliased

from protege.base import state
from protege.db.transactions import session
from protege.models import Pause, PersonaRecord, Run, RunState, Spending, Thread
from protege.models.approval import Approval, ApprovalState
from protege.models.message import (
    BY_OUR_PEOPLE,
    Delivery,
    DeliveryState,
    Direction,
    Message,
    NoRunReason,
    Origin,
    Route,
)

Condition = ColumnElement[bool]

DELIVERY_PROBLEMS = {
    "not_delivered": DeliveryState.FAILED,
    "not_sent": DeliveryState.NOT_SENT,
    "delayed": DeliveryState.RETRYING,
}


def _facts() -> dict[str, Condition]:
    """Return the conditions for the statuses that are not the state of a run or a delivery."""
    pending = select(Approval.thread_id).where(Approval.state == ApprovalState.PENDING)
    waiting = select(Message.thread_id).where(Message.is_open == true(), Message.kept.is_(None))
    spent = select(PersonaRecord.id).where(Spending.has_reached_budget(PersonaRecord.id))
    queued = _has_run(RunState.QUEUED)
    return {
        "needs_approval": Thread.id.in_(pending),
        "paused": queued & Pause.is_on(),
        "over_budget": queued & Thread.persona_id.in_(spent),
        "handed_off": Thread.taken_at.is_not(None) & Thread.taken_by.is_(None),
        "taken": Thread.taken_at.is_not(None) & Thread.taken_by.is_not(None),
        "closed": Thread.closed_at.is_not(None),
        "follow_up": Thread.follow_up_at.is_not(None),
        "customer_waiting": Thread.id.in_(waiting),
    }


def of(thread_ids: Iterable[int]) -> dict[int, str]:
    """Return each thread's status, by the thread's id."""
    query = _query(state.current().settings.console_address)
    return {row[0]: row[1] for row in session().execute(query, {"ids": [*thread_ids]})}


@cache  # it takes longer to build than to run
def _query(console_address: str) -> Select[*tuple[Any, ...]]:
    return select(Thread.id, _most_urgent(console_address)).where(Thread.id.in_(bindparam("ids")))


def _most_urgent(console_address: str) -> ColumnElement[str]:
    """Return the one status to show for a thread. The first case that is true wins."""
    fact = {name: (holds, name) for name, holds in _facts().items()}
    run = {one: (_has_run(one), one.value) for one in RunState}

    # Only real mail counts here, and not what operators and the persona say to each other.
    mail = aliased(Message)
    was_sent = mail.deliveries.any(Delivery.route != Route.CONSOLE)
    was_received = (mail.direction == Direction.INBOUND) & mail.origin.not_in(
        [Origin.OPERATOR, Origin.FOLLOW_UP]
    )
    latest = select(func.max(mail.id)).where(mail.thread_id == Thread.id, was_received | was_sent)
    latest = latest.correlate(Thread)
    why_kept = select(Message.kept).where(Message.id == latest.scalar_subquery()).scalar_subquery()
    # Skip kept mail, or a bounce would hide the failed delivery that it reports.
    last_message = latest.where(mail.kept.is_(None)).scalar_subquery()
    deliveries = (
        select(Delivery.id)
        .where(Delivery.message_id == last_message)
        .where(Thread.closed_at.is_(None) | ~Delivery.dismissed)
        .correlate(Thread)
    )
    operator_replied = exists().where(
        Message.id == last_message,
        Message.direction == Direction.OUTBOUND,
        Message.origin.in_(BY_OUR_PEOPLE),
    )
    sent_mail = exists().where(
        mail.sent_by_run_id == Run.id, mail.thread_id == Run.thread_id, was_sent
    )
    is_console_thread = Thread.contact == console_address
    runs = select(Run.state).where(
        Run.thread_id == Thread.id,
        is_console_thread | Run.message.has(Message.origin != Origin.OPERATOR) | sent_mail,
        Run.state.not_in([RunState.MERGED, RunState.HELD]),
    )
    newest_run = runs.correlate(Thread).order_by(Run.id.desc()).limit(1)
    last_run = cast(newest_run.scalar_subquery(), String)
    return case(
        run[RunState.WAITING],
        fact["needs_approval"],
        run[RunState.RUNNING],
        fact["paused"],
        fact["over_budget"],
        run[RunState.QUEUED],
        *(
            (deliveries.where(Delivery.state == problem).exists(), name)
            for name, problem in DELIVERY_PROBLEMS.items()
        ),
        fact["handed_off"],
        run[RunState.FAILED],
        run[RunState.UNANSWERED],
        fact["taken"],
        (Thread.spam_at.is_not(None), "marked_as_spam"),
        fact["closed"],
        fact["customer_waiting"],
        fact["follow_up"],
        (why_kept == NoRunReason.TAKEN_OVER, RunState.UNANSWERED.value),
        (why_kept.is_not(None), cast(why_kept, String)),
        (operator_replied, RunState.REPLIED.value),
        (last_run == RunState.HANDED_OFF.value, "given_back"),
        else_=func.coalesce(last_run, "awaiting_answer"),
    )


def _has_run(run_state: RunState) -> Condition:
    return Thread.id.in_(
        select(Run.thread_id).where(Run.state == run_state, Run.dismissed == false())
    )
