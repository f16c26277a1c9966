"""The page of one article."""

from flask import request
from flask.typing import ResponseReturnValue

from protege.blueprints.common.forms import number_or_zero
from protege.blueprints.common.pages import render
from protege.blueprints.knowledge import listing, rendering
from protege.blueprints.knowledge.form import persona_names
from protege.knowledge import usage
from protege.models import Article

area = listing.area.subarea()


@area.get("/knowledge/<int:article_id>")
def article(found: Article) -> ResponseReturnValue:
    return render(
        "knowledge/article.html",
        article=found,
        part=rendering.part_of(found.text, number_or_zero(request.args.get("part"))),
        personas=persona_names(),
        without_articles=listing.personas_without_articles(),
        uses=usage.count(found),
        days=usage.DAYS,
        threads=usage.latest_threads(found, limit=8),
    )
