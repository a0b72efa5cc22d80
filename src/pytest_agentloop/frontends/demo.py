"""`agentloop demo`: the whole loop on an example, in a temporary repository."""

import argparse
import dataclasses
import os
import shutil
import tempfile
import tomllib
from pathlib import Path

from ..models.claude import Claude
from ..models.scripted import ScriptedModel, call
from ..project.git import Git
from ..service import control
from ..service.request import Request
from . import hosting

_EXAMPLE = Path(__file__).with_name("example")


def run(arguments: argparse.Namespace) -> int:
    if arguments.live:
        Claude("anthropic", arguments.sdk).check()
    home = Path(tempfile.mkdtemp(prefix="agentloop-demo-")).resolve()
    shutil.copytree(_EXAMPLE / "project", home, dirs_exist_ok=True, ignore=shutil.ignore_patterns("__pycache__"))
    _make_repository(home)
    spec = (_EXAMPLE / "spec.md").read_text("utf-8").strip()
    replies = "Claude's, live" if arguments.live else "recorded, so no key is needed and nothing is spent"
    print(f"The model's replies are {replies}. The tests, the patches and the commit are real.\n")
    print(f'$ cd {home}\n$ pytest --agent-implement "{spec}"\n', flush=True)
    os.chdir(home)
    os.environ.pop("PYTEST_ADDOPTS", None)
    with hosting.host(None, home, arguments.verbose - arguments.quiet, arguments.color, arguments.sdk) as host:
        host = dataclasses.replace(host, model=None if arguments.live else _recorded())
        return hosting.code(control.start(Request("implement", str(home), str(home), {"spec": spec}), host))


def _make_repository(home: Path) -> None:
    """With settings of its own, so that the user's hooks and signing key play no part."""
    (home / ".gitignore").write_text("__pycache__/\n")
    git = Git(home)
    git.run("init", "--quiet", "--template=", "--initial-branch=main")
    settings = {
        "user.name": "agentloop demo",
        "user.email": "demo@localhost",
        "commit.gpgsign": "false",
        "core.hooksPath": ".git/hooks",
    }
    for name, value in settings.items():
        git.run("config", name, value)
    git.run("add", "--all")
    git.run("commit", "--quiet", "--message=Add format_duration")


def _recorded() -> ScriptedModel:
    agents = tomllib.loads((_EXAMPLE / "replies.toml").read_text("utf-8"))
    return ScriptedModel(
        {
            agent: [
                [
                    *(call(each.pop("tool"), **each) for each in reply.get("calls", [])),
                    call("finish", summary=reply["summary"]),
                ]
                for reply in replies
            ]
            for agent, replies in agents.items()
        }
    )
