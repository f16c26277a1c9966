"""How the stand-in reads articles and writes one. It compares words, and understands none."""

import json
import re
from dataclasses import dataclass

_HEADING = "Passages from the company's articles"
_ENOUGH = 0.6  # the share of a question's words that a passage must have
_ONLY_FOR_ONE = r"(?i)\b(let me (check|ask|look)|I (will|have|'ll) (check|ask|ring|refund|cancel))"
_SMALL_WORDS = """
about after also and any anything are bring but can come could dear did does for from get give had
has have hello hey how into its just know let like long many may much need not offer okay our please
possible question should some still tell test thank thanks that the their them there they this use
want was what when where which who why will with wondering would yet you your
"""


@dataclass(frozen=True)
class Article:
    title: str
    passages: list[str]
    url: str | None = None
    internal: bool = False


def articles_in(message: str) -> list[Article]:
    """Return the articles in a prompt message, if it is the one that `KnowledgeResolver` adds."""
    lines = message.split("\n") if message.startswith(_HEADING) else []
    return [Article(**json.loads(line)) for line in lines if line.startswith("{")]


def question_in(mail: str) -> str:
    """Return the last sentence that asks something, or else all of the mail."""
    asking = [one.strip() for one in re.findall(r"[^.!?\n]{1,300}\?", mail) if topics(one)]
    return asking[-1] if asking else mail


def topics(text: str) -> set[str]:
    """Return the start of each word that matters, so that "deliver" finds "delivery"."""
    words = set(re.findall(r"[^\W\d]{3,}", text.lower())) - set(_SMALL_WORDS.split())
    return {re.sub(r"(?<=...)(ing|ed|es|s|e)$", "", word)[:6] for word in words}


def answer(mail: str, articles: list[Article]) -> str:
    """Return the passage that covers the mail's question best, with a link, or "" if none does."""
    asked = topics(question_in(mail))
    scored = [
        (len(asked & topics(f"{article.title} {passage}")), passage, article.url)
        for article in articles
        for passage in article.passages
    ]
    shared, passage, url = max(scored, key=lambda one: one[0], default=(0, "", None))
    if not shared or shared < _ENOUGH * len(asked):
        return ""
    return f"{passage}\n\nYou can read more at <{url}>." if url else passage


def proposal(prompt: str) -> str:
    """Return an article whose title is the customer's question, and whose text is the answer."""
    question, answer = (
        prompt.partition(f"<{tag}>\n")[2].partition(f"\n</{tag}>")[0]
        for tag in ("question", "answer")
    )
    general = [one for one in answer.split("\n\n") if not re.search(_ONLY_FOR_ONE, one)]
    if not general:
        return "ACTION: nothing"
    title = " ".join(question_in(question).split())
    return f"ACTION: new\nTITLE: {title[:1].upper()}{title[1:]}\nTEXT: " + "\n\n".join(general)
