"""The reasons shown when `trust` holds or refuses something, with what would have passed.

The model reads these sentences too, so they name only people that its run already knows of.
"""

from collections.abc import Sequence

from protege.models import Origin, Run, Taint, Verification

_ON_A_NEW_THREAD = "for a verified sender on a new thread"
_TAINTS = {
    Taint.UNVERIFIED_MAIL: ("This thread holds unverified mail", _ON_A_NEW_THREAD),
    Taint.ANOTHER_SENDER: (
        "This run is unverified because its thread contains mail from another outside sender",
        _ON_A_NEW_THREAD,
    ),
    Taint.OUTSIDE_TEXT: (
        "This run is unverified because it has read a file, mail or other text from outside",
        "on a new thread, before any such text was read",
    ),
}


def call_held(run: Run, *, is_held_anyway: bool) -> str:
    cause, otherwise = _why_unverified(run)
    held = f"{cause}, so this action needs approval."
    return held if is_held_anyway else f"{held} It would have gone ahead {otherwise}."


def untrusted_call_held(run: Run, *, is_verified: bool) -> str:
    doubt = "" if is_verified else f"{_why_unverified(run)[0]}. "
    whose = run.message.correspondent
    advice = f"concerns only {whose}" if whose else "is what this task needs"
    return (
        f"{doubt}This tool belongs to an MCP server and cannot check whose data it touches, "
        f"so it needs approval. Check that the call {advice}."
    )


def call_refused(run: Run) -> str:
    cause, otherwise = _why_unverified(run)
    return f"{cause}, and this tool runs only for a verified sender. It would have run {otherwise}."


def unverified_mail_held(run: Run, recipients: Sequence[str]) -> str:
    cause, otherwise = _why_unverified(run)
    if run.message.correspondent is None:
        return (
            f"{cause}, so mail to outside addresses needs approval. "
            f"It could have been sent {otherwise}."
        )
    return (
        f"{cause}, so mail to {', '.join(recipients)} needs approval. "
        f"It would have been sent if it were only to {run.message.correspondent}, "
        f"or to an address in {run.persona.name}'s instructions."
    )


def stranger(run: Run, recipients: Sequence[str]) -> str:
    name = run.persona.name
    return (
        f"{name} needs approval to write to {', '.join(recipients)}. "
        f"An operator can allow an address in {name}'s instructions, "
        "or under “Who else it may write to”."
    )


def internal_text_held(run: Run) -> str:
    return (
        f"{run.persona.name} has read an internal article, or mail that may repeat one, so mail "
        "to people outside the company needs approval. Check that it gives nothing internal away."
    )


def internal_text_not_noted() -> str:
    return (
        "Nothing was noted. This run has read an internal article, and a note could repeat it to "
        "someone outside the company. Go on without the note."
    )


def no_reply_address(recipients: Sequence[str]) -> str:
    return (
        "Mail to a no-reply address needs approval, because nobody is likely to read it: "
        f"{', '.join(recipients)}. Use another address if there is one."
    )


def too_many_mails(limit: int) -> str:
    return (
        f"One message from outside has already led to {limit} mails, so the rest need approval. "
        f"Only the first {limit} are sent without approval."
    )


def closed_colleague(name: str, sender: str) -> str:
    return (
        f"{name} does not accept mail from {sender}, the original sender, so this needs approval. "
        f"An operator can allow that sender in {name}'s access rules."
    )


def forwarded(by: str) -> str:
    return f"{by} forwarded the customer's mail, so the answer waits as a draft."


def passed_back() -> str:
    return (
        "This mail passes an answer from one person outside your team to another, "
        "so it needs approval. Only a colleague's answer is passed on without approval."
    )


def no_customer(run: Run, deed: str) -> str:
    if run.doubt is Taint.OUTSIDE_TEXT:
        return (
            "This run has read a file, mail or other text from outside, so it can no longer "
            f"{deed}. A new thread can."
        )
    return (
        f"This run is not trusted and acts for no customer, so it cannot {deed}. "
        "A brief with on_behalf_of or trusted=True can, and so can an operator on a new thread."
    )


def _why_unverified(run: Run) -> tuple[str, str]:
    """Return two clauses: why the run is unverified, and when it would have been verified."""
    message = run.message
    if run.doubt in _TAINTS:
        return _TAINTS[run.doubt]
    if message.correspondent is None:
        return _TAINTS[Taint.OUTSIDE_TEXT]
    if message.verification is Verification.FAILED:
        return "The sender is unverified and probably forged", "for a mail that passed DMARC"
    if message.forwarded_by:
        return "The sender is unverified because the mail was forwarded", _ON_A_NEW_THREAD
    if message.origin is Origin.OUTSIDE and message.reply_to:
        cause = f"The sender is unverified because {message.correspondent} is only in Reply-To"
        return cause, "for a DKIM-signed mail from that address"
    if message.origin is Origin.BRIEF and message.root_id is None:
        return "The sender is unverified", "if the app had signed them in and passed verified=True"
    return "The sender is unverified", "if their mail had been signed with DKIM"
