"""Ways to reach a host's console: in process, over HTTP, on its socket and in Chromium."""

import contextvars
import json
import threading
from contextlib import contextmanager, nullcontext
from unittest.mock import patch

import simple_websocket
from bs4 import BeautifulSoup
from flask.testing import FlaskClient
from playwright.sync_api import expect
from sqlalchemy import event
from werkzeug.middleware.shared_data import SharedDataMiddleware
from werkzeug.security import generate_password_hash
from werkzeug.serving import make_server

from protege import Persona, ToolError, tool
from protege.base import cache
from protege.resolvers import LoadTextResolver, ThreadHistoryResolver
from protege.tools import send_email
from tests.support.browser import VENDOR
from tests.support.network import LOOPBACK
from tests.support.tables import Account

EMAIL, PASSWORD = "sam@thescoop.example", "pistachio and plum"


@tool(read_only=True)
def lookup_order(order_number: str) -> dict[str, str]:
    """Look up an order."""
    if order_number != "SCP-1042":
        raise ToolError(f"There is no order {order_number}.")
    return {"status": "delivered", "total": "24.00"}


class Clerk(Persona):
    tools = [lookup_order, send_email]
    message_resolvers = [LoadTextResolver("Be kind."), ThreadHistoryResolver()]


def add_operator(host):
    """Store Sam's account. The product's own hash takes a tenth of a second to make or check."""
    cheap = generate_password_hash(PASSWORD, "pbkdf2:sha256:1")
    host.db.session.add(Account(email=EMAIL, password_hash=cheap))
    host.db.session.commit()


class Client(FlaskClient):
    """Each request gets an app context of its own, as on a server, and not the test's."""

    def __init__(self, host):
        super().__init__(host.app, host.app.response_class, use_cookies=True)

    def open(self, *args, **options):
        return contextvars.Context().run(super().open, *args, **options)

    def page(self, path):
        response = self.get(path)
        assert response.status_code == 200, response.text
        return soup(response)

    def token(self, path):
        return self.page(path).select_one("[name=csrf_token]")["value"]

    def sign_in(self, email=EMAIL, password=PASSWORD, path="/protege/sign-in", **options):
        data = {"email": email, "password": password, "csrf_token": self.token(path)}
        return self.post(path, data=data, **options)


def soup(response):
    return BeautifulSoup(response.text, "html.parser")


def words(element):
    return " ".join(element.get_text(" ").split())


@contextmanager
def counting_queries(host, *, with_joining=False):
    """Collect the queries, except those that put a first-time operator on the team."""
    queries = []
    # Otherwise the count would depend on when the caches expire.
    cache.forget_all()

    def note(connection, cursor, statement, *_):
        queries.append(statement)

    event.listen(host.db.engine, "before_cursor_execute", note)
    with nullcontext() if with_joining else patch("protege.blueprints.common.joining.join"):
        yield queries
    event.remove(host.db.engine, "before_cursor_execute", note)


def open_live(page, url):
    page.goto(url)
    expect(page.locator("#live-status")).to_have_text("Live")


def sign_in(page):
    page.get_by_label("Email").fill(EMAIL)
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_role("button", name="Sign in").click()


def assert_accessible(page):
    """With everything unfolded, axe finds no fault, and the page is no wider than its window."""
    page.evaluate("document.querySelectorAll('details').forEach(fold => fold.open = true)")
    if not page.evaluate("'axe' in window"):
        page.evaluate((VENDOR / "axe.min.js").read_text())
    found = page.evaluate("axe.run({preload: false, resultTypes: ['violations']})")["violations"]
    faults = [(one["id"], [node["html"] for node in one["nodes"]]) for one in found]
    assert not faults, faults
    width = page.evaluate("document.documentElement.scrollWidth")
    assert width <= page.viewport_size["width"], f"The page is {width} px wide."


class Site:
    """The host on Werkzeug's threaded server, with the front-end files at /vendor."""

    def __init__(self, host, wrap=lambda app: app):
        self.host = host
        app = SharedDataMiddleware(wrap(host.app), {"/vendor": str(VENDOR)})
        self._server = make_server(LOOPBACK, 0, app, threaded=True)
        self.origin = f"http://{LOOPBACK}:{self._server.port}"
        self.url = f"{self.origin}/protege"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self._server.shutdown()
        self.host.live.close()


class Socket:
    """Just enough of a Socket.IO client."""

    def __init__(self, site, *, thread=None, headers=None, path="/protege/live"):
        url = f"{site.origin.replace('http', 'ws')}{path}?EIO=4&transport=websocket"
        self._wire = simple_websocket.Client.connect(url, headers=headers)
        self._wire.send("40" + json.dumps({"thread": thread}))
        self._events = []
        while not (packet := self._receive()).startswith("40"):
            self._events.append(packet)

    def next(self, name, **wanted):
        """The next event with this name and these values."""
        while True:
            packet = self._events.pop(0) if self._events else self._receive()
            if packet.startswith("42"):
                kind, notice = json.loads(packet[2:])
                if kind == name and wanted.items() <= notice.items():
                    return notice
            elif packet.startswith("41"):
                raise ConnectionAbortedError("The server sent the socket away.")

    def emit(self, name, *values):
        self._wire.send("42" + json.dumps([name, *values]))

    def close(self):
        if self._wire.connected:
            self._wire.close()

    def _receive(self):
        packet = self._wire.receive(timeout=30)
        assert packet is not None, "Nothing came on the socket."
        return packet
