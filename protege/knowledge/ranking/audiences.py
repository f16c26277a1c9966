"""Remembers whom there are articles for, so that most runs need no statement to find out."""

import json
import time
from dataclasses import dataclass
from typing import NamedTuple, Self

from sqlalchemy import Text, cast, select

from protege.base.state import PerApp
from protege.core.visibility import ArticleScope
from protege.db.transactions import connection
from protege.models import Article

FRESH_SECONDS = 2  # until another process's first article is noticed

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


@dataclass
class _Known:
    audiences: tuple[Audience, ...] = ()
    until: float = 0


_known: PerApp[list[_Known]] = PerApp(lambda: [_Known()])


def current() -> tuple[Audience, ...]:
    known = _known.get()[0]
    if known.until <= time.monotonic():
        rows = connection().execute(_DISTINCT)
        known.audiences = tuple(Audience.of_columns(*row) for row in rows)
        known.until = time.monotonic() + FRESH_SECONDS
    return known.audiences


def forget() -> None:
    # A thread that is reading meanwhile then fills in the old object, which nobody uses.
    _known.get()[0] = _Known()
