"""AI colleagues with email addresses, for Flask apps.

docs/api.md lists what is public. Everything else is private, and may change.
"""

from protege import gateway, knowledge, signals
from protege.blueprints.accounts import OperatorAccounts
from protege.blueprints.common.roles import Operator
from protege.context import Context
from protege.errors import (
    ConfigurationError,
    InvalidInput,
    ProtegeError,
    StoreUnavailable,
    ToolError,
    UnknownPersona,
)
from protege.extension import Protege
from protege.inbox.panels.values import Link
from protege.resolvers import Resolver
from protege.runs.kinds import Persona
from protege.tools import tool
from protege.traces import TracedCall, TracedTurn

__all__ = [
    "ConfigurationError",
    "Context",
    "InvalidInput",
    "Link",
    "Operator",
    "OperatorAccounts",
    "Persona",
    "Protege",
    "ProtegeError",
    "Resolver",
    "StoreUnavailable",
    "ToolError",
    "TracedCall",
    "TracedTurn",
    "UnknownPersona",
    "gateway",
    "knowledge",
    "signals",
    "tool",
]
