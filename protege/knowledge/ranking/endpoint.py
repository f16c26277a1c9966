"""Asks the provider's embeddings endpoint for vectors. Hold no database connection meanwhile."""

import logging
import math
import os
import struct
import time
from base64 import b64decode
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from protege.base import state
from protege.base.state import PerApp
from protege.errors import ModelError, ModelUnavailable
from protege.inference.apis.transport import Transport

log = logging.getLogger(__name__)

SEARCH_SECONDS = 3
BATCH_SECONDS = 60
PAUSE_SECONDS = 30  # after a failure
_MAX_DIMENSIONS = 16_384
_MAX_BYTES_PER_NUMBER = 40  # as indented JSON

Vector = Sequence[float]


@dataclass
class Health:
    """What this process's searches know about the endpoint."""

    has_failed: bool = False
    paused_until: float = 0
    has_new_size: bool = False  # it gave a query other dimensions than the stored vectors have


health: PerApp[Health] = PerApp(Health)
_transports: PerApp[dict[tuple[int, float], Transport]] = PerApp(dict)


def model() -> str | None:
    return state.current().settings.embedding_model


def text_of(*, title: str, heading: str, text: str) -> str:
    """Return what is embedded for a passage."""
    return "\n".join(filter(None, [title, heading, text]))


def is_paused() -> bool:
    return time.monotonic() < health.get().paused_until


def embed_for_search(texts: Sequence[str]) -> list[Vector] | None:
    """Return the vectors, or None if the endpoint fails. An outage pauses it for a while."""
    own = health.get()
    try:
        vectors = embed(texts, seconds=SEARCH_SECONDS)
    except ModelError as error:
        # The error is not logged, since a server may quote the customer's text in it.
        log.warning("The embeddings endpoint failed, so a search used words alone.")
        own.has_failed = True
        if isinstance(error, ModelUnavailable):
            own.paused_until = time.monotonic() + PAUSE_SECONDS
        return None
    own.has_failed = False
    return vectors


def probe(*, seconds: float = BATCH_SECONDS) -> int:
    """Embed one word, and return the number of dimensions. Raise `ModelError` if that fails."""
    return len(embed(["Hello"], seconds=seconds)[0])


def embed(texts: Sequence[str], *, seconds: float) -> list[Vector]:
    """Return a vector of length 1 for each text, or raise `ModelError`."""
    provider = state.current().settings.embedder
    if not (provider.api_key or provider.base_url):
        raise ModelError("The provider for embeddings has no API key and no base URL. Set one.")
    key = os.getpid(), seconds  # a forked process must not share its parent's connections
    new = Transport(provider, "/embeddings", timeout=seconds)
    # No `encoding_format` is sent, because each of its two values is refused by some servers.
    answer = (_transports.get().setdefault(key, new)).fetch(
        {"model": model(), "input": list(texts)},
        max_bytes=len(texts) * _MAX_DIMENSIONS * _MAX_BYTES_PER_NUMBER,
    )
    try:
        items = sorted(answer["data"], key=lambda item: item.get("index") or 0)  # Gemini omits 0
        vectors = [_normalised(item["embedding"]) for item in items]
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, struct.error):
        vectors = []
    if len(vectors) != len(texts) or len({len(one) for one in vectors}) != 1:
        raise ModelError(
            "The server's answer does not have one vector for each text. "
            "Check that PROTEGE_EMBEDDING_MODEL names an embedding model."
        )
    return vectors


def _normalised(given: Any) -> Vector:
    if isinstance(given, str):
        packed = b64decode(given)
        given = struct.unpack(f"<{len(packed) // 4}f", packed)
    if not 0 < (length := math.hypot(*given)) < math.inf or len(given) > _MAX_DIMENSIONS:
        raise ValueError
    return [number / length for number in given]
