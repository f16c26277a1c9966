"""The team: the operators who can be assigned a thread, or mentioned in a note.

An operator account is a member from the start. With a host's own login, a person joins when they
first use the console. Each function that writes does so in the caller's transaction.
"""

from sqlalchemy import ColumnElement, select

from protege.core import thread_states
from protege.db.transactions import lock, session
from protege.errors import InvalidInput
from protege.models import Member, Role, Thread
from protege.models.cascade import erase


def members() -> list[Member]:
    """Return the team, in order of name."""
    everyone = session().scalars(select(Member))
    return sorted(everyone, key=lambda member: (member.label.casefold(), member.email))


def names() -> dict[str, str]:
    """Return each member's name, or else their email, by email."""
    return {member.email: member.label for member in members()}


def is_unassigned() -> ColumnElement[bool]:
    """Match threads that no member has. Staff who never use the console may have them."""
    return Thread.taken_by.is_(None) | Thread.taken_by.not_in(select(Member.email))


def normalize(email: str) -> str:
    """Return an operator's email as it is stored. A user name, such as "User 7", keeps its case."""
    return email.lower() if "@" in email else email


def find(email: str) -> Member | None:
    found = select(Member).filter_by(email=normalize(email))
    return session().scalar(found.execution_options(populate_existing=True))


def record(email: str, *, name: str, role: Role) -> None:
    """Add a person to the team, or update their name and role."""
    lock("team")
    member = find(email) or Member(email=normalize(email))
    member.name, member.role = name, role
    session().add(member)


def set_takes_turns(email: str, takes_turns: bool) -> None:
    """Set whether a member gets a share of the hand-offs."""
    lock("team")
    if (member := find(email)) is None:
        raise InvalidInput(f"{email} is no longer on the team, so nothing was changed.")
    member.takes_turns = takes_turns


def remove(email: str) -> int:
    """Take a person off the team. Unassign their threads, and return how many they had."""
    lock("team")
    if member := find(email):
        erase(member)
    theirs = select(Thread).where(Thread.taken_at.is_not(None), Thread.taken_by == normalize(email))
    threads = session().scalars(theirs.order_by(Thread.id).with_for_update(key_share=True)).all()
    for thread in threads:
        thread_states.unassign(thread)
    return len(threads)
