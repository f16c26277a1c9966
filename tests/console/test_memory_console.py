import pytest

from protege.models.cascade import erase
from protege.rows import Message, Thread
from tests.console.console import Client, counting_queries
from tests.console.filling import Tab, at_once
from tests.core.remembering import TOM, Office, remember
from tests.support.mail import MAYA, OPS
from tests.support.tables import Change, Memory

NUTS, FLAT = "Is allergic to nuts.", "Lives in flat 4."
LIST = "/protege/memories"


@pytest.fixture
def office(make_host, model):
    return Office(make_host, model)


@pytest.fixture
def client(office):
    return Client(office.host)


def test_each_memory_shows_its_verification_and_links_to_its_message(office, client):
    assert "No memories yet" in Tab(client, LIST).text()
    office.hear(remember(NUTS))
    office.hear(remember("<b>Bold</b>"), standing="unverified")
    tab = Tab(client, LIST)

    assert tab.texts("[data-item]") == ["<b>Bold</b>", NUTS]
    assert tab.texts("tbody .badge") == ["Unverified", "Verified"]
    for path in (LIST, f"{LIST}/2"):
        assert client.page(path).select("a[href='/protege/threads/2#message-2']")
    assert client.page("/protege/threads/2").select("#message-2")


def test_a_memory_outlives_its_message_but_not_its_persona(office, client):
    office.hear(remember(NUTS))
    erase(office.host.one(Thread))
    office.host.db.session.commit()
    assert office.host.all(Message) == []
    for path in (LIST, f"{LIST}/1"):
        assert "A deleted message" in Tab(client, path).text()

    erase(office.persona)
    assert office.facts() == []


def test_the_list_is_searched_and_filtered(make_host, model, database_url):
    office = Office(make_host, model, database_url=database_url)
    scout, client = office.host.persona("Scout", OPS), Client(office.host)
    office.hear(remember("Loves crème brûlée."))
    office.hear(remember(FLAT), sender=TOM, standing="unverified")
    office.hear(remember(NUTS), to=OPS)
    expected = {
        "q=BRÛLÉE+loves": ["Loves crème brûlée."],
        "q=tom@": [FLAT],
        "q=%25": [],
        "correspondent=MAYA@example.com": [NUTS, "Loves crème brûlée."],
        f"correspondent={MAYA}&persona={scout.id}": [NUTS],
        "correspondent=%00maya": [],
        "state=unverified&persona=x": [FLAT],
    }
    assert {one: Tab(client, f"{LIST}?{one}").texts("[data-item]") for one in expected} == expected


def test_the_list_is_paged_with_a_fixed_number_of_queries(office, client):
    def queries():
        with counting_queries(office.host) as made:
            client.page(LIST)
        return len(made)

    office.hear(remember(NUTS))
    queries()
    few = queries()
    source = office.host.one(Memory)
    office.hear(sender=TOM)
    same = {"persona_id": source.persona_id, "correspondent": TOM, "is_verified": True}
    office.host.db.session.add_all(Memory(text=str(n), message_id=2, **same) for n in range(50))
    office.host.db.session.commit()

    assert queries() <= few
    older = client.page(LIST).select_one("[rel=next]")["href"]
    assert Tab(client, older).texts("[data-item]") == [NUTS]


def test_an_edit_is_verified_and_logged_without_the_fact(office, client):
    office.hear(remember(NUTS), standing="unverified")
    tab = Tab(client, f"{LIST}/1").press("Save as verified", fact="Is allergic\r\nto plums.")

    assert office.facts() == [(MAYA, "Is allergic to plums.", True)]
    assert "Verified Saved by" in tab.text("#standing")
    assert office.host.one(Change).text == "Saved Sundae's memory 1."
    assert office.notes()[0].endswith('"Is allergic to plums."')


@pytest.mark.parametrize(
    ("typed", "why"),
    [(" ", "empty"), ("x" * 501, "Shorten it to 500"), (FLAT.upper(), "Memory 2 says this")],
)
def test_a_bad_edit_is_refused_and_kept_in_its_field(office, client, typed, why):
    office.hear(remember(NUTS), remember(FLAT))
    tab = Tab(client, f"{LIST}/1").press("Save", fact=typed)

    assert (tab.status, tab.value("fact")) == (422, [typed])
    assert why in tab.text("#fact-error")
    assert office.facts()[0] == (MAYA, NUTS, True)


def test_a_deleted_memory_is_briefed_no_more(office, client):
    office.hear(remember(NUTS))
    tab = Tab(client, f"{LIST}/1").press("Yes, delete")

    assert (tab.status, tab.path) == (200, LIST)
    assert office.host.one(Change).text == "Deleted Sundae's memory 1."
    assert office.notes() == []


def test_a_memory_that_a_colleague_has_just_edited_is_not_deleted(office, client):
    office.hear(remember(NUTS))
    stale = Tab(client, f"{LIST}/1")
    Tab(client, f"{LIST}/1").press("Save", fact=FLAT)
    assert "Nothing was deleted" in stale.press("Yes, delete").text()
    assert stale.value("fact") == [office.host.one(Memory).text] == [FLAT]


def test_two_operators_delete_a_memory_once(make_host, model, database_url):
    office = Office(make_host, model, database_url=database_url)
    office.hear(remember(NUTS))
    office.host.db.session.commit()
    presses = [Tab(Client(office.host), f"{LIST}/1").request("Yes, delete") for _ in range(2)]

    assert {one.status_code for one in at_once(presses)} <= {200, 404}
    assert (office.facts(), len(office.host.all(Change))) == ([], 1)
