"""A private copy of the project that can show any of a run's trees, and tells what was done to it."""

import contextlib
import json
import os
import re
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from ..events import Edit, Patch
from ..project import files
from ..project.files import File
from ..project.git import Git
from ..project.repository import Repository
from ..project.store import Store, Tree
from ..redaction import is_dotenv, is_key_file
from .setup import Setup
from .surroundings import CACHES, LEVELS_ABOVE, Surroundings

_FOLDER = (0, 0, 0, 0)
_LITTER = re.compile(r"(^|/)(\.git|\.aider[^/]*|\.coverage(\.[^/]*)?|\.DS_Store|\.[^/]*\.sw[po]|[^/]*(~|\.pyc))(/|$)")

# For each path: mode, size, inode and time of last change. A write that leaves the same content still shows.
Marks = dict[str, tuple[int, int, int, int]]


def root_in(box: Path, checkout: Path) -> Path:
    """The folders above the copy stand for those above the checkout."""
    above = [folder.name or "top" for folder in checkout.parents[:LEVELS_ABOVE]]
    return Path(box, "copy", *reversed(above), checkout.name)


class Copy:
    def __init__(self, setup: Setup, box: Path, tree: Tree, *, environment: Path | None, censored: bool) -> None:
        """A copy that is `censored` has no key files, and `.env` files with their secrets hidden."""
        self.root, self.tree = root_in(box, setup.repository.root), tree
        self._setup, self._censored = setup, censored
        self._surroundings = Surroundings(setup, self.root, environment)
        self._touched: list[str] = []
        self.root.mkdir(parents=True)
        variables = {**tree.store.git.env, "GIT_WORK_TREE": str(self.root), "GIT_INDEX_FILE": str(box / "index")}
        Git(self.root, variables, ("-c", "checkout.workers=0")).run("read-tree", "--reset", "-u", tree.id)
        self._surroundings.fill()
        self._marks = scan(self.root)
        self._censor(list(self._marks))

    def show(self, tree: Tree) -> None:
        """Undoes what `touched` last found, and changes over to this tree."""
        touched, self._touched = self._touched, []
        if touched:
            self._restore(touched)
        patch, self.tree = self.tree.patch_to(tree), tree
        # Deletions go first: a file may be giving way to a folder of its name.
        for path, edit in sorted(patch.items(), key=lambda item: item[1].after is not None):
            for folder in reversed(PurePosixPath(path).parents[:-1]):
                if (self.root / folder).is_symlink():  # Nothing may be written through it.
                    (self.root / folder).unlink()
            files.write(self.root, path, tree.store.get(edit.after), sync=False)
        self._mark(patch)
        self._censor(patch)

    def touched(self) -> dict[str, str]:
        """The files that were created, changed, deleted or rewritten as they were, since the tree was shown."""
        now = scan(self.root)
        self._touched = sorted({path for path, _ in self._marks.items() ^ now.items()})
        found = {}
        for path in self._touched:
            was_file, is_file = (marks.get(path, _FOLDER) != _FOLDER for marks in (self._marks, now))
            if path.partition("/")[0] == ".git" or not (was_file or is_file):
                continue
            if was_file and is_file:
                old = self.tree.read(path)
                found[path] = "rewrote" if old and old == self.read(path) else "changed"
            else:
                found[path] = "created" if is_file else "deleted"
        return found

    def read(self, path: str) -> File | None:
        return _read(self.root, path, self.tree)

    def patch(self) -> Patch:
        """What was done to the files that git would see."""
        return _patch(self._setup.repository, self.root, self.tree, self.touched())

    def leave(self, record: Path) -> None:
        """Lets another process find out what has been done to this copy since."""
        record.write_text(json.dumps({"root": str(self.root), "tree": self.tree.id, "marks": self._marks}))

    def _restore(self, paths: list[str]) -> None:
        self.root.mkdir(parents=True, exist_ok=True)
        own = [path for path in paths if path.partition("/")[0] != ".git"]
        for path in own:  # Sorted, so a folder comes before what is in it.
            files.remove(self.root / path)
            if self._marks.get(path) == _FOLDER:
                (self.root / path).mkdir()
            elif path in self.tree:
                files.write(self.root, path, self.tree.read(path), sync=False)
            elif path in self._marks:
                self._surroundings.restore(path)
        self._mark(own)
        self._censor(own)
        if len(own) < len(paths):
            self._surroundings.make_git_folder()
            self._marks = {path: mark for path, mark in self._marks.items() if path.partition("/")[0] != ".git"}
            self._marks |= {".git": _FOLDER, **scan(self.root, ".git/")}

    def _censor(self, paths: Iterable[str]) -> None:
        keys = list(filter(is_key_file, paths)) if self._censored else []
        for path in keys:
            if (self.root / path).is_file():
                text = (self.root / path).read_text("utf-8", errors="replace") if is_dotenv(path) else ""
                (self.root / path).unlink()
                if text:
                    (self.root / path).write_text(self._setup.secrets.hide(text), "utf-8")
        self._mark(keys)

    def _mark(self, paths: Iterable[str]) -> None:
        with_folders = {str(each) for path in paths for each in (path, *PurePosixPath(path).parents[:-1])}
        for path in with_folders:
            full = self.root / path
            if os.path.lexists(full):
                self._marks[path] = _FOLDER if full.is_dir() and not full.is_symlink() else _mark(full.lstat())
            else:
                self._marks.pop(path, None)


def edits_since(record: Path, repository: Repository, store: Store) -> Patch:
    """For a copy that was left with `leave`. Empty if it is gone."""
    if not record.is_file():
        return {}
    left = json.loads(record.read_text())
    root, tree = Path(left["root"]), store.tree(left["tree"])
    if not root.is_dir():
        return {}
    marks = {path: tuple(mark) for path, mark in left["marks"].items()}
    return _patch(repository, root, tree, {path for path, _ in marks.items() ^ scan(root).items()})


def _patch(repository: Repository, root: Path, tree: Tree, touched: Iterable[str]) -> Patch:
    paths = sorted(path for path in touched if path in tree or not _LITTER.search(path))
    ignored = repository.ignores(path for path in paths if path not in tree)
    edits = {
        path: Edit(tree.entries.get(path), tree.store.put(_read(root, path, tree)))
        for path in paths
        if path not in ignored
    }
    return {path: edit for path, edit in edits.items() if edit.before != edit.after}


def _read(root: Path, path: str, tree: Tree) -> File | None:
    """Never through a link, which confined code may have aimed at what it cannot read itself."""
    if any((root / folder).is_symlink() for folder in PurePosixPath(path).parents[:-1]):
        return None
    with contextlib.suppress(PermissionError):
        return files.read(root / path, like=tree.read(path) if os.name == "nt" else None)
    return None


def scan(root: Path, start: str = "") -> Marks:
    marks: Marks = {}
    pending = [start]
    while pending:
        prefix = pending.pop()
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            for entry in _entries(f"{root}/{prefix}"):
                if not entry.is_dir(follow_symlinks=False):
                    marks[prefix + entry.name] = _mark(entry.stat(follow_symlinks=False))
                elif not CACHES.fullmatch(entry.name):
                    marks[prefix + entry.name] = _FOLDER
                    pending.append(f"{prefix}{entry.name}/")
    return marks


def _entries(folder: str) -> list[os.DirEntry[str]]:
    if os.path.exists(folder) and not os.access(folder, os.R_OK | os.W_OK | os.X_OK):
        os.chmod(folder, 0o755)
    return list(os.scandir(folder))


def _mark(about: os.stat_result) -> tuple[int, int, int, int]:
    if os.name == "nt":  # Its listings have no inode or executable bit, and its `ctime` is the time of creation.
        return 1, about.st_size, 0, about.st_mtime_ns
    return about.st_mode, about.st_size, about.st_ino, about.st_ctime_ns
