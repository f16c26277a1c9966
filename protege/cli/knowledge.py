"""`flask protege knowledge`: add files as articles, and list, search and remove articles."""

import sys
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace as with_values
from pathlib import Path
from typing import Any

import click
from sqlalchemy import select

from protege.base.text import counted, one_line
from protege.cli.common import command_errors, commit_with_audit, require_tables
from protege.core.visibility import ArticleScope
from protege.db.transactions import commit_and_release, session
from protege.errors import InvalidInput
from protege.knowledge import embeddings, from_code, retrieval
from protege.knowledge.files import folders, importing, known_folders, reading
from protege.knowledge.files.document import Document, file_key_of, listed
from protege.knowledge.files.importing import FileResult, Import, Notice, Options
from protege.knowledge.web import foreground
from protege.models import Article, ImportOutcome, PersonaRecord, Source, SourceKind

_BATCH_FILES = 100
_BATCH_SECONDS = 1  # of reading, so that Ctrl-C loses little
_REMEDIES = {
    Notice.STAYED_INTERNAL: "To make them public, add --public.",
    Notice.KEPT_PERSONAS: "To change that, add --persona.",
}

knowledge = click.Group("knowledge", help="Add, list, search and remove articles.")


class _PathOrUrl(click.Path):
    """Converts to a `Path` that exists, or leaves a URL as text."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return value if "://" in str(value) else super().convert(value, param, ctx)


@knowledge.command()
@click.argument("path", type=_PathOrUrl(exists=True, path_type=Path))
@click.option("--internal", is_flag=True, help="Keep the articles from customers.")
@click.option("--public", is_flag=True, help="Make articles public even if they are internal now.")
@click.option(
    "--persona",
    "personas",
    multiple=True,
    metavar="ADDRESS",
    help="Let only this persona use the articles. Repeat it for more.",
)
@click.option("--prefix", default="", help="Start each key with this, such as billing/.")
@click.option(
    "--replace",
    is_flag=True,
    help="Replace articles that have the same keys, but came from somewhere else.",
)
@click.option("--prune", is_flag=True, help="Remove articles whose files have left the folder.")
def add(
    path: Path | str,
    internal: bool,
    public: bool,
    personas: tuple[str, ...],
    prefix: str,
    replace: bool,
    prune: bool,
) -> None:
    """Add a file, or the files in a folder, as articles. Run it again to update them.

    It reads Markdown, text, HTML, PDF, Word, CSV and Excel files. New articles are public unless
    you give --internal, which the folder then remembers. The exit code is 1 if any file could not
    be added.

    If PATH starts with https:// or http://, it imports that help centre, and refreshes it daily.
    """
    if internal and public:
        raise click.UsageError("--internal and --public contradict each other. Give only one.")
    if isinstance(path, str):
        if prefix or replace or prune:
            raise click.UsageError("--prefix, --replace and --prune are for files, not for a URL.")
        _add_site(path, internal if internal or public else None, personas)
        return
    if prune and not path.is_dir():
        raise click.UsageError("--prune needs a folder, and this is a file.")
    require_tables()
    with command_errors():
        options = Options(
            internal=internal if internal or public else None,
            persona_ids=from_code.persona_ids(personas) if personas else None,
            replace=replace,
        )
        commit_and_release()
        folder = (path if path.is_dir() else path.parent).resolve()
        listing = _listing(path, folder, prefix)
        if path.is_dir():
            _recognise(folder, listing, reading.as_key(prefix), options)
        options = with_values(options, folder=(kept := known_folders.setting(folder)))
        _say_who_can_read(options, kept)
        location = known_folders.location_of(folder)
        job = Import(SourceKind.FOLDER, location, options, commit=commit_and_release)
        if path.is_dir() and not kept.internal:
            _skip_internal_folders(folder, listing, job)
        commit_and_release()
        results = [FileResult(key, error=cause) for key, cause in listing.failures.items()]
        try:
            _import(listing, job, results)
        except KeyboardInterrupt:
            click.echo("\nWhat was added so far is kept. Run this again to go on.", err=True)
            raise
        finally:
            session().rollback()
            counts = sum((one.counts for one in results), Counter[str]())
            if counts.keys() - {"unchanged"}:
                added = one_line(str(folder if path.is_dir() else folder / path.name))
                commit_with_audit(f"Imported articles from {added}: {importing.summary(counts)}.")
        _report(results)
        if path.is_dir():
            own = job.keys(reading.as_key(prefix))
            gone = [key for key in own if not listing.may_hold(file_key_of(key))]
            counts["removed"] += _report_or_prune(gone, job, prune=prune)
        click.echo(f"Articles: {importing.summary(counts)}.")
        _finish_indexing()
    if failed := sum(bool(one.error) for one in results):
        raise click.ClickException(f"{counted(failed, 'file')} could not be added. See above.")


def _recognise(folder: Path, listing: folders.Listing, prefix: str, options: Options) -> None:
    if old := known_folders.follow_move(folder, listing, prefix=prefix, replace=options.replace):
        moved = f"The articles of {one_line(old)} now come from {one_line(str(folder))}"
        commit_with_audit(f"{moved}.")
        click.echo(f"{moved}, which holds the same files.")
    known_folders.remember(folder, options)


def _skip_internal_folders(folder: Path, listing: folders.Listing, job: Import) -> None:
    """Leave out new files that would become public copies of internal articles."""
    known = set(map(file_key_of, job.keys()))
    keys = [key for key in known_folders.in_internal_folders(folder, listing) if key not in known]
    for key in keys:
        del listing.files[key]
    if keys:
        files = counted(len(keys), "file")
        click.echo(f"Skipped {files} in a folder that was added as internal: {listed(keys)}.")


def _add_site(url: str, internal: bool | None, personas: tuple[str, ...]) -> None:
    require_tables()
    with command_errors():
        ids = from_code.persona_ids(personas) if personas else None
        source, lease = foreground.add_and_claim(url, internal=internal, persona_ids=ids)
        commit_with_audit(f"Started an import of {source.location}.")
        kept = Options(internal=source.internal, persona_ids=source.allowed_personas)
        _say_who_can_read(Options(internal=internal), kept)
        progress = _Progress("Read", "page")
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
        _finish_indexing()
        if source.outcome is ImportOutcome.PARTIAL:
            raise click.ClickException("Only part of the site was imported. See above.")


def _listing(path: Path, folder: Path, prefix: str) -> folders.Listing:
    """Return the files to add, and say which ones are skipped."""
    if not path.is_dir():
        return folders.Listing({reading.as_key(prefix + path.name): path})
    listing = folders.scan(folder, prefix=prefix)
    if listing.assets:
        click.echo(f"Skipped {counted(listing.assets, 'file')} of pictures, video or styles.")
    if others := listing.other_kinds:
        click.echo(f"Skipped {counted(len(others), 'file')} of other kinds: {listed(others)}.")
    if links := listing.links_out:
        click.echo(f"Skipped {counted(len(links), 'link')} out of the folder: {listed(links)}.")
    if not (listing.files or listing.failures):
        raise InvalidInput(f"{path} holds no {reading.KINDS} files, so nothing was changed.")
    return listing


def _say_who_can_read(asked: Options, kept: Options) -> None:
    """Say who may use new articles. `kept` is what their folder or website remembers."""
    if asked.internal:
        click.echo("These articles are internal: only verified staff and trusted runs get them.")
    elif asked.internal is None and kept.internal:
        click.echo(
            "New articles are internal, because their source was added as internal. "
            "To make its articles public, add --public."
        )
    else:
        click.echo(
            "New articles are public: a persona may tell them to anyone who writes in. "
            "To keep them from customers, add --internal."
        )
    if (ids := asked.persona_ids or kept.persona_ids) is not None:
        found = session().scalars(select(PersonaRecord.address).where(PersonaRecord.id.in_(ids)))
        click.echo(f"Only these personas may use them: {', '.join(sorted(found)) or 'none'}.")


def _import(listing: folders.Listing, job: Import, results: list[FileResult]) -> None:
    """Read and store the files in batches, and add each one's result to `results`."""
    progress, batch, began = (
        _Progress("Read", "file"),
        list[tuple[str, Document]](),
        time.monotonic(),
    )
    for done, (key, path) in enumerate(listing.files.items(), start=1):
        try:
            batch.append((key, folders.read(key, path)))
        except InvalidInput as error:
            results.append(FileResult(key, error=str(error)))
        is_full = len(batch) >= _BATCH_FILES or time.monotonic() - began > _BATCH_SECONDS
        if is_full or done == len(listing.files):
            results += job.store(batch)
            batch, began = [], time.monotonic()
            progress(done, len(listing.files))


def _report(results: list[FileResult]) -> None:
    noticed = defaultdict[Notice, list[str]](list)
    for result in results:
        for line in result.notes:
            click.echo(f"{one_line(result.key)}: {line}")
        for notice, key in result.notices:
            noticed[notice].append(key)
    for notice, keys in noticed.items():
        names = listed(keys, limit=len(keys) if notice is Notice.REPLACED_EDIT else 5)
        click.echo(f"{notice}: {names}. {_REMEDIES.get(notice, '')}".rstrip())
    for result in (one for one in results if one.error):
        click.echo(f"Could not add {one_line(result.key)}: {result.error}", err=True)
    if any(one.is_key_taken for one in results):
        remedy = "To keep both, add --prefix NAME/. To replace the other articles, add --replace."
        click.echo(remedy, err=True)


def _report_or_prune(gone: list[str], job: Import, *, prune: bool) -> int:
    """Name the files that have left the folder, and return how many articles were removed."""
    if not gone:
        return 0
    files = listed(list(dict.fromkeys(map(file_key_of, gone))), limit=20)
    if not prune:
        click.echo(f"No longer in the folder: {files}. To remove their articles, add --prune.")
        return 0
    click.echo(f"No longer in the folder: {files}.")
    result = job.remove(gone)
    _report([result])
    if removed := result.counts["removed"]:
        commit_with_audit(f"Removed {counted(removed, 'article')} whose files had gone: {files}.")
    return removed


def _finish_indexing() -> None:
    commit_and_release()
    progress = _Progress("Embedded", "passage")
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


class _Progress:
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


@knowledge.command("list")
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


@knowledge.command()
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


@knowledge.command()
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
