"""The only code that writes the user's files, index and branches.

A delivery is journalled whole before it starts. Moving the branch is its last act, so one that was cut short is
complete if the branch has its commit, and can otherwise be undone.
"""

import contextlib
import dataclasses
import os
import shutil
import threading
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

import filelock

from ..errors import Stopped, UsageError
from ..events import Delivered, Delivering, Edit, Edited, Notice, Patch, Undone
from ..kernel.journal import Journal
from ..redaction import Secrets, is_key_file
from ..text import listed
from . import commit, files
from .files import File
from .git import GitError, terminated
from .lines import Conflict, merge
from .repository import Repository
from .store import Store

_LOCK_SECONDS = 3


class Checkout:
    def __init__(self, repository: Repository, store: Store, journal: Journal, results: Path, secrets: Secrets) -> None:
        self._repository, self._store, self._journal = repository, store, journal
        self._root, self._results, self._secrets = repository.root, results, secrets
        self.writing = threading.RLock()  # A run does not end while this is held.

    @contextlib.contextmanager
    def alone(self) -> Iterator[None]:
        """Runs deliver one at a time."""
        with self.writing, filelock.FileLock(self._repository.private / "delivery.lock"):
            yield

    def plan_files(self, patch: Patch) -> Patch:
        """The patch, merged with the person's edits since. Raises Conflict with the paths that clash."""
        planned, clashes, ignored = {}, [], self._repository.ignores(patch)
        for path, edit in patch.items():
            before, after = self._store.get(edit.before), self._store.get(edit.after)
            disk = files.read(self._root / path, like=before)
            if disk and not before and path in ignored:  # No snapshot holds an ignored file.
                self.keep(path, disk)
                before = disk
            try:
                if after and self._is_in_the_way(path, patch):
                    raise Conflict
                planned[path] = Edit(self._store.put(disk), self._store.put(merge(before, disk, after)))
            except Conflict:
                clashes.append(path)
        if clashes:
            raise Conflict(*clashes)
        return planned

    def _is_in_the_way(self, path: str, patch: Patch) -> bool:
        """Whether a folder stands where the file goes, or a file or link where its folder does."""
        full = self._root / path
        inside = full.rglob("*") if full.is_dir() and not full.is_symlink() else ()
        obstacles = [other for other in inside if not other.is_dir() and other.suffix != ".pyc"]
        obstacles += [above for above in full.parents[: path.count("/")] if above.is_symlink() or above.is_file()]
        return any(other.relative_to(self._root).as_posix() not in patch for other in obstacles)

    def plan_index(self, committed: Patch) -> Patch:
        """The commit's entries, merged with what the person has staged. Raises Conflict with the path that clashes."""
        staged, planned = self._repository.staged(list(committed)), {}
        for path, edit in committed.items():
            try:
                entry = commit.merged_entry(self._repository, edit.before, staged.get(path), edit.after)
            except Conflict:
                raise Conflict(path) from None
            planned[path] = Edit(staged.get(path), entry)
        return planned

    def deliver(self, plan: Delivering) -> Delivered:
        """All or nothing. Raises Conflict if a file or the branch has changed since it was planned."""
        parent = plan.parent if plan.commit else self._repository.head()
        flags = self._repository.flags(list(plan.index))
        plan = self._journal.append(dataclasses.replace(plan, parent=parent, flags=flags))
        try:
            self._stage({path: edit.after for path, edit in plan.index.items()}, plan.flags)
            # Deletions go first: a file may be giving way to a folder of its name.
            for path, edit in sorted(plan.files.items(), key=lambda item: item[1].after is not None):
                before = self._store.get(edit.before)
                if files.read(self._root / path, like=before) != before:
                    raise Conflict(path)
                files.write(self._root, path, self._store.get(edit.after))
            if plan.commit:
                self._move_branch(plan)
        except (Exception, Stopped):
            if not self._has_landed(plan):
                self._undo(plan)
                raise
        return self._confirm(plan)

    def recover(self, *, resuming: bool) -> None:
        """Ends a delivery that a crash cut short, and takes a failed run's attempt out again."""
        events = [event for event in self._journal.events if isinstance(event, Delivering | Delivered | Undone)]
        try:
            with self.alone():
                match events[-2:]:
                    case [*_, Delivering() as plan] if self._has_landed(plan):
                        self._confirm(plan)
                    case [*_, Delivering() as plan]:
                        self._undo(plan)
                    case [Delivering(unfinished=True) as plan, Delivered()]:
                        self._undo(plan, rescue=resuming)
        except Stopped as blocked:
            advice = "The run's entries cannot be taken out of git's index now. Mend this, and try again."
            raise UsageError(f"{advice}\n{blocked.__cause__}") from None

    def _has_landed(self, plan: Delivering) -> bool:
        return bool(plan.commit) and self._repository.contains(_reference(plan), plan.commit)

    def _confirm(self, plan: Delivering) -> Delivered:
        line = f"commit {plan.commit[:10]}" if plan.commit else "written to your files"
        event = Delivered(head=plan.head, commit=plan.commit, branch=plan.branch, note=plan.note, line=line)
        return self._journal.append(event)

    def _move_branch(self, plan: Delivering) -> None:
        is_new = not plan.index and not self._repository.resolve(_reference(plan))
        expected = "" if is_new else plan.parent
        try:
            self._repository.git.run("update-ref", "-m", "commit: agentloop", _reference(plan), plan.commit, expected)
        except GitError as error:
            if self._repository.resolve(_reference(plan)) != expected:
                raise Conflict(_reference(plan)) from None
            raise _blocked(error) from None

    def _stage(self, entries: Mapping[str, str | None], flags: Mapping[str, str]) -> None:
        git, give_up = self._repository.git, time.monotonic() + _LOCK_SECONDS
        while entries:
            try:
                commit.stage(git, entries)
                break
            except GitError as error:
                if time.monotonic() > give_up:
                    raise _blocked(error) from error
                time.sleep(0.1)  # An editor's `git status` holds the lock for a moment.
        for option, tags in (("--skip-worktree", "Ss"), ("--assume-unchanged", "hs")):
            if marked := [path for path, tag in flags.items() if tag in tags and entries.get(path)]:
                git.run("update-index", option, "-z", "--stdin", stdin=terminated(marked))

    def _undo(self, plan: Delivering, *, rescue: bool = False) -> None:
        adopted = self._adopted(plan)
        stuck = self._take_out({path: edit for path, edit in plan.files.items() if path not in adopted})
        index = {path: edit for path, edit in plan.index.items() if path not in adopted}
        staged = self._repository.staged(list(index))
        ours = {path: edit.before for path, edit in index.items() if edit.before != staged.get(path) == edit.after}
        self._stage(ours, plan.flags)
        if stuck and rescue:
            self._rescue({path: plan.files[path] for path in stuck})
        stays = f"you have edited the run's own lines in {listed(stuck)}, so that stays as it is"
        self._journal.append(Undone(line=stays if stuck and not rescue else ""))

    def _adopted(self, plan: Delivering) -> set[str]:
        """The files that a person has since committed as they stand. Those are theirs now."""
        repository, paths = self._repository, list({*plan.files, *plan.index})
        then, now = (repository.committed(paths, revision) for revision in (plan.parent, repository.head()))
        status = repository.status()
        return {path for path in paths if then.get(path) != now.get(path)} - {*status.changed, *status.untracked}

    def _take_out(self, patch: Patch) -> list[str]:
        """Undoes a patch that is in the files. Returns those in which a person has since edited its lines."""
        stuck = []
        for path, edit in sorted(patch.items(), key=lambda item: item[1].before is not None):
            files.remove(files.temporary(self._root / path))
            before, after = self._store.get(edit.before), self._store.get(edit.after)
            disk = files.read(self._root / path, like=after)
            try:
                if (restored := merge(after, disk, before)) != disk:
                    files.write(self._root, path, restored)
            except Conflict:
                stuck.append(path)
        return stuck

    def _rescue(self, patch: Patch) -> None:
        """A person's edits to the run's own lines go back into the run with them."""
        disk = {path: files.read(self._root / path) for path in patch}
        for path, file in disk.items():
            self.keep(path, file)
        self._journal.append(
            Edited(patch={path: Edit(patch[path].after, self._store.put(disk[path])) for path in patch})
        )
        for path, edit in patch.items():
            files.write(self._root, path, self._store.get(edit.before))

    def keep(self, path: str, file: File | None) -> None:
        """Saves a copy with the results or, if it holds a secret, in the git folder."""
        if not file:
            return
        is_secret = is_key_file(path) or self._secrets.occur_in(file.data)
        folder = self._repository.private / "kept" / self._results.name if is_secret else self._results / "kept"
        target = folder / f"{path}.{(self._store.put(file) or '')[-8:]}.kept"  # Or pytest would collect it.
        if not target.exists():
            files.replace(target, File(file.data))
            self._journal.append(Notice(line=f"kept your {path} as {os.path.relpath(target)}"))


def catch_up_index(repository: Repository, paths: list[str], parent: str, made: str) -> None:
    """After a commit that left the index as it was. What a person has staged since stays."""
    old, new, staged = repository.committed(paths, parent), repository.committed(paths, made), repository.staged(paths)
    commit.stage(repository.git, {path: new.get(path) for path in paths if staged.get(path) == old.get(path)})


def put_reports(reports: Mapping[Path, Path]) -> None:
    """Puts each report of a test session where plain pytest would have left it."""
    for target, saved in reports.items():
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(saved, target)


def _reference(plan: Delivering) -> str:
    return f"refs/heads/{plan.branch}" if plan.branch else "HEAD"


def _blocked(error: GitError) -> Stopped:
    return Stopped("interrupted", f"The change is green, but git cannot take it now. Nothing was written.\n{error}")
