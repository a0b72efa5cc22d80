"""Carries JUnit, coverage and other reports out of a sandbox, so that they name the checkout and hold no secret."""

import contextlib
import re
import shutil
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from ..project import files
from .setup import Setup

_SQLITE = b"SQLite format 3\0"


def written(setup: Setup, root: Path, touched: Iterable[str], since: float) -> Iterator[tuple[Path, Path]]:
    """Each report of a session: where it belongs, and where it is. `touched` are files that are not the tree's."""
    command, checkout = setup.command, setup.repository.root
    # Other plugins' reports are known by an argument that names them.
    named = {command.cwd / word for argument in command.args for word in re.split("[=:]", argument)}
    for path in touched:
        target = checkout / path
        if target in named or any(map(target.is_relative_to, command.outputs)):
            yield target, root / path
    for output in (path for path in command.outputs if not path.is_relative_to(checkout)):
        for file in [output, *output.glob("*")]:
            if file.is_file() and file.stat().st_mtime >= since:
                yield file, file


def carry(source: Path, target: Path, reword: Callable[[str], str]) -> None:
    data = source.read_bytes()
    target.parent.mkdir(parents=True, exist_ok=True)
    files.remove(target)
    if not data.startswith(_SQLITE):
        target.write_bytes(reword(data.decode(errors="surrogateescape")).encode(errors="surrogateescape"))
        return
    shutil.copyfile(source, target)
    with contextlib.suppress(sqlite3.Error), contextlib.closing(sqlite3.connect(target)) as coverage, coverage:
        coverage.create_function("reword", 1, reword)
        coverage.execute("update file set path = reword(path)")
