"""Who else has a thread open, in one process and across several."""

import pytest
from flask import request
from playwright.sync_api import expect

from protege import Operator
from protege.blueprints.live import admissions, presence
from protege.rows import Message
from tests.console.console import Clerk, Client, assert_accessible, counting_queries, open_live
from tests.console.filling import Tab
from tests.support.mail import MAYA, mail


def by_header():
    name = request.headers.get("X-Name") or request.cookies.get("name", "Sam")
    return Operator(email=f"{name}@thescoop.example", name=name, role="responder")


def sees(socket, **typing):
    """Wait until the socket is told of just these people."""
    people = [{"name": name, "typing": kind} for name, kind in typing.items()]
    return socket.next("presence", people=people)


def skip_ahead(monkeypatch, module, seconds):
    clock = module.monotonic
    monkeypatch.setattr(module, "monotonic", lambda: clock() + seconds)


@pytest.fixture
def enter(connect):
    return lambda site, name, thread=1: connect(site, thread=thread, headers={"X-Name": name})


@pytest.fixture
def office(host, site):
    host.agents.authorize = by_header
    return site


def test_each_colleague_is_shown_once_until_they_leave_and_nobody_sees_themselves(office, enter):
    sam, _ = enter(office, "Sam"), enter(office, "Ann", thread=2)
    assert sam.next("presence") == {"people": []}
    tabs = [enter(office, "Kim"), enter(office, "Kim")]
    assert tabs[1].next("presence") == {"people": [{"name": "Sam", "typing": ""}]}
    with counting_queries(office.host) as queries:
        tabs[1].emit("typing", "note")
        assert sees(sam, Kim="note")
    assert queries == []
    tabs[0].emit("typing", "reply")
    assert sees(sam, Kim="reply")
    tabs[0].close()
    assert sees(sam, Kim="note")
    tabs[1].close()
    assert sees(sam)


def test_typing_ends_by_itself(office, enter, monkeypatch):
    sam, kim = enter(office, "Sam"), enter(office, "Kim")
    kim.emit("typing", "draft")
    assert sees(sam, Kim="draft")
    skip_ahead(monkeypatch, presence, presence.TYPING_SECONDS)
    assert sees(sam, Kim="")


def test_a_page_can_send_no_words_of_its_own_and_is_closed_if_it_floods(office, enter):
    sam, kim = enter(office, "Sam"), enter(office, "Kim")
    assert sees(sam, Kim="")
    for values in (["Dear Maya"], [{"name": "Ann"}], [], [None, 1]):
        kim.emit("typing", *values)
    kim.emit("typing", "note", "Dear Maya")
    assert sam.next("presence") == {"people": [{"name": "Kim", "typing": "note"}]}
    for _ in range(26):
        kim.emit("anything")
    assert sam.next("presence") == {"people": []}


def test_someone_whose_access_has_ended_is_no_longer_shown(office, enter, monkeypatch):
    kim = enter(office, "Kim")
    skip_ahead(monkeypatch, admissions, admissions.ADMISSION_SECONDS - 100)
    sam = enter(office, "Sam")
    assert sees(sam, Kim="") and sees(kim, Sam="")
    skip_ahead(monkeypatch, admissions, 101)
    assert sam.next("presence") == {"people": []}


def test_presence_crosses_processes_and_ends_with_one_that_falls_silent(
    make_host, serve, enter, redis_url, monkeypatch
):
    monkeypatch.setattr(presence, "REPEAT_SECONDS", 3600)  # so a newcomer has to ask
    here, there = (
        serve(make_host([Clerk], authorize=by_header, PROTEGE_REDIS_URL=redis_url)) for _ in "12"
    )
    kim = enter(there, "Kim")
    assert sees(kim)
    sam = enter(here, "Sam")
    assert sees(sam, Kim="") and sees(kim, Sam="")
    kim.emit("typing", "reply")
    assert sees(sam, Kim="reply")
    kim.close()
    assert sees(sam)

    enter(there, "Ann")
    assert sees(sam, Ann="")
    skip_ahead(monkeypatch, presence, presence.FORGET_SECONDS)
    assert sees(sam)


def test_two_operators_see_each_other_and_only_one_reply_goes(host, office, new_page):
    host.receive(mail(f'"Chen, Maya" <{MAYA}>'))
    for title, body in (("Apology", "Your refund is late."), ("Refund", "Hi {first_name}, ")):
        Tab(Client(host), "/protege/saved-replies/new").press("Save", title=title, body=body)
    sam, kim = new_page(), new_page(viewport={"width": 390, "height": 800})
    kim.context.add_cookies([{"name": "name", "value": "Kim", "url": office.origin}])
    sams_box, kims_box = (one.get_by_role("textbox", name="Message") for one in (sam, kim))
    open_live(sam, f"{office.url}/threads/1?mode=note")
    place = sams_box.bounding_box()
    open_live(kim, f"{office.url}/threads/1?mode=reply")
    expect(sam.locator("#presence")).to_have_text("Kim is also viewing.")
    expect(kim.locator("#presence")).to_have_text("Sam is also viewing.")
    assert sams_box.bounding_box() == place

    sams_box.fill("From Sam.")
    expect(kim.locator("#presence")).to_have_text("Sam is typing a note.")
    sam.get_by_role("radio", name="Reply").check()
    expect(kim.locator("#presence")).to_have_text("Sam is typing a reply.")

    kims_box.fill(" it is paid.")
    for key in ("Home", "Control+/", *"refund"):
        kim.keyboard.press(key)
    expect(kim.locator("#picker-count")).to_have_text("2 saved replies match.")
    assert_accessible(kim)
    kim.keyboard.press("Enter")
    expect(kims_box).to_have_value("Hi Maya, it is paid.")
    expect(kims_box).to_be_focused()
    expect(sam.locator("#presence")).to_have_text("Kim is typing a reply.")

    kim.get_by_role("button", name="Send", exact=True).click()
    expect(sam.locator("#conversation")).to_contain_text("Hi Maya, it is paid.")
    sam.get_by_role("button", name="Send", exact=True).click()
    expect(sam.locator("#missed")).to_contain_text("Hi Maya, it is paid.")
    expect(sams_box).to_have_value("From Sam.")
    assert [one.text for one in host.all(Message, direction="outbound")] == ["Hi Maya, it is paid."]

    expect(sam.locator("#presence")).to_have_text("Kim is also viewing.")
    kim.clock.install()
    kim.evaluate("Object.defineProperty(document, 'hidden', {value: true})")
    kim.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
    kim.clock.fast_forward(60_000)
    expect(sam.locator("#presence")).to_be_empty()
