"""The articles and queries that search is measured on."""

import json
import random
import re
from dataclasses import dataclass, replace
from pathlib import Path
from string import ascii_lowercase

ROOT = Path(__file__).parents[2]
SHARED = ROOT.parent / "shared"


@dataclass(frozen=True)
class Query:
    text: str
    answers: tuple[frozenset[str], ...]  # for each question in it, the articles that answer it


@dataclass(frozen=True)
class Page:
    key: str
    title: str
    text: str


def television() -> tuple[list[Page], list[Query]]:
    """Return a television's manual, with the labelled questions of Nandy and others (2021)."""

    def lines(name: str) -> list[dict]:
        text = (SHARED / "knowledge" / name).read_text()
        return [json.loads(line) for line in text.split("\n") if line]

    pages = [Page(one["id"], one["title"], one["text"]) for one in lines("articles.jsonl")]
    asked = lines("questions.jsonl")
    return pages, [Query(one["question"], (frozenset(one["articles"]),)) for one in asked]


def own_manual() -> tuple[list[Page], list[Query]]:
    """Return the pages of docs/, with questions that a model wrote and labelled."""
    pages = []
    for file in sorted((ROOT / "docs").glob("*.md")):
        title, _, text = file.read_text().partition("\n")
        pages.append(Page(file.stem, title.lstrip("# "), text))
    return pages, _labelled("questions.tsv")


def complaints() -> list[Query]:
    """Return faults of the television that are stated and not asked. A model wrote them."""
    return _labelled("complaints.tsv")


def _labelled(name: str) -> list[Query]:
    lines = Path(__file__).with_name(name).read_text().splitlines()
    pairs = (line.split("\t") for line in lines)
    return [Query(text, (frozenset(keys.split()),)) for keys, text in pairs]


def with_typos(queries: list[Query]) -> list[Query]:
    """Drop, swap, replace or double a letter in one word of each query. The first letter stays."""
    pick = random.Random(1)

    def mistyped(text: str) -> str:
        if not (words := list(re.finditer("[A-Za-z]{5,}", text))):
            return text
        word = pick.choice(words)
        place = pick.randrange(word.start() + 1, word.end() - 1)
        one, two = text[place : place + 2]
        typo = pick.choice([two, two + one, pick.choice(ascii_lowercase) + two, one + one + two])
        return text[:place] + typo + text[place + 2 :]

    return [replace(one, text=mistyped(one.text)) for one in queries]


# A model wrote these. The stories use the television manual's own words, to mislead the search.
SUBJECTS = ["Question", "Help please", "My new TV", "Re: Your order 48213", "Quick one", ""]
GREETINGS = ["Hi,", "Hello Samsung team,", "Dear Sir or Madam,", "Good morning!", "Hey there", ""]
STORIES = [
    "We bought the 55 inch model in March, after our old set gave up during a storm.",
    "My son mounted it on the wall in the living room, and he has since gone back to university.",
    "I am not very technical, and I could not find the paper manual that came in the box.",
    "The picture is lovely, and we mostly watch films and football at the weekend.",
    "I rang your support line on Tuesday, but gave up after forty minutes on hold.",
    "It was a present for my mother, who is 84 and lives on her own two hours away from us.",
    "We moved house last month, and everything is finally unpacked and plugged in again.",
    "The shop told me to contact you directly, since the warranty is registered in my name.",
    "I have had three of your televisions over the years, and a phone too, with no complaints.",
    "Our friends are coming over on Saturday, so I have been sorting out the room all week.",
]
CLOSINGS = ["Any ideas?", "Can you help?", "I look forward to your reply.", "", ""]
SIGNATURES = [
    "Thanks,\nMaya",
    "Kind regards,\nTom Okafor\nNetwork Support Manager | Brightside Media Ltd\n+44 20 7946 0000",
    "Priya\n\nSent from my Samsung Galaxy smartphone",
    "-- \nDr Lena Fischer\nAudio and Video Services\nlena@example.com",
    "Best,\nSam\n\nThis message is confidential. If you received it in error, delete it from your "
    "system and notify the sender. We accept no liability for software viruses.",
]


def as_mails(queries: list[Query], *, questions: int = 1, marks: bool = True) -> list[Query]:
    """Put questions into mails. Without `marks`, they lose their question marks."""
    pick, mails = random.Random(1), []
    for query in queries:
        asked = [query, *pick.sample(queries, questions - 1)]
        texts = [one.text if marks else one.text.replace("?", ".") for one in asked]
        story = pick.sample(STORIES, 4)
        before = pick.randint(1, 4)
        body = " ".join([*story[:before], texts[0], *story[before:]])
        rest = [*texts[1:], pick.choice(CLOSINGS), pick.choice(SIGNATURES)]
        paragraphs = [pick.choice(SUBJECTS), pick.choice(GREETINGS), body, *rest]
        answers = tuple(one.answers[0] for one in asked)
        mails.append(Query("\n\n".join(filter(None, paragraphs)), answers))
    return mails
