"""Finds what a mail asks, and decides whether an operator's edit changed what a draft says."""

import re
from difflib import get_close_matches
from functools import cache
from math import hypot

from protege.base.text import one_line
from protege.knowledge.ranking import terms

MAX_READ = 6000  # characters of a mail
_MAX_TERMS = 16
_CONTEXT_WEIGHT = 0.6  # of the subject's words, against 1 for the question's

_GREETING = re.compile(
    r"\A\s*(?:hi|hiya|hello|hey|dear|greetings|good (?:morning|afternoon|evening|day)|hallo|hola"
    r"|bonjour|ciao|guten tag|liebe[r]?|sehr geehrte[r]?)\b"
    r"(?:(?: +[\w.'\u2019/-]+){0,3} *(?:[,!:]|$)|[ ,.!-]*)",
    re.IGNORECASE | re.MULTILINE,
)
SIGN_OFF = re.compile(
    r"^[ \t]*(?:-- ?|sent from my .*|(?:(?:many |with )?thanks(?: again| a lot| in advance)?"
    r"|thank you(?: so much| very much)?|cheers|(?:all the )?best(?: wishes)?|warmly"
    r"|(?:(?:best|kind|warm) )?regards|(?:yours )?(?:sincerely|faithfully)|yours|saludos|gracias"
    r"|merci|cordialement|danke|(?:viele|beste|mit freundlichen) grüßen?)"
    r"(?:[,.!]? *|, *(?P<name>(?-i:[A-Z])\w+(?: \w+)?)\.?))$",
    re.IGNORECASE | re.MULTILINE,
)
_QUOTED = re.compile(r"^(?:>.*|On .{5,200} wrote:)$", re.MULTILINE)
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[。\uff01\uff1f])|\n\s*\n")
_ASKS = re.compile(
    r"[?\uff1f\u061f]|\b(?:wonder(?:ed|ing)?|(?:like|want|need|wanted) to know|(?:tell|let) me"
    r"|please (?:send|explain|confirm|advise))\b"
    r"|^(?:how|what|where|which|can|could|do|does|is|are) (?:\w+ )?(?:i|we|you|your|there|it)\b",
    re.IGNORECASE,
)
_NOT_WORDS = re.compile(r"\[[a-z ]+\]|https?://\S+|(?<![A-Za-z-])[A-Za-z-]*+\d[A-Za-z\d-]*")
# Words that mails use to ask for anything. Search's own stop words are left out too.
_FILLER = """
actually advance advise after again all another anybody anyone anything anyway anywhere appreciate
ask before best both chance confirm day else enjoy enquiry even ever explain find fw fwd get give
glad go good got great guys happy help hope however idea info information inquiry kind know let like
look love make many may maybe might more much must need no not now offer on once one other out over
perhaps possible possibly provide query question quick really say see someone something somewhere
soon sorry sort still sure tell thing think those though today try up urgent us use want way well
whether while wish wonder yes yet
"""
_FACT = re.compile(
    r"\d+(?:[.,:]\d+)*|https?://[^\s)]+|\b(?:mon|tues|wednes|thurs|fri|satur|sun)day"
    r"|\b(?:two|three|four|five|six|seven|eight|nine|ten|hour|week|month|year)(?=s?\b)"
)
_NEGATION = re.compile(
    r"\b(?:not|never|cannot|no(?! (?:problem|worries)))\b|n['\u2019]t\b|\bdont\b"
)


def without_frame(text: str) -> str:
    """Return a mail's own words, without its greeting, its signature and what it quotes."""
    body = _GREETING.sub("", _QUOTED.sub("", text[:MAX_READ].replace("\r", "")), count=1).strip()
    endings = (found.start() for found in SIGN_OFF.finditer(body) if found.start())
    return body[: next(endings, None)].strip()


def question_in(subject: str, text: str) -> str:
    """Return the sentences in which a mail asks something, or else how it begins."""
    sentences = [
        line for one in _SENTENCE_END.split(without_frame(text)) if (line := one_line(one))
    ]
    asking = [place for place, one in enumerate(sentences) if _ASKS.search(one)]
    chosen = [sentences[place] for place in asking if _terms(sentences[place])]
    if asking and not chosen:  # "Can you help?" points at what came before it
        chosen = sentences[max(asking[0] - 2, 0) : asking[0] + 1]
    return one_line(" ".join((chosen or sentences)[:3]) or subject, 300)


def weighted_terms(subject: str, question: str) -> dict[int, float]:
    """Return a question's stemmed words, as a vector of length 1."""
    weights = dict.fromkeys(_terms(question)[:_MAX_TERMS], 1.0)
    for term in _terms(subject)[: _MAX_TERMS // 4]:
        weights[term] = weights.get(term, 0) + _CONTEXT_WEIGHT
    length = hypot(*weights.values())
    return {term: weight / length for term, weight in weights.items()}


def is_rewrite(draft: str, sent: str) -> bool:
    """Return whether an edit changed a fact or much of the wording, beyond typos and courtesies."""
    before, after = without_frame(draft).casefold(), without_frame(sent).casefold()
    if set(_FACT.findall(before)) != set(_FACT.findall(after)):
        return True
    if len(_NEGATION.findall(before)) != len(_NEGATION.findall(after)):
        return True
    old, new = set(_telling_words(before)), set(_telling_words(after))
    changed = sum(
        not get_close_matches(word, others - own, n=1, cutoff=0.7)
        for own, others in ((old, new), (new, old))
        for word in own - others
    )
    return changed >= min(max(len(old) / 3, 2), 5)


def _terms(text: str) -> list[int]:
    return list(dict.fromkeys(_telling_words(text).values()))


def _telling_words(text: str) -> dict[str, int]:
    """Return the words that say what a text is about, each with the hash of its stem."""
    words = terms.words(_NOT_WORDS.sub(" ", text), is_query=True)
    language = terms.language_of(words)
    stems = {word: terms.of_word(word, language) for word in words}
    return {word: own[0] for word, own in stems.items() if own and own[0] not in _filler()}


@cache
def _filler() -> frozenset[int]:
    return frozenset(stem for word in _FILLER.split() for stem in terms.of_word(word, "english"))
