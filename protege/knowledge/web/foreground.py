"""Imports a website in the calling thread, for the command line."""

from threading import Event, Thread
from uuid import uuid4

from flask import Flask

from protege.base import state
from protege.db.lease import Lease, lease_end, renew_leases
from protege.errors import InvalidInput
from protege.knowledge import sources, web
from protege.knowledge.web import job
from protege.models import Source, SourceKind


def add_and_claim(
    typed: str, *, internal: bool | None, persona_ids: tuple[int, ...] | None
) -> tuple[Source, Lease]:
    """Add the website unless it is known, and lease its import. The caller must commit.

    A known website keeps its readers or personas where the argument is None.
    """
    url = web.checked_url(typed)
    if source := sources.find(SourceKind.WEBSITE, url):
        web.set_audience(
            source,
            internal=source.internal if internal is None else internal,
            persona_ids=persona_ids or source.allowed_personas,
        )
        web.refresh_now(source)
    else:
        source = web.add(url, internal=bool(internal), persona_ids=persona_ids)
    source.lease, source.due_at = token, until = uuid4().hex, lease_end()
    return source, Lease(Source, source.id, token, until)


def run(lease: Lease, progress: job.Progress) -> None:
    """Do the import. Its source then holds the result."""
    ended = Event()
    Thread(target=_keep_renewing, args=[state.app(), ended], daemon=True).start()
    try:
        has_finished = job.import_claimed(lease, progress)
    except KeyboardInterrupt:
        job.requeue(lease)
        raise
    finally:
        ended.set()
    if not has_finished:
        raise InvalidInput("The import stopped: its source was removed, or a worker took it over.")


def _keep_renewing(app: Flask, ended: Event) -> None:
    with app.app_context():
        while not ended.wait(state.current().settings.lease_seconds / 4):
            renew_leases()
