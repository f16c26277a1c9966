"""What the console does differently where there is much to show."""

import sqlite3
from contextlib import closing
from datetime import timedelta

import pytest

from protege.base.dns import Lookups
from protege.inbox.needs_you import days
from protege.rows import Arrival, Message, Run
from tests.console.console import words
from tests.console.troubles import ANSWER, HOME, Desk
from tests.support.mail import mail
from tests.support.model import say
from tests.support.signing import signed
from tests.support.tables import DailyCount, RunState, now


@pytest.fixture
def desk(make_host, model, relay, database_url):
    return Desk(make_host, model, relay, database_url=database_url)


def totals(desk):
    legend = (words(one).rpartition(" ") for one in desk.client.page(HOME).select(".legend li"))
    return {name: int(number) for name, _, number in legend if number != "0"}


def test_the_chart_adds_new_mail_to_stored_counts_and_each_day_is_counted_again(desk):
    desk.run(ANSWER, say(""))
    failed = desk.failed_run()
    for table in (Arrival, Message, Run):
        desk.change(table, created_at=now() - timedelta(days=3))
    days.tick()
    desk.run(ANSWER, say(""))
    assert totals(desk) == {"Inbound": 3, "Outbound": 2, "Replied": 2, "Failed": 1}

    desk.change(Run, Run.id == failed.id, state=RunState.STOPPED)
    assert "Failed" in totals(desk)
    for _ in range(days.DAYS):
        for day in desk.host.all(DailyCount):
            day.counted_at -= timedelta(minutes=1)
        desk.host.db.session.commit()
        days.tick()
    assert totals(desk) == {"Inbound": 3, "Outbound": 2, "Replied": 2, "Stopped": 1}


def test_a_filter_pages_past_rows_that_do_not_match(desk, monkeypatch):
    monkeypatch.setattr("protege.blueprints.common.pagination.PAGE_SIZE", 1)
    desk.failed_run(subject="Still failed")
    for number in range(2):  # each has a failed run, and then newer mail
        desk.failed_run(message_id=f"<{number}@example.com>")
    for number in range(2):
        desk.delivery("550 No such user", sender=f"gone{number}@example.com")
    for number in range(2):
        desk.host.receive(mail(headers={"In-Reply-To": f"<{number}@example.com>"}))

    def found(path, prefix):
        page = desk.client.page(f"/protege/{path}")
        return [row["id"].removeprefix(prefix) for row in page.select(f"li[id^={prefix}]")]

    assert found("threads?view=needs-a-person&persona=1", "thread-") == ["3"]
    assert found("messages?delivery=failed", "message-") == ["7"]


def test_a_long_thread_shows_in_parts_and_keeps_its_work_in_hand_in_view(desk, monkeypatch):
    monkeypatch.setattr("protege.blueprints.threads.history.SHOWN", 8)
    desk.host.receive(mail(message_id="<first@example.com>"))
    for number in range(11):
        desk.host.receive(mail(body=f"{number}", headers={"In-Reply-To": "<first@example.com>"}))

    def shown(page):
        return [int(one["id"].removeprefix("message-")) for one in page.select("article.message")]

    def follow(page, link):
        return desk.client.page(page.select_one(link)["href"].partition("#")[0])

    newest = desk.client.page("/protege/threads/1")
    assert shown(newest) == list(range(5, 13))
    assert newest.select("#run-1") and not newest.select("#later")
    earlier = follow(newest, "#earlier a")
    assert shown(earlier) == list(range(3, 11))
    first = follow(earlier, "#earlier a")
    assert shown(first) == list(range(1, 9)) and not first.select("#earlier")
    assert shown(follow(first, "#later a")) == shown(newest)
    assert 2 in shown(follow(desk.client.page("/protege/messages/2"), "a[href$='#message-2']"))


def test_trying_all_again_holds_no_lock_while_it_asks_dns(
    make_host, model, relay, dns, monkeypatch
):
    desk = Desk(make_host, model, relay, PROTEGE_DNS_SERVER=dns.address)
    for number in range(3):
        desk.host.receive(signed(mail(to="sales@thescoop.example", body=f"{number}"), dns))
    desk.change(Arrival, needs_person=True)
    desk.host.persona("Sales", "sales@thescoop.example")
    file, ask, asked = desk.host.db.engine.url.database, Lookups.txt, []

    def write_meanwhile(lookups, name):
        with closing(sqlite3.connect(file, timeout=0)) as other:
            other.execute("BEGIN IMMEDIATE")
        asked.append(name)
        return ask(lookups, name)

    monkeypatch.setattr(Lookups, "txt", write_meanwhile)
    desk.press("Try all again")

    assert len(asked) == len(desk.host.all(Run)) == 3
