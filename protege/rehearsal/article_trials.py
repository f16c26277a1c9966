"""Rehearsing an article before it is published: picking the mail, and publishing it after."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Self, cast

from sqlalchemy import select
from sqlalchemy.orm import joinedload

from protege.db.base import Json
from protege.db.transactions import session
from protege.errors import InvalidInput
from protege.knowledge import articles, briefing, editing
from protege.models import Article, ArticleContent, ArticleUse, Message, Origin, Rehearsal, Run

_NEW_KEY = "rehearsal:new"  # a new article gets its real key when it is published
_UNRANKED = 1000


@dataclass(frozen=True)
class Trial:
    """An article to try, and the stored one that it would replace, if any."""

    content: ArticleContent
    before: ArticleContent | None = None
    proposal_id: int | None = None  # set if the text began as a proposal

    @classmethod
    def of_edit(cls, content: ArticleContent, article: Article | None, *, version: int) -> Self:
        """Check what an operator wrote. `version` is that of the article which they opened."""
        if article and article.version != version:
            raise InvalidInput(
                "This cannot be rehearsed, because someone saved the article after you opened it. "
                "Go back to the editor, and start from their version."
            )
        content = articles.checked(replace(content, key=article.key if article else _NEW_KEY))
        return cls(content, article.content if article else None)

    @classmethod
    def of(cls, rehearsal: Rehearsal) -> Self | None:
        if rehearsal.article is None:
            return None
        before = rehearsal.article_before
        return cls(
            _content(rehearsal.article), _content(before) if before else None, rehearsal.proposal_id
        )

    def columns(self) -> dict[str, object]:
        before = asdict(self.before) if self.before else None
        return {
            "article": asdict(self.content),
            "article_before": before,
            "proposal_id": self.proposal_id,
        }

    def stored(self) -> Article | None:
        """Return the article that this edits, as it is now."""
        return articles.find(self.before.key) if self.before else None


def relevant_runs(trial: Trial, run_ids: Sequence[int]) -> list[int]:
    """Return the runs that would be given the article, with the closest matches first.

    Runs that read the stored version come last, since the edit may take it away from them.
    """
    users = select(ArticleUse.run_id).join(Article).where(ArticleUse.run_id.in_(run_ids))
    had_it = session().scalars(users.where(Article.key == trial.content.key))
    ranks = dict.fromkeys(had_it, _UNRANKED)
    runs = select(Run).where(Run.id.in_(run_ids)).options(joinedload(Run.message))
    on_mail = runs.where(Run.message.has(Message.origin != Origin.RESPONSIBILITY))
    with briefing.trying(trial.content):
        for run in session().scalars(on_mail).all():
            if (rank := briefing.rank_of_tried(run)) is not None:
                ranks[run.id] = rank
    return sorted(ranks, key=lambda run_id: (ranks[run_id], -run_id))


def obstacle_to_publishing(trial: Trial) -> str | None:
    stored = trial.stored()
    current = stored.content if stored else None
    if current == trial.content:
        return "The article already says this."
    if current != trial.before:
        what = "changed" if stored else "deleted"
        return (
            f"The article was {what} after this rehearsal began, and publishing would undo that. "
            "Rehearse again from what there is now."
        )
    return None


def publish(trial: Trial, *, by: str) -> Article:
    """Save the tried article, unless the stored one has changed since the rehearsal began."""
    content = trial.content
    articles.lock_and_find(content.key)
    if obstacle := obstacle_to_publishing(trial):
        raise InvalidInput(obstacle)
    if trial.before is None:
        content = replace(content, key=editing.lock_and_choose_key(content.title))
    return articles.save(content, by=by).article


def _content(stored: Json) -> ArticleContent:
    fields = cast("dict[str, Any]", stored)
    ids = fields["persona_ids"]
    return ArticleContent(**{**fields, "persona_ids": None if ids is None else tuple(ids)})
