"""Renders pages, in a Jinja environment that is separate from the host's."""

from collections.abc import Sequence

from flask import Blueprint, request, url_for
from flask.typing import ResponseReturnValue
from jinja2 import Environment, PackageLoader, StrictUndefined
from werkzeug.exceptions import (
    HTTPException,
    RequestEntityTooLarge,
    ServiceUnavailable,
    default_exceptions,
)

from protege.base import state, text
from protege.blueprints.common import (
    csrf,
    display,
    flashes,
    guard,
    headers,
    pagination,
    roles,
    roster,
    status,
)
from protege.blueprints.common.area import Area
from protege.db.transactions import session
from protege.errors import StoreUnavailable


def render(template: str, **values: object) -> str:
    return _templates.get_template(template).render(values)


def add_template_globals(**functions: object) -> None:
    """Make functions available in every template, for macros that several areas share."""
    _templates.globals.update(functions)


def install(blueprint: Blueprint, areas: Sequence[Area]) -> None:
    _templates.globals["areas"] = [area for area in areas if area.title]
    # Register each code, or the host's handler for it would win. The host still handles crashes.
    for code in default_exceptions.keys() - {500}:
        blueprint.register_error_handler(code, _error_page)
    blueprint.register_error_handler(StoreUnavailable, _store_unavailable)


def _store_unavailable(error: StoreUnavailable) -> ResponseReturnValue:
    session().rollback()
    return _error_page(ServiceUnavailable(f"{error} Nothing was changed."))


def _error_page(error: HTTPException) -> ResponseReturnValue:
    if error.description == RequestEntityTooLarge.description:
        error.description = _too_large()
    return render("error.html", error=error), error.code or 500, error.get_headers()


def _too_large() -> str:
    limit = request.max_content_length
    if limit is not None and (request.content_length or limit) >= limit:
        return (
            f"Nothing was changed, because this app takes at most {text.file_size(limit)} at "
            "once. Go back and choose smaller files, or raise the app's MAX_CONTENT_LENGTH."
        )
    return (
        "Nothing was changed, because the form holds more text or more files than this app takes. "
        "Go back and send less, or raise the app's MAX_FORM_MEMORY_SIZE or MAX_FORM_PARTS, "
        "which need Flask 3.1 or later."
    )


_templates = Environment(
    loader=PackageLoader("protege", "templates/protege"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.globals.update(
    csrf_token=csrf.token,
    is_admin=roles.is_admin,
    may_read=roles.may_read,
    may_read_result=roles.may_read_result,
    may_tell=roles.may_tell,
    may_advise=roles.may_advise,
    may_use=roles.may_use,
    operator_name=guard.operator_name,
    protege=state.current,
    request=request,
    roster=roster,
    scripts=headers.scripts,
    status=status,
    pop_flashes=flashes.pop,
    url_for=url_for,
    url_with=pagination.url_with,
    uses_accounts=guard.uses_accounts,
)
_templates.filters.update(
    bounded=display.bounded,
    counted=text.counted,
    duration=display.duration,
    fields=display.fields,
    file_size=text.file_size,
    label=display.label,
    number="{:,}".format,
    relative=display.relative,
    short=display.short,
)
