"""Fill a database quickly, by creating its indexes and foreign keys after its rows."""

from collections.abc import Iterator
from contextlib import contextmanager

import sqlalchemy as sa

from benchmarks.console import scratch, year
from benchmarks.console.rows import OPERATORS, Rows
from protege import knowledge, models
from protege.base import state
from protege.db.search import ddl
from protege.inbox import team


def fill(messages: int) -> None:
    """Fill the current app's empty database with the messages, and a tenth as many traces."""
    _create_personas()
    engine = state.current().db.engine
    engine.dispose()  # SQLite can change its journal mode only with no other connection open
    tuned = _on_sqlite if engine.dialect.name == "sqlite" else _on_postgresql
    indexes = [index for table in models.Base.metadata.sorted_tables for index in table.indexes]
    with engine.begin() as connection, tuned(connection), scratch.loaded(connection, messages):
        if engine.dialect.name == "sqlite":
            # SQLite chooses between two equally good indexes by their order, so keep that.
            names = connection.exec_driver_sql("SELECT name FROM sqlite_master").scalars().all()
            indexes.sort(key=lambda index: names.index(index.name))
        for index in indexes:
            index.drop(connection)
        Rows(connection, traces=messages // 10).insert()
        for index in indexes:
            index.create(connection)
    engine.dispose()


def add_knowledge() -> None:
    """Add an article, a gap and a proposal, so that each page of Knowledge has a row to show."""
    session = state.current().db.session
    run = session.scalar(sa.select(models.Run).order_by(models.Run.id.desc()).limit(1))
    gap = models.Gap(
        run=run,
        message_id=run.message_id,
        thread_id=run.thread_id,
        reason=models.GapReason.HANDED_OFF,
        question="Are dogs allowed?",
        group_id=1,
        has_news=False,
    )
    session.add(
        models.Proposal(
            gap=gap,
            thread_id=run.thread_id,
            group_id=1,
            state=models.ProposalState.PENDING,
            title="Dogs",
            text="Dogs are welcome.",
            due_at=None,
        )
    )
    site = "https://help.thescoop.example/"
    session.add(models.Source(kind=models.SourceKind.WEBSITE, location=site, due_at=None))
    knowledge.save(key="delivery", title="Delivery", text="We deliver on weekdays.")
    session.close()


def _create_personas() -> None:
    agents = state.current().extension
    for number in (*year.PERSONAS, year.QUIET_PERSONA):
        address = f"desk{number}@thescoop.example"
        persona = agents.create_persona(
            name=f"Desk {number}", address=address, instructions="Help.", daily_tokens="1000b"
        )
        agents.create_responsibility(
            persona=persona, name="Stock", instructions="Count the tubs.", cron="@yearly"
        )
    for email in OPERATORS:
        team.record(email, name="", role=models.Role.ADMIN)
    state.current().db.session.add(models.SavedReply(title="Sorry", body="We are sorry."))
    state.current().db.session.add(models.Domain(name="thescoop.example"))
    state.current().db.session.commit()
    state.current().db.session.close()


@contextmanager
def _on_sqlite(connection: sa.Connection) -> Iterator[None]:
    for setting in ("journal_mode = OFF", "synchronous = OFF", "cache_size = -500000"):
        connection.exec_driver_sql(f"PRAGMA {setting}")
    yield


@contextmanager
def _on_postgresql(connection: sa.Connection) -> Iterator[None]:
    run = connection.exec_driver_sql
    for setting in ("work_mem = '256MB'", "maintenance_work_mem = '1GB'", "jit = off"):
        run(f"SET LOCAL {setting}")
    keys = run(
        "SELECT conrelid::regclass, conname, pg_get_constraintdef(oid) FROM pg_constraint "
        "WHERE contype = 'f'"
    ).all()
    for table, name, _ in keys:
        run(f"ALTER TABLE {table} DROP CONSTRAINT {name}")
    for table in ddl.indexed_tables():
        run(f"DROP INDEX {ddl.index_of(table)}")
    yield
    for statement in ddl.statements("postgresql"):
        run(statement)
    for table, name, rule in keys:
        run(f"ALTER TABLE {table} ADD CONSTRAINT {name} {rule}")
    for table in (one for one in models.Base.metadata.sorted_tables if "id" in one.c):
        sequence = sa.func.pg_get_serial_sequence(table.name, "id")
        connection.execute(sa.select(sa.func.setval(sequence, sa.func.max(table.c.id))))
