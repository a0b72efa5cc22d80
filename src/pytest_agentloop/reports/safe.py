"""Text from users, models and tests must stay text in a terminal and in a CI log."""

import re

from ..text import COLOUR, printable

# GitHub Actions, Azure Pipelines and TeamCity act on these.
_COMMANDS = re.compile(r"(?m)(^(?:\s|\x1b\[[0-9;]*m)*:)(?=:)|(##)(?=\w*\[)")


def for_terminal(text: str, *, colour: bool = False) -> str:
    parts = COLOUR.split(text) if colour else [text]
    text = "".join(part if index % 2 else printable(part) for index, part in enumerate(parts))
    return "\n".join(_COMMANDS.sub(lambda match: f"{match[0]}\\", line) for line in text.split("\n"))
