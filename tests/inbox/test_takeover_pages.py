"""The thread's header, the list's words, the composer's guards and the pause, on the pages."""

from datetime import timedelta

import pytest

from protege import gateway
from protege.rows import Message, PersonaRecord, Run, Thread
from tests.console.console import Client, counting_queries, soup, words
from tests.console.test_composer import error, write
from tests.support.internals import follow_ups
from tests.support.mail import MAYA, mail
from tests.support.model import call, fail, say
from tests.support.tables import Change, now

THREAD, FIRST = "/protege/threads/1", "<1@example.com>"
ANSWER = call("send_email", body="Done.")
FOLLOW_UP = call("follow_up", note="Ask <again>.", in_hours=72)
HAND_OFF = call("hand_off", reason="She is <angry>.", summary="Two tubs melted.")


@pytest.fixture
def operator():
    return ["Sam"]


@pytest.fixture
def host(make_host, operator, request):
    has_url = "database_url" in request.fixturenames
    url = request.getfixturevalue("database_url") if has_url else None
    host = make_host(database_url=url, authorize=lambda: operator[0])
    host.persona()
    host.receive(mail(message_id=FIRST))
    return host


@pytest.fixture
def client(host):
    return Client(host)


def work(host, model, *turns):
    model.script(*turns)
    host.drain()


def again(host):
    host.receive(mail(body="Any news?", headers={"In-Reply-To": FIRST}))


def change(host, **fields):
    for name, value in fields.items():
        setattr(host.all(PersonaRecord)[0], name, value)
    host.db.session.commit()


def press(client, label, path=THREAD, page=None):
    page = page or client.page(path)
    button = next(
        one
        for one in page.select("button:not([type=button])")
        if words(one) in (label, f"Yes, {label.lower()}")
    )
    form = page.find(id=button["form"]) if button.has_attr("form") else button.find_parent("form")
    token = {"csrf_token": form.select_one("[name=csrf_token]")["value"]}
    url = button.get("formaction") or form["action"]
    return client.page(client.post(url, data=token, headers={"Referer": path}).location)


def text(page, selector):
    return " ".join(map(words, page.select(selector)))


def listed(client, view=""):
    return text(client.page(f"/protege/threads?view={view}"), "[data-item] .badge")


def test_the_header_takes_over_gives_back_closes_and_reopens(host, client, operator):
    assert text(client.page(THREAD), "#standing") == "Sundae has this thread."
    page = press(client, "Take over")
    assert text(page, "#standing") == (
        "You have this thread. When you give it back, Sundae will answer the mail that is waiting."
    )
    assert "Retry" not in text(page, "#trouble-1")

    operator[0] = "Kim"
    assert text(client.page(THREAD), "#standing").startswith("Sam has this thread.")
    assert text(press(client, "Give back"), "#standing") == "Sundae has this thread."
    assert "stops Sundae's work" in text(client.page(THREAD), "#thread-bar [popover]")
    assert text(press(client, "Close"), "#standing").startswith("Closed just now")
    assert text(press(client, "Reopen"), "#standing") == "Sundae has this thread."
    assert [(one.operator, one.text) for one in host.all(Change)] == [
        ("Sam", "Took over thread 1."),
        ("Kim", "Gave thread 1 back to Sundae, who will answer the waiting mail."),
        ("Kim", "Closed thread 1."),
        ("Kim", "Reopened thread 1."),
    ]


def test_an_old_page_cannot_close_over_new_mail(host, client):
    page = client.page(THREAD)
    again(host)
    assert "new mail has come" in text(press(client, "Close", page=page), "main")
    assert host.one(Thread).closed_at is None


def test_the_list_says_who_has_a_thread_and_finds_it_by_that(database_url, host, client, model):
    def shows(word, view):
        assert listed(client) == listed(client, view) == word

    press(client, "Pause all personas")
    shows("Paused", "with-a-persona")
    press(client, "Resume")
    change(host, daily_tokens=100, drafts=True)
    work(host, model, call("search_mail", query="tubs"))
    shows("Over budget", "with-a-persona")
    change(host, daily_tokens=None)
    work(host, model, ANSWER)
    shows("Needs approval", "needs-a-person")
    change(host, drafts=False)
    again(host)
    work(host, model, [ANSWER, FOLLOW_UP], say(""))
    shows(f"Follow-up on {host.one(Thread).follow_up_at:%A}", "with-a-persona")
    again(host)
    work(host, model, HAND_OFF, say(""))
    shows("Handed off", "unassigned")
    press(client, "Take over")
    shows("With Sam", "mine")
    write(client, "reply", "I have seen to it.")
    assert "No mail was waiting" in text(press(client, "Give back"), "main")
    shows("Replied", "waiting")
    press(client, "Close")
    shows("Closed", "closed")
    assert [listed(client, view) for view in ("waiting", "mine", "with-a-persona")] == ["", "", ""]


def test_a_hand_off_shows_as_a_card_and_later_mail_as_kept(host, client, model):
    work(host, model, HAND_OFF)
    again(host)
    page = client.page(THREAD)
    assert text(page, "#hand-off dd") == "She is <angry>. Two tubs melted."
    assert "a person was handling the thread" in text(page, "#message-2")
    assert page.select("#message-2 button") == []
    assert "She is <angry>." in text(press(client, "Give back"), "#passed-1")


def test_a_follow_up_shows_its_time_and_note_and_can_be_cancelled(host, client, model):
    work(host, model, [ANSWER, FOLLOW_UP])
    page = client.page(THREAD)
    assert "Ask <again>." in text(page, "#follow-up")
    assert f"{host.one(Thread).follow_up_at:%A %d %b %Y, %H:%M} UTC" in text(page, "#follow-up")
    assert press(client, "Cancel").select("#follow-up") == []
    assert "or was cancelled" in text(press(client, "Cancel", page=page), "main")


def test_a_follow_ups_own_message_is_the_personas_note(host, client, model):
    work(host, model, [ANSWER, FOLLOW_UP])
    host.one(Thread).follow_up_at = now() - timedelta(seconds=1)
    host.db.session.commit()
    follow_ups.tick()
    assert text(client.page(THREAD), "#message-3") == (
        "Sundae Follow-up A reminder to itself, which is not mailed just now Ask <again>."
    )
    assert text(client.page("/protege/messages"), "#message-3 .people") == "Sundae to itself"
    assert "never mailed" in client.page("/protege/messages/3").text


def test_merged_runs_point_at_the_run_that_answers(host, client, model):
    again(host)
    work(host, model, ANSWER)
    assert text(client.page(THREAD), "#passed-1") == "Read together with a later mail, in run 2"
    assert "Merged into Run 2" in text(client.page("/protege/runs/1"), "#about")
    assert "Also answers The mail of run 1" in text(client.page("/protege/runs/2"), "#about")


def test_each_approval_follows_its_message_at_no_further_query(host, client, model):
    def count():
        with counting_queries(host) as queries:
            client.page(THREAD)
        return len(queries)

    change(host, drafts=True)
    work(host, model, ANSWER)
    few = count()
    for _ in range(2):
        again(host)
        work(host, model, ANSWER)
    assert count() == few
    shown = [one["id"] for one in client.page(THREAD).select("#conversation > :is(article, p)")]
    assert shown[:3] == ["message-1", "approval-1", "passed-1"]
    assert shown[-2:] == ["message-3", "approval-3"]


def test_the_customer_pane_links_to_what_is_remembered_of_the_correspondent(client):
    link = client.page(THREAD).select_one("#customer-memories > a")
    assert client.page(link["href"]).select_one("[name=correspondent]")["value"] == MAYA


@pytest.mark.parametrize(("ticked", "holder"), [("y", "Sam"), ("", None)])
def test_a_reply_takes_the_thread_over_unless_the_box_is_unticked(host, client, ticked, holder):
    assert client.page(THREAD).select_one("[name=take_over]").has_attr("checked")
    write(client, "reply", "Sorry.", take_over=ticked)
    assert host.one(Thread).taken_by == holder


@pytest.mark.parametrize("mode", ["note", "reply", "tell"])
def test_the_composer_keeps_its_mode_on_this_thread_alone(host, client, mode):
    host.receive(mail("tom@example.org"))
    page = client.page(write(client, mode, "One.", path=f"{THREAD}?mode=note").location)
    assert page.select_one("[name=mode][checked]")["value"] == mode
    assert [one["href"] for one in page.select("[data-item]") if "mode" in one["href"]] == []


@pytest.mark.parametrize("seen", ["", "x", "-1", str(2**70)])
def test_a_reply_that_names_no_message_as_seen_is_refused_once(host, client, seen):
    refused = write(client, "reply", "Sorry.", seen=seen)
    assert "new mail arrived" in error(refused)
    write(client, "reply", "Sorry.", page=soup(refused))
    assert host.one(Message, direction="outbound").text == "Sorry."


def test_the_composer_says_what_each_mode_risks(host, client, model):
    page = client.page(THREAD)
    assert "may repeat it or send its files" in text(page, "#readers [data-mode=tell]")
    assert "You can use Markdown" in text(page, "#readers [data-mode=reply]")
    assert text(page, "#file-limits").startswith("Up to ")
    assert "Sundae is about to answer" in text(page, "#meanwhile[data-live]")
    work(host, model, ANSWER)
    assert text(client.page(THREAD), "#meanwhile") == ""


@pytest.mark.parametrize(
    ("turns", "word"),
    [
        ([fail(401)], "Failed"),
        ([say(""), say("")], "Unanswered"),
        ([ANSWER, say("")], "Not sent"),
        ([call("no_reply", reason="Spam."), say("")], "No reply needed"),
    ],
)
def test_an_answered_tell_changes_nothing_in_the_list(make_host, model, turns, word):
    host = make_host(MAIL_SERVER=None)
    host.persona()
    host.receive(mail())
    work(host, model, *turns)
    client = Client(host)
    write(client, "tell", "What happened?")
    work(host, model, ANSWER)
    assert (host.all(Run)[-1].state, listed(client)) == ("replied", word)


def test_stop_is_in_the_runs_heading(client):
    assert text(client.page(THREAD), "#run-1 > :first-child") == "Run 1 Queued Stop"


def test_messages_names_the_operator_and_what_stayed_in_the_app(host, client, model):
    work(host, model, call("no_reply", reason="Spam."))
    write(client, "tell", "Why?")
    work(host, model, ANSWER)
    page = client.page("/protege/messages")
    assert text(page, "#message-2 :is(.people, .states)") == "Sam to Sundae In the app"
    assert text(page, "#message-3 :is(.people, .states)") == "Sundae to operators In the app"
    assert client.page("/protege/messages?delivery=sent").select("[data-item]") == []


@pytest.mark.parametrize(
    ("way_in", "name"),
    [
        ("imap", "A mailbox, over IMAP"),
        ("webhook", "The raw mail webhook"),
        ("sendgrid", "SendGrid's webhook"),
    ],
)
def test_a_way_in_has_its_proper_name(client, way_in, name):
    arrival = gateway.receive(mail(), way_in=way_in)
    assert f"Arrived through {name}" in text(
        client.page(f"/protege/messages/arrivals/{arrival.id}"), "main"
    )


def test_one_switch_pauses_from_any_page_and_every_page_says_so(host, client):
    assert text(client.page(THREAD), "#pause-banner") == ""
    before = client.page("/protege/runs")
    press(client, "Pause all personas", "/protege/runs")
    polled = before.select_one("meta[name=status]")["content"]
    for path in ("/protege/", THREAD, "/protege/personas", polled):
        with counting_queries(host) as queries:
            banner = text(client.page(path), "#pause-banner")
        assert banner.startswith("All personas are paused. Sam paused them on ")
        assert len([one for one in queries if one.startswith("SELECT protege_pauses")]) == 1
    assert "paused already" in text(press(client, "Pause all personas", page=before), "main")
    assert text(press(client, "Resume"), "#pause-banner") == ""
