"""`flask protege generate`."""

import pytest

from tests.cli.projects import FACTORY, contents, new, run, write

PARTS = ["persona Sales", "tool lookup-order", "resolver LoyalCustomer", "hook audit"]

# One process for all four, with the app found as the flask command finds it.
GENERATE = f"""
import sys
from flask.cli import ScriptInfo
runner = ScriptInfo(app_import_path=sys.argv[1]).load_app().test_cli_runner()
for part in {PARTS}:
    print(runner.invoke(args="protege generate " + part, catch_exceptions=False).output)
"""


def replace(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new, 1))


def lint(folder, *paths):
    rules = ["--isolated", "--no-cache"]
    run(folder, "ruff", "check", *rules, "--extend-select", "B,E,I,N,RUF,SIM,UP,W", *paths)
    run(folder, "ruff", "format", "--check", *rules, *paths)


@pytest.fixture
def generate(host, tmp_path):
    runner = host.app.test_cli_runner()
    return lambda *words: runner.invoke(args=["protege", "generate", *words])


def test_in_a_new_app_each_part_is_tidy_and_passes_its_test_once_wired_in(tmp_path):
    new(tmp_path)

    advice = run(tmp_path, "python", "-c", GENERATE, "app")

    lint(tmp_path)
    imports = [line.strip() for line in advice.splitlines() if "import " in line]
    persona, tool, resolver, hook = imports
    kind, app = tmp_path / "assistant_persona.py", tmp_path / "app.py"
    replace(kind, "\n\nclass", f"{tool}\n{resolver}\nclass")
    replace(kind, "tools = (", "tools = (lookup_order,")
    replace(kind, "ThreadHistoryResolver(),", "LoyalCustomerResolver(), ThreadHistoryResolver(),")
    replace(app, "import seed", f"{persona}\n{hook}\nimport seed")
    replace(app, "[AssistantPersona]", "[AssistantPersona, SalesPersona]")
    replace(app, "agents.init_app(app)", "agents.init_app(app)\naudit_hook.init_app(app)")
    assert " 7 passed" in run(tmp_path, "pytest")
    assert list((tmp_path / "instance").glob("*.db")) == []


def test_in_a_package_with_a_factory_each_part_is_tidy_and_passes_its_test(tmp_path):
    write(tmp_path / "src", FACTORY)

    advice = run(tmp_path, "python", "-c", GENERATE, "src/shop")

    assert "Wrote src/shop/sales_persona.py\nWrote tests/test_sales_persona.py\n" in advice
    assert "from shop.lookup_order_tool import lookup_order" in advice
    lint(tmp_path, "tests", *tmp_path.glob("src/shop/[als]*.py"))
    assert " 5 passed" in run(tmp_path, "pytest")


def test_a_new_persona_reads_its_instructions_the_history_and_then_articles(generate, tmp_path):
    generate("persona", "after", "sales")

    defined = {}
    exec((tmp_path / "after_sales_persona.py").read_text(), defined)
    chain = defined["AfterSalesPersona"].message_resolvers
    names = [type(one).__name__ for one in chain]
    assert names == ["LoadTextResolver", "ThreadHistoryResolver", "KnowledgeResolver"]


def test_a_new_tool_counts_as_an_effect_and_the_advice_says_when_to_change_that(generate, tmp_path):
    advice = generate("tool", "lookup_order").output

    defined = {}
    exec((tmp_path / "lookup_order_tool.py").read_text(), defined)
    assert not defined["lookup_order"].read_only
    assert "Mark it read_only=True if it changes nothing." in advice


@pytest.mark.parametrize("name", ["LookupOrder", "lookup order", "lookup_order_tool.py"])
def test_a_name_may_be_written_in_any_usual_way(generate, tmp_path, name):
    generate("Tool", name)

    assert "def lookup_order(" in (tmp_path / "lookup_order_tool.py").read_text()


@pytest.mark.parametrize("mine", ["refund_tool.py", "tests/test_refund_tool.py"])
def test_nothing_is_overwritten_or_half_written(generate, tmp_path, mine):
    write(tmp_path, {mine: "# Mine."})

    result = generate("tool", "refund")

    assert result.exit_code == 1
    assert "is there already, so nothing was written" in result.stderr
    sources = {path: text for path, text in contents(tmp_path).items() if path.suffix == ".py"}
    assert sources == {tmp_path / mine: b"# Mine."}


def test_a_file_is_taken_back_if_its_test_cannot_be_written(generate, tmp_path):
    write(tmp_path, {"tests": "A file, where the folder would go."})

    assert "Nothing was written" in generate("hook", "audit").stderr
    assert list(tmp_path.rglob("*.py")) == []


def test_a_name_that_would_not_work_is_refused(generate, tmp_path):
    refusals = [
        ("tool", "../refund", "cannot be a name"),
        ("tool", "2fa", "cannot be a name"),
        ("tool", "x" * 65, "over 64 characters"),
        ("tool", "import", "Python has its own meaning"),
        ("tool", "send_email", "Protege has a built-in"),
        ("tool", "test_drive", "pytest would take"),
        ("tool", "context", "for something else"),
        ("resolver", "ThreadHistory", "Protege has a built-in"),
        ("persona", "Persona", "does not say which"),
    ]

    for part, name, words in refusals:
        assert words in generate(part, name).stderr
    assert list(tmp_path.rglob("*.py")) == []
