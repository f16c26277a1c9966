"""Decides what to search for, given a few words or a whole mail."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice, pairwise

from protege.base.text import storable
from protege.db.search.tokenizer import UNSPACED
from protege.knowledge.ranking import sentences, terms
from protege.knowledge.ranking.languages import FILLERS
from protege.knowledge.ranking.terms import Phrase

_FILLER_WEIGHT = 0.3  # where any other word has 1
_PAIR_WEIGHT = 0.3  # of two words in a row, on top of their own weights

_MAX_QUESTIONS = 4
_MAX_STATEMENTS = 6
_MAX_LENGTH = 20_000  # characters. Of a longer query, the start and the end are read.
_MAX_WORDS = 100  # different ones, in each part
_MAX_PAIRS = 20  # of words, in each part. That covers a question, and keeps a long mail fast.
_MAX_UNSPACED = 150  # characters and pairs of them, from each end of a part
_MAX_EMBEDDED_LENGTH = 1000  # characters
_SHORT = 100  # characters. A query of one such line is taken whole.

_PRONOUN = re.compile(r"\b(it|this|that|them|these|those|one)\b", re.IGNORECASE)
_ASKS = re.compile(
    r"""[?\uff1f\u061f¿](?!\w\w*=) | \bhow[ ](to|do|does|can|could|should|much|many|long|I)\b
    | ^(what|where|when|why|which|can|could|do|does|is|are)[ ](I|you|we|is|are|do|does|can|there)\b
    | \b(please|wonder(ing)?|(like|want|need|trying)[ ]to|(tell|show)[ ]me|let[ ]me[ ]know)\b
    | (ます|ません|です|でしょう)か(?!ら) | 请问 | 請問 | [吗嗎]""",
    re.IGNORECASE | re.VERBOSE,
)
# In a long mail that asks nothing, these sentences are the likeliest to say what it is about.
_COMPLAINS = re.compile(
    r"n['\u2019]t\b|\b(not|no|never|cannot|unable|keeps?|stopped|fail\w*|error|broken?|too)\b",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Part:
    """Something to search for: a sentence, or the whole of a mail."""

    text: str  # for the embedding model
    weights: dict[Phrase, float]  # for word search


@dataclass(frozen=True)
class Query:
    """A mail has questions, or else statements. A single sentence has neither."""

    whole: Part
    questions: Sequence[Part] = ()
    statements: Sequence[Part] = ()

    @property
    def parts(self) -> list[Part]:
        return [self.whole, *self.questions, *self.statements]


def parse(text: str) -> Query | None:
    """Return what to search for, or None if the text only greets or thanks."""
    if len(text) > _MAX_LENGTH:
        text = f"{text[: _MAX_LENGTH * 3 // 4]}\n\n{text[-_MAX_LENGTH // 4 :]}"
    text = storable(text).strip()
    ignored = terms.stop_words(terms.language_of(terms.words(text))) | terms.courtesies()
    is_one_line = len(text) <= _SHORT and "\n" not in text and text.count("?") < 2
    return _parse_line(text, ignored) if is_one_line else _parse_mail(text, ignored)


def _parse_line(text: str, ignored: frozenset[str]) -> Query | None:
    # "Help" is a search, but "Thanks for the help" is not.
    is_polite = not terms.courtesies().isdisjoint(terms.words(text))
    words = _topic_words(text, ignored) if is_polite else _words(text, ignored)
    return Query(_part(text, ignored)) if words else None


def _parse_mail(text: str, ignored: frozenset[str]) -> Query | None:
    body = dict.fromkeys(sentences.of_mail(text, ignored))
    if not (said := [one for one in body if _topic_words(one, ignored)]):
        return None
    whole = _part(" ".join(said), ignored)
    if len(said) == 1:
        return Query(whole)
    if questions := _questions(said, ignored)[:_MAX_QUESTIONS]:
        return Query(whole, questions=[_part(one, ignored) for one in questions])
    statements = sorted(said, key=lambda one: not _COMPLAINS.search(one))[:_MAX_STATEMENTS]
    return Query(whole, statements=[_part(one, ignored) for one in statements])


def _questions(said: Sequence[str], ignored: frozenset[str]) -> list[str]:
    """Return the sentences that ask for something, starting with those that have a question mark.

    A question such as "Can you sort it?" is joined to the sentence before it.
    """
    found = []
    for before, one in pairwise(["", *said]):
        if _ASKS.search(one):
            refers_back = _PRONOUN.search(one) and len(_topic_words(one, ignored)) < 3
            found.append(f"{before} {one}".strip() if refers_back else one)
    return sorted(found, key=lambda one: "?" not in one)


def _part(text: str, ignored: frozenset[str]) -> Part:
    words = _words(text, ignored)
    spaced = [one for one in dict.fromkeys(words) if not UNSPACED.match(one)]
    unspaced = [one for one in dict.fromkeys(words) if UNSPACED.match(one)]
    # Thai has no full stops, so one part may be a whole mail that ends in its question.
    kept = [*spaced[:_MAX_WORDS], *unspaced[:_MAX_UNSPACED], *unspaced[-_MAX_UNSPACED:]]
    weights: dict[Phrase, float] = {(one,): _FILLER_WEIGHT if one in FILLERS else 1 for one in kept}
    weights |= dict.fromkeys(islice(terms.pairs(words), _MAX_PAIRS), _PAIR_WEIGHT)
    return Part(text[:_MAX_EMBEDDED_LENGTH], weights)


def _words(text: str, ignored: frozenset[str]) -> list[str]:
    return [one for one in terms.words(text, is_query=True) if one not in ignored]


def _topic_words(text: str, ignored: frozenset[str]) -> set[str]:
    return set(_words(text, ignored)) - FILLERS
