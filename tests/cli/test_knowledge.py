"""`flask protege knowledge`."""

import os
import shutil
from contextlib import closing
from dataclasses import replace

from protege import knowledge
from protege.db.transactions import transaction
from protege.knowledge import articles
from protege.knowledge.files import folders
from protege.models import ArticleRevision
from tests.console.console import Client
from tests.console.filling import Tab
from tests.support.embeddings import Embedder
from tests.support.host import SUPPORT


def run(host, *arguments, exits=0):
    result = host.app.test_cli_runner().invoke(args=["protege", "knowledge", *map(str, arguments)])
    assert result.exit_code == exits, (result.output, result.exception)
    return result.output


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
    return folder


def test_a_folder_is_added_updated_and_pruned(make_host, database_url, tmp_path):
    host = make_host(database_url=database_url)
    files = {
        "billing/refunds.md": "# Refunds\nWithin thirty days.",
        "cafe\u0301.txt": "It opens at nine.",
        "faq.csv": "Question,Answer\nParking?,Behind us.\nDogs?,Welcome.",
        "empty.md": "",
        **dict.fromkeys([".git/a.md", "~$draft.docx", "logo.png", "data.json"], "Skipped"),
    }
    folder = write(tmp_path / "help", files)
    (folder / "out.md").symlink_to(write(tmp_path, {"secret.md": "Secret"}) / "secret.md")
    (folder / "loop").symlink_to(folder)
    os.mkfifo(folder / "pipe.md")

    said = run(host, "add", folder, exits=1)

    for line in [
        "New articles are public",
        "Skipped 1 file of other kinds: data.json.",
        "Skipped 1 link out of the folder: out.md.",
        "Could not add empty.md: It is empty.",
        "Could not add pipe.md: It is not an ordinary file.",
        "Read 5 of 5 files.\n",
        "Articles: 4 added.",
    ]:
        assert line in said
    refunds, cafe, dogs, _ = knowledge.keys()
    assert (refunds, cafe) == ("billing/refunds.md", "caf\xe9.txt")
    assert knowledge.search("refunds")[0].article.key == refunds
    assert f"1. Dogs? ({dogs})" in run(host, "search", "are", "dogs", "welcome")
    assert f"{refunds}\tpublic\tRefunds\t{folder.resolve()}\n" in run(host, "list")

    for name in ("empty.md", "pipe.md", "cafe\u0301.txt"):
        (folder / name).unlink()
    write(folder, {"faq.csv": "Question,Answer\nCards?,Yes.\nDogs?,On a lead."})
    said = run(host, "add", folder)
    assert "Articles: 1 added, 1 updated, 1 unchanged, 1 removed." in said
    assert f"No longer in the folder: {cafe}." in said
    assert (knowledge.get(dogs).text, len(knowledge.keys())) == ("On a lead.", 4)

    write(folder, {refunds: ""})  # a file that fails keeps its article
    assert "Articles: 2 unchanged, 1 removed." in run(host, "add", folder, "--prune", exits=1)
    assert "No article has the key typo.md" in run(host, "remove", "faq.csv", "typo.md", exits=1)
    assert "Removed 2 articles" in run(host, "remove", "faq.csv")
    assert knowledge.keys() == [refunds]


def test_only_an_explicit_option_widens_who_may_use_an_article(host, tmp_path):
    host.persona()
    files = {"a.md": "Codes", "b.md": "---\ninternal: true\n---\nKeys", "c.csv": "Q,A\nSafe?,1234"}
    folder = write(tmp_path / "staff", files)
    run(host, "add", folder, "--internal", "--persona", SUPPORT)

    def readers():
        return [(one.internal, one.personas) for one in map(knowledge.get, knowledge.keys())]

    write(folder, {"a.md": "New codes", "c.csv": "Q,A\nThe safe's code?,1234"})
    assert "Already internal, and kept so: a.md." in run(host, "add", folder)
    assert readers() == [(True, (SUPPORT,))] * 3
    assert "No article matches" in run(host, "search", "codes")

    assert "Changed from internal to public: a.md" in run(host, "add", folder, "--public")
    assert [internal for internal, _ in readers()] == [False, True, False]
    assert "No persona has" in run(host, "add", folder, "--persona", "x@shop.test", exits=1)


def test_a_folder_keeps_its_readers_for_new_files_and_after_a_move(host, tmp_path):
    host.persona()
    first = write(tmp_path / "1" / "staff", {"a.md": "Alarm", "b.md": "Boiler"})
    run(host, "add", first, "--internal", "--persona", SUPPORT)

    write(first, {"c.md": "Cash", "sub/d.md": "Door"})
    assert "New articles are internal, because" in run(host, "add", first / "sub" / "d.md")
    assert f"may use them: {SUPPORT}" in run(host, "add", first)

    second = write(shutil.copytree(first, tmp_path / "2"), {"a.md": "New alarm", "e.md": "Exit"})
    said = run(host, "add", second)
    assert f"now come from {second.resolve()}" in said
    assert "Articles: 1 added, 1 updated, 3 unchanged." in said
    readers = {(one.internal, one.personas) for one in map(knowledge.get, knowledge.keys())}
    assert readers == {(True, (SUPPORT,))}

    run(host, "add", second, "--public")
    assert "New articles are public" in run(host, "add", write(second, {"f.md": "Fans"}))
    run(host, "add", write(second, {"g.md": "Gate"}) / "g.md", "--internal")
    run(host, "add", write(second, {"h.md": "Hall"}))
    assert [knowledge.get(f"{name}.md").internal for name in "fgh"] == [False, True, False]


def test_an_internal_folder_is_not_published_with_the_folder_around_it(host, tmp_path):
    folder = write(tmp_path / "help", {"a.md": "Hours", "staff/b.md": "Codes"})
    run(host, "add", folder / "staff", "--internal")

    assert "added as internal: staff/b.md." in run(host, "add", folder)
    assert knowledge.keys() == ["a.md", "b.md"]


def test_drafts_are_left_out_and_withdrawn(host, tmp_path):
    files = {
        "a.md": "Live",
        "b.md": "---\ndraft: true\n---\nSoon",
        "c.md": "+++\npublished = false\n+++\nSoon",
        "d.md": "---\ndraft: false\npublished: 2024-01-02\n---\nLive",
        "e.csv": "Title,Body,Draft,Status\nA,Soon,TRUE,\nB,Soon,,Draft\nC,Live,false,published",
        "_drafts/f.md": "Soon",
    }
    folder = write(tmp_path / "help", files)
    said = run(host, "add", folder)
    assert "b.md: It is marked as a draft" in said
    assert "e.csv: These rows are not published, and were left out: 2, 3." in said
    assert [one.text for one in map(knowledge.get, knowledge.keys())] == ["Live"] * 3

    write(folder, {"a.md": files["b.md"], "e.csv": "Title,Body,Draft\nC,Live,true"})
    assert "1 unchanged, 2 removed" in run(host, "add", folder)
    assert knowledge.keys() == ["d.md"]


def test_two_folders_do_not_overwrite_each_other(host, tmp_path):
    shop, cafe = (write(tmp_path / name, {"faq.md": name}) for name in ("shop", "cafe"))
    run(host, "add", shop)

    assert f"came from the folder {shop.resolve()}" in run(host, "add", cafe, exits=1)
    run(host, "add", cafe, "--prefix", "cafe/", "--prune")
    assert [knowledge.get(key).text for key in ("cafe/faq.md", "faq.md")] == ["cafe", "shop"]

    run(host, "add", cafe / "faq.md", "--replace")
    assert knowledge.get("faq.md").text == "cafe"


def test_an_operators_edit_stays_until_the_file_changes(host, tmp_path):
    folder = write(tmp_path / "help", {"hours.md": "Nine to five."})
    run(host, "add", folder)
    with transaction():
        articles.save(replace(articles.find("hours.md").content, text="Nine to six."), by="Ann")

    assert "so the edit was kept: hours.md" in run(host, "add", folder)
    assert knowledge.get("hours.md").text == "Nine to six."

    (folder / "hours.md").rename(folder / "times.md")
    assert "and so not removed: hours.md" in run(host, "add", folder, "--prune")
    (folder / "times.md").rename(folder / "hours.md")
    assert "Articles: 1 unchanged, 1 removed." in run(host, "add", folder, "--prune")

    write(folder, {"hours.md": "Ten to four."})
    assert "The history keeps the edit: hours.md" in run(host, "add", folder)
    history = [one.text for one in host.all(ArticleRevision)]
    assert history == ["Nine to five.", "Nine to six.", "Ten to four."]


def test_an_article_that_an_admin_deleted_stays_out_until_it_is_asked_for(
    make_host, database_url, tmp_path
):
    host = make_host(database_url=database_url)
    client = Client(host)
    folder = write(tmp_path / "help", {"a.md": "Old prices", "b.md": "Hours"})
    run(host, "add", folder)
    Tab(client, "/protege/knowledge/1/edit").press("Yes, delete")
    run(host, "remove", "b.md")

    assert "Deleted in the console, and so left out: a.md." in run(host, "add", folder)
    assert knowledge.keys() == ["b.md"]
    assert "1 deleted article" in Tab(client, "/protege/knowledge/sources/1").text("#source")

    assert "Articles: 1 added, 1 unchanged." in run(host, "add", folder, "--replace")
    assert "deleted" not in Tab(client, "/protege/knowledge/sources/1").text("#source")


def test_adding_waits_for_the_embeddings_or_says_that_they_failed(make_host, tmp_path):
    folder = write(tmp_path / "help", {"refunds.md": "We refund any tub."})
    with closing(Embedder()) as embedder:
        host = make_host(PROTEGE_BASE_URL=embedder.url, PROTEGE_EMBEDDING_MODEL="small")
        embedder.fault = lambda texts: (500, {"error": {"message": "Down"}})

        assert "Word search already finds these articles." in run(host, "add", folder)
        assert knowledge.search("tub")[0].article.key == "refunds.md"

        embedder.fault = lambda texts: None
        assert run(host, "add", folder).count("Embedded 1 of 1 passage.") == 1
        assert knowledge.search("money back")[0].article.key == "refunds.md"


def test_an_interrupted_import_keeps_what_it_has_stored(host, tmp_path, monkeypatch):
    folder = write(tmp_path / "help", {f"{number:03}.md": "Text" for number in range(102)})
    read = folders.read

    def interrupt(key, path):
        if key == "101.md":
            raise KeyboardInterrupt
        return read(key, path)

    with monkeypatch.context() as patch:
        patch.setattr(folders, "read", interrupt)
        assert "Run this again to go on." in run(host, "add", folder, exits=1)

    assert 0 < len(knowledge.keys()) < 102
    run(host, "add", folder)
    assert len(knowledge.keys()) == 102
