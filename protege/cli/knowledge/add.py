"""`flask protege knowledge add`: checks its options, and adds files or a website."""

from pathlib import Path
from typing import Any

import click

from protege.cli.common import command_errors, require_tables
from protege.cli.knowledge.files import add_files
from protege.cli.knowledge.website import add_website
from protege.knowledge import from_code
from protege.knowledge.files.importing import Options


class _PathOrUrl(click.Path):
    """Converts to a `Path` that exists, or leaves a URL as text."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return value if "://" in str(value) else super().convert(value, param, ctx)


@click.command()
@click.argument("path", type=_PathOrUrl(exists=True, path_type=Path))
@click.option("--internal", is_flag=True, help="Keep the articles from customers.")
@click.option("--public", is_flag=True, help="Make articles public even if they are internal now.")
@click.option(
    "--persona",
    "personas",
    multiple=True,
    metavar="ADDRESS",
    help="Let only this persona use the articles. Repeat it for more.",
)
@click.option("--prefix", default="", help="Start each key with this, such as billing/.")
@click.option(
    "--replace",
    is_flag=True,
    help="Replace other sources' articles that have the same keys, and bring back deleted ones.",
)
@click.option("--prune", is_flag=True, help="Remove articles whose files have left the folder.")
def add(
    path: Path | str,
    internal: bool,
    public: bool,
    personas: tuple[str, ...],
    prefix: str,
    replace: bool,
    prune: bool,
) -> None:
    """Add a file, or the files in a folder, as articles. Run it again to update them.

    It reads Markdown, text, HTML, PDF, Word, CSV and Excel files. New articles are public unless
    you give --internal, which the folder then remembers. The exit code is 1 if any file could not
    be added.

    If PATH starts with https:// or http://, it imports that help centre, and refreshes it daily.
    """
    if internal and public:
        raise click.UsageError("--internal and --public contradict each other. Give only one.")
    if isinstance(path, str) and (prefix or replace or prune):
        raise click.UsageError("--prefix, --replace and --prune are for files, not for a URL.")
    if prune and not Path(path).is_dir():
        raise click.UsageError("--prune needs a folder, and this is a file.")
    require_tables()
    with command_errors():
        options = Options(
            internal=internal if internal or public else None,
            persona_ids=from_code.persona_ids(personas) if personas else None,
            replace=replace,
        )
        if isinstance(path, str):
            add_website(path, options)
        else:
            add_files(path, options, prefix=prefix, prune=prune)
