"""Each operator's own alerts: counting them, marking them read, and mailing them.

A mail says only who did what, with a link. It holds nothing that a customer wrote.
"""

from collections.abc import Sequence
from itertools import groupby
from uuid import uuid4

from sqlalchemy import ColumnElement, Select, select, true, update
from sqlalchemy.orm import joinedload

from protege.base import addresses, state
from protege.base.text import counted
from protege.db.indexes import size_of
from protege.db.transactions import begin_write, lock, session, transaction
from protege.inbox import alerts, team
from protege.mail import routing
from protege.mail.inbound import automated
from protege.models import AlertKind, Member, MemberAlert, Thread, alert, now
from protege.models.cascade import among

TICK_SECONDS = 60

_MAX_LINES = 20  # in one mail
_MAX_PER_TICK = 5000


def of(email: str) -> Select[MemberAlert]:
    """Select an operator's alerts."""
    return select(MemberAlert).where(_belongs_to(email))


def count_unread(email: str, *, at_most: int, on: Thread | None = None) -> int:
    unread = select(MemberAlert.id).where(*_unread(email, on)).limit(at_most)
    return session().execute(select(size_of(unread))).scalar_one()


def mark_read(email: str, *, on: Thread | None = None, up_to: int | None = None) -> None:
    """Mark an operator's alerts as read, in the caller's transaction. They are then not mailed."""
    which = _unread(email, on) + ([] if up_to is None else [MemberAlert.id <= up_to])
    begin_write().execute(update(MemberAlert).where(*which).values(read_at=now()))


def describe(one: MemberAlert, actor: str | None) -> str:
    """Return what happened as a sentence. `actor` is the name to show for whoever did it."""
    thread = f"thread {one.thread_id}"
    match one.kind:
        case AlertKind.ASSIGNED if actor:
            return f"{actor} assigned {thread} to you."
        case AlertKind.ASSIGNED:
            return f"A persona handed {thread} off, and it was your turn."
        case AlertKind.MENTIONED:
            return f"{actor} mentioned you in a note on {thread}."
        case AlertKind.NEW_MAIL:
            return f"New mail has arrived on {thread}."
        case AlertKind.WOKEN:
            return f"The snooze on {thread} has ended."


def tick() -> None:
    """Queue one mail for each member who has new alerts. Any number of processes may call this."""
    waiting = select(MemberAlert).where(MemberAlert.awaits_mail == true())
    with transaction(read_first=True):
        if session().scalar(waiting.limit(1)) is None:
            return
        lock("member alerts")
        loading = joinedload(MemberAlert.member), joinedload(MemberAlert.thread)
        batch = waiting.order_by(MemberAlert.id).limit(_MAX_PER_TICK).options(*loading)
        found = session().scalars(batch.execution_options(populate_existing=True)).all()
        names = team.names()
        wanted = sorted(filter(_is_worth_a_mail, found), key=lambda one: one.member_id)
        for member, theirs in groupby(wanted, key=lambda one: one.member):
            _queue(member, list(theirs), names)
        done = update(MemberAlert).where(among(MemberAlert.id, [one.id for one in found]))
        session().connection().execute(done.values(awaits_mail=False))


def _belongs_to(email: str) -> ColumnElement[bool]:
    return MemberAlert.member_id == select(Member.id).filter_by(email=email).scalar_subquery()


def _unread(email: str, thread: Thread | None) -> list[ColumnElement[bool]]:
    on_thread = [MemberAlert.thread_id == thread.id] if thread else []
    return [_belongs_to(email), MemberAlert.read_at.is_(None), *on_thread]


def _is_worth_a_mail(one: MemberAlert) -> bool:
    still_applies = one.kind is AlertKind.MENTIONED or one.thread.taken_by == one.member.email
    return one.read_at is None and still_applies


def _queue(member: Member, theirs: Sequence[MemberAlert], names: dict[str, str]) -> None:
    address = addresses.parse(member.email)
    if address is None or routing.owner(address):
        return
    url, lines = (state.current().settings.console_url or "").rstrip("/"), []
    for one in theirs[:_MAX_LINES]:
        sentence = describe(one, one.actor and names.get(one.actor, one.actor))
        link = f" <{url}/threads/{one.thread_id}>" if url else ""
        lines.append(f"- {_as_text(sentence)}{link}")
    if more := len(theirs[_MAX_LINES:]):
        lines.append(f"- And {more:,} more.")
    where = f"Open your alerts: <{url}/alerts>" if url else "Open Alerts, in the console."
    alerts.enqueue(
        address,
        # The gates know an alert by how its subject starts, even when it has been forwarded.
        subject=f"{automated.ALERT_SUBJECT}: {counted(len(theirs), 'new alert')}",
        text="\n".join([*lines, "", where]),
        fingerprint=alert.MEMBER_FINGERPRINT + uuid4().hex,
    )


def _as_text(sentence: str) -> str:
    """Escape Markdown, so that an operator's name cannot become a link or an image."""
    return "".join(f"\\{one}" if one in "\\`*_[]<>&~" else one for one in sentence)
