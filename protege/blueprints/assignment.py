"""The Assign control, and the check that an old page does not undo a colleague's assignment."""

from flask import request, url_for
from flask.typing import ResponseReturnValue

from protege.base.text import storable
from protege.blueprints.common import audit, roster
from protege.blueprints.common.area import Area
from protege.blueprints.common.guard import operator_name
from protege.errors import InvalidInput
from protege.inbox import takeover
from protege.models import Thread

area = Area()


def back_to_thread(thread_id: int) -> ResponseReturnValue:
    return audit.back(url_for(".thread", thread_id=thread_id))


@audit.button(area, "/threads/<int:thread_id>/assign", then=back_to_thread)
def assign_thread(thread: Thread) -> None:
    if (to := request.form.get("to")) is None:
        raise InvalidInput("Nothing was changed. Choose who gets the thread.")
    thread.lock_for_update()
    if thread.taken_by != (to or None):
        refuse_if_reassigned(thread)
    if not takeover.assign(thread, to=storable(to), by=operator_name()):
        who = roster.name_of(to) if to else "nobody"
        raise InvalidInput(f"This thread is assigned to {who} already.")
    done = f"Assigned thread {thread.id} to {to}." if to else f"Unassigned thread {thread.id}."
    audit.commit(done, about=thread, quietly=True)


def was_reassigned(thread: Thread) -> bool:
    """Return whether the thread's assignee differs from the one that the posted form showed."""
    now = thread.taken_by or ""
    return request.form.get("shown_assignee", now) != now


def refuse_if_reassigned(thread: Thread) -> None:
    """Raise if the assignee has changed since the page was drawn. Lock the thread first."""
    if was_reassigned(thread):
        who = "you" if thread.taken_by == operator_name() else roster.name_of(thread.taken_by)
        change = f"was assigned to {who}" if who else "lost its assignee"
        raise InvalidInput(
            f"Nothing was changed, because this thread {change} after you opened the page. "
            "If you still want to change it, try again."
        )
