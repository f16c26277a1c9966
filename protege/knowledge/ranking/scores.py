"""Scores the passages that one search may find."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from protege.core.visibility import ArticleScope
from protege.knowledge.ranking import terms, vectors
from protege.knowledge.ranking.endpoint import Vector
from protege.knowledge.ranking.index import Shard
from protege.knowledge.ranking.terms import Phrase

Scores = NDArray[np.float64]
_Terms = frozenset[int]  # of one phrase. A passage may have any of them.
_Places = list[tuple[int, slice]]  # of some entries: the number of each shard, and where in it

# BM25's usual constants, and how many uses in the text one use in a title or heading is worth.
K1, B = 1.2, 0.75
TITLE_WEIGHT = 2.0

_MAX_RESPELT = 5  # words in one search, since each takes a few milliseconds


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
        self._languages = sum((one.languages for one in shards), Counter[str]())

    def word_scores(self, queries: Sequence[Mapping[Phrase, float]]) -> list[Scores]:
        """Return every row's BM25 score for each query, which maps phrases to their weights."""
        # Only a few words are respelt, so look up a mail's questions before the whole of it.
        whole, *sentences = queries
        terms_of, places = self._look_up(chain(*sentences, whole))
        # "Refund" and "refunds" have the same terms, so they count once in a query.
        weights: dict[_Terms, list[float]] = defaultdict(lambda: [0.0] * len(queries))
        for number, query in enumerate(queries):
            for phrase, weight in query.items():
                own = weights[terms_of[phrase]]
                own[number] = max(own[number], weight)

        lengths = np.concatenate([one.lengths for one in self.shards])
        damping = 1 - B + B * lengths / max(lengths[self.allowed].mean(), 1)
        total = int(self.allowed.sum())
        scores = [np.zeros(len(self.ids)) for _ in queries]
        for group, own in weights.items():
            if not (found := [places[term] for term in group if term in places]):
                continue
            rows, in_text, in_title = self._entries(found)
            uses = in_text / damping[rows] + TITLE_WEIGHT * in_title
            rarity = np.log(1 + (total - len(rows) + 0.5) / (len(rows) + 0.5))
            gain = rarity * uses / (uses + K1)
            for score, weight in zip(scores, own, strict=True):
                if weight:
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

    def _look_up(
        self, phrases: Iterable[Phrase]
    ) -> tuple[dict[Phrase, _Terms], dict[int, _Places]]:
        """Return the terms of each phrase, and where the entries of each term are.

        A word that no passage in the scope has may be a typo, so it gets its respellings' terms.
        """
        # A short query does not show its language, so it is stemmed in each language of the index.
        terms_of = {
            phrase: frozenset(
                term for language in self._languages for term in terms.of_phrase(phrase, language)
            )
            for phrase in dict.fromkeys(phrases)
        }
        places = self._places(terms_of.values())

        def is_in_scope(term: int) -> bool:
            own = (self.offsets[n] + self.shards[n].rows[at] for n, at in places.get(term, ()))
            return any(self.allowed[rows].any() for rows in own)

        unknown = [
            word
            for (word, *rest), own in terms_of.items()
            if own and not rest and terms.may_be_misspelt(word) and not any(map(is_in_scope, own))
        ]
        [(language, _)] = self._languages.most_common(1)
        respelt = {(word,): terms.of_respellings(word, language) for word in unknown[:_MAX_RESPELT]}
        return terms_of | respelt, places | self._places(respelt.values())

    def _places(self, groups: Iterable[_Terms]) -> dict[int, _Places]:
        found: dict[int, _Places] = {}
        wanted = np.array(sorted({term for group in groups for term in group}), np.uint32)
        for number, shard in enumerate(self.shards if len(wanted) else ()):
            for term, entries in shard.find(wanted):
                found.setdefault(term, []).append((number, entries))
        return found

    def _entries(
        self, by_term: list[_Places]
    ) -> tuple[NDArray[np.int64], NDArray[np.uint8], NDArray[np.uint8]]:
        """Return the rows in the scope that have a term, and its uses in their text and title."""
        places = [place for one in by_term for place in one]
        offsets = self.offsets[[n for n, _ in places]]
        rows = np.repeat(offsets, [at.stop - at.start for _, at in places])
        rows += np.concatenate([self.shards[n].rows[at] for n, at in places])
        in_text = np.concatenate([self.shards[n].in_text[at] for n, at in places])
        in_title = np.concatenate([self.shards[n].in_title[at] for n, at in places])
        kept = np.flatnonzero(self.allowed[rows])
        if len(by_term) > 1:  # a passage counts once, however many of the terms it has
            kept = kept[np.unique(rows[kept], return_index=True)[1]]
        return rows[kept], in_text[kept], in_title[kept]


def best_rows(scores: Scores, count: int) -> NDArray[np.intp]:
    """Return the rows with the highest scores above zero, best first."""
    rows = np.flatnonzero(scores > 0)
    if len(rows) > count:
        rows = rows[scores[rows] >= np.partition(scores[rows], -count)[-count]]
    return rows[np.argsort(-scores[rows], kind="stable")][:count]
