"""What a copy needs besides its tree: ignored files, submodules, git's history and the folders beside it."""

import contextlib
import os
import re
import shutil
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ..folders import RUN_ID
from ..project import files
from ..project.git import Git, names
from .setup import Setup

# Tools fill these as they run, and nothing in them decides a test.
CACHES = re.compile(r"__pycache__|\.\w+_cache|\.hypothesis")
LEVELS_ABOVE = 2
_MOST_NEIGHBOURS = 1000
_COPIED_BYTES, _COPIED_FILES = 256 << 20, 5000
_ENVIRONMENTS = ("node_modules", ".tox", ".nox", ".pixi", ".direnv")
_NOT_OF_A_GIT_FOLDER = (
    "objects",
    "agentloop",
    "worktrees",
    "lfs",
    "annex",
    "logs",
    "hooks",
    "COMMIT_EDITMSG",
    "*.lock",
    "*.ipc",
)


@dataclass
class _Room:
    size: float
    files: float


class Surroundings:
    def __init__(self, setup: Setup, root: Path, environment: Path | None) -> None:
        """`environment` takes the place of the user's, if that lies in the checkout."""
        self._setup, self._repository = setup, setup.repository
        self._checkout, self._root, self._environment = setup.repository.root, root, environment
        self._links: dict[str, Path] = {}

    def fill(self) -> None:
        for level in range(min(LEVELS_ABOVE, len(self._checkout.parents))):
            self._link_neighbours(self._checkout.parents[level], self._root.parents[level])
        for path in self._empty_folders():
            with contextlib.suppress(OSError):
                (self._root / path).mkdir(parents=True, exist_ok=True)
        # Only confinement can keep tests from writing through a link.
        confined = self._setup.method != "none"
        room = _Room(_COPIED_BYTES, _COPIED_FILES) if confined else _Room(float("inf"), float("inf"))
        pending = list(self._setup.outside)
        for path in pending:  # Breadth first, so that one huge folder does not use up the room of the others.
            with contextlib.suppress(OSError):  # Such as a file that has gone meanwhile.
                pending += self._bring(path, room)
        self.make_git_folder()

    def restore(self, path: str) -> None:
        """Brings back a file that is not of the tree."""
        with contextlib.suppress(OSError):
            if path in self._links:
                (self._root / path).symlink_to(self._links[path])
            else:
                shutil.copy2(self._checkout / path, self._root / path, follow_symlinks=False)

    def _bring(self, path: str, room: _Room) -> list[str]:
        """Returns what is inside it and has yet to be brought."""
        source, target = self._checkout / path, self._root / path
        if os.path.lexists(target) and not target.is_dir():
            return []
        if "__pycache__" in path or RUN_ID.fullmatch(source.name):
            return []
        target.parent.mkdir(parents=True, exist_ok=True)
        if source.is_symlink() and not self._is_environment(source):
            self._link(path, self._inward(source.readlink()))
        elif source.is_file():
            self._bring_file(path, room)
        elif source.is_dir():
            return self._bring_folder(path, room)
        return []

    def _bring_file(self, path: str, room: _Room) -> None:
        size = (self._checkout / path).stat().st_size
        if size > room.size:
            self._link(path, self._checkout / path)
        else:
            room.size -= size
            shutil.copy2(self._checkout / path, self._root / path)

    def _bring_folder(self, path: str, room: _Room) -> list[str]:
        source = self._checkout / path
        if self._is_environment(source):
            self._link_environment(path, source)
            return []
        inside = os.listdir(source)
        if len(inside) > room.files:
            if not CACHES.search(path):
                self._link(path, source)
            return []
        room.files -= len(inside)
        (self._root / path).mkdir(exist_ok=True)
        return [f"{path}/{name}" for name in inside]

    def _link_environment(self, path: str, source: Path) -> None:
        """Tests cannot write through a link, and tox puts their `--basetemp` inside the environment."""
        outputs = self._setup.command.outputs
        if self._environment and source.resolve() == Path(sys.prefix).resolve():
            source = self._environment
        if not any(output.is_relative_to(self._checkout / path) for output in outputs):
            self._link(path, source)
        elif self._checkout / path not in outputs:
            (self._root / path).mkdir(exist_ok=True)
            for entry in source.iterdir():
                self._link_environment(f"{path}/{entry.name}", entry)

    def _is_environment(self, path: Path) -> bool:
        return path.name in _ENVIRONMENTS or any(os.path.exists(path / mark) for mark in ("pyvenv.cfg", "conda-meta"))

    def _inward(self, target: Path) -> Path:
        return self._root / target.relative_to(self._checkout) if target.is_relative_to(self._checkout) else target

    def _link(self, path: str, target: Path) -> None:
        with contextlib.suppress(OSError):
            (self._root / path).rmdir()
        (self._root / path).symlink_to(target)
        self._links[path] = target

    def _link_neighbours(self, real: Path, ours: Path) -> None:
        with contextlib.suppress(OSError):
            entries = os.listdir(real)
            for name in entries if len(entries) <= _MOST_NEIGHBOURS else ():
                if name != ".git" and not os.path.lexists(ours / name):
                    (ours / name).symlink_to(real / name)

    def _empty_folders(self) -> Iterator[str]:
        """git has no entry for them."""
        listing = ("ls-files", "-z", "--others", "--exclude-standard", "--directory")
        with_files = set(names(self._repository.git.run(*listing, "--no-empty-directory")))
        for path in set(names(self._repository.git.run(*listing))) - with_files:
            if not self._setup.results.is_relative_to(self._checkout / path):
                yield path

    def make_git_folder(self) -> None:
        """A repository of its own, with the user's branches, index and settings, that borrows their objects."""
        repository, folder = self._repository, self._root / ".git"
        files.remove(folder)
        _copy_git_folder(repository.common, folder)
        if repository.folder != repository.common:
            for path in (
                repository.folder / "HEAD",
                repository.folder / "index",
                *repository.folder.glob("sharedindex.*"),
            ):
                if path.exists():
                    shutil.copy2(path, folder / path.name)
        (folder / "info").mkdir(exist_ok=True)
        with (folder / "info/exclude").open("ab") as exclude:  # A pattern for folders does not match a link.
            exclude.writelines(b"\n/" + os.fsencode(path) + b"\n" for path in self._links)
        git = Git(self._checkout)
        if re.search(rb"(?i)worktree|bare\s*=\s*true", (folder / "config").read_bytes()):
            git.run("config", f"--file={folder}/config", "--unset-all", "core.worktree", fine=(0, 5))
            git.run("config", f"--file={folder}/config", "core.bare", "false")
            files.remove(folder / "config.worktree")


def _copy_git_folder(source: Path, target: Path) -> None:
    def left_out(folder: str, entries: list[str]) -> set[str]:
        is_top = "HEAD" in entries and "objects" in entries  # Also of a submodule.
        if is_top:
            borrowed = target / Path(folder).relative_to(source) / "objects/info/alternates"
            borrowed.parent.mkdir(parents=True, exist_ok=True)
            borrowed.write_bytes(os.fsencode(Path(folder, "objects")) + b"\n")
        return shutil.ignore_patterns(*(_NOT_OF_A_GIT_FOLDER if is_top else ["*.lock"]))(folder, entries)

    with contextlib.suppress(shutil.Error):  # Files come and go while the user works.
        shutil.copytree(source, target, ignore=left_out, dirs_exist_ok=True)
