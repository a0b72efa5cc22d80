"""Questions to the user's repository."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..errors import UsageError
from ..folders import RUN_ID
from .git import Git, GitError, literal, names, terminated

OLDEST_GIT = (2, 32)
_OPERATIONS = {
    "MERGE_HEAD": "merge",
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "sequencer": "cherry-pick or revert",
    "BISECT_LOG": "bisect",
}
_PATHS_A_COMMAND = 200


@dataclass(frozen=True)
class Status:
    """A folder's name ends in a slash."""

    changed: list[str]
    untracked: list[str]
    ignored: list[str]


@dataclass(frozen=True)
class Repository:
    git: Git
    root: Path
    folder: Path  # This work tree's git folder.
    common: Path  # The one that all work trees share.

    @classmethod
    def around(cls, place: Path) -> "Repository":
        git = Git(place)
        version = git.line("version")
        if tuple(map(int, re.findall(r"\d+", version)[:2])) < OLDEST_GIT:
            raise UsageError(
                f"This needs git {'.'.join(map(str, OLDEST_GIT))} or later, and found {version}. Upgrade git."
            )
        try:
            output = git.run("rev-parse", "--path-format=absolute", "--show-toplevel", "--git-dir", "--git-common-dir")
        except GitError as error:
            if "safe.directory" in str(error):
                raise UsageError(f"git refuses this checkout, since another user owns it.\n{error}") from None
            raise UsageError(f"{place} is not in a git repository. Run `git init` first.\n{error}") from None
        root, folder, common = (Path(line).resolve() for line in os.fsdecode(output).splitlines())
        return cls(Git(root), root, folder, common)

    @property
    def private(self) -> Path:
        """For what must be neither published with the results nor pushed."""
        return self.folder / "agentloop"

    def resolve(self, revision: str) -> str:
        """Empty if there is no such commit."""
        return self.git.line("rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")

    def head(self) -> str:
        return self.resolve("HEAD")

    def branch(self) -> str:
        """Empty if HEAD is detached."""
        return self.git.line("symbolic-ref", "--quiet", "HEAD").removeprefix("refs/heads/")

    def contains(self, tip: str, commit: str) -> bool:
        return bool(self.resolve(tip) and self.resolve(commit)) and self.git.line("merge-base", tip, commit) == commit

    def operation(self) -> str:
        """The merge, rebase or the like that is under way, if one is."""
        for marker, operation in _OPERATIONS.items():
            if (self.folder / marker).exists():
                return operation
        return "merge with unresolved conflicts" if self.git.run("ls-files", "--unmerged") else ""

    def hooks_folder(self) -> Path:
        plain = Git(self.root, options=())
        return Path(plain.line("rev-parse", "--path-format=absolute", "--git-path", "hooks"))

    def status(self) -> Status:
        """Without the folders of runs."""
        options = ("--untracked-files=all", "--ignored=matching", "--no-renames", "--ignore-submodules=all")
        status = Status([], [], [])
        groups = {"??": status.untracked, "!!": status.ignored}
        for entry in names(self.git.run("status", "--porcelain", "-z", *options)):
            if not (entry[:2] == "!!" and RUN_ID.search(entry)):
                groups.get(entry[:2], status.changed).append(entry[3:])
        return status

    def ignores(self, paths: Iterable[str]) -> set[str]:
        # git stops at a path that it cannot ask about, such as one in a submodule. That one is not ignored.
        stdin = terminated(f"./{path}" for path in paths)
        found = self.git.run("check-ignore", "-z", "--stdin", stdin=stdin, fine=(0, 1, 128)) if stdin else b""
        return {name.removeprefix("./") for name in names(found)}

    def committed(self, paths: Sequence[str], commit: str) -> dict[str, str]:
        """The mode and blob of each of these paths that the commit has."""
        rows = self._listing(paths, "ls-tree", "-r", "-z", commit) if commit else {}
        return {path: f"{mode}:{blob}" for path, (mode, _, blob) in rows.items()}

    def staged(self, paths: Sequence[str]) -> dict[str, str]:
        rows = self._listing(paths, "ls-files", "--stage", "-z")
        return {path: f"{mode}:{blob}" for path, (mode, blob, _) in rows.items()}

    def flags(self, paths: Sequence[str]) -> dict[str, str]:
        """For entries that are marked skip-worktree or assume-unchanged, the letter that `ls-files -v` gives."""
        rows = self._listing(paths, "ls-files", "--stage", "-v", "-z")
        return {path: tag for path, (tag, *_) in rows.items() if tag != "H"}

    def _listing(self, paths: Sequence[str], *command: str) -> dict[str, list[str]]:
        wanted = set(paths)
        if len(paths) < _PATHS_A_COMMAND:
            command = (*command, "--", *literal(paths))
        rows = (row.split("\t", 1) for row in names(self.git.run(*command))) if paths else ()
        return {path: about.split() for about, path in rows if path in wanted}

    def holding(self, texts: list[str]) -> list[str]:
        """Those of these texts that are in the name or the code of a tracked Python file."""
        patterns = os.fsencode("\n".join(texts))
        found = self.git.run("grep", "-hoIF", "-f", "-", "--", "*.py", stdin=patterns, fine=(0, 1))
        found += self.git.run("ls-files", "-z", "--", "*.py")
        return [text for text in texts if os.fsencode(text) in found]

    def subjects(self, most: int) -> list[str]:
        """Of the last commits."""
        output = self.git.run("log", f"-{most}", "--format=%s", "--no-show-signature", fine=(0, 128))
        return output.decode(errors="replace").splitlines()
