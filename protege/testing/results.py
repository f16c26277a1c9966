"""The values that the kit returns. Each is a snapshot, which later work does not change."""

from dataclasses import dataclass, field
from typing import Any

from protege.errors import ProtegeError


@dataclass(frozen=True, kw_only=True)
class File:
    filename: str
    content_type: str
    content: bytes = field(repr=False)


@dataclass(frozen=True, kw_only=True)
class Mail:
    """A mail that a persona sent to an outsider, a colleague or the console."""

    sender: str
    to: list[str]
    cc: list[str]
    subject: str
    body: str  # in Markdown, as it was written
    attachments: list[File]
    mail_id: str
    in_reply_to: str | None


@dataclass(frozen=True, kw_only=True)
class Call:
    """A tool call that the model made."""

    tool: str
    arguments: dict[str, Any]  # an operator's, if one edited them
    state: str  # "done", "error", "held", or "pending" behind one that is held
    result: str  # as the model read it


@dataclass(frozen=True, kw_only=True)
class Approval:
    """A call or a mail that waits for approval. Pass it to `kit.approve` or `kit.reject`."""

    id: int
    run_id: int
    tool: str
    arguments: dict[str, Any]
    reason: str


@dataclass(frozen=True, kw_only=True)
class UsedArticle:
    """An article that the model was given or found, with the passages that it read."""

    key: str | None  # None if the article has since been removed
    title: str
    internal: bool
    passages: list[str]


@dataclass(frozen=True, kw_only=True)
class RunResult:
    """The state of a run, with the calls that it made and the mail that it sent."""

    id: int
    thread_id: int
    persona_address: str
    state: str
    reason: str
    calls: list[Call]
    outbox: list[Mail]
    articles: list[UsedArticle] = field(default_factory=list)


class NoRun(ProtegeError, AssertionError):
    """A mail started no run, because a gate refused it or kept it without one."""

    def __init__(self, *, outcome: str, reason: str) -> None:
        super().__init__(f"The mail started no run. Its outcome is “{outcome}”: {reason}")
        self.outcome, self.reason = outcome, reason
