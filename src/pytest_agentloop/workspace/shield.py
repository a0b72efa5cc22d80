"""Notices what foreign code does to the project's files, and puts back what it must not do."""

import contextlib
import hashlib
import itertools
import json
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from ..folders import RUN_ID
from . import files
from .files import File
from .git import Status
from .tree import Tree
from .vault import Saved, Vault, signature

IGNORED_FILES = 5_000
_MADE_BY_TOOLS = {"__pycache__", "node_modules", "build", "dist", "htmlcov", ".tox", ".nox", ".hypothesis", ".git"}
_MARKS_OF_TOOLS = {"pyvenv.cfg", "CACHEDIR.TAG", "conda-meta", "journal.jsonl", "PKG-INFO"}
_BEAT = 0.25


@dataclass
class Aftermath:
    """`put_back` says what had happened to each path. `changed` holds the earlier content of what stays changed."""

    put_back: dict[str, str] = field(default_factory=dict)
    changed: dict[str, File | None] = field(default_factory=dict)


# Whether a path, given its earlier and its present content, must be put back.
Protected = Callable[[str, File | None, File | None], bool]


class Shield:
    def __init__(self, tree: Tree, folder: Path, outputs: Iterable[Path], results: Path) -> None:
        self._tree, self._git, self._root = tree, tree.git, tree.root
        self._vault = Vault(tree.root, folder)
        self._manifest = folder / "manifest.json"
        self._outputs = tuple(os.path.relpath(path, tree.root) for path in outputs)
        self._results = results
        self._latest: tuple[float, Status] | None = None
        self.restless: set[str] = set()  # Files that running the tests rewrites.
        self.dirty_at_first: set[str] = set()

    @contextlib.contextmanager
    def around(self, protected: Protected, *, watched: Iterable[str] = (), undo: bool = False) -> Iterator[Aftermath]:
        """`watched` files must not even be rewritten and restored. With `undo`, a crash takes back every change."""
        with self._tree.lock:
            status = self._status()
            if not self._tree.wanted:
                self.dirty_at_first = set(self.uncommitted())
            paths = {*status.changed, *status.untracked, *self._ignored(status), *self._tree.wanted, *self._git_files()}
            before = self._vault.save([path for path in paths if not self._is_output(path)])
            # Linked, so that the journal that is put back is still the one being written.
            records = [os.path.relpath(path, self._root) for path in self._results.rglob("*")]
            before |= self._vault.save([path for path in records if signature(self._root / path)], copy=False)
            stamps = {path: signature(self._root / path) for path in watched}
            files.replace(self._manifest, File(json.dumps({"undo": undo, "files": before}).encode()), sync=False)
            aftermath, done = Aftermath(), threading.Event()
            pulse = threading.Thread(target=self._beat, args=(done,), daemon=True)
            pulse.start()
            try:
                yield aftermath
            finally:
                done.set()
                pulse.join()
                rewritten = [path for path, stamp in stamps.items() if signature(self._root / path) != stamp]
                self._mend(before, protected, aftermath)
                aftermath.put_back = (
                    dict.fromkeys(set(rewritten) - set(aftermath.changed), "rewrote") | aftermath.put_back
                )
                self._manifest.unlink(missing_ok=True)

    def recover(self, protected: Protected) -> dict[str, str]:
        """Does for a crashed run what it could not. What changed after its last sign of life is a person's."""
        aftermath = Aftermath()
        if self._manifest.exists():
            manifest, died = json.loads(self._manifest.read_bytes()), self._manifest.stat().st_mtime + 3 * _BEAT

            def by_the_run(path: str, earlier: File | None, now: File | None) -> bool:
                in_time = not now or os.lstat(self._root / path).st_ctime <= died
                return in_time and (manifest["undo"] or protected(path, earlier, now))

            before = {path: Saved(about and tuple(about), at) for path, (about, at) in manifest["files"].items()}
            self._mend(before, by_the_run, aftermath)
        self._vault.discard()
        return aftermath.put_back

    def close(self) -> None:
        if not self._manifest.exists():
            self._vault.discard()

    def fingerprint(self, *, fresh: bool = False) -> str:
        """Changes when the code or data under test does."""
        with self._tree.lock:
            status, own = self._status(fresh=fresh), self._tree.wanted
            code = [path for path in status.untracked if path.endswith(".py")]
            others = sorted({*status.changed, *code} - self.restless - set(own))
            state = [
                self._git.head(),
                [(path, files.ref(self._tree.read(path))) for path in sorted(own)],
                [(path, signature(self._root / path)) for path in others if not self._is_output(path)],
            ]
        return hashlib.sha256(json.dumps(state).encode()).hexdigest()[:20]

    def uncommitted(self) -> list[str]:
        status = self._status()
        return [
            path
            for path in (*status.changed, *status.untracked)
            if not (self._is_output(path) or path in self.restless)
        ]

    def _status(self, *, fresh: bool = False) -> Status:
        # One stage follows another within moments, and in a large tree asking git is most of their cost.
        if fresh or not self._latest or time.monotonic() - self._latest[0] > 0.3:
            status = self._git.status()
            status.ignored[:] = [path for path in status.ignored if not RUN_ID.search(path)]
            self._latest = (time.monotonic(), status)
        return self._latest[1]

    def _beat(self, done: threading.Event) -> None:
        while not done.wait(_BEAT):
            with contextlib.suppress(OSError):
                os.utime(self._manifest)

    def _is_output(self, path: str) -> bool:
        name = path.rpartition("/")[2]
        if name == ".coverage" or name.startswith(".coverage.") or name.endswith(".pyc") or not name:
            return True
        return path.startswith(self._outputs) and any(f"{path}/".startswith(f"{out}/") for out in self._outputs)

    def _git_files(self) -> list[str]:
        """git runs what these name, unconfined."""
        paths = [self._git.common / "config", self._git.common / "info/exclude", *self._git.common.glob("hooks/*")]
        return [os.path.relpath(path, self._root) for path in paths if path.suffix != ".sample"]

    def _ignored(self, status: Status) -> list[str]:
        return [*status.ignored, *self._in_ignored_folders]

    @cached_property
    def _in_ignored_folders(self) -> list[str]:
        def walk() -> Iterator[str]:
            for top in (path for path in self._status().ignored if path.endswith("/")):
                for folder, folders, names in os.walk(self._root / top):
                    if os.path.basename(folder) in _MADE_BY_TOOLS or _MARKS_OF_TOOLS & {*names, *folders}:
                        folders.clear()
                    else:
                        yield from (os.path.relpath(os.path.join(folder, name), self._root) for name in names)

        return list(itertools.islice(walk(), IGNORED_FILES))

    def _mend(self, before: dict[str, Saved], protected: Protected, aftermath: Aftermath) -> None:
        git_folder = os.path.relpath(self._git.common, self._root) + "/"
        for path in {*self._git_files(), *(path for path in before if path.startswith(git_folder))}:
            earlier = self._vault.load(before[path]) if path in before else None
            if self._tree.read(path) != earlier and not self._is_harmless_setting(path, earlier):
                self._put_back(path, earlier, aftermath)
        for path, saved in before.items():
            if saved.offset is None and not os.path.lexists(self._root / path) and self._vault.relink(path, saved):
                aftermath.put_back |= {} if RUN_ID.search(path) else {path: "deleted"}
        status = self._status(fresh=True)
        ignored = {*status.ignored, *self._in_ignored_folders}
        suspects = [path for path, saved in before.items() if signature(f"{self._root}/{path}") != saved.signature]
        suspects += [path for path in (*status.changed, *status.untracked, *status.ignored) if path not in before]
        clean = self._git.entries([path for path in status.changed if path not in before])
        for path in suspects:
            if self._is_output(path) or path.startswith(git_folder):
                continue
            kept, now = before.get(path), signature(self._root / path)
            if kept and kept.signature and kept.offset is None:
                continue
            if now and (path in self.restless or (path in ignored and not path.endswith((".py", ".ini", ".toml")))):
                continue
            earlier = self._vault.load(kept) if kept else self._from_index(path, clean)
            present = self._tree.read(path)
            if present == earlier:
                continue
            uncommitted = kept and path not in self._tree.wanted
            if (uncommitted and not present) or protected(path, earlier, present):
                self._put_back(path, earlier, aftermath)
                if not present and path in ignored:
                    del aftermath.put_back[path]  # Cleaning up ignored files is ordinary.
            elif path not in ignored:
                aftermath.changed[path] = earlier
        self._latest = None if aftermath.put_back else (time.monotonic(), status)

    def _is_harmless_setting(self, path: str, earlier: File | None) -> bool:
        """A person who pushes or adds a remote meanwhile changes git's settings too."""
        now = self._tree.read(path)
        if not (path.endswith("/config") and earlier and now):
            return False
        old, new = (
            set(self._git.line("config", "--file=-", "--list", stdin=f.data).splitlines()) for f in (earlier, now)
        )
        keys = (line.partition("=")[0] for line in old ^ new)
        return all(key.startswith(("branch.", "user.")) or key.endswith((".url", ".fetch")) for key in keys)

    def _from_index(self, path: str, entries: dict[str, tuple[str, str]]) -> File | None:
        if path not in entries:
            return None
        mode, blob = entries[path]
        data = self._git.run("cat-file", "--filters", f"--path={path}", blob)
        return File(data, files.LINK if mode == "120000" else int(mode[-3:], 8))

    def _put_back(self, path: str, earlier: File | None, aftermath: Aftermath) -> None:
        if now := self._tree.read(path):
            self._tree.keep(path, now)
        files.write(self._root, path, earlier)
        aftermath.put_back[path] = "deleted" if not now else "changed" if earlier else "created"
