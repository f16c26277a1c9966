"""The console's access check. `guard` runs before every request, including the websocket's."""

from dataclasses import replace
from inspect import isroutine
from urllib.parse import quote

from flask import abort, current_app, redirect, request, url_for
from flask.typing import ResponseReturnValue
from flask_login import current_user
from werkzeug import Response
from werkzeug.exceptions import Forbidden

from protege.base import state
from protege.base.text import one_line
from protege.blueprints import accounts
from protege.blueprints.accounts import OperatorAccounts
from protege.blueprints.common import csrf, joining, roles
from protege.blueprints.common.area import V, View, came_from, view_name
from protege.blueprints.common.flashes import flash
from protege.errors import ConfigurationError
from protege.inbox import team
from protege.models import Role

_webhooks: set[View] = set()


def guard() -> ResponseReturnValue | None:
    if view_name() in ("static", "health", "health_of_workers") or is_webhook():
        return None
    authorize = state.current().extension.authorize
    if authorize is None:
        abort(
            403,
            "The console is closed until the app says who may use it. Pass authorize to Protege: "
            "Protege(db, authorize=lambda: current_user.is_staff). For an app with no login, "
            "pass authorize=OperatorAccounts(LoginManager(app)).",
        )
    if not current_app.secret_key:
        abort(503, "The console cannot protect its forms without a secret key. Set SECRET_KEY.")
    if not (view_name() == "sign_in" and uses_accounts()):
        answer = _ask(authorize)
        if isinstance(answer, Response):  # the host's own refusal, which would count as true
            return answer
        if not answer:
            return _refuse()
        if view_name() != "sign_out":  # signing out needs no audit record
            operator = _operator(answer)
            roles.admit(replace(operator, email=team.normalize(operator.email)), view_name())
    csrf.check()
    if (admitted := roles.current()) and not uses_accounts():
        joining.join(admitted)
    return None


def checks_its_own_secret(view: V) -> V:
    """Exempt a webhook from the guard. It uses no session, so it needs no CSRF check either."""
    _webhooks.add(view)
    return view


def is_webhook() -> bool:
    return current_app.view_functions.get(request.endpoint or "") in _webhooks


def operator_name() -> str:
    """Return the operator's name in the log. It is empty on public pages and when signing out."""
    return operator.email if (operator := roles.current()) else ""


def uses_accounts() -> bool:
    return isinstance(state.current().extension.authorize, OperatorAccounts)


def _ask(authorize: object) -> object:
    try:
        answer = current_app.ensure_sync(authorize)()  # type: ignore[arg-type]
    except AttributeError:
        # `lambda: current_user.is_staff` raises for Flask-Login's anonymous user.
        if _has_login() and current_user.is_anonymous:
            return False
        raise
    if isroutine(answer):
        raise ConfigurationError(
            f"authorize returned the function {answer.__name__}, which is always true. Call it."
        )
    return answer


def _operator(answer: object) -> roles.Operator:
    """Return the operator whom a true answer from `authorize` stands for."""
    if isinstance(answer, roles.Operator):
        return answer
    email = one_line(answer if isinstance(answer, str) else _name()) or "Operator"
    if account := accounts.current():
        return roles.Operator(email=email, name=account.name, role=account.role)
    return roles.Operator(email=email, role=Role.ADMIN)


def _refuse() -> ResponseReturnValue:
    # Neither a socket nor htmx can follow a redirect to a page.
    by_script = "HX-Request" in request.headers or (request.url_rule and request.url_rule.websocket)
    if not by_script and uses_accounts():
        here = quote(request.script_root + request.path)
        here += f"?{request.query_string.decode(errors='replace')}" if request.args else ""
        wanted = here if request.method == "GET" else _flash_unsaved_form()
        return redirect(url_for(".sign_in", next=wanted))
    if not by_script and _has_login() and current_user.is_anonymous:
        manager = current_app.login_manager  # type: ignore[attr-defined]
        if manager.login_view or manager.unauthorized_callback:
            # The host's login redirects back to the refused URL with a GET, so send the browser to
            # the form's page first.
            if request.method == "POST" and (page := _flash_unsaved_form()):
                return redirect(page, 303)
            return current_app.make_response(manager.unauthorized())
    raise Forbidden("You may not use this console. Sign in to the app as someone who may.")


def _flash_unsaved_form() -> str | None:
    """Flash that a posted form was not saved, and return the URL of its page."""
    if request.method != "POST" or view_name() == "sign_out":
        return None
    flash(
        "Nothing was saved, because you were signed out. Sign in, and make the change again.",
        tone="bad",
    )
    return came_from()


def _name() -> str:
    if _has_login() and current_user.is_authenticated:
        names = (getattr(current_user, name, None) for name in ("email", "username", "name"))
        return str(next(filter(None, names), f"User {current_user.get_id()}"))
    return request.remote_user or "Operator"


def _has_login() -> bool:
    manager = getattr(current_app, "login_manager", None)
    return bool(manager and (manager.user_callback or manager.request_callback))
