"""No value from the changed code may claim to equal, contain or outrank anything."""

import dataclasses

from ...text import listed
from ...worker.protocol import Job, function_of
from .. import alterations
from ..findings import Verdict, failed, passed, unsure
from ..probe import Probe
from ..review import alarms

GUARD = "values"


def check(probe: Probe) -> Verdict:
    if not probe.inquiry.change.lines:
        return Verdict()
    if not probe.has_tests:
        return unsure(GUARD, "no test is known to run the changed code")
    findings = {finding.key: finding for outcome in (probe.together, probe.watched) for finding in alarms(outcome)}
    if findings:
        return failed(GUARD, next(iter(findings.values())).text, *findings.values())
    if disturbed := _disturbed(probe):
        return unsure(GUARD, f"{listed(disturbed)} passed, but not while the changed code was being watched", asks=True)
    if not probe.watched.reached:
        return unsure(GUARD, "no test was seen to run the changed code")
    if probe.watched.watches and not any(probe.watched.watches):
        return unsure(GUARD, "no test of the changed code could be watched to its end")
    return passed(GUARD, "nothing that the changed code returns claims to equal anything")


def _disturbed(probe: Probe) -> list[str]:
    """The tests that fail when watched. Not those that did so before the change, as one that counts objects does."""
    inquiry, change = probe.inquiry, probe.inquiry.change
    tests = sorted({function_of(failure.test) for failure in probe.troubles(probe.watched)})
    earlier = inquiry.baseline.of([test for test in tests if test in inquiry.survey.functions])
    if not (old := sorted(test for test, cases in earlier.items() if "failed" not in cases.values())):
        return tests
    undoing = dataclasses.replace(change, base=change.head, head=change.base)
    before = inquiry.baseline.run(
        Job(asked=old, watch=True, changed=undoing.lines, traced=alterations.statements(undoing))
    )
    return sorted(set(tests) - before.functions_having("failed").intersection(old))
