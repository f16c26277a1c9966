"""A snoozed thread leaves Needs you, and always comes back."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from playwright.sync_api import expect
from sqlalchemy import update

from protege import privacy
from protege.inbox import snoozing
from protege.rows import Message, Thread
from tests.console.console import assert_accessible, open_live
from tests.core.states.counter import (
    ANSWER,
    FIRST,
    HAND_OFF,
    REFUND,
    STOP,
    SUPPLIER,
    Counter,
    write,
)
from tests.gateway.acts import at_once, reply_to, stamped
from tests.privacy.customers import age
from tests.support.mail import MAYA, SUPPORT, mail
from tests.support.model import fail
from tests.support.tables import now

LATER, NEXT_MAIL = "In 3 hours", "Until the next mail"
IS_BACK = {"with-people": [MAYA]}


@pytest.fixture
def desk(make_host, model):
    return Counter(make_host, model, PROTEGE_ASSETS_URL="/vendor")


def thread(desk):
    desk.host.db.session.commit()
    return desk.host.one(Thread, id=1)


def time_passes(desk):
    desk.host.db.session.execute(update(Thread).values(snoozed_until=now()))
    desk.host.db.session.commit()


def test_it_leaves_needs_you_and_one_of_several_workers_brings_it_back(
    make_host, model, database_url
):
    desk = Counter(make_host, model, database_url=database_url)
    desk.open(HAND_OFF, STOP)
    assert "Snoozed until" in desk.tab().press(LATER).text("#standing")
    snoozing.tick()
    assert desk.needs() == {}

    time_passes(desk)
    at_once(desk.host, snoozing.tick, snoozing.tick)

    assert desk.needs() == IS_BACK
    assert "Back from snooze" in desk.tab("").text("#with-people")
    assert (thread(desk).snoozed_at, thread(desk).taken_by) == (None, "Sam")


def test_a_failed_run_leaves_with_it_and_wake_now_brings_the_customer_back(desk):
    desk.open(fail(400))

    tab = desk.tab().press(LATER)

    assert desk.needs() == {}
    tab.press("Wake now")
    assert desk.needs() == IS_BACK


def test_an_approval_stays_and_deciding_it_wakes_the_thread(desk):
    desk.open(REFUND)
    assert "stay in Needs you" in desk.tab().press(LATER).text("#standing")
    assert list(desk.needs()) == ["approvals"]

    desk.tab("").press("Approve")

    assert (thread(desk).snoozed_at, desk.needs()) == (None, IS_BACK)


def test_the_customers_mail_wakes_it_but_an_out_of_office_reply_does_not(desk, relay):
    desk.open(ANSWER, STOP)
    desk.tab().press(NEXT_MAIL)

    desk.host.receive(reply_to(relay.mails[0], headers={"Auto-Submitted": "auto-replied"}))
    snoozing.tick()
    assert thread(desk).snoozed_at
    desk.receive()

    assert (thread(desk).snoozed_at, desk.needs()) == (None, IS_BACK)
    assert "New mail" in desk.tab("").text("#with-people")


def test_an_answer_on_a_linked_thread_wakes_it(desk, relay):
    desk.open(write(SUPPLIER), ANSWER, STOP)
    desk.tab().press(NEXT_MAIL)

    asked = desk.host.one(Message, thread_id=2)
    desk.host.receive(mail(SUPPLIER, headers={"In-Reply-To": asked.mail_id}))

    assert desk.needs() == IS_BACK


def test_staffs_answer_from_their_own_mail_program_wakes_it(make_host, model):
    dana = "dana@thescoop.example"
    desk = Counter(make_host, model, PROTEGE_STAFF=dana)
    desk.open(HAND_OFF, STOP)
    desk.tab().press(LATER)

    answer = mail(dana, MAYA, "Re: Order", "It is on its way.", SUPPORT, {"In-Reply-To": FIRST})
    desk.host.receive(stamped(answer))

    assert desk.host.one(Message, origin="staff").thread_id == 1
    assert (thread(desk).snoozed_at, desk.needs()) == (None, IS_BACK)


def test_a_bounce_of_our_reply_wakes_it(desk):
    desk.open(ANSWER, STOP)
    desk.tab().press(NEXT_MAIL)

    sent = desk.host.one(Message, direction="outbound")
    headers = {"X-Failed-Recipients": MAYA, "In-Reply-To": sent.mail_id}
    desk.host.receive(mail("mailer-daemon@example.com", subject="Undeliverable", headers=headers))
    snoozing.tick()

    assert set(desk.needs()) == {"with-people", "not-delivered"}


def test_a_stale_page_cannot_snooze_over_new_mail_or_a_colleagues_snooze(desk):
    desk.open(HAND_OFF, STOP)
    stale = desk.tab()
    desk.receive()

    assert "because new mail has come" in stale.press(LATER).text()
    assert desk.needs() == IS_BACK
    desk.tab().press(LATER)
    assert "snoozed already" in stale.press("Tomorrow at 9:00").text()


def test_a_bad_time_is_refused_beside_the_field_and_takes_nothing_over(desk):
    desk.host.receive(mail())
    for typed, error in {
        "0001-01-01T00:00": "has passed",
        "9999-12-31T23:59": "too far away",
        "": "Fill in both",
    }.items():
        tab = desk.tab().press("Snooze", until=typed, zone="Pacific/Auckland")

        assert error in tab.text("#until-error")
        assert tab.page.select_one("#until")["value"] == typed
    assert "may never write again" in desk.tab().press(NEXT_MAIL).text("#until-error")
    assert (thread(desk).taken_at, desk.states()) == (None, ["queued"])


@pytest.mark.parametrize(
    ("preset", "moment", "end"),
    [
        ("tomorrow", "2027-03-14T03:00Z", "2027-03-14T13:00Z"),  # the clocks change that night
        ("monday", "2027-01-04T03:00Z", "2027-01-04T14:00Z"),  # it is still Sunday there
        ("monday", "2027-01-04T12:00Z", "2027-01-11T14:00Z"),
    ],
)
def test_a_preset_ends_at_nine_in_the_operators_zone(monkeypatch, preset, moment, end):
    monkeypatch.setattr(snoozing, "now", lambda: datetime.fromisoformat(moment))

    found = snoozing.end_of(preset, ZoneInfo("America/New_York"))

    assert found.astimezone(UTC) == datetime.fromisoformat(end)


def test_writing_keeps_the_snooze_and_giving_back_or_closing_ends_it(desk):
    desk.open(HAND_OFF, STOP)
    desk.tab().press(LATER)
    for mode in ("reply", "tell", "note"):
        desk.write(mode)
    desk.work(STOP, STOP)
    assert thread(desk).snoozed_at

    desk.tab().press("Give back")
    assert thread(desk).snoozed_at is None
    tab = desk.tab().press(LATER).press("Yes, close")

    assert (thread(desk).snoozed_at, desk.needs()) == (None, {})
    assert "is closed" in tab.press(LATER).text("main > .note.bad")


def test_retention_keeps_a_snoozed_thread(make_host, model):
    desk = Counter(make_host, model, PROTEGE_KEEP_THREADS_DAYS=30)
    desk.open(ANSWER, STOP)
    desk.host.receive(mail("omar@example.org"))
    desk.work(ANSWER, STOP)
    desk.tab().press(NEXT_MAIL)
    desk.tab("threads/2").press("Add", name="billing")
    age(desk.host, 40)

    privacy.prune()

    assert [one.id for one in desk.host.all(Thread)] == [1]


def test_an_operator_sorts_and_snoozes_by_keyboard_in_their_own_zone(desk, serve, browser_page):
    desk.open(HAND_OFF, STOP)
    page, site = browser_page, serve(desk.host)
    tools = page.context.new_cdp_session(page)
    tools.send("Emulation.setTimezoneOverride", {"timezoneId": "Asia/Tokyo"})
    open_live(page, f"{site.url}/threads/1")

    page.keyboard.press("t")
    page.keyboard.type("Billing, VIP\n")
    expect(page.locator("#tags a")).to_have_text(["billing", "vip"])
    expect(page.locator("#live-status")).to_have_text("Live")
    page.keyboard.press("!")
    expect(page.locator("#priority [aria-pressed=true]")).to_have_text("Urgent")
    expect(page.locator("#live-status")).to_have_text("Live")
    expect(page.locator("#snooze-form button").first).to_be_enabled()
    page.keyboard.press("z")
    expect(page.locator("#until-hint")).to_have_text("Times are in Asia/Tokyo.")
    expect(page.get_by_role("button", name=LATER)).to_be_focused()
    assert_accessible(page)
    day = (now() + timedelta(days=3)).date()
    page.locator("#until").fill(f"{day}T10:30")
    page.locator("#until").press("Enter")

    expect(page.locator("#standing time")).to_contain_text("10:30")
    assert thread(desk).snoozed_until == datetime.fromisoformat(f"{day}T01:30Z")
    page.set_viewport_size({"width": 390, "height": 800})
    assert_accessible(page)
