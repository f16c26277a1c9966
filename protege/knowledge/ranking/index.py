"""The index that a process keeps in memory: each passage's terms, and the signs of its vector.

It is made of shards, each for a range of article ids. A shard never changes once it is built, so
searches need no lock, and an edit reloads only one shard.
"""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from threading import Lock
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import case, func, select

from protege.base.state import PerApp
from protege.core.visibility import ArticleScope
from protege.db.transactions import connection
from protege.knowledge.ranking import audiences
from protege.knowledge.ranking.audiences import Audience
from protege.knowledge.ranking.terms import ENTRY_FIELDS
from protege.models import Article, PassageShard, StoredPassage
from protege.models.passage import SHARD_SIZE

_ENTRY = np.dtype(ENTRY_FIELDS)
_VERSIONS = select(PassageShard.number, PassageShard.version).order_by(PassageShard.number)


class Indexed(NamedTuple):
    """One passage, as a shard is given it."""

    id: int
    article_id: int
    language: str
    term_counts: bytes
    signs: bytes | None
    audience: Audience
    dimensions: int | None = None  # of its stored vector


class Shard:
    def __init__(self, passages: Sequence[Indexed]) -> None:
        self.ids = np.array([one.id for one in passages], np.int64)
        self.article_ids = np.array([one.article_id for one in passages], np.int64)
        self.languages = Counter(one.language for one in passages)
        self.dimensions = {one.dimensions for one in passages if one.signs}
        numbers: dict[Audience, int] = {}
        own = [numbers.setdefault(one.audience, len(numbers)) for one in passages]
        self._audiences, self._audience_numbers = list(numbers), np.array(own, np.int32)

        entries = np.frombuffer(b"".join(one.term_counts for one in passages), _ENTRY)
        sizes = np.array([len(one.term_counts) // _ENTRY.itemsize for one in passages], np.int64)
        rows = np.repeat(np.arange(len(passages), dtype=np.int32), sizes)
        is_word = entries["term"] % 2 == 0  # a pair's term is odd
        self.lengths = np.bincount(rows, entries["in_text"] * is_word, len(passages))
        order = np.argsort(entries["term"])
        # These are sorted by term. The entries of `terms[n]` are `starts[n]` up to `starts[n + 1]`.
        self.rows = rows[order].astype(np.min_scalar_type(len(passages)))
        self.in_text, self.in_title = entries["in_text"][order], entries["in_title"][order]
        self.terms, starts = np.unique(entries["term"][order], return_index=True)
        self.starts = np.append(starts, len(order)).astype(np.int32)

        # By their size, because a server may give another model the same name.
        self.signs: dict[int, tuple[NDArray[np.intp], NDArray[np.uint64]]] = {}
        for size in {len(one.signs) for one in passages if one.signs}:
            found = {n: one.signs for n, one in enumerate(passages) if one.signs}
            found = {n: signs for n, signs in found.items() if len(signs) == size}
            bits = np.frombuffer(b"".join(found.values()), np.uint64).reshape(len(found), -1)
            self.signs[size] = np.array(list(found)), bits

    def allowed(self, scope: ArticleScope) -> NDArray[np.bool_]:
        """Return whether each passage is in the scope."""
        return np.array([one.is_in(scope) for one in self._audiences], bool)[self._audience_numbers]

    def find(self, wanted: NDArray[np.uint32]) -> Iterator[tuple[int, slice]]:
        """Yield each of these terms that the shard has, with the place of its entries."""
        if len(self.terms):
            places = np.searchsorted(self.terms, wanted).clip(max=len(self.terms) - 1)
            places = places[self.terms[places] == wanted]
            entries = map(slice, self.starts[places].tolist(), self.starts[places + 1].tolist())
            yield from zip(self.terms[places].tolist(), entries, strict=True)


_loaded: PerApp[dict[int, tuple[object, Shard]]] = PerApp(dict)
_locks: PerApp[dict[int, Lock]] = PerApp(dict)  # by process, since a fork can copy a held lock


def current(model: str | None) -> list[Shard]:
    """Return the shards as the database has them now, with the vectors of this model."""
    loaded, shards = _loaded.get(), []
    for number, version in connection().execute(_VERSIONS).all():
        with _locks.get().setdefault(os.getpid(), Lock()):
            if number not in loaded or loaded[number][0] != (version, model):
                loaded[number] = (version, model), _load(number, model)
            shards.append(loaded[number][1])
    return shards


def _load(number: int, model: str | None) -> Shard:
    one, first = StoredPassage, number * SHARD_SIZE
    signs = case((one.embedded_by == (model or ""), one.signs))
    own = one.id, one.article_id, one.language, one.term_counts, signs
    rows = connection().execute(
        select(*own, *audiences.COLUMNS, func.length(one.vector))
        .join(Article)
        .where(one.article_id.between(first, first + SHARD_SIZE - 1))
        .order_by(one.article_id, one.id)
    )
    return Shard(
        [Indexed._make((*row[:5], Audience.of_columns(row[5], row[6]), row[7])) for row in rows]
    )
