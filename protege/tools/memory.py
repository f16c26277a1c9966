"""`remember` and `forget`: the model keeps notes about a correspondent across threads.

A result never repeats the note, because results stay in history after the note is deleted.
"""

from protege.base import addresses
from protege.base.text import one_line
from protege.context import Context
from protege.core import explanations, trust
from protege.core.memories import Notebook
from protege.core.trust import Principal
from protege.errors import ToolError
from protege.tools.base import as_tool_error, tool


@tool(idempotent=True, verified_sender=False)
def remember(context: Context, fact: str, about: str | None = None) -> str:
    """Note a lasting fact about the person whose mail this is, for your later threads with them.

    Args:
        fact: One short sentence that stands alone. Never a password or a card number.
        about: Leave it out, unless the app or an operator has asked you to note something about
            someone who has not written on this thread. Then it is their address.
    """
    notebook = _notebook(context, about)
    if refusal := trust.reason_to_refuse_memory(context.run):
        raise ToolError(refusal)
    with as_tool_error():
        notebook.remember(fact, source=context.message)
    doubt = "" if notebook.is_verified else " The sender is not verified, so a new note says so."
    return f"Noted about {notebook.correspondent}.{doubt}"


@tool(idempotent=True, verified_sender=False)
def forget(context: Context, fact: str, about: str | None = None) -> str:
    """Delete one of your notes about the person whose mail this is.

    Args:
        fact: The note's number, such as "#3", or its words.
        about: As for `remember`.
    """
    notebook = _notebook(context, about)
    with as_tool_error():
        memory = notebook.forget(fact)
    return f"Forgot note #{memory.id} about {notebook.correspondent}."


def _notebook(context: Context, about: str | None) -> Notebook:
    about = one_line(about or "", 300)
    address = addresses.parse(about)
    if Principal.of_run(context.run).trusted:
        if address is None:
            cause = f"“{about}” is not an address" if about else "Nobody has written on this thread"
            raise ToolError(f"{cause}. Give the person's address as `about`.")
        return Notebook(persona_id=context.persona.id, correspondent=address)
    notebook = Notebook.of(context.run)
    if notebook is None:
        raise ToolError(explanations.no_customer(context.run, "change notes"))
    if about and address != notebook.correspondent:
        raise ToolError(
            f"Here you can change only your notes about {notebook.correspondent}. "
            "Leave out `about`."
        )
    return notebook
