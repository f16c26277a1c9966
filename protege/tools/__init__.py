"""Tools: the `@tool` decorator, and the built-in ones."""

from protege.tools.awaiting import on_shared_loop
from protege.tools.base import Tool, tool
from protege.tools.files import create_file, read_attachment
from protege.tools.follow_ups import follow_up
from protege.tools.handoff import hand_off
from protege.tools.knowledge import search_knowledge
from protege.tools.mcp.server import MCPServer
from protege.tools.memory import forget, remember
from protege.tools.searching import search_mail
from protege.tools.sending import no_reply, send_email
from protege.tools.tagging import tag_thread

__all__ = [
    "MCPServer",
    "Tool",
    "create_file",
    "follow_up",
    "forget",
    "hand_off",
    "no_reply",
    "on_shared_loop",
    "read_attachment",
    "remember",
    "search_knowledge",
    "search_mail",
    "send_email",
    "tag_thread",
    "tool",
]
