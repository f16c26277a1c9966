"""The Reports page, its lists and its CSV."""

import codecs
from datetime import timedelta

from playwright.sync_api import expect

from protege import Operator, privacy, reports
from protege.blueprints.common import pagination
from protege.core import triage
from protege.models import ReportedOperator, Summary, Tag
from protege.reports import refreshing
from protege.rows import Thread
from tests.console.conftest import serve  # noqa: F401
from tests.console.console import assert_accessible, soup, words
from tests.reports.office import DECLINE, GOODBYE, REPORTS, hand_off
from tests.support.tables import now

KIM = "kim@thescoop.example"


def tag(office, thread_id, name):
    session = office.host.db.session
    if not office.host.all(Tag, name=name):
        session.add(Tag(name=name))
    triage.add_tag(session.get(Thread, thread_id), office.host.one(Tag, name=name))
    session.commit()


def fill(office):
    for number, days in enumerate([0, 1, 45, 200]):
        thread = office.ask(f"c{number}")
        office.move(thread, asked=now() - timedelta(days=days, minutes=1))
        tag(office, thread, "late" if number else "refund")
    office.ask("declined", DECLINE)
    thread = office.ask("angry", hand_off(category="complaint"), GOODBYE)
    office.press(f"threads/{thread}", "Send", mode="reply", body="I am sorry.")
    tag(office, thread, "late")
    tag(office, thread, "refund")


def test_every_count_links_to_a_list_of_that_many_threads(make_office, database_url, monkeypatch):
    monkeypatch.setattr(pagination, "PAGE_SIZE", 4)
    office = make_office(database_url=database_url)
    fill(office)
    links = {
        link["href"]: int(words(link))
        for by in ("persona", "tag", "operator", "period")
        for link in office.client.page(f"{REPORTS}?period=365&by={by}").select("#report a")
        if words(link).isdigit()
    }

    assert len(links) > 25 and max(links.values()) == 6
    assert {url: len(office.listed(url)) for url in links} == links


def test_a_list_pages_both_ways_across_days_and_within_one(make_office, database_url, monkeypatch):
    monkeypatch.setattr(pagination, "PAGE_SIZE", 2)
    office = make_office(database_url=database_url)
    for name, days in zip("abcde", [9, 5, 5, 5, 1], strict=True):
        office.move(office.ask(name), asked=now() - timedelta(days=days))
    reports.catch_up()

    def follow(url, direction):
        page = office.client.page(url)
        names = "".join(words(link)[-1] for link in page.select("tbody a"))
        link = page.select_one(f"[rel={direction}]")
        return [(names, url), *(follow(link["href"], direction) if link else ())]

    older = follow(f"{REPORTS}/threads?figure=first_reply", "next")
    newer = follow(older[-1][1], "prev")

    assert [names for names, _ in older] == ["ed", "cb", "a"]
    assert [names for names, _ in newer] == ["a", "cb", "ed"]


def test_an_empty_report_offers_a_longer_period_only_if_there_is_one(office):
    assert office.shown("#report a.button") == "Show the whole year"
    assert office.shown("#report a.button", "period=365") == "Go to the threads"


def test_the_figures_follow_a_threads_tags(office):
    def threads():
        return {name: row["threads"] for name, row in office.table("by=tag").items()}

    thread = office.ask("maya")
    assert threads() == {"No tag": "1", "All": "1"}
    tag(office, thread, "late")
    tag(office, thread, "slow")
    assert threads() == {"late": "1", "slow": "1", "All": "1"}

    triage.remove_tag(office.host.one(Thread), office.host.one(Tag, name="late"))
    office.host.db.session.commit()
    assert threads() == {"slow": "1", "All": "1"}

    triage.rename_tag(office.host.one(Tag, name="slow"), "late")
    office.host.db.session.commit()
    assert threads() == {"late": "1", "All": "1"}


def test_the_page_says_so_until_the_history_is_filled_in(office, monkeypatch):
    monkeypatch.setattr(refreshing, "BATCH", 1)
    for name in ("a", "b", "c", "d"):
        office.ask(name)

    assert "still counting 3 threads" in office.shown("#behind")
    assert office.client.get(f"{REPORTS}/export").status_code == 503
    reports.tick()

    assert office.client.page(REPORTS).select_one("#behind") is None
    assert office.counts("threads", "resolved") == [4, 4]


def test_figures_outlast_erasure_and_retention_and_name_nobody_erased(make_office):
    kim = Operator(email=KIM, role="admin")
    office = make_office(PROTEGE_KEEP_THREADS_DAYS=7, authorize=lambda: kim)
    office.ask("maya", hand_off(), GOODBYE)
    old = office.ask("tom")
    office.post(f"threads/{old}/take-over")
    office.close(old)
    office.move(old, asked=now() - timedelta(days=10))
    office.change(Thread, Thread.id == old, updated_at=now() - timedelta(days=10))
    before = office.table()
    assert [one.email for one in office.host.all(ReportedOperator)] == [KIM]

    assert privacy.prune()["thread"] == 1
    for address in ("maya@example.com", KIM):
        command = ["protege", "personal-data", "erase", address]
        erased = office.host.app.test_cli_runner().invoke(args=command, input=f"{address}\n")
        assert erased.exit_code == 0, erased.output

    assert office.table() == before
    rows = office.listed(f"{REPORTS}/threads")
    assert [words(row.td) for row in rows] == ["This thread has been deleted."] * 2
    stored = [vars(row) for table in (Summary, ReportedOperator) for row in office.host.all(table)]
    assert not any(word in str(stored) for word in ("maya", "tom@", "kim", "Sam"))


def test_the_csv_opens_in_excel_and_runs_no_formula(office):
    office.host.persona("=SUM(A1);+1 Zoë", "zoe@thescoop.example")
    office.run(DECLINE, to="zoe@thescoop.example")

    assert office.client.get(f"{REPORTS}/export").data.startswith(codecs.BOM_UTF8)
    assert list(office.table()) == ["'=SUM(A1);'+1 Zoë", "All"]


def test_a_responder_reads_reports_but_cannot_export_them(make_office):
    office = make_office(authorize=lambda: Operator(email=KIM, role="responder"))
    office.ask("maya")

    assert "Export" not in office.shown("main")
    assert len(office.listed(f"{REPORTS}/threads")) == 1
    assert office.client.get(f"{REPORTS}/export").status_code == 403


def test_a_wrong_period_or_filter_is_explained(office):
    for query, cause in {
        "from=soon&to=2026-01-01": "not a date",
        "from=2026-02-01&to=2026-01-01": "ends before it starts",
        "from=2024-01-01&to=2026-01-01": "at most 366 days",
        "from=9999-12-30&to=9999-12-31": "out of range",
        f"tag={'9' * 30}": "no such tag",
    }.items():
        for path in ("", "/threads", "/export"):
            response = office.client.get(f"{REPORTS}{path}?{query}")
            assert (response.status_code, cause in words(soup(response))) == (400, True)


def test_a_report_works_by_keyboard_and_on_a_phone(office, serve, browser_page):  # noqa: F811
    fill(office)
    page = browser_page
    page.goto(serve(office.host).url + "/reports")
    assert_accessible(page)
    page.set_viewport_size({"width": 390, "height": 800})
    page.emulate_media(color_scheme="dark")
    page.get_by_label("Period", exact=True).select_option("dates")
    page.get_by_label("From").fill(f"{now() - timedelta(days=300):%Y-%m-%d}")
    page.get_by_label("Tag", exact=True).select_option(label="late")
    page.get_by_role("button", name="Show").press("Enter")
    expect(page.locator("#threads b")).to_have_text("4")
    assert_accessible(page)

    page.locator("#handed_off a").press("Enter")

    expect(page.locator("#count")).to_have_text("1 thread")
    assert_accessible(page)
