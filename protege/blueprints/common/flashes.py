"""Flash messages for the console. Flask's `flash` would show them on the host's pages too."""

from flask import request, session

from protege.blueprints.common.display import Tone

_KEY = "protege.flashes"


def flash(text: str, *, tone: Tone = "ok", undo: str | None = None) -> None:
    """Show a message on the next page. If `undo` is a URL, an Undo button posts to it."""
    others = [one for one in session.get(_KEY, []) if one[1] != text]
    session[_KEY] = [*others, (tone, text, undo) if undo else (tone, text)]


def pop() -> list[tuple[str, ...]]:
    if _KEY not in session or "HX-Request" in request.headers:
        return []
    return list(session.pop(_KEY))
