"""The audit log. Each change made in the console is recorded in the same transaction.

A request that tries to commit a change to Protege's tables without a record raises an error.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps

from flask import has_request_context, redirect, request, url_for
from flask.typing import ResponseReturnValue
from sqlalchemy import Connection, UpdateBase, event
from sqlalchemy.orm import Session, SessionTransaction
from werkzeug import Response

from protege import signals
from protege.base.text import one_line
from protege.blueprints.common.area import Area, View, came_from
from protege.blueprints.common.flashes import flash
from protege.blueprints.common.guard import operator_name
from protege.db.base import Row
from protege.db.transactions import session, transaction
from protege.errors import InvalidInput
from protege.models import Base, Change, MemberAlert, Thread

_Action = Callable[..., None]

_WRITTEN = "protege.written"  # a key in the `info` of a session
_IS_WATCHED = "protege.is_watched"  # a key in the request's environ


def commit(text: str, *, about: Row | None = None, quietly: bool = False) -> None:
    """Commit the view's changes with a sentence for the log, such as "Deleted Scout."

    Open pages are refreshed. The next page also shows the sentence, unless `quietly` is set.
    """
    with transaction(keep_loaded=False):
        session().flush()
        table, row_id = (about.__tablename__, about.id) if about else (None, None)
        thread_id = row_id if isinstance(about, Thread) else getattr(about, "thread_id", None)
        session().add(
            Change(operator=operator_name(), text=one_line(text), table=table, row_id=row_id)
        )
    signals.refresh_pages(thread_id)
    if not quietly:
        flash(one_line(text, 300))


@contextmanager
def flashing_errors() -> Iterator[None]:
    """Roll back on `InvalidInput` and flash its message, for a button that has no form."""
    try:
        yield
    except InvalidInput as error:
        session().rollback()
        flash(str(error), tone="bad")


def back(otherwise: str | None = None) -> Response:
    """Redirect to the console page that the button was on."""
    return redirect(came_from() or otherwise or url_for(".home"), 303)


def button(area: Area, rule: str, *, then: View | None = None) -> Callable[[_Action], View]:
    """Register a function as the POST route of a button. An `InvalidInput` is flashed.

    The response is `back()`, or else what `then` returns when given the ids in the URL.
    """

    def register(action: _Action) -> View:
        @wraps(action)
        def view(**arguments: object) -> ResponseReturnValue:
            with flashing_errors():
                action(**arguments)
            return then(**request.view_args or {}) if then else back()

        return area.post(rule)(view)

    return register


def watch() -> None:
    """Track the writes of this request's session. Signal receivers' sessions are exempt."""
    own, request.environ[_IS_WATCHED] = session(), True
    if begun := own.get_transaction():  # by `authorize`, or by a `before_request` of the host's
        _note_writes(own, begun, own.connection(bind_arguments={"mapper": Change}))
    event.listen(own, "after_begin", _note_writes)
    event.listen(own, "before_commit", _require_audit_record)


def _note_writes(own: Session, transaction: SessionTransaction, connection: Connection) -> None:
    """Record the tables written. Listen on the connection, since Core writes skip the session."""
    if transaction.parent is not None:
        return
    written: list[str] = own.info.setdefault(_WRITTEN, {}).setdefault(transaction, [])
    savepoints: list[int] = []

    def note(_: Connection, statement: object, *__: object) -> None:
        # In a host's tests, one session can outlive its request and serve the next one's guard.
        is_watched = has_request_context() and _IS_WATCHED in request.environ
        # Signing in needs no record, and has no operator name yet.
        if isinstance(statement, UpdateBase) and is_watched and operator_name():
            written.append(statement.table.description)

    def forget(*_: object) -> None:
        del written[savepoints.pop() :]

    event.listen(connection, "after_execute", note)
    event.listen(connection, "savepoint", lambda *_: savepoints.append(len(written)))
    event.listen(connection, "release_savepoint", lambda *_: savepoints.pop())
    event.listen(connection, "rollback_savepoint", forget)


def _require_audit_record(own: Session) -> None:
    if own.in_nested_transaction():
        return
    own.flush()
    tables = Base.metadata.tables.keys() & own.info.get(_WRITTEN, {}).get(own.get_transaction(), ())
    tables.discard(MemberAlert.__tablename__)  # reading an alert changes nothing for anyone else
    if tables and Change.__tablename__ not in tables:
        raise RuntimeError(
            f"{request.endpoint} tried to commit a change to {', '.join(sorted(tables))} with no "
            "record in the log. Leave the transaction open, and end it with audit.commit."
        )
