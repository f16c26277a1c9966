"""A database that the first release really wrote, opened by today's code."""

import csv
import os
import subprocess
import sys
import tarfile
from io import BytesIO
from pathlib import Path

import pytest
from sqlalchemy import MetaData, event, inspect, select

from protege import Context, reports
from protege.db.base import Base
from protege.rows import Attachment, Message, Run, Thread
from tests.core.trust import released_app
from tests.core.trust.released_app import ANSWER, LEO, MAYA, OMAR, db, model, receive, work
from tests.support.internals import approvals
from tests.support.tables import Approval, Memory

pytestmark = pytest.mark.slow

FIRST_RELEASE = "840ee51"
ROOT = Path(__file__).parents[3]
# What the migrations are meant to change. Every other value must stay as it was.
REWRITTEN = {
    "protege_messages": {"correspondent", "verification", "is_trusted"},
    "protege_threads": {"contact", "correspondent", "verification", "taken_by"},
    "protege_memories": {"correspondent", "is_verified"},
    "protege_participants": {"address", "is_outside", "written_to", "thread_id"},
    "protege_personas": {"daily_tokens"},
    "protege_traces": {"terms"},
}


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    archive = ["git", "-C", ROOT, "archive", FIRST_RELEASE, "protege", "migrations"]
    packed = subprocess.run(archive, capture_output=True)
    if packed.returncode:
        pytest.skip(f"This clone has no commit {FIRST_RELEASE}. Run: git fetch --unshallow")
    folder = tmp_path_factory.mktemp("release")
    with tarfile.open(fileobj=BytesIO(packed.stdout)) as files:
        for member in filter(tarfile.TarInfo.isfile, files):
            (folder / member.name).parent.mkdir(parents=True, exist_ok=True)
            (folder / member.name).write_bytes(files.extractfile(member).read())
    return folder


@pytest.fixture
def app(release, database_url, tmp_path):
    subprocess.run(
        [sys.executable, released_app.__file__, database_url, tmp_path],
        env=os.environ | {"PYTHONPATH": str(release)},
        check=True,
    )
    app = released_app.make_app(database_url, tmp_path)
    with app.app_context():
        yield app
        db.session.remove()
        db.engine.dispose()


def rows(table):
    return db.session.scalars(select(table).order_by(table.id)).all()


def values_in(tables):
    found = {}
    with db.engine.connect() as connection:
        for table in tables:
            for column in table.c:
                if column.name not in REWRITTEN.get(table.name, ()):
                    in_order = select(column).order_by(*table.primary_key)
                    found[table.name, column.name] = connection.scalars(in_order).all()
    return found


def upgrade(app):
    return app.test_cli_runner().invoke(args=["protege", "upgrade"])


def interrupt_an_upgrade(app):
    """Press Ctrl+C when most of the migrations have run."""

    def interrupt(connection, cursor, statement, *_):
        if "CREATE TABLE protege_gaps" in statement:
            raise KeyboardInterrupt

    event.listen(db.engine, "after_cursor_execute", interrupt)
    assert "Aborted" in upgrade(app).output
    event.remove(db.engine, "after_cursor_execute", interrupt)


def test_it_migrates_whole_and_its_waiting_runs_go_on(app):
    old = MetaData()
    old.reflect(db.engine, only=lambda name, _: name in Base.metadata.tables)
    assert "doubt" not in old.tables["protege_runs"].c  # so the release wrote it, and not we
    before = values_in(old.tables.values())
    tables = inspect(db.engine).get_table_names()

    interrupt_an_upgrade(app)
    assert inspect(db.engine).get_table_names() == tables
    assert upgrade(app).exit_code == 0

    assert values_in(old.tables.values()) == before
    assert rows(Attachment)[0].read() == b"It melted."
    assert [run.state for run in rows(Run)] == [*["replied"] * 4, "held", "queued"]
    client = app.test_client()
    for thread in rows(Thread):
        assert client.get(f"/protege/threads/{thread.id}").status_code == 200
    mine = client.get("/protege/threads?view=mine").text
    assert "A question from leo" in mine and "A question from omar" not in mine
    reports.catch_up()
    [*_, everything] = csv.DictReader(client.get("/protege/reports/export").text.splitlines())
    assert everything["threads"] == "4"

    # Each of the form's visitors now owns their thread and their memories.
    assert [one.contact for one in rows(Thread)[:2]] == [OMAR, LEO]
    assert [(one.correspondent, one.verification) for one in rows(Message)[:4]] == [
        *[(OMAR, "unverified")] * 2,
        *[(LEO, "unverified")] * 2,
    ]
    assert [(one.correspondent, one.is_verified) for one in rows(Memory)] == [
        (OMAR, False),
        (LEO, False),
        (MAYA, True),
    ]
    # Of the two briefs, the one whose run read a file is no longer trusted.
    assert [Context.of(run).trusted for run in rows(Run)[2:4]] == [False, True]
    assert [one.is_trusted for one in rows(Message)[4:8]] == [True, False, True, True]

    assert [one.subject for one in rows(Message) if one.is_open] == [
        "Refund me",
        "Another question",
    ]
    assert rows(Message)[0].answer_id == rows(Message)[1].id

    work(ANSWER)
    approvals.approve(rows(Approval)[0], by="Sam")
    work(ANSWER)
    assert app.extensions["refunds"] == [(MAYA, 28)]

    receive(OMAR, "again", "Any news?", "In-Reply-To: <omar@example.com>")
    work(ANSWER)
    assert "A question from omar" in model.prompt and "Signs as omar" in model.prompt
    assert "leo" not in model.prompt
    assert {run.state for run in rows(Run)} == {"replied"}
    assert not any(one.is_open for one in rows(Message))
