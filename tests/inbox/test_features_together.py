"""No customer is dropped where spam, blocks, snoozes, Undo and the team meet."""

import pytest

from protege import gateway
from protege.inbox import team
from protege.models import BlockedSender
from protege.privacy import erasure
from protege.privacy.person import Person
from protege.rows import Message, Thread
from tests.console.filling import Tab
from tests.console.troubles import ANSWER
from tests.gateway.acts import STAMPED, stamped
from tests.inbox.test_views import HAND_OFF, KIM, SAM, THREADS, Inbox, said
from tests.support.mail import MAYA, SUPPORT, mail
from tests.support.model import call, say

SUPPLIER, LEO = "orders@creamery.example", "leo@example.com"


@pytest.fixture
def inbox(make_host, model, relay, request):
    has_url = "database_url" in request.fixturenames
    url = request.getfixturevalue("database_url") if has_url else None
    return Inbox(make_host, model, relay, database_url=url, **STAMPED)


def verified(inbox, subject, sender=MAYA, **fields):
    inbox.host.receive(stamped(mail(sender, subject=subject, **fields)))


def ask_the_supplier(inbox):
    """Start the thread Order with a linked thread, and return a function that answers on that."""
    inbox.persona.instructions = f"Our supplier is {SUPPLIER}."
    inbox.host.db.session.commit()
    question = call("send_email", to=[SUPPLIER], subject="Stock", body="Is it back?")
    inbox.start("Order", question, ANSWER, say(""))
    headers = {"In-Reply-To": inbox.host.one(Message, thread_id=2).mail_id}
    return lambda: inbox.host.receive(mail(SUPPLIER, headers=headers))


@pytest.mark.parametrize("real", [MAYA, MAYA.replace("@", "+shop@")])
def test_forged_mail_cannot_get_a_verified_customer_blocked(inbox, real):
    verified(inbox, "Real", real)
    inbox.start("Forged")
    inbox.start("Form", sender="eve@example.org", headers={"Reply-To": MAYA})

    for subject in ("Forged", "Form"):
        assert "may be forged" in said(inbox.open(subject).press("Yes, block sender"))[0]
    inbox.open("Real").press("Yes, block sender")
    assert [one.address for one in inbox.host.all(BlockedSender)] == [real]


def test_a_customer_is_not_blocked_from_a_thread_that_they_never_wrote_on(inbox):
    ask_the_supplier(inbox)
    gateway.message(to=SUPPORT, subject="In the app", body="Help.", on_behalf_of=LEO)
    inbox.host.db.session.commit()

    for subject in ("Stock", "In the app"):
        assert "sent no mail" in said(inbox.open(subject).press("Yes, block sender"))[0]
    assert inbox.host.all(BlockedSender) == []


def test_the_real_customer_is_heard_on_a_thread_that_a_forger_got_marked_as_spam(inbox):
    inbox.start("Forged")
    inbox.open("Forged").press("Mark as spam")
    verified(inbox, "Not me", headers={"In-Reply-To": "<Forged@example.com>"})
    assert (inbox.listed("view=spam"), inbox.listed("view=with-a-persona")) == ([], ["Forged"])


def test_spam_from_a_second_sender_does_not_close_the_first_senders_mail(inbox):
    verified(inbox, "Order", message_id="<1@example.com>", headers={"Cc": LEO})
    verified(inbox, "Pills", LEO, headers={"In-Reply-To": "<1@example.com>"})
    assert f"{MAYA} has also written" in said(inbox.bulk("Mark as spam", "Order"))[0]
    assert inbox.host.one(Message, id=1).is_open


def test_taking_over_a_spam_thread_brings_its_unanswered_mail_back(inbox):
    inbox.start("Pills")
    inbox.open("Pills").press("Mark as spam")
    inbox.again("Pills")
    assert "Not spam first" in said(inbox.bulk("Assign to Kim"))[0]

    inbox.open("Pills").press("Take over")
    assert inbox.listed("view=needs-a-person") == ["Pills"]
    assert [one.is_open for one in inbox.host.all(Message)] == [True, True]


def test_a_reply_on_a_spam_thread_answers_its_mail(inbox):
    inbox.start("Pills")
    inbox.open("Pills").press("Mark as spam").press("Send", mode="reply", body="Hi.", take_over=[])
    assert inbox.listed("view=waiting") == ["Pills"]


def test_undo_does_not_give_a_thread_to_someone_who_has_left(inbox):
    inbox.start("Order", ANSWER, say(""))
    inbox.bulk("Assign to Kim")
    inbox.bulk("Snooze (until the next mail)")
    closed = inbox.bulk("Close")
    team.remove(KIM)
    inbox.host.db.session.commit()

    assert "has left the team" in said(closed.press("Undo"))[1]
    assert (inbox.thread("Order").taken_by, inbox.listed("view=unassigned")) == (None, ["Order"])


def test_a_thread_that_staff_outside_the_team_have_is_unassigned(inbox):
    inbox.start("Order", HAND_OFF, say(""))
    inbox.change(Thread, taken_by=SUPPORT)
    assert (inbox.listed("view=unassigned"), inbox.counts()) == (["Order"], ["1", "0", "1"])


def test_mail_on_a_linked_thread_stops_an_old_pages_snooze_once(database_url, inbox):
    answer = ask_the_supplier(inbox)
    page, listing = inbox.open("Order"), Tab(inbox.client, THREADS)
    answer()

    assert "linked thread" in said(page.press("Until the next mail"))[0]
    assert "linked thread" in said(inbox.bulk("Snooze (in 3 hours)", "Order", tab=listing))[0]
    inbox.bulk("Snooze (in 3 hours)", "Order").press("Undo")
    page.press("Until the next mail")
    assert inbox.listed("view=snoozed") == ["Order"]


def test_undo_does_not_snooze_a_thread_again_after_mail_on_a_linked_thread(inbox):
    answer = ask_the_supplier(inbox)
    inbox.open("Order").press("Until the next mail")
    assigned = inbox.bulk("Assign to Kim", "Order")
    answer()
    assigned.press("Undo")
    assert (inbox.listed("view=snoozed"), inbox.thread("Order").taken_by) == ([], KIM)


def test_see_all_pages_through_the_most_urgent_threads_first(database_url, inbox, monkeypatch):
    for subject in ("Low", "Old", "New", "Urgent"):
        inbox.start(subject)
    inbox.bulk("Assign to Kim")
    inbox.bulk("Set priority to urgent", "Urgent")
    inbox.bulk("Set priority to low", "Low")
    monkeypatch.setattr("protege.blueprints.home.PAGE_SIZE", 1)

    tabs = [Tab(inbox.client, "/protege/?group=with-people")]
    while later := tabs[-1].page.select_one("a[href*='after=']"):
        tabs.append(Tab(inbox.client, later["href"]))
    ids = [tab.page.select_one("li.need")["id"] for tab in tabs]
    assert ids == [f"with-people-{one}" for one in (4, 2, 3, 1)]


def test_pages_name_operators_and_erasing_one_takes_them_off_their_blocks(inbox):
    inbox.start("Pills")
    inbox.open("Pills").press("Yes, block sender").press("In 3 hours").press("Wake now")
    assert "waiting for Sam." in Tab(inbox.client, "/protege/").text("#with-people")
    assert "Blocked by Sam " in Tab(inbox.client, "/protege/blocked-senders").text()

    erasure.erase(Person(SAM))
    inbox.host.db.session.commit()
    assert SAM not in inbox.host.one(BlockedSender).operator


def test_the_composer_does_not_promise_to_stop_a_persona_that_has_stopped(inbox):
    inbox.start("Order")
    assert "Sundae stops replying" in inbox.open("Order").text("#composer")
    inbox.bulk("Assign to Kim")
    text = inbox.open("Order").text("#composer")
    assert "Take the thread over from Kim" in text
    assert "stops replying" not in text
