"""Remembers whom there are articles for, so that most runs need no statement to find out."""

import json
from typing import NamedTuple, Self

from sqlalchemy import Text, cast, select

from protege.base.cache import Cached
from protege.core.visibility import ArticleScope
from protege.db.transactions import connection
from protege.models import Article

COLUMNS = Article.internal, cast(Article.persona_ids, Text)  # PostgreSQL cannot compare JSON
_DISTINCT = select(*COLUMNS).distinct()


class Audience(NamedTuple):
    internal: bool
    persona_ids: tuple[int, ...] | None

    @classmethod
    def of_columns(cls, internal: bool, persona_ids: str | None) -> Self:
        return cls(internal, None if persona_ids is None else tuple(json.loads(persona_ids)))

    def is_in(self, scope: ArticleScope) -> bool:
        return scope.allows(internal=self.internal, persona_ids=self.persona_ids)


def _read() -> list[Audience]:
    return [Audience.of_columns(*row) for row in connection().execute(_DISTINCT)]


known = Cached(_read, seconds=2)
