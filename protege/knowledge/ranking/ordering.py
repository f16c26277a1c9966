"""Combines the scores of words and of vectors, for each part of a query, into one order."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from protege.knowledge.ranking import vectors
from protege.knowledge.ranking.endpoint import Vector
from protege.knowledge.ranking.queries import Part
from protege.knowledge.ranking.scores import Collection, Scores, best_rows

VECTOR_WEIGHT = 0.45  # the words have the rest
MIN_SIMILARITY = 0.25  # for a passage that shares no word with the query
CONTEXT_WEIGHT = 0.2  # of the whole mail, in the ranking for one of its questions
WHOLE_TURNS = 0.4  # how often the whole mail's ranking gets a turn, for each turn of a question
REPEAT_WEIGHT = 0.7  # of a passage, for each better one from its article

_NEAREST = 300  # candidates by their signs, shared between the parts
_BEST_BY_WORDS = 40
_SAMPLE = 50  # passages that show what an unrelated one scores

ReadVectors = Callable[[list[int]], Mapping[int, bytes]]


def best_ids(
    collection: Collection,
    parts: Sequence[Part],
    embedded: Sequence[Vector] | None,
    *,
    read_vectors: ReadVectors,
    limit: int,
) -> list[int]:
    """Return the ids of the best passages. `embedded` has each part's vector, if there are any."""
    by_words = collection.word_scores([part.weights for part in parts])
    scores = [_scaled(one) for one in _pooled(parts, by_words)]
    if embedded:
        scores = _with_vectors(collection, parts, scores, embedded, read_vectors)
    whole, *questions = scores
    rankings = [(1.0, one + CONTEXT_WEIGHT * whole * (one > 0)) for one in questions]
    # The rankings take turns, so that each question gets its answer among the first few.
    turns = [
        (place / weight, -ranking[row], row)
        for weight, ranking in [*rankings, (WHOLE_TURNS, whole)]
        for place, row in enumerate(_varied(collection, ranking, limit), start=1)
    ]
    rows = list(dict.fromkeys(row for *_, row in sorted(turns)))
    return [int(collection.ids[row]) for row in rows[:limit]]


def _pooled(parts: Sequence[Part], scores: Sequence[Scores]) -> Sequence[Scores]:
    """Merge the scores of a mail's statements, so that the one that matches best decides."""
    return [scores[0], np.max(scores[1:], axis=0)] if parts[-1].is_statement else scores


def _scaled(scores: Scores) -> Scores:
    return scores / (scores.max() or 1)


def _with_vectors(
    collection: Collection,
    parts: Sequence[Part],
    by_words: list[Scores],
    embedded: Sequence[Vector],
    read: ReadVectors,
) -> list[Scores]:
    distances = [collection.sign_distances(one) for one in embedded]
    has_vector = ~np.isnan(distances[0])
    if not len(with_vectors := np.flatnonzero(has_vector)):
        return by_words
    sample = with_vectors[:: -(-len(with_vectors) // _SAMPLE)]
    nearest = [best_rows(1 / (1 + one), _NEAREST // len(embedded)) for one in distances]
    by_their_words = [best_rows(one * has_vector, _BEST_BY_WORDS) for one in by_words]
    rows = np.unique(np.concatenate([sample, *nearest, *by_their_words]))
    stored = read(collection.ids[rows].tolist())
    rows = rows[[len(stored.get(one, b"")) == len(embedded[0]) for one in collection.ids[rows]]]
    if not (in_sample := np.isin(rows, sample)).any():
        return by_words
    # While only some passages have a vector, the nearest of those may be far from the best.
    weight = VECTOR_WEIGHT * len(with_vectors) / collection.allowed.sum()
    combined = []
    all_cosines = vectors.cosines([stored[one] for one in collection.ids[rows]], embedded)
    for words, cosines in zip(by_words, _pooled(parts, list(all_cosines)), strict=True):
        # Each model has its own range of similarities, so scale them from the usual to the best.
        usual = min(cosines[in_sample].mean(), cosines.max() - 0.1)
        meaning = np.where(has_vector, 0, words)  # with no vector, the word score stands in
        meaning[rows] = ((cosines - usual) / (cosines.max() - usual)).clip(min=0)
        meaning[rows] *= (words[rows] > 0) | (cosines >= MIN_SIMILARITY)
        combined.append(_scaled((1 - weight) * words + weight * meaning))
    return combined


def _varied(collection: Collection, scores: Scores, limit: int) -> list[int]:
    """Return the best rows, so that one long article does not crowd out the others."""
    seen, lowered = Counter[int](), {}
    for row in best_rows(scores, 20 * limit + 100).tolist():
        article_id = int(collection.article_ids[row])
        lowered[row] = scores[row] * REPEAT_WEIGHT ** min(seen[article_id], 10)
        seen[article_id] += 1
    return sorted(lowered, key=lambda row: -lowered[row])[:limit]
