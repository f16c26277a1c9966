"""Imports help centres from the web. Each function here writes in the caller's transaction."""

from dataclasses import replace
from urllib.parse import urlsplit

from sqlalchemy import select

from protege.base import state
from protege.db.queues import Queue, wake_after_commit
from protege.db.row_locks import lock_for_update
from protege.db.transactions import lock, session
from protege.errors import InvalidInput
from protege.knowledge import articles, sources
from protege.knowledge.web import guard, urls
from protege.models import Article, Refresh, Source, SourceKind, now


def checked_url(typed: str) -> str:
    """Return the URL to import, or raise `InvalidInput` if it is plainly wrong or private."""
    url = urls.typed(typed)
    try:
        allowed = state.current().settings.private_hosts
        guard.check_without_dns(urlsplit(url).hostname or "", allowed)
    except guard.Refused as error:
        raise InvalidInput(str(error), field="url") from None
    return url


def add(
    typed: str,
    *,
    internal: bool = False,
    persona_ids: tuple[int, ...] | None = None,
    refresh: Refresh = Refresh.DAILY,
) -> Source:
    """Add a website, and queue its first import."""
    url = checked_url(typed)
    lock("articles")
    if sources.find(SourceKind.WEBSITE, url):
        raise InvalidInput(
            "This site is already a source. Open it, and press Refresh now.", field="url"
        )
    source = sources.find_or_add(SourceKind.WEBSITE, url)
    source.internal, source.refresh, source.due_at = internal, refresh, now()
    source.persona_ids = None if persona_ids is None else list(persona_ids)
    wake_after_commit(Queue.IMPORTS)
    return source


def refresh_now(source: Source) -> None:
    _lock_website(source)
    if source.is_importing:
        raise InvalidInput("This site is being imported now. Wait for that to finish.")
    source.due_at, source.lease = now(), None
    wake_after_commit(Queue.IMPORTS)


def set_schedule(source: Source, refresh: Refresh) -> None:
    """Change how often the site is read. An import that is queued or under way goes on."""
    _lock_website(source)
    source.refresh = refresh
    if source.finished_at and not (source.is_importing or source.is_queued):
        source.due_at = source.finished_at + refresh.interval if refresh.interval else None


def set_audience(source: Source, *, internal: bool, persona_ids: tuple[int, ...] | None) -> None:
    """Change who may use the site's articles. One that has its own personas never gains any."""
    lock("articles")
    _lock_website(source)
    ids = None if persona_ids is None else tuple(sorted(set(persona_ids)))
    was_internal, old_ids = source.internal, source.allowed_personas
    if (internal, ids) == (was_internal, old_ids):
        return
    source.internal, source.persona_ids = internal, None if ids is None else list(ids)
    for article in session().scalars(select(Article).filter_by(source_id=source.id)).all():
        content = article.content
        if internal != was_internal:
            content = replace(content, internal=internal)
        if ids != old_ids:
            own = None if content.persona_ids == old_ids else content.persona_ids
            content = replace(content, persona_ids=articles.personas_in_both(own, ids))
        articles.save(content, by=article.edited_by)


def restore_deleted(source: Source) -> None:
    """Queue an import that brings back the pages whose articles were deleted."""
    refresh_now(source)
    source.deleted_keys = None


def _lock_website(source: Source) -> None:
    if lock_for_update(source).kind is not SourceKind.WEBSITE:
        raise InvalidInput("Only a website can be refreshed. Add the files again to update them.")
