"""New tests must pass in reverse order too."""

import dataclasses

from ...text import listed
from ...worker.protocol import under
from .. import feedback
from ..findings import Finding, Verdict, failed, passed
from ..probe import Probe

GUARD = "order"


def check(probe: Probe) -> Verdict:
    inquiry = probe.inquiry
    if not probe.passing_new_tests:
        return Verdict()
    if probe.troubles(probe.together):
        reordered = inquiry.run(dataclasses.replace(probe.plain, reverse=True), "trying the tests in reverse")
        if failures := [each for each in probe.troubles(reordered) if under([each.test], inquiry.new_tests)]:
            text = "These tests pass as ordered, but not in reverse. No state may leak between them:\n"
            text += inquiry.describe(failures)
            blocks = inquiry.goal.needs_tests or not inquiry.goal.foreign
            findings = [Finding("either", GUARD, text, feedback.cause(failures))] if blocks else []
            return failed(GUARD, f"in reverse order these fail: {listed(each.test for each in failures)}", *findings)
    return passed(GUARD, "the new tests pass in reverse order too")
