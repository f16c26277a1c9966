"""How often the right article is found, beside bm25s and vectors alone."""

import json
from collections.abc import Callable, Sequence
from urllib.request import Request, urlopen

import bm25s
import numpy as np
import Stemmer

from benchmarks.knowledge.sets import Page, Query
from protege import knowledge

Ranker = Callable[[str], list[str]]  # gives the article of each passage, best first


def shares(rank: Ranker, queries: Sequence[Query]) -> tuple[float, float]:
    """Return how often the first passage is right, and how often one of the first five is."""
    first, in_five = [], []
    for query in queries:
        keys = rank(query.text)[:5]
        first.append(any(answers.intersection(keys[:1]) for answers in query.answers))
        in_five += [bool(answers.intersection(keys)) for answers in query.answers]
    return float(np.mean(first)), float(np.mean(in_five))


def protege(query: str) -> list[str]:
    return [one.article.key for one in knowledge.search(query)]


def baselines(pages: Sequence[Page], url: str) -> dict[str, Ranker]:
    """Return the baselines, on passages of 1,000 characters under their titles.

    Each gets five different articles, which is kinder than five passages.
    """
    starts = [(page, start) for page in pages for start in range(0, len(page.text), 1000)]
    texts = [f"{page.title}\n{page.text[start : start + 1000]}" for page, start in starts]
    stemmer, index = Stemmer.Stemmer("english"), bm25s.BM25()

    def tokens(some: list[str]) -> list[list[str]]:
        return bm25s.tokenize(some, stemmer=stemmer, return_ids=False, show_progress=False)

    def embed(some: list[str]) -> np.ndarray:
        body = json.dumps({"model": "any", "input": some}).encode()
        with urlopen(Request(f"{url}/embeddings", body)) as answer:
            return np.array([one["embedding"] for one in json.load(answer)["data"]])

    def articles(scores: np.ndarray) -> list[str]:
        return list(dict.fromkeys(starts[row][0].key for row in np.argsort(-scores)))

    index.index(tokens(texts), show_progress=False)
    vectors = embed(texts)
    return {
        "bm25s": lambda query: articles(index.get_scores(tokens([query])[0] or [""])),
        "Vectors alone": lambda query: articles(vectors @ embed([query])[0]),
    }
