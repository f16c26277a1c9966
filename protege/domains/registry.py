"""Registers, changes and deletes domains. The caller commits."""

import re
from collections import Counter
from contextlib import suppress
from ipaddress import ip_network
from urllib.parse import urlsplit

from sqlalchemy import select

from protege.base import addresses, mail_providers
from protege.base.text import one_line
from protege.db.transactions import lock, session
from protege.domains.spf_terms import MAX_LOOK_UPS, Broken, Term, parse_term
from protege.errors import InvalidInput
from protege.models import Domain, PersonaRecord

_LABEL = r"[a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?"
_HOST = re.compile(rf"(?:{_LABEL}\.)+(?=[a-z]){_LABEL}")
_MAX_NAME_LENGTH = 220  # leaves room for the DKIM record's name, within DNS's 253
# IDNA 2003 and IDNA 2008 encode these characters differently, giving different domains.
_AMBIGUOUS = re.compile("[ßẞς\u200c\u200d]")


def register(
    name: str, *, mail_host: str = "", relay_spf: str = "", shared: bool = False
) -> Domain:
    domain = Domain(name=_domain_name(name), shared=shared)
    domain.mail_host = _mail_host(mail_host)
    domain.relay_spf = _relay_spf(relay_spf, domain.name)
    domain.make_key()  # this is slow, so do it before taking the lock
    lock(f"domain {domain.name}")
    if session().scalar(select(Domain.id).filter_by(name=domain.name)):
        message = f"{domain.name} is already registered. Open it from the list."
        raise InvalidInput(message, field="name")
    session().add(domain)
    session().flush()
    return domain


def update(domain: Domain, *, mail_host: str, relay_spf: str, shared: bool) -> None:
    """Change a domain's settings, and discard the findings that depended on the old ones."""
    host, relay = _mail_host(mail_host), _relay_spf(relay_spf, domain.name)
    locked(domain)
    if host != domain.mail_host:
        _forget_finding(domain, "MX")
    if relay != domain.relay_spf:
        _forget_finding(domain, "SPF")
    domain.mail_host, domain.relay_spf, domain.shared = host, relay, shared


def replace_key(domain: Domain) -> None:
    locked(domain).make_key()
    _forget_finding(domain, "DKIM")


def delete(domain: Domain) -> None:
    session().delete(locked(domain))


def locked(domain: Domain) -> Domain:
    """Lock the domain until the transaction ends, and return it freshly loaded."""
    name, row_id = domain.name, domain.id
    lock(f"domain {name}")
    if session().get(Domain, row_id, populate_existing=True) is None:
        raise InvalidInput(f"{name} has just been deleted. Register it again.", field="name")
    return domain


def persona_counts() -> Counter[str]:
    """Count the personas with an address or an alias at each domain, registered or not."""
    counts = Counter[str]()
    for address, aliases in session().execute(select(PersonaRecord.address, PersonaRecord.aliases)):
        counts.update({addresses.domain(one) for one in (address, *(aliases or ()))})
    return counts


def suggestions() -> list[str]:
    """Return the personas' domains that are not registered yet, except those like gmail.com."""
    unregistered = persona_counts().keys() - set(session().scalars(select(Domain.name)))
    own = (name for name in unregistered if not mail_providers.is_public_domain(name))
    return sorted(filter(_HOST.fullmatch, own))


def _forget_finding(domain: Domain, kind: str) -> None:
    domain.findings = {k: v for k, v in (domain.findings or {}).items() if k != kind} or None
    if domain.findings is None:
        domain.checked_at = None


def _domain_name(text: str) -> str:
    name = _host(text, field="name", example="example.com")
    # People paste their web address. Drop "www.", unless a persona's address really has it.
    if name.startswith("www.") and name.count(".") > 1 and name not in persona_counts():
        return name.removeprefix("www.")
    return name


def _mail_host(text: str) -> str | None:
    return _host(text, field="mail_host", example="mx.example.com") if text.strip() else None


def _host(text: str, *, field: str, example: str) -> str:
    """Return the host in a name, URL or address, normalised as in personas' addresses."""
    typed, host = one_line(text), ""
    with suppress(ValueError):
        place = addresses.parse(typed) or typed
        host = urlsplit(place if "://" in place else f"//{place}").hostname or ""
    if _AMBIGUOUS.search(typed.rpartition("@")[2].split("://")[-1].partition("/")[0]):
        raise InvalidInput(
            f"“{one_line(typed, 80)}” has two spellings in DNS. Give the one that starts with "
            "xn--, as the registrar shows it.",
            field=field,
        )
    host = addresses.domain(addresses.parse(f"a@{host}") or "").removesuffix(".")
    if len(host) > _MAX_NAME_LENGTH or not _HOST.fullmatch(host):
        cause = f"“{one_line(typed, 80)}” is not a domain name." if typed else "Give a name."
        raise InvalidInput(f"{cause} Write it as {example}.", field=field)
    return host


def _relay_spf(text: str, domain: str) -> str | None:
    """Return the SPF mechanisms in the text, which may also be IP addresses or a whole record."""
    words = [word for word in one_line(text).strip('"').split() if word.lower() != "v=spf1"]
    terms = list(dict.fromkeys(term for term in map(_sender_term, words) if not term.is_all))
    if words and not 0 < len(terms) <= MAX_LOOK_UPS:
        raise InvalidInput(
            f"Give from 1 to {MAX_LOOK_UPS} mechanisms that name the relay, such as "
            "include:spf.relay.example.",
            field="relay_spf",
        )
    if parse_term(f"include:{domain}") in terms:
        raise InvalidInput(
            "An SPF record cannot include itself. Give the name that the relay's provider gives.",
            field="relay_spf",
        )
    return " ".join(term.text for term in terms) or None


def _sender_term(word: str) -> Term:
    with suppress(ValueError):
        word = f"ip{ip_network(word, strict=False).version}:{word}"
    with suppress(Broken):
        term = parse_term(word)
        is_everyone = term.network is not None and term.network.prefixlen == 0
        if term.is_all or (term.qualifier == "+" and not is_everyone):
            return term
    raise InvalidInput(
        f"“{one_line(word, 80)}” is not an SPF mechanism that names a sender. "
        "Write it as include:spf.relay.example or ip4:192.0.2.10.",
        field="relay_spf",
    )
