"""Mail from Protege itself: alerts, and bounces for mail that was accepted and then refused."""

import logging
from datetime import timedelta

from sqlalchemy import func, select

from protege.base.text import one_line
from protege.db.lease import Claim, Lease, any_due
from protege.db.queues import Queue, wake_after_commit
from protege.db.transactions import begin_write, lock, session
from protege.mail.outbound import compose, dkim, letter, outbox, relays
from protege.mail.outbound.outbox import Attempt
from protege.mail.parsing import Mail
from protege.models import Arrival, DeliveryState, Message, Notice, alert, now

log = logging.getLogger(__name__)

MAX_PER_SENDER_HOUR = 5


def bounce(mail: Mail, arrival: Arrival, *, sender: str) -> bool:
    """Queue one bounce that says why a mail was refused. Return False if the limit forbids it."""
    lock(mail.fingerprint)
    if session().scalar(select(Notice.id).filter_by(fingerprint=mail.fingerprint)):
        return True
    recent = select(func.count()).where(
        Notice.address == mail.from_address,
        Notice.created_at > now() - timedelta(hours=1),
        alert.is_bounce(),
    )
    if session().execute(recent).scalar_one() >= MAX_PER_SENDER_HOUR:
        return False
    message = Message(
        from_address=sender,
        to=[mail.from_address],
        subject=f"Not delivered: {mail.subject}".removesuffix(": "),
        references=[mail.mail_id] if mail.mail_id else [],
        hops=mail.hops + 1,
        text=f"Your mail was refused, and will get no answer from here.\n\n{arrival.reason}",
    )
    enqueue(message, fingerprint=mail.fingerprint).arrival = arrival
    return True


def enqueue(message: Message, *, fingerprint: str) -> Notice:
    """Queue a notice. `message` only supplies its content, and is not stored."""
    message.from_address = relays.sender_of_notice(message.from_address)
    message.mail_id = outbox.new_message_id(message.from_address)
    message.date, message.cc = now(), []
    notice = Notice(
        fingerprint=fingerprint,
        from_address=message.from_address,
        address=message.to[0],
        raw=dkim.signed(compose.compose(message, letter.write(message)), message.from_address),
        due_at=now(),
    )
    begin_write()
    session().add(notice)
    wake_after_commit(Queue.OUTBOX)
    return notice


def withhold(notice: Notice, why: str) -> None:
    """Mark a notice that was just queued as failed, so that it is recorded but never sent."""
    notice.state, notice.detail, notice.due_at = DeliveryState.FAILED, why, None
    _log_failed_alert(notice)


def claim(*, may_retry: bool, not_from: list[str]) -> Lease | None:
    # Check first, since there is seldom a notice, and a claim has to wait for the write lock.
    if not any_due(Notice):
        return None
    is_new = [] if may_retry else [Notice.failing_since.is_(None)]
    return Claim.of_longest_due(Notice, Notice.from_address.not_in(not_from), *is_new).claim()


def commit_attempt(notice: Notice, lease: Lease, attempt: Attempt) -> None:
    begin_write()
    due_at = None
    if attempt.state.is_open:
        due_at = notice.back_off(retry_window=outbox.RETRY_WINDOW, at_least=attempt.wait_seconds)
    has_given_up = attempt.state.is_open and due_at is None
    notice.state = DeliveryState.FAILED if has_given_up else attempt.state
    notice.detail = one_line(attempt.detail)
    if notice.state in (DeliveryState.FAILED, DeliveryState.NOT_SENT):
        _log_failed_alert(notice)
        if notice.arrival:
            notice.arrival.needs_person = True  # its sender was not told of the refusal
    lease.release_and_commit(due_at=due_at)


def _log_failed_alert(notice: Notice) -> None:
    if notice.fingerprint.startswith((alert.FINGERPRINT, alert.MEMBER_FINGERPRINT)):
        code = (notice.detail or "")[:3]  # the rest of a relay's reply may quote the mail
        why = f"the relay answered {code}" if code.isdigit() else "run flask protege doctor"
        log.warning("An alert to %s was not delivered: %s.", notice.address, why)
