"""Finds the files in a folder that can become articles."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from protege.errors import InvalidInput
from protege.knowledge.files import reading
from protege.knowledge.files.document import Document

_NEVER_ARTICLES = ("_drafts", "node_modules", "__MACOSX", "__pycache__", "Thumbs.db", "desktop.ini")
# A page's pictures, styles and fonts. They are only counted.
_ASSETS = (
    *(".png", ".jpg", ".jpeg", ".gif", ".svg", ".webp", ".avif", ".ico", ".bmp", ".heic"),
    *(".mp4", ".webm", ".mov", ".mp3", ".css", ".js", ".map", ".woff", ".woff2", ".ttf"),
)
# Whoever put one of these in the folder expects an article, so it counts as a failure.
_OTHER_DOCUMENTS = (
    *(".doc", ".docm", ".rtf", ".odt", ".pages", ".numbers", ".xlsb"),
    *(".ppt", ".pptx", ".odp", ".epub", ".mht", ".mhtml"),
)


@dataclass
class Listing:
    """What is in a folder. Each file is known by its key."""

    files: dict[str, Path] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)  # the cause, for a file or a folder
    assets: int = 0
    other_kinds: list[str] = field(default_factory=list)
    links_out: list[str] = field(default_factory=list)

    def may_hold(self, key: str) -> bool:
        """Return whether the file is here, or could be in a folder that was not readable."""
        return key in self.files or any(f"{key}/".startswith(f"{one}/") for one in self.failures)


def scan(root: Path, *, prefix: str = "") -> Listing:
    """List the folder and those inside it, without hidden files. `root` must be resolved."""
    listing, folders = Listing(), [root]
    while folders:
        folder = folders.pop()
        try:
            paths = sorted(folder.iterdir())
        except OSError as error:
            if folder == root:
                raise InvalidInput(f"Cannot open {root}: {error.strerror}.") from None
            listing.failures[_key(folder, root, prefix)] = _cause(error)
            continue
        # A browser saves a page's frames and pictures in a folder that is named after it.
        of_pages = {f"{one.stem}_files" for one in paths if one.suffix in (".html", ".htm")}
        for path in paths:
            if path.name.startswith((".", "~$")) or path.name in _NEVER_ARTICLES:
                continue
            key, is_link = _key(path, root, prefix), os.path.islink(path)  # noqa: PTH114
            if is_link and not Path(os.path.realpath(path)).is_relative_to(root):
                listing.links_out.append(key)
            elif not os.path.isdir(path):  # noqa: PTH112 (`Path` raises where access is denied)
                _add(listing, key, path)
            elif not is_link and path.name not in of_pages:
                folders.append(path)
    listing.files = dict(sorted(listing.files.items()))
    return listing


def read(key: str, path: Path) -> Document:
    """Return the articles in a file on disk, or raise `InvalidInput` with the cause."""
    try:
        if path.exists() and not path.is_file():  # opening a pipe would wait for ever
            raise InvalidInput("It is not an ordinary file.")
        with path.open("rb") as file:
            content = file.read(min(path.stat().st_size, reading.MAX_BYTES) + 1)
    except OSError as error:
        raise InvalidInput(_cause(error)) from None
    return reading.read(key, content)


def _add(listing: Listing, key: str, path: Path) -> None:
    if (suffix := reading.suffix_of(key)) in _ASSETS:
        listing.assets += 1
    elif suffix not in (*reading.SUFFIXES, *_OTHER_DOCUMENTS):
        listing.other_kinds.append(key)
    elif key in listing.files:
        listing.failures[key] = "Two files have this name, and only one was read. Rename one."
    else:
        listing.files[key] = path


def _key(path: Path, root: Path, prefix: str) -> str:
    return reading.as_key(prefix + path.relative_to(root).as_posix())


def _cause(error: OSError) -> str:
    return f"It cannot be opened: {error.strerror}."
