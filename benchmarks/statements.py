"""The SQL statements and write transactions that one mail costs.

Run it as `python -m benchmarks.statements`. The mail is that of `benchmarks.mail`, and so is the
app, on SQLite. The counts do not depend on the machine's speed.
"""

import os
import re
import tempfile
import threading
from contextlib import ExitStack

from sqlalchemy import Engine, event

from benchmarks.rig import HOST, World, print_table
from protege.cli import processes
from protege.models import schema
from tests.support.waiting import wait_until

_WARM_UP = 3  # the first mails also set up connections and fill caches
_WORKING = {"protege-runs", "protege-outbox"}  # the names of threads


def answer_one_mail(world: World, port: int) -> None:
    world.round_trip(port)
    wait_until(lambda: not _WORKING & {one.name for one in threading.enumerate()}, timeout=60)


def record_one_mail(world: World, port: int) -> list[tuple[str, str]]:
    """Return each statement with its thread's name. The worker's timed chores are left out."""
    statements = []

    @event.listens_for(Engine, "before_cursor_execute")
    def record(_: object, __: object, statement: str, *___: object) -> None:
        if (thread := threading.current_thread().name) != "protege-background":
            statements.append((thread, " ".join(statement.split())))

    answer_one_mail(world, port)
    return statements.copy()


def main() -> None:
    world = World()
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="protege-bench-"))
        os.environ.update(world.settings, INSTANCE_PATH=folder, FLASK_SKIP_DOTENV="1")
        os.environ["SAMPLE_HISTORY"] = "0"
        from app import app, open_shop  # it reads its settings as it is imported

        with app.app_context():
            schema.upgrade()
            open_shop()
            port = processes.listen_for_mail(stack, HOST, 0, option="a free port").port
            processes.start_worker(stack)
        for _ in range(_WARM_UP):
            answer_one_mail(world, port)
        statements = record_one_mail(world, port)

    rows = [
        [name, re.sub(r"^SELECT .*? FROM", "SELECT ... FROM", sql)[:90]] for name, sql in statements
    ]
    print_table(["Thread", "Statement"], rows)
    # Each of Protege's write transactions starts with BEGIN IMMEDIATE. A read sends no BEGIN.
    writes = sum(sql.startswith("BEGIN") for _, sql in statements)
    print_table(
        ["Statements, with BEGIN and without COMMIT", "Write transactions"],
        [[len(statements), writes]],
    )


if __name__ == "__main__":
    main()
