"""Deciding about calls and mail in the console."""

from decimal import Decimal
from typing import Literal

import pytest
from playwright.sync_api import expect

from protege import ToolError, tool
from tests.console.console import Client, Site, assert_accessible, open_live
from tests.console.filling import Tab, at_once
from tests.support.internals import recovery, takeover
from tests.support.mail import MAYA, mail
from tests.support.model import call
from tests.support.prompts import kind, results
from tests.support.tables import Approval, Change, StepState

HOME, EDIT, THREAD = "/protege/", "/protege/approvals/1", "/protege/threads/1"
ANSWER = call("send_email", body="Done.")
FIRST = "<1@example.com>"


@pytest.fixture
def make_shop(make_host, model, relay):
    def make(**options):
        @tool(approval=True)
        def refund(
            amount: Decimal,
            reason: str = "",
            code: str | None = "none",
            tubs: int = 1,
            method: Literal["card", "cash"] = "card",
            urgent: bool = False,
            tags: list[str] | None = None,
            extra: dict[str, int] | None = None,
        ):
            """Refund an order."""
            if amount > 25:
                raise ToolError("Only <b>5.50</b> is left.")
            host.made.append((amount, reason, code, tubs, method, urgent, tags, extra))

        def ask(turn=None, **fields):
            model.script(turn or call("refund", amount="24.00"))
            host.receive(mail(**fields))
            host.drain()

        host = make_host([kind(refund)], PROTEGE_ASSETS_URL="/vendor", **options)
        host.made, host.ask, host.sundae = [], ask, host.persona()
        return host

    return make


@pytest.fixture
def shop(make_shop):
    return make_shop()


def test_two_operators_who_each_click_twice_give_one_effect(make_shop, database_url, model):
    shop = make_shop(database_url=database_url)
    shop.ask()
    clicks = [Tab(Client(shop), HOME).request("Approve") for _ in range(4)]

    answers = at_once(clicks)
    model.script(ANSWER)
    shop.drain()

    assert sum("has already approved" in one.text for one in answers) == 3
    assert len(shop.made) == 1
    assert shop.one(Change).text == "Approved Sundae's action “refund”, in run 1."


def test_a_card_shows_its_arguments_whole_and_as_text(shop):
    reason = "<img src=x>" + "long " * 200 + "end"
    shop.ask(call("refund", amount="24.00", reason=reason))

    for path in (HOME, THREAD, EDIT):
        tab = Tab(Client(shop), path)
        assert "Sundae wants to refund an order" in tab.text(".approval")
        assert reason in tab.text(".approval")
        assert not tab.page.select("img[src=x]")


def test_an_edit_leaves_every_other_value_as_it_was(shop, model):
    shop.ask(call("refund", amount="24.00", reason="\r\nA\r\nB ", code=None, tags=["a\nb"]))
    typed = {"argument_tubs": "2", "argument_method": '"cash"', "argument_urgent": "true"}

    tab = Tab(Client(shop), EDIT).press("Approve", **typed, argument_extra='{"a": 1}', note="OK.")
    model.script(ANSWER)
    shop.drain()

    assert shop.made == [(24, "\r\nA\r\nB ", None, 2, "cash", True, ["a\nb"], {"a": 1})]
    assert str(shop.made[0][0]) == "24.00"
    assert "Edited and approved by" in tab.text("#approval-1")
    assert "cash" in tab.text("[data-tool=refund] > .fields")
    assert shop.one(Change).text.startswith("Edited and approved")


@pytest.mark.parametrize(
    ("name", "typed", "error"),
    [("amount", "lots", "valid decimal"), ("tubs", "1,5", "not a number"), ("extra", "{", "JSON")],
)
def test_an_error_is_beside_its_field_and_keeps_what_was_typed(shop, name, typed, error):
    shop.ask()

    tab = Tab(Client(shop), EDIT).press("Approve", **{f"argument_{name}": typed})

    assert error in tab.text(f"#argument_{name}-error")
    assert (tab.value(f"argument_{name}"), shop.one(Approval).state) == ([typed], "pending")


def test_the_model_and_the_thread_get_a_rejections_note(shop, model):
    shop.ask()

    tab = Tab(Client(shop), f"{EDIT}/reject").press("Reject", note="Ask for a photo.")
    model.script(ANSWER)
    shop.drain()

    assert "Ask for a photo." in results(model)[0]
    assert "Ask for a photo." in tab.text("#approval-1")
    assert tab.text("[data-tool=refund] .badge") == "Rejected"
    assert (shop.made, shop.one(Change).text.split()[0]) == ([], "Rejected")


def test_approving_a_stale_card_does_nothing_and_says_why(shop):
    shop.ask(message_id=FIRST)
    tab = Tab(Client(shop), THREAD)
    shop.ask(ANSWER, body="Never mind.", headers={"In-Reply-To": FIRST})

    tab.press("Approve")
    shop.drain()

    assert "out of date. A new message came" in tab.text(".note.bad")
    assert tab.text("[data-tool=refund] .badge") == "Out of date"
    assert (shop.made, shop.all(Change), tab.page.select(".approval button")) == ([], [], [])


@pytest.mark.parametrize(
    ("amount", "badge", "words"),
    [("24.00", "Done", []), ("28.00", "Failed", ["Only <b>5.50</b> is left."])],
)
def test_an_approved_card_says_how_its_call_went(shop, model, amount, badge, words):
    shop.ask(call("refund", amount=amount))
    tab = Tab(Client(shop), THREAD).press("Approve")
    assert tab.text(".approval .badge") == "Still to be done"

    model.script(ANSWER)
    shop.drain()

    for path in (THREAD, EDIT):
        tab = Tab(Client(shop), path)
        assert tab.text(".approval .badge") == badge
        assert [one.text for one in tab.page.select(".approval .note")] == words
        assert bool(tab.page.select(".approval .ok")) == bool(shop.made)


def test_an_approved_call_whose_run_was_stopped_says_that_it_was_never_made(shop):
    shop.ask()
    Tab(Client(shop), THREAD).press("Approve")

    recovery.stop(shop.one(Approval).run, by="Sam")
    shop.db.session.commit()
    shop.drain()

    tab = Tab(Client(shop), THREAD)
    assert (tab.text(".approval .badge"), shop.made) == ("Never done", [])
    assert "Sam" in tab.text(".approval .note")


def test_an_approved_call_that_was_cut_off_claims_no_outcome(shop):
    shop.ask()
    Tab(Client(shop), THREAD).press("Approve")

    shop.one(Approval).step.state = StepState.STARTED
    shop.db.session.commit()
    shop.drain()

    tab = Tab(Client(shop), THREAD)
    assert tab.text(".approval .badge") == "Interrupted"
    assert "cannot tell whether" in tab.text(".approval .note")


def test_a_draft_leaves_as_it_was_edited(shop, relay):
    shop.sundae.drafts = True
    shop.ask(call("send_email", body="Hm.", attachments=["a.txt"]), files={"a.txt": "a"})
    assert "a.txt" in Tab(Client(shop), HOME).text("#drafts a.file")
    tab = Tab(Client(shop), EDIT).press("Send", subject="Other")
    assert "subject cannot be changed" in tab.text("#subject-1-error")

    Tab(Client(shop), EDIT).press("Send", body="Sorry!", cc="tom@example.org", attachments=[])
    shop.drain()

    assert [one.recipients for one in relay.mails] == [[MAYA, "tom@example.org"]]
    assert '"body": "Sorry!"' in shop.one(Approval).arguments
    assert '"attachments": []' in shop.one(Approval).arguments


def test_a_hand_off_is_listed_with_its_reason_and_summary(shop):
    shop.ask([call("hand_off", reason="She is angry.", summary="Two tubs melted."), ANSWER])

    assert "She is angry. Two tubs melted." in Tab(Client(shop), HOME).text("#with-people")


def test_the_queue_is_worked_by_key_and_no_update_takes_what_was_meant(shop, browser_page, request):
    for number in range(3):
        shop.ask(subject=f"Order {number}", body=f"Melted, {number}.")
    page, site = browser_page, Site(shop)
    request.addfinalizer(site.close)
    open_live(page, site.url + "/")
    page.set_viewport_size({"width": 390, "height": 900})
    assert_accessible(page)
    page.set_viewport_size({"width": 1440, "height": 960})

    page.keyboard.press("j")
    expect(page.locator("#approve-1")).to_be_enabled()
    with page.expect_event("load"):
        page.keyboard.down("a")
    expect(page.locator("#approve-2")).to_be_enabled()
    page.keyboard.down("a")  # still held, so a repeat
    page.keyboard.up("a")
    with page.expect_event("load"):
        page.keyboard.press("x")
    expect(page.locator("#live-status")).to_have_text("Live")
    page.get_by_label("Note").fill("Half typed")
    Tab(Client(shop), "/protege/approvals/2/reject").press("Reject")
    expect(page.locator("#verdict")).to_contain_text("no longer waiting")

    expect(page.get_by_label("Note")).to_have_value("Half typed")
    assert [one.state for one in shop.all(Approval)] == ["approved", "rejected", "pending"]
    page.set_viewport_size({"width": 390, "height": 900})
    page.goto(site.url + "/approvals/3")
    assert_accessible(page)


def test_no_other_card_slides_under_a_resting_pointer(shop, browser_page, request):
    for number in range(2):
        shop.ask(subject=f"Order {number}", body=f"Melted, {number}.")
    takeover.pause(by="Sam")  # or the run that is queued again would raise the alarm
    shop.db.session.commit()
    page, site = browser_page, Site(shop)
    request.addfinalizer(site.close)
    open_live(page, site.url + "/")
    expect(page.locator("#approve-1")).to_be_enabled()
    page.locator("#approve-1").hover()

    Tab(Client(shop), f"{EDIT}/reject").press("Reject")
    expect(page.locator("#nav-count")).to_have_text("1")
    page.mouse.down()
    page.mouse.up()

    expect(page.locator(".note.bad")).to_contain_text("has already rejected")
    assert [one.state for one in shop.all(Approval)] == ["rejected", "pending"]
