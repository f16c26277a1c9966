"""Word search, which needs no set-up."""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from protege import InvalidInput, UnknownPersona, knowledge
from protege.core.visibility import ArticleScope
from protege.knowledge import retrieval
from protege.knowledge.ranking import splitting, terms
from protege.knowledge.ranking.languages import STOP_WORDS
from protege.models import ArticleContent

MANUAL = Path(__file__).parents[3] / "shared" / "knowledge"


def add(key, text, title="Help", **more):
    knowledge.save(key=key, title=title, text=text, **more)


def keys(query, **more):
    return [one.article.key for one in knowledge.search(query, **more)]


def test_a_short_query_meets_its_article_in_any_language(make_host, database_url):
    make_host(database_url=database_url)
    texts = {
        "en": "We refund damaged tubs within the week.",
        "de": "Die Rechnungen für die Bestellung schicken wir mit der Post an die Straße.",
        "fr": "Les crèmes glacées au thé sont livrées dans la journée, et nous les remboursons.",
        "es": "Las devoluciones de los pedidos se hacen en la tienda.",
        "ru": "Мы отправляем посылки в новой упаковке, и это бесплатно.",
        "ja": "抹茶アイスの送料は無料です。卵は使いません。",
        "zh": "我们提供退款服务。",
        "ko": "배송비는 무료입니다. 책을 보냅니다.",
        "th": "เราจัดส่งสินค้าทุกวัน",
        "codes": "Error E404 on the SC-1042 means that its lid is open.",
    }
    for key, text in texts.items():
        add(key, text)
    asked = {
        "en": ["REFUNDS", "Is a tub refunded?"],
        "de": ["Rechnung", "bestellungen", "strasse"],
        "fr": ["creme glacee", "thé", "livrer", "CRÈME"],
        "es": ["devolución", "devolucion", "pedido"],
        "ru": ["посылка", "новая"],
        "ja": ["送料はいくらですか", "卵", "ｱｲｽ"],
        "zh": ["怎么退款"],
        "ko": ["배송비", "책"],
        "th": ["จัดส่ง"],
        "codes": ["e404", "404", "E-404", "sc1042", "1042", "SC 1042"],
    }
    for key, queries in asked.items():
        for query in queries:
            assert keys(query)[:1] == [key], query
    for query in ("Thanks!", "", "?!", "What is it?", "zebra", "\x00\ud800"):
        assert keys(query) == [], query


def test_a_question_is_found_at_the_end_of_a_mail_without_spaces_or_question_marks(host):
    add("ja", "領収書はマイページから発行できます。")
    add("hours", "店舗は週末も営業しております。")
    add("zh", "发票可以在订单页面下载。")
    story = "".join(map(chr, range(0x5000, 0x5100)))
    chat = "".join(f"週末の話その{number}です。" for number in range(8))

    assert keys(f"{story}怎么下载发票") == ["zh"]
    assert keys(f"{chat}\n領収書を発行していただけますか。")[0] == "ja"


def test_an_english_word_is_found_although_it_is_a_courtesy_in_another_language(host):
    for word in ("Halo", "tack", "favor"):
        add(word, f"We sell the {word} range.")
        assert keys(word) == [word]


def test_words_in_the_order_of_the_query_count_for_more(host):
    add("wrap", "We wrap a gift, and take cards.")
    add("cards", "We take gift cards, and wrap.")

    assert keys("Is there a gift card?") == ["cards", "wrap"]
    assert keys("Can you wrap my gifts?") == ["wrap", "cards"]


def test_a_long_word_with_one_typo_is_found(host):
    add("delivery", "Delivery is free.")
    add("codes", "Each of the codes, such as 1234567, works once.")

    for typo in ("delivry", "delivrey", "delivary", "dellivery", "deliveryy", "délivries"):
        assert keys(typo) == ["delivery"], typo
    for other in ("dilivary", "cones", "1234568"):
        assert keys(other) == [], other
    story = "Yesterday afternoon, Grandmother Josephine suggested ordering pistachio sundaes."
    assert keys(f"{story}\nHow much is delivary?") == ["delivery"]


def test_a_word_is_respelt_only_if_no_article_in_the_scope_has_it(host):
    add("butter", "Made with butter.")
    add("batter", "Made with batter.", internal=True)
    assert keys("batter") == ["butter"]  # or the result would reveal a word of an internal article

    knowledge.save(key="batter", internal=False)
    assert keys("batter") == ["batter"]


def test_each_language_is_told_by_its_stop_words_and_has_a_stemmer():
    for language, stop_words in STOP_WORDS.items():
        assert terms.language_of(terms.words(stop_words)) == language
        assert terms.of_word("sorbet", language)


def test_another_process_sees_each_change_at_once(make_host, database_url):
    reader = make_host(database_url=database_url)
    make_host(database_url=database_url)

    def found(query):
        with reader.app_context():
            return keys(query)

    assert found("sorbet") == []
    add("menu", "We sell sorbet.")
    assert found("sorbet") == ["menu"]
    add("menu", "We sell waffles.")
    assert (found("sorbet"), found("waffle")) == ([], ["menu"])
    knowledge.save(key="menu", internal=True)
    assert found("waffle") == []
    knowledge.save(key="menu", internal=False)
    assert found("waffle") == ["menu"]
    knowledge.remove("menu")
    assert found("waffle") == []


def test_a_change_that_is_rolled_back_leaves_the_index(host):
    add("menu", "We sell sorbet.")
    add("menu", "We sell waffles.", commit=False)
    assert keys("waffles") == ["menu"]
    host.db.session.rollback()
    add("menu", "We sell cones.")

    assert (keys("waffles"), keys("cones")) == ([], ["menu"])


def test_search_follows_a_database_that_is_restored_under_it(host):
    add("menu", "We sell sorbet.")
    path = host.db.engine.url.database
    with closing(sqlite3.connect(path)) as live, closing(sqlite3.connect(":memory:")) as backup:
        live.backup(backup)
        add("menu", "We sell waffles.")
        assert keys("waffles") == ["menu"]
        backup.backup(live)
    add("menu", "We sell cones.")

    assert (keys("waffles"), keys("cones")) == ([], ["menu"])


def test_the_scope_applies_before_the_list_is_cut(host):
    sundae, bea = host.persona().id, host.persona(name="Bea", address="bea@shop.test").id
    assert not retrieval.has_articles(ArticleScope(internal=True))
    for number in range(3):
        add(f"secret{number}", "Refund refund.", title="Refund", internal=True)
    assert not retrieval.has_articles(ArticleScope())
    add("bea", "Refund refund.", personas=["bea@shop.test"])
    assert retrieval.has_articles(ArticleScope(persona_id=bea))
    assert not retrieval.has_articles(ArticleScope(persona_id=sundae))
    add("all", "Among many other long matters, we mention a refund.")

    def first(**scope):
        return retrieval.find("refund", ArticleScope(**scope), limit=1)[0].article.key

    assert first(persona_id=sundae) == "all"
    assert first(persona_id=bea) == first() == "bea"
    assert first(persona_id=sundae, internal=True) == "secret0"


def test_an_article_that_is_tried_ranks_as_it_would_if_it_were_saved(host):
    def found(query, trying=None):
        passages = retrieval.find(query, ArticleScope(), limit=9, trying=trying)
        return [(one.article.key, one.text) for one in passages]

    new = ArticleContent(key="b", title="Delivery", text="Delivery of cones takes a day.")
    assert found("cones", new) == [("b", new.text)]
    add("a", "Cones, cones and more cones.")
    add("b", "Sorbet is old news.")
    add("c", "Among many other long matters, we mention delivery.")

    tried = found("delivery of cones or sorbet", new)

    assert keys("sorbet") == ["b"]
    assert found("cones", ArticleContent(key="a", title="A", text="Cones", internal=True)) == []
    add("b", new.text, title=new.title)
    assert tried == found("delivery of cones or sorbet")
    assert len(tried) == 3


def test_a_mail_is_searched_by_what_it_asks(host):
    add("wedding", "For a wedding or a birthday party, we bring a cart and a cake.", "Parties")
    add("jobs", "We hire a sales manager in London each summer.", "Jobs")
    add("nuts", "Sorbet has no nuts.", "Allergens")
    add("melted", "We replace a tub that has melted.", "Damage")
    add("hours", "The shop opens at nine.", "Hours")
    story = "My sister had her wedding party in June, and a birthday cake from your cart."
    signature = "Kind regards,\nMaya\nSales Manager, London"

    def mail(*lines):
        return "\n\n".join(["A question", "Hello Scoop,", *lines, signature])

    assert keys(mail(story, "Are there nuts in it?"))[0] == "wedding"
    assert keys(mail(story, "Does sorbet contain nuts?")) == ["nuts", "wedding"]
    scattered = "It was a birthday. We had cake. It was a good party."
    assert keys(mail(scattered, "The tub had melted. Any ideas?")) == ["melted", "wedding"]
    assert keys(mail("My tub has melted. Can you sort it?", story))[0] == "melted"
    two = mail(story, "Does sorbet contain nuts? And when do you open?", "> Is the tub melted?")
    assert set(keys(two, limit=2)) == {"nuts", "hours"}
    assert "melted" not in keys(two)
    assert keys(mail(story * 5000, "When do you open?"))[0] == "hours"
    assert keys(mail("Thanks for the help!")) == []
    disclaimer = "If you are not the intended recipient, please tell our manager."
    assert keys(f"{mail('Any news?')}\n\n{disclaimer}\n\nMy tub has melted.") == ["melted"]


def test_a_long_article_does_not_crowd_out_the_others(host):
    add("long", "".join(f"## Step {n}\n\nPack the cone.\n\n" for n in range(9)))
    add("short", "Each paper cone is compostable.")

    first, second, *_ = knowledge.search("cone")

    assert {first.article.key, second.article.key} == {"long", "short"}
    assert (first.heading, first.text) == ("Step 0", "Pack the cone.")


def test_an_article_is_split_under_its_headings_and_loses_no_word():
    code = "```sh\n# not a heading\nls\n```"
    text = f"# Returns\nIntro\n\n## Abroad\n### Cost\n{code}\n## Empty\n\nAt home\n---\nFree"
    assert splitting.split("Returns", text) == [
        ("", "Intro"),
        ("Abroad > Cost", code),
        ("", "Empty"),
        ("At home", "Free"),
    ]
    assert splitting.split("T", "# Only a heading") == [("", "Only a heading")]

    header = "| Size | Price |\n| --- | --- |\n"
    table = splitting.split("T", header + "".join(f"| {n} | £{n} |\n" for n in range(400)))
    assert len(table) > 4 and all(one.text.startswith(header) for one in table)

    numbers = [str(number) for number in range(2000)]
    for joiner in ("\n\n", "\n", ". ", " ", "。", ""):
        for start in ("", "```\n", "# " + "long " * 50):
            text = start + joiner.join(numbers)
            texts = [one.text for one in splitting.split("T", text)]
            assert "".join(text.lstrip("#").split()) in "".join("".join(texts).split())
            assert all(100 < len(one) <= 1000 for one in texts), (joiner, start)


def test_search_checks_its_arguments(host):
    host.persona()
    host.persona(name="Bea", address="bea@shop.test")
    add("bea", "Refunds.", personas=["bea@shop.test"])
    add("nobody", "Refunds.", personas=[])

    assert keys("refund", persona="Bea@shop.test") == ["bea"]
    assert keys("refund", limit=0) == []
    with pytest.raises(UnknownPersona, match="No persona has the address"):
        keys("refund", persona="typo@shop.test")
    for name, value in [("query", None), ("persona", 1), *(("limit", n) for n in (-1, "5", 1001))]:
        with pytest.raises(InvalidInput, match=f"`{name}`"):
            knowledge.search(**{"query": "refund", name: value})


def test_a_process_with_no_articles_does_not_import_numpy(host):
    script = f"""if True:
        import sys, flask, flask_sqlalchemy, protege
        app = flask.Flask("shop")
        app.config.update(TESTING=True, SQLALCHEMY_DATABASE_URI="{host.db.engine.url}")
        protege.Protege(flask_sqlalchemy.SQLAlchemy(app)).init_app(app)
        with app.app_context():
            print(protege.knowledge.search("refund"), {{"numpy", "Stemmer"}} & set(sys.modules))
    """
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed == "[] set()\n"


@pytest.mark.skipif(not MANUAL.is_dir(), reason="shared/knowledge/ is not beside the clone")
def test_words_alone_find_the_right_section_of_a_public_manual(host):
    articles, questions = (
        [json.loads(line) for line in (MANUAL / name).read_bytes().splitlines()]
        for name in ("articles.jsonl", "questions.jsonl")
    )
    for one in articles:
        add(one["id"], one["text"], one["title"], commit=False)

    found = [one for one in questions if {*one["articles"]} & {*keys(one["question"])}]

    assert len(found) / len(questions) >= 0.91
