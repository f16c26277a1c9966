"""Turn tokens into money.

The list price is worked out for each request when its thread is summarised, because it can depend
on the request's size and date. The host's own prices are flat, so they are applied to the summed
tokens when a report is read. That is why setting one changes the past at once.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from functools import cache
from importlib import metadata
from typing import NamedTuple

from protege.base import state
from protege.base.price_config import Price
from protege.inference import choices
from protege.models.run import ModelUse
from protege.reports.facts import Facts, RunFacts, TurnFacts

_UNNAMED = "a model whose name was not recorded"
_PICO = 10**12  # sums are whole numbers of this fraction of a dollar, so they are exact
_MILLION = 10**6
_DATED = re.compile(r"-\d{4}-?\d\d-?\d\d$")  # as a provider names the version that answered


@dataclass(frozen=True)
class Cost:
    known: Decimal | None  # in US dollars, or None if tokens were used and none has a price
    unknown_models: tuple[str, ...]

    def shared_by(self, threads: int) -> "Cost":
        return Cost(None if self.known is None else self.known / threads, self.unknown_models)


class Tally(NamedTuple):
    """A thread's usage, under keys such as "input default/gpt-5.4-mini".

    Each model has its `input`, `cached` and `output` tokens, the `listed` price of the requests
    that have one, and the number of `unlisted` requests.
    """

    usage: dict[str, int]
    lacks_a_list_price: bool  # which a later version of genai-prices might know


@cache
def library_version() -> str:
    """Return the version of genai-prices, or "" if it is not installed."""
    try:
        return metadata.version("genai-prices")
    except metadata.PackageNotFoundError:
        return ""


def tally(facts: Facts) -> Tally:
    sums, lacks_a_list_price = Counter[str](), False
    for when, use in _requests(facts):
        name = f"{use['provider']}/{use['model']}"
        sums[f"input {name}"] += use["input"]
        sums[f"cached {name}"] += min(use["cached"], use["input"])
        sums[f"output {name}"] += use["output"]
        if listed := _list_price(use, when):
            sums[f"listed {name}"] += listed
        else:
            sums[f"unlisted {name}"] += 1
            lacks_a_list_price = lacks_a_list_price or bool(use["host"])
    return Tally({key: amount for key, amount in sums.items() if amount > 0}, lacks_a_list_price)


def cost_of(usage: Mapping[str, int]) -> Cost:
    """Return the cost of the usage in a `Tally`, or in a sum of several."""
    models: dict[str, Counter[str]] = defaultdict(Counter)
    for key, amount in usage.items():
        what, _, name = key.partition(" ")
        models[name][what] = amount
    amounts, unknown = [], set()
    for name, used in models.items():
        model = name.partition("/")[2]
        if price := _own_price(name, model):
            cached = price.input if price.cached is None else price.cached
            read = price.input * (used["input"] - used["cached"]) + cached * used["cached"]
            amounts.append((read + price.output * used["output"]) / _MILLION)
            continue
        if used["listed"]:
            amounts.append(Decimal(used["listed"]) / _PICO)
        if used["unlisted"]:
            unknown.add(model or _UNNAMED)
    known = None if unknown and not amounts else sum(amounts, Decimal(0))
    return Cost(known, tuple(sorted(unknown)))


def _own_price(*names: str) -> Price | None:
    own = state.current().settings.prices
    tried = (one for name in names for one in (name.lower(), _DATED.sub("", name.lower())))
    return next((own[one] for one in tried if one in own), None)


def _requests(facts: Facts) -> Iterator[tuple[datetime, ModelUse]]:
    """Yield each request to a model that the thread caused, with its time."""
    for run in facts.runs:
        for use in (*(run.usage or ()), *_unrecorded(run, facts.turns.get(run.id, ()))):
            yield run.created_at, use
    for proposal in facts.proposals:
        for use in proposal.usage or ():
            yield proposal.created_at, use


def _unrecorded(run: RunFacts, turns: Sequence[TurnFacts]) -> Iterator[ModelUse]:
    """Share the tokens that an older run has only as totals evenly between its turns."""
    if (read := run.unrecorded_input) <= 0:
        return
    recorded = run.usage or ()
    cached = max(run.cached_tokens - sum(one["cached"] for one in recorded), 0)
    written = max(run.output_tokens - sum(one["output"] for one in recorded), 0)
    names = [(turn.provider or "", turn.model or "") for turn in turns] or [("", "")]
    for place, (provider, model) in enumerate(names):
        configured = choices.app_providers.get().get(provider)
        yield ModelUse(
            host=configured.settings.billing_host if configured else "",
            provider=provider,
            model=model,
            input=(read + place) // len(names),  # these shares add up to the whole
            cached=(cached + place) // len(names),
            output=(written + place) // len(names),
        )


def _list_price(use: ModelUse, when: datetime) -> int:
    """Return the price that the request's own vendor lists, or 0 if none is known."""
    if not (use["host"] and library_version()):
        return 0
    # Late, because its data is large. It uses the network only if the host starts `UpdatePrices`.
    from genai_prices import Usage, calc_price

    usage = Usage(
        input_tokens=use["input"],
        cache_read_tokens=min(use["cached"], use["input"]),
        output_tokens=use["output"],
    )
    url = f"https://{use['host']}/"
    try:
        price = calc_price(usage, use["model"], provider_api_url=url, genai_request_timestamp=when)
    except (LookupError, ValueError):
        return 0
    return round(price.total_price * _PICO)
