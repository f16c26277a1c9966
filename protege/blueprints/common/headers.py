"""The scripts that pages load, and the security headers that allow only those."""

from dataclasses import dataclass

from flask import Response

from protege.base import state
from protege.blueprints.common.area import view_name


@dataclass(frozen=True)
class Script:
    url: str
    integrity: str | None = None


_PINNED = [
    Script(
        "https://cdn.jsdelivr.net/npm/htmx.org@4.0.1/dist/htmx.min.js",
        "sha384-Qp9rdC8H7EqOoX+nR0P3RPG2Noji+qdwJlGpfzwQJsfOpp3sGwIdSP9xO3+UlEhn",
    ),
    Script(
        "https://cdn.jsdelivr.net/npm/socket.io-client@4.8.4/dist/socket.io.min.js",
        "sha384-fBrXvbDtHoeKWJ/hcA6M+YGueiDW+h45I7V6F2kD1S8bOkrF9rZYPLVkCR6BLR/1",
    ),
]


def scripts() -> list[Script]:
    folder = state.current().settings.assets_url
    if folder is None:
        return _PINNED
    return [Script(f"{folder}/{script.url.rpartition('/')[2]}") for script in _PINNED]


def protect(response: Response) -> Response:
    # Allow whole URLs, because the CDN's host also serves everyone else's scripts.
    elsewhere = [script.url for script in scripts() if not script.url.startswith("/")]
    policy = [
        "default-src 'none'",
        " ".join(["script-src 'self'", *elsewhere]),
        "style-src 'self'",
        "img-src 'self'",
        "connect-src 'self'",
        "frame-src 'self'",
        "form-action 'self'",
        "base-uri 'none'",
        "frame-ancestors 'none'",
    ]
    response.headers.setdefault("Content-Security-Policy", "; ".join(policy))
    response.headers["X-Content-Type-Options"] = "nosniff"
    response.headers.setdefault("Referrer-Policy", "same-origin")
    if view_name() != "static":
        response.headers.setdefault("Cache-Control", "no-store")
    return response


def for_mail(*, remote_images: bool, measured: bool = False) -> dict[str, str]:
    """Return the headers that sandbox a mail's HTML, in a frame or in a tab of its own.

    A frame that is `measured` keeps the console's origin, so that the page can read its height.
    It still runs no script. One that may load images never does, or they would get our cookies.
    """
    origin = " allow-same-origin" if measured and not remote_images else ""
    policy = [
        "default-src 'none'",
        "style-src 'unsafe-inline'",
        "img-src data: https: http:" if remote_images else "img-src data:",
        "form-action 'none'",
        "base-uri 'none'",
        "frame-ancestors 'self'",
        f"sandbox allow-popups allow-popups-to-escape-sandbox{origin}",
    ]
    return {
        "Content-Security-Policy": "; ".join(policy),
        "Referrer-Policy": "no-referrer",
        "X-DNS-Prefetch-Control": "off",
    }
