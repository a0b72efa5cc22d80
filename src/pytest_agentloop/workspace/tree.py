"""The run's own changes to the working tree, kept apart from a person's."""

import contextlib
import hashlib
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from ..errors import UsageError
from ..kernel.journal import Event, Journal
from ..text import listed
from . import files
from .files import Change, File, Patch, Store
from .git import Git
from .merge import Conflict, merge


@dataclass(frozen=True)
class Landed:
    """What a step did to the tree. `order` ranks the steps of parallel branches."""

    order: int
    changes: Patch = field(default_factory=dict)
    conflicts: list[str] = field(default_factory=list)


def placed(events: list[Event]) -> dict[str, tuple[Change, str | None]]:
    """For each path that a run has changed on disk: that change, and the content that it stands for."""
    found: dict[str, tuple[Change, str | None]] = {}
    for event in events:
        if event["kind"] == "writing":
            found |= {path: (Change(row["before"], row["after"]), row["of"]) for path, row in event["files"].items()}
        elif event["kind"] == "settled":
            found.clear()
    return {path: entry for path, entry in found.items() if entry[0].before != entry[0].after}


class Tree:
    """`wanted` is what the steps so far have changed, replayed or live. `align` makes the disk agree."""

    def __init__(self, git: Git, journal: Journal, store: Store, keep: Callable[[str, File], None]) -> None:
        self.git, self.root, self.store, self.keep = git, git.root, store, keep
        self.lock = threading.RLock()
        self.wanted: Patch = {}
        self._journal = journal
        self._orders: dict[str, int] = {}
        self._placed = placed(journal.events)
        self._aligned = False

    def read(self, path: str) -> File | None:
        return files.read(self.root / path)

    def origin(self, path: str) -> File | None:
        """The file without the run's changes."""
        return self.store.get(self.wanted[path].before) if path in self.wanted else self.read(path)

    def recover(self) -> None:
        """Finishes the write that a crash cut short."""
        last = next((event for event in reversed(self._journal.events) if event["kind"] in ("writing", "written")), {})
        if last.get("kind") == "writing":
            for path, row in last["files"].items():
                files.temporary(self.root / path).unlink(missing_ok=True)
                if files.ref(self.read(path)) == row["was"]:
                    files.write(self.root, path, self.store.get(row["after"]))
            self._journal.append("written")

    def apply(self, patch: Patch) -> Landed:
        """Merges a patch with whatever changed since its author looked. If any file conflicts, nothing is written."""
        with self.lock:
            merged, conflicts = {}, []
            for path, change in patch.items():
                try:
                    merged[path] = merge(self.store.get(change.before), self.read(path), self.store.get(change.after))
                except Conflict:
                    conflicts.append(path)
            if conflicts:
                return Landed(0, conflicts=conflicts)
            return self._land({path: (self.read(path), file) for path, file in merged.items()})

    def adopt(self, earlier: dict[str, File | None]) -> Landed:
        """Makes what a command did to these files part of the run's change."""
        with self.lock:
            return self._land({path: (file, self.read(path)) for path, file in earlier.items()})

    def _land(self, moves: dict[str, tuple[File | None, File | None]]) -> Landed:
        rows = {}
        for path, (old, new) in moves.items():
            try:
                origin = self._undone(path, old)
            except Conflict:  # A person edited the run's own lines, and the two can no longer be told apart.
                origin = self.store.get(self._placed[path][0].before)
                if old:
                    self.keep(path, old)
            rows[path] = (origin, new, files.ref(new))
        landed = Landed(len(self._journal.events), self._write(rows))
        self.expect(landed)
        return landed

    def expect(self, landed: Landed) -> None:
        with self.lock:
            for path, change in landed.changes.items():
                if landed.order > self._orders.get(path, -1):
                    self._orders[path], self._aligned = landed.order, False
                    others = {name: other for name, other in self.wanted.items() if name != path}
                    self.wanted = others | ({path: change} if change.before != change.after else {})

    def forget(self) -> None:
        """What has been committed is no longer the run's to undo."""
        self.wanted = {}

    def settle(self, **about: object) -> None:
        """Leaves the changes on disk for good."""
        self._journal.append("settled", **about)
        self._placed.clear()

    def align(self) -> None:
        if self._aligned:
            return
        with self.lock:
            if stuck := [path for path in self.show(self.wanted) if path in self.wanted]:
                raise UsageError(
                    f"You changed the same lines as this run in {listed(stuck)}, so it cannot redo its work there. "
                    "Set your change aside, or start a new run."
                )
            self._aligned = True

    def show(self, target: Patch) -> list[str]:
        """Makes the disk hold exactly these of the run's changes. Returns the files that a person's edits pin."""
        with self.lock:
            rows, stuck = {}, []
            for path in sorted({*self._placed, *target}):
                if path in target and self._holds(path, target[path]):
                    continue
                try:
                    rows[path] = self._moved(path, target.get(path))
                except Conflict:
                    stuck.append(path)
            self._write(rows)
            return stuck

    @contextlib.contextmanager
    def showing(self, target: Patch) -> Iterator[None]:
        with self.lock:
            self.show(target)
            try:
                yield
            finally:
                self.show(self.wanted)

    def without(self, paths: Iterable[str]) -> contextlib.AbstractContextManager[None]:
        hidden = set(paths)
        return self.showing({path: change for path, change in self.wanted.items() if path not in hidden})

    def digest(self) -> str:
        """Names the run's change."""
        state = sorted((path, change.after or "") for path, change in self.wanted.items())
        return hashlib.sha256(ascii(state).encode()).hexdigest()[:16]

    def own(self) -> dict[str, tuple[File | None, File | None]]:
        """Each file without and with the run's change. Edits to the run's own lines count as part of it."""
        found = {}
        with self.lock:
            for path, (change, _) in sorted(self._placed.items()):
                disk = self.read(path)
                try:
                    found[path] = (self._undone(path, disk), disk)
                except Conflict:
                    found[path] = (self.store.get(change.before), disk)
        return {path: pair for path, pair in found.items() if pair[0] != pair[1]}

    def stored(self) -> Patch:
        return {path: Change(*map(self.store.put, pair)) for path, pair in self.own().items()}

    def diff(self, patch: Patch) -> bytes:
        """In the form that `git apply` takes."""
        if not patch:
            return b""
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            for side in "ab":
                (folder / side).mkdir()
                for path, change in patch.items():
                    if file := self.store.get(change.before if side == "a" else change.after):
                        files.replace(folder / side / path, file, sync=False)
            plain = ("--no-prefix", "--no-renames", "--no-color", "--no-ext-diff", "--no-textconv", "--binary", "-U3")
            settings = ("-c", "core.autocrlf=false", "-c", "core.quotepath=off")
            return self.git.run(*settings, "diff", "--no-index", *plain, "a", "b", cwd=folder, fine=(0, 1))

    def _holds(self, path: str, wanted: Change) -> bool:
        """A file that a person has reverted whole, as `git stash` does, no longer holds the change."""
        change, stands_for = self._placed.get(path, (None, None))
        return change is not None and stands_for == wanted.after and files.ref(self.read(path)) != change.before

    def _undone(self, path: str, disk: File | None) -> File | None:
        if path not in self._placed:
            return disk
        change = self._placed[path][0]
        return merge(self.store.get(change.after), disk, self.store.get(change.before))

    def _moved(self, path: str, change: Change | None) -> tuple[File | None, File | None, str | None]:
        disk = self.read(path)
        try:
            origin = self._undone(path, disk)
        except Conflict:
            if not change:
                raise
            current = self._placed[path][0]
            carried = merge(self.store.get(current.after), disk, self.store.get(change.after))
            return self.store.get(current.before), carried, change.after
        if not change:
            return origin, origin, None
        return origin, merge(self.store.get(change.before), origin, self.store.get(change.after)), change.after

    def _write(self, rows: dict[str, tuple[File | None, File | None, str | None]]) -> Patch:
        """The journal hears first, so that a crash at any point can be mended."""
        if not rows:
            return {}
        put = self.store.put
        plan = {
            path: {"before": put(origin), "after": put(new), "of": of, "was": put(self.read(path))}
            for path, (origin, new, of) in rows.items()
        }
        event = self._journal.append("writing", files=plan)
        self._placed = {path: entry for path, entry in self._placed.items() if path not in plan} | placed([event])
        # Deletions go first: a file may be giving way to a folder of its name.
        for path, (_, new, _) in sorted(rows.items(), key=lambda row: row[1][1] is not None):
            if plan[path]["was"] != plan[path]["after"]:
                files.write(self.root, path, new)
        self._journal.append("written")
        return {path: Change(row["before"], row["after"]) for path, row in plan.items()}
