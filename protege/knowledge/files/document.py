"""What a file holds, once it has been read."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from protege.base.text import one_line
from protege.models import ArticleContent


@dataclass(frozen=True)
class Document:
    articles: list[ArticleContent]
    notes: list[str] = field(default_factory=list)  # sentences for whoever adds the file
    is_table: bool = False
    has_drafts: bool = False  # which are left out of `articles`


def row_key(file_key: str, name: str) -> str:
    """Return the key of one row of a table. `name` must hold no dot and no "#"."""
    return f"{file_key}#{name}"


def file_key_of(key: str) -> str:
    """Return the key of the file that an article came from. Every file's name has a dot."""
    file_key, mark, name = key.rpartition("#")
    return file_key if mark and "." not in name else key


def listed(items: Sequence[object], limit: int = 5) -> str:
    """Join the first few items with commas, and count the rest."""
    shown = ", ".join(one_line(str(item), 200) for item in items[:limit])
    return f"{shown} and {len(items) - limit:,} more" if items[limit:] else shown
