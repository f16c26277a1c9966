"""Says who may use the articles that an import adds."""

import click
from sqlalchemy import select

from protege.db.transactions import session
from protege.knowledge.files.importing import Options
from protege.models import PersonaRecord


def say_who_can_read(asked: Options, kept: Options) -> None:
    """Say who may use new articles. `kept` is what their folder or website remembers."""
    if asked.internal:
        click.echo("These articles are internal: only verified staff and trusted runs get them.")
    elif asked.internal is None and kept.internal:
        click.echo(
            "New articles are internal, because their source was added as internal. "
            "To make its articles public, add --public."
        )
    else:
        click.echo(
            "New articles are public: a persona may tell them to anyone who writes in. "
            "To keep them from customers, add --internal."
        )
    if (ids := asked.persona_ids or kept.persona_ids) is not None:
        found = session().scalars(select(PersonaRecord.address).where(PersonaRecord.id.in_(ids)))
        click.echo(f"Only these personas may use them: {', '.join(sorted(found)) or 'none'}.")
