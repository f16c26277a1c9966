"""Combines the scores of words and of vectors, for each part of a query, into one order.

Each question of a mail gets a ranking, and so does the whole mail. The rankings then take turns.
"""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from protege.knowledge.ranking import vectors
from protege.knowledge.ranking.endpoint import Vector
from protege.knowledge.ranking.queries import Query
from protege.knowledge.ranking.scores import Collection, Scores, best_rows

VECTOR_WEIGHT = 0.45  # the words have the rest
MIN_SIMILARITY = 0.25  # for a passage that shares no word with the query
CONTEXT_WEIGHT = 0.2  # of the whole mail, in the ranking for one of its questions
WHOLE_TURNS = 0.4  # how often the whole mail's ranking gets a turn, for each turn of a question
REPEAT_WEIGHT = 0.7  # of a passage, for each better one from its article

_NEAREST = 300  # candidates by their signs, shared between the parts
_BEST_BY_WORDS = 40  # candidates for each ranking
_SAMPLE = 50  # passages that show what an unrelated one scores
_MIN_SPREAD = 0.1  # of similarity, so that a tiny lead is not scaled up into a large one

ReadVectors = Callable[[list[int]], Mapping[int, bytes]]


class _Candidates(NamedTuple):
    """The passages whose stored vectors are compared with the query's."""

    rows: NDArray[np.intp]
    vectors: list[bytes]
    in_sample: NDArray[np.bool_]


def best_ids(
    collection: Collection,
    query: Query,
    embedded: Sequence[Vector] | None,
    *,
    read_vectors: ReadVectors,
    limit: int,
) -> list[int]:
    """Return the ids of the best passages. `embedded` has each part's vector, if there are any."""
    by_words = collection.word_scores([part.weights for part in query.parts])
    scores = [_scaled(one) for one in _by_ranking(query, by_words)]
    if embedded:
        scores = _with_vectors(collection, query, scores, embedded, read_vectors)
    whole, *questions = scores
    rankings = [(1.0, one + CONTEXT_WEIGHT * whole * (one > 0)) for one in questions]
    rows = _taking_turns(collection, [*rankings, (WHOLE_TURNS, whole)], limit)
    return [int(collection.ids[row]) for row in rows]


def _by_ranking(query: Query, by_part: Sequence[Scores]) -> Sequence[Scores]:
    """Return each ranking's scores. Statements share one, in which the best match decides."""
    whole, *sentences = by_part
    return [whole, np.max(sentences, axis=0)] if query.statements else by_part


def _scaled(scores: Scores) -> Scores:
    return scores / (scores.max() or 1)


def _with_vectors(
    collection: Collection,
    query: Query,
    by_words: list[Scores],
    embedded: Sequence[Vector],
    read: ReadVectors,
) -> list[Scores]:
    """Return each ranking's scores as a weighted mean of its words and its meaning."""
    distances = [collection.sign_distances(one) for one in embedded]
    has_vector = ~np.isnan(distances[0])
    promising = [best_rows(1 / (1 + one), _NEAREST // len(embedded)) for one in distances]
    promising += [best_rows(one * has_vector, _BEST_BY_WORDS) for one in by_words]
    found = _read_candidates(collection, promising, has_vector, read, len(embedded[0]))
    if not found.in_sample.any():
        return by_words
    # While only some passages have a vector, the nearest of those may be far from the best.
    weight = VECTOR_WEIGHT * has_vector.sum() / collection.allowed.sum()
    similarities = _by_ranking(query, list(vectors.cosines(found.vectors, embedded)))
    combined = []
    for words, cosines in zip(by_words, similarities, strict=True):
        is_related = (words[found.rows] > 0) | (cosines >= MIN_SIMILARITY)
        meaning = np.where(has_vector, 0, words)  # with no vector, the word score stands in
        meaning[found.rows] = _above_usual(cosines, found.in_sample) * is_related
        combined.append(_scaled((1 - weight) * words + weight * meaning))
    return combined


def _read_candidates(
    collection: Collection,
    promising: list[NDArray[np.intp]],
    has_vector: NDArray[np.bool_],
    read: ReadVectors,
    dimensions: int,
) -> _Candidates:
    """Read the vectors of the promising rows, and of an even sample of all rows."""
    every = np.flatnonzero(has_vector)
    sample = every[:: math.ceil(len(every) / _SAMPLE) or 1]
    rows = np.unique(np.concatenate([sample, *promising]))
    ids = collection.ids[rows].tolist()
    stored = read(ids)
    # A passage may have been removed or embedded again since the index was loaded.
    usable = [n for n, one in enumerate(ids) if len(stored.get(one, b"")) == dimensions]
    rows = rows[usable]
    return _Candidates(rows, [stored[ids[n]] for n in usable], np.isin(rows, sample))


def _above_usual(cosines: Scores, in_sample: NDArray[np.bool_]) -> Scores:
    """Scale similarities from 0 for the usual to 1 for the best. Each model has its own range."""
    best = cosines.max()
    usual = min(cosines[in_sample].mean(), best - _MIN_SPREAD)
    scaled: Scores = (cosines - usual) / (best - usual)
    return scaled.clip(min=0)


def _taking_turns(
    collection: Collection, rankings: Sequence[tuple[float, Scores]], limit: int
) -> list[int]:
    """Merge rankings, so that each question gets its answer among the first few rows.

    Each ranking comes with how often it gets a turn. In one turn, the higher score goes first.
    """
    turns = sorted(
        (place / how_often, -scores[row], row)
        for how_often, scores in rankings
        for place, row in enumerate(_varied(collection, scores, limit), start=1)
    )
    return list(dict.fromkeys(row for _, _, row in turns))[:limit]


def _varied(collection: Collection, scores: Scores, limit: int) -> list[int]:
    """Return the best rows, so that one long article does not crowd out the others."""
    seen, lowered = Counter[int](), {}
    for row in best_rows(scores, 20 * limit + 100).tolist():
        article_id = int(collection.article_ids[row])
        lowered[row] = scores[row] * REPEAT_WEIGHT ** min(seen[article_id], 10)
        seen[article_id] += 1
    return sorted(lowered, key=lambda row: -lowered[row])[:limit]
