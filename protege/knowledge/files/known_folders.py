"""Remembers who may use a folder's articles, and recognises a folder that has moved.

Each function writes in the caller's transaction.
"""

from contextlib import suppress
from pathlib import Path

from sqlalchemy import select

from protege.base.text import storable
from protege.db.transactions import session
from protege.errors import InvalidInput
from protege.knowledge import articles, edits, sources
from protege.knowledge.files import folders
from protege.knowledge.files.document import file_key_of
from protege.knowledge.files.importing import Options
from protege.models import Article, Source, SourceKind

_FILES_COMPARED = 20


def location_of(folder: Path) -> str:
    return storable(str(folder))


def follow_move(
    folder: Path, listing: folders.Listing, *, prefix: str, replace: bool
) -> str | None:
    """Give the folder the source that it had at another path, if any, and return that path.

    A deploy often puts the same folder at a new path. It must still hold at least half of the old
    files. Names alone prove little, since many folders have a faq.md.
    """
    if _find(folder):
        return None
    for source in session().scalars(select(Source).filter_by(kind=SourceKind.FOLDER)).all():
        keys = session().scalars(select(Article.key).filter_by(source_id=source.id))
        files = {file_key_of(key) for key in keys if key.startswith(prefix)}
        shared, old = sorted(files & listing.files.keys()), Path(source.location)
        if not shared or 2 * len(shared) < len(files):
            continue
        has_left = old.name == folder.name and not _exists(old)
        if replace or has_left or _are_mostly_unchanged(shared[:_FILES_COMPARED], listing):
            source.location = location_of(folder)
            return str(old)
    return None


def remember(folder: Path, options: Options) -> None:
    """Keep the readers and personas that were asked for, for files that are added later."""
    if options.internal is None and options.persona_ids is None:
        return
    before = setting(folder)
    source = sources.find_or_add(SourceKind.FOLDER, location_of(folder))
    source.internal = bool(before.internal if options.internal is None else options.internal)
    ids = before.persona_ids if options.persona_ids is None else options.persona_ids
    source.persona_ids = None if ids is None else list(ids)


def setting(folder: Path) -> Options:
    """Return who may use new articles of the folder, or of the nearest known folder above it."""
    for one in (folder, *folder.parents):
        if source := _find(one):
            return Options(internal=source.internal, persona_ids=source.allowed_personas)
    return Options()


def in_internal_folders(folder: Path, listing: folders.Listing) -> list[str]:
    """Return the keys of the files that are in a subfolder which was added as internal."""
    known = select(Source.location).filter_by(kind=SourceKind.FOLDER, internal=True)
    inner = {one for one in map(Path, session().scalars(known)) if folder in one.parents}
    return [key for key, path in listing.files.items() if not inner.isdisjoint(path.parents)]


def _find(folder: Path) -> Source | None:
    return sources.find(SourceKind.FOLDER, location_of(folder))


def _exists(folder: Path) -> bool:
    with suppress(OSError):
        return folder.exists()
    return True  # access was denied


def _are_mostly_unchanged(keys: list[str], listing: folders.Listing) -> bool:
    return 2 * sum(_is_unchanged(key, listing.files[key]) for key in keys) >= len(keys)


def _is_unchanged(key: str, path: Path) -> bool:
    """Return whether the file still gives one of the articles that were imported from it."""
    with suppress(InvalidInput):
        return any(
            (stored := articles.find(one.key)) and edits.is_last_import(one, stored)
            for one in folders.read(key, path).articles[:_FILES_COMPARED]
        )
    return False
