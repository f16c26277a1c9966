"""Finds the comments, the front matter and the first heading of a Markdown file."""

import re
import tomllib
from functools import cache
from typing import Any

from markdown_it import MarkdownIt

from protege.base.text import one_line
from protege.errors import InvalidInput

MAX_FRONT_MATTER = 20_000  # characters
_HEADING_WITHIN = 5_000  # characters from the start

_OPENING = re.compile(r"\s*(---|\+\+\+)[ \t]*\n")
_SETTING = re.compile(r"(?:[ \t]*(?:#.*)?\n)*[ \t]*[\"']?[\w-]+[\"']?[ \t]*[:=]")
_CLOSING = {
    "---": re.compile(r"^(---|\.\.\.)[ \t]*$", re.MULTILINE),
    "+++": re.compile(r"^\+\+\+[ \t]*$", re.MULTILINE),
}
_ANCHOR = re.compile(r"\{ ?#[\w-]+ ?\}$")
# Code comes first, since a comment inside it is shown. Whatever is never closed runs to the end.
_CODE_OR_COMMENT = re.compile(
    r"(?P<code>^[ \t>]*+(?P<fence>`{3,}+(?![^\n]*`)|~{3,}+).*?(?:^[ \t>]*+(?P=fence)|\Z)"
    r"|`[^`\n]+`)"
    r"|<!--.*?(?:-->|(?P<unclosed>\Z))"
    r"|\{/\*.*?(?:\*/\}|(?P<unclosed_in_mdx>\Z))"
    r"|^\[(?://|comment)\]: *(?:#|<>) [^\n]*",
    re.MULTILINE | re.DOTALL,
)


def without_comments(text: str) -> str:
    """Remove the comments, which their writer expects that no reader will see."""

    def shown(found: re.Match[str]) -> str:
        if found.lastgroup in ("unclosed", "unclosed_in_mdx"):
            line = text.count("\n", 0, found.start()) + 1
            raise InvalidInput(f"The comment on line {line} is never closed. Close it.")
        return found["code"] or ""

    return _CODE_OR_COMMENT.sub(shown, text)


def split_front_matter(text: str) -> tuple[dict[str, Any], str]:
    """Return the settings in YAML or TOML at the top, and the rest. `Is_Draft` is `isdraft`."""
    opening = _OPENING.match(text)
    if not opening or not _SETTING.match(text, opening.end()):
        return {}, text  # three dashes are also a horizontal rule
    closing = _CLOSING[opening[1]].search(text, opening.end())
    if not closing or closing.start() > MAX_FRONT_MATTER:
        raise InvalidInput(
            f"Its front matter does not end within {MAX_FRONT_MATTER:,} characters. "
            f"End it with a line of {opening[1]}."
        )
    block = text[opening.end() : closing.start()]
    settings = _parsed(block, is_toml=opening[1] == "+++")
    named = {re.sub("[-_]", "", str(name).lower()): one for name, one in settings.items()}
    return named, text[closing.end() :]


def _parsed(block: str, *, is_toml: bool) -> dict[Any, Any]:
    import yaml

    # Broken settings are refused, because one of them may say that the file is internal.
    cause = "it is not a list of names and values"
    try:
        # BaseLoader builds only text, lists and dicts, so "title: No" stays a word.
        settings = tomllib.loads(block) if is_toml else yaml.load(block, yaml.BaseLoader)
        if isinstance(settings, dict):
            return settings
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        cause = one_line(getattr(error, "problem", None) or str(error), 100)
    raise InvalidInput(
        f"Its front matter cannot be read: {cause}. Put quotes around any value that has a colon."
    )


def split_title(text: str) -> tuple[str, str]:
    """Return the words of the first heading, and the text. A top-level first line is removed."""
    tokens = _block_parser().parse(text[:_HEADING_WITHIN])
    for index, token in enumerate(tokens):
        if token.type == "heading_open" and token.level == 0 and token.map:
            title = _plain(_ANCHOR.sub("", tokens[index + 1].content))
            rest = "".join(text.split("\n", token.map[1])[token.map[1] :])
            is_only_a_title = index == 0 and token.tag == "h1" and title and rest.strip()
            return title, rest if is_only_a_title else text
    return "", text


def _plain(heading: str) -> str:
    parts = _inline_parser().parseInline(heading)[0].children or []
    words = (one for one in parts if one.type in ("text", "code_inline", "softbreak"))
    return one_line("".join(" " if one.type == "softbreak" else one.content for one in words))


@cache
def _block_parser() -> MarkdownIt:
    return MarkdownIt().disable("inline")


@cache
def _inline_parser() -> MarkdownIt:
    return MarkdownIt()
