"""The work queues, and the interface through which lower layers reach this process's worker."""

from collections.abc import Callable
from enum import StrEnum
from threading import Event
from typing import NamedTuple, Protocol
from uuid import uuid4

from protege.base.state import PerApp
from protege.db.lease import Lease, Work, lease_end
from protege.db.transactions import after_commit, is_in_block


class Queue(StrEnum):
    """Each queue has its own threads, so a slow model delays no mail, and a slow relay no run."""

    RUNS = "runs"
    OUTBOX = "outbox"
    REHEARSALS = "rehearsals"
    IMPORTS = "imports"


class Slot(NamedTuple):
    """A worker thread that is reserved for one piece of work. Call `start` or `cancel`, once."""

    start: Callable[[Lease], object]
    cancel: Callable[[], object]


class LocalWorker(Protocol):
    """The part of `workers.Worker` that lower layers need."""

    stopping: Event

    @property
    def is_working(self) -> bool: ...

    def wake(self, queue: Queue) -> None: ...
    def reserve(self, queue: Queue) -> Slot | None: ...


local_worker: PerApp[LocalWorker] = PerApp()


def wake_after_commit(queue: Queue) -> None:
    worker = local_worker.get()
    after_commit(lambda: worker.wake(queue))


def claim_at_once(work: Work, queue: Queue) -> bool:
    """Lease new work to a free thread of this process, and return whether there was one.

    The thread starts when the work is committed, which saves a separate claim. This happens only
    inside `transaction`, because the host's own transaction may stay open longer than a lease.
    """
    if not is_in_block() or (slot := local_worker.get().reserve(queue)) is None:
        return False
    work.lease, work.due_at = token, until = uuid4().hex, lease_end()
    after_commit(
        lambda: slot.start(Lease(type(work), work.id, token, until)), otherwise=slot.cancel
    )
    return True
