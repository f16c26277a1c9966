"""Mails operators when Needs you has new items. An alert holds only counts and a link."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any
from uuid import uuid4

from sqlalchemy import Label, Subquery, delete, exists, insert, literal, select

from protege.base import addresses, state
from protege.db.transactions import lock, session, transaction
from protege.inbox import needs_you
from protege.inbox.needs_you import Group, Tally
from protege.mail import routing
from protege.mail.inbound import automated
from protege.mail.outbound import notices
from protege.models import AlertedItem, Arrival, Message, Notice, alert, now

TICK_SECONDS = 60

_MAX_MINUTES = 1_000_000  # any more could overflow a date


def tick() -> None:
    """Queue an alert if one is due. Any number of processes may call this."""
    recipients = state.current().settings.alert_to
    if not recipients:
        return
    with transaction():
        lock("alerts")
        # An alert that failed must not be the reason for another.
        groups = [group for group in needs_you.GROUPS if group.table is not Notice]
        for group in groups:
            _forget_resolved(group)
        if not _is_too_soon():
            new = {group.name: _record_new_items(group) for group in groups}
            tallies = [one for one in needs_you.tallies() if one.group.name in new]
            if any(new[tally.group.name] for tally in tallies):
                _queue(recipients, tallies, new)


def enqueue(address: str, *, subject: str, text: str, fingerprint: str) -> Notice:
    """Queue a mail to an operator, in the caller's transaction. No persona will answer it."""
    settings = state.current().settings
    letter = Message(
        from_name="Protege",
        from_address=_sender(next(iter(settings.alert_to), address)),
        to=[address],
        subject=subject,
        text=f"{text}\n\nNobody reads replies to this mail.",
        references=[],
        hops=settings.recursion_limit,  # forwarded to any persona, it is dropped at the gates
    )
    return notices.enqueue(letter, fingerprint=fingerprint)


def _items(group: Group) -> Subquery:
    since: Label[Any] = group.since.label("since")
    items = group.rows().with_only_columns(group.table.id.label("id"), since)
    if group.table is Arrival:  # an automatic answer to an alert may pass for a person's mail
        items = items.where(~Arrival.subject.contains(automated.ALERT_SUBJECT))
    return items.subquery()


def _forget_resolved(group: Group) -> None:
    """Forget the items that were fixed or have failed again, so that a new failure alerts."""
    items = _items(group)
    is_as_it_was = exists().where(
        items.c.id == AlertedItem.row_id, items.c.since.is_not_distinct_from(AlertedItem.since)
    )
    resolved = delete(AlertedItem).where(AlertedItem.group_name == group.name, ~is_as_it_was)
    session().connection().execute(resolved)


def _record_new_items(group: Group) -> int:
    # Each row is recorded, because an old row can come to need a person after a newer one.
    items = _items(group)
    is_known = exists().where(
        AlertedItem.group_name == group.name, AlertedItem.row_id == items.c.id
    )
    new = select(literal(group.name), items.c.id, items.c.since).where(~is_known)
    noting = insert(AlertedItem).from_select(["group_name", "row_id", "since"], new)
    # Before SQLAlchemy 2.0.28, an INSERT has no `rowcount` on psycopg 3.
    return len(session().connection().execute(noting.returning(AlertedItem.row_id)).all())


def _is_too_soon() -> bool:
    quiet = timedelta(minutes=min(state.current().settings.alert_minutes, _MAX_MINUTES))
    lately = select(Notice.id).where(alert.is_alert(), Notice.created_at > now() - quiet)
    return session().scalar(lately.limit(1)) is not None


def _queue(recipients: Sequence[str], tallies: Sequence[Tally], new: dict[str, int]) -> None:
    # Each alert has the full counts, so it replaces any that are still waiting for the relay.
    waiting = alert.is_alert(), Notice.due_at.is_not(None), Notice.lease.is_(None)
    session().connection().execute(delete(Notice).where(*waiting))
    for address in dict.fromkeys(recipients):
        notice = enqueue(
            address,
            subject=f"{automated.ALERT_SUBJECT}: {sum(new.values()):,} new",
            text=_text(tallies, new),
            fingerprint=alert.FINGERPRINT + uuid4().hex,
        )
        if persona := routing.owner(address):
            why = f"This is {persona.name}'s address. List only people in PROTEGE_ALERT_TO."
            notices.withhold(notice, why)


def _text(tallies: Sequence[Tally], new: dict[str, int]) -> str:
    def line(tally: Tally) -> str:
        fresh = new[tally.group.name]
        return f"- {tally.group.title}: {tally.size:,}" + (f" ({fresh:,} new)" if fresh else "")

    url = state.current().settings.console_url
    where = f"Open Needs you: <{url}>" if url else "Open Needs you, in the console."
    return "\n".join([*map(line, tallies), "", where])


def _sender(recipient: str) -> str:
    """Return a From address that the relay accepts and that no persona owns."""
    default = state.app().config.get("MAIL_DEFAULT_SENDER") or ""
    hosts = addresses.parse(default if isinstance(default, str) else default[-1])
    if hosts and not routing.owner(hosts):
        return hosts
    domains = [addresses.domain(hosts)] if hosts else sorted(routing.our_domains())
    domain = next(iter(domains), addresses.domain(recipient))
    usual = f"protege-alerts@{domain}"
    return f"protege-alerts-{uuid4().hex[:8]}@{domain}" if routing.owner(usual) else usual
