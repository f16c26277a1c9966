"""The status shown on every page: what needs a person, and whether work is getting done."""

from collections.abc import Callable
from typing import TypeVar, cast

from flask import request
from sqlalchemy import select

from protege.blueprints.common import roles
from protege.db.transactions import session
from protege.inbox.needs_you import count
from protege.inbox.needs_you.health import Health, read
from protege.inbox.needs_you.outages import Outage, of_mail, of_runs
from protege.inference.choices import app_providers
from protege.models import Pause, PersonaRecord, Spending

MAX_IN_BADGE = 99

T = TypeVar("T")


def needs_you() -> str:
    """Return the badge's text, which is empty when nothing needs a person."""
    # A refused form may leave changes in the session, and rendering must not flush them.
    with session().no_autoflush:
        number = count(at_most=MAX_IN_BADGE + 1, without=roles.hidden_groups())
    return f"{MAX_IN_BADGE}+" if number > MAX_IN_BADGE else str(number or "")


def health() -> Health:
    return once_per_request("health", read)


def outages() -> tuple[Outage | None, Outage | None]:
    """Return the outage that runs are waiting on, and the one that mail is waiting on."""
    with session().no_autoflush:
        return of_runs(), of_mail()


def has_model() -> bool:
    return bool(app_providers.get())


def is_over_budget(persona_id: int) -> bool:
    spent = select(PersonaRecord.id).where(Spending.has_reached_budget(PersonaRecord.id))
    return persona_id in once_per_request("spent", lambda: set(session().scalars(spent)))


def pause() -> Pause | None:
    return once_per_request("pause", lambda: session().scalar(select(Pause).limit(1)))


def once_per_request(name: str, load: Callable[[], T]) -> T:
    if (key := f"protege.{name}") not in request.environ:
        with session().no_autoflush:
            request.environ[key] = load()
    return cast(T, request.environ[key])
