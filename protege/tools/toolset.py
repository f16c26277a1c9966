"""The tools of a kind: its own, and those that its MCP servers list at run time."""

from collections.abc import Sequence
from time import monotonic
from typing import Any, NamedTuple

from protege.models import PersonaRecord
from protege.tools.base import Tool
from protege.tools.mcp.server import MCPServer

Entry = Tool[..., Any] | MCPServer

_AT_ONCE = 0.001  # seconds: long enough to start an attempt
# Protege finds these tools' stored calls by name, or they only work together with other parts.
_IRREPLACEABLE = {
    *("send_email", "no_reply", "hand_off", "follow_up", "search_mail"),
    *("read_attachment", "remember", "forget"),
}


def without_replaced(entries: Sequence[Entry]) -> list[Entry]:
    """Return the entries without the built-in tools whose names the host uses for its own.

    A built-in tool that is added in a new version then cannot break a host that has the name.
    """
    hosts = [one for one in entries if not _may_be_replaced(one)]

    def is_taken(name: str) -> bool:
        return any(
            one.may_have(name) if isinstance(one, MCPServer) else one.name == name for one in hosts
        )

    return [one for one in entries if not (_may_be_replaced(one) and is_taken(one.name))]


def _may_be_replaced(entry: Entry) -> bool:
    is_built_in = isinstance(entry, Tool) and str(entry.__module__).startswith("protege.")
    return is_built_in and entry.name not in _IRREPLACEABLE


class Available(NamedTuple):
    tools: list[Tool[..., Any]]
    missing: list[str]  # for each server whose tools are not known, sentences that say why


class Toolset:
    def __init__(self, entries: Sequence[Entry]) -> None:
        self.own = {one.name: one for one in without_replaced(entries) if isinstance(one, Tool)}
        self.servers = [one for one in entries if isinstance(one, MCPServer)]

    def server_of(self, name: str) -> MCPServer | None:
        return next((server for server in self.servers if server.may_have(name)), None)

    def may_have(self, name: str) -> bool:
        """Return whether the name can be a tool's. The answer holds while a server is down."""
        return name in self.own or self.server_of(name) is not None

    def has_seen(self, name: str) -> bool:
        """Return whether the name is a tool's for certain, and so is not a model's invention."""
        server = self.server_of(name)
        return name in (server.listing().tools or {} if server else self.own)

    def find(self, name: str) -> Tool[..., Any] | None:
        """Return a tool to show, approve or settle a call of it. No server is contacted."""
        server = self.server_of(name)
        return server.known_tool(name) if server else self.own.get(name)

    def available(self, persona: PersonaRecord | None = None, *, wait: float) -> Available:
        """Return the kind's tools, without asking servers that the persona's scope leaves out.

        This commits the session and waits up to `wait` seconds if a server's list is not known.
        """
        scope = persona.tool_scope if persona else None
        servers = [one for one in self.servers if scope is None or any(map(one.may_have, scope))]
        for server in servers[1:] if wait else ():  # so that they all connect at the same time
            server.listing(wait=_AT_ONCE)
        found, until = Available(list(self.own.values()), []), monotonic() + wait
        for server in servers:
            listing = server.listing(wait=max(until - monotonic(), 0))
            found.tools.extend((listing.tools or {}).values())
            if listing.tools is None:
                found.missing.append(
                    f"The tools of the MCP server {server.name} are unavailable. {listing.failure}"
                )
        return found
