"""Erasing one address."""

import logging
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import select

from protege import InvalidInput, gateway, privacy
from protege.inference.run_journal import RunJournal
from protege.mail.outbound import notices
from protege.mail.outbound import relay as relaying
from protege.rows import Arrival, Message, Run, Thread
from tests.console.console import Client
from tests.console.filling import Tab
from tests.gateway.acts import reply_to, stored_files
from tests.privacy import customers
from tests.privacy.customers import (
    BOB,
    LOGO,
    ON_THE_PARTY,
    STAMP,
    erase,
    places_with,
    rows,
    send,
    work,
)
from tests.support.mail import MAYA, SUPPORT, mail
from tests.support.model import call, held, say
from tests.support.tables import Approval, Change, Notice, RunState, Step
from tests.support.waiting import wait_until

PAGE = "/protege/personal-data"


@pytest.fixture
def host(make_host):
    return customers.open_shop(make_host)


@pytest.fixture
def shop(make_host, database_url):
    return customers.open_shop(make_host, database_url=database_url)


def command(host, *words, typed=None):
    return host.app.test_cli_runner().invoke(args=["protege", "personal-data", *words], input=typed)


def test_nothing_of_hers_is_left_and_another_customer_loses_nothing(shop, model, relay, tmp_path):
    customers.bob_writes(shop, model)
    bobs_own = {row for row in rows(shop) if row[0] != "protege_spending"}
    customers.fill(shop, model, relay)
    had_her = {place for place, _ in places_with(shop, tmp_path, "zebra", "maya")}
    tables = "threads participants messages attachments deliveries outbox steps traces memories"
    assert had_her >= {f"protege_{name}" for name in f"{tables} arrivals notices changes".split()}

    client = Client(shop)
    tab = Tab(client, f"{PAGE}?address=Maya+<MAYA%2Bany@example.com>")
    assert "1 pending approval would be withdrawn" in tab.text("#loss")
    tab.press("Erase for good", again=MAYA.upper())

    assert places_with(shop, tmp_path, "zebra", "maya") == set()
    assert bobs_own <= rows(shop)
    assert shop.all(Approval) == []
    assert {path.read_bytes() for path in stored_files(tmp_path)} == {LOGO, b"A walrus receipt."}
    party = shop.one(Thread, subject="Re: Party")
    assert (party.contact, party.correspondent) == (BOB, BOB)
    assert [one.text.strip() for one in shop.all(Message, thread_id=party.id)] == [
        "And a walrus pie for all.",
        "One walrus pie.",
        "A secret walrus gift.",
        "The secret walrus is safe.",
    ]
    assert shop.all(Change)[-1].text.startswith("Erased one address, with 6 threads")
    for table, path in ((Thread, "threads"), (Message, "messages"), (Arrival, "messages/arrivals")):
        for row in shop.all(table):
            client.page(f"/protege/{path}/{row.id}")

    shop.receive(reply_to(next(one for one in relay.mails[::-1] if one.recipients == [BOB])))
    work(shop, model, send("You are welcome."))
    assert [run.state for run in shop.all(Run, thread_id=party.id)] == [RunState.REPLIED] * 3
    assert "secret walrus is safe" in str(model.requests[-1])


def test_addresses_that_only_look_like_hers_are_untouched(shop):
    for sender in (*customers.LOOKALIKES, "maya_@example.com", "o'maya@example.com"):
        shop.receive(mail(sender, body=f"Write to {sender}."))
    before = rows(shop)
    erase(shop)
    assert rows(shop) == before


def test_an_address_outside_ascii_is_found_in_each_spelling(shop, model, tmp_path):
    gateway.message(to=SUPPORT, body="A zebra for GÜNZEL@bücher.example")
    gateway.message(to=SUPPORT, body="Who is next?")
    model.script(call("no_reply", reason="-"), say(""))
    work(shop, model, call("no_reply", reason="It is for\ngünzel+a@xn--bcher-kva.example"))
    erase(shop, "Günzel@Bücher.example")
    assert places_with(shop, tmp_path, "zebra", "nzel") == set()


def test_other_peoples_mail_that_names_her_stays_with_the_address_blanked(host, tmp_path):
    host.receive(mail(BOB, body=f"Send the walrus to {MAYA}."))
    host.receive(mail(BOB, to="vault@thescoop.example", cc=MAYA, body="A refused walrus."))
    erase(host)
    assert host.one(Message).text.strip() == "Send the walrus to erased@invalid."
    assert host.one(Run).state is RunState.QUEUED
    assert b"A refused walrus." in host.all(Arrival)[1].raw
    assert places_with(host, tmp_path, "maya") == set()


def test_mail_from_a_contact_form_is_hers(host, tmp_path):
    raw = mail("form@example.com", subject="A zebra", headers={"Reply-To": MAYA, **STAMP})
    for _ in range(2):
        host.receive(raw)
    erase(host)
    assert places_with(host, tmp_path, "zebra", "maya") == set()


def test_an_alert_that_names_her_loses_its_text(host, tmp_path):
    for key in ("sent", "unsent"):
        host.drain()
        words = {"subject": "Needs you", "text": f"{'é' * 70} {MAYA}", "references": [], "hops": 0}
        notices.enqueue(Message(from_address=SUPPORT, to=[BOB], **words), fingerprint=key)
        host.db.session.commit()
    erase(host)
    assert (host.one(Notice).fingerprint, places_with(host, tmp_path, "maya")) == ("sent", set())


def while_the_model_thinks(host, model, *turns):
    go_on, asked = threading.Event(), len(model.requests) + len(turns)
    model.script(*turns[:-1], held(turns[-1], go_on))
    with ThreadPoolExecutor(1) as worker:
        working = worker.submit(host.run_next)
        try:
            wait_until(lambda: len(model.requests) == asked)
            erase(host)
        finally:
            go_on.set()
        working.result()


def test_her_run_that_is_going_writes_and_sends_nothing_more(shop, model, relay, tmp_path, caplog):
    shop.receive(mail(body="A zebra."))
    while_the_model_thinks(shop, model, [call("remember", fact="Zebra."), send("Zebra.")])
    shop.drain()
    assert (places_with(shop, tmp_path, "zebra", "maya"), relay.mails) == (set(), [])
    assert [one for one in caplog.records if one.levelno >= logging.ERROR] == []


def bob_joins_her_thread(host, model):
    host.receive(mail(cc=BOB, subject="Party", body="Zebra.", message_id="<p@x>", headers=STAMP))
    work(host, model, send("Noted.", to=[MAYA], cc=[BOB]))
    host.receive(mail(BOB, body="A walrus.", **ON_THE_PARTY))


def test_anothers_run_that_had_read_her_mail_starts_again_without_it(shop, model, relay, tmp_path):
    bob_joins_her_thread(shop, model)
    while_the_model_thinks(shop, model, send("A zebra and a walrus."))
    work(shop, model, send("Only a walrus."))
    assert places_with(shop, tmp_path, "zebra", "maya") == set()
    assert (shop.one(Run).state, relay.mails[-1].recipients) == (RunState.REPLIED, [BOB])


def test_anothers_run_that_has_taken_steps_goes_on_from_them(shop, model, relay, tmp_path):
    bob_joins_her_thread(shop, model)
    while_the_model_thinks(shop, model, call("remember", fact="Walrus."), send("Zebra."))
    work(shop, model, send("Only a walrus."))
    assert places_with(shop, tmp_path, "zebra", "maya") == set()
    assert (shop.one(Run).state, relay.mails[-1].recipients) == (RunState.REPLIED, [BOB])
    assert [step.tool for step in shop.all(Step) if step.tool] == ["remember", "send_email"]


def test_mail_that_is_leaving_as_she_is_erased_leaves_no_record(
    shop, model, tmp_path, monkeypatch, caplog
):
    sending = relaying.sending

    def erased_meanwhile(*args, **options):
        with shop.app_context():
            erase(shop)
        return sending(*args, **options)

    monkeypatch.setattr(relaying, "sending", erased_meanwhile)
    shop.receive(mail())
    work(shop, model, send("A zebra."))
    assert places_with(shop, tmp_path, "zebra", "maya") == set()
    assert [one for one in caplog.records if one.levelno >= logging.ERROR] == []


def test_erasing_gives_way_to_a_worker_that_is_writing(make_host, postgres_url):
    host = customers.open_shop(make_host, database_url=postgres_url)
    host.receive(mail())
    tab = Tab(Client(host), f"{PAGE}?address={MAYA}")
    with host.db.engine.begin() as worker:
        worker.execute(select(Run.id).with_for_update())
        tab.press("Erase for good", again=MAYA)
    assert "Nothing was erased" in tab.text("[role=alert]")
    assert len(host.all(Message)) == 1


@pytest.mark.parametrize(
    ("typed", "why"),
    [
        ("Support+x@thescoop.example", "Sundae's address"),
        ("console@protege.invalid", "Protege's own"),
        ("%", "not an email address"),
        ("+@example.com", "not an email address"),
    ],
)
def test_only_a_persons_address_is_taken(host, typed, why):
    with pytest.raises(InvalidInput, match=why):
        privacy.Person.at(typed)
    response = Client(host).get(PAGE, query_string={"address": typed})
    assert (response.status_code, "address-error" in response.text) == (422, True)
    for name in ("erase", "export"):
        result = command(host, name, typed)
        assert (result.exit_code, why in result.output) == (1, True)


def test_the_page_erases_nothing_until_the_address_is_typed_again(host):
    host.receive(mail())
    host.persona("Picky", "picky@thescoop.example", deny=[MAYA])
    tab = Tab(Client(host), f"{PAGE}?address={MAYA}").press("Erase for good", again=BOB)
    assert (tab.status, tab.value("again"), len(host.all(Message))) == (422, [BOB], 1)
    assert "Threads 1 Messages 1 Runs 1 Arrivals 1" in tab.text("#deleted")
    assert "Picky's access rules" in tab.text("#settings")


def test_the_command_shows_what_would_go_and_asks(host, tmp_path):
    host.receive(mail())
    refused = command(host, "erase", MAYA, typed=f"{BOB}\n")
    assert (refused.exit_code, "Messages: 1" in refused.output) == (1, True)
    assert len(host.all(Message)) == 1

    assert command(host, "erase", MAYA, typed=f"{MAYA}\n").exit_code == 0
    assert host.one(Change).text == "Erased one address, with 1 thread and 1 message."
    host.receive(mail())
    assert command(host, "erase", MAYA, "--yes").exit_code == 0
    assert places_with(host, tmp_path, "maya") == set()
    assert "No mail or record" in command(host, "erase", MAYA).output


def test_a_search_that_has_just_found_her_mail_is_made_again(shop, model, tmp_path, monkeypatch):
    shop.receive(mail(body="My zebra melted."))
    work(shop, model, send("Sorry."))
    finish = RunJournal.commit_result

    def erased_meanwhile(journal, result):
        monkeypatch.undo()
        assert "zebra" in result.text
        with shop.app_context():
            erase(shop)
        finish(journal, result)

    monkeypatch.setattr(RunJournal, "commit_result", erased_meanwhile)
    gateway.message(to=SUPPORT, body="What melted?", trusted=True)
    work(shop, model, call("search_mail", query="melted"))
    assert (shop.one(Run).state, places_with(shop, tmp_path, "zebra")) == (RunState.DONE, set())


def test_a_suppliers_answer_stays_when_the_mail_that_led_to_it_goes(host, model, relay, tmp_path):
    host.receive(mail(body="A zebra.", headers=STAMP))
    work(host, model, send("A zebra.", to=[customers.SUPPLIER], subject="Stock"), send("Asked."))
    host.receive(reply_to(next(one for one in relay.mails if one.recipients != [MAYA])))
    work(host, model, call("no_reply", reason="It is coming."))
    erase(host)
    assert places_with(host, tmp_path, "zebra", "maya") == set()
    assert host.one(Message).from_address == customers.SUPPLIER
    assert "Thank you." in Client(host).page(f"/protege/threads/{host.one(Thread).id}").text


def test_a_brief_for_two_people_stays_with_its_run_and_the_mail_to_the_other(host, model, tmp_path):
    gateway.message(to=SUPPORT, subject="Both", body=f"Write to {MAYA} and {BOB}.")
    to_each = send("Zebra.", to=[MAYA], subject="Hi"), send("Walrus.", to=[BOB], subject="Hi")
    work(host, model, *to_each)
    erase(host)
    assert places_with(host, tmp_path, "zebra", "maya") == set()
    assert [one.text for one in host.all(Message)] == [
        f"Write to erased@invalid and {BOB}.",
        "Walrus.",
    ]
    assert "Walrus." in Client(host).page(f"/protege/runs/{host.one(Run).id}").text


def test_a_large_site_starts_with_a_quick_search_and_erases_only_after_the_full_one(
    shop, monkeypatch
):
    monkeypatch.setattr("protege.privacy.quick_lookup._LARGE_SITE", 0)
    shop.receive(mail(MAYA.replace("@", "+shop@")))
    shop.receive(mail(BOB, body=f"My friend is {MAYA}."))
    gateway.message(to=SUPPORT, subject="A reminder", body="Send one.", on_behalf_of=MAYA)
    client = Client(shop)

    quick = client.page(f"{PAGE}?address={MAYA}")
    full = client.page(quick.select_one("#quick a")["href"])

    assert quick.select_one("#quick dl") == full.select_one("#deleted dl")
    assert quick.select("#quick dd")[1].text == "2"  # messages
    assert not quick.select("#loss") and full.select("#loss") and full.select("#blanked")
