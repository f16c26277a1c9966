"""Admins upload files as articles."""

from io import BytesIO

from protege import knowledge
from tests.console.console import soup, words

PAGE = "/protege/knowledge/upload"


def upload(client, *files, **fields):
    chosen = [(BytesIO(text.encode()), name) for name, text in files]
    data = {"visibility": "public", "used_by": "all", "files": chosen, **fields}
    return client.post(PAGE, data={"csrf_token": client.token(PAGE), **data})


def results(response):
    return [words(row) for row in soup(response).select("#results li")]


def test_each_file_gets_a_result_and_the_same_name_updates_its_article(host, client):
    knowledge.save(key="ours.md", title="Ours", text="From the app.")
    files = [
        ("help/Café.md", "# Café\nOpen daily."),
        ("faq.csv", "Question,Answer\nDogs?,Yes.\nCats?,No."),
        ("<b>.exe", "MZ"),
        ("Café.md", "Another"),
        ("ours.md", "Theirs"),
    ]

    first = upload(client, *files, visibility="internal", used_by="ticked", personas="1")

    added, rows, unread, twice, taken = results(first)
    assert (added, rows) == ("Café.md Added", "faq.csv 2 added")
    assert unread.startswith("<b>.exe Not added Protege cannot read this kind of file.")
    assert "has the same name" in twice
    assert "was written in the console or by the app" in taken
    assert knowledge.get("ours.md").text == "From the app."

    again = upload(client, ("Café.md", "# Café\nClosed on Mondays."))

    assert results(again)[0].startswith("Café.md Updated Already internal, and kept so.")
    article = knowledge.get("Café.md")
    assert (article.text, article.internal, len(article.personas)) == (
        "Closed on Mondays.",
        True,
        1,
    )
    assert "Closed on Mondays." in words(client.page(soup(again).select_one("#results a")["href"]))


def test_no_file_or_too_many_is_refused(client):
    none, many = upload(client, ("", "")), upload(client, *[(f"{n}.md", "Hi") for n in range(51)])

    assert (none.status_code, many.status_code) == (422, 422)
    assert "No file was chosen" in none.text
    assert "over 50 files" in many.text
    assert knowledge.keys() == []
