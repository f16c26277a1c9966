"""The `flask protege` commands."""

import click
from flask.cli import with_appcontext

from protege.cli.dev import dev
from protege.cli.doctor.command import doctor
from protege.cli.generate import generate
from protege.cli.knowledge import knowledge
from protege.cli.operators import operators
from protege.cli.personas import personas
from protege.cli.privacy import personal_data, prune
from protege.cli.processes import smtp, upgrade, worker
from protege.cli.rehearse import rehearse
from protege.cli.traces import traces


@click.group("protege")
@with_appcontext  # it stays open for the subcommand
def commands() -> None:
    """Run and manage Protege's personas."""


for command in (dev, smtp, worker, upgrade, doctor, generate, rehearse, prune):
    commands.add_command(command)
for group in (knowledge, operators, personal_data, personas, traces):
    commands.add_command(group)
