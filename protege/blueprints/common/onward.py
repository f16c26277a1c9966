"""Takes an operator who has sent a mail to the next item that waits."""

from collections.abc import Sequence
from urllib.parse import parse_qsl, urlsplit

from flask import request, url_for
from flask import session as cookie

from protege.base.text import one_line
from protege.blueprints.common import roles
from protege.blueprints.common.area import came_from
from protege.blueprints.common.guard import operator_name
from protege.inbox import next_item

_SENT = "protege.sent"  # in the session: a sentence about the mail, and the URL of its thread


def url_after_sending(thread_id: int, anchor: str, *, to: Sequence[str], subject: str) -> str:
    """Return the URL of the next item, or of Needs you. That page will say what was sent."""
    found = next_item.after(thread_id, operator=operator_name(), without=roles.hidden_groups())
    if found is None:
        url, sequel = url_for(".home"), "No other thread is waiting for you."
    else:
        place = f"approval-{found.approval_id}" if found.approval_id else None
        url = url_for(".thread", thread_id=found.thread_id, view=_open_view(), _anchor=place)
        is_same = found.thread_id == thread_id
        sequel = "This thread still needs you." if is_same else "This is the next thread."
    say_sent(thread_id, anchor, to=to, subject=subject, sequel=sequel)
    return url


def say_sent(
    thread_id: int, anchor: str, *, to: Sequence[str], subject: str, sequel: str = ""
) -> None:
    """Have the next page say what was sent, with a link back to it."""
    text = f"You sent “{one_line(subject, 80)}” to {one_line(', '.join(to), 120)}. {sequel}"
    cookie[_SENT] = [text.strip(), url_for(".thread", thread_id=thread_id, _anchor=anchor)]


def pop_sent() -> list[str] | None:
    """Return the sentence and the URL that `say_sent` left. A live update does not use them up."""
    if _SENT not in cookie or "HX-Request" in request.headers:
        return None
    return list(cookie.pop(_SENT))


def _open_view() -> str | None:
    """Return the view of the thread list that was open on the page that sent the mail."""
    return dict(parse_qsl(urlsplit(came_from() or "").query)).get("view")
