"""The pages on which admins approve, edit and dismiss proposed articles."""

from flask import redirect, url_for
from flask.typing import ResponseReturnValue
from sqlalchemy import select
from sqlalchemy.orm import joinedload
from wtforms import HiddenField

from protege.base.text import clipped
from protege.blueprints.common import audit
from protege.blueprints.common.forms import number_or_zero
from protege.blueprints.common.guard import operator_name
from protege.blueprints.common.pages import add_template_globals, render
from protege.blueprints.common.pagination import page_of
from protege.blueprints.common.status import once_per_request
from protege.blueprints.knowledge import listing, rendering
from protege.blueprints.knowledge.form import ArticleForm
from protege.blueprints.knowledge.gaps import catch_up
from protege.learning import gaps, wording
from protege.learning import proposals as rules
from protege.models import Proposal
from protege.models.gap import UNDECIDED

area = listing.area.subarea()

add_template_globals(pending_proposals=lambda: once_per_request("proposals", rules.count_pending))


class ProposalForm(ArticleForm):
    version = HiddenField()  # of the article that the proposal edits


@area.get("/knowledge/proposals")
def proposals() -> ResponseReturnValue:
    catch_up()
    undecided = select(Proposal).where(Proposal.state.in_(UNDECIDED))
    loaded = undecided.options(joinedload(Proposal.gap), joinedload(Proposal.article))
    page = page_of(loaded, Proposal.id)
    return render("knowledge/proposals.html", page=page, edited_article=rules.edited_article)


@area.form("/knowledge/proposals/<int:proposal_id>")
def proposal(found: Proposal) -> ResponseReturnValue:
    content, article = rules.content_of(found), rules.edited_article(found)
    form = ProposalForm(content, version=article.version if article else 0)
    is_stale = False
    if form.accepted():
        with form.showing_errors():
            version = number_or_zero(form.version.data)
            is_stale = version != (article.version if article else 0)
            saved = rules.approve(
                found, form.content(content.key), version=version, by=operator_name()
            )
            audit.commit(f'Approved a proposal for the article "{saved.title}".', about=saved)
            return redirect(url_for(".article", article_id=saved.id), 303)
    mail, answers = found.gap.message, gaps.answers_to(found.gap)
    page = render(
        "knowledge/proposal.html",
        proposal=found,
        article=article,
        form=form,
        is_stale=is_stale,
        mail=mail,
        question=clipped(mail.new_text or mail.text, wording.MAX_READ),
        answers=[clipped(one, wording.MAX_READ) for one in answers],
        doubts=rules.doubts_about(found, answers),
        pieces=rendering.difference(f"{article.text}\n", f"{content.text}\n") if article else None,
    )
    return page, form.status


@area.post("/knowledge/proposals/<int:proposal_id>/dismiss")
def dismiss_proposal(found: Proposal) -> ResponseReturnValue:
    with audit.flashing_errors():
        rules.dismiss(found, by=operator_name())
        audit.commit("Dismissed a proposal. Its question stays in Gaps.", about=found)
    return redirect(url_for(".proposals"), 303)
