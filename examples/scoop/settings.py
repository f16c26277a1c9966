"""Settings from the environment or `.env`, and secrets made on first use."""

import os
import secrets
from contextlib import suppress
from pathlib import Path
from tempfile import NamedTemporaryFile

from dotenv import load_dotenv
from flask import Flask
from flask.helpers import get_load_dotenv

HERE = Path(__file__).parent
ROOT = HERE.parent.parent
MIGRATIONS = str(HERE / "migrations")
STAND_IN = "stand-in"  # the name of the offline model

_STAND_IN_NOTICE = (
    "An offline stand-in is answering by keywords. "
    "Set OPENAI_API_KEY or OPENAI_BASE_URL to use a real model."
)
_MODEL_KEYS = (
    *("OPENAI_API_KEY", "OPENAI_BASE_URL"),
    *("PROTEGE_API", "PROTEGE_API_KEY", "PROTEGE_BASE_URL", "PROTEGE_PROVIDERS"),
)


def configured_app() -> Flask:
    if get_load_dotenv():  # the flask command has done it, but a WSGI server has not
        load_dotenv(ROOT / ".env")
    given = {key: value for key, value in os.environ.items() if value}
    instance = Path(given.get("INSTANCE_PATH", ROOT / "instance")).expanduser().resolve()
    instance.mkdir(mode=0o700, parents=True, exist_ok=True)

    database = _with_driver(given.get("DATABASE_URL", "sqlite:///scoop.db"))
    app = Flask("examples.scoop", instance_path=str(instance))
    app.config.update(
        SECRET_KEY=given.get("SECRET_KEY") or secret(instance / "secret_key", size=32),
        SESSION_COOKIE_SAMESITE="Lax",
        SQLALCHEMY_DATABASE_URI=database,
        # Reuse the most recent connection, whose page cache is still warm.
        SQLALCHEMY_ENGINE_OPTIONS={
            "pool_use_lifo": True,
            "pool_pre_ping": not database.startswith("sqlite"),
        },
        MAX_CONTENT_LENGTH=32 * 2**20,
        PROTEGE_REDIS_URL=given.get("REDIS_URL"),
        PROTEGE_STAFF="*@thescoop.example",
        PROTEGE_TRACING=True,
        PROTEGE_PRICES={STAND_IN: {"input": 3, "output": 15}},  # made up, for the reports
        SAMPLE_HISTORY=given.get("SAMPLE_HISTORY", "1").lower() not in ("0", "false", "no"),
    )
    if (HERE / "static/vendor/htmx.min.js").exists():  # `make assets` has been run
        app.config["PROTEGE_ASSETS_URL"] = "/static/vendor"
    app.config.update(
        {key: given[key] for key in given if key.startswith(("MAIL_", "OPENAI_", "PROTEGE_"))}
    )
    if not has_model(app):
        app.config.setdefault("PROTEGE_CONSOLE_NOTICE", _STAND_IN_NOTICE)
    return app


def has_model(app: Flask) -> bool:
    return any(app.config.get(key) for key in _MODEL_KEYS)


def secret(path: Path, *, size: int) -> str:
    """Return the secret in this file. If it is missing, create it, readable only by its owner."""
    if not path.exists():
        # Linking is atomic, so processes that start together all get the same secret.
        with NamedTemporaryFile("w", dir=path.parent) as draft, suppress(FileExistsError):
            print(secrets.token_urlsafe(size), file=draft, flush=True)
            path.hardlink_to(draft.name)
    return path.read_text().strip()


def _with_driver(url: str) -> str:
    """Accept the `postgres://` URLs of hosting services, which SQLAlchemy does not know."""
    return url.replace("postgres://", "postgresql+psycopg://", 1)
