"""The commands that list, remove and search articles."""

from collections.abc import Iterator

import click
from sqlalchemy import select

from protege.base.text import counted, one_line
from protege.cli.common import command_errors, commit_with_audit, require_tables
from protege.core.visibility import ArticleScope
from protege.db.transactions import session
from protege.errors import InvalidInput
from protege.knowledge import from_code, retrieval
from protege.knowledge.files import importing, reading
from protege.knowledge.files.document import file_key_of, listed
from protege.models import Article, Source


@click.command("list")
@click.option("--prefix", default="", help="Only articles whose keys start with this.")
def list_articles(prefix: str) -> None:
    """Print each article's key, readers, title and source, with tabs between them."""
    require_tables()
    with command_errors():
        lines = sorted(_lines(reading.as_key(prefix)))
    click.echo("\n".join(lines) or "No articles were found.", err=not lines)


def _lines(prefix: str) -> Iterator[str]:
    columns = select(Article.key, Article.internal, Article.title, Source.location)
    for key, internal, title, location in session().execute(columns.outerjoin(Article.source)):
        if key.startswith(prefix):
            readers = "internal" if internal else "public"
            yield "\t".join(map(one_line, (key, readers, title, location or "")))


@click.command()
@click.argument("keys", nargs=-1, required=True, metavar="KEY...")
def remove(keys: tuple[str, ...]) -> None:
    """Delete articles with their history. A table's key also deletes the articles of its rows."""
    require_tables()
    with command_errors():
        wanted, known = {*keys, *map(reading.as_key, keys)}, from_code.keys()
        from_files = set(session().scalars(importing.KEYS_FROM_FILES))
        found = {key: {key, file_key_of(key) if key in from_files else key} for key in known}
        names = set().union(*found.values())
        if unknown := [key for key in keys if not {key, reading.as_key(key)} & names]:
            cause = f"No article has the key {listed(unknown)}, so nothing was removed."
            raise InvalidInput(f"{cause} To see the keys, run: flask protege knowledge list")
        removed = sum(from_code.remove(key) for key, own in found.items() if own & wanted)
        commit_with_audit(done := f"Removed {counted(removed, 'article')}: {listed(keys)}.")
    click.echo(done)


@click.command()
@click.argument("words", nargs=-1, required=True, metavar="QUESTION")
@click.option("--limit", type=click.IntRange(1, 50), default=5, help="How many passages to show.")
@click.option("--internal", is_flag=True, help="Search internal articles too.")
@click.option("--persona", metavar="ADDRESS", help="Only articles that this persona may use.")
def search(words: tuple[str, ...], limit: int, internal: bool, persona: str | None) -> None:
    """Print the passages that best answer a question."""
    require_tables()
    with command_errors():
        persona_id = from_code.persona_ids([persona])[0] if persona else None
        scope = ArticleScope(persona_id=persona_id, internal=internal)
        passages = retrieval.find(" ".join(words), scope, limit=limit)
    for number, passage in enumerate(passages, start=1):
        article = passage.article
        key = one_line(article.key) + (", internal" if article.internal else "")
        click.echo(f"{number}. {article.title} ({key})\n   {one_line(passage.text, 300)}")
    if not passages:
        click.echo("No article matches that.", err=True)
