"""Shows how far an import has come, and waits for its embeddings."""

import sys
import time

import click

from protege.base.text import counted
from protege.db.transactions import commit_and_release
from protege.knowledge import embeddings


def finish_indexing() -> None:
    commit_and_release()
    progress = Progress("Embedded", "passage")
    status = embeddings.catch_up(progress=progress)
    progress.end_line()
    if status.error:
        click.echo(
            f"The embeddings endpoint failed: {status.error.rstrip('.')}. Word search already "
            "finds these articles. A worker embeds the rest once the endpoint answers.",
            err=True,
        )
    elif status.refused:
        refused = counted(status.refused, "passage")
        click.echo(f"The embeddings endpoint refused {refused}, which only word search finds.")


class Progress:
    """Shows a count, on one line in a terminal and as a line every few seconds in a log."""

    def __init__(self, verb: str, noun: str) -> None:
        self._verb, self._noun, self._shown_at = verb, noun, time.monotonic()
        self._is_line_open, self._last = False, ""

    def __call__(self, done: int, total: int) -> None:
        line = f"{self._verb} {done:,} of {counted(total, self._noun)}."
        if line == self._last:
            return
        self._last = line
        if sys.stdout.isatty():
            click.echo(f"\r{line}", nl=done >= total)
            self._is_line_open = done < total
        elif done >= total > 0 or time.monotonic() - self._shown_at > 5:
            click.echo(line)
            self._shown_at = time.monotonic()

    def end_line(self) -> None:
        if self._is_line_open:
            click.echo()
