"""This process's websockets. They connect through a console route, so the guard checks them."""

import os
import socket
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import asdict
from threading import Event, Lock, Thread
from time import monotonic
from typing import Any
from wsgiref.types import StartResponse, WSGIEnvironment

from flask import Response, abort, request
from flask_socketio import SocketIO

from protege.blueprints.common import roles
from protege.blueprints.live.admissions import Admission, Admissions
from protege.blueprints.live.notice import Notice, Roster
from protege.blueprints.live.presence import Presence
from protege.db.transactions import session

# Keys in the request's environ
_ADMISSION, _OPERATOR = "protege.admission", "protege.socket_operator"
_CHECK_SECONDS = 1  # how soon an idle socket is closed once its admission has ended
_MAX_WAITING = 1000
_MAX_TEXTS = 1000
_MAX_EVENTS, _EVENT_SECONDS = 30, 10  # a socket that sends more in that time is closed


class Sockets:
    def __init__(self, publish: Callable[[Roster], None]) -> None:
        self.presence = Presence(publish)
        own = SocketIO()
        # With no app, it leaves the host's Flask-SocketIO and WSGI stack alone.
        own.init_app(
            None,
            async_mode="threading",
            transports=["websocket"],
            cors_allowed_origins=[],  # `serve` checks the origin
            max_http_buffer_size=4096,
            async_handlers=False,  # or each event from a page would start a thread
        )
        self._server = own.server
        self._server.on("connect", self._connect)
        self._server.on("disconnect", lambda sid, reason: self._forget(sid))
        self._server.on("*", self._on_event)
        self._admissions = Admissions()
        self._admitted: dict[str, Admission] = {}
        self._event_times: dict[str, deque[float]] = {}
        self._waiting: deque[Notice] = deque()
        self._wake = Event()
        self._sender: Thread | None = None
        # the latest by thread, for a page that opens mid-turn
        self._texts: dict[int | None, Notice] = {}
        self._lock = Lock()

    def serve(self) -> Response:
        # A page cannot set headers on a websocket, so X-Forwarded-Host is safe to believe here.
        forwarded = request.headers.get("X-Forwarded-Host", "").partition(",")[0].strip()
        ours = {request.host.lower(), forwarded.lower() or None}
        if request.origin and request.origin.partition("://")[2].lower() not in ours:
            abort(403, "The socket serves the console's own pages only.")
        request.environ[_ADMISSION] = self._admissions.admit()
        request.environ[_OPERATOR] = roles.current()
        return _Upgrade(self._server)

    def show(self, notice: Notice) -> None:
        """Queue a notice for the sockets. The caller does not wait while they are checked."""
        self._remember(notice)
        with self._lock:
            if not self._admitted:
                return
            if len(self._waiting) >= _MAX_WAITING:
                self._waiting = deque([Notice()])  # it says that anything may have changed
            self._waiting.append(notice)
        self._wake.set()

    def show_roster(self, process: str, roster: Roster) -> None:
        self.presence.hear(process, roster)
        self._wake.set()

    def close(self) -> None:
        for connection in list(self._server.eio.sockets.values()):
            connection.close(wait=False)
        if self._server.eio.service_task_handle:  # without one, a second shutdown raises
            self._server.shutdown()
        self._wake.set()
        self._admissions.close()

    def _connect(self, sid: str, environ: WSGIEnvironment, auth: object = None) -> bool:
        # A client may reconnect to Socket.IO over a websocket that passed the guard long ago.
        if not self._admissions.still_valid([environ[_ADMISSION]]):
            return False
        with self._lock:
            self._admitted[sid] = environ[_ADMISSION]
            self._event_times[sid] = deque(maxlen=_MAX_EVENTS)
            if not (self._sender and self._sender.is_alive()):
                self._sender = Thread(target=self._send, name="protege-live-send", daemon=True)
                self._sender.start()
        match auth:
            case {"thread": int(thread)} if 0 < thread < 2**63:
                self._server.enter_room(sid, f"thread {thread}")
                if latest := self._texts.get(thread):
                    self._server.emit("text", asdict(latest), to=sid)
                self.presence.join(sid, thread, environ[_OPERATOR])
                self._wake.set()
        return True

    def _on_event(self, event: object, sid: str, *values: object) -> None:
        """Note a page's event. Nobody hears of it until `_send` has checked the socket again."""
        if (times := self._event_times.get(sid)) is None:
            return
        if len(times) == _MAX_EVENTS and monotonic() - times[0] < _EVENT_SECONDS:
            self._disconnect(sid)
            return
        times.append(monotonic())
        if event == "typing" and values and self.presence.set_typing(sid, values[0]):
            self._wake.set()

    def _forget(self, sid: str) -> None:
        self.presence.leave(sid)
        self._event_times.pop(sid, None)
        self._admitted.pop(sid, None)
        self._wake.set()

    def _send(self) -> None:
        """While any socket is open, drop the expired ones and send the others their news."""
        while True:
            self._wake.wait(_CHECK_SECONDS)
            with self._lock:
                self._wake.clear()
                notices, self._waiting = self._waiting, deque()
                if not (admitted := self._admitted.copy()):
                    self.presence.announce()  # that the last viewer has left
                    self._sender = None
                    return
            valid = self._admissions.still_valid(admitted.values())
            for sid, admission in admitted.items():
                if admission not in valid:
                    self._disconnect(sid)
            for sid, people in self.presence.announce().items():
                self._server.emit("presence", {"people": people}, to=sid)
            for notice in notices:
                if notice.text is None:
                    self._server.emit("changed", asdict(notice))
                else:
                    self._server.emit("text", asdict(notice), to=f"thread {notice.thread}")

    def _disconnect(self, sid: str) -> None:
        connection = self._server.eio.sockets.get(self._server.manager.eio_sid_from_sid(sid, "/"))
        self._server.disconnect(sid)
        self._forget(sid)
        if connection:
            connection.close(wait=False)

    def _remember(self, notice: Notice) -> None:
        if notice.run is None:
            return
        with self._lock:
            self._texts.pop(notice.thread, None)
            if notice.text is not None:
                self._texts[notice.thread] = notice
            if len(self._texts) > _MAX_TEXTS:  # a killed worker never clears its text
                del self._texts[next(iter(self._texts))]


class _Upgrade(Response):
    """Hands the connection to Socket.IO, after Flask and the host's hooks have finished."""

    def __init__(self, server: Any) -> None:
        super().__init__(status=101)
        self._server = server

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        session().close()  # a socket lasts too long to hold a connection
        if type(environ.get("gunicorn.socket")) is socket.socket:  # one with TLS cannot be moved
            moved = environ | {"gunicorn.socket": _detach(environ["gunicorn.socket"])}
            Thread(
                target=self._serve_on_own_thread, args=[moved], name="protege-socket", daemon=True
            ).start()
            raise StopIteration  # which is how gunicorn is told that no response follows
        try:
            body: Iterable[bytes] = self._server.handle_request(environ, start_response)
        except ConnectionError:
            # This is how a socket ends on Werkzeug, whose debugger would report it as a crash.
            if "werkzeug.socket" not in environ:
                raise
            with suppress(OSError):
                environ["werkzeug.socket"].shutdown(socket.SHUT_RDWR)
            return super().__call__(environ, start_response)
        return body

    def _serve_on_own_thread(self, environ: WSGIEnvironment) -> None:
        """Serve off gunicorn's threads, where open tabs would starve the app and stall restarts."""
        with environ["gunicorn.socket"] as connection, suppress(StopIteration, OSError):

            def refuse(status: str, *_: object) -> None:
                connection.sendall(f"HTTP/1.1 {status}\r\nContent-Length: 0\r\n\r\n".encode())

            self._server.handle_request(environ, refuse)


def _detach(theirs: socket.socket) -> socket.socket:
    """Take the connection from the server, and leave it a blank socket to shut down."""
    ours = theirs.dup()
    with socket.socket(theirs.family) as blank:
        os.dup2(blank.fileno(), theirs.fileno(), inheritable=False)
    return ours
