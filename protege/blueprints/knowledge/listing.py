"""The list of articles, with its filters and orders."""

import json
from math import ceil
from typing import Any

from flask import request
from flask.typing import ResponseReturnValue
from sqlalchemy import ColumnElement, Text, cast, func, select
from sqlalchemy.orm import joinedload

from protege.base.text import one_line
from protege.blueprints.common.area import Area
from protege.blueprints.common.forms import number_or_zero
from protege.blueprints.common.pages import render
from protege.blueprints.common.pagination import PAGE_SIZE, as_id
from protege.blueprints.knowledge.form import persona_names
from protege.db.search import containing
from protege.db.transactions import session
from protege.knowledge import embeddings, usage
from protege.models import Article, PersonaRecord, Source
from protege.models.cascade import among
from protege.rehearsal import planning
from protege.runs.kinds import app_kinds

area = Area("Knowledge", section="Agents")

_MAX_WORDS = 8
_MAX_SOURCES = 200  # in the filter. A source's own page links to its articles too.


@area.get("/knowledge")
def knowledge() -> ResponseReturnValue:
    personas = persona_names()
    filters = _filters(personas)
    # Read only the ids of all matches, so that one scan gives both the page and the total.
    matches = session().scalars(select(Article.id).where(*filters).order_by(*_order())).all()
    last_page = max(ceil(len(matches) / PAGE_SIZE), 1)
    page = min(number_or_zero(request.args.get("page")) or 1, last_page)
    ids = matches[(page - 1) * PAGE_SIZE : page * PAGE_SIZE]
    rows = select(Article, usage.recent_uses()).where(among(Article.id, ids))
    found = session().execute(rows.options(joinedload(Article.source)))
    return render(
        "knowledge/list.html",
        rows=sorted(found, key=lambda row: ids.index(row[0].id)),
        total=len(matches),
        page=page,
        last_page=last_page,
        is_filtered=bool(filters),
        personas=personas,
        without_articles=personas_without_articles(),
        sources=_sources(),
        days=usage.DAYS,
        indexing=None if "HX-Request" in request.headers else embeddings.status(),
    )


def personas_without_articles() -> dict[int, str]:
    """Return the names, by id, of the personas whose kind never looks at an article."""
    everyone = session().scalars(select(PersonaRecord).order_by(PersonaRecord.name))
    with_a_kind = (one for one in everyone if one.kind in app_kinds.get())
    return {one.id: one.name for one in with_a_kind if not planning.uses_articles(one)}


def _order() -> list[ColumnElement[Any]]:
    orders: dict[str, ColumnElement[Any]] = {
        "most": usage.recent_uses().desc(),
        "least": usage.recent_uses().asc(),
        "title": func.lower(Article.title),
    }
    return [orders.get(request.args.get("sort", ""), Article.updated_at.desc()), Article.id.desc()]


def _filters(personas: dict[int, str]) -> list[ColumnElement[bool]]:
    args = request.args
    columns = [Article.title, Article.key, Article.url]
    columns += [Article.text] if args.get("in") == "text" else []
    words = one_line(args.get("q", ""), 200).split()[:_MAX_WORDS]
    filters = [containing(word, *columns) for word in words]
    if args.get("source") == "none":
        filters.append(Article.source_id.is_(None))
    elif (source_id := args.get("source", type=as_id)) is not None:
        filters.append(Article.source_id == source_id)
    if args.get("readers") in ("public", "internal"):
        filters.append(Article.internal == (args["readers"] == "internal"))
    if args.get("persona") == "none":
        filters.append(~_is_for_any_of(set(personas)))
    elif (persona_id := args.get("persona", type=as_id)) is not None:
        filters.append(_is_for_any_of({persona_id}))
    return filters


def _is_for_any_of(persona_ids: set[int]) -> ColumnElement[bool]:
    """Return the condition that one of the personas may use an article.

    The two databases search JSON differently, so the few distinct lists are tested here.
    """
    listed = cast(Article.persona_ids, Text)
    lists = session().scalars(select(listed).where(listed.is_not(None)).distinct())
    matching = [one for one in lists if persona_ids.intersection(json.loads(one))]
    return listed.is_(None) | listed.in_(matching)


def _sources() -> list[tuple[int, str]]:
    is_chosen = Source.id == number_or_zero(request.args.get("source"))
    first = select(Source.id, Source.location).order_by(is_chosen.desc(), Source.id)
    found = session().execute(first.limit(_MAX_SOURCES))
    return sorted(((one.id, one.location) for one in found), key=lambda one: one[1].casefold())
