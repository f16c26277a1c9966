"""Claims a website that is due, and has it imported."""

import logging
from collections.abc import Callable

from sqlalchemy import case, update

from protege.base.text import describe
from protege.db.lease import Claim, Lease, LeaseLost, any_due, leased
from protege.db.outages import is_outage
from protege.db.queues import Queue, wake_after_commit
from protege.db.transactions import commit_and_release, session, transaction
from protege.models import ImportOutcome, Source, now

log = logging.getLogger(__name__)

MAX_AT_ONCE = 2  # in one process

_WAS_INTERRUPTED = case((Source.lease.is_not(None), 1), else_=0)

Progress = Callable[[int, int], object]  # takes the numbers of pages read and found


def import_next() -> bool:
    """Import the website that has been due for longest, and return whether there was one."""
    is_due = any_due(Source)
    commit_and_release()
    interruptions = Source.interruptions + _WAS_INTERRUPTED
    claim = Claim.of_longest_due(Source, interruptions=interruptions, pages_read=0, pages_found=0)
    if not (is_due and (lease := claim.claim())):
        return False
    import_claimed(lease)
    return True


def import_claimed(lease: Lease, progress: Progress = lambda read, found: None) -> bool:
    """Do the import, and return False if it lost its lease before it ended."""
    # The crawler is imported late, since most processes never need it.
    from protege.knowledge.web.importing import Import, finish

    with leased(lease):
        try:
            try:
                Import(lease, progress).run()
            except Exception as error:
                if isinstance(error, LeaseLost) or is_outage(error):
                    raise
                log.exception("The import of source %s failed.", lease.id)
                session().rollback()
                finish(lease, ImportOutcome.FAILED, f"The import failed ({describe(error)}).", [])
        except LeaseLost:
            log.info("Source %s was removed, or its import passed to another worker.", lease.id)
            return False
    return True


def requeue(lease: Lease) -> None:
    """Take an import from its thread and queue it again. That thread can commit nothing more."""
    with transaction():
        held = update(Source).filter_by(id=lease.id, lease=lease.token)
        session().execute(held.values(lease=None, due_at=now()))
        wake_after_commit(Queue.IMPORTS)
    lease.lost = True
