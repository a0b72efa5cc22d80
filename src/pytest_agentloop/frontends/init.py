"""`agentloop init`: adds what is missing, and changes nothing that exists."""

import argparse
import os
import tomllib
from importlib.resources import files as resources
from pathlib import Path

from .. import folders
from ..errors import UsageError
from ..project import files, form
from ..text import decode
from ..workflows import harness_file

_TEMPLATES = resources(__package__) / "templates"


def run(arguments: argparse.Namespace) -> int:
    pyproject = folders.pyproject(Path.cwd()) or Path.cwd() / "pyproject.toml"
    home = pyproject.parent
    _add_settings(pyproject)
    wanted = {home / ".agents/skills/workflow-runner/SKILL.md": _TEMPLATES / "SKILL.md"}
    if (home / ".claude").is_dir():
        wanted[home / ".claude/skills/workflow-runner/SKILL.md"] = _TEMPLATES / "SKILL.md"
    if arguments.harness and not any((home / place).exists() for place in harness_file.PLACES):
        wanted |= {home / ".agentloop" / file.name: file for file in (_TEMPLATES / "harness").iterdir()}
    for path, template in wanted.items():
        _tell(path, done=not path.exists())
        if not path.exists():
            files.replace(path, files.File(template.read_bytes()))
    if arguments.harness:
        print("Next: write the goal into .agentloop/planner.md, and run: agentloop harness --all")
    else:
        print('Next: pytest --agent-implement "<spec>"')
    return 0


def _add_settings(path: Path) -> None:
    folders.settings_table(path.parent)
    old = files.read(path.resolve())
    text = form.text(path.name, old) if old else ""
    missing = "agentloop" not in tomllib.loads(text).get("tool", {})
    if missing:
        gap = "" if not text else "\n" if text.endswith("\n") else "\n\n"
        new = form.rewritten(path.name, old, text + gap + (_TEMPLATES / "settings.toml").read_text("utf-8"))
        try:
            tomllib.loads(decode(new.data))
        except tomllib.TOMLDecodeError as error:
            raise UsageError(
                f"[tool.agentloop] cannot be added at the end of {path} ({error}). Add it by hand."
            ) from None
        files.replace(path.resolve(), new)
    _tell(path, done=missing)


def _tell(path: Path, *, done: bool) -> None:
    print(f"{'wrote' if done else 'kept '} {os.path.relpath(path)}")
