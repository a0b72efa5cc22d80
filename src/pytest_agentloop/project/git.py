"""The git program."""

import contextlib
import os
import subprocess
import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from ..errors import Failed, UsageError

# Set when pytest runs inside a git hook. They would aim our commands at the wrong files.
LOCATING_VARIABLES = (
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
)
_SEARCH_SECONDS = 10


class GitError(Failed):
    pass


class Hit(NamedTuple):
    path: str
    line: int
    text: str


def names(output: bytes) -> list[str]:
    """From the output of a command with `-z`."""
    return os.fsdecode(output).split("\0")[:-1]


def terminated(rows: Iterable[str]) -> bytes:
    """For the input of a command with `-z`."""
    return os.fsencode("".join(f"{row}\0" for row in rows))


def literal(paths: Iterable[str]) -> list[str]:
    return [f":(literal){path}" for path in paths]


@dataclass(frozen=True)
class Git:
    """Runs no hooks unless asked to: those run in a sandbox."""

    folder: Path
    env: Mapping[str, str] = field(default_factory=dict)
    options: Sequence[str] = ("-c", f"core.hooksPath={os.devnull}")

    def having(self, **env: str) -> "Git":
        return Git(self.folder, {**self.env, **env}, self.options)

    def start(self, *args: str) -> "subprocess.Popen[bytes]":
        inherited = {name: value for name, value in os.environ.items() if name not in LOCATING_VARIABLES}
        try:
            return subprocess.Popen(
                ["git", *self.options, *args],
                cwd=self.folder,
                env={**inherited, "GIT_OPTIONAL_LOCKS": "0", **self.env},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
            )
        except FileNotFoundError as error:
            if error.filename not in ("git", None):
                raise
            raise UsageError("The git program was not found. Install git and put it on PATH.") from None

    def run(self, *args: str, stdin: bytes = b"", fine: Sequence[int] = (0,)) -> bytes:
        process = self.start(*args)
        output, errors = process.communicate(stdin)
        if process.returncode not in fine:
            raise GitError(f"git {args[0]}: {(errors or output).decode(errors='replace')}".strip())
        return output

    def line(self, *args: str, stdin: bytes = b"") -> str:
        """The output of a command that gives status 1 for "there is none"."""
        return os.fsdecode(self.run(*args, stdin=stdin, fine=(0, 1))).strip()

    def grep(self, *args: str, most: int) -> list[Hit]:
        """The first matching lines. Bounded in time and output."""
        hits: list[Hit] = []
        with self.start("grep", "-I", "-n", "-z", *args) as process:
            assert process.stdout
            assert process.stderr
            timer = threading.Timer(_SEARCH_SECONDS, process.kill)
            timer.start()
            try:
                while len(hits) < most and (row := process.stdout.readline(10_000)):
                    with contextlib.suppress(ValueError):  # The rest of a very long line has no fields.
                        path, number, text = row.split(b"\0", 2)
                        hits.append(Hit(os.fsdecode(path), int(number), text.decode(errors="replace").rstrip()))
                if len(hits) < most and process.wait() not in (0, 1):
                    raise GitError(process.stderr.read().decode(errors="replace").strip() or "It took too long.")
            finally:
                timer.cancel()
                process.kill()
        return hits
