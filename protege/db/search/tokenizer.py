"""Split text into terms. A row matches a search if each searched term starts one of its terms.

| Text             | Terms                                     |
| ---------------- | ----------------------------------------- |
| Crème            | creme.                                    |
| maya@example.com | maya.example.com.  example.com.  com.     |
| 抹茶アイス       | 抹茶ア  茶アイ  アイス  イス  ス          |

A term never contains a character that is special to FTS5 or in a tsvector.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator

STOP = "."  # stands for any punctuation, and ends each word
CONSOLE_ONLY = "_"  # begins a term that only the console looks for

_MAX_TEXT_LENGTH = 200_000  # characters
_MAX_TERM_LENGTH = 64  # characters; PostgreSQL refuses one of 2 KB
_MAX_BYTES = 900_000  # of a row's terms; PostgreSQL refuses 1 MB
_MAX_SEARCH_TERMS = 32
_WINDOW = 3  # characters, in a script that puts no spaces between words

# Thai and Lao, Burmese, Khmer, then Japanese, Chinese and Korean.
UNSPACED = re.compile(
    "([\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005-\u3007\u3040-\u30ff\u3400-\u9fff"
    "\uac00-\ud7a3\uf900-\ufaff\U00020000-\U0003ffff]+)"
)
# Accents, Hebrew's and Arabic's vowel points, and variation selectors. Other marks are letters.
_OPTIONAL_MARK = re.compile("[\u0300-\u036f\u0591-\u06ed\ufe00-\ufe0f\U000e0100-\U000e01ef]")
_NUMBER_AFTER_LETTERS = re.compile(r"(?<=[a-z])[0-9]{3,60}\.")  # so that 1042 finds SC1042
_STOPS = re.compile(r"\.\.+")


class _Plain(dict[int, str]):
    """A table for `str.translate`, which simplifies each character as it is first seen."""

    def __missing__(self, code: int) -> str:
        character = plain = chr(code)
        category = unicodedata.category(character)
        if category == "Cf" or (category == "Mn" and _OPTIONAL_MARK.match(character)):
            plain = ""
        elif category[0] in "CZ":
            plain = " "
        elif category == "So":  # an emoji is a word
            plain = f" {character} "
        elif category[0] in "PS":
            plain = STOP
        if len(self) < 10_000:
            self[code] = plain
        return plain


# Unicode does not split these into a letter and an accent. U+FFFD would count as an emoji.
_PLAIN = _Plain(str.maketrans({"ø": "o", "ł": "l", "đ": "d", "\u0131": "i", "æ": "ae", "œ": "oe"}))
_PLAIN |= {ord("\N{ZERO WIDTH SPACE}"): " ", ord("\N{REPLACEMENT CHARACTER}"): " "}


def stored(texts: Iterable[str | None], *, console_only: Iterable[str | None] = ()) -> str:
    """Return the terms to store for a row, each once and with a space before it."""
    own = dict.fromkeys(_terms(texts))
    others = dict.fromkeys(CONSOLE_ONLY + term for term in _terms(console_only) if term not in own)
    # Each half has its own size limit, so that a long text cannot crowd out the addresses.
    return _joined(own) + _joined(others)


def asked(text: str) -> list[str]:
    """Return the terms of a search. A word that ends in punctuation must match a whole word."""
    terms: list[str] = []
    for word in plain(re.sub(r"\*+(?!\S)", "", text)).split():
        for is_unspaced, piece in _pieces(word):
            if is_unspaced:
                terms += _windows(piece)[: max(1, len(piece) - _WINDOW + 1)]
            elif piece := piece.lstrip(STOP):
                terms += _tails(piece) if len(piece) > _MAX_TERM_LENGTH else [piece]
    return sorted(dict.fromkeys(terms), key=len, reverse=True)[:_MAX_SEARCH_TERMS]


def position(text: str, terms: Iterable[str]) -> int:
    """Return roughly where one of the terms first appears in the text, or 0 if none does."""
    wanted = tuple(terms)
    for word in re.finditer(r"\S{1,100}", text[:_MAX_TEXT_LENGTH]):
        if any(term.startswith(wanted) for term in _terms([word[0]])):
            return word.start()
    return 0


def plain(text: str) -> str:
    """Return the text in lower case, without accents, and with `STOP` for punctuation."""
    if text.isascii():
        return _STOPS.sub(STOP, text.lower().translate(_PLAIN))
    apart = unicodedata.normalize("NFKD", text)[: 3 * _MAX_TEXT_LENGTH].casefold()
    return _STOPS.sub(STOP, unicodedata.normalize("NFC", apart.translate(_PLAIN)))


def _terms(texts: Iterable[str | None]) -> Iterator[str]:
    text = " ".join(filter(None, texts))[:_MAX_TEXT_LENGTH]
    for word in dict.fromkeys(plain(text).split()):
        if word.isascii() and word.isalnum() and len(word) < _MAX_TERM_LENGTH:  # a fast path
            yield word + STOP
            if word[-1].isdigit():
                yield from _NUMBER_AFTER_LETTERS.findall(word + STOP)
            continue
        for is_unspaced, piece in _pieces(word):
            if is_unspaced:
                yield from _windows(piece)
            elif piece := piece.strip(STOP):
                yield from _tails(piece + STOP)
                yield from _NUMBER_AFTER_LETTERS.findall(piece + STOP)


def _pieces(word: str) -> list[tuple[bool, str]]:
    if word.isascii():
        return [(False, word)]
    return [(place % 2 == 1, piece) for place, piece in enumerate(UNSPACED.split(word))]


def _windows(run: str) -> list[str]:
    return [run[start : start + _WINDOW] for start in range(len(run))]


def _tails(word: str) -> Iterator[str]:
    """Yield the word from each of its parts onwards, so that 1042 finds SC-1042."""
    start = 0
    while start < len(word):
        yield word[start : start + _MAX_TERM_LENGTH]
        start = word.find(STOP, start) + 1 or len(word)


def _joined(terms: Iterable[str]) -> str:
    line = " ".join(["", *terms])
    return line.encode()[: _MAX_BYTES // 2].decode(errors="ignore")
