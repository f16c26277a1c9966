"""The views and filters of the thread list, bulk actions and their Undo, spam and blocks."""

import json
from datetime import timedelta
from io import BytesIO
from zipfile import ZipFile

import pytest
from playwright.sync_api import expect

from protege import Operator, privacy
from protege.models import BlockedSender, MemberAlert, Notice, Tag, UndoRecord
from protege.privacy import erasure
from protege.privacy.export import export
from protege.privacy.person import Person
from protege.rows import Arrival, Message, Run, Thread
from tests.console.conftest import serve  # noqa: F401
from tests.console.console import assert_accessible, open_live, words
from tests.console.filling import Tab
from tests.console.troubles import ANSWER, Desk
from tests.support.mail import MAYA, OPS, mail
from tests.support.model import call, say
from tests.support.signing import signed
from tests.support.tables import now

THREADS, SAM, KIM = "/protege/threads", "sam@thescoop.example", "kim@thescoop.example"
HAND_OFF = call("hand_off", reason="She is angry.", summary="Two tubs melted.")
MAIN_VIEWS = ("needs-a-person", "waiting", "with-a-persona", "snoozed", "closed")


class Inbox(Desk):
    """Sam and Kim are responders. Each thread's subject is also its first Message-ID."""

    def __init__(self, make_host, model, relay, **options):
        def authorize():
            return Operator(email=self.who, name=self.who[:3].title(), role="responder")

        super().__init__(make_host, model, relay, authorize=authorize, **options)
        for self.who in (KIM, SAM):
            self.client.page(THREADS)
        self.host.db.session.add(Tag(name="refund"))
        self.host.db.session.commit()

    def start(self, subject, *turns, **fields):
        fields |= {"subject": subject, "message_id": f"<{subject}@example.com>"}
        return self.run(*turns, **fields) if turns else self.host.receive(mail(**fields))

    def again(self, subject, body="Any news?"):
        answers = {"In-Reply-To": f"<{subject}@example.com>"}
        self.host.receive(mail(body=body, headers=answers))

    def thread(self, subject):
        return self.host.one(Thread, subject=subject)

    def open(self, subject):
        return Tab(self.client, f"{THREADS}/{self.thread(subject).id}")

    def listed(self, query):
        return Tab(self.client, f"{THREADS}?{query}").texts("[data-item] > .cut")

    def counts(self, query=""):
        return Tab(self.client, f"{THREADS}?{query}").texts("#thread-views b")

    def bulk(self, label, *subjects, tab=None):
        """Tick these threads, or else the whole page, and apply the action."""
        tab = tab or Tab(self.client, THREADS)
        action = next(one for one in tab.page.select("#bulk option") if words(one) == label)
        ticks = [tab.page.find(attrs={"aria-label": f"Tick {one}"})["value"] for one in subjects]
        page = [] if subjects else tab.page.select_one("#tick-page")["value"]
        return tab.press("Apply", action=action["value"], ticked=ticks, page=page)

    def everything(self):
        """Return what an Undo must put back."""
        self.host.db.session.expire_all()
        threads = [
            {column.key: getattr(one, column.key) for column in Thread.__table__.c}
            for one in self.host.all(Thread)
        ]
        return (
            threads,
            [(one.is_open, one.kept) for one in self.host.all(Message)],
            [(one.state, one.dismissed) for one in self.host.all(Run)],
            len(self.host.all(MemberAlert)),
            Tab(self.client, THREADS).texts("[data-item] > :not(:first-child)"),
        )


@pytest.fixture
def inbox(make_host, model, relay, request):
    has_url = "database_url" in request.fixturenames
    url = request.getfixturevalue("database_url") if has_url else None
    return Inbox(make_host, model, relay, database_url=url)


def said(tab):
    return tab.texts(".note[role=status]")


def test_every_thread_is_in_a_main_view_and_needs_a_person_agrees_with_needs_you(
    database_url, inbox
):
    for subject in ("Answered", "Done", "Later", "Taken"):
        inbox.start(subject, ANSWER, say(""))
    inbox.start("Chasing", [ANSWER, call("follow_up", note="Ask.", in_hours=72)], say(""))
    inbox.start("Angry", HAND_OFF, say(""))
    inbox.failed_run(subject="Failed")
    inbox.relay.refuse("gone@example.com", "550 No such user")
    inbox.start("Bounced", ANSWER, say(""), sender="gone@example.com")
    inbox.start("Away", sender="leo@example.org", headers={"Auto-Submitted": "auto-replied"})
    for subject in ("Junk", "Stopped", "Queued"):
        inbox.start(subject)
    inbox.open("Stopped").press("Take over").press("Give back")
    inbox.change(Run, Run.thread_id == inbox.thread("Stopped").id, state="stopped", due_at=None)
    inbox.bulk("Close", "Done")
    inbox.bulk("Snooze (in 3 hours)", "Later")
    inbox.bulk("Assign to Sam", "Taken")
    inbox.bulk("Mark as spam", "Junk")

    views = {name: set(inbox.listed(f"view={name}")) for name in MAIN_VIEWS}
    assert views == {
        "needs-a-person": {"Angry", "Failed", "Bounced", "Stopped"},
        "waiting": {"Answered", "Taken", "Away"},
        "with-a-persona": {"Chasing", "Queued"},
        "snoozed": {"Later"},
        "closed": {"Done", "Junk"},
    }
    assert set().union(*views.values()) == set(inbox.listed("")) == set(inbox.listed("view=odd"))
    needs_you = Tab(inbox.client, "/protege/").text("#needs")
    assert {one for one in inbox.listed("") if f" {one}" in needs_you} == views["needs-a-person"]
    assert (inbox.listed("view=mine"), inbox.listed("view=spam")) == (["Taken"], ["Junk"])
    assert inbox.counts() == ["4", "1", "4"]


@pytest.mark.parametrize("common_tag", [0, 5000])
def test_filters_combine_and_the_counts_follow_them(inbox, monkeypatch, common_tag):
    monkeypatch.setattr("protege.inbox.views._COMMON_TAG", common_tag)
    monkeypatch.setattr("protege.blueprints.threads.listing.Listing.max_counted", 2)
    inbox.host.persona("Scout", OPS)
    for subject in ("One", "Two"):
        inbox.start(subject, HAND_OFF, say(""))
    inbox.start("Three", HAND_OFF, say(""), to=OPS)
    inbox.bulk("Tag as refund", "One", "Three")
    inbox.bulk("Set priority to high", "One", "Two")
    inbox.bulk("Assign to Kim", "Two", "Three")

    assert inbox.listed("tag=1") == inbox.listed("tag=1&view=needs-a-person")[::-1]
    assert inbox.listed("tag=1&priority=high") == inbox.listed("view=unassigned") == ["One"]
    assert (
        inbox.listed(f"assignee={KIM}&persona=1")
        == inbox.listed(f"q=two&assignee={KIM}&priority=high")
        == ["Two"]
    )
    assert inbox.listed("priority=normal&tag=1&persona=2") == ["Three"]
    assert (inbox.counts(), inbox.counts("persona=2")) == (["2+", "0", "1"], ["1", "0", "0"])
    tab = Tab(inbox.client, THREADS)
    assert tab.text("#thread-2").endswith("Two With Kim Sundae High")
    assert tab.text("#thread-1").endswith("One Handed off Sundae High refund")


def test_work_views_page_through_the_most_urgent_threads_first(database_url, inbox, monkeypatch):
    for subject in ("Urgent", "Old", "New", "Low"):
        inbox.start(subject)
    inbox.bulk("Assign to Sam")
    inbox.bulk("Set priority to urgent", "Urgent")
    inbox.bulk("Set priority to low", "Low")
    monkeypatch.setattr("protege.blueprints.common.pagination.PAGE_SIZE", 1)

    tabs = [Tab(inbox.client, f"{THREADS}?view=mine")]
    while older := tabs[-1].page.select_one("[rel=next]"):
        tabs.append(Tab(inbox.client, older["href"]))
    assert [tab.text("[data-item] > .cut") for tab in tabs] == ["Urgent", "New", "Old", "Low"]


@pytest.mark.parametrize(
    "label",
    [
        *("Assign to Kim", "Tag as refund", "Set priority to urgent"),
        *("Snooze (tomorrow at 9:00)", "Close", "Mark as spam"),
    ],
)
def test_undo_restores_exactly_what_an_action_changed(inbox, label):
    inbox.start("Chasing", [ANSWER, call("follow_up", note="Ask.", in_hours=72)], say(""))
    inbox.start("Angry", HAND_OFF, say(""))
    inbox.failed_run(subject="Failed")
    inbox.start("Queued")
    inbox.bulk("Assign to Sam", "Angry")
    inbox.bulk("Tag as refund", "Angry")
    before = inbox.everything()

    tab = inbox.bulk(label)
    assert inbox.everything() != before
    assert said(tab.press("Undo"))[0].startswith("Undid the change to")
    assert inbox.everything() == before
    inbox.model.script(ANSWER, say(""))
    inbox.host.drain()
    assert len(inbox.relay.mails) == 2


def test_a_bulk_close_skips_unanswered_and_newer_mail_and_says_which(database_url, inbox):
    for subject in ("Done", "Busy"):
        inbox.start(subject, ANSWER, say(""))
    inbox.failed_run(subject="Failed")
    drawn = Tab(inbox.client, THREADS)
    inbox.again("Busy")

    assert said(inbox.bulk("Close", tab=drawn)) == [
        "Closed 1 thread. Undo",
        "Skipped “Busy”. New mail has come. Read it first.",
        "Skipped “Failed”. A customer has had no answer. Reply, or close it on its own page.",
    ]
    assert inbox.listed("view=closed") == ["Done"]
    assert inbox.log() == ["Closed thread 1."]


def test_an_old_list_cannot_overwrite_a_colleagues_assignment(inbox):
    inbox.start("One")
    drawn = Tab(inbox.client, THREADS)
    inbox.bulk("Assign to Kim")
    assert "has just changed" in said(inbox.bulk("Assign to Sam", tab=drawn))[0]
    assert inbox.thread("One").taken_by == KIM


def test_undo_leaves_what_new_mail_or_a_colleague_has_changed(database_url, inbox):
    for subject in ("Quiet", "Busy", "Taken"):
        inbox.start(subject, ANSWER, say(""))
    raised, closed = inbox.bulk("Set priority to high"), inbox.bulk("Close")
    inbox.again("Busy")
    inbox.who = KIM
    inbox.open("Taken").press("Take over")
    inbox.bulk("Set priority to low", "Taken")
    inbox.who = SAM

    assert said(closed.press("Undo"))[1].endswith("changed it since: “Busy”, “Taken”.")
    assert said(raised.press("Undo"))[0] == "Undid the change to 2 threads."
    assert (inbox.listed("view=closed"), inbox.thread("Taken").taken_by) == ([], KIM)
    assert [one.priority for one in inbox.host.all(Thread)] == ["normal", "normal", "low"]


def test_undo_works_once_for_its_own_operator_and_for_an_hour(inbox):
    inbox.start("Done", ANSWER, say(""))
    undo = inbox.bulk("Close").page.select_one(".undo form")["action"]
    inbox.who = KIM
    assert "Nothing was undone" in inbox.post(undo)
    inbox.who = SAM
    assert "Nothing was undone" in inbox.post(undo + "x")
    assert "Undid" in inbox.post(undo)

    closed_again = inbox.bulk("Close")
    assert "Nothing was undone" in inbox.post(undo)
    inbox.change(UndoRecord, created_at=now() - timedelta(minutes=61))
    assert "Nothing was undone" in said(closed_again.press("Undo"))[0]
    assert inbox.listed("view=closed") == ["Done"]
    privacy.prune()
    assert inbox.host.all(UndoRecord) == []


@pytest.mark.parametrize(
    ("form", "error"),
    [
        ({"action": "close"}, "No thread is ticked"),
        ({"action": "tag:9", "ticked": "1-1-1"}, "Choose an action"),
        ({"action": "close", "ticked": "1-x"}, "damaged"),
        ({"action": "spam", "ticked": ["1-1-1", "9-1-1"]}, "has been deleted"),
        ({"action": "close", "ticked": [f"{n}-1-1" for n in range(51)]}, "at most 50"),
    ],
)
def test_a_wrong_bulk_form_changes_nothing_and_says_why(inbox, form, error):
    inbox.start("One")
    assert error in said(Tab(inbox.client, THREADS).press("Apply", **form))[0]
    assert inbox.log() == []


def test_undoing_spam_says_that_its_draft_is_gone_and_lists_the_mail(inbox):
    inbox.persona.drafts = True
    inbox.host.db.session.commit()
    inbox.start("Pills", ANSWER)

    tab = inbox.open("Pills").press("Mark as spam")
    assert (inbox.listed("view=needs-a-person"), inbox.host.one(Run).state) == ([], "stopped")
    assert "drafts and actions cannot be brought back" in said(tab.press("Undo"))[1]
    assert (inbox.listed("view=needs-a-person"), inbox.relay.mails) == (["Pills"], [])


def test_more_mail_on_a_spam_thread_waits_unread_until_it_is_not_spam(database_url, inbox):
    inbox.start("Pills")
    stale = inbox.open("Pills")
    inbox.again("Pills")
    assert "New mail has come" in said(stale.press("Mark as spam"))[0]
    inbox.open("Pills").press("Mark as spam")
    inbox.again("Pills", body="More?")

    assert [run.state for run in inbox.host.all(Run)] == ["stopped", "stopped"]
    assert (inbox.listed("view=spam"), inbox.counts()[0]) == (["Pills"], "0")
    assert "is in Needs you" in said(inbox.open("Pills").press("Not spam"))[0]
    assert [(one.is_open, one.kept) for one in inbox.host.all(Message)] == [(True, None)] * 3
    assert (inbox.listed("view=spam"), inbox.listed("view=needs-a-person")) == ([], ["Pills"])


def test_not_spam_leaves_declined_mail_closed(inbox):
    inbox.start("Thanks", call("no_reply", reason="None is needed."))
    inbox.open("Thanks").press("Mark as spam").press("Not spam")
    assert inbox.listed("view=waiting") == ["Thanks"]


def test_the_answer_to_a_reply_on_a_spam_thread_is_read(inbox):
    inbox.start("Pills")
    inbox.open("Pills").press("Mark as spam").press("Send", mode="reply", body="Hi.", take_over=[])
    inbox.again("Pills")
    assert inbox.listed("view=with-a-persona") == ["Pills"]


def test_a_block_drops_one_address_silently_until_it_is_lifted(
    make_host, model, relay, dns, database_url
):
    inbox = Inbox(
        make_host, model, relay, database_url=database_url, PROTEGE_DNS_SERVER=dns.address
    )
    inbox.start("Pills", sender="*@example.com")
    inbox.start("Watches", sender="eve@example.com")
    assert said(inbox.open("Pills").press("Yes, block sender")) == ["Blocked *@example.com. Undo"]
    blocked = inbox.open("Watches").press("Yes, block sender")

    for sender in ("*@example.com", "Eve+2@example.com", MAYA):
        inbox.host.receive(signed(mail(sender), dns))
    inbox.host.receive(mail("form@example.org", headers={"Reply-To": "eve@example.com"}))
    inbox.host.receive(signed(mail("eve@example.com", "nobody@thescoop.example"), dns))
    arrivals = inbox.host.all(Arrival)[2:]
    assert " ".join(one.outcome for one in arrivals) == "dropped dropped accepted dropped refused"
    assert (inbox.host.all(Notice), any(one.needs_person for one in arrivals)) == ([], False)

    assert said(blocked.press("Undo")) == ["Unblocked eve@example.com."]
    inbox.host.receive(mail("eve@example.com"))
    assert inbox.host.all(Arrival)[-1].outcome == "accepted"
    assert (
        "Nobody is blocked" in Tab(inbox.client, "/protege/blocked-senders").press("Unblock").text()
    )


def test_a_block_never_hits_a_forms_address_or_our_own(inbox):
    inbox.start("Visitor", sender="site@example.org", headers={"Reply-To": "eve@example.com"})
    inbox.start("Nameless", sender="site@example.org")
    inbox.start("Program", sender="wordpress@example.net")
    inbox.start("Colleague", sender=KIM)

    for subject in ("Visitor", "Nameless", "Program", "Colleague"):
        inbox.open(subject).press("Yes, block sender")
    assert [one.address for one in inbox.host.all(BlockedSender)] == ["eve@example.com"]


def test_export_and_erasure_cover_blocks_and_undo_records(inbox):
    inbox.start("Angry", HAND_OFF, say(""))
    inbox.open("Angry").press("Mark as spam").press("Yes, block sender")

    files = ZipFile(BytesIO(b"".join(export(Person(MAYA)))))
    assert json.loads(files.read("blocks/1.json"))["address"] == MAYA
    assert json.loads(files.read("undo/1.json"))["hand_off_reason"] == "She is angry."
    erasure.erase(Person(MAYA))
    inbox.host.db.session.commit()
    assert inbox.host.all(BlockedSender) == inbox.host.all(UndoRecord) == []
    assert MAYA not in " ".join(inbox.log())


def test_ticks_survive_a_live_update(inbox, serve, browser_page):  # noqa: F811
    page, site = browser_page, serve(inbox.host)
    for subject in ("One", "Two"):
        inbox.start(subject, HAND_OFF, say(""))
    open_live(page, f"{site.url}/threads?view=unassigned")
    page.keyboard.type("jxjx")
    expect(page.get_by_label("Tick all on this page")).to_be_checked()
    page.get_by_label("Action for the ticked threads").select_option(label="Assign to Sam")

    inbox.start("Three", HAND_OFF, say(""))
    expect(page.locator("#thread-views b")).to_have_text(["3", "0", "3"])
    expect(page.get_by_label("Tick Three")).not_to_be_checked()
    expect(page.locator("#ticked-count")).to_have_text("2 ticked")
    assert_accessible(page)
    page.get_by_role("button", name="Apply").press("Enter")
    expect(page.locator("#thread-views b")).to_have_text(["3", "2", "1"])

    page.set_viewport_size({"width": 390, "height": 800})
    assert_accessible(page)
    page.get_by_role("button", name="Undo").click()
    expect(page.locator("#thread-views b")).to_have_text(["3", "0", "3"])
