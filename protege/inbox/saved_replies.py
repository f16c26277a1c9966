"""Saved replies, which the whole team shares. Each function writes in the caller's transaction."""

from sqlalchemy import select

from protege.base.text import one_line, storable
from protege.db.row_locks import lock_for_update
from protege.db.transactions import lock, session
from protege.errors import InvalidInput
from protege.inbox import placeholders
from protege.models import SavedReply
from protege.models.persona import unix_lines

MAX_REPLIES = 200
MAX_TITLE_LENGTH = 80
MAX_BODY_LENGTH = 5000


def by_title() -> list[SavedReply]:
    return sorted(session().scalars(select(SavedReply)), key=lambda one: one.title.casefold())


def add(*, title: str, body: str) -> SavedReply:
    reply = SavedReply()
    edit(reply, title=title, body=body)
    session().add(reply)
    return reply


def edit(reply: SavedReply, *, title: str, body: str) -> None:
    """Check the title and the text, and give them to the reply."""
    title, body = one_line(title), unix_lines(storable(body)).strip()
    _check_length(title, MAX_TITLE_LENGTH, "title", field="title")
    _check_length(body, MAX_BODY_LENGTH, "text", field="body")
    placeholders.check(body, field="body")
    lock("saved replies")
    others = session().scalars(select(SavedReply.title).where(SavedReply.id != reply.id)).all()
    if title.casefold() in map(str.casefold, others):
        raise InvalidInput("Another saved reply has this title. Choose a new one.", field="title")
    if len(others) >= MAX_REPLIES:
        raise InvalidInput(
            f"Your team has {MAX_REPLIES} saved replies, which is the limit. Delete one first.",
            field="",
        )
    reply.title, reply.body = title, body


def delete(reply: SavedReply) -> None:
    session().delete(lock_for_update(reply))


def _check_length(text: str, limit: int, noun: str, *, field: str) -> None:
    if not text:
        raise InvalidInput(f"The {noun} is empty. Write one.", field=field)
    if len(text) > limit:
        raise InvalidInput(
            f"The {noun} is too long. Shorten it to {limit:,} characters.", field=field
        )
