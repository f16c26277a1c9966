"""The passages of the company's articles that best match the incoming mail."""

from protege.context import Context
from protege.errors import ConfigurationError
from protege.knowledge import briefing
from protege.providers import PromptMessage
from protege.resolvers.base import Resolver

_MIN_TOKENS = 500  # a smaller budget would cut most passages short


class KnowledgeResolver(Resolver):
    """Adds the passages that best match the incoming mail, in at most about `tokens` tokens.

    They differ for each mail, so they always come just before it, wherever the resolver is in its
    chain. The rest of the prompt can then be cached.
    """

    def __init__(self, *, tokens: int = briefing.DEFAULT_TOKENS) -> None:
        if not isinstance(tokens, int) or tokens < _MIN_TOKENS:
            raise ConfigurationError(
                f"KnowledgeResolver's budget is {tokens!r}. "
                f"Give at least {_MIN_TOKENS} tokens, as in tokens={briefing.DEFAULT_TOKENS}."
            )
        self._tokens = tokens

    def resolve(self, context: Context) -> PromptMessage | None:
        try:
            excerpts = briefing.for_mail(context.run, tokens=self._tokens)
        except briefing.SearchFailed:
            return None
        if not excerpts:
            return None
        briefing.commit_reading(context.run, excerpts)
        # An article may come from a website, so it gets the same role as mail.
        content = briefing.worded(excerpts)
        return briefing.PassagesMessage(role="user", content=content, excerpts=excerpts)

    def __str__(self) -> str:
        return "Knowledge"
