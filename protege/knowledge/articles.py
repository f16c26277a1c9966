"""Checks and stores articles. Each function writes in the caller's transaction.

Every change to an article passes through `save` or `remove`, whoever makes it.
"""

from dataclasses import replace
from enum import StrEnum
from typing import NamedTuple
from urllib.parse import urlsplit

from sqlalchemy import select
from sqlalchemy.orm import undefer

from protege.base.text import one_line
from protege.db.transactions import after_commit, lock, session
from protege.errors import InvalidInput
from protege.knowledge.ranking import audiences, passages
from protege.models import Article, ArticleContent, ArticleRevision, Source, cascade, now
from protege.models.passage import PassageShard
from protege.models.persona import unix_lines

# In characters. PostgreSQL cannot index a key of over 2,700 bytes.
MAX_KEY_LENGTH = 600
MAX_TITLE_LENGTH = 300
MAX_URL_LENGTH = 2000
MAX_TEXT_LENGTH = 2_000_000


class Result(StrEnum):
    ADDED = "added"
    UPDATED = "updated"
    UNCHANGED = "unchanged"


class Saved(NamedTuple):
    article: Article
    result: Result


def find(key: str) -> Article | None:
    found = select(Article).filter_by(key=key.strip()).options(undefer(Article.text))
    return session().scalar(found.execution_options(populate_existing=True))


def lock_and_find(key: str) -> Article | None:
    """Return the article, and stop others from changing any article until the transaction ends."""
    lock("articles")
    return find(key)


def save(content: ArticleContent, *, by: str | None, source: Source | None = None) -> Saved:
    """Add the article, or update the one that has its key.

    `by` is the operator, if any. Without a `source`, the article keeps the one that it has.
    """
    content = checked(content)
    article = lock_and_find(content.key)
    before = article.content if article else None
    if article and source:
        article.source_id = source.id
    if article and before == content:
        return Saved(article, Result.UNCHANGED)
    article = article or Article(
        key=content.key, version=0, source_id=source.id if source else None
    )
    article.title, article.text, article.url = content.title, content.text, content.url
    article.internal = content.internal
    article.persona_ids = None if content.persona_ids is None else list(content.persona_ids)
    article.version, article.edited_by, article.updated_at = article.version + 1, by, now()
    session().add(article)
    session().flush()
    if before is None or (before.title, before.text) != (content.title, content.text):
        words = {"title": content.title, "text": content.text}
        session().add(ArticleRevision(article_id=article.id, operator=by, **words))
        passages.store(article.id, content)
    _tell_search(article)
    return Saved(article, Result.UPDATED if before else Result.ADDED)


def remove(article: Article) -> None:
    """Delete the article with its history."""
    lock("articles")
    _tell_search(article)
    cascade.erase(article)


def personas_in_both(
    first: tuple[int, ...] | None, second: tuple[int, ...] | None
) -> tuple[int, ...] | None:
    """Return the personas that both limits allow. None allows every persona."""
    if first is None or second is None:
        return second if first is None else first
    return tuple(one for one in first if one in second)


def _tell_search(article: Article) -> None:
    PassageShard.mark_changed(article.id)
    after_commit(audiences.known.forget, otherwise=audiences.known.forget)


def checked(content: ArticleContent) -> ArticleContent:
    """Return the content as it would be stored, or raise `InvalidInput`."""
    ids = content.persona_ids
    title = one_line(content.title, MAX_TITLE_LENGTH + 1)
    return replace(
        content,
        key=_filled(content.key.strip(), "key", MAX_KEY_LENGTH),
        title=_filled(title, "title", MAX_TITLE_LENGTH),
        text=_filled(unix_lines(content.text).strip("\n").rstrip(), "text", MAX_TEXT_LENGTH),
        url=_web_address(url) if (url := (content.url or "").strip()) else None,
        persona_ids=None if ids is None else tuple(sorted(set(ids))),
    )


def _filled(value: str, field: str, limit: int) -> str:
    if not value:
        raise InvalidInput(f"The article has no {field}. Give it one.", field=field)
    if len(value) > limit:
        remedy = f"Shorten it to {limit:,} characters."
        raise InvalidInput(f"The article's {field} is too long. {remedy}", field=field)
    return value


def _web_address(url: str) -> str:
    try:
        parts = urlsplit(_filled(url, "url", MAX_URL_LENGTH))
        if parts.scheme in ("http", "https") and parts.hostname and url.isprintable():
            return url.replace(" ", "%20")
    except InvalidInput:
        raise
    except ValueError:
        pass
    raise InvalidInput(
        f"“{one_line(url, 100)}” is not a web address. Give one that starts with https://.",
        field="url",
    )
