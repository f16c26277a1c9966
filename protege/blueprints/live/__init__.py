"""The live feed, which tells open pages about changes made in any process.

A notice says only which thread changed, and the page then fetches itself again. So a lost notice is
made up for by the next one. Only streamed text and presence travel on the socket, since they are
not stored.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from flask import Flask
from flask.typing import ResponseReturnValue

from protege import signals
from protege.base.config import Settings
from protege.base.state import PerApp
from protege.blueprints.common.area import Area
from protege.blueprints.live.channel import Channel
from protege.blueprints.live.notice import Notice, Roster
from protege.blueprints.live.sockets import Sockets

area = Area()


class LiveFeed:
    def __init__(self, app: Flask, settings: Settings) -> None:
        self._sockets = Sockets(self._publish)
        url = settings.redis_url
        self._channel = Channel(url, self._sockets) if url else None
        signals.arrival_recorded.connect(self._on_arrival, app)
        signals.pages_outdated.connect(self._on_outdated, app)
        signals.text_streamed.connect(self._on_text, app)
        for signal in (signals.run_started, signals.run_deferred, signals.run_finished):
            signal.connect(self._on_run, app)
        for signal in (signals.tool_started, signals.tool_finished, signals.delivery_attempted):
            signal.connect(self._on_progress, app)

    def changed(self, thread_id: int | None = None) -> None:
        """Refresh the pages that show the thread, or all pages if it is None."""
        self._send(Notice(thread=thread_id))

    def serve_socket(self) -> ResponseReturnValue:
        if self._channel:
            self._channel.listen()
        return self._sockets.serve()

    def close(self) -> None:
        """End every socket, and the threads that talk to Redis."""
        self._sockets.close()
        if self._channel:
            self._channel.close()

    @contextmanager
    def without_redis(self) -> Iterator[None]:
        channel, self._channel = self._channel, None
        try:
            yield
        finally:
            self._channel = channel

    def _publish(self, news: Notice | Roster) -> None:
        if self._channel:
            self._channel.publish(news)

    def _send(self, notice: Notice) -> None:
        self._publish(notice)
        self._sockets.show(notice)

    def _on_outdated(self, app: Flask, thread_id: int | None) -> None:
        self.changed(thread_id)

    def _on_arrival(self, app: Flask, event: signals.ArrivalEvent) -> None:
        # Refused mail has no thread. Send the id 0, which refreshes only the lists.
        for thread_id in event.thread_ids or (0,):
            self.changed(thread_id)

    def _on_run(self, app: Flask, event: signals.RunEvent) -> None:
        self._send(Notice(thread=event.thread_id, run=event.run_id))

    def _on_text(self, app: Flask, event: signals.TextEvent) -> None:
        self._send(Notice(event.thread_id, event.run_id, event.turn, event.text))

    def _on_progress(self, app: Flask, event: signals.ToolEvent | signals.DeliveryEvent) -> None:
        self.changed(event.thread_id)


feed: PerApp[LiveFeed] = PerApp()


@area.get("/live", websocket=True)
def socket() -> ResponseReturnValue:
    return feed.get().serve_socket()
