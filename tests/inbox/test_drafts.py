"""Reading, editing, sending back and sending drafts, and what opens next."""

from io import BytesIO

import pytest
from bs4 import BeautifulSoup
from playwright.sync_api import expect

from protege import privacy
from protege.inbox import team
from protege.models import Attachment, Role, Thread, now
from protege.models.thread import Priority
from tests.console.console import Site, assert_accessible, counting_queries, open_live, soup, words
from tests.console.filling import Tab, values
from tests.core.states.counter import ANSWER, HAND_OFF, REFUND, STOP, Counter, write
from tests.gateway.acts import verified
from tests.privacy.customers import age, erase
from tests.privacy.test_export import exported
from tests.support.mail import MAYA
from tests.support.model import call
from tests.support.prompts import results
from tests.support.tables import Approval

STRANGER = "eve@example.net"


@pytest.fixture
def desk(make_host, model, relay):
    made = Counter(make_host, model, PROTEGE_ASSETS_URL="/vendor", PROTEGE_MAX_FILES=2)
    made.sundae.drafts = True
    return made


@pytest.fixture
def use_layout(tmp_path):
    (folder := tmp_path / "templates/protege").mkdir(parents=True, exist_ok=True)
    return (folder / "mail_layout.html").write_text


def ask(desk, subject, *turns, **fields):
    desk.host.receive(verified(subject=subject, body=f"About {subject}.", **fields))
    desk.work(*turns or [ANSWER])


def upload(name, content=b"Pistachio"):
    return BytesIO(content), name


def stored_files(tmp_path, content):
    return [one for one in tmp_path.rglob("*") if one.is_file() and one.read_bytes() == content]


def test_the_preview_is_the_mail_that_is_sent(desk, relay, use_layout):
    use_layout("<h1>The Scoop</h1><script>x()</script>{{ body }}{{ signature }}<p>Since 1987</p>")
    desk.sundae.signature = "*Sundae* at The Scoop"
    body = "<think>Annoyed.</think>See **[shop.example](https://other.example/a?b=1&c=2)**."
    desk.open(call("send_email", body=body))
    tab = desk.tab()

    framed = desk.client.get(tab.page.select_one(".approval iframe")["src"])
    assert "https://other.example/a?b=1&c=2" in tab.text(".approval .links")
    heading = tab.texts(".approval .heading dd")
    tab.press("Send")
    desk.work()

    [sent], shown = relay.mails, soup(framed).body
    assert heading == [sent["From"], sent["To"], sent["Subject"]]
    assert shown.select_one("details blockquote")
    shown.summary.decompose()
    assert words(shown) == words(BeautifulSoup(sent.html, "html.parser"))
    assert words(shown).startswith("The Scoop See shop.example . Sundae at The Scoop Since 1987")
    assert not shown.script
    assert "allow-scripts" not in framed.headers["Content-Security-Policy"]


def test_remote_images_wait_to_be_asked_for_and_never_share_our_origin(desk, use_layout):
    use_layout('<img src="https://shop.example/logo.png">{{ body }}')
    desk.open(ANSWER)

    plain, asked = (
        desk.client.get(f"/protege/approvals/1/html{q}") for q in ("", "?images=remote")
    )

    assert ("logo.png" in plain.text, "logo.png" in asked.text) == (False, True)
    assert "allow-same-origin" not in asked.headers["Content-Security-Policy"]


def test_a_broken_layout_is_left_out_of_the_preview_as_it_is_of_the_mail(desk, use_layout):
    use_layout("{{ 1 / 0 }}")
    desk.open(ANSWER)

    assert "Done." in desk.client.page("/protege/approvals/1/html").text


def test_more_drafts_with_files_take_no_more_queries(desk):
    counts = []
    for number in range(3):
        draft = call("send_email", body="Here.", attachments=["a.txt"])
        ask(desk, f"Order {number}", draft, files={"a.txt": "a"})
        with counting_queries(desk.host) as made:
            page = desk.client.page("/protege/?group=drafts")
        counts.append(len(made))

    assert (len(page.select("a.file")), counts[1]) == (3, counts[2])


def test_an_edit_can_be_previewed_without_sending_it(desk):
    desk.open(ANSWER)
    form = desk.tab("approvals/1").page.select_one("[data-editor]")
    url = form.select_one("[data-preview]")["formaction"]

    shown = desk.client.post(url, data=values(form) | {"body": "**Sorry**"})
    refused = desk.client.post(url, data=values(form) | {"to": "nobody"})

    assert soup(shown).strong.text == "Sorry"
    assert "is not an email address" in refused.text
    assert desk.host.one(Approval).state == "pending"


def test_an_added_file_goes_once_beside_the_drafts_own_of_the_same_name(desk, relay, tmp_path):
    ask(desk, "Menu", call("send_email", body="Hi", attachments=["a.txt"]), files={"a.txt": "Old"})
    for tab in [desk.tab("approvals/1"), desk.tab("approvals/1")]:
        tab.press("Send", uploads=upload("a.txt"))
    desk.work()

    [sent] = relay.mails
    contents = [one.get_payload(decode=True).strip() for one in sent.message.iter_attachments()]
    assert contents == [b"Old", b"Pistachio"]
    assert "Sam has already approved" in tab.text()
    assert desk.host.one(Approval).edited_arguments
    assert stored_files(tmp_path, b"Pistachio")

    erase(desk.host, MAYA)
    assert (desk.host.all(Attachment), stored_files(tmp_path, b"Pistachio")) == ([], [])


def test_an_added_file_is_exported_and_then_pruned_with_its_thread(make_host, model, tmp_path):
    desk = Counter(make_host, model, PROTEGE_KEEP_THREADS_DAYS=7)
    desk.sundae.drafts = True
    desk.open(ANSWER)
    desk.tab("approvals/1").press("Send", uploads=upload("a.txt"))
    desk.work(STOP)
    assert b"Pistachio" in exported().values()

    age(desk.host, 10)
    privacy.prune()
    desk.work()

    assert (desk.host.all(Attachment), stored_files(tmp_path, b"Pistachio")) == ([], [])


def test_a_file_added_for_someone_else_cannot_be_read_for_the_customer(desk, relay, model):
    desk.sundae.drafts = False
    desk.open(write(STRANGER), ANSWER, STOP)
    desk.tab("approvals/1").press("Send", uploads=upload("prices.txt"))
    desk.receive()
    desk.work(call("send_email", body="Look.", attachments=["#1"]), ANSWER, STOP)

    assert [one.recipients for one in relay.mails if one.files] == [[STRANGER]]
    assert any("no such file" in one for one in results(model))


@pytest.mark.parametrize(
    ("typed", "count", "error"),
    [({"subject": "Other"}, 1, "cannot be changed"), ({}, 2, "3 files; the limit is 2")],
)
def test_a_refused_edit_stores_no_file(desk, tmp_path, typed, count, error):
    ask(desk, "Menu", call("send_email", body="Hi", attachments=["a.txt"]), files={"a.txt": "Old"})

    files = [upload(f"{number}.txt") for number in range(count)]
    tab = desk.tab("approvals/1").press("Send", body="Mine", uploads=files, **typed)

    assert error in tab.text(".error")
    assert "Attach your files again: 0.txt" in tab.text()
    assert (tab.value("body"), stored_files(tmp_path, b"Pistachio")) == (["Mine"], [])


def test_an_edit_that_changes_nothing_counts_as_unedited(desk):
    desk.open(ANSWER)

    desk.tab("approvals/1").press("Send", body="Done.\r\n", to=f" {MAYA} ", uploads=upload("", b""))

    approval = desk.host.one(Approval)
    assert (approval.state, approval.edited_arguments) == ("approved", None)


@pytest.mark.parametrize("is_taken", [False, True])
def test_a_new_draft_waits_although_drafts_are_off_by_then(desk, relay, model, is_taken):
    desk.open(ANSWER)
    desk.sundae.drafts = False
    if is_taken:
        desk.tab().press("Take over")

    tab = desk.tab("approvals/1/redraft").press("Redraft", note=" ")
    assert "Say what should change" in tab.text(".error")
    tab.press("Redraft", note="Say sorry.")
    desk.work(call("send_email", body="Sorry."))

    assert "Say sorry." in results(model)[0]
    assert [one.state for one in desk.host.all(Approval)] == ["rejected", "pending"]
    assert "Sent back for a new draft by Sam" in desk.tab().text("#approval-1")
    assert relay.mails == []
    desk.tab().press("Send")
    desk.work()
    assert ([one.text for one in relay.mails], desk.states()) == (["Sorry."], ["replied"])
    assert desk.needs() == {}


def test_mail_that_is_held_for_its_recipient_can_be_redrafted(desk, relay, model):
    desk.open(write(STRANGER), STOP)

    desk.tab("approvals/1/redraft").press("Redraft", note="Ask for a price.")
    desk.work(call("send_email", to=[STRANGER], body="How much?"), STOP)

    assert [one.state for one in desk.host.all(Approval)] == ["rejected", "pending"]
    assert "Ask for a price." in str(model.requests[-1])
    assert relay.mails == []


def test_held_mail_whose_run_has_ended_cannot_be_redrafted(desk):
    desk.sundae.drafts = False
    desk.open(write(STRANGER), ANSWER, STOP)

    tab = desk.tab("approvals/1/redraft").press("Redraft", note="Ask for a price.")

    assert "Sundae has finished the work" in tab.text(".note.bad")
    assert desk.host.one(Approval).state == "pending"


def test_redraft_says_why_it_cannot(desk):
    desk.open(ANSWER)
    desk.sundae.active = False

    tab = desk.tab("approvals/1/redraft").press("Redraft", note="Shorter.")

    assert "Sundae is deactivated" in tab.text(".note.bad")
    assert (tab.value("note"), desk.host.one(Approval).state) == (["Shorter."], "pending")


def test_after_a_plain_rejection_the_customer_is_still_listed(desk):
    desk.open(ANSWER)

    desk.tab("approvals/1/reject").press("Reject")
    desk.work(STOP, STOP)

    assert desk.needs() == {"unanswered": [MAYA]}


def test_send_opens_the_most_urgent_and_then_the_oldest_free_thread(
    make_host, model, relay, database_url
):
    desk = Counter(make_host, model, database_url=database_url)
    desk.sundae.drafts = True
    for subject in ("First", "Kim's", "Snoozed", "Old", "New", "Urgent"):
        ask(desk, subject)
    team.record("Kim", name="", role=Role.RESPONDER)
    _, kims, snoozed, old, _, urgent = desk.host.all(Thread)
    kims.taken_by, snoozed.taken_by, old.taken_by = "Kim", "Sam", "Sam"
    kims.taken_at = snoozed.taken_at = old.taken_at = snoozed.snoozed_at = now()
    urgent.priority, old.awaits_person = Priority.URGENT, True

    tab = desk.tab().press("Send")
    assert f"You sent “Re: First” to {MAYA}." in tab.text("#sent")
    assert tab.page.select_one("#sent a")["href"] == "/protege/threads/1#approval-1"
    opened = [tab.text("h1"), *(tab.press("Send").text("h1") for _ in range(3))]

    assert opened == ["Urgent", "Old", "New", "Needs you"]


def test_send_stays_on_a_thread_that_still_needs_a_person_and_in_needs_you(desk):
    ask(desk, "Other")
    ask(desk, "Angry", [HAND_OFF, ANSWER])
    ask(desk, "Third")

    assert "still needs you" in desk.tab("threads/2").press("Send").text("#sent")
    assert desk.tab("").press("Send").path == "/protege/"


def test_send_and_next_sends_a_reply_and_moves_on(desk, relay):
    ask(desk, "Angry", HAND_OFF, STOP)
    ask(desk, "Melted", REFUND)

    tab = desk.tab().press("Send and next", mode="reply", body="Sorry.")
    desk.work()

    assert (tab.text("h1"), [one.text for one in relay.mails]) == ("Melted", ["Sorry."])


def test_drafts_are_edited_in_place_and_no_text_is_lost(desk, relay, browser_page, request):
    for subject in ("One", "Two", "Three", "Four"):
        ask(desk, subject, call("send_email", body="Hello.\n\n" * 6 + "[Menu](https://a.example)"))
    page, site = browser_page, Site(desk.host)
    request.addfinalizer(site.close)
    text = page.get_by_label("Text", exact=True)
    open_live(page, site.url + "/threads/1?view=unassigned")
    expect(page.locator("#draft-1[style]")).to_be_visible()
    page.get_by_role("link", name="Edit", exact=True).click()
    text.fill("**Mine**")
    page.reload()
    expect(text).to_have_value("**Mine**")
    page.get_by_role("button", name="Preview").click()
    expect(page.frame_locator(".editor iframe").locator("strong")).to_have_text("Mine")
    page.set_viewport_size({"width": 390, "height": 900})
    assert_accessible(page)
    page.set_viewport_size({"width": 1440, "height": 960})

    menu = {"name": "menu.txt", "mimeType": "text/plain", "buffer": b"Pistachio"}
    page.get_by_label("Add files to the draft").set_input_files(menu)
    page.get_by_label("Cc").fill("nobody")
    text.press("Control+Enter")
    expect(page.locator("#cc-1-error")).to_be_visible()
    page.get_by_label("Cc").fill("")
    text.press("Control+Enter")
    expect(page.locator("h1")).to_have_text("Two")
    expect(page.locator("#thread-views [aria-current]")).to_contain_text("Unassigned")
    expect(page.locator("#approve-2")).to_be_enabled()
    page.locator("#approve-2").dispatch_event("click", {"detail": 2})

    open_live(page, site.url + "/")
    page.locator("#approval-2").get_by_role("link", name="Edit").click()
    text.fill("")
    text.press_sequentially("a text")
    Tab(desk.client, "/protege/approvals/2/reject").press("Reject")
    expect(page.locator("#verdict-2")).to_contain_text("Sam has already rejected this draft.")
    expect(text).to_have_value("a text")

    page.locator("#approval-3").get_by_role("link", name="Redraft").click()
    page.locator("#approval-3").get_by_role("link", name="Cancel").click()
    page.reload()
    page.locator("#approve-3").click()
    expect(page.locator("#drafts-4 [data-item]")).to_be_focused()
    desk.work(STOP, STOP, STOP, STOP)
    assert [(one.text, len(one.files)) for one in relay.mails if one["Subject"] != "Re: Three"] == [
        ("Mine", 1)
    ]


def test_the_next_draft_opens_in_view_on_a_laptop(desk, browser_page, request):
    for subject in ("One", "Two"):
        desk.host.receive(verified(subject=subject, body="A line.\n" * 40))
        desk.work(ANSWER)
    page, site = browser_page, Site(desk.host)
    request.addfinalizer(site.close)
    page.set_viewport_size({"width": 1400, "height": 720})
    page.goto(site.url + "/threads/1")
    page.get_by_role("link", name="Edit", exact=True).click()

    page.get_by_label("Text", exact=True).press("Control+Enter")

    expect(page.locator("#approve-2")).to_be_in_viewport()
    expect(page.get_by_role("button", name="Send", exact=True)).to_have_count(1)
    page.get_by_label("Message", exact=True).click()
    expect(page.get_by_role("button", name="Saved replies")).to_be_visible()
