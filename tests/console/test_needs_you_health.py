"""The chart, the health and the set-up checklist."""

from datetime import timedelta

import pytest
from sqlalchemy import event

from protege.rows import Arrival, Message, Run
from protege.testing import ScriptedModel
from tests.console.console import Client, words
from tests.console.troubles import ANSWER, HOME, Desk
from tests.support.internals import beat
from tests.support.mail import mail
from tests.support.model import say
from tests.support.tables import Domain, Heartbeat, Spending, now


@pytest.fixture
def desk(make_host, model, relay):
    return Desk(make_host, model, relay)


@pytest.fixture
def today(monkeypatch):
    """Its start. The day stays the same, even for a test that runs across midnight."""
    start = now().replace(hour=0, minute=0, second=0, microsecond=0)
    monkeypatch.setattr("protege.inbox.needs_you.days.midnight", lambda: start)
    return start


def nav_lines(desk):
    return [words(line) for line in desk.client.page("/protege/threads").select(".health small")]


def ticked(client):
    steps = client.page(HOME).select("#set-up li")
    return {step["id"].removeprefix("set-up-") for step in steps if step.select(".badge.ok")}


def test_the_chart_counts_by_utc_day(make_host, model, relay, database_url, today):
    desk = Desk(make_host, model, relay, database_url=database_url)
    tick = timedelta(microseconds=1)
    first = today - timedelta(days=13)
    for moment in (first - tick, first, today - tick, today):
        desk.run(ANSWER, say(""))
        desk.failed_run()
        desk.unrouted_mail()
        for table in (Arrival, Message, Run):
            desk.change(table, table.created_at > today, created_at=moment)
    page = desk.client.page(HOME)

    rows = [[int(cell.text) for cell in row.select("td")] for row in page.select("tbody tr")]
    busy = [2, 1, 1, 1, 0, 0, 0, 1]
    assert rows == [busy, *[[0] * 8] * 11, busy, busy]
    heights = [bar["height"] for bar in page.select_one("svg g").select("rect")]
    assert heights == ["50.0%", "25.0%", "25.0%"]
    assert "Days are in UTC." in page.text
    assert not page.select("[style]")


def test_the_nav_gives_workers_queue_last_mail_and_tokens(desk, today):
    assert nav_lines(desk) == ["No worker, nothing queued", "No mail yet", "0 tokens today"]
    desk.run(ANSWER)
    desk.change(Spending, day=today.date() - timedelta(days=1))
    desk.run(ANSWER)
    desk.change(Spending, tokens=212_999)
    desk.host.receive(mail())
    desk.change(Arrival, created_at=now() - timedelta(hours=2))
    beat("one")
    beat("two")

    assert nav_lines(desk) == ["2 workers, 1 queued", "Last mail 2 h ago", "212k tokens today"]
    assert "Tokens today 212,999 Since" in words(desk.client.page(HOME).select_one("#health"))


def test_work_with_no_worker_raises_an_alarm_with_the_remedy(desk):
    def alarm():
        return words(desk.client.page(HOME).select_one("#alarm"))

    assert alarm() == ""
    desk.host.receive(mail())
    beat("one")
    assert alarm() == ""
    desk.change(Heartbeat, seen_at=now() - timedelta(minutes=1))

    assert "No worker is running" in alarm()
    assert "flask protege worker" in alarm()
    assert desk.client.page("/protege/threads").select(".nav .stalled")


def test_the_nav_and_the_outage_banner_cost_six_queries_that_read_no_growing_table(desk):
    engine, asked = desk.host.db.engine, []

    def note(connection, cursor, statement, values, *_):
        asked.append((statement, values))

    desk.client.page("/protege/status")  # an operator's first request puts them on the team
    event.listen(engine, "before_cursor_execute", note)
    desk.client.page("/protege/status")
    event.remove(engine, "before_cursor_execute", note)

    for_alerts = [query for query, _ in asked if "protege_member_alerts" in query]
    assert (len(for_alerts), len(asked)) == (1, 6)
    with engine.connect() as connection:
        plans = [connection.exec_driver_sql(f"EXPLAIN QUERY PLAN {q}", v).all() for q, v in asked]
    scans = [step[-1] for plan in plans for step in plan if step[-1].startswith("SCAN protege_")]
    whole = {scan.split()[1] for scan in scans if "unfinished" not in scan}
    assert whole <= {"protege_heartbeats", "protege_pauses", "protege_personas"}


def test_a_new_installation_has_every_step_to_do(make_host):
    client = Client(make_host(PROTEGE_API_KEY=None, PROTEGE_BASE_URL=None, MAIL_SERVER=None))
    checklist = client.page(HOME).select_one("#set-up")

    assert "0 of 7 done Next Choose a model Set OPENAI_API_KEY" in words(checklist)
    assert "Set MAIL_SERVER" in words(checklist)
    assert [client.get(link["href"]).status_code for link in checklist.select("a")] == [200] * 4


def test_the_checklist_does_not_vouch_for_the_hosts_own_provider(make_host):
    checklist = words(Client(make_host(provider=ScriptedModel())).page(HOME).select_one("#set-up"))

    assert "of 6 done" in checklist
    assert "Choose a model" not in checklist


def test_the_checklist_ticks_itself_off_and_goes(host, client, model):
    assert ticked(client) == {"model", "relay", "persona"}
    beat("one")
    host.receive(mail())
    assert ticked(client) == {"model", "relay", "persona", "worker", "mail"}
    model.script(ANSWER)
    host.drain()
    assert "reply" in ticked(client)
    host.db.session.add(Domain(name="thescoop.example"))
    host.db.session.delete(host.one(Heartbeat))
    host.db.session.commit()

    assert not client.page(HOME).select("#set-up")


def test_the_checklist_goes_from_an_installation_that_is_plainly_in_use(desk):
    run = desk.run(ANSWER)
    same = {name: getattr(run, name) for name in ("persona_id", "thread_id", "message_id")}
    assert desk.client.page(HOME).select("#set-up")
    desk.host.db.session.add_all(Run(state="done", **same) for _ in range(24))
    desk.host.db.session.commit()

    assert not desk.client.page(HOME).select("#set-up")
