"""Validates `PROTEGE_PRICES`, the host's own prices for models."""

from decimal import Decimal
from typing import Annotated

from pydantic import BeforeValidator, Field

from protege.base.config_types import StrictModel
from protege.base.provider_config import parse_mapping
from protege.base.text import one_line

_Dollars = Annotated[Decimal, Field(ge=0, le=1_000_000)]


class Price(StrictModel):
    """US dollars for a million tokens. Without `cached`, cached input costs as much as input."""

    input: _Dollars
    output: _Dollars
    cached: _Dollars | None = None


def _prices(value: object) -> dict[str, Price]:
    remedy = 'Give dollars per million tokens, by model: {"llama": {"input": 0.2, "output": 0.6}}.'
    found = {}
    for model, keys in parse_mapping(value, remedy).items():
        try:
            found[str(model).strip().lower()] = Price.parse(keys)
        except ValueError as error:
            raise ValueError(f"Model {one_line(str(model), 80)}: {error}") from None
    return found


Prices = Annotated[dict[str, Price], BeforeValidator(_prices)]
