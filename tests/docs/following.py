"""Follows a page as its reader does: writes the files, applies the diffs and runs the commands."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"


def steps_in(text):
    """Return each code block as (language, text). Each shell command is a step of its own."""
    blocks = re.findall(r"^```(\w+)\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    return [
        (language, part)
        for language, block in blocks
        for part in (block.splitlines() if language == "sh" else [block])
    ]


class Reader:
    def __init__(self, folder):
        self.folder, self.output = folder, ""
        self.environment = {
            name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")
        }

    def follow(self, *steps):
        for language, text in steps:
            if language != "sh":
                self._write(language, text)
            elif text.startswith("cd "):
                self.folder /= text.removeprefix("cd ")
            else:
                assert self.run(text) == 0, self.output

    def run(self, line):
        """Run a command, keep its output, and return its exit status."""
        done = subprocess.run(
            command(line),
            cwd=self.folder,
            env=self.environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        self.output = done.stdout
        return done.returncode

    def _write(self, language, block):
        title, _, code = block.partition("\n")
        file = self.folder / title.removeprefix("# ").removesuffix(", continued")
        if language == "diff":
            code = _patched(file.read_text(), code)
        elif title.endswith(", continued"):
            code = f"{file.read_text()}\n\n{code}"
        file.parent.mkdir(exist_ok=True)
        file.write_text(code)


def command(line):
    program, *arguments = shlex.split(line)
    return [Path(sys.executable).with_name(program), *arguments]


def _patched(text, diff):
    for hunk in diff.split("@@\n"):
        lines = hunk.splitlines(keepends=True)
        old, new = ("".join(one[1:] for one in lines if one[0] != sign) for sign in "+-")
        assert text.count(old) == 1, f"The page's diff does not fit:\n{hunk}"
        text = text.replace(old, new)
    return text
