"""What threads cost."""

from datetime import UTC, datetime
from decimal import Decimal

import pytest

from protege import ConfigurationError
from protege.reports import prices
from protege.rows import Run
from tests.console.troubles import ANSWER
from tests.reports.office import DECLINE, REPORTS
from tests.support.model import fail

MINI = {"gpt-5.4-mini": {"input": 0.1, "cached": 0.01, "output": 0.7}}


def used(host, model, tokens):
    return {
        "host": host,
        "provider": "p",
        "model": model,
        "input": tokens,
        "cached": 0,
        "output": 0,
    }


def test_a_local_model_with_a_hosted_name_has_no_price_until_one_is_set(make_office, database_url):
    office = make_office(database_url=database_url)
    office.ask("maya")
    assert office.shown("#cost b") == "Unknown"
    assert "gpt-5.4-mini" in office.shown("#unknown-prices")
    assert office.table()["All"]["cost_usd"] == "unknown"

    later = make_office(database_url=database_url, hire=False, PROTEGE_PRICES=MINI)

    # Each of the two turns has 60 new tokens, 40 cached ones and 20 of output.
    assert later.table()["All"]["cost_usd"] == "0.0000408"
    assert later.shown("#cost b") == "Under $0.0001"


def test_a_fallback_is_priced_as_its_own_model_and_a_partial_total_says_so(make_office):
    office = make_office(PROTEGE_PRICES={"gpt-5.4-mini": {"input": 10_000, "output": 0}})
    office.change(type(office.persona), fallback_model="spare")
    office.ask("maya", ANSWER, fail(503, headers={"Retry-After": "600"}))

    assert office.shown("#cost b") == "$1.00 + unknown"
    assert office.table()["All"]["models_with_no_price"] == "spare"


def test_the_cost_per_resolved_thread_links_to_every_thread_that_it_adds_up(make_office):
    office = make_office(PROTEGE_PRICES=MINI)
    office.ask("maya")
    office.ask("tom", DECLINE)

    link = office.client.page(REPORTS).select_one("#cost-per-resolved a")

    assert len(office.listed(link["href"])) == 2


def test_a_run_that_has_only_its_totals_is_priced_by_its_turns(make_office):
    office = make_office(PROTEGE_PRICES=MINI)
    office.ask("maya")
    office.change(Run, usage=None)

    assert office.table()["All"]["cost_usd"] == "0.0000408"


def test_list_prices_go_by_each_requests_size_and_arrive_with_the_library(office, monkeypatch):
    library = pytest.importorskip("genai_prices")
    model, host = "gemini-2.5-pro", "generativelanguage.googleapis.com"
    then = datetime(2025, 10, 1, tzinfo=UTC)

    def listed(tokens):
        usage = library.Usage(input_tokens=tokens)
        return library.calc_price(usage, model, genai_request_timestamp=then).total_price

    office.ask("maya")
    office.change(
        Run, created_at=then, usage=[used(host, model, n) for n in (150_000, 150_000, 300_000)]
    )
    with monkeypatch.context() as without:
        without.setattr(prices, "library_version", lambda: "")
        assert "flask-protege[prices]" in office.shown("#unknown-prices")

    assert listed(300_000) > 2 * listed(150_000)
    assert Decimal(office.table()["All"]["cost_usd"]) == 2 * listed(150_000) + listed(300_000)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ("cheap", "This is not JSON"),
        ({"m": {"input": 1}}, "Model m: Give its output"),
        ({"m": {"input": -1, "output": 1}}, "Check its input"),
        ({"m": {"input": float("nan"), "output": 1}}, "Check its input"),
    ],
)
def test_a_wrong_price_is_refused_at_start_up(make_host, given, cause):
    with pytest.raises(ConfigurationError, match=f"PROTEGE_PRICES is wrong.*{cause}"):
        make_host(PROTEGE_PRICES=given)
