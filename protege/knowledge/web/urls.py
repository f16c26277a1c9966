"""Gives each page one spelling of its URL, and decides which URLs belong to a site."""

import re
from dataclasses import dataclass
from functools import cache
from ipaddress import ip_address
from string import ascii_letters, digits
from typing import Any
from urllib.parse import quote, urljoin, urlsplit, urlunsplit

from protege.errors import InvalidInput
from protege.knowledge.articles import MAX_KEY_LENGTH

_DEFAULT_PORTS = {"http": 80, "https": 443}
_HOST = re.compile(r"[a-z0-9_-]+(\.[a-z0-9_-]+)*|[0-9a-f.]*:[0-9a-f:.]+")
_TRACKING = re.compile(
    r"(?i)(utm_\w+|gclid|gbraid|wbraid|fbclid|msclkid|mc_[ce]id|_ga|_gl|_hs\w+|mkt_tok"
    r"|phpsessid|jsessionid)(=|$)"
)
_UNRESERVED = frozenset(ascii_letters + digits + "-._~")
_LEFT_AS_TYPED = "%/:@!$&'()*+,;=?"


def typed(text: str) -> str:
    """Return the URL that a person means, or raise `InvalidInput`."""
    text = text.strip()
    url = text if "://" in text else f"https://{text.removeprefix('//')}"
    if re.match(r"[^/]*//[^/?#]*@", url):
        problem = "The address has a user name or a password, and Protege signs in to no site."
        raise InvalidInput(f"{problem} Give an address that anyone can open.", field="url")
    if len(url) > MAX_KEY_LENGTH:
        problem = f"The address is longer than {MAX_KEY_LENGTH} characters."
        raise InvalidInput(f"{problem} Give the help centre's first page.", field="url")
    if found := normalised(url):
        return found
    raise InvalidInput(
        "That is not a web address. Give one such as https://help.example.com.", field="url"
    )


def normalised(url: str) -> str | None:
    """Return the URL in ASCII, without its fragment and tracking. None means that it is unfit."""
    try:
        parts = urlsplit(url.strip())
        host = (parts.hostname or "").rstrip(".").encode("idna").decode()
        port = parts.port
        query = "&".join(one for one in parts.query.split("&") if one and not _TRACKING.match(one))
        path, query = _escaped(re.sub(r"(?i);jsessionid=[^/]*", "", parts.path)), _escaped(query)
    except ValueError:
        return None
    if parts.scheme not in _DEFAULT_PORTS or "@" in parts.netloc or not _HOST.fullmatch(host):
        return None
    host = f"[{host}]" if ":" in host else host
    host += "" if port in (None, _DEFAULT_PORTS[parts.scheme]) else f":{port}"
    path = urlsplit(urljoin("http://host/", f"./{path.lstrip('/')}")).path  # resolves ".."
    return urlunsplit((parts.scheme, host, path, query, ""))


def _escaped(text: str) -> str:
    def plainest(escape: re.Match[str]) -> str:
        character = chr(int(escape[0][1:], 16))
        return character if character in _UNRESERVED else escape[0].upper()

    return re.sub(r"%[0-9a-fA-F]{2}", plainest, quote(text, safe=_LEFT_AS_TYPED))


def have_one_owner(first: str, second: str) -> bool:
    """Return whether two URLs are under one domain, as example.com and help.example.com are."""
    one, other = urlsplit(first), urlsplit(second)
    return one.port == other.port and _domain(one.hostname or "") == _domain(other.hostname or "")


def _domain(host: str) -> str:
    try:
        return str(ip_address(host))
    except ValueError:
        return str(_suffixes().privatesuffix(host) or host)


@cache
def _suffixes() -> Any:
    from publicsuffixlist import PublicSuffixList

    return PublicSuffixList()


def folder_of(url: str) -> str:
    """Return the folder that a URL names: "/help/" for /help, /help/ and /help/index.html."""
    parent, _, name = urlsplit(url).path.rpartition("/")
    is_a_file = re.search(r"(?i)\.(x?html?|php|aspx?|jsp)$", name)
    return f"{parent}/" if is_a_file or not name else f"{parent}/{name}/"


def parent_of(folder: str) -> str:
    return folder.rstrip("/").rpartition("/")[0] + "/"


@dataclass(frozen=True)
class Site:
    """One host, with or without "www." and TLS, and the folder of it that is imported."""

    origin: str
    folder: str = "/"

    @classmethod
    def of(cls, url: str, folder: str = "/") -> "Site":
        parts = urlsplit(url)
        return cls(f"{parts.scheme}://{parts.netloc}", folder)

    def page(self, link: str) -> str | None:
        """Return the link as this site spells it, or None if it leads elsewhere."""
        if (url := normalised(link)) is None:
            return None
        parts, own = urlsplit(url), urlsplit(self.origin)
        is_same_host = parts.netloc.removeprefix("www.") == own.netloc.removeprefix("www.")
        if is_same_host and f"{parts.path}/".startswith(self.folder):
            return parts._replace(scheme=own.scheme, netloc=own.netloc).geturl()
        return None
