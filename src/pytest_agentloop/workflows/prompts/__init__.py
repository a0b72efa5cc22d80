"""The prompts of the built-in workflows."""

import tomllib
from importlib.resources import files

from ...api import GAMING, Finding
from ...text import paragraphs


def prompt(name: str, /, **values: str) -> str:
    text = (files(__name__) / f"{name}.md").read_text("utf-8").strip()
    return text.format(**values) if values else text


def advice(findings: list[Finding]) -> str:
    """The findings, and what an agent can do about them. People are shown the findings alone."""
    table = tomllib.loads((files(__name__) / "advice.toml").read_text("utf-8"))
    guards = dict.fromkeys("gaming" if each.guard in GAMING[:3] else each.guard for each in findings)
    return paragraphs(*(finding.text for finding in findings), *(table.get(guard) for guard in guards))
