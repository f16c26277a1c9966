"""What pages show about the team: people's names, mentions, and the count of unread alerts."""

from protege.blueprints.common import status
from protege.blueprints.common.guard import operator_name
from protege.db.transactions import session
from protege.inbox import member_alerts, mentions, team
from protege.models import Member


def members() -> list[Member]:
    return status.once_per_request("team", team.members)


def name_of(email: str | None) -> str:
    """Return an operator's name if it is known, and otherwise their email."""
    wanted = team.normalize(email or "")
    return next((one.label for one in members() if one.email == wanted), email or "")


def pieces_of(note: str) -> list[mentions.Piece]:
    return mentions.split(note, members())


def handles() -> list[tuple[str, Member]]:
    """Return how to mention each of the operator's teammates."""
    return [pair for pair in mentions.handles(members()) if pair[1].email != operator_name()]


def unread_alerts() -> str:
    """Return the text of the badge beside Alerts, which is empty when all have been read."""
    with session().no_autoflush:
        number = member_alerts.count_unread(operator_name(), at_most=status.MAX_IN_BADGE + 1)
    return f"{status.MAX_IN_BADGE}+" if number > status.MAX_IN_BADGE else str(number or "")
