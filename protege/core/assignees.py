"""Whose turn it is to get a hand-off, and recording alerts for members of the team.

Each function writes in the caller's transaction, which has locked the thread.
"""

from sqlalchemy import func, select

from protege.db.transactions import lock, session
from protege.models import AlertKind, Member, MemberAlert, Thread


def take_turn() -> str | None:
    """Use up the turn of the available member who has waited longest, and return their email."""
    lock("turns")
    available = select(Member).filter_by(takes_turns=True).order_by(Member.last_turn, Member.id)
    member = session().scalar(available.limit(1).with_for_update(key_share=True))
    if member is None:
        return None
    member.last_turn = session().execute(select(func.max(Member.last_turn))).scalar_one() + 1
    return member.email


def lock_member(email: str) -> Member | None:
    """Return the member with this email, who then stays on the team until the transaction ends."""
    found = select(Member).filter_by(email=email).with_for_update(read=True, key_share=True)
    return session().scalar(found)


def alert(thread: Thread, kind: AlertKind, *, to: str | None, by: str | None = None) -> None:
    """Alert a member, unless they caused it themselves or have the same alert unread."""
    if to is None or to == by or (member := lock_member(to)) is None:
        return
    same = {"member_id": member.id, "thread_id": thread.id, "kind": kind, "actor": by}
    if not session().scalar(select(MemberAlert.id).filter_by(**same, read_at=None).limit(1)):
        session().add(MemberAlert(**same))
