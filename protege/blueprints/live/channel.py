"""Passes notices and rosters between processes through Redis, without ever making a run wait."""

import json
import logging
import os
from collections import deque
from collections.abc import Callable
from dataclasses import asdict
from threading import Event, Lock, Thread
from typing import Any
from uuid import uuid4

from redis import Redis, RedisError

from protege.blueprints.live.notice import Notice, Roster, Viewer
from protege.blueprints.live.sockets import Sockets

log = logging.getLogger(__name__)

_MAX_WAITING = 1000
_TIMEOUT_SECONDS = 5
_RETRY_SECONDS = 1


class Channel:
    def __init__(self, url: str, sockets: Sockets) -> None:
        self._redis = Redis.from_url(
            url,
            socket_timeout=_TIMEOUT_SECONDS,
            socket_connect_timeout=_TIMEOUT_SECONDS,
            socket_keepalive=True,
        )
        # Redis has one set of channels for all its databases.
        self._name = f"protege:{self._redis.get_connection_kwargs().get('db') or 0}"
        self._sockets = sockets
        self._id = uuid4().hex
        self._waiting: deque[Notice | Roster] = deque()
        self._wake, self._closed = Event(), Event()
        self._threads: dict[str, Thread] = {}
        self._lock = Lock()

    def publish(self, notice: Notice | Roster) -> None:
        with self._lock:
            if len(self._waiting) >= _MAX_WAITING:
                self._drop_backlog()
            self._waiting.append(notice)
        self._wake.set()
        self._keep_running(self._publish)

    def listen(self) -> None:
        self._keep_running(self._listen)

    def close(self) -> None:
        self._closed.set()
        self._wake.set()

    @property
    def _sender(self) -> str:
        return f"{self._id}:{os.getpid()}"  # a server may fork after the app is made

    def _keep_running(self, loop: Callable[[], None]) -> None:
        name = f"protege-live{loop.__name__.replace('_', '-')}"
        with self._lock:
            if name not in self._threads or not self._threads[name].is_alive():
                self._threads[name] = Thread(target=loop, name=name, daemon=True)
                self._threads[name].start()

    def _drop_backlog(self) -> None:
        """Replace the waiting notices with one that says that anything may have changed."""
        self._waiting = deque([Notice()])

    def _publish(self) -> None:
        failing = False
        while self._wake.wait() and not self._closed.is_set():
            with self._lock:
                self._wake.clear()
                batch, self._waiting = self._waiting, deque()
            if not batch:
                continue
            try:
                message = json.dumps([self._sender, [asdict(notice) for notice in batch]])
                self._redis.publish(self._name, message)
                failing = False
            except RedisError as error:
                if not failing:
                    log.warning("The console is not live until Redis is back: %s", error)
                failing = True
                with self._lock:
                    self._drop_backlog()
                self._wake.set()
                self._closed.wait(_RETRY_SECONDS)

    def _listen(self) -> None:
        while not self._closed.is_set():
            try:
                with self._redis.pubsub() as subscription:
                    subscription.subscribe(self._name)
                    while not self._closed.is_set():
                        if message := subscription.get_message(timeout=_RETRY_SECONDS):
                            self._receive(message["type"], message["data"])
            except RedisError:
                self._closed.wait(_RETRY_SECONDS)

    def _receive(self, kind: str, data: bytes) -> None:
        if kind == "subscribe":  # for the first time, or after an outage
            self._sockets.show(Notice())
            self._sockets.presence.ask()
            return
        try:
            sender, batch = json.loads(data)
            notices = [_parse(fields) for fields in batch]
        except (TypeError, ValueError):  # from another version of Protege
            sender, notices = None, [Notice()]
        if sender != self._sender:
            for notice in notices:
                if isinstance(notice, Roster):
                    self._sockets.show_roster(sender, notice)
                else:
                    self._sockets.show(notice)


def _parse(fields: dict[str, Any]) -> Notice | Roster:
    if "viewers" not in fields:
        return Notice(**fields)
    return Roster(**{**fields, "viewers": [Viewer(**one) for one in fields["viewers"]]})
