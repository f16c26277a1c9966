"""The controls in a thread's details that set its priority and tags, and snooze it."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from zoneinfo import ZoneInfo

from flask import abort, redirect, request, url_for
from flask import session as cookie
from flask.typing import ResponseReturnValue

from protege.blueprints.assignment import back_to_thread
from protege.blueprints.common import audit
from protege.blueprints.common.area import Area, came_from
from protege.blueprints.common.forms import number_or_zero
from protege.blueprints.common.guard import operator_name
from protege.blueprints.common.pages import add_template_globals
from protege.core import triage
from protege.db.transactions import session
from protege.errors import InvalidInput
from protege.inbox import linked, snoozing
from protege.models import Priority, Tag, Thread
from protege.runs.cron import parse_time_zone

area = Area()

_REFUSED = "protege.refused_detail"  # in the session: a thread's id, a field, its text and an error
_MAX_TYPED = 200  # characters, since they must fit in a cookie


@dataclass(frozen=True)
class Details:
    tags: list[Tag]
    suggestions: list[str]
    refused: dict[str, tuple[str, str]]  # by field: what was typed, and the error
    newest_linked_mail: int
    presets = snoozing.PRESETS
    priorities = tuple(Priority)
    max_typed = _MAX_TYPED


def details_of(thread: Thread) -> Details:
    tags, refused = triage.tags_of([thread.id])[thread.id], {}
    if cookie.get(_REFUSED, [None])[0] == thread.id and "HX-Request" not in request.headers:
        _, field, typed, error = cookie.pop(_REFUSED)
        refused[field] = typed, error
    suggestions = [one.name for one in triage.all_tags() if one not in tags]
    return Details(tags, suggestions, refused, linked.newest_mail_of(thread))


add_template_globals(details_of=details_of)


def _back_to_details(thread_id: int) -> ResponseReturnValue:
    """Return to the details, which on a phone are far down the page."""
    return redirect(f"{came_from() or url_for('.thread', thread_id=thread_id)}#details", 303)


@audit.button(area, "/threads/<int:thread_id>/priority", then=back_to_thread)
def set_priority(thread: Thread) -> None:
    priority = request.form.get("priority", type=Priority)
    if priority is None:
        abort(400, "That is not a priority. Choose low, normal, high or urgent.")
    triage.set_priority(thread, priority, seen=request.args.get("seen"))
    audit.commit(f"Set the priority of thread {thread.id} to {priority}.", about=thread)


@audit.button(area, "/threads/<int:thread_id>/tags", then=_back_to_details)
def add_tags(thread: Thread) -> None:
    with _showing_errors_beside("name", thread):
        tags = triage.find_or_create_tags(request.form.get("name", ""))
        if added := [tag.name for tag in tags if triage.add_tag(thread, tag)]:
            text = f"Tagged thread {thread.id} with {', '.join(added)}."
            audit.commit(text, about=thread, quietly=True)
    session().rollback()  # if the thread had them all, the locks are still held


@audit.button(area, "/threads/<int:thread_id>/tags/remove", then=_back_to_details)
def remove_tag(thread: Thread) -> None:
    tag = session().get(Tag, number_or_zero(request.form.get("tag")))
    if not (tag and triage.remove_tag(thread, tag)):
        raise InvalidInput("That tag has already been removed from this thread.")
    text = f"Removed the tag {tag.name} from thread {thread.id}."
    audit.commit(text, about=thread, quietly=True)


@audit.button(area, "/threads/<int:thread_id>/snooze", then=back_to_thread)
def snooze_thread(thread: Thread) -> None:
    zone, seen = browsers_zone(), number_or_zero(request.form.get("newest"))
    with _showing_errors_beside("until", thread):
        preset = request.form.get("preset")
        until = snoozing.end_of(preset, zone) if preset else _typed_time(zone)
        snoozing.snooze(thread, by=operator_name(), until=until, seen=seen)
        end = f"{until.astimezone(zone):%a %d %b %Y, %H:%M} ({zone})" if until else "the next mail"
        audit.commit(f"Snoozed thread {thread.id} until {end}.", about=thread, quietly=True)


@audit.button(area, "/threads/<int:thread_id>/wake", then=back_to_thread)
def wake_thread(thread: Thread) -> None:
    snoozing.wake(thread)
    audit.commit(f"Woke thread {thread.id}.", about=thread)


@contextmanager
def _showing_errors_beside(field: str, thread: Thread) -> Iterator[None]:
    """Keep an error about the field, with what was typed, until the thread's page is drawn."""
    try:
        yield
    except InvalidInput as error:
        if error.field != field:
            raise
        session().rollback()
        cookie[_REFUSED] = [thread.id, field, request.form.get(field, "")[:_MAX_TYPED], str(error)]


def browsers_zone() -> tzinfo:
    """Return the time zone that the page's script sent, or UTC if it sent none that we know."""
    with suppress(InvalidInput):
        return ZoneInfo(parse_time_zone(request.form.get("zone", "")))
    return UTC


def _typed_time(zone: tzinfo) -> datetime:
    try:
        typed = datetime.fromisoformat(request.form.get("until", ""))
    except ValueError:
        raise InvalidInput(
            "The date or the time is missing or not valid. Fill in both.", field="until"
        ) from None
    return typed.replace(tzinfo=typed.tzinfo or zone)
