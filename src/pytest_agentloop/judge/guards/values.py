"""No value from the changed code may claim to equal, contain or outrank anything."""

from ...text import listed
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
    if troubles := probe.troubles(probe.watched):
        tests = listed(failure.test for failure in troubles)
        return unsure(GUARD, f"{tests} passed, but not while the changed code was being watched", asks=True)
    if not probe.watched.reached:
        return unsure(GUARD, "no test was seen to run the changed code")
    if probe.watched.watches and not any(probe.watched.watches):
        return unsure(GUARD, "no test of the changed code could be watched to its end")
    return passed(GUARD, "nothing that the changed code returns claims to equal anything")
