"""An article's revisions: what each one changed, and restoring one."""

from dataclasses import replace

from flask import abort, redirect, request, url_for
from flask.typing import ResponseReturnValue
from sqlalchemy import select

from protege.blueprints.common import audit
from protege.blueprints.common.forms import number_or_zero
from protege.blueprints.common.guard import operator_name
from protege.blueprints.common.pages import render
from protege.blueprints.common.pagination import page_of
from protege.blueprints.knowledge import listing, rendering
from protege.db.transactions import session
from protege.knowledge import articles, editing
from protege.models import Article, ArticleRevision

area = listing.area.subarea()

_NO_SUCH_REVISION = "This article has no such revision. Open its history again."


@area.get("/knowledge/<int:article_id>/history")
def article_history(found: Article) -> ResponseReturnValue:
    revisions = select(ArticleRevision).filter_by(article_id=found.id)
    newest = revisions.order_by(ArticleRevision.id.desc()).limit(1)
    page = page_of(revisions, ArticleRevision.id)
    chosen = number_or_zero(request.args.get("revision")) or (page.rows[0].id if page.rows else 0)
    shown = session().scalar(newest.filter_by(id=chosen)) or abort(404, _NO_SUCH_REVISION)
    before = session().scalar(newest.where(ArticleRevision.id < shown.id))
    return render(
        "knowledge/history.html",
        article=found,
        page=page,
        shown=shown,
        before=before,
        pieces=rendering.difference(before.text, shown.text) if before else None,
        part=rendering.part_of(shown.text, number_or_zero(request.args.get("part"))),
    )


@area.post("/knowledge/<int:article_id>/history/<int:revision_id>/restore")
def restore_article(found: Article, revision: ArticleRevision) -> ResponseReturnValue:
    if revision.article_id != found.id:
        abort(404, _NO_SUCH_REVISION)
    history = url_for(".article_history", article_id=found.id)
    with audit.flashing_errors():
        editing.lock_at_version(found, number_or_zero(request.args.get("version")))
        session().refresh(revision)  # an erasure may have blanked it since it was read
        content = replace(found.content, title=revision.title, text=revision.text)
        articles.save(content, by=operator_name())
        audit.commit(f'Restored an earlier version of the article "{found.title}".', about=found)
    return redirect(history, 303)
