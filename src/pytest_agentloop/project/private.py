"""The files of a checkout that may hold secrets."""

import itertools
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ..redaction import is_dotenv, is_key_file
from .git import names
from .repository import Repository

_SETTINGS = (".toml", ".ini", ".cfg", ".conf", ".json", ".yaml", ".yml", ".properties", ".tfvars", ".py")
_LARGEST = 256 << 10
_MOST_FILES = 2000
_MADE_BY_TOOLS = {"__pycache__", "node_modules", "site-packages", "build", "dist", "htmlcov", ".tox", ".nox", ".git"}
_MARKS_OF_TOOLS = {"pyvenv.cfg", "CACHEDIR.TAG", "conda-meta", "PKG-INFO"}


@dataclass(frozen=True)
class PrivateFiles:
    settings: list[Path]  # Their secret values are redacted.
    keys: list[str]  # Agents' commands cannot read them.


def find(repository: Repository) -> PrivateFiles:
    status, root = repository.status(), repository.root
    loose = [path for path in (*status.untracked, *status.ignored) if not path.endswith("/")]
    for folder in (path for path in status.ignored if path.endswith("/")):
        loose += itertools.islice(_walk(root, folder), _MOST_FILES)
    keys = [path for path in (*names(repository.git.run("ls-files", "-z")), *loose) if is_key_file(path)]
    shallow_first = sorted((path for path in loose if path.endswith(_SETTINGS)), key=lambda path: path.count("/"))
    readable = [path for path in keys if is_dotenv(path) or path in loose]
    candidates = [root / path for path in (*readable, *shallow_first[:_MOST_FILES])] + [repository.common / "config"]
    small = (path for path in dict.fromkeys(candidates) if path.is_file() and path.stat().st_size <= _LARGEST)
    return PrivateFiles([path for path in small if os.access(path, os.R_OK)], keys)


def _walk(root: Path, top: str) -> Iterator[str]:
    for folder, folders, files in os.walk(root / top):
        if os.path.basename(folder) in _MADE_BY_TOOLS or _MARKS_OF_TOOLS.intersection(files + folders):
            folders.clear()
        else:
            yield from (Path(folder, name).relative_to(root).as_posix() for name in files)
