"""New tests must fail on the source as it was, and for a reason that the work will remove."""

import re

from ...text import count, mentions
from ...worker.protocol import Failure
from .. import feedback
from ..findings import Finding, Verdict, failed, passed, unsure
from ..inquiry import Inquiry
from ..survey import missing_package

GUARD = "red check"
NO_TESTS = "There are no new tests. Add test functions, in a file that pytest collects."


def check(inquiry: Inquiry) -> Verdict:
    if not inquiry.goal.needs_tests or inquiry.goal.foreign:
        return Verdict()
    red = inquiry.red
    if broken := [failure for failure in red.outcome.failures if _is_broken(inquiry, failure)]:
        text = f"The tests themselves are broken:\n{inquiry.describe(broken)}"
        return failed(GUARD, "the new tests are broken", Finding("tester", "red", text, feedback.cause(broken)))
    if red.failing:
        files = [name for name in red.failing if "::" not in name]
        how = f"{count(len(files), 'file')} cannot be imported" if files else feedback.tally(red.outcome)
        return passed(GUARD, f"the new tests fail without the change ({how})")
    if only_removes_tests(inquiry):
        return unsure(GUARD, "tests were removed, and none was added")
    if not red.outcome.cases:
        return failed(GUARD, "there are no new tests", Finding("tester", "red", NO_TESTS, "none"))
    text = (
        f"None of the new tests fails on the untouched source ({feedback.tally(red.outcome)}), so they prove nothing. "
        "Test what the spec adds or changes. If the code does all of it already, call give_up."
    )
    return failed(GUARD, "no new test fails without the change", Finding("tester", "green-already", text, "green"))


def only_removes_tests(inquiry: Inquiry) -> bool:
    removed = (f"{path}::{name}" for path, found in inquiry.change.test_units.items() for name in found.removed)
    return not inquiry.red.tried and any(map(inquiry.survey.ids_of, removed))


def _is_broken(inquiry: Inquiry, failure: Failure) -> bool:
    change, promised = inquiry.change, inquiry.goal.text
    if not failure.frames or failure.frames[-1].path not in change.tests:
        return False
    if failure.kind in ("SyntaxError", "IndentationError"):
        return True
    if undefined := re.search(r"^NameError: name '(\w+)' is not defined", failure.message):
        is_starred = "import *" in change.head.text(failure.frames[-1].path)
        return not (is_starred and mentions(promised, undefined[1]))
    fixture = re.search(r"fixture '(\w+)' not found", failure.message)
    needed = fixture[1] if fixture else missing_package(change.head, failure)
    return bool(needed) and not mentions(promised, needed)
