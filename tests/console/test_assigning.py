"""Assigning threads by hand and by turns, mentions in notes, and the alerts that they cause."""

import json
from datetime import timedelta
from io import BytesIO
from zipfile import ZipFile

import pytest
from flask import request
from playwright.sync_api import expect

from protege import Operator
from protege.core import thread_states
from protege.inbox import alerts, member_alerts, mentions, snoozing, takeover, team
from protege.privacy import prune
from protege.rows import Message, Run, Thread
from tests.console.console import EMAIL, Client, assert_accessible, counting_queries, open_live
from tests.console.filling import Tab, at_once
from tests.core.states.counter import ANSWER, HAND_OFF, STOP
from tests.support.mail import MAYA, SUPPORT, mail
from tests.support.tables import Member, MemberAlert, Notice, now

SAM, ROBIN, KIM = "sam@staff.example", "robin@staff.example", "kim@staff.example"
THREAD, TEAM, ALERTS = "/protege/threads/1", "/protege/team", "/protege/alerts"
CONSOLE = "https://thescoop.example/protege"
LOGINS = {
    "sam": Operator(email=SAM, name="Sam Park", role="admin"),
    "robin": Operator(email="Robin@Staff.example", name="Robin Lee", role="responder"),
    "kim": KIM,
    "seven": "User 7",
    "shared": SUPPORT,
}


class Office:
    """A host with its own login. Sam and Robin have used the console, and Maya has written."""

    def __init__(self, make_host, model, **options):
        options |= {"PROTEGE_CONSOLE_URL": CONSOLE, "PROTEGE_ASSETS_URL": "/vendor"}
        self.host = make_host(authorize=lambda: LOGINS[request.cookies["who"]], **options)
        self.host.persona()
        self.model = model
        self.sam, self.robin = self.sign_in("sam"), self.sign_in("robin")
        self.host.receive(mail(subject="Melted tubs", message_id="<1@example.com>"))

    def sign_in(self, who):
        client = Client(self.host)
        client.set_cookie("who", who)
        client.page("/protege/status")
        return client

    def assign(self, to):
        return Tab(self.sam, THREAD).press("Assign to me", to=to)

    def note(self, body):
        return Tab(self.sam, THREAD).press("Send", mode="note", body=body)

    def assignees(self):
        return [thread.taken_by for thread in self.host.all(Thread)]

    def mail_alerts(self):
        self.host.db.session.commit()
        member_alerts.tick()
        self.host.drain()


def unread(client):
    return Tab(client, "/protege/status").text("#nav-alerts")


@pytest.fixture
def office(make_host, model):
    return Office(make_host, model)


def test_a_hosts_user_joins_the_team_once_and_in_lower_case(office):
    with counting_queries(office.host, with_joining=True) as queries:
        office.robin.page("/protege/threads")
    assert all(query.startswith(("SELECT", "WITH")) for query in queries)
    found = [(one.email, one.name, one.role) for one in team.members()]
    assert found == [(ROBIN, "Robin Lee", "responder"), (SAM, "Sam Park", "admin")]


def test_the_assignee_gets_the_thread_an_alert_and_one_mail_with_no_customer_text(office, relay):
    tab = Tab(office.sam, THREAD).press(f"Robin Lee {ROBIN}")
    assert tab.text("#standing").startswith("Robin Lee has this thread.")
    assert (office.host.one(Thread).awaits_person, office.host.one(Run).state) == (True, "stopped")
    assert (unread(office.robin), unread(office.sam)) == ("1", "")
    assert "Sam Park assigned thread 1 to you." in Tab(office.robin, ALERTS).text("#alerts")

    office.mail_alerts()
    office.mail_alerts()
    [sent] = relay.mails
    assert sent["To"] == ROBIN
    assert f"{CONSOLE}/threads/1".encode() in sent.raw
    assert not any(word.encode() in sent.raw for word in (MAYA, "Melted"))

    office.robin.get(THREAD, headers={"HX-Request": "true"})
    assert unread(office.robin) == "1"
    assert Tab(office.robin, THREAD).text("#standing").startswith("You have this thread.")
    assert unread(office.robin) == ""

    office.host.receive(mail(ROBIN, subject=f"Fwd: {sent['Subject']}"))
    assert len(office.host.all(Run)) == 1


def test_assigning_to_me_alerts_nobody_and_to_nobody_leaves_it_waiting_for_a_person(office):
    tab = Tab(office.sam, THREAD).press("Assign to me").press("Nobody It waits for a person")
    assert tab.text("#standing").startswith("This thread is not assigned to anyone.")
    assert "Melted tubs" in Tab(office.sam, "/protege/").text()
    assert (office.assignees(), office.host.all(MemberAlert)) == ([None], [])
    assert "not on the team" in office.assign("eve@example.net").text(".note.bad")


@pytest.mark.parametrize("button", ["Assign to me", "Take over", "Give back"])
def test_a_stale_button_does_not_undo_a_colleagues_assignment(office, button):
    kim = office.sign_in("kim")
    office.assign(ROBIN)
    stale = Tab(office.sam, THREAD)
    Tab(kim, THREAD).press("Take over")
    assert f"was assigned to {KIM} after you opened" in stale.press(button).text(".note.bad")
    assert office.assignees() == [KIM]
    stale.press(button)
    assert office.assignees() == [None if button == "Give back" else SAM]


def test_give_back_in_needs_you_does_not_undo_a_colleagues_assignment(office):
    office.assign(SAM)
    office.host.receive(mail(headers={"In-Reply-To": "<1@example.com>"}))
    stale = Tab(office.sam, "/protege/")
    Tab(office.robin, THREAD).press("Take over")
    assert "was assigned to Robin Lee after" in stale.press("Give back").text(".note.bad")
    assert office.assignees() == [ROBIN]


def test_a_colleagues_reply_is_shown_under_their_name_and_the_one_they_signed(office):
    stale = Tab(office.sam, THREAD)
    Tab(office.robin, THREAD).press("Send", mode="reply", body="Sorry.", signed_as="Rob")
    stale.press("Send", mode="reply", body="Hello.")
    assert stale.text("#missed").startswith(f"Robin Lee has already replied to {MAYA}")
    assert stale.text("#message-2").startswith("Robin Lee Operator as Rob ")
    assert stale.text("#standing").endswith("Sundae will not reply until it is given back.")


def test_a_reply_from_an_old_page_leaves_the_thread_with_its_new_assignee(office):
    stale = Tab(office.sam, THREAD).press("Take over")
    Tab(office.robin, THREAD).press("Take over")
    stale.press("Send", mode="reply", body="Sorry.")
    assert (office.assignees(), office.host.all(Message)[-1].text) == ([ROBIN], "Sorry.")


def test_many_alerts_make_one_mail_and_do_not_delay_needs_you_alerts(make_host, model, relay):
    office = Office(make_host, model, PROTEGE_ALERT_TO=SAM)
    for number in range(21):
        office.host.receive(mail(f"buyer{number}@example.com"))
    for thread in office.host.all(Thread):
        takeover.assign(thread, to=ROBIN, by=SAM)
    office.host.db.session.commit()
    member_alerts.tick()
    alerts.tick()
    office.host.drain()
    assert sorted((one["To"], one["Subject"]) for one in relay.mails) == [
        (ROBIN, "Protege needs you: 22 new alerts"),
        (SAM, "Protege needs you: 22 new"),
    ]
    Tab(office.robin, ALERTS).press("Mark all as read")
    assert unread(office.robin) == ""


@pytest.mark.parametrize("who", ["seven", "shared"])
def test_no_alert_is_mailed_to_a_user_name_or_to_a_persona(office, who):
    client = office.sign_in(who)
    office.assign(LOGINS[who])
    office.mail_alerts()
    assert (unread(client), office.host.all(Notice)) == ("1", [])


def test_new_mail_alerts_the_assignee_once_and_a_read_alert_is_not_mailed(office):
    Tab(office.robin, THREAD).press("Take over")
    for body in ("Hello?", "Anyone?"):
        office.host.receive(mail(body=body, headers={"In-Reply-To": "<1@example.com>"}))
    assert Tab(office.robin, ALERTS).texts("#alerts b") == ["New mail has arrived on thread 1."]
    office.robin.page(THREAD)
    office.mail_alerts()
    assert office.host.all(Notice) == []


def test_the_end_of_a_snooze_alerts_the_assignee(office):
    thread = office.host.one(Thread)
    snoozing.snooze(thread, by=ROBIN, until=now() + timedelta(hours=1))
    thread.snoozed_until = now()
    office.host.db.session.commit()
    snoozing.tick()
    assert Tab(office.robin, ALERTS).texts("#alerts b") == ["The snooze on thread 1 has ended."]


def test_hand_offs_go_by_turns_and_each_customer_still_gets_a_goodbye(office, model, relay):
    def hand_off(sender=None):
        if sender:
            office.host.receive(mail(sender))
        model.script(HAND_OFF, ANSWER, STOP)
        office.host.drain()

    office.sign_in("kim")
    hand_off()
    Tab(office.robin, TEAM).press("Make available")
    team.set_takes_turns(SAM, True)
    office.host.db.session.commit()
    for name in "abc":
        hand_off(f"{name}@example.com")
    assert office.assignees() == [None, SAM, ROBIN, SAM]
    assert len(relay.mails) == 4
    assert {run.state for run in office.host.all(Run)} == {"handed_off"}
    assert "it was your turn" in Tab(office.robin, ALERTS).text("#alerts")
    assert "Handed off" in Tab(office.robin, "/protege/threads/3").text("#hand-off")
    assert "Assigned to Robin Lee. She asks." in Tab(office.sam, "/protege/").text()


def test_hand_offs_at_the_same_moment_take_different_turns(make_host, model, database_url):
    office = Office(make_host, model, database_url=database_url)
    office.host.receive(mail("leo@example.org"))
    for email in (SAM, ROBIN):
        team.set_takes_turns(email, True)
    office.host.db.session.commit()

    def hand_off(run_id):
        with office.host.app.app_context():
            session = office.host.db.session
            thread_states.hand_off(session.get(Run, run_id), reason="Why.", summary="What.")
            session.commit()

    at_once([lambda: hand_off(1), lambda: hand_off(2)])
    assert sorted(office.assignees()) == [ROBIN, SAM]


def test_a_responder_changes_only_their_own_turns(office):
    tab = Tab(office.robin, TEAM)
    assert tab.texts("main form button") == ["Make available"]
    data = {"csrf_token": office.robin.token(TEAM), "available": "yes"}
    assert office.robin.post(f"{TEAM}/1/turns", data=data).status_code == 403
    assert not any(one.takes_turns for one in office.host.all(Member))


def test_the_threads_of_someone_who_left_wait_for_a_person(office):
    Tab(office.robin, THREAD).press("Send", mode="reply", body="Sorry.")
    office.note("@robin")
    Tab(office.sam, TEAM).press("Yes, remove")
    assert (office.assignees(), office.host.one(Thread).awaits_person) == ([None], True)
    assert [one.email for one in office.host.all(Member)] == [SAM]


def test_an_account_is_on_the_team_until_it_is_removed(locked_host):
    accounts = locked_host.agents.authorize
    accounts.add(KIM, "a long password", name="Kim")
    locked_host.persona()
    locked_host.receive(mail())
    client = Client(locked_host)
    client.sign_in()
    Tab(client, THREAD).press(f"Kim {KIM}")
    assert locked_host.one(Thread).taken_by == KIM
    accounts.remove(KIM)
    assert (locked_host.one(Thread).taken_by, locked_host.one(Member).email) == (None, EMAIL)


@pytest.mark.parametrize(
    ("text", "named", "problem"),
    [
        ("@robin, look", [ROBIN], ""),
        ("Ask (@Robin). It is @robin's.", [ROBIN, ROBIN], ""),
        ("@ROBIN@staff.example.", [ROBIN], ""),
        ("@robin/@User7!", [ROBIN, "User 7"], ""),
        ("@zoë", ["z@staff.example"], ""),
        (f"{ROBIN}, me@robin.example, https://social.example/@robin, @5pm, @ noon", [], ""),
        ("@robin@other.example", [], "@robin@other.example is not on the team"),
        ("@kim", [], f"Write @{KIM} or @kim@other.example."),
        (f"@{KIM}", [KIM], ""),
    ],
)
def test_a_mention_names_one_member(text, named, problem):
    names = {ROBIN: "", KIM: "", "kim@other.example": "", "User 7": "", "z@staff.example": "Zoë B"}
    members = [Member(email=email, name=name) for email, name in names.items()]
    pieces, said = mentions.split(text, members), "".join(mentions.problems(text, members))
    assert [piece.member.email for piece in pieces if piece.member] == named
    assert "".join(piece.text for piece in pieces) == text
    assert problem in said if problem else not said


def test_a_note_alerts_whom_it_mentions_and_stays_text(office):
    tab = office.note("<b>@Robin</b>, @sam and @nobody")
    assert tab.texts(".memo mark") == ["@Robin", "@sam"]
    assert tab.page.select_one(".memo .text").get_text() == "<b>@Robin</b>, @sam and @nobody"
    assert "The note was saved. @nobody is not on the team" in tab.text()
    assert (unread(office.robin), unread(office.sam), office.assignees()) == ("1", "", [None])


def test_export_erasure_and_retention_cover_the_team_and_its_alerts(office):
    def post(path, address):
        data = {"csrf_token": office.sam.token(TEAM), "again": address}
        return office.sam.post(f"/protege/personal-data{path}?address={address}", data=data)

    office.sign_in("kim")
    office.assign(ROBIN)
    Tab(office.robin, THREAD).press("Send", mode="note", body="@kim @sam")
    exported = json.loads(ZipFile(BytesIO(post("/export", ROBIN).data)).read("team/2.json"))
    assert (exported["name"], exported["alerts"][0]["kind"]) == ("Robin Lee", "assigned")

    post("", ROBIN)
    assert [one.email for one in office.host.all(Member)] == [SAM, KIM]
    assert office.assignees() == [None]
    assert [ROBIN in one.actor for one in office.host.all(MemberAlert)] == [False, False]

    office.host.all(MemberAlert)[0].created_at = now() - timedelta(days=91)
    office.host.db.session.commit()
    assert prune()["alert"] == 1
    post("", MAYA)
    assert office.host.all(MemberAlert) == []


def test_assigning_and_mentioning_work_by_keyboard(office, serve, browser_page):
    page, site = browser_page, serve(office.host)
    page.context.add_cookies([{"name": "who", "value": "sam", "url": site.origin}])
    open_live(page, f"{site.url}/threads/1?mode=note")
    page.keyboard.press("r")
    page.keyboard.type("Ask @le")
    expect(page.get_by_role("option", name="Robin Lee @Robin")).to_be_visible()
    assert_accessible(page)
    page.keyboard.press("Enter")
    expect(page.locator("#body")).to_have_value("Ask @Robin ")
    page.keyboard.press("Control+Enter")
    expect(page.locator(".memo mark")).to_have_text("@Robin")

    expect(page.locator("#live-status")).to_have_text("Live")
    page.keyboard.press("a")
    expect(page.get_by_role("button", name="Assign to me")).to_be_focused()
    assert_accessible(page)
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("#assignee-name")).to_have_text("Robin Lee")
