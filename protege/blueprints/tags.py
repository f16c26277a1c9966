"""The Tags pages, on which admins create, rename, merge and delete the team's tags."""

from flask import redirect, url_for
from flask.typing import ResponseReturnValue
from sqlalchemy import select
from wtforms import StringField

from protege.blueprints.common import audit
from protege.blueprints.common.area import Area
from protege.blueprints.common.editing import RowForm
from protege.blueprints.common.forms import Form
from protege.blueprints.common.pages import render
from protege.core import triage
from protege.db.indexes import size_of
from protege.db.transactions import session
from protege.models import Tag, ThreadTag

area = Area("Tags", section="Team")

_COUNTED = 1000  # threads for each tag, so that the page stays quick


class NewTagsForm(Form):
    name = StringField(
        "New tags",
        description=f"Separate tags with commas. Each can have {triage.MAX_NAME_LENGTH} "
        f"characters, and your team can have {triage.MAX_TAGS} tags.",
    )


class TagForm(RowForm):
    name = StringField(
        "Name",
        description="If another tag has this name, the two are merged. That cannot be undone.",
    )


@area.form("/tags")
def tags() -> ResponseReturnValue:
    form = NewTagsForm()
    if form.accepted():
        with form.showing_errors():
            names = ", ".join(one.name for one in triage.find_or_create_tags(form.name.data or ""))
            audit.commit(f"Added to the team's tags: {names}.")
            return _to_the_list()
    uses = select(ThreadTag.thread_id).where(ThreadTag.tag_id == Tag.id).correlate(Tag)
    rows = session().execute(select(Tag, size_of(uses.limit(_COUNTED))).order_by(Tag.name)).all()
    return render("tags/list.html", rows=rows, counted=_COUNTED, form=form), form.status


@area.form("/tags/<int:tag_id>")
def tag(found: Tag) -> ResponseReturnValue:
    tag_id, name = found.id, found.name
    form = TagForm({"name": name})
    if form.accepted():
        with form.showing_errors():
            form.refuse_if_changed({"name": triage.lock_tag(found).name})
            kept = triage.rename_tag(found, form.name.data or "")
            verb, joint = ("Renamed", "to") if kept is found else ("Merged", "into")
            audit.commit(f"{verb} the tag {name} {joint} {kept.name}.")
            return _to_the_list()
    return render("tags/tag.html", tag_id=tag_id, name=name, form=form), form.status


def _to_the_list(**_: int) -> ResponseReturnValue:
    return redirect(url_for(".tags"), 303)


@audit.button(area, "/tags/<int:tag_id>/delete", then=_to_the_list)
def delete_tag(tag: Tag) -> None:
    triage.delete_tag(tag)
    audit.commit(f"Deleted the tag {tag.name}.")
