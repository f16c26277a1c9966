"""The sources of articles: the pages on which admins add, refresh and remove a help centre."""

from collections.abc import Sequence

from flask import redirect, request, url_for
from flask.typing import ResponseReturnValue
from sqlalchemy import func, select
from wtforms import StringField

from protege.base.text import one_line
from protege.blueprints.common import audit
from protege.blueprints.common.editing import EditingForm
from protege.blueprints.common.forms import SelectField
from protege.blueprints.common.pages import render
from protege.blueprints.common.pagination import page_of
from protege.blueprints.common.url_rows import row_in_url
from protege.blueprints.knowledge import listing
from protege.blueprints.knowledge.form import AudienceForm
from protege.db.row_locks import EditedMeanwhile, lock_for_update
from protege.db.transactions import lock, session
from protege.knowledge import sources, web
from protege.models import Article, Refresh, Source

area = listing.area.subarea()

_SCHEDULES = {"daily": "Every day", "weekly": "Every week", "never": "Only when I ask"}


class SiteForm(AudienceForm):
    url = StringField(
        "Address of the help centre",
        description="Give its first page or its sitemap. Protege reads the pages below that "
        "address that anyone can open, and makes an article of each.",
    )
    refresh = SelectField("Refresh", choices=_SCHEDULES, default="daily")


class SettingsForm(AudienceForm, EditingForm):
    refresh = SelectField("Refresh", choices=_SCHEDULES)

    def __init__(self, source: Source) -> None:
        ids = source.allowed_personas
        super().__init__(internal=source.internal, persona_ids=ids, refresh=source.refresh.value)
        if request.method != "POST":
            self.remember(_settings(source))

    def lock_unless_changed(self, source: Source) -> None:
        lock("articles")  # before the source's row, which is the order that an import uses
        if self.remembered() != (saved := _settings(lock_for_update(source))):
            self.remember(saved)
            raise EditedMeanwhile(
                "Nothing was saved, because someone changed this after you opened the page. "
                "Open the page again to see their version. If you save again, yours replaces it."
            )


def _settings(source: Source) -> dict[str, str]:
    readers = f"{source.internal} {source.allowed_personas}"
    return {"refresh": source.refresh.value, "readers": readers}


@area.get("/knowledge/sources")
def knowledge_sources() -> ResponseReturnValue:
    page = page_of(select(Source), Source.id)
    return render("knowledge/sources.html", page=page, counts=_article_counts(page.rows))


@area.form("/knowledge/sources/new")
def new_source() -> ResponseReturnValue:
    form = SiteForm()
    if form.accepted():
        with form.showing_errors():
            added = web.add(
                form.url.data or "",
                internal=form.is_internal,
                persona_ids=form.persona_ids,
                refresh=Refresh(form.refresh.data),
            )
            audit.commit(f"Added {_name(added)}.", about=added)
            return _its_page(added.id)
    return render("knowledge/new_source.html", form=form), form.status


@area.form("/knowledge/sources/<int:source_id>")
def knowledge_source(source: Source) -> ResponseReturnValue:
    form = SettingsForm(source)
    if form.accepted():
        with form.showing_errors():
            form.lock_unless_changed(source)
            web.set_audience(source, internal=form.is_internal, persona_ids=form.persona_ids)
            web.set_schedule(source, Refresh(form.refresh.data))
            readers = "internal" if form.is_internal else "public"
            audit.commit(f"Changed the settings of {_name(source)}. It is {readers}.", about=source)
            return _its_page(source.id)
    source = row_in_url(Source)
    count = _article_counts([source]).get(source.id, 0)
    shown = {"source": source, "form": form, "count": count, "names": form.persona_names}
    return render("knowledge/source.html", **shown), form.status


def _its_page(source_id: int) -> ResponseReturnValue:
    return redirect(url_for(".knowledge_source", source_id=source_id), 303)


def _the_list(source_id: int) -> ResponseReturnValue:
    return redirect(url_for(".knowledge_sources"), 303)


@audit.button(area, "/knowledge/sources/<int:source_id>/refresh", then=_its_page)
def refresh_source(source: Source) -> None:
    web.refresh_now(source)
    audit.commit(f"Started a refresh of {_name(source)}.", about=source)


@audit.button(area, "/knowledge/sources/<int:source_id>/restore", then=_its_page)
def restore_deleted_pages(source: Source) -> None:
    web.restore_deleted(source)
    audit.commit(f"Started to import the deleted pages of {_name(source)} again.", about=source)


@audit.button(area, "/knowledge/sources/<int:source_id>/remove", then=_the_list)
def remove_source(source: Source) -> None:
    sources.remove(source, with_articles=False)
    audit.commit(f"Removed {_name(source)}, and kept its articles.")


@audit.button(area, "/knowledge/sources/<int:source_id>/remove-with-articles", then=_the_list)
def remove_source_and_articles(source: Source) -> None:
    sources.remove(source, with_articles=True)
    audit.commit(f"Removed {_name(source)} with its articles.")


def _article_counts(shown: Sequence[Source]) -> dict[int | None, int]:
    counts = select(Article.source_id, func.count()).group_by(Article.source_id)
    found = session().execute(counts.where(Article.source_id.in_([one.id for one in shown])))
    return {row[0]: row[1] for row in found}


def _name(source: Source) -> str:
    return f"the source {one_line(source.location, 200)}"
