"""What an operator can do about a run or a mail that went wrong.

Each function writes in the caller's transaction, with a conditional UPDATE. If two operators act at
once, the later action raises `InvalidInput`.
"""

from collections.abc import Callable, Sequence
from enum import StrEnum
from typing import Any, TypeVar

from sqlalchemy import ColumnElement, Select, select, update
from sqlalchemy.orm import undefer

from protege import gateway
from protege.core import auto_labels, run_states, staleness, thread_states, unanswered
from protege.db.base import Row
from protege.db.queues import Queue, wake_after_commit
from protege.db.transactions import begin_write, commit_and_release, lock, session
from protege.errors import InvalidInput
from protege.mail.inbound import access
from protege.mail.inbound.received import Envelope
from protege.mail.threads import store
from protege.models import Approval, Arrival, Gate, Outcome, Thread, now
from protege.models.message import (
    MARKED_AS_AUTOMATED,
    Delivery,
    DeliveryState,
    Message,
    NoRunReason,
    OutboxEntry,
)
from protege.models.run import Run, RunState, Step, StepKind, StepState
from protege.tools import send_email

R = TypeVar("R", bound=Row)

RESENDABLE = (DeliveryState.FAILED, DeliveryState.NOT_SENT, DeliveryState.RETRYING)

# Only rows that are failing now. Otherwise a late click would hide a retried run's next failure.
_DISMISSIBLE: dict[type[Row], ColumnElement[bool]] = {
    Run: Run.state.in_(unanswered.TROUBLED),
    Delivery: Delivery.state.in_(RESENDABLE),
    Arrival: Arrival.needs_person.is_(True),
}
_NO_GOODBYE = "Error: This mail was NOT sent, because the thread is yours again."
_TRY_AGAIN = "An operator asks you to go on. If the sender is owed an answer, use send_email."


class CallResolution(StrEnum):
    """An operator's decision about a tool call that was interrupted."""

    HAPPENED = "happened"
    REPEAT = "repeat"
    SKIP = "skip"


_AS_DECIDED = {
    CallResolution.HAPPENED: (
        StepState.DONE,
        "The result was lost, but an operator saw that it worked.",
    ),
    CallResolution.REPEAT: (StepState.PENDING, ""),
    CallResolution.SKIP: (
        StepState.ERROR,
        "Error: This call was cut off. An operator says to leave it.",
    ),
}


def stop(run: Run, *, by: str) -> None:
    """Stop a run now. Its worker loses the lease, so a tool in progress cannot commit."""
    run.thread.lock_for_update()
    if not run_states.finish(run, RunState.STOPPED, f"Stopped by {by}."):
        raise InvalidInput("This run has already ended.")
    for approval in Approval.pending_on(run.thread):
        if approval.run is run:
            staleness.withdraw(approval, run.reason, RunState.STOPPED)


def retry(run: Run, *, by: str, confirmed: bool = False) -> None:
    """Continue a run from its last step. If it could repeat work, it must be `confirmed`."""
    thread_states.reopen(run.thread)
    if why := why_no_retry(run):
        raise InvalidInput(f"Nothing was retried. {why}")
    if not confirmed and (question := question_before_retry(run)):
        remedy = "To retry anyway, press Retry on its thread and confirm."
        raise InvalidInput(f"Nothing was retried. {question} {remedy}")
    resume(run, by=by, only_from=run_states.RETRIABLE)


def why_no_retry(run: Run) -> str | None:
    """Return the reason why a retried run would only stop again, or None."""
    persona, thread = run.persona, run.thread
    if thread.taken_at and (run.has_handed_off or run.is_blocked_by_takeover(thread)):
        return (
            f"{thread.taken_by or 'A person'} has the thread. Give it back to {persona.name} first."
        )
    if not persona.active:
        return f"{persona.name} is deactivated. Activate it under Personas first."
    if refusal := access.refusal_now(run.message):
        return f"The sender is now blocked. {refusal}"
    return None


def question_before_retry(run: Run) -> str | None:
    """Return a warning if a retry could repeat a proposal or an answer, or None."""
    if any(one.run_id != run.id for one in Approval.pending_on(run.thread)):
        return "Something on this thread is waiting for approval, and a retry could repeat it."
    if answer := unanswered.answer_by_another(run):
        writer = answer.operator or answer.from_name
        return f"{writer} has already answered {', '.join(answer.to)}. A retry could answer twice."
    return None


def resume(run: Run, *, by: str, only_from: Sequence[RunState], words: str | None = None) -> None:
    """Requeue an ended run with a fresh allowance of turns. Finished calls are not repeated."""
    if run.has_handed_off:  # its unsent goodbye must not count as the answer
        unsent = Step.state.in_([StepState.PENDING, StepState.STARTED])
        goodbyes = update(Step).where(Step.run_id == run.id, Step.tool == send_email.name, unsent)
        session().execute(goodbyes.values(state=StepState.ERROR, text=_NO_GOODBYE))
    too_late = "This run was already retried, or does not need a retry."
    _requeue(run, only_from, too_late, has_handed_off=False)
    unanswered.reopen(run.messages())
    last = next((s for s in reversed(run.steps) if s.kind is not StepKind.RETRY or s.text), None)
    words = words or (_TRY_AGAIN if last and last.kind is StepKind.TURN else "")
    run.steps.append(Step(kind=StepKind.RETRY, state=StepState.DONE, text=words, decided_by=by))
    auto_labels.ask_labellers_again(run.id)


def retry_now(run: Run) -> None:
    """Make a run that is waiting to retry the model due now."""
    # Compare `due_at` too, so that only one of two simultaneous clicks succeeds.
    waiting = (Run.state == RunState.QUEUED) & (Run.due_at > now()) & (Run.due_at == run.due_at)
    _update_if(run, waiting, "This run is not waiting to try again.", due_at=now())
    wake_after_commit(Queue.RUNS)


def retry_all_now(table: type[Run | OutboxEntry]) -> int:
    """Make all runs or all mail that wait to retry due now, and return how many."""
    waiting = table.failing_since.is_not(None), table.lease.is_(None), table.due_at.is_not(None)
    count = begin_write().execute(update(table).where(*waiting).values(due_at=now())).rowcount
    if not count:
        raise InvalidInput("Nothing is waiting to try again.")
    wake_after_commit(Queue.RUNS if table is Run else Queue.OUTBOX)
    return count


def resolve_interrupted_call(call: Step, verdict: CallResolution, *, by: str) -> None:
    """Record the operator's decision about an interrupted call, and requeue its run."""
    decided = "Someone has already decided about this action."
    _requeue(session().get_one(Run, call.run_id), [RunState.WAITING], decided)
    state, result = _AS_DECIDED[verdict]
    _update_if(
        call, Step.state == StepState.STARTED, decided, state=state, text=result, decided_by=by
    )


def resend(delivery: Delivery) -> None:
    """Queue the same bytes for this recipient again, to be sent now."""
    entry = _outbox_entry(delivery)
    # Keep the start of a delay, so that mail that is deferred again returns to Needs you at once.
    since = OutboxEntry.failing_since if delivery.state is DeliveryState.RETRYING else None
    _update_unless_being_sent(entry, due_at=now(), failing_since=since)
    pruned = "Protege no longer has the original mail. Write it again on its thread."
    _update_if(entry, OutboxEntry.raw.is_not(None), pruned, lease=None)
    resent = "This mail has already been sent again."
    pending = {"state": DeliveryState.PENDING, "detail": "", "dismissed": False}
    _update_if(delivery, Delivery.state.in_(RESENDABLE), resent, **pending)
    wake_after_commit(Queue.OUTBOX)


def cancel(delivery: Delivery, *, by: str) -> None:
    """Cancel a delivery that is waiting, and reopen the mail that it answered."""
    entry = _outbox_entry(delivery)
    entry.message.thread.lock_for_update()
    _update_unless_being_sent(entry)
    is_waiting = Delivery.state.in_([DeliveryState.PENDING, DeliveryState.RETRYING])
    cancelled = {"state": DeliveryState.CANCELLED, "detail": f"Cancelled by {by}."}
    _update_if(delivery, is_waiting, "This mail is no longer waiting to be sent.", **cancelled)
    if not any(one.state.is_open for one in entry.message.deliveries):
        entry.due_at = entry.failing_since = None
    unanswered.reopen_undelivered(entry.message, delivery.address)
    thread_states.wake(entry.message.thread)


def reprocess(arrival: Arrival) -> Arrival:
    """Pass stored mail through the gates again, such as after a rule was fixed.

    Mail that already passed them and was kept without a run gets its run instead.
    """
    dealt_with = "Someone has already dealt with this mail."
    if arrival.dismissed:
        raise InvalidInput(dealt_with)
    if any(decision.gate is Gate.RUN for decision in arrival.decisions):
        if not (waiting := _waiting_for_a_run(arrival) or _kept_as_automated(arrival)):
            raise InvalidInput("There is no run to start for this mail. Dismiss it.")
        for message in waiting:
            start(message)
        return arrival
    if arrival.raw is None:
        raise InvalidInput("This mail was not kept. Ask its sender to send it again.")
    if arrival.way_in == "persona":  # from here it would come in as outside mail
        raise InvalidInput("A persona wrote this mail. Send it again from its thread.")
    envelope = Envelope(arrival.envelope_from, arrival.envelope_to, arrival.way_in)
    # Run the gates before locking, because they may wait on DNS. If another operator got there
    # first, the caller rolls back.
    again = gateway.admit(arrival.raw, envelope)
    _update_if(arrival, ~Arrival.dismissed, dealt_with, dismissed=True)
    if again.outcome not in (Outcome.ACCEPTED, Outcome.KEPT, Outcome.DUPLICATE):
        # The sender is no longer connected, so only an operator can learn of this refusal.
        again.needs_person = arrival.needs_person
    return again


def start(message: Message) -> Run:
    """Start a run for a message that was kept without one."""
    arrival, persona, thread = message.arrival, message.persona, message.thread
    if not (arrival and arrival.from_address):
        raise InvalidInput("This mail has no sender to answer, so no run can start.")
    if not persona.active:
        raise InvalidInput(f"{persona.name} is deactivated. Activate it first.")
    # Bounces and auto-replies skip the allow rules, because no model reads them. Check now.
    if refusal := access.refusal_now(message):
        raise InvalidInput(f"{refusal} To start its run, change the rule first.")

    # Its copies may be started at the same time, and the last one dismisses the arrival.
    lock(f"arrival {arrival.id}")
    thread_states.on_inbound(thread, message)
    _update_if(message, Message.kept.is_not(None), "This mail already has a run.", kept=None)
    store.set_thread_principal(message, thread)
    unanswered.reopen([message])
    thread.updated_at = now()
    if not _waiting_for_a_run(arrival):
        arrival.dismissed = True
    return gateway.queue_run(message)


def dismiss(row: Run | Delivery | Arrival | Message | Approval) -> None:
    """Take an item off Needs you. Open mail that the item stands for is closed with it."""
    dealt_with = "Someone has already dealt with this."
    if isinstance(row, Run | Message):
        row.thread.lock_for_update()
    elif isinstance(row, Arrival):  # lock in the same order as `start`
        lock(f"arrival {row.id}")
    match row:
        case Approval():
            _update_if(row, Approval.needs_person.is_(True), dealt_with, needs_person=False)
        case Message():
            if row not in unanswered.open_on(row.thread):
                raise InvalidInput(dealt_with)
            unanswered.close([row])
        case _:
            is_listed = _DISMISSIBLE[type(row)] & ~type(row).dismissed
            _update_if(row, is_listed, dealt_with, dismissed=True)
            if not isinstance(row, Delivery):
                mail = row.messages() if isinstance(row, Run) else _waiting_for_a_run(row)
                unanswered.close(mail)


def dismissible_on(thread: Thread) -> list[Run | Arrival | Delivery]:
    """Return the thread's failed runs, stopped mail and failed deliveries that are in Needs you."""
    its = Message.thread_id == thread.id
    runs = select(Run).filter_by(thread_id=thread.id, dismissed=False)
    arrivals = select(Arrival).filter_by(dismissed=False).join(Message).where(its)
    deliveries = select(Delivery).filter_by(dismissed=False).join(Message).where(its)
    return [
        *session().scalars(runs.where(_DISMISSIBLE[Run])),
        *session().scalars(arrivals.where(_DISMISSIBLE[Arrival])),
        *session().scalars(deliveries.where(_DISMISSIBLE[Delivery])),
    ]


def apply_to_each(rows: Select[R], action: Callable[[R], object]) -> list[int]:
    """Apply the action to each row, skip those that refuse it, and return the ids of the rest."""
    lock("bulk action")  # a second operator reads the rows only once the first has committed
    done, refusal = [], InvalidInput("Someone has already dealt with these.")
    for row in session().scalars(rows).all():
        row_id = row.id
        try:
            with session().begin_nested():
                action(row)
        except InvalidInput as error:
            refusal = error
        else:
            done.append(row_id)
    if not done:
        raise refusal
    return done


def reprocess_each(arrivals: Select[Arrival], commit: Callable[[int], object]) -> list[int]:
    """Reprocess and commit each arrival in turn, so that no lock is held during DNS lookups."""
    done, refusal = [], InvalidInput("Someone has already dealt with these.")
    for arrival_id in session().scalars(arrivals.with_only_columns(Arrival.id)).all():
        fresh = select(Arrival).filter_by(id=arrival_id).options(undefer(Arrival.raw))
        if not (arrival := session().scalar(fresh.execution_options(populate_existing=True))):
            continue
        commit_and_release()
        try:
            reprocess(arrival)
            commit(arrival_id)
        except InvalidInput as error:
            session().rollback()
            refusal = error
        else:
            done.append(arrival_id)
    if not done:
        raise refusal
    return done


def _update_unless_being_sent(entry: OutboxEntry, **values: Any) -> None:
    is_free = OutboxEntry.lease.is_(None) | (OutboxEntry.due_at <= now())
    under_way = "This mail is being sent right now. Wait a moment, and check its status."
    _update_if(entry, is_free, under_way, lease=None, **values)


def _outbox_entry(delivery: Delivery) -> OutboxEntry:
    if entry := session().scalar(select(OutboxEntry).filter_by(message_id=delivery.message_id)):
        return entry
    raise InvalidInput("This was sent from someone's own mail program. Send it again from there.")


def _waiting_for_a_run(arrival: Arrival) -> list[Message]:
    kept = select(Message).where(Message.kept.in_([NoRunReason.TOO_MANY, NoRunReason.FAILED_DMARC]))
    return list(session().scalars(kept.filter_by(arrival_id=arrival.id).order_by(Message.id)))


def _kept_as_automated(arrival: Arrival) -> list[Message]:
    kept = select(Message).where(Message.kept.in_(MARKED_AS_AUTOMATED))
    its = kept.filter_by(arrival_id=arrival.id).order_by(Message.id)
    return list(session().scalars(its)) if arrival.needs_person else []


def _requeue(run: Run, only_from: Sequence[RunState], too_late: str, **values: Any) -> None:
    values |= {"traceback": None, "failing_since": None, "interruptions": 0, "dismissed": False}
    if not run_states.requeue(run, only_from=only_from, **values):
        raise InvalidInput(too_late)
    session().expire(run)


def _update_if(row: Row, condition: ColumnElement[bool], too_late: str, **values: Any) -> None:
    table = type(row)
    begin_write()
    statement = update(table).where(table.id == row.id, condition).values(**values)
    if not session().connection().execute(statement).rowcount:
        raise InvalidInput(too_late)
    session().expire(row)
