"""Listing, reading, writing and trying articles in the console."""

from datetime import timedelta

from protege import Operator, Persona, knowledge
from protege.blueprints.knowledge import rendering
from protege.knowledge import articles, embeddings, sources
from protege.models import (
    Article,
    ArticleContent,
    ArticleRevision,
    ArticleUse,
    PersonaRecord,
    SourceKind,
)
from protege.models.cascade import erase
from protege.privacy import erasure
from protege.privacy.person import Person
from tests.console.console import Clerk, Client
from tests.console.filling import Tab
from tests.support.mail import MAYA, mail
from tests.support.model import call, say
from tests.support.tables import Change

LIST = "/protege/knowledge"


def write(client, title="Opening hours", text="We open at nine.", **typed):
    return Tab(client, f"{LIST}/new").press("Publish", title=title, text=text, **typed)


def test_a_new_article_gets_a_key_of_its_own_and_errors_keep_what_was_typed(host, client):
    assert "We open at nine." in write(client).text()
    write(client, "Opening hours!", "Ten.", visibility="internal", used_by="ticked", personas="1")
    for wrong in ({"url": "javascript:alert(1)"}, {"title": " "}, {"used_by": "ticked"}):
        tab = write(client, **{"text": "Keep me.", **wrong})
        assert (tab.status, tab.value("text"), len(tab.texts(".error"))) == (422, ["Keep me."], 1)

    assert [(one.key, one.text, one.internal, one.persona_ids) for one in host.all(Article)] == [
        ("opening-hours", "We open at nine.", False, None),
        ("opening-hours-2", "Ten.", True, [1]),
    ]
    assert len(Tab(client, LIST).texts("[data-item]")) == 2


def edit(client):
    return Tab(client, f"{LIST}/1/edit")


def test_a_stale_form_changes_nothing_and_keeps_both_editors_work(host, client):
    write(client)
    mine, deleting, late = edit(client), edit(client), edit(client)
    edit(client).press("Save", text="We open at ten.", visibility="internal")

    mine.press("Preview", text="We open at **noon**.")
    assert mine.texts("#preview strong") == ["noon"]
    mine.press("Save")
    assert (mine.status, host.one(Article).text) == (422, "We open at ten.")
    assert (mine.texts("#conflict del"), mine.value("visibility")) == (["ten"], ["internal"])
    assert "Nothing was changed" in deleting.press("Yes, delete").text()
    mine.press("Save")
    assert (host.one(Article).text, host.one(Article).internal) == ("We open at **noon**.", True)
    assert "nothing to save" in edit(client).press("Save").text()

    assert edit(client).press("Yes, delete").path == LIST
    assert host.all(Article) == host.all(ArticleRevision) == []
    assert "someone deleted" in late.press("Save", text="Keep me.").text()
    assert late.press("Publish").text(".article") == "Keep me."


def test_history_shows_each_change_and_restores_the_words_but_not_the_readers(host, client):
    write(client)
    edit(client).press("Save", title="Hours", text="We open at ten.", visibility="internal")
    assert Tab(client, f"{LIST}/1/history").texts("del") == ["Opening hours", "nine"]
    first, stale = (Tab(client, f"{LIST}/1/history?revision=1") for _ in range(2))

    assert len(first.press("Yes, restore").texts("[data-item]")) == 3
    found = host.one(Article)
    assert (found.title, found.text, found.internal) == ("Opening hours", "We open at nine.", True)
    assert "Nothing was changed" in stale.press("Yes, restore").text()
    write(client, "Other")
    assert client.get(f"{LIST}/2/history?revision=1").status_code == 404


def test_an_article_is_shown_as_safe_markdown_and_says_when_its_persona_is_gone(host, client):
    text = "### Hi\n\n<script>x</script> <img src=x> ![a](https://example.org/a.png) "
    text += "[b](javascript:alert(1)) [c](/protege/sign-out)\n\n##### Below"
    shown = write(client, text=text, used_by="ticked", personas="1").page.select_one(".article")
    assert {one.name for one in shown.find_all()} == {"h2", "h3", "p", "a"}
    assert [one["href"] for one in shown.select("[href]")] == ["https://example.org/a.png"]

    erase(host.one(PersonaRecord))
    host.db.session.commit()
    assert "have been deleted" in Tab(client, f"{LIST}/1").text("#no-persona")
    assert "No persona is ticked" in edit(client).press("Save").text(".error")


def test_a_very_long_text_is_shown_and_compared_a_part_at_a_time():
    code = "```\n" + "*one* line of code\n" * 100_000 + "end\n```"
    last = rendering.part_of(code, 10**6)
    assert (last.number, last.total) == (64, 64)
    assert last.html.startswith("<pre><code>*one*")
    assert len(last.html) < rendering.PART_LENGTH

    changed = rendering.difference(code, code.replace("end", "fin"))
    assert [one.text.strip() for one in changed if one.change != "same"] == ["end", "fin"]
    assert rendering.difference(code, code.replace("one", "two")) is None


def test_an_erasure_blanks_an_address_in_articles_revisions_and_search(make_host, database_url):
    host = make_host([Clerk], database_url)
    client = Client(host)
    write(client, f"Refund for {MAYA}", f"Refunds go to {MAYA}.", url=f"https://a.example/{MAYA}")
    edit(client).press("Save", text=f"Refunds went to {MAYA}.")
    stale = edit(client)

    erasure.erase(Person.at(MAYA))
    host.db.session.commit()

    kept = [(one.title, one.text) for one in host.all(ArticleRevision)]
    assert [text for _, text in kept] == [
        f"Refunds {go} to erased@invalid." for go in ("go", "went")
    ]
    found = knowledge.search("refunds")
    assert "went to erased@invalid" in found[0].text
    everything = kept, found, host.one(Article).content, [one.text for one in host.all(Change)]
    assert "maya" not in repr(everything)
    assert stale.press("Save").status == 422


def test_the_list_filters_sorts_and_pages_and_counts_recent_uses(make_host, database_url, model):
    host = make_host(database_url=database_url)
    client = Client(host)
    assert Tab(client, LIST).texts(".empty a") == [
        "Import a help centre",
        "Upload files",
        "Write an article",
    ]
    host.persona()
    folder = sources.find_or_add(SourceKind.FOLDER, "help")
    for number in range(50):
        content = ArticleContent(key=f"f{number}", title=f"Filler {number}", text="Lorem.")
        articles.save(content, by=None, source=folder)
    orphan = ArticleContent(key="old", title="Old", text="Lorem.", persona_ids=(11,))
    articles.save(orphan, by=None)
    host.db.session.commit()
    write(client, "Zebra policy", "Zebras are welcome.")
    write(client, "Margins", "Secret sums.", visibility="internal", used_by="ticked", personas="1")
    for sender in (MAYA, "leo@example.org"):
        model.script(call("send_email", body="Yes."), say(""))
        host.receive(mail(sender, subject="Zebras", body="Are zebras welcome?"))
        host.drain()
    host.all(ArticleUse)[0].created_at -= timedelta(days=31)
    host.db.session.commit()

    def titles(query):
        return Tab(client, f"{LIST}?{query}").texts("[data-item]")

    assert Tab(client, f"{LIST}?sort=most").texts(".uses")[:2] == ["1", "0"]
    assert titles("sort=most")[0] == titles("sort=least&page=99")[-1] == "Zebra policy"
    assert titles("sort=title&page=2") == ["Margins", "Old", "Zebra policy"]
    assert titles("readers=internal") == titles("q=SUMS&in=text") == titles("q=marg") == ["Margins"]
    assert titles("source=none&persona=1") == ["Margins", "Zebra policy"]
    assert (titles("persona=none"), titles("q=sums"), titles("q=%25")) == (["Old"], [], [])
    assert "50 articles." in Tab(client, f"{LIST}?source=1&page=x").text()
    used = Tab(client, f"{LIST}/52")
    assert used.texts("#uses :is(h2, a)") == ["1 use in the last 30 days", "Zebras", "Zebras"]
    assert "comes from help" in edit(client).text("#imported")


def test_trying_a_question_shows_what_each_asker_gets_and_records_nothing(make_host, caplog):
    who = ["Sam"]
    host = make_host(authorize=lambda: who[0])
    client = Client(host)
    host.persona()
    host.persona("Scout", "ops@thescoop.example")
    write(client, "Refunds", "A refund takes five days.")
    write(client, "Limits", "Refund at most 50.", visibility="internal")
    write(client, "Scouting", "Log each refund.", used_by="ticked", personas="2")
    who[0] = Operator(email="kim@thescoop.example", role="responder")
    caplog.set_level("DEBUG")

    def found(**typed):
        tab = Tab(client, f"{LIST}/try").press("Try it", question="Refund, says Quincy?", **typed)
        return set(tab.texts("#passages [data-item]"))

    assert found(persona="1") == {"Refunds"}
    assert found(persona="1", asker="staff") == {"Refunds", "Limits"}
    assert found(persona="2") == {"Refunds", "Scouting"}
    assert found(persona="3") == set()
    assert "no question" in Tab(client, f"{LIST}/try").press("Try it").text(".error")
    assert (len(host.all(Change)), host.all(ArticleUse)) == (3, [])
    assert "Quincy" not in caplog.text


def test_trying_a_question_says_when_the_personas_kind_is_given_no_articles(make_host):
    class Plain(Persona):
        message_resolvers = ()

    host = make_host(personas=[Plain])
    client = Client(host)
    host.persona(kind="Plain")
    write(client, "Refunds", "A refund takes five days.")

    tab = Tab(client, f"{LIST}/try").press("Try it", question="Refund?", persona="1")

    assert "Add KnowledgeResolver() to the message_resolvers of Plain" in tab.text(".error")
    assert tab.texts("#passages") == []


def test_the_list_and_an_article_name_the_personas_that_cannot_use_articles(make_host):
    class Plain(Persona):
        tools = message_resolvers = ()

    class Reader(Persona):
        pass

    host = make_host(personas=[Plain, Reader])
    client = Client(host)
    host.persona("Mia", "mia@shop.example", kind="Plain")
    host.persona("Rex", "rex@shop.example", kind="Reader")
    write(client, "For everyone")
    write(client, "For Rex", used_by="ticked", personas="2")

    notes = [Tab(client, LIST + page).texts("#without-articles b") for page in ("", "/1", "/2")]

    assert notes == [["Mia cannot use articles."], ["Mia cannot use articles."], []]


def test_the_list_says_when_indexing_is_behind_or_has_failed(client, monkeypatch):
    def note(**state):
        status = embeddings.Status(model="small", total=10, **state)
        monkeypatch.setattr(embeddings, "status", lambda: status)
        return Tab(client, LIST).text("#indexing")

    assert note(embedded=10) == ""
    assert "4 of 10 passages" in note(embedded=4)
    assert "refused 1 passage" in note(embedded=9, refused=1)
    assert note(embedded=4, error="It timed out.").endswith("by their words. It timed out.")
