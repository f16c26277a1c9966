"""Lets the host add, read and remove articles from its own code."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime
from enum import Enum
from typing import Any

from sqlalchemy import func, select

from protege.base.text import one_line
from protege.db.transactions import commit_and_release, session
from protege.errors import InvalidInput, UnknownPersona
from protege.knowledge import articles, sources
from protege.mail import routing
from protege.models import Article, ArticleContent, PersonaRecord

log = logging.getLogger(__name__)


class _Default(Enum):
    KEEP = "the stored value"


_KEEP = _Default.KEEP
_TYPES: dict[str, tuple[Any, str]] = {
    "url": (str | None, "a str or None"),
    "internal": (bool, "True or False"),
    "commit": (bool, "True or False"),
}


@dataclass(frozen=True, kw_only=True)
class StoredArticle:
    """A read-only copy of an article. `personas` is None if every persona may use it."""

    key: str
    title: str
    text: str
    url: str | None
    internal: bool
    personas: tuple[str, ...] | None
    updated_at: datetime


def save(
    *,
    key: str,
    title: str | _Default = _KEEP,
    text: str | _Default = _KEEP,
    url: str | _Default | None = _KEEP,
    internal: bool | _Default = _KEEP,
    personas: Iterable[str] | _Default | None = _KEEP,
    commit: bool = True,
) -> StoredArticle:
    """Add an article, or update the one that has this key, and return it as stored.

    A new article needs a `title` and a `text`, in Markdown. Unless you say otherwise, it is public
    and every persona may use it. On an update, an argument that you leave out keeps its value.

    `personas` lists the addresses of the personas that may use the article, and None allows all.
    With `commit=False` the change joins the caller's transaction.
    """
    optional = {"title": title, "text": text, "url": url, "internal": internal}
    changes: dict[str, Any] = {name: one for name, one in optional.items() if one is not _KEEP}
    _check_types(key=key, commit=commit, **changes)
    if personas is not _KEEP:
        changes["persona_ids"] = None if personas is None else persona_ids(personas)
    # Refuse bad values before taking the write lock, which only the caller could then release.
    stored = articles.find(key)
    articles.checked(_changed(stored, key, changes))
    stored = articles.lock_and_find(key)
    editor, before = (stored.edited_by, stored.content) if stored else (None, None)
    article = articles.save(_changed(stored, key, changes), by=None).article
    if editor and before and (before.title, before.text) != (article.title, article.text):
        log.warning(
            "The app replaced the article %r, which an operator had edited. "
            "Its history in the console keeps that version.",
            article.key,
        )
    saved = _copy_of(article)
    if commit:
        commit_and_release(keep_loaded=False)
    return saved


def get(key: str) -> StoredArticle | None:
    """Return the article that has this key, or None."""
    _check_types(key=key)
    article = articles.find(key)
    return _copy_of(article) if article else None


def remove(key: str, *, commit: bool = True) -> bool:
    """Delete the article that has this key, with its history. Return whether there was one.

    With `commit=False` the change joins the caller's transaction.
    """
    _check_types(key=key, commit=commit)
    if article := articles.lock_and_find(key):
        sources.remove_article(article, by_operator=False)
    if commit:
        commit_and_release(keep_loaded=False)
    return article is not None


def keys(*, prefix: str = "") -> list[str]:
    """Return the keys that start with `prefix`, in order. Letter case matters."""
    _check_types(prefix=prefix)
    starts = func.substr(Article.key, 1, len(prefix)) == prefix  # SQLite's LIKE ignores case
    return sorted(session().scalars(select(Article.key).where(starts)))


def persona_ids(addresses: Iterable[str]) -> tuple[int, ...]:
    """Return the ids of the personas that have these addresses, whether or not they are active."""
    is_a_list = isinstance(addresses, Iterable) and not isinstance(addresses, str | bytes)
    given = list(addresses) if is_a_list else []
    if not is_a_list or not all(isinstance(one, str) for one in given):
        raise InvalidInput(
            '`personas` is not a list of addresses. Give one, such as ["help@example.com"].',
            field="personas",
        )
    ids = []
    for address in given:
        if not (persona := routing.owner(address)):
            cause = f"No persona has the address {one_line(address, 100)}."
            raise UnknownPersona(f"{cause} Check its spelling.", field="personas")
        ids.append(persona.id)
    return tuple(ids)


def _check_types(**given: object) -> None:
    for field, value in given.items():
        expected, name = _TYPES.get(field, (str, "a str"))
        if not isinstance(value, expected):
            raise InvalidInput(f"`{field}` is {type(value).__name__}. Give {name}.", field=field)


def _changed(stored: Article | None, key: str, changes: dict[str, Any]) -> ArticleContent:
    content = stored.content if stored else ArticleContent(key=key, title="", text="")
    return replace(content, **changes)


def _copy_of(article: Article) -> StoredArticle:
    personas = None
    if article.persona_ids is not None:
        allowed = select(PersonaRecord.address).where(PersonaRecord.id.in_(article.persona_ids))
        personas = tuple(sorted(session().scalars(allowed)))
    return StoredArticle(
        key=article.key,
        title=article.title,
        text=article.text,
        url=article.url,
        internal=article.internal,
        personas=personas,
        updated_at=article.updated_at,
    )
