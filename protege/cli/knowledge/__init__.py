"""`flask protege knowledge`: add files or a website, and list, search and remove articles."""

import click

from protege.cli.knowledge.add import add
from protege.cli.knowledge.articles import list_articles, remove, search

knowledge = click.Group(
    "knowledge", [add, list_articles, remove, search], help="Add, list, search and remove articles."
)
