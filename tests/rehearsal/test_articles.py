"""Rehearsing an article before it is published, and showing the articles that a run read."""

from contextlib import closing

from protege import knowledge
from protege.knowledge import embeddings
from protege.models import Article, ArticleUse
from protege.privacy import erasure
from protege.privacy.person import Person
from tests.console.console import Client
from tests.console.filling import Tab
from tests.learning.test_loop import DOGS, Shop
from tests.rehearsal.stage import ANSWER, REWORDED, rehearse_next
from tests.support.embeddings import Embedder
from tests.support.mail import MAYA
from tests.support.model import call
from tests.support.prompts import offered
from tests.support.tables import Rehearsal, RehearsalCase

SEARCH = call("search_knowledge", query="vegan flavours")
VEGAN = {"subject": "Flavours", "body": "Do you have vegan flavours?"}


def tab(stage, path):
    stage.host.db.session.commit()
    return Tab(Client(stage.host), f"/protege/{path}")


def test_a_new_article_is_tried_on_the_mail_that_it_matches_and_then_published(stage):
    asked = stage.run(ANSWER, **VEGAN)
    stage.run(ANSWER, subject="Parcel", body="Where is my parcel?")
    page = tab(stage, "knowledge/new").press("Rehearse", title="Zebras", text="Zebras run.")
    assert "matches none of Sundae's recent mail" in page.text("[role=alert]")
    page.press("Find matching mail", title="Vegan flavours", text="Mango is vegan.")
    assert "1 run," in page.text("#estimate")
    page.press("Back to the editor").press("Rehearse")

    twice = page.request("Start the rehearsal")
    page.press("Start the rehearsal")
    twice()
    stage.work(SEARCH, REWORDED)

    assert [(one.run_id, one.verdict) for one in stage.host.all(RehearsalCase)] == [
        (asked.id, "worded_differently")
    ]
    assert "search_knowledge" in offered(stage.model.requests[-1])
    assert str(stage.model.requests[-1]).count("Mango is vegan.") == 2
    assert stage.host.all(Article) == stage.host.all(ArticleUse) == []
    assert tab(stage, "knowledge/rehearse?like=1").value("text") == ["Mango is vegan."]
    page = tab(stage, "rehearsals/1")
    again = page.request("Publish the article")
    page.press("Publish the article")
    assert "already published" in again().text
    assert [(one.key, one.text) for one in stage.host.all(Article)] == [
        ("vegan-flavours", "Mango is vegan.")
    ]


def test_an_edit_replaces_the_article_in_a_rehearsal_and_cannot_undo_a_later_change(stage):
    knowledge.save(key="vegan", title="Vegan flavours", text="Mango is vegan.")
    stage.run(SEARCH, ANSWER, **VEGAN)
    late, page = (tab(stage, "knowledge/1/edit") for _ in range(2))
    page.press("Rehearse", text="Lemon is vegan.").press("Start the rehearsal")
    stage.work(ANSWER)

    assert stage.verdicts() == ["same"]
    assert "Lemon" in str(stage.model.requests[-1])
    assert "Mango" not in str(stage.model.requests[-1])
    page = tab(stage, "rehearsals/1")
    assert (page.texts("#tried del"), page.texts("#tried ins")) == (["Mango"], ["Lemon"])
    knowledge.save(key="vegan", text="Plum is vegan.")
    assert "was changed after this rehearsal began" in page.press("Publish the article").text()
    assert "someone saved the article" in late.press("Rehearse").text("[role=alert]")
    assert knowledge.get("vegan").text == "Plum is vegan."


def test_a_rehearsal_approves_its_proposal_and_is_erased_with_it(make_host, model, relay):
    shop = Shop(make_host, model, relay)
    knowledge.save(key="hours", title="Hours", text="We open at ten.")
    shop.answer(shop.ask())
    shop.work(DOGS)
    page = shop.open("knowledge/proposals/1").press("Rehearse", text="Dogs are allowed.")
    page.press("Start the rehearsal")
    model.script(ANSWER)
    rehearse_next(shop.host)

    shop.open("rehearsals/1").press("Publish the article")

    assert (shop.states(), shop.listed()) == (["approved"], [])
    assert knowledge.get("dogs").text == "Dogs are allowed."
    erasure.erase(Person.at(MAYA))
    assert shop.host.all(Rehearsal) == []


def test_other_rehearsals_give_articles_to_mail_that_came_before_them(stage):
    stage.run(ANSWER, **VEGAN)
    knowledge.save(key="vegan", title="Vegan flavours", text="Mango is vegan.")

    assert stage.rehearse(ANSWER).is_briefed_anew
    assert "Mango is vegan." in str(stage.model.requests[-1])


def test_a_rehearsal_holds_no_connection_while_the_embeddings_endpoint_answers(make_stage):
    with closing(Embedder()) as embedder:
        stage = make_stage(
            PROTEGE_PROVIDERS={"local": {"base_url": embedder.url, "model": "small"}},
            PROTEGE_EMBEDDING_PROVIDER="local",
            PROTEGE_EMBEDDING_MODEL="small",
        )
        stage.run(ANSWER, **VEGAN)
        knowledge.save(key="vegan", title="Vegan flavours", text="Mango is vegan.")
        embeddings.catch_up()
        pool, held = stage.host.db.engine.pool, []
        embedder.fault = lambda texts: held.append(pool.checkedout())
        stage.rehearse(ANSWER)

    assert set(held) == {0}
    assert "Mango is vegan." in str(stage.model.requests[-1])


def test_a_draft_its_reply_and_its_run_show_what_was_read(make_stage):
    stage = make_stage(hire={"drafts": True})
    for key in ("Mango", "Lemon", "Plum"):
        knowledge.save(key=key, title=key, text=f"<b>{key}</b> is one of our vegan flavours.")
    stage.run(ANSWER, **VEGAN)
    knowledge.save(key="Lemon", text="Lemon has milk.")
    knowledge.remove("Plum")
    shown = ["Articles read", "Lemon Changed since", "Mango", "Plum Deleted since"]

    for path in ("", "threads/1", "runs/1"):
        assert sorted(tab(stage, path).texts(".uses li")) == shown
    tab(stage, "").press("Send")
    stage.host.drain()

    page = tab(stage, "threads/1")
    assert sorted(page.texts(".message .uses li")) == shown
    assert "<b>Lemon</b> is one of our vegan flavours." in page.texts(".message .uses .quote")


def test_erasure_covers_what_runs_read_and_what_rehearsals_try(stage):
    knowledge.save(key="vegan", title="Vegan flavours", text=f"Ask {MAYA} for vegan flavours.")
    stage.run(ANSWER, **VEGAN)
    stage.run(ANSWER, sender="leo@example.org", **VEGAN)
    tab(stage, "knowledge/1/edit").press("Rehearse", title="Vegan").press("Start the rehearsal")

    erasure.erase(Person.at(MAYA))

    tried = stage.host.one(Rehearsal)
    assert MAYA not in str(
        [stage.host.one(ArticleUse).passages, tried.article, tried.article_before]
    )
