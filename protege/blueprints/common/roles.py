"""Who is using the console, and what their role allows.

An admin may do everything. A responder may use only the views that are listed here, so a new route
is closed to responders until it is added. Templates ask `is_admin` before they show the rest.
"""

from dataclasses import dataclass

from flask import abort, request
from sqlalchemy import ColumnElement, true

from protege.base.text import one_line
from protege.core.trust import Principal
from protege.errors import InvalidInput
from protege.models import Message, Origin, Role, Run, Step, Thread

_OPERATOR = "protege.operator"  # a key in the request's environ

_OPEN_TO_RESPONDERS = frozenset(
    {
        # Every page
        *("missing", "nav_status", "sign_in", "sign_out", "socket"),
        # Needs you
        *("home", "apply_bulk_action", "decide_call", "start_run", "stop_run"),
        *("retry_run", "retry_run_now", "retry_runs_now", "reprocess_arrival"),
        *("resend_delivery", "cancel_delivery", "retry_deliveries_now"),
        *("dismiss_approval", "dismiss_arrival", "dismiss_delivery"),
        *("dismiss_message", "dismiss_run"),
        # Threads
        *("threads", "thread", "thread_panel", "run", "attachment", "mail_html"),
        *("take_over", "give_back", "close_thread", "reopen_thread", "cancel_follow_up"),
        *("change_threads", "undo_action", "mark_as_spam", "not_spam"),
        *("block_sender", "blocked_senders", "unblock_sender"),
        *("set_priority", "add_tags", "remove_tag", "snooze_thread", "wake_thread"),
        # Saved replies
        *("saved_replies", "new_saved_reply", "saved_reply", "delete_saved_reply"),
        # The team
        *("assign_thread", "alerts", "read_alerts", "teammates", "set_turns"),
        # Messages
        *("messages", "message", "raw_message", "arrival", "raw_arrival"),
        # Drafts and approvals
        *("approval", "approve", "reject", "redraft", "draft_html"),
        # Knowledge
        *("knowledge", "article", "try_question", "gaps", "gap"),
        # Reports
        *("reports", "report_threads"),
        # Memories
        *("memories", "memory", "delete_memory"),
    }
)
# These groups of Needs you show settings, and only a change of settings can clear them.
_GROUPS_FOR_ADMINS = frozenset({"budgets", "mailboxes", "sources", "alerts"})


@dataclass(frozen=True, kw_only=True)
class Operator:
    """A person who uses the console. Return one from `authorize` to give them a role.

    Args:
        email: Identifies them in the log and on threads.
        role: "admin" or "responder".
        name: The name that their replies are signed with by default.
    """

    email: str
    role: str
    name: str | None = None

    def __post_init__(self) -> None:
        parse(self.role)
        if not (isinstance(self.email, str) and one_line(self.email)):
            raise InvalidInput("The operator has no email. Give it as a string.", field="email")
        if not isinstance(self.name, str | None):
            raise InvalidInput("The operator's name is not text. Give a string.", field="name")
        object.__setattr__(self, "email", one_line(self.email, 254))
        object.__setattr__(self, "name", one_line(self.name or "") or None)


def parse(role: str) -> Role:
    """Return the role with this name, or raise `InvalidInput`."""
    try:
        return Role(role)
    except ValueError:
        shown = one_line(repr(role), 80)
        raise InvalidInput(
            f'{shown} is not a role. Use "admin" or "responder".', field="role"
        ) from None


def admit(operator: Operator, view: str) -> None:
    """Record who is making this request, and abort with 403 unless they may use the view."""
    request.environ[_OPERATOR] = operator
    if not may_use(view):
        _refuse()


def current() -> Operator | None:
    """Return this request's operator. There is none on public pages, or when signing out."""
    operator: Operator | None = request.environ.get(_OPERATOR)
    return operator


def is_admin() -> bool:
    return (operator := current()) is not None and operator.role == Role.ADMIN


def may_use(view: str) -> bool:
    """Return whether the operator may use a view, which is named as in "thread" or ".thread"."""
    return is_admin() or view.removeprefix(".") in _OPEN_TO_RESPONDERS


def hidden_groups() -> frozenset[str]:
    """Return the names of the groups of Needs you that the operator may not see."""
    return frozenset() if is_admin() else _GROUPS_FOR_ADMINS


def check_group(name: str) -> None:
    if name in hidden_groups():
        _refuse()


def may_tell(thread: Thread) -> bool:
    """Return whether the operator may instruct the persona on this thread.

    With no customer on the thread, the run would be trusted with every customer's data.
    """
    return is_admin() or thread.correspondent is not None


def check_tell(thread: Thread) -> None:
    if not may_tell(thread):
        raise InvalidInput(
            f"Only an admin can use Tell on an internal thread, because {thread.persona.name} "
            "could then act on any customer's data. Leave a note, or ask an admin.",
            field="body",
        )


def may_advise(run: Run) -> bool:
    """Return whether the operator may give a run a note, which instructs it as Tell does."""
    return is_admin() or not Principal.of_run(run).trusted


def check_note(run: Run, note: str) -> None:
    if note.strip() and not may_advise(run):
        raise InvalidInput(
            f"Only an admin can give {run.persona.name} a note here, because this work can act on "
            "any customer's data. Decide without a note, or ask an admin.",
            field="note",
        )


def may_read(message: Message) -> bool:
    """Return whether the operator may read a message. A responsibility's text is instructions."""
    return is_admin() or message.origin is not Origin.RESPONSIBILITY


def may_read_result(call: Step, run: Run) -> bool:
    """Return whether the operator may read what a tool returned.

    A search that is made for no customer can find a responsibility's text.
    """
    return is_admin() or call.tool != "search_mail" or run.message.correspondent is not None


def readable_messages() -> ColumnElement[bool]:
    """Return `may_read` as a condition, so that a search cannot reveal the words either."""
    return true() if is_admin() else Message.origin != Origin.RESPONSIBILITY


def _refuse() -> None:
    abort(
        403,
        "Only an admin can do this, and your role is responder. Nothing was changed. "
        "Ask an admin to do it, or to change your role.",
    )
