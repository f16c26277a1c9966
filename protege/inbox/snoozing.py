"""Snoozing a thread, and waking it."""

from datetime import UTC, datetime, time, timedelta, tzinfo

from sqlalchemy import ColumnElement, select

from protege import signals
from protege.core import assignees, thread_states
from protege.db.indexes import Unindexed
from protege.db.transactions import session, transaction
from protege.errors import InvalidInput
from protege.inbox import linked, takeover
from protege.models import AlertKind, Delivery, DeliveryState, Message, Thread, now

TICK_SECONDS = 10
MAX_DAYS = 366

PRESETS = {
    "later": "In 3 hours",
    "tomorrow": "Tomorrow at 9:00",
    "monday": "Next Monday at 9:00",
    "mail": "Until the next mail",
}
_MORNING = time(9)


def end_of(preset: str, zone: tzinfo) -> datetime | None:
    """Return when one of the `PRESETS` ends, for an operator who is in the given time zone."""
    today = now().astimezone(zone).date()
    match preset:
        case "later":
            return now() + timedelta(hours=3)
        case "tomorrow":
            return datetime.combine(today + timedelta(days=1), _MORNING, zone)
        case "monday":
            return datetime.combine(today + timedelta(days=7 - today.weekday()), _MORNING, zone)
        case "mail":
            return None
    raise InvalidInput("That is not a length of snooze. Choose one from the list.", field="until")


def snooze(thread: Thread, *, by: str, until: datetime | None, seen: int | None = None) -> None:
    """Snooze a thread until the next mail or the given time. If nobody has it, `by` takes it.

    `seen` is the id of the newest message that the operator's page knew of, here or on a linked
    thread. If it is given, newer mail or a colleague's snooze makes this fail.
    """
    if until and until <= now():
        raise InvalidInput("That time has passed. Choose a time in the future.", field="until")
    if until and until > now() + timedelta(days=MAX_DAYS):
        raise InvalidInput("That is too far away. Choose a time in the next year.", field="until")
    thread.lock_for_update()
    if thread.closed_at:
        raise InvalidInput("This thread is closed. Reopen it if you want to snooze it.")
    if seen is not None and thread.snoozed_at:
        raise InvalidInput("This thread is snoozed already. To change the time, wake it first.")
    if seen is not None and takeover.has_unseen_mail(thread, seen):
        raise InvalidInput(
            "The thread is not snoozed, because new mail has come. Read it, and snooze again."
        )
    if seen is not None and linked.newest_mail_of(thread) > seen:
        raise InvalidInput(
            "The thread is not snoozed, because new mail has come on a linked thread. "
            "Read it, and snooze again."
        )
    if thread.taken_by is None:
        takeover.take_over(thread, by=by)
    thread_states.snooze(thread, until=until and until.astimezone(UTC))
    # The thread itself comes back when it wakes, and its mail stays open.
    takeover.dismiss_troubled_runs(thread)


def wake(thread: Thread) -> None:
    if not thread_states.wake(thread):
        raise InvalidInput("This thread is not snoozed.")


def tick() -> None:
    """Wake the threads that are due. Any number of processes may call this."""
    for thread in session().scalars(select(Thread).where(*_is_due())).all():
        with transaction():
            # It may have been woken, snoozed again or deleted since it was found.
            if session().get(Thread, thread.id, with_for_update=True) and session().scalar(
                select(Thread.id).where(Thread.id == thread.id, *_is_due())
            ):
                thread_states.wake(thread)
                assignees.alert(thread, AlertKind.WOKEN, to=thread.taken_by)
        signals.refresh_pages(thread.id)


def _is_due() -> list[ColumnElement[bool]]:
    """Match snoozed threads whose time has come, or whose mail has bounced or been refused."""
    # A delivery worker cannot wake the thread itself, because it does not hold the thread's lock.
    has_failed_since = (
        select(Delivery.id)
        .join(Message)
        .where(Message.thread_id == Thread.id, Delivery.attempted_at > Thread.snoozed_at)
        .where(Unindexed(Delivery.state) == DeliveryState.FAILED)
        .exists()
    )
    return [Thread.snoozed_at.is_not(None), (Thread.snoozed_until <= now()) | has_failed_since]
