"""An agent's view of the project during one turn: the disk, with its own edits staged on top."""

import contextlib
import difflib
import itertools
import re
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from ..redaction import Secrets, is_secret_file
from ..text import cut, listed
from . import files, form
from .files import Change, File, Patch
from .git import GitError, literal
from .merge import Conflict, hunks, merge_lines
from .policy import Policy, Refused, Scope
from .tree import Tree

LARGEST_FILE = 5 << 20
_PLACEHOLDER = re.compile(
    r"^\W*(#|//|<!--|/\*|\.\.\.|…).*\b(rest of|remaining|remainder|unchanged|existing|previous|same as|as before"
    r"|omitted|truncated|other (functions|methods|code))\b|^\s*(#|//)?\s*(\.\.\.|…)\s*$",
    re.IGNORECASE,
)


class Draft:
    """Every method raises Refused, or ValueError for a file that is not text, and then has staged nothing."""

    def __init__(
        self, tree: Tree, policy: Policy, secrets: Secrets, scope: Scope, staged: Patch, hidden: Iterable[str] = ()
    ) -> None:
        """The run's changes to the `hidden` paths are kept from this agent."""
        self._tree, self._policy, self._secrets, self._scope = tree, policy, secrets, scope
        self._hidden = set(hidden)
        self.patch = dict(staged)

    def overlay(self) -> dict[str, File | None]:
        return {path: self.file(path) for path in {*self._hidden, *self.patch}}

    def file(self, path: str) -> File | None:
        if path in self.patch:
            return self._tree.store.get(self.patch[path].after)
        full = self._tree.root / path
        if full.is_file() and full.stat().st_size > LARGEST_FILE:
            raise Refused(f"{path} is larger than {LARGEST_FILE >> 20} MB. Use search.")
        return self._tree.origin(path) if path in self._hidden else self._tree.read(path)

    def read(self, name: str) -> str:
        path = self._policy.resolve(name, self._scope)
        if (self._tree.root / path).is_dir():
            prefix = "" if path == "." else f"{path}/"
            inside = (other.removeprefix(prefix) for other in self._tree.git.files() if other.startswith(prefix))
            return "\n".join(sorted({"".join(other.partition("/")[:2]) for other in inside}))
        return self._secrets.hide(form.text(path, self._existing(path)))

    def search(self, pattern: str, within: str, most: int) -> Iterator[tuple[str, int, str]]:
        folder = self._policy.resolve(within, self._scope)
        overlay = self.overlay()
        try:
            re.compile(pattern)
            query = ("-P", "-e", pattern)
        except (re.error, RecursionError, OverflowError):
            query = ("-F", "-e", pattern)
        with tempfile.TemporaryDirectory() as staged:
            for path, file in overlay.items():
                if file and Path(path).is_relative_to(folder):
                    files.replace(Path(staged, path), file, sync=False)
            try:
                found = list(self._tree.git.grep(*query, most=most, cwd=Path(staged))) if overlay else []
                on_disk = self._tree.git.grep(*query, "--", *literal([folder]), most=most)
                found += [hit for hit in on_disk if hit[0] not in overlay]
            except GitError as error:
                raise Refused(f"The search failed. {cut(str(error), 300)}") from None
        return ((path, line, self._secrets.hide(text)) for path, line, text in found if not is_secret_file(path))

    def write(self, name: str, content: str) -> None:
        path = self._policy.resolve(name, self._scope)
        old = self.file(path)
        if path in self.patch or not old:
            return self._rewrite(path, old, content)
        # The author last saw what the run wrote, or what was there at the start: a person's later edits must survive.
        seen = self._tree.store.get(self._tree.wanted[path].after) if path in self._tree.wanted else None
        new = self._formed(path, old, content)
        for base in (seen, self._committed(path, old)):
            new = _with_dropped_edits(base, old, new) if base else new
        return self.stage(path, new)

    def append(self, name: str, content: str) -> None:
        path = self._policy.resolve(name, self._scope)
        text = form.text(path, self._existing(path))
        self._rewrite(path, self.file(path), text + "\n" * (bool(text) and not text.endswith("\n")) + content)

    def edit(self, name: str, old: str, new: str) -> None:
        path = self._policy.resolve(name, self._scope)
        file = self._existing(path)
        self._policy.check(path, file, file, self._scope)
        text = form.text(path, file)
        old = self._secrets.reveal(old.replace("\r\n", "\n"), within=text)
        if not old:
            raise Refused("`old` is empty. Quote the text to replace, or use append_file.")
        # Spaces at the ends of lines are invisible, and so are often left out of a quotation.
        pattern = re.escape(old) if old in text else r"[ \t]*\n".join(map(re.escape, old.split("\n")))
        spans = [match.span(1) for match in itertools.islice(re.finditer(f"(?=({pattern}))", text), 8)]
        if not spans:
            raise Refused(f"`old` is not in {path}. {self._secrets.hide(_closest(text, old))}")
        if spans[1:]:
            lines = listed((str(text.count("\n", 0, start) + 1) for start, _ in spans), 8)
            raise Refused(f"`old` matches {path} more than once, at lines {lines}. Quote more of the text around it.")
        self._rewrite(path, file, text[: spans[0][0]] + new + text[spans[0][1] :])

    def delete(self, name: str) -> None:
        path = self._real(name)
        self._existing(path)
        self.stage(path, None)

    def move(self, name: str, to: str) -> None:
        path, target = self._real(name), self._policy.resolve(to, self._scope)
        file = self._existing(path)
        if self.file(target):
            raise Refused(f"{target} exists already.")
        self._policy.check(path, file, None, self._scope)
        self.stage(target, file)
        self.stage(path, None)

    def adopt(self, name: str, new: File | None) -> None:
        """Stages a file as another program left it, in the form of the one that it replaces."""
        path = self._policy.resolve(name, self._scope)
        old = self.file(path)
        if new and new.mode == files.LINK:
            raise Refused(f"{name} is a link, which agents cannot make.")
        if new == old:
            return
        if new and (text := form.text_or_nothing(path, new)) and form.text_or_nothing(path, old):
            new = self._formed(path, old, text)
        self.stage(path, new)

    def stage(self, path: str, new: File | None) -> None:
        old = self.file(path)
        self._policy.check(path, old, new, self._scope)
        if new and (parent := next((str(p) for p in Path(path).parents[:-1] if self.file(str(p))), None)):
            raise Refused(f"{parent} is a file, not a folder.")
        if new and any(other.startswith(f"{path}/") for other in self.patch):
            raise Refused(f"{path} is a folder.")
        before = self.patch[path].before if path in self.patch else self._tree.store.put(old)
        self.patch[path] = Change(before, self._tree.store.put(new))
        if self.patch[path].after == before:
            del self.patch[path]

    def _real(self, name: str) -> str:
        path = self._policy.resolve(name, self._scope)
        if (self._tree.root / name).is_symlink():
            raise Refused(f"{name} is a link to {path}. Links cannot be moved or deleted.")
        return path

    def _existing(self, path: str) -> File:
        if file := self.file(path):
            return file
        name = Path(path).name
        similar = [other for other in self._tree.git.files() if other.rpartition("/")[2] == name]
        raise Refused(f"There is no file {path}." + (f" There is {listed(similar, 3)}." if similar else ""))

    def _rewrite(self, path: str, old: File | None, content: str) -> None:
        self.stage(path, self._formed(path, old, content))

    def _formed(self, path: str, old: File | None, content: str) -> File:
        if old:
            text = form.text(path, old)
            content = self._secrets.reveal(content, within=text)
            if placeholder := _placeholder(text, content):
                raise Refused(
                    f"{placeholder!r} stands in place of real code. Use edit_file, or write the file in full."
                )
        return form.rewritten(path, old, content)

    def _committed(self, path: str, disk: File) -> File | None:
        """The file without the user's uncommitted work."""
        origin = self._tree.origin(path)
        with contextlib.suppress(GitError, Conflict):
            head = self._tree.git.run("cat-file", "--filters", f"HEAD:{path}")
            return File(merge_lines(origin.data, disk.data, head), disk.mode) if origin else None
        return None


def _with_dropped_edits(base: File, disk: File, new: File) -> File:
    """`new` plus a person's edits since `base`, if it left them all out, as one written from memory does."""
    theirs = set(disk.data.splitlines()) - set(base.data.splitlines()) - {b""}
    if theirs and not theirs & set(new.data.splitlines()):
        with contextlib.suppress(Conflict):
            return File(merge_lines(base.data, disk.data, new.data), new.mode)
    return new


def _placeholder(old: str, new: str) -> str | None:
    before, after = old.split("\n"), new.split("\n")
    lost = set(before) - set(after)
    if len(lost) < 3 or len(after) >= len(before):
        return None
    for hunk in hunks(before, after):
        for line in after[hunk.new_start : hunk.new_end]:
            if len(line) < 200 and _PLACEHOLDER.search(line) and line not in before and line.strip() != "...":
                return line.strip()
    return None


def _closest(text: str, old: str) -> str:
    lines, wanted = text.split("\n"), old.strip("\n").split("\n")
    stripped = [line.strip()[:200] for line in lines[:20_000]]
    offset, anchor = max(enumerate(wanted), key=lambda pair: len(pair[1].strip()))
    close = difflib.get_close_matches(anchor.strip()[:200], stripped, n=1)
    if not close:
        return "Nothing there is close to it; read the file."
    start = max(0, stripped.index(close[0]) - offset)
    return f"The closest text, from line {start + 1}, is:\n" + cut("\n".join(lines[start : start + len(wanted)]), 1500)
