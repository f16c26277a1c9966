"""Keeps an operator's change to an article from replacing someone else's."""

import re
from itertools import count

from protege.db.row_locks import EditedMeanwhile
from protege.errors import InvalidInput
from protege.knowledge import articles
from protege.models import Article

_MAX_SLUG_LENGTH = 80


def lock_and_choose_key(title: str) -> str:
    """Return a key that no article has, such as "opening-hours" or "opening-hours-2"."""
    # Leave out email addresses, because an erasure cannot change a key.
    kept = [word for word in title[: articles.MAX_TITLE_LENGTH].lower().split() if "@" not in word]
    words = re.findall(r"[^\W_]+", " ".join(kept))
    slug = "-".join(words)[:_MAX_SLUG_LENGTH].rstrip("-") or "article"
    keys = (slug if number == 1 else f"{slug}-{number}" for number in count(1))
    return next(key for key in keys if articles.lock_and_find(key) is None)


def lock_at_version(article: Article, version: int) -> None:
    """Lock and reload the article. Raise `EditedMeanwhile` unless it is still at this version."""
    if articles.lock_and_find(article.key) is not article:
        raise InvalidInput("Someone has just deleted this article. Open the list again.")
    if article.version != version:
        raise EditedMeanwhile(
            f"Nothing was changed, because {article.edited_by or 'an import or the app'} saved "
            "this article after you opened the page. Read their version, then try again."
        )
