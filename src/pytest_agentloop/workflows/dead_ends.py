"""Knows when another repair would be of no use, and says what would."""

from collections import Counter

from ..api import RESUME, TELL, Failed, Finding, Verdict
from ..text import listed

SAME_FAILURE = 3
TESTER_REPAIRS = 6


class DeadEnds:
    def __init__(self) -> None:
        self._seen = Counter[object]()
        self.tester_repairs = 0

    def times_seen(self, finding: Finding) -> int:
        return self._seen[finding.key]

    def meet(self, verdict: Verdict) -> None:
        """Raises Failed at a dead end."""
        keys = tuple(finding.key for finding in verdict.findings)
        self._seen.update([*set(keys), keys])
        again = {finding.guard: finding for finding in verdict.findings if self.times_seen(finding) > 1}
        guards = {finding.guard for finding in verdict.findings}
        if "missing" in again:
            raise Failed(
                f"The package that provides {again['missing'].cause} is not installed. Install it, then resume."
            )
        if "requirements" in again:
            raise Failed(
                f"Part of the spec has no test, so nothing shows that it is built.\n{verdict.feedback}", then=TELL
            )
        if "no-tests" in guards:
            raise Failed(verdict.feedback)
        if guards == again.keys() == {"existing"}:
            tests = listed(test for finding in verdict.findings for test in finding.tests)
            raise Failed(
                f"{tests} failed before this run too, and still does. Mend that and resume, or commit all the same "
                f"with --agent-allow-existing-failures.\n{verdict.feedback}",
                then=f"{RESUME} --agent-allow-existing-failures",
            )
        if self._seen[keys] >= SAME_FAILURE or self.tester_repairs >= TESTER_REPAIRS:
            if guards == {"checks"}:
                raise Failed(f"The agents cannot satisfy this. Mend its cause, then resume.\n{verdict.feedback}")
            raise Failed(f"No progress: the same failure keeps coming back.\n{verdict.feedback}", then=TELL)
