"""Does one import under its lease: it crawls the site, and stores the articles and the result.

No article changes until the crawl has ended. An import that is interrupted starts again.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic

from sqlalchemy import select

from protege import signals
from protege.base import state
from protege.base.text import counted, one_line
from protege.db.lease import Lease, LeaseLost
from protege.db.transactions import lock, session, transaction
from protege.knowledge.web import changes, storing
from protege.knowledge.web.crawl import Crawl, Crawler
from protege.knowledge.web.download import Failed
from protege.knowledge.web.storing import Effect
from protege.models import Article, ImportOutcome, PageNote, Source, now

MAX_NOTES = 200

_MAX_INTERRUPTIONS = 3
_PROGRESS_SECONDS = 3  # each report reloads every open page of the console


class Import:
    def __init__(self, lease: Lease, progress: Callable[[int, int], object]) -> None:
        self._lease, self._progress = lease, progress
        self._next_report = 0.0

    def run(self) -> None:
        lease, source = self._lease, self._lease.work(Source)
        if source.interruptions >= _MAX_INTERRUPTIONS:
            died = f"The worker died {source.interruptions} times during this import."
            return finish(lease, ImportOutcome.FAILED, died, [])
        titles = select(Article.key, Article.title).filter_by(source_id=source.id)
        known = {one.key: one.title for one in session().execute(titles)}
        allowed = state.current().settings.private_hosts
        crawler = Crawler(source.location, known, allowed=allowed, progress=self._report)
        crawl = Crawl()
        with lease.interruptible():
            try:
                crawl = crawler.run()
                decided = changes.decide(crawl, known)
            except Failed as error:
                cause = str(error)
                cause = (
                    f"The address could not be imported. {cause}" if cause[:3] == "It " else cause
                )
                kept = " The articles keep their old text." if known else ""
                return finish(lease, ImportOutcome.FAILED, cause + kept, [*crawl.notes.values()])
            self._progress(*crawler.counts)
            return self._store(crawl, decided)

    def _report(self, read: int, found: int) -> None:
        if self._lease.lost:
            raise LeaseLost
        if monotonic() >= self._next_report:
            if read < found:
                self._progress(read, found)
            with transaction():
                self._lease.write(pages_read=read, pages_found=found)
            signals.refresh_pages()
            self._next_report = monotonic() + _PROGRESS_SECONDS

    def _store(self, crawl: Crawl, decided: changes.Changes) -> None:
        results: dict[str, storing.Stored] = {}
        for page in decided.pages:
            with self._writing() as source:
                old_key = decided.old_keys.get(page.key)
                results[page.key] = storing.save(source, page, old_key=old_key)
        for key in decided.gone:
            with self._writing() as source:
                results[key] = storing.remove(source, key)
        notes = [PageNote(url, stored.note) for url, stored in results.items() if stored.note]
        noted = {note.url for note in notes}
        notes += [note for note in crawl.notes.values() if note.url not in noted]
        failures = sum(note.is_failure for note in notes)
        outcome = ImportOutcome.PARTIAL if failures or crawl.stopped else ImportOutcome.COMPLETE
        effects = Counter(stored.effect for stored in results.values())
        finish(self._lease, outcome, _summary(crawl, effects, failures), notes)

    @contextmanager
    def _writing(self) -> Iterator[Source]:
        """Open a transaction for one article, so that mail never waits long for the database."""
        with transaction():
            lock("articles")  # before the source's row, which is the order that removing it uses
            self._lease.fence()
            source = self._lease.work(Source)
            # An admin may have changed these during the import.
            session().refresh(source, ["internal", "persona_ids", "deleted_keys"])
            yield source


def _summary(crawl: Crawl, effects: Counter[Effect], failures: int) -> str:
    counts = ", ".join(f"{effects[one]:,} {one}" for one in Effect if effects[one])
    sentences = [f"Articles from {crawl.address}: {counts}."]
    if failures:
        sentences.append(f"{counted(failures, 'page')} could not be read. Any old text was kept.")
    if crawl.stopped:
        sentences.append(f"{crawl.stopped} Some pages were not read, so nothing was removed.")
    return " ".join(sentences)


def finish(lease: Lease, outcome: ImportOutcome, summary: str, notes: list[PageNote]) -> None:
    notes = sorted(notes, key=lambda note: not note.is_failure)
    if len(notes) > MAX_NOTES:
        summary += f" The first {MAX_NOTES} of {len(notes):,} notes on pages are listed."
    with transaction():
        lease.fence()
        session().refresh(source := lease.work(Source))  # an admin may have changed the schedule
        interval = source.refresh.interval
        has_failed = outcome is ImportOutcome.FAILED
        lease.release_in_transaction(
            due_at=now() + interval if interval else None,
            failing_since=(source.failing_since or now()) if has_failed else None,
            interruptions=0,
            finished_at=now(),
            outcome=outcome,
            summary=one_line(summary),
            notes=[PageNote(one_line(n.url), n.text, n.is_failure) for n in notes[:MAX_NOTES]],
        )
    signals.refresh_pages()
