"""Prepares the test's database, and cleans up the work that the test leaves in it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from sqlalchemy import Engine, func, inspect, select, update

from protege.base import cache, state
from protege.core import run_states, thread_states
from protege.db.base import Row
from protege.db.search import ddl
from protege.db.transactions import begin_write, session
from protege.errors import ConfigurationError
from protege.models import Base, Heartbeat, Notice, Run, RunState, Step, Thread, schema
from protege.models.message import Delivery, DeliveryState, Message, OutboxEntry

_ENDED = "The test ended first."
_OWN_DATABASE = "Give the tests a database of their own, in SQLALCHEMY_DATABASE_URI."


@dataclass(frozen=True)
class Before:
    """The highest ids before the test began. Rows with higher ids belong to the test."""

    message: int
    run: int
    step: int


@contextmanager
def prepared() -> Iterator[Before]:
    """Create or upgrade Protege's tables. Afterwards drop them, or cancel the test's work."""
    engine = state.current().db.engine
    if not isinstance(engine, Engine):
        raise ConfigurationError(
            "The app's engine has been replaced by a connection, and runs need to commit. "
            "Use a new database for each test, in place of a transaction that is rolled back."
        )
    session().commit()
    if has_tables := _has_tables():
        _refuse_if_in_use(engine)
    if not has_tables or schema.status(engine) is schema.Status.BEHIND:
        session().rollback()
        schema.upgrade()
    cache.forget_all()  # the last test's articles and tags may have gone with its tables
    before = Before(message=_last_id(Message), run=_last_id(Run), step=_last_id(Step))
    session().commit()
    try:
        yield before
    finally:
        session().rollback()
        if not has_tables:
            _drop_tables()
        elif _has_tables():
            _cancel_work(before)
        session().commit()


def _has_tables() -> bool:
    return inspect(session().connection()).has_table(schema.VERSION_TABLE)


def _last_id(table: type[Row]) -> int:
    return session().scalar(select(func.max(table.id))) or 0


def _refuse_if_in_use(engine: Engine) -> None:
    where = engine.url.set(query={}).render_as_string(hide_password=True)
    if session().scalar(select(Heartbeat.worker).where(Heartbeat.is_recent()).limit(1)):
        raise ConfigurationError(
            f"A worker is using {where}, and would answer the test's mail for real. {_OWN_DATABASE}"
        )
    for table in (Run, OutboxEntry, Notice):
        if session().scalar(select(table.id).where(table.due_at.is_not(None)).limit(1)):
            raise ConfigurationError(
                f"Runs or mail are queued in {where}, and the kit would use them up. "
                f"{_OWN_DATABASE} If the test queued them, do that inside the kit."
            )


def _cancel_work(before: Before) -> None:
    """Cancel queued work, which a real worker would pick up and the next kit would refuse."""
    queued = (Run.id > before.run) & Run.due_at.is_not(None)
    run_states.end_silently(queued, RunState.STOPPED, _ENDED)
    following_up = Thread.follow_up_cause_id > before.message, Thread.follow_up_at.is_not(None)
    for thread in session().scalars(select(Thread).where(*following_up)).all():
        thread_states.clear_follow_up(thread)
    over = {"due_at": None, "lease": None}
    not_sent = {"state": DeliveryState.NOT_SENT, "detail": _ENDED}
    is_open = Delivery.state.in_([one for one in DeliveryState if one.is_open])
    for change in (
        update(OutboxEntry).where(OutboxEntry.message_id > before.message).values(**over),
        update(Delivery).where(Delivery.message_id > before.message, is_open).values(**not_sent),
        update(Notice).where(Notice.due_at.is_not(None)).values(**over, **not_sent),
    ):
        begin_write().execute(change)


def _drop_tables() -> None:
    connection = begin_write()
    if connection.dialect.name == "sqlite":
        indexes = [*map(ddl.index_of, ddl.indexed_tables()), ddl.REMOVALS]
    else:  # a session that the test has left open would make this wait for ever
        connection.exec_driver_sql("SET LOCAL lock_timeout = '10s'")
        indexes = []
    tables = [table.name for table in reversed(Base.metadata.sorted_tables)]
    for name in (*tables, *indexes, schema.VERSION_TABLE):
        connection.exec_driver_sql(f"DROP TABLE IF EXISTS {name}")
    # The next kit's rows will have the same ids.
    for row in [row for row in session() if isinstance(row, Base)]:
        session().expunge(row)
