"""Splits a mail into sentences, and leaves out its greeting, its quotes and its signature."""

import re
from collections.abc import Iterator

from protege.knowledge.ranking import terms
from protege.knowledge.ranking.languages import FILLERS, GREETINGS

_WRAPPED = 55  # characters. A line of this length that ends in no punctuation goes on.
_MAX_SUBJECT_LENGTH = 100  # characters
_MAX_COURTESY_WORDS = 5  # in a greeting or a sign-off

_DISCLAIMER = re.compile(
    r"intended (recipient|only|solely)|(is|are|may be) confidential"
    r"|received (it|this).{0,20} in error",
    re.IGNORECASE,
)
_SENTENCE_END = re.compile(r"(?<=[.!?\u061f])\s+|(?<=[。\uff01\uff1f])")
_ADDRESS = re.compile(r"(?<!\S)(?:\S{1,64}@\S+|https?://\S+)")


def of_mail(text: str, ignored: frozenset[str]) -> Iterator[str]:
    """Yield the sentences of a mail's subject and body. `ignored` has its language's stop words."""
    has_body = in_signature = False
    for number, line in enumerate(_unwrapped(_ADDRESS.sub(" ", text))):
        if line.startswith(">") or (_DISCLAIMER.search(line) and "?" not in line):
            continue
        words = terms.words(line)
        has_topic = any(one not in ignored and one not in FILLERS for one in words)
        is_short = len(words) <= _MAX_COURTESY_WORDS
        greets = bool(words) and words[0] in GREETINGS
        if greets and is_short and line.endswith(","):  # a mail begins, perhaps after another
            has_body = in_signature = False
            continue
        # Before the body, "Thanks!" opens the mail. Only "Thanks," can close it there.
        may_close = has_body or line.endswith(",")
        if line == "--" or (may_close and is_short and not has_topic and _is_polite(words)):
            in_signature = not greets
        may_be_subject = number == 0 and len(line) <= _MAX_SUBJECT_LENGTH
        has_body |= has_topic and not may_be_subject
        # A whole sentence after the signature is a postscript, or part of another mail.
        is_whole_sentence = len(words) > 3 and _SENTENCE_END.search(f"{line[-1]} ")
        if is_whole_sentence or not in_signature:
            yield from _SENTENCE_END.split(line)


def _is_polite(words: list[str]) -> bool:
    return words[:1] == ["best"] or not terms.courtesies().isdisjoint(words)


def _unwrapped(text: str) -> Iterator[str]:
    """Yield the lines, joining those that a mail program has wrapped."""
    joined: list[str] = []
    for line in map(str.strip, [*text.splitlines(), ""]):
        joined.append(line)
        if len(line) < _WRAPPED or line[-1] in ".!?:" or line[0] == ">":
            if whole := " ".join(joined).strip():
                yield whole
            joined = []
