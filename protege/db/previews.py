"""Lets a preview or a rehearsal run the host's resolvers without storing what they write."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from sqlalchemy import event
from sqlalchemy.orm import Session

from protege.db.transactions import commit_and_release, session

_previewing = ContextVar("previewing", default=False)


class CommitRefused(Exception):
    """A resolver tried to store something during a preview or a rehearsal."""


@contextmanager
def storing_nothing() -> Iterator[None]:
    """Turn the session's commits into flushes, refuse any other commit, and roll back after."""
    own = session()
    vars(own)["commit"] = own.flush
    token = _previewing.set(True)
    try:
        yield
    finally:
        _previewing.reset(token)
        del vars(own)["commit"]
        session().rollback()


def release_connection() -> None:
    """Return the connection to the pool. Pending work is committed, but a preview's is undone."""
    if _previewing.get():
        session().rollback()  # a preview's commit only flushes, and keeps the connection
    else:
        commit_and_release()


@event.listens_for(Session, "before_commit")
def _refuse_commit(_: Session) -> None:
    # This listens to every session, because a resolver may open one of its own.
    if _previewing.get():
        raise CommitRefused("A preview stores nothing. In a run, this commit would go through.")
