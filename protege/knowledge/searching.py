"""Lets the host search the public articles from its own code."""

from protege.core.visibility import ArticleScope
from protege.db.transactions import session
from protege.errors import InvalidInput, UnknownPersona
from protege.knowledge import from_code, retrieval
from protege.knowledge.ranking import endpoint
from protege.knowledge.retrieval import Passage

MAX_LIMIT = 1000


def search(query: str, *, limit: int = 5, persona: str | None = None) -> list[Passage]:
    """Return the passages of public articles that best match the query, best first.

    The query may be a few words or a whole mail. With a `persona`'s address, only the articles that
    it may use are searched. This never commits or rolls back the caller's work.
    """
    if not isinstance(query, str):
        raise InvalidInput(f"`query` is {type(query).__name__}. Give a str.", field="query")
    if type(limit) is not int or not 0 <= limit <= MAX_LIMIT:
        remedy = f"Give a whole number from 0 to {MAX_LIMIT:,}."
        raise InvalidInput(f"`limit` is not a number of passages. {remedy}", field="limit")
    if not isinstance(persona, str | None):
        cause = f"`persona` is {type(persona).__name__}."
        raise InvalidInput(f"{cause} Give the persona's address.", field="persona")
    is_idle = not session().in_transaction()

    def release() -> None:
        """End the transaction if this search began it. The caller's own stays open."""
        if is_idle and endpoint.model():
            session().rollback()

    try:
        persona_id = None if persona is None else from_code.persona_ids([persona])[0]
    except UnknownPersona as error:
        raise UnknownPersona(str(error), field="persona") from None
    found = retrieval.find(query, ArticleScope(persona_id=persona_id), limit=limit, release=release)
    release()  # otherwise the next search would mistake this transaction for the caller's
    return found
