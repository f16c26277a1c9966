"""A bounded number of threads for one queue."""

import logging
from collections.abc import Callable
from functools import partial
from threading import Condition, Thread
from time import monotonic

from flask import Flask

from protege.base import state, watch
from protege.base.watch import Abandoned, Watch
from protege.db.lease import Lease, any_due
from protege.db.queues import Queue, Slot, local_worker
from protege.knowledge.web import job as imports
from protege.rehearsal import cases
from protege.runs import runner
from protege.workers import delivery
from protege.workers.watchdog import Watchdog

log = logging.getLogger(__name__)

_DO_NEXT: dict[Queue, Callable[[], bool]] = {
    Queue.RUNS: runner.run_next,
    Queue.OUTBOX: delivery.deliver_next,
    Queue.REHEARSALS: cases.rehearse_next,
    Queue.IMPORTS: imports.import_next,
}
_DO_CLAIMED: dict[Queue, Callable[[Lease], object]] = {
    Queue.RUNS: runner.run_claimed,
    Queue.OUTBOX: delivery.deliver_claimed,
}


def work(queue: str) -> None:
    """Do the queue's work until none is due."""
    while not local_worker.get().stopping.is_set() and _attempt(queue, _DO_NEXT[Queue(queue)]):
        pass


def _work_on_claimed(queue: Queue, lease: Lease) -> None:
    """Do work that is claimed already, and then any that has had to wait for it."""

    def piece() -> bool:
        _DO_CLAIMED[queue](lease)
        return any_due(lease.table)

    if _attempt(queue, piece):
        work(queue)


def _attempt(queue: str, piece: Callable[[], bool]) -> bool:
    """Do one piece of work, with its own session and `g`. Return whether to look for more."""
    try:
        with state.app().app_context():
            return piece()
    except (Exception, Abandoned):
        if not ((current := watch.current()) and current.is_abandoned):
            log.exception("Work on the %s queue failed. It will be retried.", queue)
        return False


class Pool:
    def __init__(self, app: Flask, queue: Queue, size: int, watchdog: Watchdog) -> None:
        self.queue, self.size = queue, size
        self._app, self._watchdog = app, watchdog
        self._watches: set[Watch] = set()  # one for each busy or reserved thread
        self._changed = Condition()
        self._missed_a_wake = False

    @property
    def busy(self) -> int:
        return len(self._watches)

    def is_stuck(self, *, seconds: float) -> bool:
        """Return whether the pool is full, and no thread has made progress for `seconds`."""
        with self._changed:
            watches = list(self._watches)
        is_full = len(watches) >= self.size
        return is_full and not any(_is_progressing(one, seconds) for one in watches)

    def wake(self) -> None:
        """Look for work on a thread, if one is free. If not, the next thread to end does so."""
        with self._changed:
            if self.busy >= self.size:
                self._missed_a_wake = True
                return
            self._watches.add(watched := Watch())
        self._start_thread(partial(work, self.queue), watched)

    def reserve(self) -> Slot | None:
        """Reserve a thread for work that is about to be stored, unless older work is waiting."""
        with self._changed:
            if self.busy >= self.size or self._missed_a_wake:
                return None
            self._watches.add(watched := Watch())
        job = partial(_work_on_claimed, self.queue)
        return Slot(
            start=lambda lease: self._start_thread(partial(job, lease), watched),
            cancel=lambda: self._free_slot(watched),
        )

    def wait_for_room(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self.busy < self.size)

    def _start_thread(self, job: Callable[[], object], watched: Watch) -> None:
        # A daemon, so that a model that hangs cannot keep the process from ending.
        name = f"protege-{self.queue}"
        try:
            Thread(target=self._run, args=[job, watched], name=name, daemon=True).start()
        except RuntimeError:  # this may follow a commit, which must still count as a success
            log.exception("No thread could start on the %s queue. Its work will wait.", self.queue)
            with self._changed:
                self._watches.remove(watched)
                self._changed.notify_all()

    def _run(self, job: Callable[[], object], watched: Watch) -> None:
        with self._watchdog.watching(watched, on_exit=lambda: self._free_slot(watched)):
            try:
                with self._app.app_context():
                    job()
            except Exception:
                log.exception("A job of the %s queue failed.", self.queue)

    def _free_slot(self, watched: Watch) -> None:
        with self._changed:
            self._watches.remove(watched)
            self._changed.notify_all()
            again, self._missed_a_wake = self._missed_a_wake, False
        if again:
            self.wake()


def _is_progressing(watched: Watch, seconds: float) -> bool:
    """Return whether a thread has used the database lately, or is waiting on the model."""
    is_waiting = (lease := watched.lease) is not None and lease.is_interruptible
    return not watched.is_abandoned and (is_waiting or monotonic() - watched.active_at < seconds)
