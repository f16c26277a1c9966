"""Finds what a mail asks, among its greeting, its story and its signature."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from protege.base.text import storable
from protege.db.search.tokenizer import UNSPACED
from protege.knowledge.ranking import terms
from protege.knowledge.ranking.languages import FILLERS, GREETINGS

MAX_QUESTIONS = 4
_MAX_STATEMENTS = 6
_MAX_LENGTH = 20_000  # characters. Of a longer query, the start and the end are read.
_MAX_WORDS = 100  # different ones, in each part
_MAX_UNSPACED = 150  # characters and pairs of them, from each end of a part
_MAX_EMBEDDED_LENGTH = 1000  # characters
_SHORT = 100  # characters. A query of one such line is taken whole.
_WRAPPED = 55  # characters. A line of this length that ends in no punctuation goes on.
_FILLER_WEIGHT = 0.3

_FILLERS = frozenset(FILLERS.split())
_GREETINGS = frozenset(GREETINGS.split())
_DISCLAIMER = re.compile(
    r"intended (recipient|only|solely)|(is|are|may be) confidential"
    r"|received (it|this).{0,20} in error",
    re.IGNORECASE,
)
_PRONOUN = re.compile(r"\b(it|this|that|them|these|those|one)\b", re.IGNORECASE)
_SENTENCE_END = re.compile(r"(?<=[.!?\u061f])\s+|(?<=[。\uff01\uff1f])")
_ADDRESS = re.compile(r"(?<!\S)(?:\S{1,64}@\S+|https?://\S+)")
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

    text: str
    weights: dict[str, float]  # by word
    is_statement: bool = False  # a sentence of a mail that asks nothing


def parts(query: str) -> list[Part]:
    """Return the whole query, and then its questions or else its sentences. Thanks give none."""
    if len(query) > _MAX_LENGTH:
        query = f"{query[: _MAX_LENGTH * 3 // 4]}\n\n{query[-_MAX_LENGTH // 4 :]}"
    query = storable(query).strip()
    ignored = terms.stop_words(terms.language_of(terms.words(query))) | terms.courtesies()

    def part(text: str) -> Part:
        words = dict.fromkeys(one for one in terms.words(text, is_query=True) if one not in ignored)
        spaced = [one for one in words if not UNSPACED.match(one)]
        unspaced = [one for one in words if UNSPACED.match(one)]
        # Thai has no full stops, so one part may be a whole mail that ends in its question.
        kept = [*spaced[:_MAX_WORDS], *unspaced[:_MAX_UNSPACED], *unspaced[-_MAX_UNSPACED:]]
        weights = {word: _FILLER_WEIGHT if word in _FILLERS else 1 for word in kept}
        return Part(text[:_MAX_EMBEDDED_LENGTH], weights)

    def says_something(text: str) -> bool:
        return not part(text).weights.keys() <= _FILLERS

    if len(query) <= _SHORT and "\n" not in query and query.count("?") < 2:
        # "Help" is a search, but "Thanks for the help" is not.
        is_thanks = not terms.courtesies().isdisjoint(terms.words(query))
        is_a_search = says_something(query) or (part(query).weights and not is_thanks)
        return [part(query)] if is_a_search else []
    sentences = list(dict.fromkeys(filter(says_something, _sentences(query, ignored))))
    if len(sentences) < 2:
        return [part(one) for one in sentences]
    questions = []
    for before, one in zip(["", *sentences], sentences, strict=False):
        if _ASKS.search(one):
            refers_back = _PRONOUN.search(one) and len(part(one).weights.keys() - _FILLERS) < 3
            questions.append(f"{before} {one}".strip() if refers_back else one)
    questions.sort(key=lambda one: "?" not in one)
    whole = part(" ".join(sentences))
    if questions:
        return [whole, *map(part, questions[:MAX_QUESTIONS])]
    statements = sorted(sentences, key=lambda one: not _COMPLAINS.search(one))[:_MAX_STATEMENTS]
    return [whole, *(replace(part(one), is_statement=True) for one in statements)]


def _sentences(query: str, ignored: frozenset[str]) -> Iterator[str]:
    """Yield a mail's sentences, without its greeting, its quotes and its signature."""
    has_body = is_signed = False
    for number, line in enumerate(_unwrapped(_ADDRESS.sub(" ", query))):
        words = terms.words(line)
        others = [one for one in words if one not in ignored and one not in _FILLERS]
        if line.startswith(">") or (_DISCLAIMER.search(line) and "?" not in line):
            continue
        if words and words[0] in _GREETINGS and len(words) < 6 and line.endswith(","):
            has_body = is_signed = False
            continue
        is_polite = words[:1] == ["best"] or not terms.courtesies().isdisjoint(words)
        may_close = has_body or line.endswith(",")
        if line == "--" or (may_close and is_polite and not others and len(words) < 6):
            is_signed = not words or words[0] not in _GREETINGS
        # A short first line may be the subject, after which a "Thanks!" only opens the mail.
        has_body |= bool(others) and (number > 0 or len(line) > _SHORT)
        # Whole sentences after the signature are a postscript, or another mail.
        if not is_signed or (len(words) > 3 and _SENTENCE_END.search(f"{line[-1]} ")):
            yield from _SENTENCE_END.split(line)


def _unwrapped(text: str) -> Iterator[str]:
    """Yield the lines, joining those that a mail program has wrapped."""
    joined: list[str] = []
    for line in map(str.strip, [*text.splitlines(), ""]):
        joined.append(line)
        if len(line) < _WRAPPED or line[-1] in ".!?:" or line[0] == ">":
            if whole := " ".join(joined).strip():
                yield whole
            joined = []
