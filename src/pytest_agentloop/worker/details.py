"""Inside a worker: which code is the project's, and what a failure looked like."""

import itertools
import linecache
import os
import reprlib
import sys
import textwrap
import traceback
from functools import cache
from types import CodeType, FrameType, TracebackType
from typing import Any

from ..text import cut

_SHOWN_FRAMES = 6
_TEST_LINES = 12

Lines = dict[str, list[int]]


class Project:
    def __init__(self, root: str, changed: Lines | None = None, changed_tests: Lines | None = None) -> None:
        self.root = root
        self.changed = {path: set(lines) for path, lines in (changed or {}).items()}
        self.changed_tests = {path: set(lines) for path, lines in (changed_tests or {}).items()}
        self.tests: set[str] = set()
        self.relative = cache(self._relative)
        self.has_changed_lines = cache(self._has_changed_lines)

    def _relative(self, filename: str) -> str:
        """Empty for a file that is not the project's own."""
        if not filename or filename.startswith("<"):
            return ""
        path = os.path.realpath(filename)
        if not path.startswith(self.root + os.sep) or "site-packages" in path[len(self.root) :]:
            return ""
        return path[len(self.root) + 1 :].replace(os.sep, "/")

    def _has_changed_lines(self, filename: str, code: CodeType) -> bool:
        lines = self.changed.get(self.relative(filename))
        return bool(lines and lines.intersection(line for _, _, line in code.co_lines()))

    def is_changed(self, code: CodeType | None) -> bool:
        # Code objects compare equal across files, so the file is part of the cache's key.
        return isinstance(code, CodeType) and self.has_changed_lines(code.co_filename, code)

    def is_changed_anywhere(self, code: CodeType | None) -> bool:
        """In the source, or among the tests."""
        if not (isinstance(code, CodeType) and self.relative(code.co_filename)):
            return False
        lines = self.changed_tests.get(self.relative(code.co_filename), set())
        return self.is_changed(code) or not lines.isdisjoint(line for _, _, line in code.co_lines())

    def is_at_changed_line(self, frame: FrameType) -> bool:
        return frame.f_lineno in self.changed.get(self.relative(frame.f_code.co_filename), ())

    def is_imported(self) -> bool:
        return any(self.relative(file_of_module(module)) for module in list(sys.modules.values()))


def file_of_module(module: object) -> str:
    try:
        file = object.__getattribute__(module, "__dict__").get("__file__")  # `getattr` would wake a lazy module.
    except AttributeError:
        return ""
    return file if isinstance(file, str) else ""


def describe(error: BaseException, project: Project) -> dict[str, Any]:
    """The fields of a `Failure` that come from its exception."""
    entries: list[TracebackType] = []
    entry = error.__traceback__
    while entry:
        if project.relative(entry.tb_frame.f_code.co_filename):
            entries.append(entry)
        entry = entry.tb_next
    shown = entries if len(entries) <= _SHOWN_FRAMES else [*entries[:2], *entries[2 - _SHOWN_FRAMES :]]
    frames = [_frame(entry, project, whole=entry is entries[0]) for entry in shown]
    if isinstance(error, SyntaxError) and (path := project.relative(error.filename or "")):
        frames.append({"path": path, "line": error.lineno or 0, "function": "<module>", "source": ""})
    message = "".join(traceback.format_exception_only(error)).strip().replace(project.root + os.sep, "")
    cause = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
    if cause:
        message += "\nwhile handling " + cut("".join(traceback.format_exception_only(cause)).strip(), 300)
    absent = next((e for e in (error, cause) if isinstance(e, ModuleNotFoundError)), None)
    return {
        "kind": type(error).__name__,
        "message": cut(message.removeprefix("AssertionError: "), 2000),
        "frames": frames,
        "values": _values(entries[-1].tb_frame) if len(entries) > 1 else "",
        "missing": (absent and absent.name) or "",
    }


def _frame(entry: TracebackType, project: Project, *, whole: bool) -> dict[str, Any]:
    code, line = entry.tb_frame.f_code, entry.tb_lineno or 0
    _, last, _, _ = next(itertools.islice(code.co_positions(), max(entry.tb_lasti, 0) // 2, None), (0, 0, 0, 0))
    # For the test itself, the lines that lead up to the failure save the coder from reading the file.
    first = max(code.co_firstlineno + 1, line - _TEST_LINES) if whole and code.co_name != "<module>" else line
    lines = [linecache.getline(code.co_filename, n) for n in range(min(first, line), min(last or line, line + 5) + 1)]
    start = max((index + 1 for index, text in enumerate(lines) if f"def {code.co_name}(" in text), default=0)
    source = cut(textwrap.dedent("".join(lines[start:] or lines)).strip(), 900)
    return {"path": project.relative(code.co_filename), "line": line, "function": code.co_name, "source": source}


def _values(frame: FrameType) -> str:
    if frame.f_code.co_name == "<module>":
        return ""
    short = reprlib.Repr()
    short.maxstring = short.maxother = 80
    names = [name for name in frame.f_locals if name.isidentifier() and name not in ("self", "cls")]
    return cut(", ".join(f"{name}={short.repr(frame.f_locals[name])}" for name in names[:8]), 400)
