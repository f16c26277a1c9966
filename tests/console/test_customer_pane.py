"""The customer pane, and the panels that the host adds to it."""

from datetime import UTC, date, datetime
from decimal import Decimal
from threading import Event

import pytest
from flask import url_for
from markupsafe import Markup
from playwright.sync_api import expect
from sqlalchemy import update

from protege import ConfigurationError, Link, Operator, gateway
from protege.inbox import panels
from protege.rows import Thread
from tests.console.console import Client, assert_accessible, open_live, soup, words
from tests.core.remembering import TOM, Office, remember
from tests.support.mail import MAYA, SUPPORT, mail

THREAD = "/protege/threads/1"
PANEL = f"{THREAD}/panel?title=Account"


def panel(client, url=PANEL):
    response = client.get(url, headers={"HX-Request": "true"})
    assert response.status_code == 200
    return soup(response)


def rows(page):
    return {words(label): words(label.find_next("dd")) for label in page.select("dt")}


def test_the_pane_shows_only_this_customers_threads_and_memories(make_host, model, database_url):
    office = Office(make_host, model, database_url=database_url)
    client = Client(office.host)
    office.hear(remember("Is allergic to nuts."), subject="Nuts")
    office.hear(remember("Likes plum."), sender=TOM, subject="Plum")
    office.hear(remember("Has moved."), standing="unverified", subject="Moving")
    office.receive(headers={"From": f"Maya <{MAYA}>"}, subject="Late")

    page = client.page("/protege/threads/4")
    assert words(page.select_one("#customer")).startswith(f"Maya {MAYA} Verified Their mail")
    others = [words(one) for one in page.select("#customer-threads > div")]
    titles = [one.partition(" Sundae")[0] for one in others]
    assert titles == ["Moving No reply needed", "Nuts No reply needed"]
    assert ["not verified" in one for one in others] == [True, False]
    remembered = [words(one) for one in page.select("#customer-memories p")]
    assert remembered == ["Has moved. From an unverified sender", "Is allergic to nuts."]

    for number in range(4):
        office.receive(subject=f"Question {number}")
    links = client.page(THREAD).select("#customer-threads a")
    assert [words(one) for one in links[4:]] == ["Late", "Search for more threads"]
    assert len(client.page(links[-1]["href"]).select("#thread-list li")) == 7


def test_the_list_shows_a_name_only_beside_its_own_address(make_host, database_url):
    host = make_host(database_url=database_url)
    host.persona()
    shown = {
        f'"Chen, Maya" <{MAYA}>': f"Maya Chen {MAYA}",
        f'"{MAYA}" <thief@example.net>': "thief@example.net",
        '"<b>Bold</b>" <bold@example.net>': "bold@example.net",
        "plain@example.net": "plain@example.net",
    }
    for sender in shown:
        host.receive(mail(sender))
    host.receive(mail("Ann Form <form@shop.example>", headers={"Reply-To": TOM}))
    host.receive(
        mail("Ann Form <form@shop.example>", headers={"Reply-To": "Eve Ito <e@ito.example>"})
    )
    gateway.message(to=SUPPORT, subject="Stock", body="Count it.")

    contacts = Client(host).page("/protege/threads").select("#thread-list .contact")
    visitors = [TOM, "Eve Ito e@ito.example"]
    assert [words(one) for one in reversed(contacts)][:6] == [*shown.values(), *visitors]


def test_a_responder_sees_a_forms_visitor_as_the_customer_and_none_on_a_brief(host, client):
    host.agents.authorize = lambda: Operator(email="kim@thescoop.example", role="responder")
    host.agents.thread_panel("Account")(lambda one: {one.correspondent: one.verified})
    host.receive(mail("Shop form <form@shop.example>", headers={"Reply-To": TOM}))
    gateway.message(to=SUPPORT, subject="Stock", body="Count it.")
    gateway.message(to=SUPPORT, subject="Help", body="Help.", on_behalf_of=MAYA, verified=True)

    assert words(client.page(THREAD).select_one("#customer")).startswith(f"{TOM} Unverified")
    assert rows(panel(client)) == {TOM: "No"}
    assert "may be someone else's" in words(panel(client))
    assert rows(panel(client, PANEL.replace("/1/", "/3/"))) == {MAYA: "Yes"}
    assert not client.page("/protege/threads/2").select("#customer, [data-panel]")
    for missing in (PANEL.replace("/1/", "/2/"), f"{PANEL}s"):
        assert client.get(missing).status_code == 404


def test_values_are_bounded_text_and_only_safe_urls_are_links(host, client):
    class Bold:
        def __str__(self):
            return Markup("<b>x</b>")

    safe = ["https://a.example/?a=1&b=2", "HTTP://a.example", "mailto:a@a.example", "a/b:c", "?a"]
    unsafe = ["javascript:x", " JavaScript:x", "java\nscript:x", "\x01data:x", "/" * 2001, "", None]
    shown = {
        Markup("<i>Markup</i>"): (Markup("<b>x</b>"), "<b>x</b>"),
        "Object": (Bold(), "<b>x</b>"),
        "None": (None, "—"),
        "Empty": ([], "—"),
        "Zero": (0, "0"),
        "Date": (date(2026, 3, 2), "2 Mar 2026"),
        "Time": (datetime(2026, 3, 2, 9, 30, tzinfo=UTC), "2 Mar 2026, 09:30 UTC"),
        "Decimals": ([Decimal("24.50"), Decimal("1E+3")], "24.50 1000"),
        "Dict": ({"Paid": True}, "Paid: Yes"),
        "Long": ("w" * 501, "w" * 499 + "…"),
        "Many": (["a"] * 22, "a " * 20 + "and 2 more"),
    }

    @host.agents.thread_panel("Account")
    def account(thread):
        links = [Link("Go", url) for url in (*safe, *unsafe, url_for("protege.home"))]
        values = {label: value for label, (value, _) in shown.items()}
        return {**values, "Links": links, **dict.fromkeys(range(20))}

    host.receive(mail())
    page = panel(client)

    assert rows(page).items() >= {(label, text) for label, (_, text) in shown.items()}
    assert rows(page)["Not shown"] == "2 more"
    assert not page.select("b, i")
    assert [link["href"] for link in page.select("a")] == [*safe, "/protege/"]


def test_a_failure_is_logged_without_the_customers_text(host, client, caplog):
    host.agents.thread_panel("Account")(lambda thread: {}[thread.correspondent])
    host.agents.thread_panel("Accounts")(lambda thread: thread.correspondent)
    host.receive(mail())

    for url in (PANEL, f"{PANEL}s"):
        assert words(panel(client, url)) == "This panel could not be loaded. Try again"
    assert "KeyError" in caplog.text
    assert "returned a str" in caplog.text
    assert MAYA not in caplog.text


@pytest.mark.parametrize("engine", [{}, {"isolation_level": "AUTOCOMMIT"}])
def test_a_panels_writes_are_never_stored(make_host, database_url, engine):
    host = make_host(database_url=database_url, SQLALCHEMY_ENGINE_OPTIONS=engine)
    host.persona()
    host.receive(mail(subject="Late"))

    @host.agents.thread_panel("Account")
    def write(thread):
        host.db.session.execute(update(Thread).values(subject="Changed"))
        with host.db.session.begin_nested():
            thread.subject = "Changed again"
        return {"Written": True}

    @host.agents.thread_panel("Accounts")
    def commit(thread):
        write(thread)
        host.db.session.commit()

    assert rows(panel(Client(host))) == {"Written": "Yes"}
    assert "could not be loaded" in words(panel(Client(host), f"{PANEL}s"))
    assert host.one(Thread).subject == "Late"


def test_a_hanging_panel_is_called_only_a_few_times_and_spares_others(host, client, monkeypatch):
    release = Event()
    host.agents.thread_panel("Account")(lambda thread: {"Done": release.wait(60)})
    host.agents.thread_panel("Accounts")(lambda thread: {"Plan": "Gold"})
    host.receive(mail())
    try:
        with monkeypatch.context() as patch:
            patch.setattr(panels, "WAIT_SECONDS", 0.01)
            said = [words(panel(client)).partition(".")[0] for _ in range(5)]
        assert said == ["This panel took too long to load"] * 3 + ["This panel is busy"] * 2
        assert rows(panel(client, f"{PANEL}s")) == {"Plan": "Gold"}
    finally:
        release.set()


def test_a_wrong_registration_names_its_cause(host):
    with pytest.raises(ConfigurationError, match="needs a title"):
        host.agents.thread_panel(lambda thread: None)
    for title in "ABCDEA":  # as an app factory would, this registers A twice
        host.agents.thread_panel(title)(lambda thread: None)
    for title, cause in {"A": "Two thread panels", "F": "can have 5"}.items():
        with pytest.raises(ConfigurationError, match=cause):
            host.agents.thread_panel(title)(lambda thread: {})


def test_a_browser_loads_panels_again_only_for_a_new_customer(host, site, client, browser_page):
    page, calls = browser_page, []

    @host.agents.thread_panel("Account")
    def account(thread):
        calls.append(thread.correspondent)
        return {"Address": Link(thread.correspondent, "/users/1")}

    host.agents.thread_panel("Nothing")(lambda thread: None)
    host.receive(mail(message_id="<first@example.com>"))
    plain_link = client.page(THREAD).find("a", string="Show Account")["href"]
    assert calls == []

    open_live(page, f"{site.url}/threads/1")
    expect(page.locator("[data-panel] dd")).to_have_text(MAYA)
    expect(page.get_by_role("heading", name="Nothing")).to_be_hidden()
    host.receive(mail(subject="Another question"))
    host.receive(mail(headers={"In-Reply-To": "<first@example.com>"}))
    expect(page.locator("#customer-threads")).to_contain_text("Another question")
    assert calls == [MAYA]

    host.one(Thread, id=1).correspondent = TOM
    host.db.session.commit()
    page.evaluate("import('/protege/static/protege/live.js').then(live => live.refreshIn(0))")
    expect(page.locator("[data-panel] dd")).to_have_text(TOM)

    page.set_viewport_size({"width": 390, "height": 800})
    page.get_by_role("link", name="Customer", exact=True).click()
    expect(page.locator("#customer")).to_be_in_viewport()
    assert_accessible(page)
    page.goto(site.origin + plain_link)
    expect(page.locator("main dd")).to_have_text(TOM)
    assert_accessible(page)
