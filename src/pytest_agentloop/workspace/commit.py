"""One commit of the run's own hunks, through the user's hooks and signing, beside their uncommitted work."""

import os
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from ..kernel.journal import Event, Journal
from .files import LINK, File
from .git import GitError
from .merge import Conflict, merge_lines
from .tree import Tree

TRAILER = "Agentloop-Run"
_FALLBACK = {"NAME": "pytest-agentloop", "EMAIL": "agentloop@localhost"}

Entry = tuple[str, str] | None


class Entangled(Exception):
    """The run's hunks in this file rest on work that is not committed."""


class Committer:
    def __init__(self, tree: Tree, journal: Journal, run_id: str, through: Sequence[str]) -> None:
        """`through` is a program that ends git and its hooks if this process dies."""
        self._tree, self._git, self._journal, self._through = tree, tree.git, journal, through
        self._trailer = f"{TRAILER}: {run_id}"

    def commit(self, message: str) -> bool:
        """False if there is nothing to commit. The commit stands only once `confirm` is called."""
        git, parent, own = self._git, self._git.head(), self._tree.own()
        git.require_idle()
        heads = git.entries(list(own), parent)
        entries = {path: self._own_hunks(path, heads.get(path), *pair) for path, pair in own.items()}
        if all(entry == heads.get(path) for path, entry in entries.items()):
            return False
        with tempfile.TemporaryDirectory() as folder:
            env = {"GIT_INDEX_FILE": f"{folder}/index", **self._identity()}
            if (git.folder / "index").exists():
                shutil.copy2(git.folder / "index", env["GIT_INDEX_FILE"])  # Its timestamps save rereading every file.
            git.run("read-tree", *(("-i", "--reset", parent) if parent else ("--empty",)), env=env)
            self._stage(entries, env)
            tree = git.line("write-tree", env=env)
            self._journal.append("committing", parent=parent, tree=tree, paths=list(entries))
            Path(folder, "message").write_text(f"{message.strip()}\n\n{self._trailer}\n", encoding="utf-8")
            options = ("--quiet", "--cleanup=whitespace", f"--file={folder}/message")
            git.run("commit", *options, env=env, through=self._through)
            if git.line("rev-parse", "HEAD^{tree}") != tree:
                # A hook staged something, perhaps the user's work. What it changed on disk is handled by the caller.
                git.run("read-tree", "-i", "--reset", tree, env=env)
                git.run("commit", "--quiet", "--amend", "--no-edit", "--no-verify", env=env, through=self._through)
        return True

    def recover(self) -> None:
        """Takes back a commit that a crash left unconfirmed, unless it is too late for that."""
        kinds = [e["kind"] for e in self._journal.events if e["kind"] in ("committing", "confirming", "settled")]
        if kinds and kinds[-1] != "settled" and (commit := self._made()):
            if kinds[-1] == "committing" and commit == self._git.head():
                self.retract()
            else:
                self.confirm()

    def retract(self) -> None:
        if commit := self._made():
            parent = self._intent()["parent"]
            self._git.run("update-ref", *(("HEAD", parent) if parent else ("-d", "HEAD")), commit)

    def _made(self) -> str:
        parent = self._intent()["parent"]
        since = ("--ignore-missing", "HEAD", *[f"^{parent}"] * bool(parent))
        return self._git.line("rev-list", "-1", "--fixed-strings", f"--grep={self._trailer}", *since)

    def confirm(self) -> str:
        """Brings the real index up to date, keeping what the user had staged."""
        commit = self._made() or self._git.head()  # A hook may have rewritten the message.
        self._journal.append("confirming")
        intent = self._intent()
        old, new, staged = (self._git.entries(intent["paths"], at) for at in (intent["parent"], commit, None))
        entries: dict[str, Entry] = {}
        for path in intent["paths"]:
            try:
                entries[path] = self._merged(old.get(path), staged.get(path), new.get(path))
            except Conflict:
                continue
        self._stage(entries, {})
        changes = {path: [change.before, change.after] for path, change in self._tree.stored().items()}
        self._tree.settle(commit=commit, changes=changes)
        return commit

    def _intent(self) -> Event:
        return next(event for event in reversed(self._journal.events) if event["kind"] == "committing")

    def _own_hunks(self, path: str, head: Entry, before: File | None, after: File | None) -> Entry:
        # git leaves alone the line ends of a file that is committed with CRLF; `hash-object` needs telling.
        raw = bool(head and before and b"\r\n" in before.data and b"\r\n" in self._blob(head[1]))
        old, new = (self._entry(path, file, raw=raw) for file in (before, after))
        if head and old and new and old[0] == new[0]:
            old, new = (head[0], old[1]), (head[0], new[1])
        try:
            return self._merged(old, head, new)
        except Conflict:
            raise Entangled(path) from None

    def _merged(self, base: Entry, ours: Entry, theirs: Entry) -> Entry:
        if base == ours or ours == theirs:
            return theirs
        if not (base and ours and theirs):
            raise Conflict
        data = merge_lines(*(self._blob(blob) for _, blob in (base, ours, theirs)))
        mode = ours[0] if base[0] == theirs[0] else theirs[0]
        return mode, self._git.line("hash-object", "-w", "--stdin", "--no-filters", stdin=data)

    def _entry(self, path: str, file: File | None, *, raw: bool) -> Entry:
        if not file:
            return None
        mode = "120000" if file.mode == LINK else "100755" if file.mode & 0o100 else "100644"
        filters = "--no-filters" if raw or file.mode == LINK else f"--path={path}"
        return mode, self._git.line("hash-object", "-w", "--stdin", filters, stdin=file.data)

    def _blob(self, name: str) -> bytes:
        return self._git.run("cat-file", "blob", name)

    def _stage(self, entries: dict[str, Entry], env: Mapping[str, str]) -> None:
        nothing = ("0", "0" * len(self._git.line("hash-object", "--stdin"))) if None in entries.values() else ("", "")
        rows = (f"{' '.join(entry or nothing)}\t{path}\0" for path, entry in entries.items())
        self._git.run("update-index", "-z", "--index-info", stdin=os.fsencode("".join(rows)), env=env)

    def _identity(self) -> dict[str, str]:
        missing: dict[str, str] = {}
        for role in ("AUTHOR", "COMMITTER"):
            try:
                self._git.run("var", f"GIT_{role}_IDENT")
            except GitError:
                missing |= {f"GIT_{role}_{part}": value for part, value in _FALLBACK.items()}
        return missing
