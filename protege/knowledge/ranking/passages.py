"""Keeps an article's stored passages the same as its text."""

from dataclasses import dataclass
from hashlib import sha256

from sqlalchemy import delete, insert, select

from protege.db.transactions import session
from protege.knowledge.ranking import splitting, terms
from protege.models import ArticleContent, StoredPassage
from protege.models.cascade import among


@dataclass(frozen=True, kw_only=True)
class NewPassage:
    digest: str
    language: str
    term_counts: bytes
    heading: str
    text: str


def of(content: ArticleContent) -> list[NewPassage]:
    """Split an article into passages, and find the terms of each."""
    language = terms.language_of(terms.words(f"{content.title}\n{content.text[:20_000]}"))
    return [
        NewPassage(
            digest=_digest(language, content.title, heading, text),
            language=language,
            term_counts=terms.packed(
                title=f"{content.title}\n{heading}", text=text, language=language
            ),
            heading=heading,
            text=text,
        )
        for heading, text in splitting.split(content.title, content.text)
    ]


def store(article_id: int, content: ArticleContent) -> None:
    """Replace the article's passages. Those that have not changed stay, with their vectors."""
    wanted = {one.digest: one for one in of(content)}
    stored = select(StoredPassage.id, StoredPassage.digest).filter_by(article_id=article_id)
    writing = session().connection()
    if gone := [one.id for one in writing.execute(stored) if not wanted.pop(one.digest, None)]:
        writing.execute(delete(StoredPassage).where(among(StoredPassage.id, gone)))
    if rows := [{"article_id": article_id, **vars(one)} for one in wanted.values()]:
        writing.execute(insert(StoredPassage), rows)


def _digest(*parts: str) -> str:
    return sha256("\n".join(parts).encode(errors="replace")).hexdigest()[:32]
