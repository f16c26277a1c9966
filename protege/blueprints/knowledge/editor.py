"""The pages on which admins write, edit and delete articles."""

from hashlib import sha256

from flask import redirect, request, url_for
from flask.typing import ResponseReturnValue
from wtforms import HiddenField

from protege.blueprints.common import audit
from protege.blueprints.common.editing import EditingForm
from protege.blueprints.common.flashes import flash
from protege.blueprints.common.forms import number_or_zero
from protege.blueprints.common.guard import operator_name
from protege.blueprints.common.pages import render
from protege.blueprints.common.pagination import get_or_404
from protege.blueprints.knowledge import listing, rendering
from protege.blueprints.knowledge.form import ArticleForm, field_values
from protege.db.row_locks import EditedMeanwhile
from protege.db.transactions import session
from protege.knowledge import articles, editing, sources
from protege.models import Article, ArticleContent
from protege.models.persona import unix_lines

area = listing.area.subarea()


class EditorForm(ArticleForm, EditingForm):
    """Remembers a digest of each value that it opened with, since the text may be very long."""

    version = HiddenField()

    def __init__(self, article: Article | None = None) -> None:
        super().__init__(article.content if article else None)
        self.theirs: list[str] = []  # the fields that someone else has changed meanwhile
        if article and request.method != "POST":
            self._open(article)

    def lock_unless_changed(self, article: Article) -> None:
        """Lock the article, or raise `EditedMeanwhile` and take over its untouched fields."""
        try:
            editing.lock_at_version(article, number_or_zero(self.version.data))
        except EditedMeanwhile:
            opened = self.remembered()
            for name, value in field_values(article.content).items():
                if _digest(value) != opened.get(name):
                    self.theirs.append(name)
                    if _digest(self[name].data) == opened.get(name):
                        self[name].data, self[name].raw_data = value, None
            self._open(article)
            raise

    def _open(self, article: Article) -> None:
        self.version.data = str(article.version)
        self.remember({name: _digest(one) for name, one in field_values(article.content).items()})


@area.form("/knowledge/new")
def new_article() -> ResponseReturnValue:
    form = EditorForm()
    if not _wants_preview() and form.accepted():
        with form.showing_errors():
            key = editing.lock_and_choose_key(form.title.data or "")
            return _save(form.content(key))
    return _page(form, None)


@area.form("/knowledge/<int:article_id>/edit")
def edit_article(article_id: int) -> ResponseReturnValue:
    if request.method == "POST" and _is_deleted(article_id):
        return _offer_as_new()
    found = get_or_404(Article, article_id, "article")
    form = EditorForm(found)
    if not _wants_preview() and form.accepted():
        with form.showing_errors():
            form.lock_unless_changed(found)
            return _save(form.content(found.key))
        if _is_deleted(article_id):
            return _offer_as_new()
    return _page(form, found)


@area.post("/knowledge/<int:article_id>/delete")
def delete_article(found: Article) -> ResponseReturnValue:
    article_id = found.id
    with audit.flashing_errors():
        editing.lock_at_version(found, number_or_zero(request.args.get("version")))
        title = found.title
        sources.remove_article(found, by_operator=True)
        audit.commit(f'Deleted the article "{title}".')
    if _is_deleted(article_id):
        return redirect(url_for(".knowledge"), 303)
    return redirect(url_for(".article", article_id=article_id), 303)


def _save(content: ArticleContent) -> ResponseReturnValue:
    saved, result = articles.save(content, by=operator_name())
    if result is articles.Result.UNCHANGED:
        session().rollback()
        flash("There was nothing to save, because you changed nothing.")
    else:
        verb = "Added" if result is articles.Result.ADDED else "Changed"
        audit.commit(f'{verb} the article "{saved.title}".', about=saved)
    return redirect(url_for(".article", article_id=saved.id), 303)


def _offer_as_new() -> ResponseReturnValue:
    form = EditorForm()
    form.form_errors.append(
        "Nothing was saved, because someone deleted this article after you opened the page. "
        "Press Publish to add your text as a new article."
    )
    return _page(form, None)


def _page(form: EditorForm, article: Article | None) -> ResponseReturnValue:
    text = unix_lines(form.text.data or "").rstrip()
    is_contested = article and "text" in form.theirs and article.text != text
    page = render(
        "knowledge/editor.html",
        article=article,
        form=form,
        preview=rendering.part_of(text) if _wants_preview() else None,
        pieces=rendering.difference(article.text, text) if article and is_contested else None,
    )
    return page, form.status


def _wants_preview() -> bool:
    return "preview" in request.form


def _is_deleted(article_id: int) -> bool:
    return article_id >= 2**63 or session().get(Article, article_id) is None


def _digest(value: object) -> str:
    text = repr(sorted(value)) if isinstance(value, list) else unix_lines(str(value or "")).strip()
    return sha256(text.encode(errors="replace")).hexdigest()
