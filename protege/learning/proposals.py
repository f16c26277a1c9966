"""An admin's decision on a proposal. Each function that writes uses the caller's transaction."""

from dataclasses import replace

from sqlalchemy import func, select

from protege.db.row_locks import lock_for_update
from protege.db.transactions import lock, session
from protege.errors import InvalidInput
from protege.knowledge import articles, editing
from protege.learning import gaps
from protege.learning.details import Details
from protege.models import Article, ArticleContent, Proposal, ProposalState


def count_pending() -> int:
    return session().scalar(select(func.count()).where(Proposal.state == "pending")) or 0


def edited_article(proposal: Proposal) -> Article | None:
    """Return the article that the proposal edits, or None if it adds one.

    An internal proposal never edits a public article. It becomes a new internal one instead.
    """
    article = proposal.article
    return article if article and (article.internal or not proposal.internal) else None


def content_of(proposal: Proposal) -> ArticleContent:
    """Return the article as it would be published. An edit applies to its current text."""
    if article := edited_article(proposal):
        old, new = proposal.replaces, proposal.text
        if old and article.text.count(old) == 1:
            return replace(article.content, text=article.text.replace(old, new))
        if new in article.text:  # someone may have added it by hand
            return article.content
        return replace(article.content, text=f"{article.text}\n\n{new}")
    return ArticleContent(
        key=f"proposal:{proposal.id}",  # until it is published
        title=proposal.title,
        text=proposal.text,
        internal=proposal.internal,
        persona_ids=(proposal.gap.run.persona_id,),
    )


def doubts_about(proposal: Proposal, answers: list[str]) -> list[str]:
    """Return what an admin should check in the words that the model wrote."""
    title = "" if edited_article(proposal) else proposal.title
    return Details(proposal.gap.message, "\n\n".join(answers)).doubts(f"{title}\n{proposal.text}")


def approve(proposal: Proposal, content: ArticleContent, *, version: int, by: str) -> Article:
    """Publish the content, and take the proposal's group off the list of gaps.

    `version` is that of the edited article as the admin saw it, or 0 for a new article.
    """
    _lock_pending(proposal)
    edited = edited_article(proposal)
    key = edited.key if edited else editing.lock_and_choose_key(content.title)
    current = articles.lock_and_find(key)
    if (current.version if current else 0) != version:
        raise InvalidInput(
            "Nothing was published, because the article changed after you opened this page. "
            "Start again from the current article."
        )
    article = articles.save(replace(content, key=key), by=by).article
    proposal.state, proposal.decided_by, proposal.article = ProposalState.APPROVED, by, article
    session().flush()
    gaps.close(proposal.group_id, by=by)
    return article


def dismiss(proposal: Proposal, *, by: str) -> None:
    """Dismiss the proposal. Its question stays on the list of gaps."""
    _lock_pending(proposal)
    proposal.state, proposal.decided_by = ProposalState.DISMISSED, by


def _lock_pending(proposal: Proposal) -> None:
    lock(gaps.LOCK)
    lock_for_update(proposal)
    if proposal.decided_by:
        raise InvalidInput(f"{proposal.decided_by} has already {proposal.state} this proposal.")
    if proposal.state is not ProposalState.PENDING:
        raise InvalidInput("This proposal has no text, so there is nothing to decide.")
