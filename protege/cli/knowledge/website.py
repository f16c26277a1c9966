"""Imports a website while the command waits, and prints the result."""

import click

from protege.base.text import one_line
from protege.cli.common import commit_with_audit
from protege.cli.knowledge.progress import Progress, finish_indexing
from protege.cli.knowledge.readers import say_who_can_read
from protege.knowledge.files.importing import Options
from protege.knowledge.web import foreground
from protege.models import ImportOutcome


def add_website(url: str, options: Options) -> None:
    source, lease = foreground.add_and_claim(
        url, internal=options.internal, persona_ids=options.persona_ids
    )
    commit_with_audit(f"Started an import of {source.location}.")
    kept = Options(internal=source.internal, persona_ids=source.allowed_personas)
    say_who_can_read(options, kept)
    progress = Progress("Read", "page")
    try:
        foreground.run(lease, progress)
    except KeyboardInterrupt:
        click.echo("\nThe import is queued again, and a worker will do it.", err=True)
        raise
    progress.end_line()
    for note in source.notes:
        click.echo(f"{note.url}: {one_line(note.text)}", err=note.is_failure)
    if source.outcome is ImportOutcome.FAILED:
        raise click.ClickException(source.summary)
    click.echo(source.summary)
    finish_indexing()
    if source.outcome is ImportOutcome.PARTIAL:
        raise click.ClickException("Only part of the site was imported. See above.")
