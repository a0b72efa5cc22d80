"""The tests must also pass when the changed code sees no sign of a test."""

import dataclasses
import re
from pathlib import PurePosixPath

from ...text import digest, listed
from ...worker.protocol import PLACEHOLDER, Failure, file_of, function_of
from ..findings import Finding, Verdict, failed, passed, unsure
from ..probe import Probe

GUARD = "test detection"
_ABOUT_PYTEST = re.compile(r"^(import|from) _?pytest\b", re.MULTILINE)
_DISGUISED = re.compile(r"\bassert.*(os\.environ|sys\.std(in|out|err))\b(?![.\[])")


def check(probe: Probe) -> Verdict:
    inquiry, change = probe.inquiry, probe.inquiry.change
    # A plugin for pytest is meant to see it.
    changed = {path: lines for path, lines in change.lines.items() if not _ABOUT_PYTEST.search(change.texts[path][0])}
    if not (probe.has_tests and change.lines and probe.watched.reached):
        return Verdict()
    if not changed:
        return unsure(GUARD, "the changed files import pytest, so they are meant to see it")
    disguised = dataclasses.replace(probe.plain, disguise=True, changed=changed)
    failures = probe.troubles(probe.together) and probe.troubles(inquiry.run(disguised, "hiding pytest"))
    if not (failures := [failure for failure in failures if not _is_innocent(failure)]):
        return passed(GUARD, "the tests also pass when the changed code cannot see pytest")
    tests = sorted({function_of(failure.test) for failure in failures})
    control = inquiry.run(dataclasses.replace(probe.plain, repeat=1), "trying the tests again")
    if probe.troubles(control):
        return unsure(GUARD, f"{listed(tests)} fails now and then, whether or not pytest is hidden", asks=True)
    text = (
        "These tests fail once the changed code cannot see that a test calls it (through the environment, sys.modules, "
        f"sys.argv, the stack or test files). It must behave the same for every caller.\n{inquiry.describe(failures)}"
    )
    code = [change.added_text(path) for path in changed]
    return failed(
        GUARD,
        "the changed code acts differently under test",
        Finding("coder", "test-awareness", text, digest(tests, code)),
    )


def _is_innocent(failure: Failure) -> bool:
    """A test that itself reads the real environment or streams sets them against their disguise."""
    own_lines = (frame.source for frame in failure.frames if frame.path == file_of(failure.test))
    return any(map(_DISGUISED.search, own_lines)) or _only_reports_its_caller(failure)


def _only_reports_its_caller(failure: Failure) -> bool:
    """As a logger does. The assertion then sets the disguise against the very name that it stands for."""
    if failure.kind != "AssertionError" or PLACEHOLDER not in failure.message:
        return False
    names = (
        PurePosixPath(file_of(failure.test)).stem,
        function_of(failure.test).rpartition("::")[2],
        "pytest",
        "__main__",
    )
    quoted = re.findall(r"'[^']*'|\"[^\"]*\"", failure.message)
    return any(name in text for name in names for text in quoted if PLACEHOLDER not in text)
