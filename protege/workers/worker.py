"""One process's worker: its thread pools, its mailbox pollers and its periodic tasks."""

import atexit
import logging
import os
import socket
import time
from collections.abc import Callable
from functools import partial
from threading import Event, Lock, Thread
from typing import cast
from uuid import uuid4

from flask import Flask
from sqlalchemy import Engine
from sqlalchemy.exc import SQLAlchemyError

from protege import privacy, reports, traces
from protege.base import state
from protege.base.config import Settings
from protege.base.watch import Watch
from protege.db import pool_share, sqlite_lock
from protege.db.lease import Lease, Work, count_due, held_leases, renew_leases
from protege.db.queues import Queue, Slot, local_worker
from protege.db.transactions import session, spare_engine, use_engine
from protege.db.write_history import WriteHistory, write_history
from protege.inbox import alerts, member_alerts, snoozing
from protege.inbox.needs_you import days
from protege.ingress.imap import Poller
from protege.knowledge import embeddings
from protege.knowledge.web import job as imports
from protege.learning import proposing
from protege.mail.outbound import concurrency, smtp_pool
from protege.models import MailboxRecord, Notice, OutboxEntry, Proposal, RehearsalCase, Run, Source
from protege.models.heartbeat import BEAT, STUCK_SECONDS
from protege.rehearsal import cases
from protege.runs import follow_ups, runner, scheduler
from protege.runs.queue import MAY_START
from protege.workers import rq
from protege.workers.heartbeat import beat, sign_off
from protege.workers.pool import Pool
from protege.workers.watchdog import TICK_SECONDS, Watchdog

log = logging.getLogger(__name__)

SWEEP_SECONDS = 1
GRACE_SECONDS = 25  # for tools and deliveries under way; supervisors tend to allow 30
_PRUNE_SECONDS = 3600
_MAX_ABANDONED_PER_SLOT = 4  # threads that timed out, for each unit of concurrency
_POLLER_GRACE_SECONDS = 5  # after that, a mailbox is released when its lease expires
_REQUEUE: dict[type[Work], Callable[[Lease], object]] = {
    Run: runner.requeue,
    RehearsalCase: cases.requeue,
    Source: imports.requeue,
}


class Worker:
    """Every process has a worker, which can wake others. It does work only after `start`."""

    def __init__(self, app: Flask, settings: Settings) -> None:
        self._app, self._settings = app, settings
        self._watchdog = Watchdog(app, max_abandoned=_MAX_ABANDONED_PER_SLOT * settings.concurrency)
        sizes = {
            Queue.RUNS: settings.concurrency,
            Queue.OUTBOX: concurrency.MAX_UNDER_WAY,
            Queue.REHEARSALS: cases.max_concurrent(settings),
            Queue.IMPORTS: imports.MAX_AT_ONCE,
        }
        self._pools = {one: Pool(app, one, size, self._watchdog) for one, size in sizes.items()}
        self._waker = rq.Waker(settings.redis_url) if settings.redis_url else None
        self._start_stop_lock = Lock()
        self._task_threads: list[Thread] = []
        self._pollers: list[Thread] = []
        self._spare_engine: Engine | None = None
        self._spare_lock = Lock()  # so that the spare engine needs only one connection
        self._shares: list[pool_share.PoolShare] = []
        self._stopped = Event()
        self.stopping = Event()

    @property
    def is_working(self) -> bool:
        return bool(self._task_threads) and not self.stopping.is_set()

    def wake(self, queue: Queue) -> None:
        # A worker delivers its own runs' mail, since an RQ job costs more than the delivery.
        if self.is_working and (self._waker is None or queue is Queue.OUTBOX):
            self._pools[queue].wake()
        elif self._waker:
            self._waker.wake(queue)

    def reserve(self, queue: Queue) -> Slot | None:
        return self._pools[queue].reserve() if self.is_working else None

    def start(self, *, serves_pages: bool = True) -> None:
        """Start the worker's threads, unless it has been started before.

        If the process serves pages, a third of each connection pool is left for them.
        """
        with self._start_stop_lock:
            if self._task_threads or self.stopping.is_set():
                return
            self._name = f"{socket.gethostname()}:{os.getpid()}:{uuid4().hex[:6]}"
            with self._app.app_context():
                self._share_the_databases(serves_pages=serves_pages)
            self._task_threads = [
                self._every(TICK_SECONDS, self._watchdog.tick, until=self._stopped),
                self._every(SWEEP_SECONDS, self._sweep, until=self.stopping),
                self._every(BEAT.total_seconds(), self._beat, until=self.stopping),
                self._every(self._settings.lease_seconds / 4, self._renew, until=self._stopped),
                self._every(SWEEP_SECONDS, smtp_pool.close_idle, until=self.stopping),
                self._every(_PRUNE_SECONDS, privacy.prune, until=self.stopping),
                self._every(alerts.TICK_SECONDS, alerts.tick, until=self.stopping),
                self._every(snoozing.TICK_SECONDS, snoozing.tick, until=self.stopping),
                self._every(member_alerts.TICK_SECONDS, member_alerts.tick, until=self.stopping),
                self._every(days.TICK_SECONDS, days.tick, until=self.stopping),
                self._every(proposing.TICK_SECONDS, proposing.tick, until=self.stopping),
                self._every(reports.TICK_SECONDS, reports.tick, until=self.stopping),
                self._every(traces.TICK_SECONDS, traces.tick, until=self.stopping),
            ]
            if self._settings.embedding_model:
                embed = partial(embeddings.tick, self.stopping)
                self._task_threads += [self._every(SWEEP_SECONDS, embed, until=self.stopping)]
            for mailbox in self._settings.mailboxes:
                poll = Poller(mailbox, self.stopping).poll_if_due
                seconds = min(mailbox.poll_seconds, SWEEP_SECONDS)
                self._pollers.append(self._every(seconds, poll, until=self.stopping))
            if url := self._settings.redis_url:
                for pool in self._pools.values():
                    _spawn(rq.listen, url, pool, self.stopping)
                self._task_threads.append(_spawn(rq.announce, url, self._is_busy, self.stopping))
            atexit.register(self.stop)

    def stop(self) -> None:
        """Take no more work, let tools and deliveries finish, and queue unfinished runs again."""
        with self._start_stop_lock:
            if not self.is_working:
                return
            self.stopping.set()
        atexit.unregister(self.stop)
        deadline = time.monotonic() + GRACE_SECONDS
        while self._attempt(self._requeue_and_check_busy) and time.monotonic() < deadline:
            time.sleep(0.05)
        deadline = min(deadline, time.monotonic() + _POLLER_GRACE_SECONDS)
        for poller in self._pollers:
            poller.join(max(deadline - time.monotonic(), 0))
        self._stopped.set()
        for thread in self._task_threads:
            thread.join(SWEEP_SECONDS)
        self._attempt(smtp_pool.close_idle)
        self._attempt(lambda: sign_off(self._name))
        if self._spare_engine:
            self._spare_engine.dispose()
        for share in self._shares:
            share.close()

    def _share_the_databases(self, *, serves_pages: bool) -> None:
        current = state.current()
        for engine in filter(pool_share.is_shareable, current.db.engines.values()):
            self._shares.append(pool_share.PoolShare(engine, serves_pages=serves_pages))
            if engine.dialect.name == "sqlite":
                sqlite_lock.retry_busy_writes(engine)
        if pool_share.is_shareable(current.db.engine):
            self._spare_engine = spare_engine()
            write_history.set(self._app, WriteHistory(self._settings.lease_seconds))

    def _requeue_and_check_busy(self) -> bool:
        """Queue the work that only waits on a model or a site. Return whether any other is left."""
        outside_pools = MailboxRecord, Proposal
        leases = [one for one in list(held_leases.get()) if one.table not in outside_pools]
        for lease in leases:
            if lease.is_interruptible and not lease.lost:
                _REQUEUE[lease.table](lease)
        return sum(pool.busy for pool in self._pools.values()) > sum(one.lost for one in leases)

    def _is_busy(self) -> bool:
        return any(pool.busy for pool in self._pools.values())

    def _renew(self) -> None:
        if self._spare_engine:  # no other process can claim the work of an in-memory database
            self._on_spare_connection(renew_leases)

    def _beat(self) -> None:
        is_stuck = self._pools[Queue.RUNS].is_stuck(seconds=STUCK_SECONDS)
        self._on_spare_connection(lambda: beat(self._name, is_stuck=is_stuck))

    def _on_spare_connection(self, task: Callable[[], object]) -> None:
        """Run a task outside the host's connection pool, which may be exhausted."""
        if self._spare_engine is None:
            task()
            return
        with self._spare_lock:
            use_engine(self._spare_engine)
            try:
                task()
            finally:
                session().close()

    def _sweep(self) -> None:
        """Wake a thread for each piece of work that is due, and queue scheduled work."""
        runs, outbox = self._pools[Queue.RUNS], self._pools[Queue.OUTBOX]
        for _ in range(count_due(Run, MAY_START, limit=runs.size - runs.busy)):
            runs.wake()
        for table in (OutboxEntry, Notice):
            for _ in range(count_due(table, limit=outbox.size - outbox.busy)):
                outbox.wake()
        scheduler.tick()
        follow_ups.tick()
        rehearsals = self._pools[Queue.REHEARSALS]
        for _ in range(cases.count_ready(limit=rehearsals.size - rehearsals.busy)):
            rehearsals.wake()
        sites = self._pools[Queue.IMPORTS]
        for _ in range(count_due(Source, limit=sites.size - sites.busy)):
            sites.wake()

    def _every(self, seconds: float, task: Callable[[], object], *, until: Event) -> Thread:
        def repeat() -> None:
            # A task may call a hook that never returns. Another thread then takes the task over.
            own = Watch()
            with self._watchdog.watching(own, on_exit=lambda: until.is_set() or _spawn(repeat)):
                while not (until.is_set() or own.is_abandoned):
                    self._attempt(task)
                    until.wait(seconds)

        return _spawn(repeat)

    def _attempt(self, task: Callable[[], object]) -> object:
        try:
            with self._app.app_context():
                return task()
        except Exception as error:
            is_a_bug = not isinstance(error, SQLAlchemyError)
            log.warning("A background task of the worker failed: %s", error, exc_info=is_a_bug)
            return None


def current_worker() -> Worker:
    """Return the current app's worker, whether or not it has been started."""
    return cast(Worker, local_worker.get())


def _spawn(target: Callable[..., object], *args: object) -> Thread:
    thread = Thread(target=target, args=args, name="protege-background", daemon=True)
    thread.start()
    return thread
