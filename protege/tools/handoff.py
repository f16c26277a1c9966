"""`hand_off`: the persona passes a thread to people."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from protege.context import Context
from protege.core import thread_states
from protege.models.report import HandOffCategory
from protege.tools.base import Words, tool

# Any other value, even null, counts as "other", because a wrong label must not stop a hand-off.
Category = Annotated[
    str,
    Field(json_schema_extra={"enum": [one.value for one in HandOffCategory]}),
    BeforeValidator(str),
]


@tool(idempotent=True, verified_sender=False)
def hand_off(context: Context, reason: Words, summary: Words, category: Category = "other") -> str:
    """Pass this thread to people, who get all of its mail from now on.

    Args:
        reason: Why it needs a person, in one sentence.
        summary: What they need to know: what is wanted, what you found, and what you did.
        category: The kind of reason that fits best.
    """
    # Reports read the category from this call's stored arguments.
    thread_states.hand_off(context.run, reason=reason, summary=summary)
    return "People have the thread now. If the sender is waiting, tell them so. Then stop."
