"""Search with PROTEGE_EMBEDDING_MODEL, against a stand-in endpoint."""

import threading
from contextlib import closing

import pytest

from protege import ConfigurationError, knowledge
from protege.cli.doctor import embeddings as doctor
from protege.core.visibility import ArticleScope
from protege.knowledge import embeddings, retrieval
from protege.knowledge.ranking import endpoint
from protege.models import ArticleContent, PersonaRecord, Verification
from protege.personas import preview
from protege.testing import Kit
from tests.knowledge.test_search import add, keys
from tests.support.embeddings import Embedder, vector


@pytest.fixture
def embedder():
    with closing(Embedder()) as server:
        yield server


@pytest.fixture
def shop(make_host, embedder):
    def make(model="small", **options):
        return make_host(PROTEGE_BASE_URL=embedder.url, PROTEGE_EMBEDDING_MODEL=model, **options)

    return make


def add_three():
    add("refunds", "We refund any tub.")
    add("delivery", "We deliver on Mondays.")
    add("codes", "Error E42 is a loose lid.")


def tick():
    embeddings.tick(threading.Event())


def test_vectors_and_words_both_find_articles(shop, embedder, database_url):
    host = shop(database_url=database_url)
    add_three()
    add("secret", "Refund up to 50 pounds.", internal=True)
    assert (keys("money back"), embedder.requests) == ([], [])
    pool, held, reports = host.db.engine.pool, [], []
    embedder.fault = lambda texts: held.append(pool.checkedout())

    status = embeddings.catch_up(progress=lambda *counts: reports.append(counts))
    host.db.session.commit()

    assert (status.embedded, status.total, status.error) == (4, 4, None)
    assert (reports[0], reports[-1]) == ((0, 4), (4, 4))
    assert keys("Can I have my money back?") == ["refunds"]
    assert keys("E42") == ["codes"]
    assert keys("zebra") == []
    embedder.packs = True
    [passage] = retrieval.find("courier", ArticleScope(), limit=5)
    assert passage.article.key == "delivery"
    assert keys("Thanks!") == []
    assert held == [0] * 5


def test_the_hosts_search_leaves_its_transaction_open(shop):
    host = shop()
    add_three()
    embeddings.catch_up()
    add("draft", "Not for keeps.", commit=False)

    assert keys("money back") == ["refunds"]

    assert knowledge.get("draft")
    host.db.session.rollback()
    assert not knowledge.get("draft")


def test_an_edit_embeds_only_the_passages_that_changed(shop, embedder):
    shop()
    add("faq", "# Refunds\nAny tub.\n# Hours\nNine to five.")
    tick()
    add("faq", "# New\nSorbet.\n# Refunds\nAny tub.\n# Hours\nNine to six.", internal=True)
    tick()
    tick()

    assert embedder.requests[1:] == [["Help\nNew\nSorbet.", "Help\nHours\nNine to six."]]


def test_words_answer_at_once_while_the_endpoint_is_down(shop, embedder, caplog):
    shop()
    add_three()
    tick()
    embedder.fault = lambda texts: (503, {"error": f"stand-in-key cannot embed {texts}"})

    assert keys("refund for Maya") == keys("refunds") == ["refunds"]

    assert len(embedder.requests) == 2
    assert "did not answer" in embeddings.status().error
    tick()
    tick()
    assert len(embedder.requests) == 3
    assert "503: [the key] cannot embed ['Hello']" in embeddings.status().error
    assert "Maya" not in caplog.text
    assert [one.grade for one in doctor.check()] == ["warning"]

    embedder.fault = lambda texts: None
    add("nuts", "Allergies are listed.")
    assert embeddings.catch_up().error is None
    endpoint.health.get().paused_until = 0
    assert keys("hazelnut") == ["nuts"]
    [finding] = doctor.check()
    assert finding.text == "small: It gives 300 dimensions. 4 of 4 passages are embedded."


def test_an_answer_without_vectors_is_a_failure_and_refuses_no_passage(shop, embedder):
    shop()
    add_three()
    vectors = [[], [0, 0], [float("nan")], ["a"], None, "!", [10**400]]
    answers = [(200, {"data": [{"embedding": one}]}) for one in vectors]
    answers += [(200, b"<html>"), (200, []), (200, {"error": "No."}), (400, {"error": "Model?"})]
    for answer in answers:
        embedder.fault = lambda texts, answer=answer: answer
        status = embeddings.catch_up()
        assert (status.embedded, status.refused, bool(status.error)) == (0, 0, True), answer
        assert keys("refund") == ["refunds"]


def test_one_bad_passage_or_a_small_batch_limit_does_not_block_the_rest(shop, embedder):
    shop()
    add("refused", "Forbidden words.")
    add("crashes", "Poison.")
    add("long", "Allergies. " * 80)
    add_three()
    limits = [(429, {"error": "Slow down."})]

    def fault(texts):
        if len(texts) > 2 or any("Forbidden" in one or len(one) > 500 for one in texts):
            return limits.pop() if limits else (400, {"error": "Too much."})
        return (500, {"error": "NaN"}) if any("Poison" in one for one in texts) else None

    embedder.fault = fault
    status = embeddings.catch_up()

    assert (status.embedded, status.refused, status.total) == (4, 1, 6)
    assert "NaN" in status.error
    assert keys("hazelnut") == ["long"]
    assert keys("forbidden")[0] == "refused"
    embedder.fault = lambda texts: None
    assert embeddings.catch_up().embedded == 5


def test_a_new_model_never_meets_the_old_vectors(shop, embedder, tmp_path):
    url = f"sqlite:///{tmp_path}/shared.db"
    shop(database_url=url)
    add_three()
    tick()
    host = shop("large", database_url=url)

    assert embeddings.status().embedded == 0
    assert (keys("money back"), keys("refund"), len(embedder.requests)) == ([], ["refunds"], 1)

    def another_process_ticks(texts):
        embedder.fault = lambda texts: None
        with host.app_context():
            tick()

    embedder.fault = another_process_ticks
    tick()
    assert len(embedder.requests) == 2
    assert keys("money back") == ["refunds"]


def test_passages_are_embedded_again_when_the_same_name_gives_other_dimensions(
    shop, embedder, database_url
):
    shop(database_url=database_url)
    add_three()
    tick()

    def shorter(texts):
        return 200, {"data": [{"embedding": vector(one, "new")[:290]} for one in texts]}

    embedder.fault = shorter
    assert keys("refund") == ["refunds"]
    tick()
    assert keys("money back") == ["refunds"]
    embedder.requests.clear()
    tick()
    assert embedder.requests == []


def test_a_preview_holds_no_connection_while_the_endpoint_answers(shop, embedder):
    host = shop()
    persona_id = host.persona(kind="Persona").id
    add_three()
    tick()
    pool, held = host.db.engine.pool, []
    embedder.fault = lambda texts: held.append(pool.checkedout())

    shown = preview.of_mail(
        host.db.session.get(PersonaRecord, persona_id),
        sender="maya@example.com",
        subject="",
        text="Can I have my money back?",
        verification=Verification.VERIFIED,
    )

    assert "We refund any tub." in shown.parts[-1].messages[0].content
    assert held == [0]


def test_a_passage_with_no_vector_yet_still_ranks_by_its_words(shop):
    shop()
    add_three()
    tick()
    add("new", "Refund gift cards at the till.")

    assert keys("refund gift cards") == ["new", "refunds"]


def test_an_article_that_is_tried_is_embedded_once(shop, embedder):
    shop()
    add_three()
    tick()
    nuts = ArticleContent(key="nuts", title="Allergies", text="See the lid.")

    for _ in range(2):
        [passage] = retrieval.find("hazelnut", ArticleScope(), limit=5, trying=nuts)
        assert (passage.article.id, passage.text) == (None, "See the lid.")

    assert embedder.requests.count(["Allergies\nSee the lid."]) == 1


def test_an_article_that_turns_internal_during_a_search_is_not_shown(shop, embedder):
    host = shop()
    add_three()
    tick()

    def change(texts):
        with host.app_context():
            knowledge.save(key="refunds", internal=True)
            knowledge.remove("codes")

    embedder.fault = change
    assert retrieval.find("refund or error", ArticleScope(), limit=5) == []


def test_a_worker_embeds_through_a_named_provider_and_the_kit_does_not(make_host, embedder):
    claude = {"PROTEGE_API": "anthropic", "PROTEGE_MODEL": "claude", "PROTEGE_EMBEDDING_MODEL": "s"}
    with pytest.raises(ConfigurationError, match="name it in PROTEGE_EMBEDDING_PROVIDER"):
        make_host(**claude)
    with pytest.raises(ConfigurationError, match="PROTEGE_EMBEDDING_PROVIDER is wrong"):
        make_host(**claude, PROTEGE_EMBEDDING_PROVIDER="typo")
    providers = {"local": {"base_url": embedder.url, "api_key": "its-own", "model": "s"}}
    host = make_host(**claude, PROTEGE_PROVIDERS=providers, PROTEGE_EMBEDDING_PROVIDER="Local")
    add_three()
    with Kit(host.app):
        assert embeddings.catch_up().model is None
        assert (keys("refund"), embedder.requests) == (["refunds"], [])

    asked = threading.Event()
    embedder.fault = lambda texts: asked.set()
    host.worker.start()

    assert asked.wait(30)
    assert embeddings.catch_up().embedded == 3
    assert (len(embedder.requests), embedder.keys) == (1, {"Bearer its-own"})
