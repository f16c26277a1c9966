"""`search_knowledge`: the model searches the company's articles."""

from typing import Annotated

from pydantic import StringConstraints

from protege.context import Context
from protege.errors import ToolError
from protege.knowledge import briefing
from protege.models import ArticleUse, Excerpt, Run
from protege.tools.base import tool

Query = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=1000)]

_NOTHING = "No article matches. Try other words. If none does, do not guess the answer."


@tool(read_only=True)
def search_knowledge(context: Context, query: Query) -> str:
    """Search the company's help articles, when you have not been given a passage that answers.

    Args:
        query: One question or a few keywords, in the words that an article would use.
    """
    result, excerpts = search(context.run, query)
    briefing.commit_reading(context.run, excerpts)
    ArticleUse.record(context.run.id, excerpts)  # this commits with the result
    return result


search_knowledge.is_useful = briefing.has_articles


def search(run: Run, query: str) -> tuple[str, list[Excerpt]]:
    """Return the tool's result and the excerpts in it. Nothing is recorded."""
    try:
        excerpts = briefing.for_query(run, query)
    except briefing.SearchFailed:
        raise ToolError("The search failed. Do not guess: say so, or hand off.") from None
    return briefing.worded(excerpts) if excerpts else _NOTHING, excerpts
