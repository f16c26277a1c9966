"""Delivers one mail from the outbox: to personas through the gates, and to others by the relay."""

import logging
import time
from collections.abc import Callable

from sqlalchemy import bindparam, select
from sqlalchemy.orm import joinedload, undefer

from protege import gateway, logs
from protege.base.text import describe
from protege.db.lease import Lease, LeaseLost, leased
from protege.db.outages import is_outage
from protege.db.transactions import commit_and_release, session, transaction
from protege.errors import StoreUnavailable
from protege.mail.inbound.received import Envelope
from protege.mail.outbound import concurrency, notices, outbox, relay, relays
from protege.mail.outbound.outbox import Attempt
from protege.models import Arrival, Notice, Outcome, now
from protege.models.message import Delivery, DeliveryState, Message, OutboxEntry, Route
from protege.runs import failures

log = logging.getLogger(__name__)

_MAX_OUTAGE_SECONDS = 3600
_RETRY_SECONDS = 0.5

_ENTRY = (
    select(OutboxEntry)
    .filter_by(id=bindparam("entry_id"))
    .options(
        undefer(OutboxEntry.raw),
        joinedload(OutboxEntry.message, innerjoin=True).joinedload(Message.deliveries),
    )
)


def deliver_next() -> bool:
    """Claim and deliver the mail that is due next. Return whether one could start now."""
    with concurrency.permit() as permit:
        if permit is None:
            return False
        may_retry, waiting = permit.is_retry, concurrency.senders_that_wait()
        lease = outbox.claim(may_retry=may_retry, not_from=waiting)
        if lease := lease or notices.claim(may_retry=may_retry, not_from=waiting):
            _deliver(lease, permit)
    return lease is not None


def deliver_claimed(lease: Lease) -> None:
    """Deliver a mail that is claimed already. It goes back to the queue if there is no room."""
    with concurrency.permit() as permit:
        if permit:
            _deliver(lease, permit)
        else:
            lease.release_and_commit(due_at=now())


def _deliver(lease: Lease, permit: concurrency.Permit) -> None:
    with leased(lease):
        try:
            if lease.table is Notice:
                _send_notice(lease.work(Notice), lease, permit)
            elif entry := session().scalars(_ENTRY, {"entry_id": lease.id}).unique().first():
                on_error = failures.recorded_by(lambda error: _commit_error(entry, lease, error))
                with logs.about_run(entry.message.sent_by_run_id), on_error:
                    _deliver_to_personas(entry)
                    _deliver_to_relay(entry, lease, permit)
        except LeaseLost:
            log.warning("Outbox entry %s passed to another worker.", lease.id)


def _commit_error(entry: OutboxEntry, lease: Lease, error: BaseException) -> None:
    lease.work(OutboxEntry)  # this raises `LeaseLost` if the mail has been erased meanwhile
    log.error("Outbox entry %s raised.", lease.id, exc_info=error)
    state = DeliveryState.RETRYING if isinstance(error, StoreUnavailable) else DeliveryState.FAILED
    attempts = dict.fromkeys(_unfinished(entry, *Route), Attempt(state, describe(error)))
    outbox.commit_attempts(entry, lease, attempts)


def _deliver_to_personas(entry: OutboxEntry) -> None:
    message = entry.message
    if deliveries := _unfinished(entry, Route.PERSONA):
        envelope = Envelope(message.from_address, [one.address for one in deliveries], "persona")
        with transaction(read_first=True):
            arrival = gateway.admit(_raw(entry), envelope, sent=message)
            for delivery in deliveries:
                outbox.record_attempt(message, delivery, _attempt_from(arrival, delivery))


def _attempt_from(arrival: Arrival, delivery: Delivery) -> Attempt:
    if refusal := arrival.refusal_of(delivery.address):
        return Attempt(DeliveryState.FAILED, refusal.reason)
    if arrival.outcome in (Outcome.ACCEPTED, Outcome.KEPT, Outcome.DUPLICATE):
        return Attempt(DeliveryState.SENT, "Delivered in the app.")
    return Attempt(DeliveryState.FAILED, arrival.reason)


def _deliver_to_relay(entry: OutboxEntry, lease: Lease, permit: concurrency.Permit) -> None:
    deliveries = {one.address: one for one in _unfinished(entry, Route.RELAY)}
    if not deliveries:
        lease.release_and_commit()
        return
    message, raw = entry.message, _raw(entry)
    sender, confirm = message.from_address, lease.confirm_and_commit
    its_relay, is_retry = relays.for_sender(sender), entry.failing_since is not None
    if not permit.begin_waiting(its_relay, sender, len(raw), is_retry=is_retry):
        lease.release_and_commit(due_at=now())
        return
    commit_and_release()
    with relay.sending(its_relay, sender, raw, [*deliveries], just_before=confirm) as attempts:
        results = {deliveries[to]: attempts[to] for to in attempts}
        _despite_an_outage(lambda: outbox.commit_attempts(entry, lease, results))
    relay.announce(message, attempts.values())


def _send_notice(notice: Notice, lease: Lease, permit: concurrency.Permit) -> None:
    sender, raw, to = notice.from_address, _raw(notice), notice.address
    its_relay, is_retry = relays.for_sender(sender), notice.failing_since is not None
    if not permit.begin_waiting(its_relay, sender, len(raw), is_retry=is_retry):
        lease.release_and_commit(due_at=now())
        return
    commit_and_release()
    confirm = lease.confirm_and_commit
    with relay.sending(its_relay, sender, raw, [to], just_before=confirm) as attempts:
        _despite_an_outage(lambda: notices.commit_attempt(notice, lease, attempts[to]))


def _despite_an_outage(commit: Callable[[], None]) -> None:
    """Commit the relay's answer once the database is back. If it is lost, the mail goes again."""
    deadline = time.monotonic() + _MAX_OUTAGE_SECONDS
    while True:
        try:
            return commit()
        except Exception as error:
            if not is_outage(error) or time.monotonic() > deadline:
                raise
            session().rollback()
            time.sleep(_RETRY_SECONDS)


def _raw(mail: OutboxEntry | Notice) -> bytes:
    assert mail.raw is not None, "Mail that is due is never pruned."
    return mail.raw


def _unfinished(entry: OutboxEntry, *routes: Route) -> list[Delivery]:
    return [one for one in entry.message.deliveries if one.state.is_open and one.route in routes]
