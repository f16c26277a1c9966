"""Scores the passages that one search may find."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from protege.core.visibility import ArticleScope
from protege.knowledge.ranking import terms, vectors
from protege.knowledge.ranking.endpoint import Vector
from protege.knowledge.ranking.index import Shard

Scores = NDArray[np.float64]

# BM25's usual constants, and how many uses in the text one use in a title or heading is worth.
K1, B = 1.2, 0.75
TITLE_WEIGHT = 2.0


class Collection:
    """The passages of all shards, numbered in one sequence of rows.

    Passages outside the scope count for nothing, not even for how rare a word is. Nor do those
    of the article whose id is `hidden`.
    """

    def __init__(self, shards: Sequence[Shard], scope: ArticleScope, hidden: int | None) -> None:
        self.shards = shards
        self.offsets = np.cumsum([0, *(len(one.ids) for one in shards)])
        self.ids = np.concatenate([one.ids for one in shards])
        self.article_ids = np.concatenate([one.article_ids for one in shards])
        self.allowed = np.concatenate([one.allowed(scope) for one in shards])
        if hidden is not None:
            self.allowed &= self.article_ids != hidden
        self._languages = {language for one in shards for language in one.languages}

    def word_scores(self, queries: Sequence[Mapping[str, float]]) -> list[Scores]:
        """Return every row's BM25 score for each query, which maps words to their weights."""
        lengths = np.concatenate([one.lengths for one in self.shards])
        damping = 1 - B + B * lengths / max(lengths[self.allowed].mean(), 1)
        total = int(self.allowed.sum())
        # A short query does not show its language, so it is stemmed in each language of the index.
        stems = {
            word: frozenset(term for one in self._languages for term in terms.of_word(word, one))
            for query in queries
            for word in query
        }
        weights: dict[frozenset[int], list[float]] = {}
        for place, query in enumerate(queries):
            for word, weight in query.items():
                own = weights.setdefault(stems[word], [0.0] * len(queries))
                own[place] = max(own[place], weight)
        found = self._entries(sorted({term for group in weights for term in group}))
        scores = [np.zeros(len(self.ids)) for _ in queries]
        for group, own in weights.items():
            if not (parts := [part for term in group for part in found.get(term, ())]):
                continue
            rows, in_text, in_title = self._gathered(parts)
            keep = self.allowed[rows]
            if len(group) > 1:  # a passage counts once, whichever of the stems it has
                keep &= np.bincount(np.unique(rows, return_index=True)[1], minlength=len(rows)) > 0
            rows = rows[keep]
            uses = in_text[keep] / damping[rows] + TITLE_WEIGHT * in_title[keep]
            rarity = np.log(1 + (total - len(rows) + 0.5) / (len(rows) + 0.5))
            gain = rarity * uses / (uses + K1)
            for score, weight in zip(scores, own, strict=True):
                score[rows] += weight * gain
        return scores

    def sign_distances(self, query: Vector) -> Scores:
        """Return how many signs of each row differ from the query's, or NaN if it has no vector."""
        signs, found = vectors.signs(query), np.full(len(self.ids), np.nan)
        for offset, shard in zip(self.offsets, self.shards, strict=False):
            if len(signs) in shard.signs:
                rows, bits = shard.signs[len(signs)]
                found[offset + rows] = vectors.differing_signs(bits, signs)
        found[~self.allowed] = np.nan
        return found

    def _entries(self, wanted: list[int]) -> dict[int, list[tuple[int, slice]]]:
        """Return where each term's entries are: in which shards, and where in each."""
        found: dict[int, list[tuple[int, slice]]] = {}
        hashes = np.array(wanted, np.uint32)
        for number, shard in enumerate(self.shards):
            if len(shard.terms):
                places = np.searchsorted(shard.terms, hashes).clip(max=len(shard.terms) - 1)
                places = places[shard.terms[places] == hashes]
                columns = shard.terms[places], shard.starts[places], shard.starts[places + 1]
                for term, start, end in zip(*(one.tolist() for one in columns), strict=True):
                    found.setdefault(term, []).append((number, slice(start, end)))
        return found

    def _gathered(
        self, parts: list[tuple[int, slice]]
    ) -> tuple[NDArray[np.int64], NDArray[np.uint8], NDArray[np.uint8]]:
        rows = np.concatenate([self.shards[n].rows[part] for n, part in parts]).astype(np.int64)
        rows += np.repeat(self.offsets[[n for n, _ in parts]], [p.stop - p.start for _, p in parts])
        in_text = np.concatenate([self.shards[n].in_text[part] for n, part in parts])
        return rows, in_text, np.concatenate([self.shards[n].in_title[part] for n, part in parts])


def best_rows(scores: Scores, count: int) -> NDArray[np.intp]:
    """Return the rows with the highest scores above zero, best first."""
    rows = np.flatnonzero(scores > 0)
    if len(rows) > count:
        rows = rows[scores[rows] >= np.partition(scores[rows], -count)[-count]]
    return rows[np.argsort(-scores[rows], kind="stable")][:count]
