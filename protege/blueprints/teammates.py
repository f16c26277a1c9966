"""The Teammates page, which shows who is on the team and who is available for hand-offs."""

from flask import abort, request
from flask.typing import ResponseReturnValue
from sqlalchemy import select

from protege.base.text import counted
from protege.blueprints.common import audit, joining, roles
from protege.blueprints.common.area import Area
from protege.blueprints.common.guard import operator_name, uses_accounts
from protege.blueprints.common.pages import render
from protege.db.transactions import session
from protege.errors import InvalidInput
from protege.inbox import team
from protege.models import Account, Member

area = Area("Teammates", section="Team")


@area.get("/team")
def teammates() -> ResponseReturnValue:
    return render("team/list.html", with_accounts=_with_accounts())


@audit.button(area, "/team/<int:member_id>/turns")
def set_turns(member: Member) -> None:
    if member.email != operator_name() and not roles.is_admin():
        abort(403, "Only an admin can do this for someone else. Nothing was changed.")
    takes_turns = request.form.get("available") == "yes"
    team.set_takes_turns(member.email, takes_turns)
    audit.commit(f"Made {member.email} {'' if takes_turns else 'un'}available for hand-offs.")


@audit.button(area, "/team/<int:member_id>/remove")
def remove_teammate(member: Member) -> None:
    email = member.email
    if email in _with_accounts():
        raise InvalidInput(f"{email} can still sign in. Remove their account under Operators.")
    threads = team.remove(email)
    audit.commit(f"Took {email} off the team, and unassigned {counted(threads, 'thread')}.")
    joining.forget()


def _with_accounts() -> set[str]:
    return set(session().scalars(select(Account.email))) if uses_accounts() else set()
