"""Tests each part of an installation, and says how to fix what fails."""

from collections.abc import Iterator

from protege.base import state
from protege.cli.doctor import (
    console,
    database,
    dns,
    embeddings,
    mcp,
    model,
    relay,
    senders,
    stores,
    work,
)
from protege.cli.doctor.checks import Check, Finding, Grade, ok

_CHECKS = {
    "Personas": (work.personas, database.REMEDY),
    "Redis": (stores.redis, stores.REDIS_REMEDY),
    "Workers": (work.workers, database.REMEDY),
    "Storage": (stores.files, stores.FILES_REMEDY),
    "Model": (model.check, database.REMEDY),
    "Embeddings": (embeddings.check, embeddings.REMEDY),
    "MCP": (mcp.check, mcp.REMEDY),
    "Relay": (relay.check, relay.REMEDY),
    "DNS": (dns.check, database.REMEDY),
    "Mailboxes": (work.mailboxes, database.REMEDY),
    "Console": (console.check, console.REMEDY),
    "Guard": (console.guard, console.REMEDY),
}
_WITHOUT_TABLES = ("Redis", "Storage", "Relay", "Console")
_SKIPPED = Finding(Grade.SKIPPED, "It needs the database and its tables.")


def examine(*, seconds: float) -> Iterator[tuple[str, Finding]]:
    """Yield each finding with its part's name. Checks run in parallel, for up to `seconds`."""
    yield "Settings", ok("Each is known and valid.")  # or the app would not have started
    is_used = {"MCP": mcp.servers(), "Embeddings": state.current().settings.embedding_model}
    parts = [part for part in _CHECKS if is_used.get(part, True)]
    tables = Check(database.check, database.REMEDY)
    started = {part: Check(*_CHECKS[part]) for part in _WITHOUT_TABLES}
    more: dict[str, Check] = {}
    found = list(tables.findings(seconds))
    yield from (("Database", finding) for finding in found)
    if all(finding.grade is not Grade.FAILED for finding in found):
        started |= {part: Check(*_CHECKS[part]) for part in parts if part not in started}
        more["Relay"] = Check(senders.check, relay.REMEDY)
    for part in parts:
        for finding in started[part].findings(seconds) if part in started else [_SKIPPED]:
            yield part, finding
        if part in more:
            yield from ((part, finding) for finding in more[part].findings(seconds))
