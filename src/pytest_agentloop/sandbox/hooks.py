"""Runs the user's git hooks on a commit's own files, by making that commit in a sandbox."""

import os
from dataclasses import dataclass, field

from ..events import Patch
from ..project import commit
from ..project.repository import Repository
from ..project.store import Tree
from .pool import Sandboxes
from .sandbox import Program

_OF_A_COMMIT = ("pre-commit", "prepare-commit-msg", "commit-msg", "post-commit")
# Hooks must find these as they are now, committed or not.
SETTINGS = (".pre-commit-config.yaml", "lefthook.yml", ".lefthook.yml")
_MESSAGE = ".git/COMMIT_EDITMSG"


@dataclass(frozen=True)
class Proposal:
    files: Tree  # As they would be on disk.
    tree: str  # As git stores them.
    parent: str
    branch: str
    message: str


@dataclass(frozen=True)
class Hooked:
    """`message` is as the hooks left it. `patch` is what they did to the files."""

    message: str
    patch: Patch = field(default_factory=dict)
    refusal: str = ""
    refused_message: bool = False


def exist(repository: Repository) -> bool:
    folder = repository.hooks_folder()
    configured = repository.git.line("config", "--get-regexp", r"^hook\..*\.event$")
    return bool(configured) or any(os.access(folder / name, os.X_OK) for name in _OF_A_COMMIT)


def run(sandboxes: Sandboxes, proposal: Proposal) -> Hooked:
    repository = sandboxes.setup.repository
    quiet = ["git", "-c", f"core.hooksPath={os.devnull}"]
    reference = f"refs/heads/{proposal.branch or 'detached'}"
    commands = [
        [*quiet, "symbolic-ref", "HEAD", reference],
        [*quiet, "update-ref", *([reference, proposal.parent] if proposal.parent else ["-d", reference])],
        [*quiet, "read-tree", "--reset", proposal.tree],
        *([*quiet, "add", "--force", name] for name in SETTINGS if name in proposal.files),
        ["git", "commit", "--quiet", "--no-gpg-sign", "--cleanup=whitespace", "--file=-"],
    ]
    # As a variable, the folder is not mapped into the copy.
    known = int(sandboxes.setup.env.get("GIT_CONFIG_COUNT") or 0)
    settings = {"core.hooksPath": str(repository.hooks_folder()), "gc.auto": "0", "maintenance.auto": "false"}
    env = {"GIT_CONFIG_COUNT": str(known + len(settings)), **commit.identity(repository)}
    for number, (name, value) in enumerate(settings.items(), known):
        env |= {f"GIT_CONFIG_KEY_{number}": name, f"GIT_CONFIG_VALUE_{number}": value}
    with sandboxes.visit(proposal.files, Program(commands, stdin=proposal.message, env=env), "git hooks") as (
        ran,
        copy,
    ):
        written = copy.read(_MESSAGE)
    if ran.code == 0:
        return Hooked(written.data.decode(errors="replace") if written else proposal.message, ran.patch)
    refusal = ran.output.strip() or "A hook failed, or ran out of time, and printed nothing."
    return Hooked(proposal.message, ran.patch, refusal, refused_message=written is not None)
