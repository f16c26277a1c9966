"""Kinds: the classes in the host's code that give personas their tools and resolvers."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import ClassVar

from protege import tools as built_in
from protege.base.state import PerApp
from protege.errors import ConfigurationError
from protege.inference.window import READER
from protege.resolvers import (
    KnowledgeResolver,
    LoadTextResolver,
    MemoryResolver,
    ThreadHistoryResolver,
)
from protege.resolvers.base import AnyResolver, is_resolver
from protege.tools import MCPServer, Tool
from protege.tools.toolset import Entry, Toolset, without_replaced

_INSTRUCTIONS = LoadTextResolver(lambda context: context.persona.instructions, name="Instructions")


class Persona:
    """The built-in kind, and the base of the host's own. A row names its kind by the class name."""

    tools: ClassVar[Sequence[Entry]] = (
        built_in.send_email,
        built_in.read_attachment,
        built_in.create_file,
        built_in.no_reply,
        built_in.hand_off,
        built_in.follow_up,
        built_in.remember,
        built_in.forget,
        built_in.search_mail,
        built_in.tag_thread,
        built_in.search_knowledge,
    )
    message_resolvers: ClassVar[Sequence[AnyResolver]] = (
        _INSTRUCTIONS,
        MemoryResolver(),
        ThreadHistoryResolver(),
        KnowledgeResolver(),
    )
    responsibility_resolvers: ClassVar[Sequence[AnyResolver]] = (_INSTRUCTIONS,)


app_kinds: PerApp[dict[str, type[Persona]]] = PerApp()  # by name


def toolset_of(kind_name: str) -> Toolset:
    """Return a kind's tools. A kind that the app no longer has, has none."""
    kind = app_kinds.get().get(kind_name)
    return Toolset(kind.tools if kind else ())


def is_a_tool(name: str) -> bool:
    """Return whether any kind is known to have a tool of this name."""
    toolsets = map(toolset_of, app_kinds.get())
    return name == READER.name or any(one.has_seen(name) for one in toolsets)


def by_name(kinds: Iterable[type[Persona]]) -> dict[str, type[Persona]]:
    """Check the host's kinds, and return them and the built-in kind by name."""
    named: dict[str, type[Persona]] = {}
    for kind in (Persona, *kinds):
        if not (isinstance(kind, type) and issubclass(kind, Persona)):
            raise ConfigurationError(f"{kind!r} is not a kind. List subclasses of protege.Persona.")
        if named.setdefault(kind.__name__, kind) is not kind:
            raise ConfigurationError(f"Two kinds are called {kind.__name__}. Rename one.")
        _check(kind)
    return named


def _check(kind: type[Persona]) -> None:
    for entry in kind.tools:
        if not isinstance(entry, Tool | MCPServer):
            raise ConfigurationError(
                f"{kind.__name__}.tools lists {entry!r}, which is not a tool. Put @tool above it."
            )
    entries = without_replaced(kind.tools)
    for sort, plural in ((Tool, "tools"), (MCPServer, "MCP servers")):
        names = Counter(entry.name for entry in entries if isinstance(entry, sort))
        if twice := [name for name, count in names.items() if count > 1]:
            raise ConfigurationError(
                f"{kind.__name__} has two {plural} called {twice[0]}. Rename one."
            )
    toolset = Toolset(kind.tools)
    for name in toolset.own:
        if server := toolset.server_of(name):
            raise ConfigurationError(
                f"{kind.__name__} has a tool called {name}, and that name is reserved for the MCP "
                f"server {server.name}. Rename the tool or the server."
            )
    for resolver in (*kind.message_resolvers, *kind.responsibility_resolvers):
        if not is_resolver(resolver):
            raise ConfigurationError(
                f"{kind.__name__} lists {resolver!r} as a resolver. List an instance of a "
                "Resolver, as in ThreadHistoryResolver(), or a function of the context."
            )
