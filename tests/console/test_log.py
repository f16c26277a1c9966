"""The log of changes, and that no change escapes it."""

import inspect

import pytest
from flask import current_app
from sqlalchemy import update

from protege import gateway, signals
from protege.blueprints.common import audit
from protege.db.transactions import begin_write, session
from protege.rows import PersonaRecord, Run
from tests.console.console import EMAIL, Client, counting_queries, words
from tests.support.mail import SUPPORT, mail
from tests.support.tables import Change

STOP = "/protege/runs/1/stop"


def record(host, text, operator="sam", **about):
    host.db.session.add(Change(operator=operator, text=text, **about))
    host.db.session.commit()


def listed(page):
    return [words(cell) for cell in page.select("td:first-child")]


def post(client, path=STOP):
    with client.session_transaction() as cookie:
        token = cookie.setdefault("protege.csrf", "a token")
    return client.post(path, data={"csrf_token": token})


def post_to(host, view):
    """As if one of the console's views were written so."""
    host.app.view_functions["protege.stop_run"] = lambda run_id: view() or ""
    return post(Client(host))


def test_a_change_is_listed_with_who_made_it_when_and_a_link(locked_host):
    locked_host.persona()
    locked_host.receive(mail())
    client = Client(locked_host)
    client.sign_in()
    assert "No changes yet" in words(client.page("/protege/log"))

    post(client)

    row = client.page("/protege/log").select_one("tbody tr")
    assert [words(cell) for cell in row.select("td")][:2] == ["Stopped run 1.", EMAIL]
    assert row.time["datetime"][:19] == locked_host.one(Change).created_at.isoformat()[:19]
    assert row.a["href"] == "/protege/runs/1"


def test_the_log_is_searched_and_links_only_to_rows_that_are_there(make_host, database_url):
    host = make_host(database_url=database_url)
    host.persona()
    host.receive(mail())
    for table in ("personas", "threads", "messages", "arrivals", "operators"):
        record(host, table, table=f"protege_{table}", row_id=1)
    record(host, "Deleted <b>Émile</b>.", "lee", table="protege_personas", row_id=2)
    client = Client(host)

    links = [link["href"] for link in client.page("/protege/log").select("tbody a")]

    assert [client.get(link).status_code for link in links] == [200] * 4
    assert listed(client.page("/protege/log?q=DELETED")) == ["Deleted <b>Émile</b>."]
    assert listed(client.page("/protege/log?operator=lee")) == ["Deleted <b>Émile</b>."]
    assert listed(client.page("/protege/log?operator=lee&q=threads")) == []


def test_the_log_pages_by_key_in_a_fixed_number_of_queries(host, client):
    record(host, "The first.")
    with counting_queries(host) as for_one:
        client.page("/protege/log")
    for number in range(50):
        table = ("protege_runs", "protege_personas")[number % 2]
        record(host, "Another.", table=table, row_id=number)
    with counting_queries(host) as for_many:
        first = client.page("/protege/log")

    assert len(for_many) == len(for_one)
    assert listed(client.page(first.select_one("[rel=next]")["href"])) == ["The first."]


def reaches_the_log(function, seen):
    """Whether its code names `audit.commit`, or a function of the console that does."""
    names = inspect.unwrap(function).__code__.co_names
    named = [inspect.unwrap(function).__globals__.get(name) for name in names]
    named += [getattr(one, name, None) for one in named if inspect.ismodule(one) for name in names]
    ours = {
        one
        for one in named
        if inspect.isfunction(one) and one.__module__.startswith("protege.blueprints")
    }
    return audit.commit in ours or any(reaches_the_log(one, seen | ours) for one in ours - seen)


def test_every_view_that_takes_a_post_records_its_change(host):
    silent = {
        rule.endpoint
        for rule in host.app.url_map.iter_rules()
        if rule.methods - {"GET", "HEAD", "OPTIONS"}
        and not reaches_the_log(host.app.view_functions[rule.endpoint], set())
    }

    webhooks = {f"protege.{way}_webhook" for way in ("raw", "mailgun", "postmark", "sendgrid")}
    records_below = "protege.export_traces"  # as its command does: see tests/traces
    personal = {"protege.sign_in", "protege.sign_out", "protege.read_alerts"}
    changes_nothing = {"protege.draft_html", "protege.try_question"}  # they preview what is posted
    assert silent == {*personal, records_below, *changes_nothing, *webhooks}


def rename():
    session().get(PersonaRecord, 1).name = "Renamed"


def rename_past_the_session():
    session().connection().execute(update(PersonaRecord).values(name="Renamed"))


def rename_in_a_savepoint():
    begin_write()
    with session().begin_nested():
        rename()


def rename_after_a_record():
    audit.commit("Did something else.")
    rename()


@pytest.mark.parametrize(
    "change", [rename, rename_past_the_session, rename_in_a_savepoint, rename_after_a_record]
)
def test_a_change_cannot_be_committed_without_its_record(host, change):
    with pytest.raises(RuntimeError, match="protege_personas with no record"):
        post_to(host, lambda: change() or session().commit())

    assert host.one(PersonaRecord).name == "Sundae"


def test_a_record_is_needed_also_where_the_host_began_the_transaction(host):
    host.app.before_request(lambda: session().get(PersonaRecord, 1) and None)

    with pytest.raises(RuntimeError, match="protege_personas with no record"):
        post_to(host, lambda: rename() or session().commit())


def test_what_was_rolled_back_needs_no_record(host):
    def view():
        rename_past_the_session()
        session().rollback()
        session().commit()
        begin_write()
        savepoint = session().begin_nested()
        rename_past_the_session()
        savepoint.rollback()
        session().commit()

    assert post_to(host, view).status_code == 200
    assert host.one(PersonaRecord).name == "Sundae"


def test_the_hosts_own_routes_and_hooks_need_no_record(host, client):
    def brief(*_, **__):
        gateway.message(to=SUPPORT, subject="News", body=current_app.name)
        return ""

    host.app.add_url_rule("/brief", view_func=brief)
    client.get("/brief")
    with signals.run_finished.connected_to(brief, host.app):
        post(client)

    assert (len(host.all(Run)), len(host.all(Change))) == (2, 1)
