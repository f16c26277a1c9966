"""Tells what a response holds: a page, or an error, a login form or a notice in its place."""

import re
from urllib.parse import urlsplit

from protege.errors import InvalidInput
from protege.knowledge import html
from protege.knowledge.web.download import AGENT, Failed, Response

_SHORT_TEXT = 600
SIGN_IN = re.compile(r"(?i)\b(log|sign)[ _-]?(in|on)\b|\b(sso|password)\b")
_ERROR_TITLE = re.compile(
    r"(?i)maintenance|unavailable|not found|\b(404|50[0-4])\b|just a moment|access denied"
    r"|be (right )?back|went wrong|\b(log|sign)[ -]?in\b"
)
_WAITS_FOR_SCRIPTS = re.compile(r"(?i)\W*loading\W*$|.{0,80}(enable|requires?) javascript")


class Gone(Failed):
    """The site says that the page no longer exists, or is not to be indexed."""


class Closed(Failed):
    """The page is not open to us. That is a failure only if it has been an article."""


def waits_for_scripts(page: html.Page) -> bool:
    """Return whether the page is only a shell that JavaScript would fill."""
    is_a_notice = len(page.text) < 200 and _WAITS_FOR_SCRIPTS.match(page.text)
    return page.has_scripts and bool(is_a_notice or not page.text)


def reads_like_an_error(title: str, text: str) -> bool:
    """Return whether a page may be a notice such as "Down for maintenance". An article can too."""
    return len(text) < _SHORT_TEXT and bool(_ERROR_TITLE.search(title))


def check_status(response: Response) -> None:
    if (status := response.status) in (404, 410):
        raise Gone(f"The site has no such page (error {status}).")
    if status in (401, 403):
        raise Closed(f"It needs a login, or the site blocks crawlers (error {status}).")
    if status != 200:
        raise Failed(f"The site answered with error {status}.")


def page_of(response: Response) -> html.Page | None:
    """Return the page in a response, or None if it holds something else, such as an image."""
    check_status(response)
    headers = response.headers
    if "Content-Type" in headers and "html" not in headers.get_content_type():
        return None
    try:
        charset = headers.get_content_charset()
        return html.read(response.whole_body(), url=response.url, charset=charset)
    except InvalidInput as error:
        raise Failed(str(error)) from None


def asks_to_sign_in(url: str, page: html.Page) -> bool:
    """Tell a login page from an article whose header has a login form."""
    is_named_so = SIGN_IN.search(f"{page.title} {urlsplit(url).path}")
    is_short = len(page.text) < _SHORT_TEXT
    return page.has_password_field and is_short and bool(is_named_so or len(page.text) < 40)


def robots_header(response: Response) -> set[str]:
    """Return the words of the X-Robots-Tag headers, except those meant for other crawlers."""
    words: set[str] = set()
    for header in response.headers.get_all("X-Robots-Tag", []):
        agent = re.match(r"\s*(?!max-|unavailable_)([\w-]+)\s*:", header.lower())
        if agent is None or agent[1] == AGENT.lower():
            words.update(
                re.findall(r"(?:^|,)\s*([\w-]+)", header.lower()[agent.end() if agent else 0 :])
            )
    return words
