"""Differences and three-way merges by lines. Unlike git's merge, it accepts changes that only touch."""

import os
import re
import tempfile
from collections.abc import Sequence
from functools import lru_cache
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from .files import File
from .git import Git

_HUNK_HEADER = re.compile(rb"^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@", re.MULTILINE)

Lines = Sequence[str] | Sequence[bytes]


class Conflict(Exception):
    """Both sides changed the same lines. The arguments are the paths, where those are known."""


class Hunk(NamedTuple):
    """Lines `start:end` of the old text became lines `new_start:new_end` of the new."""

    start: int
    end: int
    new_start: int
    new_end: int


def hunks(old: Lines, new: Lines) -> list[Hunk]:
    # With the common ends set aside, most edits are one hunk and need no diff.
    head = _common(old, new)
    tail = _common(old[head:][::-1], new[head:][::-1])
    before, after = old[head : len(old) - tail], new[head : len(new) - tail]
    if not (before or after):
        return []
    if set(before).isdisjoint(after):
        return [Hunk(head, head + len(before), head, head + len(after))]
    numbers = {line: number for number, line in enumerate(dict.fromkeys([*before, *after]))}
    found = _diffed(*("".join(f"{numbers[line]}\n" for line in side) for side in (before, after)))
    return [Hunk(*(head + index for index in hunk)) for hunk in found]


def _common(one: Lines, other: Lines) -> int:
    return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip(one, other, strict=False)))


@lru_cache(maxsize=32)
def _diffed(old: str, new: str) -> list[Hunk]:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "old").write_text(old)
        Path(folder, "new").write_text(new)
        git = Git(Path(folder), {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"})
        options = ("--no-index", "--no-color", "--no-ext-diff", "--unified=0", "--inter-hunk-context=0")
        output = git.run("diff", *options, "old", "new", fine=(1,))
    return [Hunk(*_span(*header[:2]), *_span(*header[2:])) for header in _HUNK_HEADER.findall(output)]


def _span(first: bytes, size: bytes) -> tuple[int, int]:
    """A header counts from 1, and names the line before an empty span."""
    length = int(size or 1)
    start = int(first) - 1 if length else int(first)
    return start, start + length


def merge(base: File | None, ours: File | None, theirs: File | None, *, ours_win: bool = False) -> File | None:
    """With `ours_win`, their hunks that clash with ours are left out."""
    if base == theirs or ours == theirs:
        return ours
    if base == ours:
        return theirs
    if not (base and ours and theirs):
        if ours_win:
            return ours
        raise Conflict
    mode = theirs.mode if ours.mode == base.mode else ours.mode
    return File(merge_lines(base.data, ours.data, theirs.data, ours_win=ours_win), mode)


def merge_lines(base: bytes, ours: bytes, theirs: bytes, *, ours_win: bool = False) -> bytes:
    lines = base.splitlines(keepends=True)
    edits, others = _edits(lines, ours), _edits(lines, theirs)
    if ours_win:
        others = {other for other in others if not any(_clash(edit, other) for edit in edits)}
    merged: list[bytes] = []
    previous = (0, 0, b"")
    for index, edit in enumerate(sorted(edits | others)):
        if index and _clash(previous, edit):
            raise Conflict
        merged += [*lines[previous[1] : edit[0]], edit[2]]
        previous = edit
    parts = [part for part in (*merged, *lines[previous[1] :]) if part]
    if any(not part.endswith((b"\n", b"\r")) for part in parts[:-1]):
        raise Conflict
    return b"".join(parts)


def _edits(lines: list[bytes], new: bytes) -> set[tuple[int, int, bytes]]:
    side = new.splitlines(keepends=True)
    return {(hunk.start, hunk.end, b"".join(side[hunk.new_start : hunk.new_end])) for hunk in hunks(lines, side)}


def _clash(one: tuple[int, int, bytes], other: tuple[int, int, bytes]) -> bool:
    return one[:2] == other[:2] or (one[0] < other[1] and other[0] < one[1])
