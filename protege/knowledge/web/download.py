"""Makes one HTTP request, to a checked address and within limits of size and time.

`http.client` is given a socket that is already connected. It reads no proxy settings, keeps no
cookies and follows no redirect, so nothing can take a request past the guard.
"""

import socket
import ssl
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException, HTTPMessage, HTTPResponse, IncompleteRead
from threading import Event, Timer
from time import monotonic
from urllib.parse import urlsplit

from protege.base.text import file_size
from protege.knowledge.web import guard

AGENT = "Protege"
MAX_SECONDS = 30.0  # for one request, however slowly the server sends

_CONNECT_SECONDS = 10
_GZIP = b"\x1f\x8b"
_NEVER_TEXT = ("image/", "video/", "audio/", "font/", "application/pdf", "application/zip")
_HEADERS = {
    "User-Agent": f"{AGENT} (help centre import)",
    "Accept": "text/html, application/xhtml+xml, application/xml;q=0.9, */*;q=0.5",
    "Accept-Encoding": "gzip",
    "Connection": "close",
}


class Failed(Exception):
    """A page could not be read. The message tells an admin why."""


@dataclass(frozen=True)
class Response:
    url: str
    status: int
    headers: HTTPMessage
    body: bytes  # empty unless the status is 200
    is_cut: bool = False  # the body was longer than the limit

    def whole_body(self) -> bytes:
        if self.is_cut:
            raise Failed(f"It is larger than {file_size(len(self.body))}.")
        return self.body


def get(url: str, *, max_bytes: int, allowed: Sequence[str], tls: ssl.SSLContext) -> Response:
    """Return the answer to a GET of a normalised URL, or raise `Failed`."""
    parts = urlsplit(url)
    host, is_secure = parts.hostname or "", parts.scheme == "https"
    deadline = monotonic() + MAX_SECONDS
    try:
        with ExitStack() as stack:
            addresses = guard.checked_addresses(host, allowed)
            port = parts.port or (443 if is_secure else 80)
            wire = stack.enter_context(_connect(addresses, port, deadline))
            stack.enter_context(_shut_down_at(deadline, wire))
            if is_secure:
                wire = stack.enter_context(tls.wrap_socket(wire, server_hostname=host))
            connection = stack.enter_context(closing(HTTPConnection(host, port)))
            connection.sock, connection.auto_open = wire, False
            target = parts._replace(scheme="", netloc="").geturl()
            connection.request("GET", target, headers={"Host": parts.netloc, **_HEADERS})
            answer = stack.enter_context(connection.getresponse())
            body, is_cut = _body(answer, max_bytes)
            return Response(url, answer.status, answer.headers, body, is_cut)
    except guard.Refused as error:
        raise Failed(str(error)) from None
    except (OSError, HTTPException, zlib.error, ValueError) as error:
        raise Failed(_cause(error, host)) from None


def _connect(addresses: list[str], port: int, deadline: float) -> socket.socket:
    failure: OSError = TimeoutError()
    for address in addresses:
        if (left := deadline - monotonic()) > 0:
            try:
                wire = socket.create_connection((address, port), min(left, _CONNECT_SECONDS))
            except OSError as error:
                failure = error
            else:
                wire.settimeout(MAX_SECONDS)
                return wire
    raise failure


@contextmanager
def _shut_down_at(deadline: float, wire: socket.socket) -> Iterator[None]:
    """Raise `TimeoutError` at the deadline. A socket's own timeout starts again with each byte."""
    is_late = Event()

    def shut_down() -> None:
        is_late.set()
        with suppress(OSError):
            twin.shutdown(socket.SHUT_RDWR)

    with wire.dup() as twin:  # TLS takes the original's descriptor away
        timer = Timer(deadline - monotonic(), shut_down)
        timer.daemon = True
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
            if is_late.is_set():
                raise TimeoutError


def _body(answer: HTTPResponse, limit: int) -> tuple[bytes, bool]:
    """Return the unpacked body up to the limit, and whether there was more."""
    if answer.status != 200 or answer.headers.get_content_type().startswith(_NEVER_TEXT):
        return b"", False
    if answer.headers.get("Content-Encoding", "").lower() in ("br", "zstd", "deflate"):
        raise Failed("The server compressed it in a way that Protege did not ask for.")
    body = bytearray()
    # Small reads, since `http.client` keeps an object for each chunk that one read spans.
    while len(body) <= limit and (piece := answer.read(2**16)):
        body += piece
    if answer.length and len(body) <= limit:
        raise IncompleteRead(b"")
    is_cut = len(body) > limit
    for _ in range(2):  # a server may compress sitemap.xml.gz again
        if body.startswith(_GZIP):
            unpacker = zlib.decompressobj(wbits=31)
            body = bytearray(unpacker.decompress(body, limit + 1))
            is_cut = is_cut or len(body) > limit
            if not (unpacker.eof or is_cut):
                raise IncompleteRead(b"")
    return bytes(memoryview(body)[:limit]), is_cut


def _cause(error: Exception, host: str) -> str:
    match error:
        case socket.gaierror():
            return f"The name {host} was not found. Check its spelling."
        case TimeoutError():
            return f"{host} took too long to answer."
        case ssl.SSLCertVerificationError():
            return f"The certificate of {host} is not valid: {error.verify_message.rstrip('.')}."
        case ssl.SSLError():
            return f"{host} made no secure connection. If it has no HTTPS, start with http://."
        case ConnectionRefusedError():
            return f"{host} refused the connection."
        case OSError():
            return f"The connection to {host} failed ({error.strerror or 'it was closed'})."
    return f"{host} sent an answer that was incomplete or damaged."
