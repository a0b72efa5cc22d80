"""A round: the new tests, whatever failed earlier, and the old tests nearest to the change."""

import dataclasses

from ..findings import Verdict
from ..inquiry import Inquiry
from ..review import Review

_FAILURES = ("failure", "existing", "missing", "status")


def check(inquiry: Inquiry) -> Verdict:
    job, goal = inquiry.round_job, inquiry.goal
    if not (job.forced or job.asked or job.nearby):
        return Verdict()
    verdict = Review(inquiry, job, inquiry.round).verdict()
    if goal.foreign and not goal.needs_tests:
        # These tests may need the rest of the suite, so the final run decides.
        return dataclasses.replace(verdict, findings=[each for each in verdict.findings if each.guard not in _FAILURES])
    return verdict
