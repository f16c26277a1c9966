"""Tools for testing your app's personas, with a scripted model and no real mail."""

from protege.testing.kit import Kit
from protege.testing.model import ScriptedModel, call, say
from protege.testing.results import Approval, Call, File, Mail, NoRun, RunResult, UsedArticle

__all__ = [
    "Approval",
    "Call",
    "File",
    "Kit",
    "Mail",
    "NoRun",
    "RunResult",
    "ScriptedModel",
    "UsedArticle",
    "call",
    "say",
]
