"""Imports from websites that these tests serve on loopback."""

import gzip
import ssl
import time
from contextlib import closing
from dataclasses import replace
from datetime import timedelta
from threading import Event

import pytest
import trustme

from protege import knowledge
from protege.db.transactions import transaction
from protege.knowledge import articles, html, sources, web
from protege.knowledge.web import crawl, download, guard, job, visitor
from protege.models import Article, ArticleRevision, Source, now
from tests.console.console import Client
from tests.console.filling import Tab
from tests.support.host import SUPPORT
from tests.support.network import LOOPBACK
from tests.support.waiting import wait_until
from tests.support.website import Website, page

XML = {"Content-Type": "application/xml"}
TOPICS = {name: page(name.title(), f"All about {name}.") for name in ("cones", "tubs", "nuts")}


@pytest.fixture(autouse=True)
def _no_pauses_and_no_dns(monkeypatch):
    monkeypatch.setattr(visitor, "PAUSE_SECONDS", 0)
    monkeypatch.setattr(guard, "look_up", lambda host: [LOOPBACK])


@pytest.fixture
def site():
    with closing(Website()) as site:
        site.pages = {"/help/": page("Help", "", *TOPICS)}
        site.pages |= {f"/help/{name}": markup for name, markup in TOPICS.items()}
        yield site


@pytest.fixture
def host(make_host):
    return make_host(PROTEGE_PRIVATE_HOSTS=LOOPBACK)


def work(host):
    with host.app_context():
        return job.import_next()


def imported(host, url, **options):
    with transaction():
        web.add(url, **options)
    assert work(host)
    return host.all(Source)[-1]


def refreshed(host):
    with transaction():
        web.refresh_now(host.one(Source))
    assert work(host)
    return host.one(Source)


def texts(host):
    return {one.key.rpartition("/")[2]: one.text for one in host.all(Article)}


def notes(source):
    return {one.url.rpartition("/")[2]: one.text for one in source.notes}


def listing(kind, *urls):
    entries = "".join(f"<url><loc> {url} </loc><i><loc>{url}.x</loc></i></url>" for url in urls)
    return f'<?xml version="1.0"?><{kind} xmlns="urn:sitemap">{entries}</{kind}>'


def test_a_crawl_keeps_each_permitted_article_of_its_folder_once(host, site):
    answers = iter([(429, {"Retry-After": "0"}, ""), page("Busy", "It came at last.")])
    links = ["cones#a", "cones?utm_source=x", "cones?print=1", "tubs/", "secret/a", "secret/open"]
    links += ["hidden", "header", "busy", "away", "broken", "/blog", "login", "end"]
    links += ["hc/en-us/community/posts/1"]
    with closing(Website()) as other:
        site.pages |= {
            "/robots.txt": "User-agent: *\nDisallow: /*/secret/\nAllow: /help/secret/open$\n"
            f"Sitemap: {site.url}/map.xml\nSitemap: {other.url}/map.xml",
            "/map.xml": (200, XML, listing("urlset", f"{site.url}/help/lone", f"{site.url}/blog")),
            "/": (302, {"Location": "/help/", "Set-Cookie": "a=b"}, ""),
            "/help/": page("Help", "", *TOPICS, *links, f"{other.url}/help/"),
            "/help/cones?print=1": page(
                "Cones", "Print.", head='<link rel="canonical" href="cones">'
            ),
            "/help/tubs/": TOPICS["tubs"],
            "/help/lone": (200, {"Content-Encoding": "gzip"}, gzip.compress(b"<h1>Lone</h1>Hi.")),
            "/help/secret/open": page("Open", "For all."),
            "/help/hidden": page("Hidden", "No.", head='<meta name="robots" content="noindex">'),
            "/help/header": (200, {"X-Robots-Tag": "none"}, page("Header", "No.", "unseen")),
            "/help/busy": lambda _: next(answers),
            "/help/away": (302, {"Location": f"{other.url}/help/"}, ""),
            "/help/login": page("Sign in", '<input type="password">Welcome back.'),
            "/help/end": page("End", 'Bye. <a rel="nofollow" href="unseen"></a>'),
        }
        source = imported(host, site.url)
        assert other.requests == []

    assert texts(host).keys() == {*TOPICS, "lone", "open", "busy", "end"}
    assert (source.outcome, source.summary) == (
        "complete",
        f"Articles from {site.url}/help/: 7 added.",
    )
    assert notes(source).keys() == {"a", "hidden", "header", "away", "broken", "login"}
    assert not {"/help/secret/a", "/blog", "/help/unseen"} & set(site.paths)
    assert not any("Cookie" in headers for _, headers in site.requests)
    assert knowledge.search("cones")[0].article.url == f"{site.url}/help/cones"
    assert timedelta(hours=23) < source.due_at - now() <= timedelta(days=1)
    assert not work(host)


def test_a_sitemap_or_a_category_leads_to_its_pages(host, site):
    packed = gzip.compress(listing("urlset", f"{site.url}/help/cones").encode())
    site.pages |= {
        "/maps/all.xml": (200, XML, listing("sitemapindex", f"{site.url}/maps/1.xml.gz")),
        "/maps/1.xml.gz": (200, {"Content-Type": "application/gzip"}, packed),
        "/help/categories/1": page("Flavours", "", "../cones", "../tubs"),
    }
    imported(host, f"{site.url}/maps/all.xml")
    assert texts(host).keys() == {"cones"}
    source = imported(host, f"{site.url}/help/categories/1")
    assert texts(host).keys() == {"cones", "tubs"}
    assert notes(source)["cones"] == "Another source has already imported this page."


def test_a_refresh_updates_and_removes_but_keeps_failed_pages_and_edits(
    make_host, database_url, site
):
    host = make_host(database_url=database_url, PROTEGE_PRIVATE_HOSTS="127.0.0.0/8")
    more = ["edited", "replaced", "orphan", "unlinked", "old"]
    site.pages |= {f"/help/{name}": page(name, f"About {name}.") for name in more}
    site.pages["/help/"] = page("Help", "", *TOPICS, *more)
    imported(host, f"{site.url}/help/")
    with transaction():
        for name in ("edited", "replaced", "orphan", "old"):
            content = articles.find(f"{site.url}/help/{name}").content
            text = content.text if name == "old" else "Mine."
            articles.save(replace(content, text=text, internal=True), by="sam")
    del site.pages["/help/nuts"], site.pages["/help/orphan"]
    site.pages |= {
        "/help/": page("Help", "", *TOPICS, "edited", "replaced", "old"),
        "/help/cones": page("Cones", "Now in mint."),
        "/help/tubs": (500, {}, ""),
        "/help/replaced": page("replaced", "Theirs."),
        "/help/old": (301, {"Location": "new"}, ""),
        "/help/new": site.pages["/help/old"],
    }

    source = refreshed(host)

    assert texts(host) == {
        "cones": "Now in mint.",
        "tubs": "All about tubs.",
        "edited": "Mine.",
        "replaced": "Theirs.",
        "orphan": "Mine.",
        "unlinked": "About unlinked.",
        "new": "About old.",
    }
    internal = {one.title for one in host.all(Article, internal=True)}
    assert internal == {"edited", "replaced", "orphan", "old"}
    assert len(host.all(ArticleRevision, text="Mine.")) == 3
    assert (source.outcome, notes(source)["tubs"]) == (
        "partial",
        "The site answered with error 500.",
    )
    assert "replaced an edit" in notes(source)["replaced"]

    site.pages["/help/tubs"] = TOPICS["tubs"]
    assert refreshed(host).outcome == "complete"
    assert "unlinked" not in texts(host)


def test_a_site_that_breaks_changes_no_article(host, site, monkeypatch):
    imported(host, f"{site.url}/help/")
    before, working = texts(host), site.pages
    index = {"/help/": working["/help/"]}
    for pages, otherwise, cause in [
        ({}, (404, {}, ""), "no such page"),
        (index, (404, {}, ""), "no such page"),
        ({}, (503, {}, ""), "robots.txt answered with error 503"),
        ({"/robots.txt": "User-agent: protege\nDisallow: /"}, "", "robots.txt forbids"),
        ({}, (403, {}, ""), "needs a login"),
        ({}, page("Sign in", '<input type="password">'), "needs a login"),
        (index, page("Sign in", '<input type="password">'), "needs a login"),
        ({}, page("Down for maintenance", "Back soon."), "Down for maintenance"),
        ({}, page("Wartung", "Bald wieder da."), "at several addresses"),
        ({"/help/z": page("Pause", "Bald.")}, (302, {"Location": "/help/z"}, ""), "disappeared"),
        ({}, '<div id="app"></div><script src="a.js"></script>', "without JavaScript"),
        ({}, (302, {"Location": "/help/"}, ""), "redirects more than 10 times"),
        ({}, (429, {"Retry-After": "9999"}, ""), "too many requests"),
    ]:
        site.pages, site.otherwise = pages, otherwise
        source = refreshed(host)
        assert (source.outcome, texts(host)) == ("failed", before), cause
        assert cause in source.summary
        assert source.summary.endswith("The articles keep their old text.")

    site.pages, site.otherwise = working, (404, {}, "")
    monkeypatch.setattr(crawl, "MAX_PAGES", 2)
    source = refreshed(host)
    assert (source.outcome, source.failing_since, texts(host)) == ("partial", None, before)
    assert "limit of 2 pages" in source.summary


def test_pages_that_are_too_large_too_slow_or_cut_short_fail_alone(host, site, monkeypatch):
    def drip(handler):
        handler.wfile.write(b"HTTP/1.1 200 OK\r\nX: ")
        while True:
            handler.wfile.write(b"a")
            time.sleep(0.05)

    bomb = gzip.compress(b" " * (html.MAX_BYTES + 1), 1)
    site.pages |= {
        "/help/": page("Help", "", "cones", "bomb", "cut"),
        "/help/bomb": (200, {"Content-Encoding": "gzip"}, bomb),
        "/help/cut": (200, {"Content-Length": 999}, page("Cut", "Half of")),
        "/drip": drip,
    }
    assert notes(imported(host, f"{site.url}/help/")) == {
        "bomb": "It is larger than 10 MiB.",
        "cut": f"{LOOPBACK} sent an answer that was incomplete or damaged.",
    }
    assert texts(host).keys() == {"cones"}
    monkeypatch.setattr(download, "MAX_SECONDS", 0.3)
    assert "took too long" in imported(host, f"{site.url}/drip").summary


def test_each_request_is_guarded_and_its_certificate_checked(make_host, monkeypatch, tmp_path):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("help.example.com", "wiki.example.com").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    host = make_host(PROTEGE_PRIVATE_HOSTS="help.example.com, other.example.com")
    with closing(Website(tls)) as site:
        refused = f"wiki.example.com:{site.port}"
        site.pages = {"/a": page("A", "Hello."), "/b": (302, {"Location": f"//{refused}/a"}, "")}
        assert imported(host, f"help.example.com:{site.port}/a").outcome == "complete"
        for url, cause in {
            f"{refused}/a": "wiki.example.com is on a private network",
            f"help.example.com:{site.port}/b": "wiki.example.com is on a private network",
            f"other.example.com:{site.port}/a": "The certificate of other.example.com is not valid",
        }.items():
            assert cause in imported(host, url).summary
        assert {headers["Host"] for _, headers in site.requests} == {
            f"help.example.com:{site.port}"
        }


def test_an_import_outlives_its_worker_and_ends_with_its_source(host, site):
    asked, may_answer = Event(), Event()
    with transaction():
        web.add(f"{site.url}/help/").lease = "of a worker that died"
    assert work(host)
    assert texts(host).keys() == TOPICS.keys()

    site.pages["/help/tubs"] = lambda _: (asked.set(), may_answer.wait(30), page("Tubs", "New."))[2]
    with transaction():
        web.refresh_now(host.one(Source))
    host.worker.start()
    assert asked.wait(30)
    assert not work(host)
    host.worker.stop()
    assert host.one(Source).is_queued
    may_answer.set()
    wait_until(lambda: not host.worker._is_busy())
    assert texts(host)["tubs"] == "All about tubs."

    def remove(_):
        with host.app_context(), transaction():
            sources.remove(host.one(Source), with_articles=True)
        return TOPICS["nuts"]

    site.pages["/help/nuts"] = remove
    assert work(host)
    assert (host.all(Source), host.all(Article)) == ([], [])


def test_an_admin_adds_refreshes_and_removes_a_site(make_host, site):
    host = make_host(PROTEGE_PRIVATE_HOSTS="help.test")
    client, url = Client(host), f"http://help.test:{site.port}/help/"
    tab = Tab(client, "/protege/knowledge/sources/new")
    assert "not a web address" in tab.press("Import", url="two words").text("#url-error")
    assert "private network" in tab.press("Import", url=site.url).text("#url-error")
    assert "Queued" in tab.press("Import", url=url, visibility="internal").text("#source")
    work(host)
    assert [one.internal for one in host.all(Article)] == [True] * 3

    tab = Tab(client, "/protege/knowledge/sources/1")
    assert "3 added" in tab.text("#summary")
    stale = Tab(client, "/protege/knowledge/sources/1")
    tab.press("Save the settings", refresh="never", visibility="public")
    assert host.one(Source).due_at is None
    assert "someone changed this" in stale.press("Save the settings").text("#settings")
    assert [one.internal for one in host.all(Article)] == [False] * 3
    tab.press("Save the settings", visibility="internal")

    Tab(client, "/protege/knowledge/1/edit").press("Yes, delete")
    assert "2 unchanged, 1 left alone" in refreshed(host).summary
    tab = Tab(client, "/protege/knowledge/sources/1")
    tab.press("Import again")
    work(host)
    assert [one.internal for one in host.all(Article)] == [True] * 3

    tab = Tab(client, "/protege/knowledge/sources/1")
    site.pages = {}
    tab.press("Refresh now")
    work(host)
    assert "error 404" in Tab(client, "/protege/").text("#sources")
    assert "3 articles" in Tab(client, "/protege/knowledge/sources").text("#source-1")

    Tab(client, "/protege/knowledge/sources/1").press("Yes, remove the source")
    assert (host.all(Source), len(host.all(Article))) == ([], 3)
    site.pages = {"/help/": page("Help", "", "cones"), "/help/cones": page("Cones", "New.")}
    imported(host, url)
    assert host.one(Article, text="New.").internal
    Tab(client, "/protege/knowledge/sources/2").press("Yes, remove it with its articles")
    assert texts(host).keys() == {"tubs", "nuts"}


def test_the_command_imports_a_site_and_refreshes_it(host, site):
    def add(*options):
        command = ["protege", "knowledge", "add", f"{site.url}/help/", *options]
        return host.app.test_cli_runner().invoke(args=command)

    first = add("--internal")
    assert (first.exit_code, "3 added" in first.output) == (0, True), first.output
    site.pages["/help/tubs"] = (500, {}, "")
    again = add()
    assert again.exit_code == 1
    for words in ("are internal", "tubs: The site answered with error 500.", "2 unchanged"):
        assert words in again.output
    assert [one.internal for one in host.all(Article)] == [True] * 3
    assert add("--prune").exit_code == 2

    host.persona()
    knowledge.save(key=f"{site.url}/help/nuts", personas=[])
    knowledge.remove(f"{site.url}/help/cones")
    add("--public", "--persona", SUPPORT)
    found = [(one.internal, one.personas) for one in map(knowledge.get, knowledge.keys())]
    assert found == [(False, ()), (False, (SUPPORT,))]


def test_an_import_obeys_crawl_delay_and_stops_at_its_limits(host, site, monkeypatch):
    waits = []
    monkeypatch.setattr(visitor, "monotonic", lambda: sum(waits))
    monkeypatch.setattr(visitor, "sleep", waits.append)
    site.pages["/robots.txt"] = "User-agent: *\nCrawl-delay: 7"
    assert imported(host, f"{site.url}/help/").outcome == "complete"
    assert sum(waits) == 7 * (len(site.requests) - 1)

    # There is time for the first page, the sitemap and one article.
    before, site.pages["/robots.txt"] = texts(host), "User-agent: *\nCrawl-delay: 2000"
    source = refreshed(host)
    assert (source.outcome, texts(host)) == ("partial", before)
    assert "1 unchanged. The import reached its limit of 2 hours." in source.summary

    del site.pages["/robots.txt"]
    monkeypatch.setattr(visitor, "MAX_TOTAL_BYTES", len(site.pages["/help/"]) + 1)
    source = refreshed(host)
    assert (source.outcome, texts(host)) == ("partial", before)
    assert "1 unchanged. The import reached its limit of" in source.summary
