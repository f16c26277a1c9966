"""Isolates an app from the real model, mail servers, DNS, Redis and file store."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from tempfile import TemporaryDirectory
from unittest.mock import patch
from wsgiref.types import StartResponse, WSGIEnvironment

from flask import Flask, has_app_context

from protege.base import dns, state
from protege.base.storage import FileStore
from protege.blueprints import live
from protege.db.queues import local_worker
from protege.db.transactions import session
from protege.errors import ConfigurationError
from protege.inference import choices
from protege.mail.outbound.relay import Sink
from protege.providers import Provider
from protege.testing import writing
from protege.workers import Worker


class _IdleWorker(Worker):
    def start(self, *, serves_pages: bool = True) -> None:
        """Do nothing. The kit does the work on the test's own thread."""


def is_current(app: Flask) -> bool:
    return has_app_context() and state.app() is app


@contextmanager
def isolated(app: Flask, model: Provider) -> Iterator[None]:
    real, worker = state.current(), local_worker.get()
    if isinstance(worker, _IdleWorker):
        raise ConfigurationError("A kit is already open on this app. Use that one.")
    if worker.is_working:
        raise ConfigurationError(
            "This app's worker has started, and would answer the test's mail for real. "
            "Set TESTING = True in the config, before Protege's init_app."
        )
    with ExitStack() as stack:
        folder = stack.enter_context(TemporaryDirectory(prefix="protege-kit-"))
        settings = real.settings.model_copy(
            update={
                "api_key": None,
                "base_url": None,
                "dns_server": dns.NOWHERE,
                "embedded_worker": False,
                "embedding_model": None,
                "mailboxes": [],
                "providers": {
                    name: one.model_copy(update={"provider": model})
                    for name, one in real.settings.providers.items()
                },
                "redis_url": None,
                "stamped_by": {**real.settings.stamped_by, writing.WAY_IN: writing.STAMPED_BY},
                "storage_url": folder,
            }
        )
        app.extensions["protege"] = replace(
            real, settings=settings, relay=Sink(), files=FileStore(folder), entries={**real.entries}
        )
        choices.app_providers.set(app, choices.providers_from(settings, model))
        local_worker.set(app, _IdleWorker(app, settings))
        stack.callback(app.extensions.update, protege=real)
        stack.enter_context(live.feed.get().without_redis())
        if hasattr(flask_mail := app.extensions.get("mail"), "suppress"):
            stack.enter_context(patch.object(flask_mail, "suppress", True))
        stack.enter_context(_a_context_for_each_request(app))
        yield


@contextmanager
def _a_context_for_each_request(app: Flask) -> Iterator[None]:
    """Give each request its own app context. Flask would reuse the kit's `g` and session."""
    serve = app.wsgi_app

    def wsgi_app(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        if not is_current(app):
            return serve(environ, start_response)
        with separate_session(app):
            return serve(environ, start_response)

    with patch.object(app, "wsgi_app", wsgi_app):
        yield


@contextmanager
def separate_session(app: Flask) -> Iterator[None]:
    """Run the block with a new session. It and the test each see what the other wrote."""
    session().commit()
    try:
        with app.app_context():
            yield
    finally:
        session().expire_all()
