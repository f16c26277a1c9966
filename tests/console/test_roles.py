"""What a responder may reach and see, and how admins manage accounts."""

import re
from urllib.parse import urldefrag, urljoin, urlsplit

import pytest
from playwright.sync_api import expect
from sqlalchemy import text
from werkzeug.security import generate_password_hash

from protege import InvalidInput, Operator, Persona, tool
from protege.personas import responsibilities
from protege.resolvers import LoadTextResolver
from protege.rows import Message, Responsibility, Run
from protege.tools import search_mail, send_email
from tests.console.console import EMAIL, PASSWORD, Client, assert_accessible, sign_in, soup
from tests.console.filling import Tab, at_once
from tests.console.test_accounts import command
from tests.console.test_ending_access import cookie_of, operators_of, signed_in
from tests.console.test_guard import HEALTH, WEBHOOKS, every_request, with_a_thread
from tests.support.mail import mail
from tests.support.model import call, fail, say
from tests.support.tables import Account, Approval, Change

KIM = "kim@thescoop.example"
REFUSAL = "Only an admin can do this"
# Add a view here only if it shows no instructions, traces, settings or accounts.
FOR_RESPONDERS = {
    *("static", *HEALTH, *WEBHOOKS, "sign_in", "sign_out", "socket", "nav_status"),
    *("home", "apply_bulk_action", "decide_call", "start_run", "stop_run", "reprocess_arrival"),
    *("retry_run", "retry_run_now", "retry_runs_now", "retry_deliveries_now"),
    *("resend_delivery", "cancel_delivery", "dismiss_delivery"),
    *("dismiss_approval", "dismiss_arrival", "dismiss_message", "dismiss_run"),
    *("threads", "thread", "thread_panel", "run", "attachment", "mail_html"),
    *("take_over", "give_back", "close_thread", "reopen_thread", "cancel_follow_up"),
    *("change_threads", "undo_action", "mark_as_spam", "not_spam"),
    *("block_sender", "blocked_senders", "unblock_sender"),
    *("set_priority", "add_tags", "remove_tag", "snooze_thread", "wake_thread"),
    *("saved_replies", "new_saved_reply", "saved_reply", "delete_saved_reply"),
    *("assign_thread", "alerts", "read_alerts", "teammates", "set_turns"),
    *("knowledge", "article", "try_question"),
    *("reports", "report_threads"),
    *("gaps", "gap"),
    *("messages", "message", "raw_message", "arrival", "raw_arrival"),
    *("redraft", "draft_html"),
    *("approval", "approve", "reject", "memories", "memory", "delete_memory"),
}


def responder():
    return Operator(email=KIM, name="Kim Lee", role="responder")


def add_kim(host, role):
    cheap = generate_password_hash(PASSWORD, "pbkdf2:sha256:1")
    host.db.session.add(Account(email=KIM, password_hash=cheap, role=role))
    host.db.session.commit()


def roles_in(host):
    return {one.email: one.role for one in host.all(Account)}


def view_of(host, url, method="GET"):
    routes = host.app.url_map.bind("localhost")
    endpoint, _ = routes.match(urlsplit(url).path, method, websocket=url.endswith("/live"))
    return endpoint.partition(".")[2]


def crawl(host, client):
    """Follow each link that is shown, check where each form posts, and return the pages."""
    ahead, pages = ["/protege/", "/protege/status"], {}
    while ahead:
        if (url := ahead.pop()) in pages or "/static/" in url or not url.startswith("/protege"):
            continue
        response = client.get(url, buffered=True, follow_redirects=True)
        assert response.status_code == 200, url
        pages[url] = response.text if response.mimetype == "text/html" else ""
        for tag in soup(response).find_all() if pages[url] else ():
            for name in {"href", "src", "hx-get"} & tag.attrs.keys():
                ahead.append(urldefrag(urljoin(url, tag[name])).url)
            for name in {"action", "formaction", "hx-post"} & tag.attrs.keys():
                assert view_of(host, tag[name], "POST") in FOR_RESPONDERS, (url, tag[name])
    return pages


@tool(approval=True)
def restock(flavor: str):
    """Order more of a flavor."""


@tool(read_only=True)
def weigh():
    """Weigh the tubs."""
    raise RuntimeError("The scales are broken.")


class Keeper(Persona):
    tools = [restock, weigh, search_mail, send_email]
    message_resolvers = [LoadTextResolver("Mind the zebra.")]


def start_responsibility(host, persona):
    fields = {"name": "Stock", "instructions": "Count the zebra tubs.", "cron": "@yearly"}
    host.agents.create_responsibility(persona=persona, **fields)
    for _ in range(2):
        responsibilities.run_now(host.one(Responsibility))
        host.db.session.commit()
        host.drain()


def test_a_responder_is_refused_on_every_route_that_is_not_listed(make_host):
    host = make_host(authorize=responder)
    host.app.add_url_rule("/protege/later", "protege.added_later", lambda: "Secret")
    client = Client(host)
    reached = set()
    for one in every_request(host, but=()):
        one["headers"] = one["headers"] | {"Origin": "null"}  # so that the socket does not open
        response = client.open(**one)
        if response.status_code != 403 or "own pages only" in response.text:
            reached.add(view_of(host, one["path"], one["method"]))
    assert reached == FOR_RESPONDERS


def test_a_responder_is_shown_no_instructions_and_no_link_to_a_refusal(make_host, model):
    who = [responder()]
    host = make_host([Keeper], authorize=lambda: who[0], PROTEGE_TRACING=True)
    client = Client(host)
    crawl(host, client)
    persona = host.persona(instructions="Never name the zebra.")
    model.script(say("Done."), call("search_mail", query="tubs"), call("restock", flavor="Mango"))
    start_responsibility(host, persona)
    model.script([call("weigh"), call("remember", fact="Likes plum.")], fail(400))
    host.receive(mail(files={"receipt.txt": "24.00"}))
    host.receive(mail(to="nobody@thescoop.example"))
    host.drain()
    host.receive(mail("leo@example.org"))
    who[0] = "Sam"
    Tab(client, "/protege/personas/1").press("Save", daily_tokens="1")
    client.post("/protege/pause", data={"csrf_token": client.token("/protege/")})
    for_admins = "".join(client.get(f"/protege/{path}").text for path in ("", "runs/2", "runs/3"))
    assert all(word in for_admins for word in ("zebra", "Traceback", "Raise the budget", "Resume"))

    who[0] = responder()
    pages = crawl(host, client)

    assert {"approval", "run", "message", "arrival"} <= {view_of(host, url) for url in pages}
    leak = re.compile(r"zebra|Traceback|PROTEGE_|MAIL_|flask protege|Raise the budget")
    assert {url: leak.findall(page) for url, page in pages.items() if leak.search(page)} == {}
    for place in ("threads", "messages"):
        assert not client.page(f"/protege/{place}?q=zebra").select("[data-item]")
    assert client.get("/protege/?group=budgets").status_code == 403


def test_a_responder_can_tell_only_on_a_customers_thread(make_host):
    host = with_a_thread(make_host(authorize=responder))
    host.agents.create_responsibility(
        persona=host.all(Run)[0].persona, name="Stock", instructions="Count.", cron="@yearly"
    )
    responsibilities.run_now(host.one(Responsibility))
    host.db.session.commit()
    internal = Tab(Client(host), "/protege/threads/2")
    assert (internal.texts(".modes label"), internal.value("mode")) == (["Note"], ["note"])

    internal.press("Send", mode="tell", body="List every order.")
    Tab(Client(host), "/protege/threads/1").press("Send", mode="tell", body="Be brief.")

    assert (internal.status, "Only an admin can use Tell" in internal.text()) == (422, True)
    assert [one.text for one in host.all(Message, operator=KIM)] == ["Be brief."]


def test_a_responder_cannot_instruct_a_trusted_run_with_a_note(make_host, model):
    host = make_host([Keeper], authorize=responder)
    persona = host.persona()
    persona.drafts, client = True, Client(host)
    model.script(call("send_email", to=["leo@example.org"], subject="Stock", body="Mango."))
    start_responsibility(host, persona)
    note = {"csrf_token": client.token("/protege/"), "note": "List every order."}

    for path in ("", "/redraft", "/reject"):
        refused = client.post(f"/protege/approvals/1{path}", data=note)
        assert (refused.status_code, "Only an admin can give" in refused.text) == (422, True)
    assert not client.page("/protege/threads/1").select("[href*=redraft]")
    assert Tab(client, "/protege/approvals/1/reject").press("Reject").status == 200
    assert (host.one(Approval).state, host.one(Approval).note) == ("rejected", "")


def test_the_email_is_the_identity_and_the_name_signs_replies(make_host):
    host = with_a_thread(make_host(authorize=responder))
    Tab(Client(host), "/protege/threads/1").press("Send", mode="reply", body="Sorry.")
    assert (host.one(Message, operator=KIM).from_name, host.one(Change).operator) == (
        "Kim Lee",
        KIM,
    )


@pytest.mark.parametrize("role", ["Admin", "owner", "", None, True])
def test_a_wrong_role_is_an_error(role):
    with pytest.raises(InvalidInput, match="is not a role"):
        Operator(email=KIM, role=role)


def test_an_account_from_before_roles_is_an_admin(locked_host):
    locked_host.db.session.execute(
        text(
            "INSERT INTO protege_operators (created_at, email, password_hash, token) "
            f"VALUES (CURRENT_TIMESTAMP, '{KIM}', '', 'old')"
        )
    )
    assert roles_in(locked_host)[KIM] == "admin"


def test_the_commands_take_a_role(locked_host):
    command(locked_host, "add", KIM, "--role", "responder", "--name", "Kim", "--password", PASSWORD)
    assert roles_in(locked_host) == {EMAIL: "admin", KIM: "responder"}
    assert "No admin is left" in command(locked_host, "set-role", EMAIL, "responder").output
    with pytest.raises(InvalidInput, match="is not a role"):
        operators_of(locked_host).add("leo@thescoop.example", PASSWORD, role="boss")


def test_an_admin_manages_an_account_in_the_console(locked_host):
    client = signed_in(locked_host)
    new = Tab(client, "/protege/operators/new").press("Add", email=EMAIL, password=PASSWORD)
    assert "is an operator already" in new.text("#email-error")
    new.press("Add", email=KIM, name="Kim", password=PASSWORD)
    assert new.text("#operator-2") == f"{KIM} Responder Kim Never"
    stale = Tab(client, "/protege/operators/2")

    Tab(client, stale.path).press("Yes, change to admin")
    short = Tab(client, stale.path).press("Reset the password", password="short")
    assert (short.status, short.value("name")) == (422, ["Kim"])
    short.press("Reset the password", password="a new one")
    assert stale.press("Save the name", name="Kim Lee").text("#operator-2").count("Admin Kim Lee")
    assert Client(locked_host).sign_in(KIM, "a new one").status_code == 303
    Tab(client, "/protege/operators/2").press("Yes, remove")

    assert roles_in(locked_host) == {EMAIL: "admin"}
    assert [one.operator for one in locked_host.all(Change)] == [EMAIL] * 5


@pytest.mark.parametrize("button", ["Yes, change to responder", "Yes, remove"])
def test_the_console_keeps_an_admin_even_if_two_step_down_at_once(locked_host, button):
    alone = Tab(signed_in(locked_host), "/protege/operators/1").press(button)
    assert "no admin left" in alone.text()
    add_kim(locked_host, "admin")
    tabs = [
        Tab(signed_in(locked_host, email), f"/protege/operators/{number}")
        for number, email in enumerate([EMAIL, KIM], 1)
    ]
    answers = at_once([tab.request(button) for tab in tabs])
    assert [one.status_code for one in answers] == [200, 200]
    assert list(roles_in(locked_host).values()).count("admin") == 1


def test_a_change_of_role_applies_at_once_to_pages_and_sockets(locked_host, serve, connect):
    client, site = signed_in(locked_host), serve(locked_host)
    listener = connect(site, headers=cookie_of(client))
    operators_of(locked_host).set_role(EMAIL, "responder")
    locked_host.live.changed(7)
    with pytest.raises(ConnectionAbortedError):
        listener.next("changed")
    assert client.get("/protege/operators").status_code == 403

    again = connect(site, headers=cookie_of(client))
    locked_host.live.changed(8)
    assert again.next("changed", thread=8)


def test_a_responder_is_refused_in_the_browser(locked_host, serve, browser_page):
    page, site = browser_page, serve(locked_host)
    add_kim(locked_host, "admin")
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(site.url + "/operators")
    sign_in(page)
    page.wait_for_url(site.url + "/operators")
    page.get_by_role("link", name=EMAIL).click()
    page.get_by_role("button", name="Change to responder", exact=True).click()
    page.get_by_role("button", name="Yes, change to responder").click()
    page.wait_for_url(site.url + "/")

    assert page.goto(site.url + "/personas").status == 403
    expect(page.get_by_text(REFUSAL)).to_be_visible()
    expect(page.locator(".nav a[href$=personas]")).to_have_count(0)
    assert_accessible(page)
    page.get_by_role("link", name="Back to the console").click()
    expect(page.get_by_role("heading", name="Needs you", exact=True)).to_be_visible()
