"""Adds a file or a folder, and prints what became of each file."""

import time
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

import click

from protege.base.text import counted, one_line
from protege.cli.common import commit_with_audit
from protege.cli.knowledge.progress import Progress, finish_indexing
from protege.cli.knowledge.readers import say_who_can_read
from protege.db.transactions import commit_and_release, session
from protege.errors import InvalidInput
from protege.knowledge.files import folders, importing, known_folders, reading
from protege.knowledge.files.document import Document, file_key_of, listed
from protege.knowledge.files.importing import FileResult, Import, Notice, Options
from protege.models import SourceKind

_BATCH_FILES = 100
_BATCH_SECONDS = 1  # of reading, so that Ctrl-C loses little
_REMEDIES = {
    Notice.STAYED_INTERNAL: "To make them public, add --public.",
    Notice.KEPT_PERSONAS: "To change that, add --persona.",
    Notice.DELETED: "To bring them back, add --replace.",
}


def add_files(path: Path, options: Options, *, prefix: str, prune: bool) -> None:
    commit_and_release()
    folder = (path if path.is_dir() else path.parent).resolve()
    listing = _listing(path, folder, prefix)
    if path.is_dir():
        _recognise(folder, listing, reading.as_key(prefix), options)
    options = replace(options, folder=(kept := known_folders.setting(folder)))
    say_who_can_read(options, kept)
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
    finish_indexing()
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


def _import(listing: folders.Listing, job: Import, results: list[FileResult]) -> None:
    """Read and store the files in batches, and add each one's result to `results`."""
    progress = Progress("Read", "file")
    batch, began = list[tuple[str, Document]](), time.monotonic()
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
