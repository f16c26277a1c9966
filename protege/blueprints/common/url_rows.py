"""Loads the rows that a URL names, so that a view can take a row instead of its id."""

from collections.abc import Callable
from functools import wraps
from inspect import get_annotations
from typing import TypeVar

from flask import request

from protege import models
from protege.blueprints.common.pagination import get_or_404
from protege.db.base import Row

R = TypeVar("R", bound=Row)
T = TypeVar("T")

# Each table's variable in a URL rule, and what the 404 page calls one of its rows.
_TABLES: dict[type[Row], tuple[str, str]] = {
    models.Account: ("account_id", "operator"),
    models.Approval: ("approval_id", "approval"),
    models.Arrival: ("arrival_id", "mail"),
    models.Article: ("article_id", "article"),
    models.ArticleRevision: ("revision_id", "revision"),
    models.Attachment: ("attachment_id", "file"),
    models.Delivery: ("delivery_id", "delivery"),
    models.Domain: ("domain_id", "domain"),
    models.MailboxRecord: ("mailbox_id", "mailbox"),
    models.Member: ("member_id", "teammate"),
    models.Memory: ("memory_id", "memory"),
    models.Message: ("message_id", "message"),
    models.PersonaRecord: ("persona_id", "persona"),
    models.Proposal: ("proposal_id", "proposal"),
    models.Rehearsal: ("rehearsal_id", "rehearsal"),
    models.Responsibility: ("responsibility_id", "responsibility"),
    models.Revision: ("revision_id", "revision"),
    models.Run: ("run_id", "run"),
    models.SavedReply: ("saved_reply_id", "saved reply"),
    models.Source: ("source_id", "source"),
    models.Step: ("step_id", "tool call"),
    models.Tag: ("tag_id", "tag"),
    models.Thread: ("thread_id", "thread"),
    models.Trace: ("trace_id", "trace"),
}


def row_in_url(table: type[R]) -> R:
    """Return the row that this request's URL names, or abort with 404."""
    variable, noun = _TABLES[table]
    return get_or_404(table, (request.view_args or {})[variable], noun)


def passing_rows(view: Callable[..., T]) -> Callable[..., T]:
    """Wrap a view whose parameters are annotated as rows, so that it gets those instead of ids."""
    tables = {name: one for name, one in get_annotations(view).items() if one in _TABLES}

    @wraps(view)
    def with_rows(**ids: int) -> T:
        return view(**{name: row_in_url(table) for name, table in tables.items()})

    return with_rows if tables else view
