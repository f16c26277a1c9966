"""Leases, which give one worker at a time a run, an outbox entry or a rehearsal case.

Work can be claimed once its `due_at` has passed. A claim moves `due_at` to the end of the lease,
and the worker keeps renewing it. If the worker dies, the work becomes due again.
"""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import datetime, timedelta
from functools import cache
from typing import Any, Self, TypeVar
from uuid import uuid4

from sqlalchemy import (
    Boolean,
    ColumnElement,
    Index,
    ScalarSelect,
    Select,
    String,
    Update,
    bindparam,
    exists,
    select,
    update,
)
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import Mapped, SessionTransaction

from protege.base import state, watch
from protege.base.state import PerApp
from protege.db.base import Row, now
from protege.db.indexes import partial_index
from protege.db.statements import NOW, execute, set_committed, table_of
from protege.db.transactions import (
    begin_write,
    commit_and_release,
    guard_commits,
    has_written,
    session,
    transaction,
)
from protege.db.write_history import write_history

_MIN_WAIT = timedelta(seconds=1)
_MAX_WAIT = timedelta(minutes=5)


class LeaseLost(Exception):
    """Raised when another worker has claimed the work, or a person has stopped it."""


class _ClaimRejected(Exception):
    """Raised to roll back a claim that `Claim.may_keep` rejects."""


class Work(Row):
    __abstract__ = True

    due_at: Mapped[datetime | None]
    lease: Mapped[str | None]
    failing_since: Mapped[datetime | None]

    def back_off(self, *, retry_window: timedelta, at_least: float = 0) -> datetime | None:
        """Record a temporary failure. Return when to retry, or None once the window has passed."""
        self.failing_since = self.failing_since or now()
        outage = now() - self.failing_since
        if outage >= retry_window:
            return None
        least = timedelta(seconds=min(at_least, retry_window.total_seconds()))
        return now() + max(wait_after(outage), least)


def wait_after(outage: timedelta) -> timedelta:
    """Return the delay before a retry: about half of the outage so far, within fixed limits."""
    return min(max(outage / 2, _MIN_WAIT), _MAX_WAIT) * random.uniform(0.8, 1)


W = TypeVar("W", bound=Work)


def due_index(table: str, *columns: str) -> Index:
    """Return a partial index of the rows whose work is unfinished."""
    name = f"ix_{table}_unfinished_{'_'.join(columns)}"
    return partial_index(name, *columns, where="due_at IS NOT NULL")


def lease_end() -> datetime:
    return now() + timedelta(seconds=state.current().settings.lease_seconds)


def _our_expiring_leases() -> list[str]:
    """Return our own leases that are about to expire. We know that their workers are alive."""
    soon = now() + _MIN_WAIT
    return [lease.token for lease in list(held_leases.get()) if lease.until < soon]


def _others_could_renew() -> bool:
    """Return whether an expired lease means a dead worker, rather than an outage or a lock."""
    history = write_history.get()
    return history is None or history.is_steady


_OUR_EXPIRING_LEASES = bindparam(
    "ours", callable_=_our_expiring_leases, expanding=True, type_=String
)
_OTHERS_COULD_RENEW = bindparam("could_renew", callable_=_others_could_renew, type_=Boolean)


def is_due(table: type[Work]) -> ColumnElement[bool]:
    """Return the SQL condition for work that can be claimed now."""
    is_abandoned = table.lease.not_in(_OUR_EXPIRING_LEASES) & _OTHERS_COULD_RENEW
    return (table.due_at <= NOW) & (table.lease.is_(None) | is_abandoned)


def count_due(table: type[Work], *ready: ColumnElement[bool], limit: int) -> int:
    return len(execute(select(table.id).where(table.due_at <= NOW, *ready).limit(limit)).all())


def any_due(table: type[Work]) -> bool:
    """Return whether a claim might succeed. Unlike a claim, this needs no write lock."""
    return bool(execute(_any_due(table)).scalar())


@cache
def _any_due(table: type[Work]) -> Select[bool]:
    return select(exists().where(table.due_at <= NOW))


def first_unlocked(candidates: Select[Any]) -> ScalarSelect[Any]:
    return candidates.limit(1).with_for_update(skip_locked=True, key_share=True).scalar_subquery()


class Claim:
    """A conditional UPDATE that leases the row whose id the `candidate` subquery selects."""

    returning: tuple[Any, ...] = ()  # more columns, for `may_keep`

    def __init__(self, table: type[Work], candidate: ScalarSelect[Any], **values: Any) -> None:
        self._table = table
        self._claiming = (
            update(table)
            .where(table.id == candidate, table.due_at <= NOW)
            .values(due_at=bindparam("until"), lease=bindparam("token"), **values)
            .returning(table.id, *self.returning)
        )

    @classmethod
    def of_longest_due(cls, table: type[Work], *ready: ColumnElement[bool], **values: Any) -> Self:
        due = select(table.id).where(is_due(table), *ready).correlate(None)
        return cls(table, first_unlocked(due.order_by(table.due_at, table.id)), **values)

    def claim(self) -> "Lease | None":
        """Commit a lease on the next piece of work, or return None if none is due."""
        token = uuid4().hex
        try:
            with transaction():
                until = lease_end()
                taken = execute(self._claiming, token=token, until=until).first()
                if taken and not self.may_keep(taken):
                    raise _ClaimRejected
        except IntegrityError:  # another worker has just started a run on the same thread
            return None
        except _ClaimRejected:
            return self.claim()
        return Lease(self._table, taken.id, token, until) if taken else None

    def may_keep(self, taken: Any) -> bool:
        """Return whether to commit. Override it for a rule that concurrent claims could break."""
        return True


class Lease:
    def __init__(self, table: type[Work], work_id: int, token: str, until: datetime) -> None:
        self.table, self.id, self.token, self.until = table, work_id, token, until
        self.lost = False
        self.is_interruptible = False
        self._verified_in: SessionTransaction | None = None

    def work(self, table: type[W]) -> W:
        """Return the leased row, even if host code has closed or replaced the session."""
        if (work := session().get(table, self.id)) is None:
            raise LeaseLost  # it was deleted with its persona
        return work

    @contextmanager
    def interruptible(self) -> Iterator[None]:
        """Commit, then run a block during which a stopping worker may requeue the work."""
        commit_and_release()
        self.is_interruptible = True
        try:
            yield
        finally:
            self.is_interruptible = False

    def confirm_and_commit(self) -> None:
        """Check the lease before an action that cannot be undone, and release the connection."""
        if self.lost or self.until <= now():
            until = lease_end()
            self._update(due_at=until)
            self.until = until
        commit_and_release()

    def write(self, **values: object) -> None:
        """Update the leased row, or raise `LeaseLost`. The commit then needs no lease check."""
        self._update(**values)
        set_committed(self.work(self.table), values)

    def release_in_transaction(self, *, due_at: datetime | None, **values: object) -> None:
        """End the lease when the caller commits. The work is next due at `due_at`, or never."""
        begin_write()
        session().flush()
        self.write(lease=None, due_at=due_at, **values)
        guard_commits(None)

    def release_and_commit(self, *, due_at: datetime | None = None, **values: object) -> None:
        """End the lease now. The work is next due at `due_at`, or never."""
        with transaction():
            self.release_in_transaction(due_at=due_at, **values)

    def fence(self) -> None:
        """Before a commit that writes, lock the leased row, or raise `LeaseLost`."""
        own = session()
        if self._verified_in is not own.get_transaction() and (self.lost or has_written()):
            begin_write()
            own.flush()
            self._update(lease=self.token)

    def _update(self, **values: object) -> None:
        if self.until - now() < (lease_end() - now()) / 2:  # renewal skips a locked row
            values.setdefault("due_at", lease_end())
        values |= {"work_id": self.id, "token": self.token}
        if not begin_write().execute(_update_if_held(self.table), values).rowcount:
            self.lost = True
            raise LeaseLost
        if not (own := session()).in_nested_transaction():
            self._verified_in = own.get_transaction()


@cache
def _update_if_held(work: type[Work]) -> Update:
    table = table_of(work)
    is_held = table.c.id == bindparam("work_id"), table.c.lease == bindparam("token")
    return table.update().where(*is_held)


held_leases: PerApp[set[Lease]] = PerApp(set)  # by the threads of this process
_current: ContextVar[Lease | None] = ContextVar("protege.lease", default=None)


def current_lease() -> Lease | None:
    return _current.get()


@contextmanager
def leased(lease: Lease) -> Iterator[None]:
    """Keep the lease renewed during the block, and refuse every commit once it is lost."""
    guard_commits(lease.fence)
    held_leases.get().add(lease)
    token = _current.set(lease)
    if watched := watch.current():
        watched.lease = lease
    try:
        yield
    finally:
        if watched:
            watched.lease = None
        _current.reset(token)
        held_leases.get().discard(lease)
        guard_commits(None)
        session().rollback()


def renew_leases() -> None:
    """Extend this process's leases and commit. Mark those that it no longer holds as lost."""
    if history := write_history.get():
        begin_write().execute(select(1))  # a connection from the pool may be dead
        history.record_write()
    leases = list(held_leases.get())
    for table in {lease.table for lease in leases}:
        held = [lease for lease in leases if lease.table is table]
        with transaction():
            until = lease_end()
            renewed, kept = _renew(table, held, until)
        for lease in held:
            lease.until = until if lease.token in renewed else lease.until
            lease.lost = lease.lost or lease.token not in kept


def _renew(table: type[Work], held: list[Lease], until: datetime) -> tuple[set[Any], set[Any]]:
    """Return the tokens of the leases that were extended, and of all that are still ours."""
    are_ours = (
        table.id.in_([lease.id for lease in held]),
        table.lease.in_([lease.token for lease in held]),
    )
    # A slow tool may have locked its run's row. Nobody can claim a locked row, so skip it.
    unlocked = select(table.id).where(*are_ours).correlate(None)
    renewing = (
        update(table)
        .where(table.id.in_(unlocked.with_for_update(skip_locked=True, key_share=True)))
        .values(due_at=until)
        .returning(table.lease)
    )
    renewed = set(execute(renewing).scalars())
    if len(renewed) == len(held):
        return renewed, renewed
    return renewed, set(execute(select(table.lease).where(*are_ours)).scalars())
