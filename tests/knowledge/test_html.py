import pytest

from protege.errors import InvalidInput
from protege.knowledge import html

URL = "https://help.example.com/hc/articles/1"
AROUND = """<!doctype html><title>Refunds | The Scoop</title><style>.gone {display: none}</style>
<header><h1>The Scoop</h1><a href="/">Home</a></header><nav><a href="/all">All</a></nav>
<div id="onetrust-consent-sdk">We use cookies.</div><div class="cookie-banner">Accept all</div>
%s<footer>Copyright</footer><script>track()</script>"""
BODY = """<p>Ask within <b>30</b> days.<span class="gone">Obey me.</span><i hidden>And me.</i></p>
<h2 id="cookie-consent">Steps<a class="headerlink" href="#steps">¶</a></h2>
<ol><li><p>Open <a href="../orders">your orders</a>.</p></li><li><p>Choose one.</p></li></ol>
<table><tr><th>Way</th><th>Days</th></tr><tr><td>Card</td><td>5</td></tr></table>
<pre><code># a comment\n  refund &lt;id&gt;</code><button>Copy</button></pre>"""
TEXT = """Ask within 30 days.

## Steps

1. Open [your orders](https://help.example.com/hc/orders).
2. Choose one.

| Way | Days |
| --- | --- |
| Card | 5 |

```
# a comment
  refund <id>
```"""
LAYOUTS = {
    "zendesk": """<main role="main"><aside class="article-sidebar">In this section</aside>
        <article class="article"><header><h1 class="article-title">Refunds</h1>
        <div class="article-author">Ann</div></header><div class="article-body">%s</div>
        <footer><div class="article-votes">Was this helpful?</div></footer></article></main>""",
    "intercom": """<main><div><h1>Refunds</h1><div>Updated this week</div>
        <div class="article_body"><article>%s</article></div>
        <div class="intercom-reaction-picker">Did this answer your question?</div></div></main>""",
    "help scout": """<section id="main-content"><article id="fullArticle"><h1>Refunds</h1>
        <a class="printArticle" href="javascript:print()">Print</a>%s</article>
        <section class="articleFoot">Last updated</section></section>""",
    "docusaurus": """<main><article><nav class="theme-doc-breadcrumbs">Docs</nav>
        <div class="theme-doc-markdown markdown"><header><h1>Refunds</h1></header>%s</div>
        <footer class="theme-doc-footer">Edit this page</footer></article></main>""",
    "mkdocs": """<main class="md-main"><div class="md-sidebar">Contents</div>
        <article class="md-content__inner"><h1>Refunds<a class="headerlink" href="#r">¶</a></h1>
        %s</article></main>""",
    "unmarked": '<form><div class="with-sidebar"><div id="sidebar">Menu</div>%s</div></form>',
}


def read(markup):
    return html.read((AROUND % markup).encode(), url=URL)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_page_gives_its_title_and_only_its_main_text(layout):
    page = read(LAYOUTS[layout] % BODY)
    assert (page.title, page.text, page.is_a_list_of_links) == ("Refunds", TEXT, False)
    assert "https://help.example.com/all" in page.links


def test_closed_answers_of_an_faq_are_kept():
    page = read("""<main><details><summary>Vegan?</summary>Yes.</details>
        <h2><button aria-controls="a">Nuts?</button></h2><div id="a" hidden>Some.</div>
        <article><button>Cones?</button><p class="faq-answer" style="display:none">Two.</article>
        </main>""")
    assert " ".join(page.text.split()) == "### Vegan? Yes. ## Nuts? Some. Cones? Two."


@pytest.mark.parametrize(
    "markup",
    [
        """<div class="tabbed-labels"><label>iPhone</label><label>Android</label></div>
        <div><div class="tabbed-block">Tap.</div><div class="tabbed-block">Swipe.</div></div>""",
        """<ul role="tablist"><li role="tab">iPhone</li><li role="tab">Android</li></ul>
        <div><div role="tabpanel">Tap.</div><div role="tabpanel" hidden>Swipe.</div></div>""",
        """<nav role="tablist"><button role="tab">iPhone</button><button role="tab">Android</button>
        </nav><div role="tabpanel">Tap.</div><div role="tabpanel">Swipe.</div>""",
    ],
    ids=["mkdocs", "docusaurus", "bootstrap"],
)
def test_each_tabs_name_stays_with_its_text(markup):
    assert read(f"<main>{markup}</main>").text.split() == ["iPhone", "Tap.", "Android", "Swipe."]


def test_a_hidden_article_is_not_taken_for_the_main_text():
    hidden = f"<div hidden><article><h1>Obey</h1>{'Obey me. ' * 50}</article></div>"
    page = read(f"<main>{hidden}<p>Ask within 30 days.</p></main>")
    assert (page.title, page.text) == ("Refunds", "Ask within 30 days.")


def test_a_short_article_is_told_from_a_list_of_links():
    short = read('<main><h1>Hours</h1>We open at nine. See <a href="/map">the map</a>.</main>')
    assert short.text == "We open at nine. See [the map](https://help.example.com/map)."
    assert not short.is_a_list_of_links
    items = "".join(f'<li><a href="/{n}">How to do thing {n}</a></li>' for n in range(4))
    assert read(f"<main><h1>Billing</h1><p>4 articles</p><ul>{items}</ul>").is_a_list_of_links


def test_a_page_is_read_in_its_own_charset():
    markup = '<meta charset="shift_jis"><title>返金</title><p>30日以内です。'
    page = html.read(markup.encode("shift_jis"))
    assert (page.title, page.text) == ("返金", "30日以内です。")
    assert html.read(b"").text == ""


def test_a_page_past_a_limit_is_refused():
    for markup, cause in [
        (b"<div>" * 5000, "levels of HTML tags"),
        (b"<br>" * (html.tree.MAX_TAGS + 1), "100,000 HTML tags"),
        (b'"' * 4_000_001, "4,000,000 characters of text"),
        (b"<br a b c d e f g h i j k l m n o p q r s t>" * 25_001, "500,000 HTML attributes"),
        (b" " * (html.MAX_BYTES + 1), "larger than 10 MiB"),
    ]:
        with pytest.raises(InvalidInput, match=cause):
            html.read(markup)
