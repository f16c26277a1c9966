"""`protege new`. tests/cli/fresh_installs.py also runs its app from an installed Protege."""

import ast
import re
from contextlib import closing

import pytest

from protege.rows import PersonaRecord, Run
from tests.cli.projects import ADDRESS, contents, new, write
from tests.support.mail import MAYA, mail, send
from tests.support.model import call
from tests.support.network import LOOPBACK
from tests.support.processes import ROOT, Deployment
from tests.support.waiting import wait_until


def test_the_app_reads_its_model_and_relay_from_dotenv_and_sends_at_once(tmp_path, model, relay):
    new(folder := tmp_path / "my shop", "--name", 'Zoë "{Z}"')
    settings = f"OPENAI_BASE_URL={model.url}\nMAIL_SERVER={LOOPBACK}\nMAIL_PORT={relay.port}\n"
    write(folder, {".env": f"{settings}DATABASE_URL=sqlite:///scoop.db\n"})
    model.script(call("send_email", body="We open at nine.", done=True))

    with closing(Deployment(folder, app="app", FLASK_SKIP_DOTENV="0")) as shop:
        send(shop.dev().smtp_port, mail(to=ADDRESS), to=ADDRESS)
        [reply] = wait_until(lambda: relay.mails)
        [persona] = shop.all(PersonaRecord)

    assert reply.recipients == [MAYA]
    assert reply.text.startswith("We open at nine.")
    assert (persona.name, persona.kind) == ('Zoë "{Z}"', "AssistantPersona")
    assert model.requests[0]["messages"][0]["content"].startswith('You are Zoë "{Z}", who')


def test_with_no_key_and_no_dns_an_unsigned_mail_gets_the_stand_ins_reply(tmp_path, relay):
    new(folder := tmp_path / "shop")
    settings = {"MAIL_SERVER": LOOPBACK, "MAIL_PORT": relay.port}
    database = f"sqlite:///{tmp_path}/shop.db"

    with closing(Deployment(folder, app="app", DATABASE_URL=database, **settings)) as shop:
        send(shop.dev().smtp_port, mail(to=ADDRESS), to=ADDRESS)
        [reply] = wait_until(lambda: relay.mails)
        [run] = shop.all(Run)

    assert reply.recipients == [MAYA]
    assert reply.text.startswith("Thank you. This is an automatic note")
    assert [one["model"] for one in run.usage] == ["stand-in"]  # no real model is charged for it


def test_it_reads_the_same_variables_as_the_example(tmp_path):
    def variables(*files):
        texts = "".join(file.read_text() for file in files)
        return set(re.findall(r'(?m)given\.get\("(\w+)"|^# ([A-Z_]+)=|"([A-Z]+_)"', texts))

    new(tmp_path)

    ours = variables(tmp_path / "settings.py", tmp_path / ".env.example")
    examples = variables(ROOT / "examples/scoop/settings.py", ROOT / ".env.example")
    assert ours == {one for one in examples if "SAMPLE_HISTORY" not in one}
    assert len(ours) > 15


@pytest.mark.parametrize("name", ["O'Neil", '"""\\', "{{ 7 }} 🍦"])
def test_a_name_stays_text_in_the_code(tmp_path, name):
    new(tmp_path, "--name", name)

    source = ast.parse((tmp_path / "seed.py").read_text())
    assert name in [one.value for one in ast.walk(source) if isinstance(one, ast.Constant)]


def test_a_folder_may_hold_a_repository_and_an_environment(tmp_path, monkeypatch):
    write(tmp_path, {".git/HEAD": "", ".venv/pyvenv.cfg": "", "env/pyvenv.cfg": ""})
    monkeypatch.chdir(tmp_path)

    output = new(".").output

    assert "Start it:\n\n  flask --app app protege dev\n" in output
    assert "## What to change first" in (tmp_path / "README.md").read_text()


@pytest.mark.parametrize(
    ("folder", "options", "words"),
    [
        (".", [], "is not empty: it has notes.txt"),
        ("notes.txt", [], "is a file"),
        ("notes.txt/shop", [], "Cannot make"),
        ("shop", ["--address", "help"], "is not an address"),
        ("shop", ["--address", "help+eu@shop.example"], "Leave out the plus-tag"),
        ("shop", ["--address", "console@protege.invalid"], "the console's address"),
        ("shop", ["--name", " "], "Give a name"),
    ],
)
def test_a_refusal_says_why_and_writes_nothing(tmp_path, folder, options, words):
    write(tmp_path, {"notes.txt": "Mine."})

    result = new(tmp_path / folder, *options)

    assert result.exit_code != 0
    assert words in result.stderr
    assert list(tmp_path.iterdir()) == [tmp_path / "notes.txt"]
    assert contents(tmp_path) == {tmp_path / "notes.txt": b"Mine."}
