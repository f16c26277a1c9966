"""What holds for every page. The URL map says which there are, so a new one is covered at once."""

import pytest
from werkzeug.middleware.proxy_fix import ProxyFix

from tests.console.console import (
    assert_accessible,
    counting_queries,
    sign_in,
)
from tests.console.filling import Tab
from tests.console.installation import Installation, Walk


@pytest.fixture
def install(make_host, model, relay, dns, monkeypatch):
    # Otherwise the time since the last page would decide whether a page makes one more query.
    monkeypatch.setattr("protege.knowledge.ranking.audiences.known.seconds", 0)
    return lambda **options: Installation(make_host, model, relay, dns, **options)


@pytest.fixture(params=["empty", "full"])
def installation(request, install):
    made = install(PROTEGE_CONSOLE_NOTICE="This is a rehearsal.")
    made.client.sign_in()
    if request.param == "full":
        made.fill()
    return made


def test_every_page_is_reached_and_makes_no_more_queries_as_the_data_grows(install, database_url):
    installation = install(database_url=database_url)
    installation.client.sign_in()
    installation.fill()
    walk = Walk(installation)
    missed = {rule.endpoint for rule in walk.rules if not rule.websocket} - walk.endpoints
    assert not missed, f"No page links to {missed}. Give it some data in Installation.fill."
    if not database_url.startswith("sqlite"):
        return  # the pages make the same queries there, and counting them again is slow

    def queries(url):
        with counting_queries(installation.host) as made:
            walk.get(url)
        return len(made)

    before = {url: queries(url) for url in walk.pages}
    installation.fill()
    after = {url: queries(url) for url in walk.pages}
    assert {url: (before[url], after[url]) for url in before if after[url] > before[url]} == {}


def test_every_link_form_and_asset_stays_under_an_odd_prefix_behind_a_proxy(install):
    installation, outside = install(), "/in.tra/~net"
    app = installation.host.app
    app.register_blueprint(installation.host.agents.blueprint, name="team", url_prefix="/a/b-2")
    app.wsgi_app = ProxyFix(app.wsgi_app, x_prefix=1)
    installation.client.sign_in()

    empty = Walk(installation, "team", outside, environ_overrides={"SCRIPT_NAME": outside})
    installation.fill()
    full = Walk(installation, "team", outside, headers={"X-Forwarded-Prefix": outside})

    assert full.root == "/in.tra/~net/a/b-2/"
    assert {"team.home", "team.static"} < empty.endpoints < full.endpoints


def test_every_page_passes_axe_and_fits_a_phone_with_no_error(installation, serve, browser_page):
    page, site, faults = browser_page, serve(installation.host), []
    page.goto(site.url + "/sign-in")
    assert_accessible(page)
    sign_in(page)
    page.wait_for_url(site.url + "/")
    page.on("console", lambda one: one.type == "error" and faults.append((page.url, one.text)))

    for url in Walk(installation).unlike_pages():
        page.goto(site.origin + url)
        for width, scheme in ((1440, "light"), (390, "dark")):
            page.set_viewport_size({"width": width, "height": 900})
            page.emulate_media(color_scheme=scheme)
            try:
                assert_accessible(page)
            except AssertionError as fault:
                faults.append((url, scheme, str(fault)))

    assert faults == []


def test_mailboxes_are_not_in_the_nav_until_there_is_one(client):
    assert "Mailboxes" not in Tab(client, "/protege/threads").texts(".nav a")
