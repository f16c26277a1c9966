"""Records a gap when an operator rejects or rewrites a draft for a customer."""

import json

from protege.base import addresses
from protege.learning import wording
from protege.models import Approval, ApprovalState, Gap, GapReason, Message, Thread


def record_decision(approval: Approval) -> None:
    """Record the gap, if the decision shows one. The caller has locked the thread."""
    edited = approval.edited_arguments
    if approval.state is ApprovalState.REJECTED:
        Gap.record(approval.run, GapReason.REJECTED, _answered_by(approval))
    elif edited and _says_otherwise(body_of(edited), approval):
        Gap.record(approval.run, GapReason.REWRITTEN, _answered_by(approval), approval)


def record_replacement(thread: Thread, reply: str, *, up_to: int) -> None:
    """Record a gap for each draft that an operator withdraws, in order to send other words."""
    for draft in Approval.pending_on(thread) if up_to else ():
        if draft.id <= up_to and _says_otherwise(reply, draft):
            Gap.record(draft.run, GapReason.REWRITTEN, _answered_by(draft))


def body_of(arguments: str) -> str:
    """Return the text of a mail from its call's arguments, or "" if they cannot be read."""
    try:
        return str(json.loads(arguments, strict=False)["body"])
    except (ValueError, LookupError, TypeError):
        return ""


def _says_otherwise(text: str, draft: Approval) -> bool:
    return bool(draft.heading) and wording.is_rewrite(body_of(draft.step.arguments), text)


def _answered_by(draft: Approval) -> list[Message]:
    """Return the mail that a draft answers. A tool call, or a mail to others, answers none."""
    to = (draft.heading or {}).get("to")
    if not isinstance(to, list):
        return []
    readers = {addresses.mailbox(str(one)) for one in to}
    return [one for one in draft.run.messages() if one.correspondent in readers]
