"""The servers of Gmail and Microsoft 365, and the domains of public mail providers."""

import re

# The first of each list is the one that Protege uses.
IMAP_HOSTS = {
    "google": ["imap.gmail.com", "imap.googlemail.com"],
    "microsoft": ["outlook.office365.com", "outlook.office.com", "imap-mail.outlook.com"],
}
# These send only as the account that signed in, and save a copy in its Sent folder.
SMTP_HOSTS = {
    "google": ["smtp.gmail.com", "smtp.googlemail.com"],
    "microsoft": [
        "smtp.office365.com",
        "smtp-mail.outlook.com",
        "smtp-legacy.office365.com",
        "outlook.office365.com",
    ],
}
MAX_CONNECTIONS = {"microsoft": 3}  # for each mailbox, by SMTP

_PUBLIC_DOMAIN = re.compile(
    r"""(aol|fastmail|gmx|hotmail|live|outlook|protonmail|yahoo|yandex)\.(com?\.)?([a-z]{2}|com|net)
    | (126|163|gmail|googlemail|hey|icloud|mac|mail|me|msn|naver|qq|ymail|zoho|zohomail)\.com
    | (free|orange)\.fr | (posteo|t-online|web)\.de | (pm|proton)\.me | mail\.ru | mailbox\.org""",
    re.VERBOSE,
)


def is_public_domain(domain: str) -> bool:
    """Return whether this is a large provider's domain, at which anyone can get an address."""
    return bool(_PUBLIC_DOMAIN.fullmatch(domain))


def of_imap_host(host: str) -> str | None:
    return next((name for name, hosts in IMAP_HOSTS.items() if host in hosts), None)


def of_smtp_host(host: str) -> str | None:
    return next((name for name, hosts in SMTP_HOSTS.items() if host in hosts), None)
