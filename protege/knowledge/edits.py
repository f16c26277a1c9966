"""What an import does to an operator's edit. The edit stays until the file or the page changes.

Each function that writes does so in the caller's transaction.
"""

from dataclasses import replace
from enum import Enum, auto

from sqlalchemy import select

from protege.db.transactions import session
from protege.knowledge import articles
from protege.models import Article, ArticleContent, ArticleRevision


class Edit(Enum):
    KEPT = auto()
    REPLACED = auto()  # the article's history still has it


def merge(new: ArticleContent, stored: Article) -> tuple[ArticleContent, Edit | None]:
    """Return the content to store, and what becomes of the article's edit if it has one."""
    if has_same_words(new, stored) or not _is_edited(stored):
        return new, None
    if is_last_import(new, stored):
        return replace(new, title=stored.title, text=stored.text), Edit.KEPT
    return new, Edit.REPLACED


def remove_unless_edited(article: Article) -> bool:
    """Remove an article whose file or page is gone, and return whether it was removed.

    An edited article only loses its source, because it holds the only copy of the edit.
    """
    if _is_edited(article):
        article.source_id = None
        return False
    articles.remove(article)
    return True


def has_same_words(new: ArticleContent, stored: Article) -> bool:
    return (new.title, new.text) == (stored.title, stored.text)


def is_last_import(new: ArticleContent, stored: Article) -> bool:
    """Return whether the title and text are those of the newest revision that no operator wrote."""
    words = select(ArticleRevision.title, ArticleRevision.text)
    imports = words.filter_by(article_id=stored.id, operator=None)
    found = session().execute(imports.order_by(ArticleRevision.id.desc()).limit(1)).first()
    return found is not None and tuple(found) == (new.title, new.text)


def _is_edited(article: Article) -> bool:
    return not is_last_import(article.content, article)
