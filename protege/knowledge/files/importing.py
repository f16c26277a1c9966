"""Stores the articles of files, and decides what an import may change in those that exist."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum

from sqlalchemy import func, select

from protege.db.transactions import lock, session
from protege.knowledge import articles, edits, sources
from protege.knowledge.edits import Edit
from protege.knowledge.files.document import Document, file_key_of, row_key
from protege.models import Article, ArticleContent, Source, SourceKind

# After holding the write lock this long, an import commits and pauses so that mail gets a turn.
_LOCK_SECONDS = 0.5
_PAUSE_SECONDS = 0.1

KEYS_FROM_FILES = select(Article.key).join(Source).where(Source.kind != SourceKind.WEBSITE)


class Notice(StrEnum):
    """What an import did to an article that whoever started it may not expect."""

    STAYED_INTERNAL = "Already internal, and kept so"
    MARKED_INTERNAL = "Internal, because the file says so"
    INHERITED = "Given the same limits on readers as the file's earlier rows"
    MADE_PUBLIC = "Changed from internal to public"
    KEPT_PERSONAS = "Already limited to some personas, and kept so"
    MORE_PERSONAS = "Opened to more personas"
    KEPT_EDIT = "Edited in the console and unchanged in the file, so the edit was kept"
    REPLACED_EDIT = "Edited in the console, and now replaced. The history keeps the edit"
    OUTLIVED_FILE = "Gone from the files, but edited in the console, and so not removed"
    DELETED = "Deleted in the console, and so left out"


@dataclass(frozen=True, kw_only=True)
class Options:
    """What was asked for. None keeps an article's value, and leaves a new one open to all."""

    internal: bool | None = None
    persona_ids: tuple[int, ...] | None = None
    replace: bool = False  # whether to take over others' articles, and bring back deleted ones
    folder: "Options | None" = None  # what a new article gets, where the above are None


@dataclass
class FileResult:
    key: str
    error: str | None = None
    is_key_taken: bool = False  # whether that error is about another source's article
    counts: Counter[str] = field(default_factory=Counter)  # by `articles.Result`, and "removed"
    notes: list[str] = field(default_factory=list)
    notices: list[tuple[Notice, str]] = field(default_factory=list)  # each with an article's key
    article_id: int | None = None  # if the file is one article


class Import:
    """Stores files from one source. It calls `commit` often, so that the write lock is short."""

    def __init__(
        self, kind: SourceKind, location: str, options: Options, *, commit: Callable[[], None]
    ) -> None:
        self._kind, self._location, self._options, self._commit = kind, location, options, commit
        self._source: Source | None = None
        self._locked_at: float | None = None

    def store(self, documents: Iterable[tuple[str, Document]]) -> list[FileResult]:
        """Store and commit the articles of files that have been read, given with their keys."""
        results = [self._store_file(key, document) for key, document in documents]
        self._release()
        return results

    def keys(self, prefix: str = "") -> list[str]:
        """Return the keys of this source's articles that start with the prefix."""
        own = select(Article.key).join(Source).filter_by(kind=self._kind, location=self._location)
        return sorted(
            session().scalars(own.where(func.substr(Article.key, 1, len(prefix)) == prefix))
        )

    def remove(self, keys: Sequence[str]) -> FileResult:
        """Delete those of this source's articles that no operator has edited, and commit."""
        result = FileResult(self._location)
        for key in keys:
            self._remove(key, result)
        self._release()
        return result

    def _store_file(self, key: str, document: Document) -> FileResult:
        result = FileResult(key, notes=document.notes)
        earlier = self._earlier_rows(key) if document.is_table or document.has_drafts else {}
        gone = sorted(earlier.keys() - {one.key for one in document.articles})
        inherited = _limits(list(earlier.values()), [earlier[one] for one in gone])
        for content in document.articles:
            self._store_article(content, inherited, result)
        if not result.error:
            for one in gone:
                self._remove(one, result)
        if len(document.articles) > 1:
            result.article_id = None
        return result

    def _earlier_rows(self, key: str) -> dict[str, Options]:
        """Return who may use each article that the table gave when it was last added."""
        start = row_key(key, "")
        found = session().execute(
            select(Article.key, Article.internal, Article.persona_ids)
            .join(Source)
            .filter_by(kind=self._kind, location=self._location)
            .where((Article.key == key) | (func.substr(Article.key, 1, len(start)) == start))
        )
        return {
            own: Options(internal=internal, persona_ids=None if ids is None else tuple(ids))
            for own, internal, ids in found
            if file_key_of(own) == key
        }

    def _store_article(self, new: ArticleContent, inherited: Options, result: FileResult) -> None:
        self._hold_lock()
        stored, notices = articles.find(new.key), list[Notice]()
        if self._source and new.key in (deleted := self._source.deleted_keys or []):
            if not (stored or self._options.replace):
                result.notices.append((Notice.DELETED, new.key))
                return
            self._source.deleted_keys = [key for key in deleted if key != new.key]
        is_ours = stored is None or self._owns(stored) or self._options.replace
        if (
            stored
            and not is_ours
            and not (edits.has_same_words(new, stored) or edits.is_last_import(new, stored))
        ):
            result.error = f"An article with this key {_origin(stored)}, and was left as it is."
            result.is_key_taken = True
            return
        new = self._with_readers(new, stored, inherited, notices)
        if stored:
            new, edit = edits.merge(replace(new, url=new.url or stored.url), stored)
            if edit:
                notices.append(Notice.KEPT_EDIT if edit is Edit.KEPT else Notice.REPLACED_EDIT)
        source = None  # if another source has the same file, it stays the owner
        if is_ours or (stored and stored.source_id is None):
            source = self._source = self._source or self._add_source()
        saved = articles.save(new, by=None, source=source)
        result.counts[saved.result] += 1
        result.notices += [(notice, new.key) for notice in notices]
        result.article_id = saved.article.id

    def _with_readers(
        self, new: ArticleContent, stored: Article | None, inherited: Options, notices: list[Notice]
    ) -> ArticleContent:
        """Return the content with who may use it. Only an explicit option widens that."""
        asked, before = self._options, stored.content if stored else inherited
        if not stored and (folder := asked.folder):
            is_limited = before.persona_ids is not None and asked.persona_ids is None
            asked = Options(
                internal=(folder.internal or None) if asked.internal is None else asked.internal,
                persona_ids=None if is_limited else asked.persona_ids or folder.persona_ids,
            )
        internal = new.internal or bool(
            before.internal if asked.internal is None else asked.internal
        )
        ids = before.persona_ids if asked.persona_ids is None else asked.persona_ids
        if internal and not asked.internal:
            kept = Notice.STAYED_INTERNAL if stored else Notice.INHERITED
            notices.append(Notice.MARKED_INTERNAL if new.internal else kept)
        elif stored and stored.internal and not internal:
            notices.append(Notice.MADE_PUBLIC)
        if before.persona_ids is not None and asked.persona_ids is None:
            notices.append(Notice.KEPT_PERSONAS if stored else Notice.INHERITED)
        elif stored and before.persona_ids is not None and set(ids or ()) - set(before.persona_ids):
            notices.append(Notice.MORE_PERSONAS)
        notices[:] = dict.fromkeys(notices)
        return replace(new, internal=internal, persona_ids=ids)

    def _remove(self, key: str, result: FileResult) -> None:
        self._hold_lock()
        if (article := articles.find(key)) is None or not self._owns(article):
            return
        if edits.remove_unless_edited(article):
            result.counts["removed"] += 1
        else:
            result.notices.append((Notice.OUTLIVED_FILE, key))

    def _add_source(self) -> Source:
        source = sources.find_or_add(self._kind, self._location)
        if folder := self._options.folder:
            source.internal = bool(folder.internal)
            source.persona_ids = None if folder.persona_ids is None else list(folder.persona_ids)
        return source

    def _owns(self, article: Article) -> bool:
        return self._source is not None and article.source_id == self._source.id

    def _hold_lock(self) -> None:
        if self._locked_at is not None and time.monotonic() - self._locked_at > _LOCK_SECONDS:
            self._release()
            time.sleep(_PAUSE_SECONDS)
        if self._locked_at is None:
            lock("articles")
            self._locked_at = time.monotonic()
            self._source = sources.find(self._kind, self._location)
            if self._source:  # an admin may have deleted an article since the last batch
                session().refresh(self._source, ["deleted_keys"])

    def _release(self) -> None:
        if self._locked_at is not None:
            self._locked_at = None
            self._commit()


def _limits(earlier: list[Options], gone: list[Options]) -> Options:
    """Return who may use a table's new rows.

    A reworded question gets a new key, so a new row is as limited as any row that has just left.
    It also gets a limit that all of the earlier rows share.
    """
    internal = any(one.internal for one in gone) or (
        bool(earlier) and all(one.internal for one in earlier)
    )
    limits = [one.persona_ids for one in gone if one.persona_ids is not None]
    if len(shared := {one.persona_ids for one in earlier}) == 1:
        limits += [ids for ids in shared if ids is not None]
    ids = tuple(sorted(set(limits[0]).intersection(*limits))) if limits else None
    return Options(internal=internal, persona_ids=ids)


def _origin(article: Article) -> str:
    if article.source is None:
        return "was written in the console or by the app"
    if article.source.kind is SourceKind.UPLOAD:
        return "was uploaded in the console"
    return f"came from the {article.source.kind} {article.source.location}"


def summary(counts: Counter[str]) -> str:
    """Return the counts in words, such as "3 added, 1 updated"."""
    order = [*articles.Result, "removed"]
    return ", ".join(f"{counts[one]:,} {one}" for one in order if counts[one]) or "none"
