"""Keep work alive while a slow tool holds SQLite's only write lock.

Work under a lease waits for the lock without a time limit, because giving up would interrupt it.
No lease can be renewed during that wait, and `write_history` allows for that.
"""

import re
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from threading import Lock
from time import monotonic
from typing import Any

from sqlalchemy import Engine, event

from protege.base import watch
from protege.base.state import PerApp
from protege.db.pool_share import Checkout

WAIT_SECONDS = 30
_TRY_SECONDS = 0.2
_WRITE = re.compile(
    r"\s*(?:(?P<is_begin>BEGIN\s+(?:IMMEDIATE|EXCLUSIVE))|INSERT|UPDATE|DELETE|REPLACE|CREATE"
    r"|DROP|ALTER|WITH\b.*\b(?:INSERT|UPDATE|DELETE))\b",
    re.IGNORECASE | re.DOTALL,
)

writer: PerApp[Lock] = PerApp(Lock)  # the threads of one process take turns to write


def retry_busy_writes(engine: Engine) -> None:
    """Make a worker's writes to this SQLite database wait for the lock, including a tool's."""

    def execute(name: str, cursor: sqlite3.Cursor, statement: str, *rest: Any) -> bool:
        checkout = _checkout_of(cursor)
        if not checkout or checkout.has_write_lock or not (write := _WRITE.match(statement)):
            return False
        attempt = partial(getattr(engine.dialect, name), cursor, statement, *rest)
        _write_with_retries(checkout, attempt, bool(write["is_begin"]))
        return True

    for name in ("do_execute", "do_executemany", "do_execute_no_params"):
        event.listen(engine, name, partial(execute, name))


def _checkout_of(cursor: sqlite3.Cursor) -> Checkout | None:
    if (own := watch.current()) is None or own.lease is None:
        return None
    own.raise_if_abandoned()
    return next(
        (checkout for checkout in own.checkouts if checkout.driver is cursor.connection), None
    )


def _write_with_retries(checkout: Checkout, execute: Callable[[], object], is_begin: bool) -> None:
    """Run the first write of a transaction, and repeat it until it gets the lock."""
    own, driver = checkout.watch, checkout.driver
    checkout.writing_since, changes, began = None, driver.total_changes, monotonic()
    # A thread that holds another write lock may be in a deadlock, so its wait has a limit.
    has_another_lock = any(other.has_write_lock for other in own.checkouts)
    while True:
        tried_at = monotonic()
        try:
            with (
                own.waiting() if is_begin and not has_another_lock else _short_busy_timeout(driver)
            ):
                execute()
        except sqlite3.OperationalError as error:
            # SQLite fails at once if waiting cannot help, such as after a read that is now stale.
            has_waited = monotonic() - tried_at >= _TRY_SECONDS / 2
            is_busy = error.sqlite_errorcode == sqlite3.SQLITE_BUSY and has_waited
            gives_up = has_another_lock and monotonic() - began > WAIT_SECONDS
            if not is_busy or gives_up or driver.total_changes != changes:
                raise
            own.raise_if_abandoned()
            if not (is_begin or has_another_lock):
                own.exclude_wait(monotonic() - tried_at)
        else:
            checkout.writing_since = monotonic()
            return


@contextmanager
def _short_busy_timeout(driver: sqlite3.Connection) -> Iterator[None]:
    """Make SQLite give up early, so that a wait for the lock can be told from a slow statement."""
    [timeout] = driver.execute("PRAGMA busy_timeout").fetchone()
    driver.execute(f"PRAGMA busy_timeout = {_TRY_SECONDS * 1000:.0f}").close()
    try:
        yield
    finally:
        driver.execute(f"PRAGMA busy_timeout = {timeout}").close()
