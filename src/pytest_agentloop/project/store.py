"""A run's versions of the project, as git trees that hold each file byte for byte."""

import contextlib
import hashlib
import os
import shutil
import subprocess
import tempfile
import threading
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from ..errors import UsageError
from ..events import Edit, Patch
from . import files, form
from .files import LINK, File
from .git import Git, Hit, names, terminated
from .lines import Conflict, merge
from .repository import Repository

_SETTINGS = "[core]\n\tcompression = 0\n\tfsync = loose-object\n\tfsyncMethod = batch\n\tquotePath = false\n"
_NO_CONVERSION = "* -text -filter -ident -working-tree-encoding !eol !diff\n"


class Store:
    """A private repository that borrows the user's objects. A file's reference is its mode and its blob."""

    def __init__(self, repository: Repository, folder: Path) -> None:
        self.folder = folder
        unconfigured = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "GIT_DIR": str(folder)}
        self.git = Git(folder, unconfigured)
        self._hashes = repository.git.line("rev-parse", "--show-object-format")
        if not (folder / "info/attributes").exists():
            self._create()
        # Written each time, since the checkout may have moved.
        (folder / "objects/info/alternates").write_bytes(os.fsencode(repository.common / "objects") + b"\n")
        self._reader: subprocess.Popen[bytes] | None = None
        self._reading, self._writing = threading.Lock(), threading.Lock()
        self.entries = lru_cache(maxsize=6)(self._entries)
        self.derived = lru_cache(maxsize=64)(self._derived)  # Each stage of the judge asks for the same few trees.

    def _create(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir(mode=0o700, parents=True)
        self.git.run("init", "--quiet", "--bare", "--template=", f"--object-format={self._hashes}")
        with (self.folder / "config").open("a") as settings:
            settings.write(_SETTINGS)
        (self.folder / "info").mkdir()
        (self.folder / "info/attributes").write_text(_NO_CONVERSION)

    def close(self) -> None:
        with self._reading:
            if self._reader:
                self._reader.kill()
                self._reader.communicate()
                self._reader = None

    def put(self, file: File | None) -> str | None:
        if not file:
            return None
        # A loose object, written here since a process for each would take most of a wide change's time.
        content = b"blob %d\0%b" % (len(file.data), file.data)
        blob = hashlib.new(self._hashes, content).hexdigest()
        with self._writing:
            if not (path := self.folder / "objects" / blob[:2] / blob[2:]).exists():
                files.replace(path, File(zlib.compress(content, level=0)))
        return f"{file.mode}:{blob}"

    def get(self, reference: str | None) -> File | None:
        if not reference:
            return None
        mode, _, blob = reference.partition(":")
        with self._reading:
            reader = self._reader = self._reader or self.git.start("cat-file", "--batch")
            assert reader.stdin
            assert reader.stdout
            reader.stdin.write(f"{blob}\n".encode())
            reader.stdin.flush()
            header = reader.stdout.readline().split()
            if len(header) != 3:
                raise UsageError(f"A file is missing from {self.folder}, so this run cannot go on. Start a new one.")
            data = reader.stdout.read(int(header[2]) + 1)[:-1]
        return File(data, mode)

    def has(self, tree: str) -> bool:
        return bool(self.git.line("rev-parse", "--verify", "--quiet", f"{tree}^{{tree}}"))

    def tree(self, name: str) -> "Tree":
        return Tree(self, name)

    def build(
        self, start: str, entries: Mapping[str, str | None], work_tree: Path | None = None, paths: Iterable[str] = ()
    ) -> "Tree":
        """The tree `start`, with these entries, and with these paths as they are in a work tree."""
        with tempfile.TemporaryDirectory(dir=self.folder) as scratch:
            git = self.git.having(GIT_INDEX_FILE=f"{scratch}/index")
            if start:
                git.run("read-tree", start)
            git.run("update-index", "-z", "--index-info", stdin=index_info(git, entries))
            if work_tree and (listed := terminated(paths)):
                there = Git(work_tree, {**git.env, "GIT_WORK_TREE": str(work_tree)})
                there.run("update-index", "--add", "--remove", "--replace", "-z", "--stdin", stdin=listed)
            return Tree(self, git.run("write-tree", "--missing-ok").decode().strip())

    def pack(self, paths: Iterable[Path]) -> None:
        """Stores many files in one pack. `build` would otherwise write a file for each, which takes far longer."""
        with self.git.start("fast-import", "--quiet", "--depth=0") as process:
            assert process.stdin
            for path in paths:
                with contextlib.suppress(OSError):  # `build` stores or reports whatever is left out here.
                    if file := files.read(path):
                        process.stdin.write(b"blob\ndata %d\n%b\n" % (len(file.data), file.data))
            process.communicate()

    def _derived(self, start: str, entries: frozenset[tuple[str, str | None]]) -> "Tree":
        return self.build(start, dict(entries))

    def _entries(self, tree: str) -> dict[str, str]:
        rows = (row.split("\t", 1) for row in names(self.git.run("ls-tree", "-r", "-z", tree)))
        return {path: about.replace(" blob ", ":") for about, path in rows}


def index_info(git: Git, entries: Mapping[str, str | None]) -> bytes:
    """The input of `git update-index -z --index-info`. None removes an entry."""
    removed = [path for path, entry in entries.items() if not entry]
    nothing = "0" * len(git.line("hash-object", "--stdin")) if removed else ""
    rows = [f"0 {nothing}\t{path}" for path in removed]
    return terminated(rows + [f"{entry.replace(':', ' ')}\t{path}" for path, entry in entries.items() if entry])


@dataclass(frozen=True)
class Tree:
    store: Store
    id: str

    @property
    def entries(self) -> dict[str, str]:
        return self.store.entries(self.id)

    def __contains__(self, path: str) -> bool:
        return path in self.entries

    def read(self, path: str) -> File | None:
        return self.store.get(self.entries.get(path))

    def text(self, path: str) -> str:
        """Empty for what is missing, a link or not text."""
        file = self.read(path)
        return "" if not file or file.mode == LINK else form.text_or_nothing(path, file)

    def under(self, folder: str) -> list[str]:
        prefix = "" if folder == "." else f"{folder}/"
        return [path for path in self.entries if path.startswith(prefix)]

    def having(self, entries: Mapping[str, str | None]) -> "Tree":
        differing = {path: entry for path, entry in entries.items() if self.entries.get(path) != entry}
        return self.store.derived(self.id, frozenset(differing.items())) if differing else self

    def taking(self, paths: Iterable[str], source: "Tree") -> "Tree":
        """With these paths as they are in another tree."""
        return self.having({path: source.entries.get(path) for path in paths})

    def patch_to(self, other: "Tree") -> Patch:
        if other.id == self.id:
            return {}
        old, new = self.entries, other.entries
        differing = sorted({path for path, _ in old.items() ^ new.items()})
        return {path: Edit(old.get(path), new.get(path)) for path in differing}

    def merged(self, patch: Patch) -> "Tree":
        """With a patch that may have been made on another tree. Raises Conflict with the paths that clash."""
        entries, clashes = {}, []
        for path, edit in patch.items():
            present = self.entries.get(path)
            try:
                entries[path] = edit.after if present == edit.before else self._merged_entry(edit, present)
            except Conflict:
                clashes.append(path)
        if clashes:
            raise Conflict(*clashes)
        return self.having(entries)

    def _merged_entry(self, edit: Edit, present: str | None) -> str | None:
        return self.store.put(merge(*map(self.store.get, (edit.before, present, edit.after))))

    def diff(self, other: "Tree", *options: str) -> str:
        """In the form that `git apply` takes."""
        output = self.store.git.run("diff-tree", "-p", "--binary", *options, self.id, other.id)
        return output.decode(errors="surrogateescape")

    def grep(self, *query: str, within: Iterable[str] = (), most: int) -> list[Hit]:
        hits = self.store.git.grep(*query, self.id, "--", *within, most=most)
        return [hit._replace(path=hit.path.removeprefix(f"{self.id}:")) for hit in hits]

    def files_matching(self, *query: str, within: Iterable[str] = ()) -> list[str]:
        output = self.store.git.run("grep", "-I", "-l", "-z", *query, self.id, "--", *within, fine=(0, 1))
        return [name.removeprefix(f"{self.id}:") for name in names(output)]


def diff_of(store: Store, patch: Patch) -> str:
    if not patch:
        return ""
    before = store.build("", {path: edit.before for path, edit in patch.items() if edit.before})
    return before.diff(store.build("", {path: edit.after for path, edit in patch.items() if edit.after}))
