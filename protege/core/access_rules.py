"""Who may write: the allow and deny rules of the app and of each persona, and operators' blocks."""

from sqlalchemy import bindparam, select

from protege.base import addresses, state
from protege.db.transactions import lock, session
from protege.errors import InvalidInput
from protege.models import BlockedSender, Decision, Gate, PersonaRecord, Verification

_BLOCK = select(BlockedSender).where(BlockedSender.address.in_(bindparam("spellings"))).limit(1)


def decide(
    persona: PersonaRecord, sender: str, verification: Verification, *, is_answer: bool = False
) -> Decision:
    """Decide whether the sender may write to the persona.

    A deny rule always wins. If the app or the persona has allow rules, one of each set must match.
    Pass `is_answer` for a reply to the persona's own mail, which skips the persona's allow rules.
    """
    settings = state.current().settings
    is_verified = verification is Verification.VERIFIED
    is_accepted = persona.accepts_unverified and verification is Verification.UNVERIFIED
    layers = [
        ("the app's", settings.allow, is_verified),
        (f"{persona.name}'s", [] if is_answer else persona.allow, is_verified or is_accepted),
    ]

    def decision(passed: bool, reason: str) -> Decision:
        return Decision(Gate.ACCESS, passed, reason, persona.address)

    if denial := reason_to_deny(persona, sender):
        return decision(False, denial)
    reason = "It answers the persona's own mail." if is_answer else "No rule limits who may write."
    for whose, allow, may_match in layers:
        rule = addresses.first_match(sender, allow)
        if allow and rule is None:
            return decision(False, f"None of {whose} allow rules covers {sender}.")
        if rule and not may_match:
            reason = f"{sender} is not verified, so {whose} allow rule {rule} does not apply."
            return decision(False, reason)
        if rule:
            reason = f"Allowed by {whose} rule {rule}."
    return decision(True, reason)


def reason_to_deny(persona: PersonaRecord, *senders: str | None) -> str | None:
    """Return why a deny rule blocks one of the senders, or None."""
    settings = state.current().settings
    for sender in filter(None, senders):
        if addresses.mailbox(sender) == settings.console_address:
            return "Mail may not claim to come from the console address."
        for whose, deny in (("the app's", settings.deny), (f"{persona.name}'s", persona.deny)):
            if rule := addresses.first_match(sender, deny):
                return f"Denied by {whose} rule {rule}."
    return None


def block_of(correspondent: str) -> BlockedSender | None:
    """Return the block on an address, or on that address without its plus-tag.

    Unlike a deny rule, a block never matches From alone, which a form's visitors all share.
    """
    spellings = [correspondent, addresses.mailbox(correspondent)]
    return session().scalar(_BLOCK, {"spellings": spellings})


def reason_blocked(correspondent: str) -> str | None:
    """Return why new mail from this address is dropped, or None if it is not blocked."""
    return "An operator has blocked this sender." if block_of(correspondent) else None


def block(address: str, *, by: str) -> BlockedSender:
    """Block one address for every persona, in the caller's transaction."""
    lock(BlockedSender.__tablename__)
    if block_of(address):
        raise InvalidInput(f"{address} is blocked already.")
    session().add(added := BlockedSender(address=address, operator=by))
    session().flush()
    return added


def unblock(block_id: int) -> str:
    """Remove a block in the caller's transaction, and return its address."""
    lock(BlockedSender.__tablename__)
    found = session().get(BlockedSender, block_id) if block_id < 2**63 else None
    if found is None:
        raise InvalidInput("This sender has been unblocked already.")
    session().delete(found)
    return found.address
