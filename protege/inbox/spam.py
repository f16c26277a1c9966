"""Marking a thread as spam, and blocking its sender.

Each function writes in the caller's transaction, and raises `InvalidInput` if it was done already.
"""

from contextlib import suppress

from sqlalchemy import select

from protege.base import addresses, state
from protege.core import access_rules, staff, thread_states, unanswered
from protege.db.indexes import Unindexed
from protege.db.transactions import session
from protege.errors import InvalidInput
from protege.inbox import recovery, takeover, team
from protege.mail import parsing, routing
from protege.mail.parsing import senders
from protege.models import BlockedSender, Message, Origin, Thread, Verification


def mark(thread: Thread, *, by: str, seen: int) -> None:
    """Close the thread as spam. `seen` is the id of the newest message that the operator saw."""
    thread.lock_for_update()
    if thread.spam_at:
        raise InvalidInput("This thread is marked as spam already.")
    if thread.correspondent is None:
        raise InvalidInput("Nobody outside has written on this thread, so it cannot be spam.")
    if takeover.has_unseen_mail(thread, seen):
        raise InvalidInput("New mail has come. Read it before you mark the thread as spam.")
    waiting = {addresses.mailbox(mail.sender) for mail in unanswered.open_on(thread)}
    if others := sorted(waiting - {addresses.mailbox(thread.correspondent)}):
        raise InvalidInput(
            f"{others[0]} has also written on this thread, and has had no answer. "
            "Reply to them first, or close the thread."
        )
    thread_states.reopen(thread)  # a closed thread can have work on it too
    takeover.close(thread, by=by, confirmed=True)
    for item in recovery.dismissible_on(thread):
        item.dismissed = True
    thread_states.mark_as_spam(thread)


def unmark(thread: Thread) -> bool:
    """Reopen a spam thread and its unanswered mail. Return whether it has any such mail."""
    thread.lock_for_update()
    if thread.spam_at is None:
        raise InvalidInput("This thread is not marked as spam.")
    thread_states.unmark_as_spam(thread)
    return bool(unanswered.open_on(thread))


def block_sender(thread: Thread, address: str, *, by: str) -> BlockedSender:
    """Block the thread's correspondent, whom the operator's page showed as `address`."""
    if address != thread.correspondent:
        raise InvalidInput(
            "Nobody was blocked, because someone else has written on this thread since. "
            "Check the sender, and try again."
        )
    if _is_ours(address):
        raise InvalidInput(f"{address} belongs to your own team or app, so it cannot be blocked.")
    if (newest := _newest_mail_from(address, thread)) is None:
        raise InvalidInput(
            f"{address} was not blocked, because they have sent no mail on this thread. "
            "Your app or a persona started it for them."
        )
    if newest.verification is not Verification.VERIFIED and _has_sent_verified_mail(address):
        raise InvalidInput(
            f"{address} was not blocked, because this mail may be forged. It is not verified, and "
            "other mail from that address is. Mark this thread as spam instead, or block the "
            "sender on a thread where they are verified."
        )
    if _may_be_shared(address, newest):
        raise InvalidInput(
            f"{address} was not blocked, because it looks like a contact form or a service that "
            "many people write through. Mark the thread as spam instead."
        )
    return access_rules.block(address, by=by)


def _is_ours(address: str) -> bool:
    box = addresses.mailbox(address)
    is_the_console = box == state.current().settings.console_address
    return bool(is_the_console or routing.owner(address) or staff.among([box]) or team.find(box))


def _newest_mail_from(address: str, thread: Thread) -> Message | None:
    theirs = select(Message).filter_by(thread_id=thread.id, origin=Origin.OUTSIDE)
    theirs = theirs.where(Unindexed(Message.correspondent) == address)
    return session().scalar(theirs.order_by(Message.id.desc()).limit(1))


def _has_sent_verified_mail(address: str) -> bool:
    """Return whether any verified mail has come from an address that this block would cover."""
    local, _, domain = address.rpartition("@")
    # This is a range, so that it uses the index. PostgreSQL refuses a collation inside BETWEEN.
    has_a_plus_tag = (
        (Message.correspondent >= f"{local}+")
        & (Message.correspondent < f"{local},")
        & Message.correspondent.endswith(f"@{domain}", autoescape=True)
    )
    verified = select(Message.id).where(
        (Message.correspondent == address) | has_a_plus_tag,
        Message.origin == Origin.OUTSIDE,
        Message.verification == Verification.VERIFIED,
    )
    return session().scalar(verified.limit(1)) is not None


def _may_be_shared(address: str, newest: Message) -> bool:
    """Return whether other people's mail comes from this address too, as from a form's."""
    from_outside = select(Message).filter_by(origin=Origin.OUTSIDE).limit(1)
    for_others = from_outside.filter_by(from_address=address).where(
        Message.correspondent != address
    )
    if senders.is_a_program(address) or session().scalar(for_others):
        return True
    if newest.arrival and newest.arrival.raw and not newest.forwarded_by:
        with suppress(parsing.Unreadable):
            return senders.may_be_shared(parsing.parse(newest.arrival.raw), address)
    return False
