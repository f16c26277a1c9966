"""Who really wrote, and mail that was kept without a run, as operators see and mend them."""

import pytest
from sqlalchemy import select

from protege import Context, gateway
from protege.mail.inbound import verification
from protege.rows import Arrival, Attachment, Message, Run, Thread
from tests.console.console import Client, counting_queries
from tests.console.filling import Tab, at_once
from tests.support.internals import state
from tests.support.mail import MAYA, OPS, SUPPORT, mail
from tests.support.model import call, say
from tests.support.tables import Change

HOME, THREADS, THREAD = "/protege/", "/protege/threads", "/protege/threads/1"
MESSAGES, MESSAGE, ARRIVAL = (f"/protege/messages{end}" for end in ("", "/1", "/arrivals/1"))
STAMPS = {"PROTEGE_STAMPED_BY": {"webhook": "mx.example"}}
AWAY = {"Auto-Submitted": "auto-replied"}
ANSWER = (call("send_email", body="On its way."), say(""))


def stamped(result, **fields):
    header = f"mx.example; dmarc={result} header.from=example.com"
    return mail(headers={"Authentication-Results": header}, **fields)


def status(client, thread_id=1):
    return Tab(client, THREADS).text(f"#thread-{thread_id} .badge")


def answered(host, model):
    """Maya's thread with its reply. Returns the reply's Message-ID."""
    model.script(*ANSWER)
    host.receive(mail())
    host.drain()
    return host.one(Message, direction="outbound").mail_id


@pytest.mark.parametrize(
    ("result", "word", "reason"),
    [
        ("pass", "Verified", "mx.example says DMARC passed."),
        ("fail", "Failed verification", "mx.example says DMARC failed."),
        ("none", "Unverified", "It has no DKIM signature."),
    ],
)
def test_a_message_says_whether_its_sender_is_verified_and_why(make_host, result, word, reason):
    host = make_host(**STAMPS)
    host.persona()
    host.receive(stamped(result), way_in="webhook")
    client = Client(host)

    badge = client.page(THREAD).select_one("#message-1 .badge")
    assert (badge.text, badge["title"]) == (word, reason)
    assert Tab(client, MESSAGE).text("#sender") == f"{word} {reason}"
    assert Tab(client, ARRIVAL).text("#sender") == f"{word} {reason}"


def test_mail_between_personas_names_the_outside_sender_that_it_works_for(host, client, model):
    scout = host.persona("Scout", OPS)
    model.script(call("send_email", to=OPS, subject="Stock", body="Any mango?"), *ANSWER)
    host.receive(mail())
    host.run_next()
    while host.deliver_next():
        pass

    asked = host.one(Message, persona_id=scout.id)
    card = Tab(client, f"{THREADS}/{asked.thread_id}").text(f"#message-{asked.id}")
    assert card.startswith(f"{SUPPORT} Persona working for {MAYA} Unverified")


@pytest.mark.parametrize(
    ("headers", "word"),
    [(AWAY, "Auto-reply"), ({"List-Id": "<news.example.com>"}, "List mail")],
)
def test_kept_mail_is_named_everywhere_and_can_be_started(host, client, model, headers, word):
    host.receive(mail(headers=headers))
    tab = Tab(client, THREAD)

    assert tab.texts("#message-1 .badge") == ["Unverified", word]
    assert Tab(client, THREADS).text("#thread-1 .badge") == word
    assert Tab(client, MESSAGES).texts("#mails .badge") == [word]

    model.script(*ANSWER)
    assert tab.press("Yes, start its run").text("#kept-1") == ""
    host.drain()
    assert status(client) == "Replied"


def test_mail_that_failed_dmarc_waits_in_needs_you_until_its_run_is_started(make_host):
    host = make_host(**STAMPS)
    host.persona()
    host.receive(stamped("fail"), way_in="webhook")
    client = Client(host)

    assert host.all(Run) == []
    assert Tab(client, MESSAGES).texts("#mails .badge") == ["Failed DMARC"]
    assert Tab(client, THREAD).text("#kept-1").startswith("Not passed to Sundae. It failed DMARC")

    Tab(client, HOME).press("Start its run")

    context = Context.of(host.one(Run))
    assert (context.correspondent, context.verification) == (MAYA, "failed")
    assert Tab(client, HOME).text("#turned-away") == ""


def test_a_bounce_does_not_hide_that_the_reply_was_not_delivered(host, client, model, relay):
    headers = {"In-Reply-To": answered(host, model), "X-Failed-Recipients": MAYA}
    host.receive(mail(sender=None, subject="Undelivered", headers=headers))
    tab = Tab(client, THREAD)

    assert tab.text("#kept-3").startswith("Not passed to Sundae. It is a bounce, which reports")
    assert status(client) == "Not delivered"
    assert tab.text("#start-3") == ""
    data = {"csrf_token": client.token(THREAD)}
    refusal = client.post(f"{MESSAGES}/3/start", data=data, follow_redirects=True)
    assert "This mail has no sender to answer" in refusal.text
    assert len(host.all(Run)) == 1


def past_the_cap(make_host, extra=1, **options):
    host = make_host(PROTEGE_MAX_RUNS_PER_SENDER_HOUR=1, **options)
    host.persona()
    for _ in range(1 + extra):
        host.receive(mail())
    return host


def test_mail_past_the_cap_gets_one_run_however_many_press(make_host, database_url):
    host = past_the_cap(make_host, database_url=database_url)
    assert status(Client(host), 2) == "Over the hourly limit"
    pages = (HOME, HOME, f"{THREADS}/2", f"{MESSAGES}/2")

    at_once([Tab(Client(host), page).request("Start its run") for page in pages])

    assert [run.message_id for run in host.all(Run)] == [1, 2]
    assert (len(host.all(Change)), len(host.all(Arrival))) == (1, 2)
    assert Tab(Client(host), HOME).text("#turned-away") == ""


def test_a_whole_group_past_the_cap_can_be_started(make_host):
    host = past_the_cap(make_host, extra=2)

    Tab(Client(host), HOME).press("Yes, try all again")

    assert [run.message_id for run in host.all(Run)] == [1, 2, 3]


def away_from_a_stranger(host, model):
    """A trusted thread, on which a stranger's auto-reply is filed aside."""
    model.script(call("send_email", to=MAYA, subject="Hello", body="Hello."), say(""))
    gateway.message(to=SUPPORT, body="Greet Maya.", recipients=[MAYA], trusted=True)
    host.drain()
    ours = host.one(Message, direction="outbound")
    host.receive(mail(sender="sam@example.org", headers=AWAY | {"In-Reply-To": ours.mail_id}))
    return Tab(Client(host), f"{THREADS}/{ours.thread_id}"), host.one(Thread, id=ours.thread_id)


def test_starting_mail_that_was_filed_aside_ends_the_threads_trust(host, model, relay):
    tab, thread = away_from_a_stranger(host, model)
    assert thread.correspondent is None

    tab.press("Yes, start its run")
    model.script(*ANSWER)
    host.drain()
    Tab(Client(host), f"{THREADS}/{thread.id}").press("Send", mode="tell", body="Go on.")
    told = Context.of(host.one(Run, message_id=host.one(Message, origin="operator").id))

    assert relay.mails[-1].recipients == ["sam@example.org"]
    assert (thread.correspondent, thread.verification) == ("sam@example.org", "unverified")
    assert (told.correspondent, told.verified, told.trusted) == ("sam@example.org", False, False)


def test_kept_mail_from_someone_whom_no_rule_allows_starts_no_run(make_host, model, relay):
    host = make_host()
    host.persona(allow=MAYA)
    tab, _ = away_from_a_stranger(host, model)

    assert "allow rules covers sam@example.org." in tab.press("Yes, start its run").text()
    assert len(host.all(Run)) == 1


def test_trying_again_holds_no_connection_while_the_sender_is_verified(make_host, monkeypatch):
    host = make_host()
    host.persona(deny=MAYA)
    host.receive(mail())
    verify, was_held = verification.verify, []

    def watching(*arguments, **options):
        was_held.append(state.current().db.session().in_transaction())
        return verify(*arguments, **options)

    monkeypatch.setattr(verification, "verify", watching)
    Tab(Client(host), HOME).press("Try again")

    assert was_held == [False]


def test_an_arrival_shows_its_bounce_notice(make_host, relay):
    host = make_host(**STAMPS)
    host.persona(deny=MAYA)
    host.receive(stamped("pass"), way_in="webhook")
    assert Tab(Client(host), ARRIVAL).text("#notice") == f"Sending To {MAYA}."

    host.drain()

    assert Tab(Client(host), ARRIVAL).text("#notice").startswith(f"Sent To {MAYA}.")


@pytest.mark.parametrize("page", [THREAD, MESSAGE])
def test_decorations_and_unreadable_files_are_set_apart(host, client, page):
    host.receive(mail(files={"logo.png": "x", "photos.rar": "x", "<b>.pdf": "x", "a.txt": "x"}))
    logo, _, locked, _ = host.db.session.scalars(select(Attachment).order_by(Attachment.id))
    logo.is_decoration, locked.unreadable = True, "it is locked with a password."
    host.db.session.commit()
    tab = Tab(client, page)

    assert tab.texts("#files-1 bdi") == ["photos.rar", "<b>.pdf", "a.txt"]
    assert tab.texts("#decorations-1 bdi") == ["logo.png"]
    assert tab.page.select("img.preview") == []
    archive, pdf = tab.texts("[id^=unreadable-]")
    assert "it is an archive, but not a zip" in archive
    assert pdf == "Sundae cannot read <b>.pdf : it is locked with a password."


def test_a_messages_page_shows_its_html(host, client):
    host.receive(mail(body="<p>Hello</p>").replace(b"text/plain", b"text/html"))

    assert client.page(MESSAGE).iframe["src"] == f"{MESSAGE}/html"


def test_a_thread_costs_the_same_queries_however_much_kept_mail_it_has(host, client, model, relay):
    headers, counts = AWAY | {"In-Reply-To": answered(host, model)}, []
    for _ in range(2):
        for _ in range(3):
            host.receive(mail(headers=headers))
        with counting_queries(host) as queries:
            client.page(THREAD)
        counts.append(len(queries))

    assert counts[0] == counts[1]
