"""An app on a filled database, with an operator signed in."""

import contextvars
import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from hashlib import sha256
from pathlib import Path
from time import perf_counter

from flask.testing import FlaskClient
from flask_login import LoginManager
from sqlalchemy import text

from benchmarks.console import filling
from benchmarks.console.rows import OPERATORS
from protege import OperatorAccounts, reports
from protege.inbox.needs_you import days
from protege.models import schema
from tests.support.host import Host
from tests.support.network import LOOPBACK
from tests.support.servers import Postgres

_PASSWORD = "pistachio and plum"
_SETTINGS = {
    "SECRET_KEY": "for benchmarks only",
    "PROTEGE_EMBEDDED_WORKER": False,
    "PROTEGE_TRACING": True,
    "PROTEGE_ALERT_TO": ["ops@example.com"],
    # Longer than the mail goes back, so that pruning looks and deletes nothing.
    **{f"PROTEGE_KEEP_{what}_DAYS": 3650 for what in ("RAW_MAIL", "TRACES", "THREADS")},
}


class Site(Host):
    def __init__(self, folder: Path, url: str) -> None:
        manager = LoginManager()
        self._accounts = OperatorAccounts(manager)
        config = {**_SETTINGS, "SQLALCHEMY_DATABASE_URI": url}
        super().__init__(folder, config, authorize=self._accounts, prepare=manager.init_app)

    def fill(self, messages: int) -> None:
        self.migrate()
        with self.app.app_context():
            self._accounts.add(OPERATORS[0], _PASSWORD)
            filling.fill(messages)
            schema.upgrade()  # turns SQLite's write-ahead log back on
            filling.add_knowledge()
            reports.catch_up()
            # PostgreSQL's autovacuum would have done this. SQLite never gathers statistics itself.
            if self.db.engine.dialect.name == "postgresql":
                with self.db.engine.connect() as connection:
                    connection.execution_options(isolation_level="AUTOCOMMIT")
                    connection.execute(text("VACUUM ANALYZE"))

    def open(self) -> FlaskClient:
        """Store the charts' counts as a worker would, and return a signed-in client."""
        with self.app.app_context():
            days.tick()
        client, path = _Client(self.app, use_cookies=True), "/protege/sign-in"
        token = re.search(r'name="csrf_token"[^>]* value="([^"]+)"', client.get(path).text)[1]
        form = {"email": OPERATORS[0], "password": _PASSWORD, "csrf_token": token}
        assert client.post(path, data=form).location, "Signing in failed."
        return client


class _Client(FlaskClient):
    def open(self, *args, **options):
        """Give each request its own app context, as a server does."""
        return contextvars.Context().run(super().open, *args, **options)


@contextmanager
def site(database: str, messages: int, kept_in: Path) -> Iterator[Site]:
    """Yield a site on a database of this size, which is filled unless `kept_in` has it already."""
    revisions = sorted(Path(schema.__file__).parents[2].glob("migrations/versions/*.py"))
    digest = sha256(b"".join(one.read_bytes() for one in revisions)).hexdigest()[:8]
    folder = kept_in.resolve() / f"{database}-{messages}-{digest}"
    if not (is_filled := (folder / "filled").exists()):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
    with ExitStack() as stack:
        url = f"sqlite:///{folder}/console.db"
        if database == "postgresql":
            url = stack.enter_context(_postgres(folder / "data"))
        made = stack.enter_context(closing(Site(folder, url)))
        if not is_filled:
            began = perf_counter()
            made.fill(messages)
            (folder / "filled").touch()
            print(f"Filled {folder.name} in {perf_counter() - began:.0f} s.", file=sys.stderr)
        yield made


@contextmanager
def _postgres(data: Path) -> Iterator[str]:
    with closing(Postgres()) as server:
        if data.exists():
            shutil.move(data, server.folder / "data")
        server.start()
        try:
            yield f"postgresql+psycopg://postgres@{LOOPBACK}:{server.port}/postgres"
        finally:
            server.stop()
            shutil.move(server.folder / "data", data)
