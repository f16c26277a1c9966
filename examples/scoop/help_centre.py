"""The shop's first articles, from the Markdown files in `help/`."""

from pathlib import Path

from protege import knowledge

FOLDER = Path(__file__).with_name("help")


def add() -> None:
    """Publish each file. Those in `help/internal/` never reach a customer."""
    for file in sorted(FOLDER.rglob("*.md")):
        heading, _, text = file.read_text(encoding="utf-8").partition("\n")
        is_internal = file.parent.name == "internal"
        knowledge.save(
            key=file.relative_to(FOLDER).as_posix(),
            title=heading.removeprefix("# "),
            text=text,
            url=None if is_internal else f"https://thescoop.example/help/{file.stem}",
            internal=is_internal,
        )
