"""What article each kind of file becomes."""

from io import BytesIO

import docx
import pytest
from openpyxl import Workbook
from pypdf import PdfWriter

from protege import InvalidInput
from protege.knowledge.files import reading
from tests.tools.test_files import pdf
from tests.tools.test_files_kinds import saved

FAQ = (
    'Question,Answer\nDo you deliver?,"Yes, in town."\nIs the café open?,Until six; not Mondays.\n'
)


def read(name, content):
    return reading.read(name, content.encode() if isinstance(content, str) else content)


def words(name, content):
    return [(one.title, one.text) for one in read(name, content).articles]


def test_a_markdown_comment_is_left_out_unless_it_is_code():
    code = "Write `<!-- a -->`.\n\n```html\n<!-- b -->\n```"
    text = (
        "<!-- Licence -->\n---\ninternal: true\n---\n# Fees\n"
        f"{code}\nIt is $4.<!-- We waive it\n\nif `asked`. -->{{/* Or $3. */}}\n[//]: # (Or $2.)"
    )
    [article] = read("a.mdx", text).articles
    assert (article.title, article.text, article.internal) == ("Fees", f"{code}\nIt is $4.", True)
    with pytest.raises(InvalidInput, match="comment on line 2 is never closed"):
        read("a.md", "It is $4.\n<!-- We waive it.")


def test_a_title_comes_from_front_matter_then_a_heading_then_the_name():
    cases = {
        "---\ntitle: No\n---\n# Other\nText": ("No", "# Other\nText"),
        '+++\ntitle = "Hugo"\n+++\nText': ("Hugo", "Text"),
        "\ufeff# *Our* `API` {#api}\r\n\r\nText\r\n": ("Our API", "Text"),
        "Returns\n=======\nText": ("Returns", "Text"),
        "```\n# code\n```\n## Real\nText": ("Real", "```\n# code\n```\n## Real\nText"),
        "---\n\nJust a rule.": ("Gift cards", "---\n\nJust a rule."),
        "# Alone": ("Alone", "# Alone"),
    }
    for text, expected in cases.items():
        assert words("help/gift-cards.MD", text) == [expected]

    page = "---\nURL: https://shop.test/a\nInternal: True # staff only\n---\nCafé"
    for name, encoding in [("a.md", "utf-16"), ("a.txt", "cp1252")]:
        [article] = read(name, page.encode(encoding)).articles
        assert (article.url, article.internal, article.text) == (
            "https://shop.test/a",
            True,
            "Café",
        )


def test_front_matter_and_tables_say_internal_in_the_same_ways():
    for name, text, expected in [
        ("a.md", "---\nprivate: true\n---\nCodes", True),
        ("a.md", "---\nvisibility: private\n---\nCodes", True),
        ("a.md", "---\ninternal_only: yes\n---\nCodes", True),
        ("a.csv", "Q,A,Internal,Visibility\nSafe?,1234,,internal", True),
        ("a.csv", "Problem,Fix,Internal\nDoor,Push,no\nSafe,1234,yes", True),
        ("a.csv", "Room,Private,Internal\nBlue,yes,no", False),
    ]:
        assert [one.internal for one in read(name, text).articles] == [expected], text


def test_a_saved_page_gives_its_main_text_and_its_address():
    page = """<title>Returns | Shop</title><link rel=canonical href="https://shop.test/returns">
    <nav>Home</nav><main><h1>Returns</h1><h2>Abroad</h2><p>Use <a href="/form">this</a>.</main>"""

    [article] = read("saved.html", page).articles

    assert (article.title, article.url) == ("Returns", "https://shop.test/returns")
    assert article.text == "## Abroad\n\nUse [this](https://shop.test/form)."


def test_questions_and_answers_give_the_same_articles_however_they_are_saved():
    expected = read("faq.csv", FAQ).articles
    assert [(one.title, one.text) for one in expected] == [
        ("Do you deliver?", "Yes, in town."),
        ("Is the café open?", "Until six; not Mondays."),
    ]
    first, second = "Do you deliver?", "Is the café open?"
    saved_as = [
        FAQ.replace("\n", "\r\n").encode("cp1252"),
        f"Title\tText\n{second}\tUntil six; not Mondays.\n{first}\tYes, in town.".encode("utf-16"),
        f"Our FAQ;\n;\n ANSWERS ;Questions\nYes, in town.;{first}\n\n"
        f'"Until six; not Mondays.";{second}',
        f"sep=|\nQ|A\n{first}|<p>Yes, in town.</p>\n{second}|Until six; not Mondays.\nQ|A",
    ]
    for content in saved_as:
        assert set(read("faq.csv", content).articles) == set(expected)


def test_a_table_of_questions_says_what_it_leaves_out_and_keeps_rows_apart():
    table = """Question,Answer,Product,Remarks,URL,Internal
Reset?,Hold the button.,Kettle,Ask Bob,https://shop.test/k,
Reset?,Unplug it.,Toaster,,shop.test,yes
C++?,One,,,,
C#?,Two,,,,
Unanswered?,,,,,
"""
    document = read("faq.csv", table)

    assert [(one.text, one.url, one.internal) for one in document.articles] == [
        ("Hold the button.\n\nProduct: Kettle", "https://shop.test/k", False),
        ("Unplug it.\n\nProduct: Toaster", None, True),
        ("One", None, False),
        ("Two", None, False),
    ]
    assert [note.rpartition(": ")[2] for note in document.notes] == ["6.", "Remarks.", "shop.test."]


def test_any_other_table_is_one_article_whose_rows_name_their_columns():
    table = "Price list;;\n\nFlavour;Size;Price\nMint;Small;2,50\nLemon;;3,10\n"

    text = "Price list\n\nFlavour: Mint; Size: Small; Price: 2,50\n\nFlavour: Lemon; Price: 3,10"
    assert words("prices.csv", table) == [("Prices", text)]
    grouped = "Shop,,Hours\n,Mon,Tue\nLeeds,9,10\nYork,8,9"
    assert words("a.csv", grouped)[0][1].endswith("York; Mon: 8; Tue: 9")


def test_a_workbook_gives_its_questions_and_tables_but_no_hidden_sheet():
    book = Workbook()
    sheets = {
        "FAQ": [["Our FAQ"], [], [None, "Question", "Answer"], [None, "Open?", "Daily."]],
        "Prices": [["Flavour", "Price"], ["Mint", 2.5]],
        "Costs": [["Flavour", "Cost"], ["Mint", 0.4]],
    }
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book["Costs"].sheet_state = "hidden"

    document = read("shop.xlsx", saved(book))

    assert [one.text for one in document.articles] == ["Daily.", "Flavour: Mint; Price: 2.5"]
    assert document.notes == ["The hidden sheet “Costs” was left out."]


def test_a_word_file_keeps_its_headings_lists_and_tables_but_not_its_footer():
    file = docx.Document()
    file.add_heading("Returns", 0)
    file.add_heading("Abroad", 1)
    file.add_paragraph("Post it.")
    file.add_paragraph("Keep the receipt.", style="List Bullet")
    table = file.add_table(2, 2)
    for index, cell in enumerate(["Zone", "Days", "EU", "14"]):
        table.cell(*divmod(index, 2)).text = cell
    file.sections[0].footer.paragraphs[0].text = "Page 1"

    table = "| Zone | Days |\n| --- | --- |\n| EU | 14 |"
    text = f"## Abroad\n\nPost it.\n\n- Keep the receipt.\n\n{table}"
    assert words("a.docx", saved(file)) == [("Returns", text)]


def test_a_pdf_gives_its_own_words_and_names_pages_without_any():
    writer, buffer = PdfWriter(clone_from=BytesIO(pdf("1. Cleaning", "Rinse it.", ""))), BytesIO()
    writer.add_outline_item(title="Cleaning", page_number=0)
    writer.add_metadata({"/Title": "Microsoft Word - draft3.doc"})
    writer.write(buffer)

    document = read("kettle_manual.pdf", buffer.getvalue())

    [article] = document.articles
    assert article.title == "Kettle manual"
    assert [*filter(None, article.text.splitlines())] == ["## 1. Cleaning", "Rinse it."]
    assert document.notes == ["These pages have no text, and may be scans: 3."]


def test_a_file_that_cannot_be_read_whole_is_refused_with_the_cause():
    cases = [
        ("scan.pdf", pdf(""), "no text, so it is probably a scan"),
        ("locked.pdf", pdf("Hi", password="x"), "password. Add a copy without one."),
        ("a.docx", "not Word", "not the kind of file that its name says"),
        ("a.pptx", "slides", "cannot read this kind of file"),
        ("a.md", "", "It is empty."),
        ("a.md", "---\ntitle: Only\n---\n", "no text"),
        ("a.md", bytes(range(32)) * 9, "does not hold text"),
        ("a.md", "---\ntitle: a: b\ninternal: true\n---\nText", "front matter cannot be read"),
        ("a.md", "---\ninternal: true\nText", "front matter does not end"),
        ("a.md", "---\ninternal: staff\n---\nText", "Write true or false"),
        ("a.md", "---\na: " + "[" * 600 + "\n---\nText", "front matter cannot be read"),
        ("a.txt", "word " * 400_001, "over 2,000,000 characters"),
        ("a.txt", b"w" * (reading.MAX_BYTES + 1), "larger than 25 MiB"),
        ("a.csv", "Question,Answer\nOpen?,Yes, daily\n", "more cells than the header: 2"),
        ("a.csv", 'Question,Answer\nOpen?,"Yes\nShut?,No\n', "Row 2 has a quote"),
    ]
    for name, content, cause in cases:
        with pytest.raises(InvalidInput, match=cause):
            read(name, content)
