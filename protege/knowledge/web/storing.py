"""Stores a crawled page, or removes its article. Each function writes in the caller's transaction.

An import leaves alone who may use an article, and says so whenever it meets an operator's edit.
"""

from dataclasses import replace
from enum import StrEnum
from typing import NamedTuple

from protege.knowledge import articles, edits
from protege.models import ArticleContent, Source


class Effect(StrEnum):
    ADDED = "added"
    UPDATED = "updated"
    UNCHANGED = "unchanged"
    REMOVED = "removed"
    LEFT_ALONE = "left alone"


class Stored(NamedTuple):
    effect: Effect
    note: str = ""


def save(source: Source, page: ArticleContent, *, old_key: str | None) -> Stored:
    """Add or update the page's article. `old_key` is the key that it had before it moved."""
    content, note = replace(page, internal=source.internal, persona_ids=source.allowed_personas), ""
    if (article := articles.lock_and_find(page.key)) is None:
        if page.key in (source.deleted_keys or ()):
            return Stored(Effect.LEFT_ALONE, "Its article was deleted, so the page is left out.")
        if old_key and (old := articles.find(old_key)):
            content = _no_wider_than(old.content, content)
    elif article.source_id not in (None, source.id):
        return Stored(Effect.LEFT_ALONE, "Another source has already imported this page.")
    else:
        is_ours = article.source_id == source.id
        content = article.content if is_ours else _no_wider_than(article.content, content)
        content, edit = edits.merge(replace(content, title=page.title, text=page.text), article)
        if edit is edits.Edit.REPLACED:
            note = (
                "The page has changed, and replaced an edit that was made in the console. "
                "The edit is in the article's history."
            )
    return Stored(Effect(articles.save(content, by=None, source=source).result), note)


def remove(source: Source, key: str) -> Stored:
    """Remove the article of a page that is gone, unless that would destroy an operator's edit."""
    article = articles.lock_and_find(key)
    if article is None or article.source_id != source.id:
        return Stored(Effect.LEFT_ALONE)
    if not edits.remove_unless_edited(article):
        return Stored(
            Effect.LEFT_ALONE,
            "The page is gone. Its article stays, because it was edited in the console.",
        )
    return Stored(Effect.REMOVED, "The page is gone, so its article was removed.")


def _no_wider_than(old: ArticleContent, new: ArticleContent) -> ArticleContent:
    ids = articles.personas_in_both(old.persona_ids, new.persona_ids)
    return replace(
        old if old.key == new.key else new, internal=old.internal or new.internal, persona_ids=ids
    )
