"""Write a report's table as CSV."""

import csv
from collections.abc import Iterable
from decimal import Decimal
from io import StringIO

from protege.models.report import COUNTED, TIMED, HandOffCategory
from protege.reports.prices import Cost
from protege.reports.reading import Figures, Scope

_FORMULA_MARKS = ("=", "+", "-", "@", "\t", "\r", "\n")
_PLACES = Decimal("1e-12")


def write(by: str, rows: Iterable[tuple[str, Scope, Figures]]) -> bytes:
    """Return the file. It starts with a byte order mark, without which Excel misreads UTF-8."""
    records = [{by: _as_text(name), **_cells(scope, figures)} for name, scope, figures in rows]
    text = StringIO()
    writer = csv.DictWriter(text, records[0])
    writer.writeheader()
    writer.writerows(records)
    return text.getvalue().encode("utf-8-sig")


def _cells(scope: Scope, figures: Figures) -> dict[str, object]:
    cells: dict[str, object] = {"from": scope.first, "to": scope.last}
    cells |= {name: figures.count(name) for name in COUNTED if name != "charged"}
    cells |= {f"handed_off_{kind}": figures.count(kind) for kind in HandOffCategory}
    for name in TIMED:
        cells[f"{name}_median_seconds"] = figures.percentile(name, 50)
        cells[f"{name}_p90_seconds"] = figures.percentile(name, 90)
    return cells | {
        "cost_usd": _whole(figures.cost),
        "cost_per_resolved_usd": _whole(figures.cost_per_resolved),
        "known_cost_usd": _number(figures.cost.known),
        "models_with_no_price": _as_text("; ".join(figures.cost.unknown_models)),
    }


def _whole(cost: Cost | None) -> str:
    if cost is None:
        return ""
    return "unknown" if cost.unknown_models else _number(cost.known)


def _number(amount: Decimal | None) -> str:
    return "" if amount is None else f"{amount.quantize(_PLACES).normalize():f}"


def _as_text(text: str) -> str:
    """Stop a spreadsheet from running the text. Some split cells at semicolons too."""
    parts = text.split(";")
    return ";".join(f"'{p}" if p.lstrip(' "').startswith(_FORMULA_MARKS) else p for p in parts)
