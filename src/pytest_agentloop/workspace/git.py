"""The git program, as the user has set it up."""

import contextlib
import os
import tempfile
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..errors import Failed, UsageError

_OPERATIONS = {
    "MERGE_HEAD": "merge",
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "sequencer": "cherry-pick or revert",
    "BISECT_LOG": "bisect",
}
_SEARCH_SECONDS = 10


class GitError(Failed):
    pass


@dataclass(frozen=True)
class Status:
    changed: list[str]
    untracked: list[str]
    ignored: list[str]


def literal(paths: Iterable[str]) -> list[str]:
    return [f":(literal){path}" for path in paths]


def _names(output: bytes) -> list[str]:
    return os.fsdecode(output).split("\0")[:-1]


class Git:
    def __init__(self, folder: Path, withheld: Iterable[str] = (), *, create: bool = False) -> None:
        """`withheld` names the variables that git, and so its hooks, must not see."""
        try:
            import git
        except ImportError:
            raise UsageError("The git program was not found. Install git and put it on PATH.") from None
        self._program, self._withheld = git.Git, dict.fromkeys(withheld, "")
        self.root = folder
        if create:
            self.run("init", "--quiet", "--template=")
        try:
            output = self.run("rev-parse", "--path-format=absolute", "--show-toplevel", "--git-dir", "--git-common-dir")
        except GitError as error:
            raise UsageError(
                f"{folder} is not in a git repository that git can use, so there is nowhere to commit. "
                f"Run `git init` first.\n{error}"
            ) from None
        self.root, self.folder, self.common = (Path(line).resolve() for line in os.fsdecode(output).splitlines())

    def run(
        self,
        *args: str,
        stdin: bytes = b"",
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
        fine: Sequence[int] = (0,),
        through: Sequence[str] = (),
    ) -> bytes:
        with tempfile.TemporaryFile() as source:
            source.write(stdin)
            source.seek(0)
            status, output, errors = self._program(cwd or self.root).execute(
                [*through, "git", *args],
                istream=source,
                env={**self._withheld, "GIT_OPTIONAL_LOCKS": "0", **(env or {})},
                with_extended_output=True,
                with_exceptions=False,
                stdout_as_string=False,
                strip_newline_in_stdout=False,
            )
        if status not in fine:
            raise GitError(f"git {args[0]}: {output.decode(errors='replace')}{errors}".strip())
        return bytes(output)

    def line(self, *args: str, stdin: bytes = b"", env: Mapping[str, str] | None = None) -> str:
        """The output of a command that gives status 1 for "there is none"."""
        return os.fsdecode(self.run(*args, stdin=stdin, env=env, fine=(0, 1))).strip()

    def head(self) -> str:
        """Empty before the first commit."""
        return self.line("rev-parse", "--verify", "--quiet", "HEAD")

    def require_idle(self) -> None:
        for marker, operation in _OPERATIONS.items():
            if (self.folder / marker).exists():
                raise UsageError(f"A git {operation} is in progress. Finish or abort it first.")
        if self.run("ls-files", "--unmerged"):
            raise UsageError("The repository has unresolved merge conflicts. Resolve them first.")

    def files(self) -> list[str]:
        """Tracked files, and untracked ones that are not ignored."""
        return sorted(set(_names(self.run("ls-files", "-z", "--cached", "--others", "--exclude-standard"))))

    def dotenv_candidates(self) -> list[str]:
        """Ignored ones too, but not those inside ignored folders."""
        status = self.status()
        tracked = _names(self.run("ls-files", "-z", "--", "*.env*"))
        return [path for path in (*tracked, *status.untracked, *status.ignored) if ".env" in path]

    def holding(self, texts: list[str]) -> list[str]:
        """Those of these texts that are in the name or the code of a tracked Python file."""
        found = self.run("grep", "-hoIF", "-f", "-", "--", "*.py", stdin=os.fsencode("\n".join(texts)), fine=(0, 1))
        found += self.run("ls-files", "-z", "--", "*.py")
        return [text for text in texts if os.fsencode(text) in found]

    def status(self) -> Status:
        options = ("--untracked-files=all", "--ignored=matching", "--no-renames", "--ignore-submodules=all")
        status = Status([], [], [])
        groups = {"??": status.untracked, "!!": status.ignored}
        for entry in _names(self.run("status", "--porcelain", "-z", *options)):
            groups.get(entry[:2], status.changed).append(entry[3:])
        return status

    def ignores(self, paths: Iterable[str]) -> set[str]:
        stdin = b"".join(b"./" + os.fsencode(path) + b"\0" for path in paths)
        names = _names(self.run("check-ignore", "-z", "--stdin", stdin=stdin, fine=(0, 1)))
        return {name.removeprefix("./") for name in names}

    def entries(self, paths: Sequence[str], commit: str | None = None) -> dict[str, tuple[str, str]]:
        """The mode and blob of each of these paths, in a commit or in the index."""
        if commit == "" or not paths:
            return {}
        listing = ("ls-tree", "-r", "-z", commit) if commit else ("ls-files", "--stage", "-z")
        wanted = set(paths)
        # Many paths would overflow a command line.
        rows = (row.split("\t", 1) for row in _names(self.run(*listing, "--", *literal(paths) * (len(paths) < 200))))
        return {path: (about.split()[0], about.split()[2 if commit else 1]) for about, path in rows if path in wanted}

    def grep(self, *args: str, most: int, cwd: Path | None = None) -> Iterator[tuple[str, int, str]]:
        """Path, line number and text of the first matches. Bounded in time and output."""
        where = "--no-index" if cwd else "--untracked"
        command = ["git", "grep", where, "-I", "-n", "-z", "--no-color", "--no-column", "--no-recurse-submodules"]
        with tempfile.TemporaryFile() as nothing:
            handle: Any = self._program(cwd or self.root).execute([*command, *args], as_process=True, istream=nothing)
        process = handle.proc
        timer = threading.Timer(_SEARCH_SECONDS, process.kill)
        timer.start()
        try:
            while most and (row := process.stdout.readline(10_000)):
                with contextlib.suppress(ValueError):  # The rest of a very long line has no fields.
                    path, number, text = row.split(b"\0", 2)
                    most -= 1
                    yield os.fsdecode(path), int(number), text.decode(errors="replace").rstrip()
            if most and process.wait() not in (0, 1):
                raise GitError(process.stderr.read().decode(errors="replace").strip() or "It took too long.")
        finally:
            timer.cancel()
            process.kill()
            process.communicate()
