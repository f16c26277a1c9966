"""Posts a request to one of OpenAI's APIs, or a compatible server, and reads the streamed answer.

It sends raw JSON through the SDK's HTTP client. The SDK's typed methods cost twice as much, fail on
a keep-alive, and add OpenAI's credentials from the environment to a request for any server.
"""

from __future__ import annotations

import json
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING, Any, Protocol
from urllib.parse import parse_qs, urlsplit

from protege.base.provider_config import ProviderSettings
from protege.base.text import describe
from protege.errors import ModelError, ModelUnavailable
from protege.inference.apis import faults
from protege.inference.chat import Body
from protege.providers import Turn

if TYPE_CHECKING:
    from openai import DefaultHttpxClient

_OPENAI_URL = "https://api.openai.com/v1"
_CONNECT_SECONDS = 10
_MAX_ERROR_BYTES = 2**20
_GARBLED = (json.JSONDecodeError, UnicodeDecodeError)


class Answer(Protocol):
    """Assembles the events of one API into a turn."""

    has_begun: bool

    def add(self, event: Body) -> None: ...

    def turn(self) -> Turn:
        """Return the finished turn. Raise `ModelError` if the model did not finish it."""

    def so_far(self) -> Turn:
        """Return what has arrived, whether or not the answer is whole."""


class _DeadlinePassed(ModelUnavailable):
    """The server kept the connection alive past the timeout."""


class Transport:
    def __init__(self, settings: ProviderSettings, path: str, *, timeout: float) -> None:
        self._settings, self._timeout = settings, timeout
        base = urlsplit(settings.base_url or _OPENAI_URL)
        self._url = base._replace(path=base.path.rstrip("/") + path)  # any query stays last

    def start_clock(self) -> float:
        """Return the deadline for a turn. The SDK is loaded first, since that takes a while."""
        _ = self._client
        return time.monotonic() + self._timeout

    def ask(self, body: Body, answer: Answer, deadline: float) -> Turn:
        """Send the request, pass each event to `answer`, and return its turn."""
        http, has_timed_out = _http_library(), False
        try:
            self._stream(body, answer, deadline)
            return answer.turn()
        except (http.RequestError, OSError, *_GARBLED) as error:
            cause = faults.without_key(describe(error), self._settings.api_key)
            fault: ModelError = ModelUnavailable(
                f"The model's answer did not arrive in full ({cause})."
            )
            has_timed_out = isinstance(error, http.ReadTimeout)
        except ModelError as error:
            fault, has_timed_out = error, isinstance(error, _DeadlinePassed)
        # A model that timed out may have used tokens on reasoning, so those are counted too.
        if answer.has_begun or has_timed_out:
            fault.partial_turn = answer.so_far()
        raise fault

    def fetch(self, body: Body, *, max_bytes: int) -> Any:
        """Send a request whose answer is not streamed, and return the answer's JSON."""
        deadline, content = self.start_clock(), bytearray()
        try:
            with self._client.stream("POST", self._url.geturl(), content=json.dumps(body)) as reply:
                pieces = self._with_deadline(deadline, reply.iter_bytes())
                if not reply.is_success:
                    raise self._error_for(reply.status_code, _error_body(pieces), reply.headers)
                for piece in pieces:
                    content += piece
                    if len(content) > max_bytes:
                        raise ModelError(f"The server's answer has over {max_bytes:,} bytes.")
            answer = json.loads(content)
        except (_http_library().RequestError, OSError) as error:
            cause = faults.without_key(describe(error), self._settings.api_key)
            raise ModelUnavailable(f"The server did not answer ({cause}).") from None
        except (*_GARBLED, RecursionError):
            raise ModelError("The server's answer is not JSON. Check the base URL.") from None
        if refusal := _error_in(answer):
            raise self._error_for(faults.status_in_stream(refusal), refusal, {})
        return answer

    def _stream(self, body: Body, answer: Answer, deadline: float) -> None:
        content = json.dumps(body, separators=(",", ":")).encode()
        with self._client.stream("POST", self._url.geturl(), content=content) as response:
            pieces = self._with_deadline(deadline, response.iter_bytes())
            if not response.is_success:
                raise self._error_for(response.status_code, _error_body(pieces), response.headers)
            content_type = response.headers.get("content-type", "")
            if content_type.startswith(("text/html", "application/json")):
                raise ModelError(
                    f"The server answered with {content_type}, not a stream. "
                    "Check that the base URL is that of its API: it usually ends in /v1."
                )
            # Reading on past [DONE] keeps the connection usable for the next request.
            for data in _event_data(pieces):
                event = None if data in ("", "[DONE]") else json.loads(data)
                if error := _error_in(event):
                    raise self._error_for(faults.status_in_stream(error), error, {})
                if isinstance(event, dict):
                    answer.add(event)

    @cached_property
    def _client(self) -> DefaultHttpxClient:
        import openai

        seconds, key = self._timeout, self._settings.api_key or "unused"  # a local server has none
        client = openai.DefaultHttpxClient(
            timeout=openai.Timeout(seconds, connect=min(seconds, _CONNECT_SECONDS)),
            headers={"Accept": "application/json", "Content-Type": "application/json"},
        )
        if self._settings.is_openai_itself:  # only it gets OPENAI_ORG_ID and the like
            sdk = openai.OpenAI(api_key=key, base_url=_OPENAI_URL, http_client=client)
            own = sdk.default_headers.items()
            client.headers.update({name: value for name, value in own if isinstance(value, str)})
        client.headers["Authorization"] = f"Bearer {key}"
        if "api-version" in parse_qs(self._url.query):  # Azure's older API
            client.headers["api-key"] = key
            client.follow_redirects = False  # a redirect to another host would keep this header
        return client

    def _with_deadline(self, deadline: float, pieces: Iterable[bytes]) -> Iterator[bytes]:
        """Limit the whole response. The client's timeout is per read, so keep-alives reset it."""
        for piece in pieces:
            if time.monotonic() > deadline:
                seconds = self._timeout
                raise _DeadlinePassed(f"The model took more than {seconds:g} seconds.")
            yield piece

    def _error_for(self, status: int, error: object, headers: Mapping[str, str]) -> ModelError:
        return faults.error_for(status, error, headers, key=self._settings.api_key)


def _http_library() -> Any:
    """Return the library under the SDK's client: httpx2 from openai 3, and httpx before that."""
    import openai  # imported late: it adds most of a second to every start

    return import_module(openai.DefaultHttpxClient.stream.__module__.partition(".")[0])


def _event_data(pieces: Iterable[bytes]) -> Iterator[str]:
    """Yield the data of each server-sent event. Text would also split at U+2028, so use bytes."""
    data: list[bytes] = []
    unfinished: list[bytes] = []
    for piece in pieces:
        unfinished.append(piece)
        if b"\n" not in piece:
            continue
        lines, _, rest = b"".join(unfinished).rpartition(b"\n")
        unfinished = [rest]
        for line in (lines + b"\n").splitlines():
            if line.startswith(b"data:"):
                data.append(line.removeprefix(b"data:"))
            elif data and not line:
                yield b"\n".join(data).decode().strip()
                data = []


def _error_body(pieces: Iterable[bytes]) -> object:
    """Return the body of a refusal, as JSON if it is that."""
    body = b""
    for piece in pieces:
        if len(body := body + piece) > _MAX_ERROR_BYTES:
            break
    text = body.decode(errors="replace").strip()
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    return text


def _error_in(event: object) -> object:
    match event:
        case {"error": error} | [{"error": error}, *_] | {"response": {"error": error}} if error:
            return error
        case {"type": "error"}:
            return event
    return None
