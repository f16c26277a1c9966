"""Decides which addresses are the company's own people. Only verified mail can prove one."""

from collections.abc import Iterable

from sqlalchemy import select, union_all

from protege.base import addresses, mail_providers, state
from protege.db.statements import execute
from protege.models import Account, Domain

_DEFAULT_PATTERNS = union_all(select("*@" + Domain.name), select(Account.email))


def among(people: Iterable[str]) -> set[str]:
    """Return the addresses that match `PROTEGE_STAFF`, or else a domain or an operator of ours."""
    if not (people := set(people)):
        return set()
    patterns = state.current().settings.staff or _default_patterns()
    return {one for one in people if addresses.first_match(one, patterns)}


def are_all(people: Iterable[str]) -> bool:
    """Return whether every one of the addresses is staff's."""
    people = set(people)
    return among(people) == people


def _default_patterns() -> list[str]:
    # An admin whose persona is at gmail.com may register that domain. Its users are not staff.
    patterns = execute(_DEFAULT_PATTERNS).scalars()
    return [one for one in patterns if not mail_providers.is_public_domain(one.removeprefix("*@"))]
