"""Adds the people whom a host's own login lets in to the team, as they use the console."""

import logging
import time

from sqlalchemy.exc import OperationalError

from protege.base.state import PerApp
from protege.blueprints.common.roles import Operator
from protege.db.transactions import session, transaction
from protege.inbox import team
from protege.models import Role

log = logging.getLogger(__name__)

_RECHECK_SECONDS = 300  # because another process may have taken them off the team

_checked_at: PerApp[dict[Operator, float]] = PerApp(dict)


def join(operator: Operator) -> None:
    """Store the operator and commit, if they are new or have changed. Most calls run no query."""
    checked_at = _checked_at.get()
    if operator in checked_at and time.monotonic() - checked_at[operator] < _RECHECK_SECONDS:
        return
    name, role = operator.name or "", Role(operator.role)
    member = team.find(operator.email)
    if member is None or (member.name, member.role) != (name, role):
        try:
            with transaction():
                team.record(operator.email, name=name, role=role)
        except OperationalError as error:  # a page can still be read while the database is busy
            session().rollback()
            log.warning("An operator could not be added to the team: %s", error.orig)
        forget()
    checked_at[operator] = time.monotonic()


def forget() -> None:
    """Make this process check each operator again on their next request."""
    _checked_at.get().clear()
