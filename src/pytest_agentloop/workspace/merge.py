"""Three-way merge by lines. Unlike git's, it accepts changes that only touch, as two appended functions do."""

from difflib import SequenceMatcher
from itertools import takewhile
from typing import AnyStr, NamedTuple

from .files import File


class Conflict(Exception):
    """Both sides changed the same lines."""


class Hunk(NamedTuple):
    """Lines `start:end` of the old text became lines `new_start:new_end` of the new."""

    start: int
    end: int
    new_start: int
    new_end: int


def hunks(old: list[AnyStr], new: list[AnyStr]) -> list[Hunk]:
    # Setting the common ends aside keeps a small edit to a large file cheap.
    head = _common(old, new)
    tail = _common(old[head:][::-1], new[head:][::-1])
    matcher = SequenceMatcher(None, old[head : len(old) - tail], new[head : len(new) - tail])
    return [Hunk(*(head + index for index in span)) for tag, *span in matcher.get_opcodes() if tag != "equal"]


def _common(one: list[AnyStr], other: list[AnyStr]) -> int:
    return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip(one, other, strict=False)))


def merge(base: File | None, ours: File | None, theirs: File | None) -> File | None:
    if base == theirs or ours == theirs:
        return ours
    if base == ours:
        return theirs
    if not (base and ours and theirs):
        raise Conflict
    return File(merge_lines(base.data, ours.data, theirs.data), theirs.mode if ours.mode == base.mode else ours.mode)


def merge_lines(base: bytes, ours: bytes, theirs: bytes) -> bytes:
    lines = base.splitlines(keepends=True)
    edits = {
        (hunk.start, hunk.end, b"".join(side[hunk.new_start : hunk.new_end]))
        for side in (ours.splitlines(keepends=True), theirs.splitlines(keepends=True))
        for hunk in hunks(lines, side)
    }
    merged: list[bytes] = []
    position, previous = 0, None
    for start, end, text in sorted(edits):
        if start < position or (start, end) == previous:
            raise Conflict
        merged += [*lines[position:start], text]
        position, previous = end, (start, end)
    parts = [part for part in (*merged, *lines[position:]) if part]
    if any(not part.endswith((b"\n", b"\r")) for part in parts[:-1]):
        raise Conflict
    return b"".join(parts)
