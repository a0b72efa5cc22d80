"""The prompts of the built-in workflows."""

from importlib.resources import files


def prompt(name: str, **values: str) -> str:
    text = (files(__name__) / f"{name}.md").read_text("utf-8").strip()
    return text.format(**values) if values else text


def instructions() -> dict[str, str]:
    """Of each built-in agent, and under "" of any other."""
    return {name: prompt(name) for name in ("planner", "tester", "coder", "arbiter")} | {"": prompt("agent")}
