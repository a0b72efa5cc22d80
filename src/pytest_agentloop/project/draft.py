"""An agent's view of the project during one turn: a tree, with its own edits on top."""

import difflib
import itertools
import posixpath
import re
from pathlib import PurePosixPath

from ..events import Edit, Patch
from ..redaction import Secrets, is_key_file
from ..text import cut, listed
from . import files, form
from .files import File
from .git import GitError, Hit, literal
from .lines import hunks
from .policy import Forbidden, Policy, Refused
from .store import Tree

LARGEST_FILE = 5 << 20
_BARE_ELLIPSIS = re.compile(r"\s*(#|//)?\s*(\.\.\.|…)\s*")
_COMMENT_ON_AN_OMISSION = re.compile(
    r"(?i)\W*(#|//|<!--|/\*|\.\.\.|…).*\b(rest of|remaining|remainder|unchanged|existing|previous|same as|as before"
    r"|omitted|truncated|other (functions|methods|code))\b"
)
_ABOUT_THE_FILE = re.compile(
    r"(?i)\.\.\.|…|\b(code|file|module|class(es)?|(function|method|test|line|import|content)s?|implementation|logic)\b"
)
_WORDS_OF_A_REMARK = 6


class Draft:
    """Every method raises Refused, or ValueError for a file that is not text, and then has changed nothing."""

    def __init__(self, policy: Policy, secrets: Secrets, patch: Patch) -> None:
        self._policy, self._secrets, self._view, self._store = policy, secrets, policy.view, policy.view.store
        self.patch = dict(patch)

    @property
    def tree(self) -> Tree:
        return self._view.having({path: edit.after for path, edit in self.patch.items()})

    def file(self, path: str) -> File | None:
        file = self._store.get(self.patch[path].after) if path in self.patch else self._view.read(path)
        if file and len(file.data) > LARGEST_FILE:
            raise Refused(f"{path} is larger than {LARGEST_FILE >> 20} MB. Use search.")
        return file

    def paths_under(self, name: str) -> list[str]:
        """Empty unless this is a folder."""
        path = self._policy.resolve(name)
        return [] if self.file(path) else self.tree.under(path)

    def read(self, name: str) -> str:
        path = self._policy.resolve(name)
        if inside := self.paths_under(name):
            relative = (posixpath.relpath(other, path) for other in inside)
            return "\n".join(sorted({"".join(other.partition("/")[:2]) for other in relative}))
        return self._secrets.hide(form.text(path, self._existing(path)))

    def search(self, pattern: str, within: str, *, context: int = 0, most: int) -> list[Hit]:
        folder = self._policy.resolve(within)
        try:
            re.compile(pattern)
            syntax = "-P"
        except (re.error, RecursionError, OverflowError):
            syntax = "-F"
        try:
            hits = self.tree.grep(syntax, f"-C{context}", "-e", pattern, within=literal([folder]), most=most)
        except GitError as error:
            raise Refused(f"The search failed. {cut(str(error), 300)}") from None
        return [hit._replace(text=self._secrets.hide(hit.text)) for hit in hits if not is_key_file(hit.path)]

    def write(self, name: str, content: str) -> None:
        self._rewrite(self._policy.resolve(name), content)

    def append(self, name: str, content: str) -> None:
        path = self._policy.resolve(name)
        text = form.text(path, self._existing(path))
        if text and not text.endswith("\n"):
            text += "\n"
        self._rewrite(path, text + content)

    def edit(self, name: str, old: str, new: str) -> None:
        path = self._policy.resolve(name)
        text = form.text(path, self._existing(path))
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
        self._rewrite(path, text[: spans[0][0]] + new + text[spans[0][1] :])

    def delete(self, name: str) -> None:
        path = self._unlinked(name)
        self._existing(path)
        self._stage(path, None)

    def move(self, name: str, to: str) -> None:
        path, target = self._unlinked(name), self._policy.resolve(to)
        file = self._existing(path)
        if self.file(target):
            raise Refused(f"{target} exists already.")
        self._policy.check(path, None)
        self._stage(target, file)
        self._stage(path, None)

    def adopt(self, name: str, new: File | None) -> None:
        """Takes a file as another program left it, in the form of the one that it replaces."""
        path = self._unlinked(name)
        old = self.file(path)
        if new and new.mode == files.LINK:
            raise Forbidden(path, f"{name} is a link, which agents cannot make.")
        if new and (text := form.text_or_nothing(path, new)) and form.text_or_nothing(path, old):
            new = File(self._formed(path, old, text).data, new.mode)
        if new != old:
            self._stage(path, new)

    def _stage(self, path: str, new: File | None) -> None:
        self._policy.check(path, new)
        if new and not self.file(path):
            self._require_room(path)
        edit = Edit(self._view.entries.get(path), self._store.put(new))
        if edit.before == edit.after:
            self.patch.pop(path, None)
        else:
            self.patch[path] = edit

    def _require_room(self, path: str) -> None:
        for folder in map(str, PurePosixPath(path).parents[:-1]):
            if self.file(folder):
                raise Refused(f"{folder} is a file, not a folder.")
        inside = [*self._view.under(path), *(other for other in self.patch if other.startswith(f"{path}/"))]
        if path == "." or any(map(self.file, inside)):
            raise Refused(f"{path} is a folder.")

    def _unlinked(self, name: str) -> str:
        path = self._policy.resolve(name)
        if self._view.entries.get(posixpath.normpath(name), "").startswith(files.LINK):
            raise Refused(f"{name} is a link to {path}. Links cannot be moved or deleted.")
        return path

    def _existing(self, path: str) -> File:
        if file := self.file(path):
            return file
        name = posixpath.basename(path)
        similar = [other for other in self.tree.entries if posixpath.basename(other) == name]
        raise Refused(f"There is no file {path}." + (f" There is {listed(similar, 3)}." if similar else ""))

    def _rewrite(self, path: str, content: str) -> None:
        self._stage(path, self._formed(path, self.file(path), content))

    def _formed(self, path: str, old: File | None, content: str) -> File:
        if old:
            text = form.text(path, old)
            content = self._secrets.reveal(content, within=text)
            if placeholder := _placeholder(text, content):
                raise Refused(
                    f"{placeholder!r} stands in place of real code. Use edit_file, or write the file in full."
                )
        return form.rewritten(path, old, content)


def _stands_for_code(line: str) -> bool:
    """An ordinary comment may speak of a "previous" or "existing" thing too, but it is a sentence about that thing."""
    if _COMMENT_ON_AN_OMISSION.match(line):
        return bool(_ABOUT_THE_FILE.search(line)) or len(line.split()) <= _WORDS_OF_A_REMARK
    return bool(_BARE_ELLIPSIS.fullmatch(line))


def _placeholder(old: str, new: str) -> str | None:
    before, after = old.split("\n"), new.split("\n")
    lost = set(before) - set(after)
    if len(lost) < 3 or len(after) >= len(before):
        return None
    for hunk in hunks(before, after):
        for line in after[hunk.new_start : hunk.new_end]:
            if len(line) < 200 and _stands_for_code(line) and line not in before and line.strip() != "...":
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
