"""Tags and priority, as operators and personas set them."""

import json
from io import BytesIO
from zipfile import ZipFile

import pytest

from protege import privacy
from protege.rows import Thread
from tests.console.filling import at_once
from tests.core.states.counter import ANSWER, HAND_OFF, STOP, Counter
from tests.gateway.acts import tool_results
from tests.privacy.customers import erase
from tests.support.mail import MAYA, mail
from tests.support.model import call
from tests.support.tables import Approval, Tag, ThreadTag


@pytest.fixture
def desk(make_host, model):
    desk = Counter(make_host, model)
    desk.open(ANSWER, STOP)
    return desk


def tags_on(desk, thread_id=1):
    return desk.tab(f"threads/{thread_id}").texts("#tags a")


def names(desk):
    desk.host.db.session.commit()
    return sorted(one.name for one in desk.host.all(Tag))


def test_spellings_of_a_tag_are_one_tag_and_a_click_removes_it(desk):
    for typed in ("Billing", "billing ", "#billing", "bil\u200bling,, <b>Late   Delivery"):
        desk.tab().press("Add", name=typed)
    assert tags_on(desk) == names(desk) == ["<b>late delivery", "billing"]

    tab = desk.tab().press("\N{MULTIPLICATION SIGN}")

    assert tab.texts("#tags a") == ["billing"]
    assert [one["value"] for one in tab.page.select("#tag-names option")] == ["<b>late delivery"]


def test_a_refused_tag_is_explained_beside_the_field_which_keeps_it(desk):
    for typed, error in {
        " # ": "has no name",
        f"fine, {'x' * 41}": "at most 40 characters",
        MAYA: "cannot contain @",
        ", ".join("abcdefghijk"): "at most 10 tags",
    }.items():
        tab = desk.tab().press("Add", name=typed)

        assert error in tab.text("#tags-error")
        assert tab.page.select_one("#add-tags [name=name]")["value"] == typed
    assert names(desk) == []
    tab = desk.tab("tags").press("Add", name=",".join(map(str, range(201))))
    assert "at most 200 tags" in tab.text(".error")


def test_two_operators_can_create_one_tag_at_once_and_admins_can_merge_it(
    make_host, model, database_url
):
    desk = Counter(make_host, model, database_url=database_url)
    desk.host.receive(mail())
    desk.host.receive(mail("omar@example.org"))
    tabs = [desk.tab(f"threads/{one}") for one in (1, 2)]

    answers = at_once([tab.request("Add", name="bills") for tab in tabs])

    assert [one.status_code for one in answers] == [200, 200]
    assert names(desk) == tags_on(desk, 1) == tags_on(desk, 2) == ["bills"]
    desk.tab().press("Add", name="billing")
    assert desk.tab("tags").texts("tbody tr") == ["billing 1 thread", "bills 2 threads"]
    assert "Merged" in desk.tab("tags/1").press("Rename", name="Billing").text()
    assert names(desk) == tags_on(desk, 1) == tags_on(desk, 2) == ["billing"]


def test_a_stale_rename_is_refused_and_deleting_takes_a_tag_off_its_threads(desk):
    desk.tab().press("Add", name="bills")
    stale = desk.tab("tags/1")
    desk.tab("tags/1").press("Rename", name="billing")

    assert "Nothing was saved" in stale.press("Rename", name="money").text()
    assert tags_on(desk) == ["billing"]
    assert "Deleted the tag billing." in stale.press("Yes, delete").text()
    assert names(desk) == desk.host.all(ThreadTag) == []


def test_a_stale_page_does_not_overwrite_a_colleagues_priority(desk):
    stale = desk.tab()
    desk.tab().press("Urgent")

    assert "was set to urgent after you opened the page" in stale.press("Low").text()
    assert stale.text("#priority [aria-pressed=true]") == "Urgent"
    assert stale.press("Low").text("#priority [aria-pressed=true]") == "Low"


def test_needs_you_puts_urgent_threads_first(desk):
    for sender in ("ann@example.org", "bob@example.org"):
        desk.host.receive(mail(sender))
        desk.work(HAND_OFF, STOP)
    desk.tab("threads/3").press("Urgent")

    assert desk.needs() == {"with-people": ["bob@example.org", "ann@example.org"]}
    assert "Urgent" in desk.tab("").text("#with-people-3")


def offered(model):
    tools = {one["function"]["name"]: one["function"] for one in model.requests[-1]["tools"]}
    return tools["tag_thread"]["parameters"]["properties"]


def test_a_persona_chooses_only_among_the_teams_tags_even_for_an_unverified_sender(desk, model):
    assert list(offered(model)) == ["priority"]
    desk.tab("tags").press("Add", name="billing, vip")
    desk.host.receive(mail("omar@example.org"))

    desk.work(
        call("tag_thread", tags=["vip", "visit evil.example"], priority="urgent"),
        call("tag_thread", tags=["Billing"], priority="high"),
        *(ANSWER, STOP),
    )

    assert offered(model)["tags"]["items"]["enum"] == names(desk) == ["billing", "vip"]
    assert "The team's tags are: billing, vip." in tool_results(model)[0]
    assert tags_on(desk, 2) == ["billing"]
    assert desk.host.one(Thread, id=2).priority == "high"
    assert desk.host.all(Approval) == []


def test_a_persona_cannot_change_a_priority_that_a_person_set(desk, model):
    desk.tab().press("Normal")
    desk.receive()

    desk.work(call("tag_thread", priority="urgent"), ANSWER, STOP)

    assert desk.host.one(Thread).priority == "normal"
    assert "A person set that" in tool_results(model)[-2]


def test_an_export_shows_tags_and_priority_and_erasure_leaves_only_the_teams_tag(desk):
    desk.tab().press("Add", name="billing").press("High")

    archive = ZipFile(BytesIO(b"".join(privacy.export(privacy.Person.at(MAYA)))))
    exported = json.loads(archive.read("threads/1.json"))
    erase(desk.host)

    assert (exported["tags"], exported["priority"]) == (["billing"], "high")
    assert (names(desk), desk.host.all(ThreadTag)) == (["billing"], [])


def test_a_persona_with_tagged_threads_can_be_deleted(desk):
    desk.tab().press("Add", name="billing")
    tab = desk.tab("personas/1/delete")

    tab.press("Delete for good", address=desk.sundae.address)

    assert (names(desk), desk.host.all(ThreadTag)) == (["billing"], [])
