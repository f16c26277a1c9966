"""Values that every run needs and that seldom change, so that most runs need no statement."""

from collections.abc import Callable
from dataclasses import dataclass
from time import monotonic
from typing import Any, Generic, TypeVar

from protege.base.state import PerApp

T = TypeVar("T")


@dataclass
class _Entry:
    value: Any = None
    expires: float = 0


_entries: PerApp[dict[object, _Entry]] = PerApp(dict)


class Cached(Generic[T]):
    """The result of `read`, kept for each app. Another process's change shows after `seconds`."""

    def __init__(self, read: Callable[[], T], *, seconds: float) -> None:
        self._read, self.seconds = read, seconds

    def get(self) -> T:
        entry = _entries.get().setdefault(self, _Entry())
        if entry.expires <= monotonic():
            entry.value = self._read()
            entry.expires = monotonic() + self.seconds
        value: T = entry.value
        return value

    def forget(self) -> None:
        # A thread that is reading meanwhile then fills in the old entry, which nobody uses.
        _entries.get().pop(self, None)


def forget_all() -> None:
    _entries.get().clear()
