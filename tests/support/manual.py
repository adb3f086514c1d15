"""Reads the examples out of the manual."""

import re
from dataclasses import dataclass

from support.servers import ROOT

FENCED = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)


@dataclass
class Command:
    line: str
    shown: str = "...\n"
    """The output that the page shows, in which a line of three dots stands for any lines."""

    def matches(self, output):
        lines = self.shown.splitlines(keepends=True)
        pattern = "".join("(.*\n)*" if line == "...\n" else re.escape(line) for line in lines)
        return re.fullmatch(pattern, output) is not None


def code_blocks(page, language):
    """The fenced examples of a page of the manual."""
    return [text for each, text in FENCED.findall((ROOT / page).read_text()) if each == language]


def commands_of(page):
    """Each line of the `sh` blocks. A `text` block is the output of the command before it."""
    commands = []
    for language, text in FENCED.findall((ROOT / page).read_text()):
        if language == "sh":
            commands += map(Command, text.replace("\\\n", "").splitlines())
        elif language == "text":
            commands[-1].shown = text
    return commands
