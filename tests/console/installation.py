"""An installation with some of everything in it, and a walk over all of its pages."""

from collections import deque
from dataclasses import asdict
from datetime import timedelta
from io import BytesIO
from itertools import count
from urllib.parse import parse_qs, urldefrag, urljoin, urlsplit

from flask_login import LoginManager
from PIL import Image

from protege import Link, OperatorAccounts, rehearsal, reports
from protege.learning import proposing
from protege.models import (
    AlertKind,
    ArticleContent,
    ImportOutcome,
    PageNote,
    Rehearsal,
    Source,
    SourceKind,
    now,
)
from protege.personas import responsibilities
from protege.rows import Responsibility
from tests.console.console import EMAIL, add_operator, soup
from tests.console.filling import Tab
from tests.console.test_threads_html import html_mail
from tests.console.troubles import ANSWER, REFUND, Desk
from tests.rehearsal.stage import rehearse_next
from tests.support.mail import MAYA
from tests.support.model import call, fail, say
from tests.support.tables import Member, MemberAlert, Trace

FIRST = "<first@example.com>"
_FOLLOWED = ("href", "src", "hx-get")
_POSTED_TO = ("action", "formaction", "hx-post")


class Installation(Desk):
    """It starts with nothing but an operator."""

    def __init__(self, make_host, model, relay, dns, **options):
        manager = LoginManager()
        accounts = OperatorAccounts(manager)
        options |= {"PROTEGE_TRACING": True, "PROTEGE_DNS_SERVER": dns.address}
        options |= {"authorize": accounts, "prepare": manager.init_app, "hire": False}
        super().__init__(make_host, model, relay, **options)
        add_operator(self.host)
        self.host.agents.thread_panel("Account")(
            lambda thread: {"Plan": "w" * 300, "Orders": [Link("SCP-1042", "#main")]}
        )
        self._dns, self._rounds = dns, count(1)

    def fill(self):
        """Each call adds rows to every list, and lengthens the first thread and persona."""
        number = next(self._rounds)
        self.persona = self.persona or self.host.persona()
        self._converse(number)
        self._administer(number)
        self._add_sources(number)
        self._learn(number)
        self._rehearse(number)
        failed = self.failed_run(subject=f"{number}{'W' * 300}").thread_id
        self._submit(f"threads/{failed}", "Add", name=f"1{'w' * 38}")  # the first thread's tag
        self._alert(failed)
        self.unanswered_run()
        self.delivery("550 No such user", sender=f"gone{number}@example.com")
        junk = self.failed_run(sender=f"{'junk' * 15}{number}@example.org").thread_id
        self._submit(f"threads/{junk}", "Yes, block sender")
        self._submit(f"threads/{junk}", "Mark as spam")
        self.unrouted_mail(f"{'x' * 60}@thescoop.example")
        self.unreadable_mail()
        self.host.receive(html_mail("<p>Hello.</p>"))
        self.run(call("send_email", to=["eve@example.net"], body="w" * 300), ANSWER, say(""))
        self._submit(f"runs/{self.absent_model(minutes=1).id}", "Stop")
        self.delayed_delivery(minutes=1)
        self.cut_off_call()
        self.absent_model(hours=2)
        reports.catch_up()

    def _converse(self, number):
        picture = BytesIO()
        Image.new("RGB", (900, 600), "pink").save(picture, "PNG")
        self.run(
            [say("I will look."), call("refund", wrong="x" * 300)],
            [REFUND, call("remember", fact=f"Has {number} {'w' * 300}")],
            call("send_email", to=["dairy@example.org"], subject="Milk", body="More, please."),
            ANSWER,
            say(""),
            body=f"{'w' * 300}\n> It was delivered.",
            cc="tom@example.org",
            files={"tubs.png": picture.getvalue(), f"{'long' * 40}.txt": "a"},
            **({"message_id": FIRST} if number == 1 else {"headers": {"In-Reply-To": FIRST}}),
        )
        for mode in ("note", "reply", "tell"):
            self._submit("threads/1", "Send", mode=mode, body=f"A **{mode}**.")
        self.host.drain()

    def _alert(self, thread_id):
        member = self.host.one(Member, email=EMAIL)
        same = {"member_id": member.id, "thread_id": thread_id, "awaits_mail": False}
        for kind in AlertKind:
            actor = f"{'robin' * 12}@thescoop.example" if kind is AlertKind.MENTIONED else None
            self.host.db.session.add(MemberAlert(kind=kind, actor=actor, **same))
        self.host.db.session.commit()

    def _administer(self, number):
        domain = f"shop{number}.example"
        self._dns.set(domain, "MX", "1 mail.office.example.")
        self._submit("domains/new", "Register", name=domain, mail_host=f"mx.{domain}")
        self._submit(f"domains/{number}", "Check")
        self._submit("threads/1", "Add", name=f"{number}{'w' * 38}")
        self._submit("saved-replies/new", "Save", title=f"{number}{'W' * 70}", body="w" * 300)
        self._submit("knowledge/new", "Publish", title=f"Milk {'W' * 200}", text="w" * 300)
        self._submit("personas/1", "Save", instructions=f"Be kind, {number} times.")
        scout = self.host.persona(f"Scout {number}", f"ops@{domain}", deny=["*@spam.example"])
        self.host.agents.create_responsibility(
            persona=scout, name="Stock", instructions="Count the tubs.", cron="@yearly"
        )
        responsibilities.run_now(self.host.all(Responsibility)[-1])
        self.host.db.session.commit()
        self.host.drain()
        self._submit(f"traces/{self.host.all(Trace)[-1].id}", "Good g", note="Clear.")

    def _add_sources(self, number):
        """One site is being imported, and another has failed. Neither is ever requested."""
        url, later = f"https://help{number}.example/{'w' * 200}", now() + timedelta(days=1)
        same = {"kind": SourceKind.WEBSITE, "due_at": later}
        going = Source(location=f"{url}/", lease="held", pages_read=4, pages_found=9, **same)
        failed = Source(location=url, outcome=ImportOutcome.FAILED, summary="w" * 300, **same)
        failed.finished_at = failed.failing_since = now()
        failed.notes = [PageNote(url, "The site answered with error 500.", is_failure=True)]
        self.host.db.session.add_all([going, failed])
        self.host.db.session.commit()

    def _learn(self, number):
        """Each call adds a gap with a proposal, and lengthens the first group of gaps."""
        handing_off = call("hand_off", reason="I do not know.", summary="They ask.")
        for place, body in enumerate(["Do you hire carts?", f"Is {chr(96 + number) * 300} milk?"]):
            subject = f"Question {number}{place}"
            run = self.run(handing_off, ANSWER, say(""), subject=subject, body=body)
        self._submit(f"threads/{run.thread_id}", "Send", mode="reply", body="w" * 300)
        self.host.drain()
        self.model.script(say(f"ARTICLE: 1\nTEXT: See https://example.org/{'w' * 300}"))
        with self.host.app_context():
            proposing.tick()

    def _rehearse(self, number):
        """The first rehearsal has a case of each verdict, and the second is still going."""
        befores = [[REFUND, ANSWER], [ANSWER], [ANSWER], [ANSWER]]
        for turns in befores:
            self.run(*turns, say(""))
        choices = {"instructions": f"Be {'w' * 300}.", "model": "other", "told": 10**9}
        self._submit("personas/1/rehearsals", "Rehearse", last=len(befores), **choices)
        self.model.script(
            *(ANSWER, say("")),
            call("send_email", body=f"It is on its {'w' * 300}."),
            fail(400),
            [say("Hm."), call("refund", order=f"SCP-{number}"), call("x" * 300, y="z" * 300)],
        )
        while rehearse_next(self.host):
            pass
        self._submit("personas/1/rehearsals", "Rehearse", last=1, **choices)
        self.model.script(fail(503, "Overloaded.", headers={"Retry-After": "600"}))
        rehearse_next(self.host)
        self._submit("personas/1/rehearsals", "Rehearse", last=1, **choices)
        of_an_article = self.host.all(Rehearsal)[-1]
        rehearsal.cancel(of_an_article, by=EMAIL)
        of_an_article.article = asdict(ArticleContent(key="new", title="W" * 200, text="w" * 300))
        self.host.db.session.commit()

    def _submit(self, path, button, **typed):
        tab = Tab(self.client, f"/protege/{path}").press(button, **typed)
        assert tab.status == 200, tab.text(".error, [role=alert]")


class Walk:
    """Every page that the URL map names, and every page that those lead to.

    `outside` is the part of each URL that a proxy takes off, and `options` say so to the app.
    """

    def __init__(self, installation, blueprint="protege", outside="", **options):
        self._client, self._outside, self._options = installation.client, outside, options
        self._routes = installation.host.app.url_map.bind("localhost")
        self.rules = [
            rule
            for rule in self._routes.map.iter_rules()
            if rule.endpoint.startswith(f"{blueprint}.")
            and "GET" in rule.methods
            and not rule.endpoint.endswith(".health_of_workers")  # a 503, since none is running
        ]
        self.root = outside + self._routes.build(f"{blueprint}.home")
        self.pages, self.endpoints = {}, set()
        plain = [rule for rule in self.rules if not (rule.arguments or rule.websocket)]
        ahead, seen = deque(outside + rule.rule for rule in plain), set()
        while ahead:
            url = ahead.popleft()
            if self._kind(url) not in seen:
                seen.add(self._kind(url))
                ahead.extend(self._visit(url))

    def get(self, url):
        response = self._client.get(url.removeprefix(self._outside), buffered=True, **self._options)
        assert response.status_code in (200, 302, 303), (url, response.status)
        return response

    def endpoint(self, url, method="GET"):
        assert url.startswith(self.root), f"{url} is outside {self.root}"
        return self._routes.match(urlsplit(url).path.removeprefix(self._outside), method)[0]

    def unlike_pages(self):
        """The fewest whole pages that show, for each endpoint, every class that it ever uses."""
        shown, chosen = set(), []
        for url, page in sorted(self.pages.items(), key=lambda one: -len(_classes(one[1]))):
            parts = {(self.endpoint(url), name) for name in _classes(page)}
            if page.select_one("link[rel=stylesheet]") and not parts <= shown:
                shown |= parts
                chosen.append(url)
        return chosen

    def _kind(self, url):
        return urlsplit(url).path, frozenset(parse_qs(urlsplit(url).query))

    def _visit(self, url):
        self.endpoints.add(self.endpoint(url))
        response = self.get(url)
        if response.location:
            return [response.location]
        if response.mimetype != "text/html":
            return []
        page = self.pages[url] = soup(response)
        for script in page.find_all("script", defer=True):  # a setting gives their URLs whole
            script.decompose()
        for target in _urls(page, url, _POSTED_TO):
            self.endpoint(target, "POST")
        for meta in page.find_all("meta", {"name": ["socket", "status"]}):
            assert meta["content"].startswith(self.root), url
        # The tester and the preview show little until they are given a sender.
        asks = "?" not in url and page.find("input", {"name": "sender"})
        return _urls(page, url, _FOLLOWED) + ([f"{url}?sender={MAYA}"] if asks else [])


def _urls(page, base, attributes):
    given = {tag[name]: None for tag in page.find_all() for name in attributes if name in tag.attrs}
    return [urldefrag(urljoin(base, url)).url for url in given if not url.startswith("data:")]


def _classes(page):
    return {name for element in page.find_all() for name in element.get("class", ())}
