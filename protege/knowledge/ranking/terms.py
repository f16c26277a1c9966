"""Turns text into the terms that word search compares.

| Text      | Words                    |
| --------- | ------------------------ |
| Refunded  | refunded, stemmed later  |
| SC-1042   | sc  1042  sc1042         |
| 送料無料  | 送  料  無  送料  料無  無料 |

A term is the hash of a word's stem, or of the stems of two words in a row.
Stored passages hold these terms, so a change here needs a migration that indexes them again.
"""

import re
import struct
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from itertools import pairwise
from string import ascii_lowercase
from zlib import crc32

from protege.db.search.tokenizer import STOP, UNSPACED, plain
from protege.knowledge.ranking.languages import ALSO_ENGLISH, SCRIPTS, STOP_WORDS

Phrase = tuple[str, ...]  # one word, or two in a row

_MAX_WORD_LENGTH = 64
_ENTRY = struct.Struct("<IBB")
ENTRY_FIELDS = [("term", "<u4"), ("in_text", "u1"), ("in_title", "u1")]  # the same, for numpy

_LINK_TARGET = re.compile(r"\]\([^()\s]{1,2000}\)")
_DIGITS_OR_NOT = re.compile(r"\d+|\D+")
_IDEOGRAPH = re.compile("[\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff]")
_HYPHENS = re.compile("(?<=\\w)[-\u2010\u2011_](?=\\w)")
# A shorter word is one letter away from too many others.
_MAY_BE_MISSPELT = re.compile("[a-z]{6,20}")
_JOINER = "\N{MODIFIER LETTER TRIANGULAR COLON}"  # a letter, so it outlasts the punctuation


class _Separators(dict[int, str]):
    """A table for `str.translate` that keeps letters, their marks and digits."""

    def __missing__(self, code: int) -> str:
        category = unicodedata.category(chr(code))
        is_invisible = category == "Cf" and chr(code) != "\N{ZERO WIDTH SPACE}"
        kept = chr(code) if category[0] in "LMN" else "" if is_invisible else " "
        if len(self) < 10_000:
            self[code] = kept
        return kept


_SEPARATORS = _Separators()


def words(text: str, *, is_query: bool = False) -> list[str]:
    """Return the words of a text, in lower case and with their accents."""
    text = unicodedata.normalize("NFKC", _LINK_TARGET.sub(" ", text)).casefold()
    found = []
    for word in _HYPHENS.sub(_JOINER, text).translate(_SEPARATORS).split():
        if word.isascii() and word.isalpha():
            found.append(word[:_MAX_WORD_LENGTH])
            continue
        for place, piece in enumerate(UNSPACED.split(word)):
            found += _characters_and_pairs(piece, is_query) if place % 2 else _code_parts(piece)
    return found


def _code_parts(word: str) -> list[str]:
    """Return a word's parts and the whole, so that SC-1042, SC1042 and 1042 find each other."""
    parts = [part for one in word.split(_JOINER) for part in _DIGITS_OR_NOT.findall(one)]
    whole = ["".join(parts)] if len(parts) > 1 else []
    return [one[:_MAX_WORD_LENGTH] for one in parts + whole]


def _characters_and_pairs(run: str, is_query: bool) -> Iterator[str]:
    # One letter of a longer run means little, unless it is an ideograph.
    yield from _IDEOGRAPH.findall(run) if is_query and len(run) > 1 else run
    yield from (run[start : start + 2] for start in range(len(run) - 1))


def language_of(text_words: Sequence[str]) -> str:
    """Return the language whose stop words the text uses most. In doubt, it is English."""
    counts = Counter(text_words[:2000])
    uses = {
        language: sum(counts[word] ** 0.5 for word in stop_words(language) & counts.keys())
        for language in STOP_WORDS
    }
    best = max(uses, key=uses.__getitem__)
    if uses[best] > uses["english"] + 1:  # one word may be a name's, as in Los Angeles
        return best
    sample = "".join(counts)
    scripts = (one for one in SCRIPTS if len(re.findall(SCRIPTS[one], sample)) > len(sample) / 3)
    return next(scripts, "english")


@cache
def stop_words(language: str) -> frozenset[str]:
    return _spellings(STOP_WORDS[language].replace("|", ""))


@cache
def courtesies() -> frozenset[str]:
    """Return the words that greet and thank, in every language."""
    every = _spellings(" ".join(one.partition("|")[2] for one in STOP_WORDS.values()))
    return every - ALSO_ENGLISH


def _spellings(text: str) -> frozenset[str]:
    """Return the words with and without their accents. French "thé" is not English "the"."""
    return frozenset(one for word in text.casefold().split() for one in (word, _folded(word)))


@lru_cache(maxsize=20_000)
def of_word(word: str, language: str) -> tuple[int, ...]:
    """Return the hashes of a word's stems. A stop word has none.

    A stemmer needs the accents, which people often leave out. So a word with accents is stemmed
    both with and without them.
    """
    import Stemmer

    if not (folded := _folded(word)) or word in stop_words(language):
        return ()
    stemmer = Stemmer.Stemmer(language, 0)  # one cannot be shared between threads
    stems = {_folded(stemmer.stemWord(one)) or folded for one in {word, folded}}
    return tuple(sorted(map(_of_stem, stems)))


def of_phrase(phrase: Phrase, language: str) -> Sequence[int]:
    """Return the terms of a word, or of a pair of words."""
    if len(phrase) == 1:
        return of_word(phrase[0], language)
    firsts, seconds = of_word(phrase[0], language), of_word(phrase[1], language)
    return [_of_pair(first, second) for first in firsts for second in seconds]


def pairs(text_words: Sequence[str]) -> Iterator[Phrase]:
    """Yield each word with the next. Text without spaces already has its pairs of characters."""
    return pairwise(one for one in text_words if one.isascii() or not UNSPACED.match(one))


def may_be_misspelt(word: str) -> bool:
    return bool(_MAY_BE_MISSPELT.fullmatch(_folded(word)))


def of_respellings(word: str, language: str) -> frozenset[int]:
    """Return the terms of every spelling that is one typo away, and has the same first letter."""
    import Stemmer

    word, spellings = _folded(word), set()
    for place in range(1, len(word) + 1):
        start, here, rest = word[:place], word[place : place + 1], word[place + 1 :]
        dropped, swapped = start + rest, start + rest[:1] + here + rest[1:]
        replaced = (start + letter + rest for letter in ascii_lowercase)
        added = (start + letter + here + rest for letter in ascii_lowercase)
        spellings |= {dropped, swapped, *replaced, *added}
    return frozenset(map(_of_stem, Stemmer.Stemmer(language, 0).stemWords(spellings)))


# A word's term is even and a pair's is odd. Otherwise one of a word's hundreds of respellings would
# often have the same hash as one of an index's million pairs.
def _of_stem(stem: str) -> int:
    return crc32(stem.encode()) & ~1


def _of_pair(first: int, second: int) -> int:
    return (first * 0x9E3779B1 + second) % 2**32 | 1  # any large odd factor would do


def _folded(word: str) -> str:
    return word if word.isascii() else plain(word).replace(STOP, "").strip()


def packed(*, title: str, text: str, language: str) -> bytes:
    """Return each term of a passage, with how often its text and its title have it."""
    in_text, in_title = _counts(text, language), _counts(title, language)
    return b"".join(
        _ENTRY.pack(term, min(in_text[term], 255), min(in_title[term], 255))
        for term in in_text | in_title
    )


def _counts(text: str, language: str) -> Counter[int]:
    kept = [word for word in words(text) if of_word(word, language)]
    counts = Counter(term for word in kept for term in of_word(word, language))
    counts.update(term for pair in pairs(kept) for term in of_phrase(pair, language))
    return counts
