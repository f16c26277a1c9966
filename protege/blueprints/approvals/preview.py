"""Shows a held mail as its recipient will see it, in a sandboxed frame."""

from flask import request
from flask.typing import ResponseReturnValue
from markupsafe import Markup

from protege.blueprints.approvals.forms import MailForm
from protege.blueprints.common import headers, safe_html
from protege.blueprints.common.pages import render
from protege.errors import InvalidInput
from protege.inbox import approvals
from protege.mail.parsing import Html
from protege.models import Approval

_FOLDED = '<details class="quoted"><summary>Quoted text</summary>{}</details>'
_PROBLEM = Markup("<p><b>This mail cannot be shown.</b> {}</p>")


def page_of(approval: Approval, edit: MailForm | None) -> ResponseReturnValue:
    """Return the frame's page for the mail, or for an edit of it that is not sent yet."""
    remote_images = request.args.get("images") == "remote"
    try:
        markup = safe_html.mail(_html(approval, edit), remote_images=remote_images)
    except InvalidInput as error:
        markup = _PROBLEM.format(str(error))
    page = render("threads/framed.html", subject="The draft", markup=markup)
    return page, headers.for_mail(remote_images=remote_images, measured=True)


def _html(approval: Approval, edit: MailForm | None) -> Html:
    if edit is not None and not edit.validate():
        raise InvalidInput(" ".join(text for field in edit for text in field.errors))
    letter = approvals.letter_of(approval, None if edit is None else edit.edited_arguments())
    if not letter.quote_html:
        return Html(letter.html, {})
    before, quote, after = letter.html.rpartition(letter.quote_html)
    return Html(before + _FOLDED.format(quote) + after, {})
