"""The thread list and the thread page, as the server renders them."""

import pytest
from sqlalchemy import update

from protege import gateway
from protege.rows import Attachment, Message, PersonaRecord, Run, Thread
from tests.console.console import Clerk, Client, counting_queries, words
from tests.support.mail import MAYA, OPS, SUPPORT, mail
from tests.support.model import call, fail, raw_call, say
from tests.support.tables import RunState, Step, StepKind, StepState, now


def subjects(page):
    return [words(subject) for subject in page.select("[data-item] > .cut")]


def badges(page):
    return [words(badge) for badge in page.select("[data-item] .badge")]


def fields(card):
    return {words(name): words(name.find_next("dd")) for name in card.select("dt")}


def answer(host, model, *turns, **heading):
    model.script(*turns, call("send_email", body="It was delivered."), say(""))
    host.receive(mail(**heading))
    host.drain()


def test_an_empty_list_offers_the_next_step(client):
    assert f"Send a mail to {SUPPORT}" in client.page("/protege/threads").text


def test_the_list_says_how_each_thread_stands_and_filters_by_it(make_host, model, database_url):
    host = make_host([Clerk], database_url)
    host.persona()
    answer(host, model, subject="Answered")
    for subject, turns in {"Refused": [fail(401)], "Ignored": [say("Hm."), say("Hm.")]}.items():
        model.script(*turns)
        host.receive(mail(subject=subject))
        host.drain()
    host.receive(mail(subject="New"))

    client = Client(host)
    page = client.page("/protege/threads")
    assert subjects(page) == ["New", "Ignored", "Refused", "Answered"]
    assert badges(page) == ["Queued", "Unanswered", "Failed", "Replied"]
    assert subjects(client.page("/protege/threads?view=needs-a-person")) == ["Ignored", "Refused"]
    assert "Reminded to answer" in client.page("/protege/threads/3").select_one(".run").text


def test_search_finds_the_subject_the_sender_and_the_text_as_typed(make_host, database_url):
    host = make_host([Clerk], database_url)
    host.persona()
    scout = host.persona("Scout", OPS)
    # A random Message-ID could begin with a word that is searched for.
    host.receive(mail(subject="Melted", body="Give me 50% back.", message_id="<1@example.com>"))
    tubs = {"subject": "Pistachio", "body": "Send 500 tubs.", "message_id": "<2@example.com>"}
    host.receive(mail("tom@example.org", OPS, **tubs))

    def found(query):
        return subjects(Client(host).page(f"/protege/threads?{query}"))

    assert found("q=MELT") == found("q=50%25") == ["Melted"]
    assert found("q=tom@") == found(f"persona={scout.id}") == ["Pistachio"]
    assert found(f"q=melted&persona={scout.id}") == found("q=a%00'b") == []
    assert found(f"persona={10**30}&view=odd&priority=odd&tag=x") == ["Pistachio", "Melted"]


def test_pages_neither_skip_nor_repeat_a_thread_while_mail_arrives(make_host, database_url):
    host = make_host([Clerk], database_url)
    host.persona()
    for number in range(103):
        gateway.message(to=SUPPORT, subject=f"Brief {number}", body="Look.")
    host.db.session.execute(update(Thread).where(Thread.id > 40).values(updated_at=now()))
    host.db.session.commit()

    client = Client(host)
    pages = [client.page("/protege/threads?q=brief")]
    gateway.message(to=SUPPORT, subject="Brief that came meanwhile", body="Look.")
    while older := pages[-1].select_one("[rel=next]"):
        assert "q=brief" in older["href"]
        pages.append(client.page(older["href"]))
    seen = [subject for page in pages for subject in subjects(page)]
    assert seen == [f"Brief {number}" for number in reversed(range(103))]
    assert subjects(client.page(pages[2].select_one("[rel=prev]")["href"])) == subjects(pages[1])
    assert subjects(client.page(pages[1].select_one("[data-item]")["href"])) == subjects(pages[1])


@pytest.mark.parametrize("cursor", ["x", "1", "1-2-3", f"{2**62}-1", f"1-{2**64}"])
def test_a_damaged_page_link_says_so(client, cursor):
    response = client.get(f"/protege/threads?before={cursor}")
    assert (response.status_code, "Open the list again" in response.text) == (400, True)


@pytest.mark.parametrize("path", ["threads/9", f"threads/{10**30}", "attachments/9"])
def test_what_does_not_exist_is_a_404_in_the_shell(client, path):
    response = client.get(f"/protege/{path}")
    assert (response.status_code, "Back to the console" in response.text) == (404, True)


def test_a_page_makes_as_many_queries_however_much_it_shows(host, client, model):
    def count():
        with counting_queries(host) as queries:
            client.page("/protege/threads/1")
        return len(queries)

    answer(host, model, message_id="<first@example.com>")
    few = count()
    for number in range(3):
        reply = {"headers": {"In-Reply-To": "<first@example.com>"}, "files": {"a.txt": "a"}}
        answer(host, model, call("send_email", to=[f"{number}@example.org"], body="Hi."), **reply)
        host.persona(f"Scout {number}", f"{number}@thescoop.example")
        host.receive(mail(to=f"{number}@thescoop.example"))
        host.drain()
    assert len(client.page("/protege/threads/1").select(".message")) == 8
    assert count() == few


def test_a_thread_shows_its_mail_and_each_step_of_its_run(host, client, model):
    wrong = [say("I will look."), call("lookup_order", order_number="SCP-1")]
    answer(host, model, wrong, call("lookup_order", order_number="SCP-1042"))
    page = client.page("/protege/threads/1")

    assert [words(card) for card in page.select(".message")] == [
        f"{MAYA} Unverified just now I ordered two tubs on Monday.",
        "Sundae Sent just now It was delivered.",
    ]
    run = page.select_one(".run")
    assert words(run.summary) == "Run 1 Replied 480 tokens, 40% cached"
    assert words(run.select_one("#context-1")) == "Context 1 resolver Text"
    assert "I will look." in words(run)
    assert [words(marker).split()[0] for marker in run.select(".marker")] == ["Started", "Finished"]
    refused, found = run.select(".step[data-tool=lookup_order]")
    assert words(refused.select_one(".badge")).startswith("Error")
    assert "There is no order SCP-1." in words(refused)
    assert fields(found) == {"order_number": "SCP-1042", "status": "delivered", "total": "24.00"}
    assert found.select_one("details pre").text == '{"order_number": "SCP-1042"}'


@pytest.mark.parametrize(
    ("arguments", "shown"),
    [
        ('{"price": 24.00, "gift": true}', {"price": "24.00", "gift": "true"}),
        ('{"to": ["a", "b"], "tubs": [{"size": 2}]}', {"to": "a, b", "tubs.1.size": "2"}),
        ('{"odd": "\\ud800"}', {"odd": "\N{REPLACEMENT CHARACTER}"}),
        ('{"cut": ', {}),
        ("[" * 5000, {}),
    ],
    ids=["numbers", "nested", "surrogate", "broken", "deep"],
)
def test_a_card_shows_whatever_arguments_the_model_wrote(host, client, model, arguments, shown):
    answer(host, model, raw_call("lookup_order", arguments))
    card = client.page("/protege/threads/1").select_one("[data-tool=lookup_order]")
    assert fields(card) == shown
    assert card.select_one("pre").text == arguments


def test_a_failed_run_gives_its_reason_beside_the_mail(host, client, model):
    model.script(fail(401, "The key has expired."))
    host.receive(mail())
    host.drain()
    card = client.page("/protege/threads/1").select_one("#conversation .edge-bad")
    assert "Sundae could not finish" in words(card)
    assert "The key has expired." in words(card)


def press(client, within, button):
    """Press a button on the first thread, and return the page that follows."""
    page = client.page("/protege/threads/1")
    (form,) = [one for one in page.select(f"{within} form") if words(one.button) == button]
    token = {"csrf_token": form.select_one("[name=csrf_token]")["value"]}
    response = client.post(form["action"], data=token, headers={"Referer": "/protege/threads/1"})
    return client.page(response.location)


def test_a_run_can_be_stopped_from_the_panel_and_retried_from_its_card(host, client, model, relay):
    host.receive(mail())
    page = press(client, "#run-1", "Stop")
    assert "Sundae was stopped" in words(page.select_one("#trouble-1"))
    assert page.select("#run-1 form") == []

    model.script(call("send_email", body="Here I am."))
    assert press(client, "#trouble-1", "Retry").select("#trouble-1") == []
    host.drain()
    assert [one.text for one in relay.mails] == ["Here I am."]


def test_a_call_that_was_cut_off_shows_its_arguments_and_can_be_decided(host, client):
    host.receive(mail())
    run = host.one(Run)
    run.state, run.due_at = RunState.WAITING, None
    arguments = '{"order_number": "SCP-1042"}'
    run.steps = [
        Step(kind=StepKind.TURN, state=StepState.DONE),
        Step(kind=StepKind.CALL, state=StepState.STARTED, tool="lookup_order", arguments=arguments),
    ]
    host.db.session.commit()
    card = client.page("/protege/threads/1").select_one("#trouble-1")
    assert fields(card) == {"order_number": "SCP-1042"}
    assert press(client, "#trouble-1", "It worked").select_one(".run")["data-state"] == "queued"


def test_a_dismissed_run_no_longer_calls_for_a_person(host, client, model):
    model.script(fail(401))
    host.receive(mail())
    host.drain()
    card = press(client, "#trouble-1", "Dismiss").select_one("#trouble-1")
    assert (card["class"], words(card.select_one(".badge"))) == (["card"], "Dismissed")


def test_mail_that_was_refused_can_be_sent_again_from_its_card(host, client, model, relay):
    relay.refuse(MAYA)
    answer(host, model)
    relay.recover()
    press(client, ".ours", "Send again")
    host.drain()
    assert [one.text for one in relay.mails] == ["It was delivered."]


def test_messages_and_runs_link_to_their_own_pages(host, client, model):
    answer(host, model)
    page = client.page("/protege/threads/1")
    links = [link["href"] for link in page.select(".message a, .run a")]
    assert links == [
        "/protege/messages/1",
        "/protege/messages/2",
        "/protege/runs/1",
        "/protege/traces?run=1",
    ]


def test_our_markdown_shows_as_its_readers_saw_it_and_brings_no_markup_of_its_own(
    host, client, model
):
    body = (
        "# Hi\n\n**Two** <i>tubs</i> [a](https://a.example) [b](/protege/x) ![c](https://c.example)"
    )
    model.script(call("send_email", body=f"{body}\n\n| n |\n| -: |\n| 2 |"))
    host.receive(mail())
    host.drain()
    shown = client.page("/protege/threads/1").select_one(".markdown")
    assert (words(shown.strong), words(shown.td)) == ("Two", "2")
    assert shown.select("h1, i, img, [style], [href^='/']") == []
    assert (shown.a["target"], shown.a["rel"]) == ("_blank", ["noopener", "noreferrer"])


def test_a_run_that_will_try_again_says_why_and_when(host, client, model):
    model.script(fail(429, "Slow down.", {"Retry-After": "200"}))
    host.receive(mail())
    host.drain()
    run = words(client.page("/protege/threads/1").select_one(".run"))
    assert "Slow down." in run
    assert "Next try in" in run


def test_mail_that_was_not_sent_says_why(make_host, model):
    host = make_host([Clerk], MAIL_SERVER=None)
    host.persona()
    answer(host, model)
    page = Client(host).page("/protege/threads/1")
    detail = host.one(Message, direction="outbound").deliveries[0].detail
    assert badges(page) == ["Not sent"]
    assert words(page.select_one(".ours .note")) == f"Not sent: {MAYA}. {detail}"


def test_linked_threads_point_at_each_other(host, client, model):
    host.one(PersonaRecord).instructions = "Order milk from dairy@example.org."
    answer(host, model, call("send_email", to=["dairy@example.org"], subject="Milk", body="More."))
    link = client.page("/protege/threads/1").select_one(".linked a")
    assert words(link) == "Milk"
    linked = client.page(link["href"])
    assert linked.select_one(".linked a")["href"] == "/protege/threads/1"
    assert words(linked.select_one("[data-item][aria-current] .badge")) == "Awaiting an answer"


@pytest.mark.parametrize(
    ("body", "folded"),
    [
        ("Thanks!\n\nOn 2 March, Sundae wrote:\n> Here.", "On 2 March, Sundae wrote:\n> Here."),
        ("> Which tub?\nThe large one.", None),
        ("> All of it is quoted.", None),
    ],
)
def test_only_a_quote_that_ends_a_mail_is_folded(host, client, body, folded):
    host.receive(mail(body=body))
    quote = client.page("/protege/threads/1").select_one("details .quote")
    assert (quote and quote.text) == folded


@pytest.mark.parametrize("content_type", ["text/html", "image/svg+xml", "application/pdf"])
def test_a_file_that_could_hold_code_only_downloads(host, client, content_type):
    host.receive(mail(files=[("reçu 1.x", content_type, b"<script>1</script>")]))
    page = client.page("/protege/threads/1")
    response = client.get(page.select_one("a.file")["href"])
    assert page.select("img") == []
    assert response.data == b"<script>1</script>"
    assert response.mimetype == "application/octet-stream"
    assert response.headers["Content-Disposition"].startswith("attachment;")
    assert "re%C3%A7u%201.x" in response.headers["Content-Disposition"]


def test_a_raster_image_displays_and_can_be_nothing_else(host, client):
    host.receive(mail(files={"tubs.png": b"<script>1</script>"}))
    response = client.get(client.page("/protege/threads/1").select_one("img")["src"])
    assert response.mimetype == "image/png"
    assert response.headers["Content-Disposition"].startswith("inline;")
    assert response.headers["X-Content-Type-Options"] == "nosniff"
    assert response.headers["Content-Security-Policy"] == "default-src 'none'; sandbox"


def test_a_file_that_the_store_has_lost_names_the_setting(host, client):
    host.receive(mail(files={"a.txt": "a"}))
    host.one(Attachment).digest = "0" * 64
    host.db.session.commit()
    response = client.get("/protege/attachments/1")
    assert (response.status_code, "PROTEGE_STORAGE_URL" in response.text) == (404, True)
